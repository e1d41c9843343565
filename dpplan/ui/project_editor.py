"""Editing a project: its budget, and the items that wait for it."""

from functools import partial
from typing import Any

import streamlit as st

from dpplan.errors import InputError
from dpplan.plan.refusals import ValueRefused
from dpplan.project import editing
from dpplan.project.items import Item
from dpplan.project.plan import ProjectPlan
from dpplan.project.report import SPLITS, settings_of
from dpplan.ui.display import caption, refuse
from dpplan.ui.draft import Draft, Field, adopt
from dpplan.ui.inputs import button, number_box, percent_box, radio, select, text_box
from dpplan.ui.pages import go_to_plan
from dpplan.ui.project import change_project, finished
from dpplan.ui.regression_draft import RegressionDraft
from dpplan.ui.statistic_editor import statistic_draft
from dpplan.ui.tab import current_tab

_PAGE_NAMES = {"regression": "Planner", "statistic": "Summary statistics"}
_ITEM_LABELS = {
    "name": "Name",
    "epsilon": "Lock at ε",
    "weight": "Weight",
    "partition": "Partition",
    "subgroup": "Subgroup",
    "error": "Target error in a cell",
    "sensitivity": "Sensitivity",
}
_CHOSEN, _ITEM_REFUSED = "project item chosen", "item refused"


def edit_budget(draft: Draft[ProjectPlan]) -> None:
    project = draft.last_valid

    def amount(label: str, key: str, step: float = 1, **options: Any) -> None:
        field = draft.bind(("budget", key))
        number_box(label, field, step=step, disabled=bool(project.ledger), **options)

    amount("Total ε" if project.budget.release_epsilon is None else "Review budget ε", "epsilon")
    caption("The privacy budget that all the items share. More of it buys less noise.")
    about = "The small chance that the ε guarantee fails. Only Gaussian items use it."
    amount("Total δ", "delta", 1e-7, help=about)
    with st.container():
        if project.ledger:
            caption("The totals are fixed, because a rehearsal has spent from them.")
    about = "For reruns or later analysts. The split leaves it alone."
    percent_box("Held back", draft.bind("budget.reserve"), 5, help=about)
    radio(
        "Split the rest",
        SPLITS,
        draft.bind("budget.split"),
        help="Locked items and private bounds are paid first. By target, each item gets what it "
        "needs, or all are cut in proportion.",
    )
    with st.expander("Separate review and release", key="review and release"):
        caption(
            "Some servers charge each run to a review budget, and what you then publish to a "
            "release budget. With one, the total above is the review budget."
        )
        amount("Release budget ε", "release_epsilon", blank="None")
        amount("Fee for each batch, in ε", "submission_epsilon")
    text_box("Title", draft.bind("title"), placeholder="For the report")


def _current(kind: str) -> dict[str, Any]:
    draft = RegressionDraft() if kind == "regression" else statistic_draft()
    return editing.item_for(finished(draft))


def add_buttons() -> None:
    for kind, page in _PAGE_NAMES.items():
        button(
            f"Add the current {kind}",
            lambda kind: change_project(editing.add, [_current(kind)]),
            kind,
            icon=":material/add:",
            help=f"As it now stands on the {page} page. The project sets its ε.",
        )


def _item_form(item: Item) -> None:
    """Its boxes apply together, since a partition and a subgroup are valid only as a pair."""
    tab, boxes = current_tab(), {}

    def box(key: str) -> dict[str, Any]:
        section, _, name = key.rpartition(".")
        boxes[key] = f"{tab.session} {hash(item)} {key}"
        value = getattr(item.table if section else item, name)
        return {"label": _ITEM_LABELS[name], "value": value, "key": boxes[key]}

    def apply() -> None:
        changes = {key: st.session_state[each] for key, each in boxes.items()}
        try:
            change_project(editing.edit, item.name, changes)
        except ValueRefused as error:
            tab.news[_ITEM_REFUSED] = f"{_ITEM_LABELS[str(error.path[-1])]} {error.in_words()}"
        except InputError as error:
            tab.news[_ITEM_REFUSED] = str(error)

    figure: dict[str, Any] = {"format": "%g", "step": 1.0}
    with st.form("project-item", border=False):
        name, lock, weight = st.columns([2, 1, 1])
        name.text_input(**box("name"))
        locked = box("epsilon")
        # Only a box with no default can be emptied.
        st.session_state[locked["key"]] = st.session_state.get(locked["key"], locked["value"])
        lock.number_input(
            locked["label"],
            value=None,
            key=locked["key"],
            format="%g",
            step=0.1,
            placeholder="Not locked",
            help="The others then share what is left. Private bounds come on top.",
        )
        weight.number_input(
            **box("weight"),
            **figure,
            help="Counts when the budget is split by weight: twice the weight gets twice the ε.",
        )
        partition, subgroup, *rest = st.columns(4 if item.table else 2)
        partition.text_input(
            **box("partition"),
            placeholder="Such as sex",
            help="A way to split people so that nobody is in two subgroups. Its subgroups cost "
            "their maximum, not their sum.",
        )
        subgroup.text_input(
            **box("subgroup"),
            placeholder="Such as women",
            help="The only people whose rows this item uses. It labels the item and filters "
            "nothing: give the item's own plan the row filter.",
        )
        if item.table:
            rest[0].number_input(**box("table.error"), **figure)
            rest[1].number_input(**box("table.sensitivity"), **figure)
        st.form_submit_button("Apply", on_click=tab.act, args=(apply,), type="primary")
        if _ITEM_REFUSED in tab.news:
            refuse(tab.news[_ITEM_REFUSED])


def _replace_with_current(item: Item) -> None:
    changes, words = {"plan": _current(item.kind)["plan"]}, f"{item.name} was replaced."
    change_project(editing.edit, item.name, changes, undo=words)


def edit_items(project: ProjectPlan) -> None:
    if not project.items:
        return
    st.subheader("Lock, weigh or remove an item")
    # Chosen by position, so that the choice survives a change of name.
    names = {at: item.name for at, item in enumerate(project.items)}
    chosen = min(st.session_state.get(_CHOSEN, 0), len(names) - 1)
    choose = partial(st.session_state.__setitem__, _CHOSEN)
    select("Item to edit", names, Field(f"item among {names}", chosen, choose))
    item = project.items[chosen]
    caption(" · ".join(f"{label}: {value}" for label, value in settings_of(item)))
    _item_form(item)
    if item.weight != 1 and project.budget.split != "weight":
        caption(f"Its weight counts only if you choose “{SPLITS['weight']}” on the left.")
    with st.container(horizontal=True):
        if item.plan is not None:
            if st.button(
                f"Open it as the current {item.kind}",
                help=f"Change it on the {_PAGE_NAMES[item.kind]} page, then replace it here.",
            ):
                plan = item.plan.with_changes({"privacy.delta": project.budget.delta})
                adopt(plan, f"{item.name} replaced the current {item.kind}.")
                go_to_plan(plan)
            button(f"Replace it with the current {item.kind}", _replace_with_current, item)
        remove = partial(change_project, editing.remove, undo=f"{item.name} was removed.")
        button("Remove", remove, item.name, icon=":material/delete:", key=f"remove {item.name}")
