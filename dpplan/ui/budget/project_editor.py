"""Editing a project: its budget, and adding items to it."""

from typing import Any

import streamlit as st

from dpplan.project import editing
from dpplan.project.plan import ProjectPlan
from dpplan.project.report import SPLITS
from dpplan.ui.budget.confidential_rows import edit_confidential_rows
from dpplan.ui.budget.project import change_project, finished
from dpplan.ui.budget.statistic_editor import statistic_draft
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.server import ask_for_server
from dpplan.ui.shared.display import caption
from dpplan.ui.shared.draft import Draft
from dpplan.ui.shared.inputs import button, number_box, percent_box, radio, text_box

PAGE_NAMES = {"regression": "Planner", "statistic": "Summary statistics"}


def _split_input(draft: Draft[ProjectPlan]) -> None:
    split = draft.last_valid.budget.split
    if draft.is_fixed("budget.split"):
        caption(f"The server splits the rest {SPLITS[split].lower()}.")
        return
    radio(
        "Split the rest",
        {name: SPLITS[name] for name in ("even", "weight", "target", split)},
        draft.bind("budget.split"),
        help="Locked items and private bounds are paid first. By target, each item gets what it "
        "needs, or all are cut in proportion.",
    )


def edit_budget(draft: Draft[ProjectPlan]) -> None:
    project = draft.last_valid

    def amount(label: str, key: str, step: float = 1, **options: Any) -> None:
        field = draft.bind(("budget", key))
        is_fixed = bool(project.ledger) or draft.is_fixed(("budget", key))
        number_box(label, field, step=step, disabled=is_fixed, **options)

    ask_for_server(draft, locked=bool(project.ledger))
    with st.container():
        edit_confidential_rows(draft)
    amount("Total ε" if project.budget.release_epsilon is None else "Review budget ε", "epsilon")
    caption("The privacy budget that all the items share. More of it buys less noise.")
    about = (
        "The small chance that the ε guarantee fails. Only items with Gaussian noise use it, such "
        "as Newton steps."
    )
    amount("Total δ", "delta", 1e-7, help=about)
    with st.container():
        if project.ledger:
            caption("The totals are fixed, because a rehearsal has spent from them.")
    about = "For reruns or later analysts. The split leaves it alone."
    percent_box("Held back", draft.bind("budget.reserve"), 5, help=about)
    _split_input(draft)
    with st.expander("Separate review and release", key="review and release"):
        caption(
            "Some servers charge each run to a review budget, and what you then publish to a "
            "release budget. With one, the total above is the review budget."
        )
        amount("Release budget ε", "release_epsilon", blank="None")
        amount("Fee for each batch, in ε", "submission_epsilon")
    text_box("Title", draft.bind("title"), placeholder="For the report")


def current_item(kind: str) -> dict[str, Any]:
    draft = RegressionDraft() if kind == "regression" else statistic_draft()
    return editing.item_for(finished(draft))


def add_buttons() -> None:
    for kind, page in PAGE_NAMES.items():
        button(
            f"Add the current {kind}",
            lambda kind: change_project(editing.add, [current_item(kind)]),
            kind,
            icon=":material/add:",
            help=f"As it now stands on the {page} page. The project sets its ε.",
        )
