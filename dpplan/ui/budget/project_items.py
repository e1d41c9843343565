"""Editing one of a project's waiting items."""

from contextlib import suppress
from functools import partial
from typing import Any

import streamlit as st

from dpplan.plan.base import value_at
from dpplan.plan.refusals import ValueRefused
from dpplan.project import editing
from dpplan.project.items import Item
from dpplan.project.plan import ProjectPlan
from dpplan.project.report import SPLITS, settings_of
from dpplan.project.result import ProjectResult
from dpplan.project.workbench import Workbench
from dpplan.regression.plan import RegressionPlan
from dpplan.support.errors import InputError
from dpplan.ui.budget.project import change_project, project_draft, work_on
from dpplan.ui.budget.project_editor import PAGE_NAMES, current_item
from dpplan.ui.shared.display import caption, literal, refuse
from dpplan.ui.shared.draft import Field, adopt
from dpplan.ui.shared.inputs import button, multiselect, number_box, select, text_box, toggle
from dpplan.ui.shared.pages import go_to_plan

_CHOSEN, _TYPED = "project item chosen", "typed for items"


def _item_at(at: int) -> Item:
    """Actions find their item by position, since a pending edit may have renamed it."""
    if at >= len(items := project_draft().last_valid.items):
        raise InputError("That item is no longer waiting.")
    return items[at]


def _typed(item: Item) -> dict[str, Any]:
    """What its boxes hold that it can't take, such as a partition with no subgroup yet."""
    return dict(project_draft().note(_TYPED, {}).get(item.name, {}))


def _edit(at: int, key: str, value: Any) -> None:
    item = _item_at(at)
    typed = _typed(item) | {key: value}
    for changes in (typed, {key: value}):
        with suppress(InputError):
            change_project(editing.edit, item.name, changes)
            typed = {own: each for own, each in typed.items() if own not in changes}
            break
    draft = project_draft()
    by_item = draft.note(_TYPED, {}) | {item.name: {}} | {_item_at(at).name: typed}
    draft.remember(_TYPED, {name: own for name, own in by_item.items() if own} or None)


def _boxes(project: ProjectPlan, at: int) -> None:
    item, refused, conflict = project.items[at], {}, None
    values, typed = item.model_dump(mode="json"), _typed(item)
    try:
        if typed:
            editing.edit(project, item.name, typed)
    except ValueRefused as error:
        refused[error.path[-1]] = error
    except InputError as error:
        conflict = error

    def field(key: str) -> Field:
        in_use, refusal = value_at(values, key), refused.get(key.rpartition(".")[2])
        shown = typed.get(key, in_use)
        return Field(f"item {at} {key}", shown, partial(_edit, at, key), refusal, in_use)

    name, lock, weight = st.columns([2, 1, 1])
    with name:
        text_box("Name", field("name"))
    with lock:
        about = "The others then share what is left. Private bounds come on top."
        number_box("Lock at ε", field("epsilon"), blank="Not locked", help=about)
    with weight:
        about = "Counts when the budget is split by weight: twice the weight gets twice the ε."
        is_idle = project_draft().is_fixed("budget.split") and project.budget.split != "weight"
        number_box("Weight", field("weight"), step=1, help=about, disabled=is_idle)
    partition, subgroup, *rest = st.columns(4 if item.table else 2)
    with partition:
        about = (
            "A way to split people so that nobody is in two subgroups. Its subgroups cost their "
            "maximum, not their sum."
        )
        text_box("Partition", field("partition"), placeholder="Such as sex", help=about)
    with subgroup:
        about = (
            "The only people whose rows this item uses. It labels the item and filters nothing: "
            "give the item's own plan the row filter."
        )
        text_box("Subgroup", field("subgroup"), placeholder="Such as women", help=about)
    if item.table:
        with rest[0]:
            number_box("Target error in a cell", field("table.error"), step=1)
        with rest[1]:
            number_box("Sensitivity", field("table.sensitivity"), step=1)
    with st.container():
        if item.partition and item.may_protect_a_unit:
            about = (
                "True of birthplace, and not of year. Until you say so, an item that protects a "
                "person is charged to every subgroup."
            )
            toggle("Nobody has rows in two subgroups", field("whole_units"), help=about)
    with st.container():
        if conflict is not None:
            refuse(f"{conflict} Until then, the item stays as it was.")
        elif typed and not refused:
            caption("What you typed was refused then, but would fit now.")
            button("Use what I typed", _edit, at, *next(iter(typed.items())))
        can_weigh = not project_draft().is_fixed("budget.split")
        if item.weight != 1 and project.budget.split != "weight" and can_weigh:
            caption(f"Its weight counts only if you choose “{SPLITS['weight']}” on the left.")


def _replace_with_current(at: int) -> None:
    item = _item_at(at)
    changes, words = {"plan": current_item(item.kind)["plan"]}, f"{item.name} was replaced."
    change_project(editing.edit, item.name, changes, undo=words)


def _remove(at: int) -> None:
    name = _item_at(at).name
    change_project(editing.remove, name, undo=f"{name} was removed.")


def _as_in_the_project(project: ProjectPlan, item: Item) -> dict[str, float]:
    """A do-file states no ε, so its item opens at its share, with the verdict that it has here."""
    changes = {"privacy.delta": project.budget.delta}
    if item.line is not None:
        with suppress(InputError):
            result = work_on(project, "assess", Workbench.assess, "Splitting the budget")
            if share := result.epsilons.get(item.name):
                changes["privacy.epsilon"] = share
    return changes


def _chosen(project: ProjectPlan) -> int:
    return int(min(st.session_state.get(_CHOSEN, 0), len(project.items) - 1))


def edit_key_coefficient(result: ProjectResult) -> None:
    """Of the item to edit. Its terms are known only once the project has been assessed."""
    project = result.plan
    if not project.items:
        return
    at = _chosen(project)
    item, line = project.items[at], result.lines[len(project.ledger) + at]
    if isinstance(item.plan, RegressionPlan) and (line.is_planned or item.plan.focus):
        multiselect(
            "Key coefficient",
            line.background.estimates,
            Field(f"item {at} focus", list(item.plan.focus), partial(_edit, at, "plan.focus")),
            placeholder="Every slope",
            select_all=False,
            help="The item's verdict, and the ε that it needs, are about these terms alone.",
        )


def edit_items(project: ProjectPlan) -> st.delta_generator.DeltaGenerator:
    """Returns the place for `edit_key_coefficient`."""
    if not project.items:
        return st.container()
    st.subheader("Change or remove an item")
    names = {at: item.name for at, item in enumerate(project.items)}
    at = _chosen(project)
    choose = partial(st.session_state.__setitem__, _CHOSEN)
    select("Item to edit", names, Field(f"item among {names}", at, choose))
    item = project.items[at]
    caption(" · ".join(f"{label}: {value}" for label, value in settings_of(item)))
    place = st.container()
    with st.container():
        if item.not_planned:
            st.markdown(literal(f"Not planned. {item.not_planned}"))
        else:
            _boxes(project, at)
    with st.container(horizontal=True):
        if item.plan is not None:
            if st.button(
                f"Open it as the current {item.kind}",
                help=f"Change it on the {PAGE_NAMES[item.kind]} page, then replace it here.",
            ):
                plan = item.plan.with_changes(_as_in_the_project(project, item))
                adopt(plan, f"{item.name} replaced the current {item.kind}.")
                go_to_plan(plan)
            button(f"Replace it with the current {item.kind}", _replace_with_current, at)
        # Keyed by name, so that a second click can't reach the next item.
        button("Remove", _remove, at, icon=":material/delete:", key=f"remove {item.name}")
        if sum(each.epsilon is not None for each in project.items) > 1:
            unlock = partial(change_project, editing.unlock_all, undo="Every item was unlocked.")
            button("Unlock every item", unlock, icon=":material/lock_open:")
    return place
