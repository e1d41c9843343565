"""Choosing a study's exhibit, and computing it on the shared queue."""

import streamlit as st

from dpplan.server.jobs import Priority
from dpplan.study import StudyPlan, run_study
from dpplan.study.catalogue import BUILT_IN, PAPER, exhibits_of
from dpplan.study.exhibit import GLOSSARY
from dpplan.study.published.beyond import BEYOND
from dpplan.study.published.slides import SLIDES
from dpplan.study.result import StudyResult
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress
from dpplan.ui.shared.display import caption
from dpplan.ui.shared.draft import Draft
from dpplan.ui.shared.inputs import button, radio
from dpplan.ui.shared.saved_plans import open_plan_box
from dpplan.ui.shared.work import CACHE, compute

MAX_CELLS_ON_PAGE = 300

_OWN = "Your study file"
_SHOWN = "study shown"
# Each part of the menu: its built-in study, and its exhibits.
_PARTS = {
    "The 2026 talk": ("slides", SLIDES),
    "The 2024 paper": ("paper", PAPER),
    "What they didn't run": ("paper", BEYOND),
    "A new mechanism": ("newton", BUILT_IN["newton"]),
}


def _showing(builtin: str, exhibit: str) -> StudyPlan:
    return StudyPlan.from_dict({"builtin": builtin, "exhibits": [exhibit]})


def _first_of(part: str) -> dict[str, object]:
    """Changes that replace any study with this part's first exhibit."""
    builtin, exhibits = _PARTS[part]
    return dict.fromkeys(StudyPlan.model_fields) | _showing(builtin, exhibits[0].name).to_dict()


def choose_study() -> StudyPlan:
    """The visitor's study. A built-in one is cut down to a single exhibit."""
    draft = Draft(_showing("slides", SLIDES[0].name))
    try:
        exhibit = exhibits_of(draft.plan())[0]
    except InputError:
        with st.sidebar:
            button("Go back to the published studies", draft.reset)
        raise
    part = next((name for name, (_, own) in _PARTS.items() if exhibit in own), _OWN)
    with st.sidebar:
        parts = list(dict.fromkeys([*_PARTS, part]))
        undo = "The published studies replaced your own." * (part == _OWN)
        radio("Source", parts, draft.field("part", part, _first_of, undo=undo))
        if part != _OWN:
            builtin, exhibits = _PARTS[part]
            titles = {each.name: each.title for each in exhibits}
            pick = draft.field(
                part, exhibit.name, lambda name: {"builtin": builtin, "exhibits": [name]}
            )
            radio("Table or figure", titles, pick)
        with st.expander("Open a study file"):
            open_plan_box(f"A study of up to {MAX_CELLS_ON_PAGE} cells (TOML)", StudyPlan)
        caption(GLOSSARY)
    plan = draft.plan()
    return plan if part == _OWN else plan.with_changes({"exhibits": [exhibit.name]})


def follows_another_study(plan: StudyPlan) -> bool:
    """Whether the page last showed another, which would pass for this one while it is computed."""
    before, st.session_state[_SHOWN] = st.session_state.get(_SHOWN), plan.model_dump_json()
    return bool(before != st.session_state[_SHOWN])


def result_of(plan: StudyPlan) -> StudyResult:
    """A visitor's plan has no folder, so it can neither load a plug-in nor read a file."""
    if plan.builtin is None and plan.grid.size > MAX_CELLS_ON_PAGE:
        raise InputError(
            f"This study has {plan.grid.size:,} cells, and this page runs at most "
            f"{MAX_CELLS_ON_PAGE}. Run its file with dpplan study."
        )

    def work(progress: Progress) -> StudyResult:
        return run_study(plan, workers=1, cache=CACHE, progress=progress)

    label = f"Simulating each cell {plan.base.simulation.runs:,} times"
    return compute(("study", plan.model_dump_json()), work, label, Priority.CURVE)
