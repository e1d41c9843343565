"""Rehearsing a release, and the ledger that it leaves."""

import streamlit as st

from dpplan.plan.refusals import ValueRefused
from dpplan.project import editing
from dpplan.project.allocation import shares_of
from dpplan.project.lines import show_epsilon
from dpplan.project.plan import Entry, ProjectPlan
from dpplan.project.result import PRACTICE_NOTICE, ProjectResult
from dpplan.project.tables import answers_table
from dpplan.support.errors import InputError
from dpplan.ui.budget.project import change_project, project_draft, work_on
from dpplan.ui.shared.display import callout, caption, literal, refuse, show_table
from dpplan.ui.shared.inputs import button


@st.dialog("Spend this budget?")
def _confirm(result: ProjectResult, names: list[str]) -> None:
    project = result.plan
    batch = shares_of(project, {name: result.epsilons[name] for name in names})
    after = project.cost(batch, submissions=1)
    left = max(round(project.budget.epsilon - after, 6), 0)
    st.markdown(
        f"This batch spends **ε = {show_epsilon(after - project.spent)}**, and leaves "
        f"**{show_epsilon(left)}** of {show_epsilon(project.budget.epsilon)}. Its settings and the "
        "project's totals freeze, and deleting an answer refunds nothing."
    )
    callout("", PRACTICE_NOTICE)
    with st.container(horizontal=True):
        confirmed = st.button("Spend it", type="primary")
        if st.button("Cancel"):
            st.rerun()
    if confirmed:
        try:
            rehearsed = work_on(
                project,
                ("rehearse", *names),
                lambda bench, plan, progress: bench.rehearse(plan, names, progress),
                "Drawing the release",
            )
        except InputError as error:
            refuse(error)
        else:
            if project_draft().last_valid == project:  # or else it is spent already
                change_project(lambda _: rehearsed)
            st.rerun()


def offer_rehearsal(result: ProjectResult) -> None:
    funded = list(result.epsilons)
    if not funded:
        return
    st.subheader("Rehearse a release")
    caption(f"Draw one noisy answer for each item in a batch, as a server would. {PRACTICE_NOTICE}")
    names = st.multiselect("Items in the batch", funded, default=funded)
    if st.button("Rehearse", icon=":material/casino:", disabled=not names):
        _confirm(result, names)


def _entry_actions(project: ProjectPlan, entry: Entry, at: int) -> None:
    name, spent = entry.item.name, entry.share[1]

    def add_rerun(box: str) -> None:
        try:
            change_project(editing.rerun, name, st.session_state[box])
        except ValueRefused as error:
            raise InputError(f"ε for the rerun {error.in_words()}") from None

    # A popover stays open while its key stays the same.
    state = f"{at}-{len(project.all_items)}-{entry.deleted}"
    if project.budget.release_epsilon is not None and not (entry.released or entry.deleted):
        with st.popover("Release", key=f"release-{state}"):
            caption("This charges its ε to the release budget, for good.")
            button("Charge the release", change_project, editing.release, name, key=f"charge {at}")
    with st.popover("Rerun", key=f"rerun-{state}"):
        caption("A rerun pays its whole new ε, and may draw on what is held back.")
        box = f"rerun-epsilon-{at}-{spent}"
        st.number_input("ε for the rerun", value=spent, step=0.1, format="%g", key=box)
        button("Add the rerun", add_rerun, box, key=f"rerun-add-{at}-{state}")
    if not entry.deleted:
        with st.popover("Delete", key=f"delete-{state}"):
            caption("This deletes the answers for good. The budget stays spent.")
            label = "Delete, with no refund"
            button(label, change_project, editing.remove, name, key=f"delete {at}")


def show_ledger(project: ProjectPlan) -> None:
    if not project.ledger:
        return
    st.subheader("Ledger")
    caption(PRACTICE_NOTICE)
    for at, entry in enumerate(project.ledger):
        spent = show_epsilon(entry.share[1] + entry.item.bounds_epsilon)
        marks = ", released" * entry.released + ", deleted" * entry.deleted
        with st.container(border=True):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(
                    f"**{literal(entry.item.name)}**: batch {entry.batch}, ε = {spent}{marks}",
                    width="stretch",
                )
                _entry_actions(project, entry, at)
            if entry.answers:
                show_table(answers_table(entry))
