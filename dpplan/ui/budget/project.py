"""The visitor's project, and the work that the page does on it."""

import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import streamlit as st

from dpplan.data.tables.source import TableSource
from dpplan.population.planning_tables import Given
from dpplan.project import editing
from dpplan.project.example import EXAMPLE_PROJECT
from dpplan.project.items import Item
from dpplan.project.plan import ProjectPlan
from dpplan.project.workbench import Workbench
from dpplan.regression.plan import RegressionPlan
from dpplan.summaries.plan import StatisticPlan
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress
from dpplan.ui.shared.draft import Draft
from dpplan.ui.shared.inputs import button
from dpplan.ui.shared.tab import current_tab, undoable
from dpplan.ui.shared.uploads import OWN_BENCH, find_upload, table_for
from dpplan.ui.shared.work import compute

T = TypeVar("T")


@dataclass(frozen=True)
class _Bench:
    workbench: Workbench
    tables: Hashable = ()
    given: Given = lambda source: None
    key: uuid.UUID = field(default_factory=uuid.uuid4)  # keeps visitors' jobs apart


# For projects on no uploaded table, whose items belong to no visitor.
_SHARED_BENCH = _Bench(Workbench())


def project_draft() -> Draft[ProjectPlan]:
    return Draft(ProjectPlan())


def change_project(change: Callable[..., ProjectPlan], *arguments: object, undo: str = "") -> None:
    """Apply `change` to the project as it is now. With words in `undo`, that can be undone."""
    tab, draft = current_tab(), project_draft()
    later = change(draft.last_valid, *arguments)
    with undoable(undo):
        tab.workspace = tab.workspace.with_project(draft.slot.holding(later))


def finished(draft: Draft[Any]) -> RegressionPlan | StatisticPlan:
    try:
        plan: RegressionPlan | StatisticPlan = draft.plan()
    except InputError as error:
        kind = draft.last_valid.kind
        raise InputError(f"Finish the current {kind} on its own page first. {error}") from None
    return plan


def _holds(item: Item, plan: RegressionPlan | StatisticPlan) -> bool:
    """A do-file's item is opened at its share, which its own plan doesn't hold."""
    if item.plan is not None and item.line is not None and item.plan.data == plan.data:
        plan = plan.with_changes({"privacy.epsilon": item.plan.privacy.epsilon})
    return item.plan == plan


def add_to_project_button(draft: Draft[Any]) -> None:
    """A button that adds the plan to the project once, and a link to it once it has items."""

    def is_added() -> bool:
        return any(_holds(item, draft.last_valid) for item in project_draft().last_valid.items)

    def add() -> None:
        if not is_added():
            change_project(editing.add, [editing.item_for(finished(draft))])

    label, icon = ("In the project", "check") if is_added() else ("Add to project", "add")
    about = "To share one budget with others."
    button(label, add, icon=f":material/{icon}:", help=about, key="add to project")
    if count := len(project_draft().last_valid.all_items):
        label = f"Open the project ({count} item{'s' * (count > 1)})"
        st.page_link("pages/project.py", label=label, icon=":material/arrow_forward:")


def _own_sources(project: ProjectPlan) -> list[TableSource]:
    plans = [item.plan for item in project.all_items if item.plan and item.plan.uses_own_table]
    return list(dict.fromkeys(plan.data.reading() for plan in plans if plan.data))


def _bench(project: ProjectPlan) -> _Bench:
    """If the project needs a file that this visitor hasn't uploaded, the page asks and stops."""
    tables = {source: table_for(source) for source in _own_sources(project)}
    if not tables:
        st.session_state.pop(OWN_BENCH, None)
        return _SHARED_BENCH
    held = frozenset((source, find_upload(source) or id(each)) for source, each in tables.items())
    bench: _Bench | None = st.session_state.get(OWN_BENCH)
    if bench is None or bench.tables != held:
        bench = st.session_state[OWN_BENCH] = _Bench(Workbench(tables.get), held, tables.get)
    return bench


def tables_of(project: ProjectPlan) -> tuple[Given, Hashable]:
    """Its tables, and a key for work on them."""
    bench = _bench(project)
    return bench.given, bench.key


def work_on(
    project: ProjectPlan,
    name: Hashable,
    work: Callable[[Workbench, ProjectPlan, Progress], T],
    label: str,
) -> T:
    """Run `work` on the shared queue. `name` says all that it depends on besides the project."""
    bench = _bench(project)
    return compute(
        (name, project.model_dump_json(), bench.key),
        lambda progress: work(bench.workbench, project, progress),
        label,
    )


def example_for(project: ProjectPlan) -> tuple[Item, ...]:
    """The example's items that the project's server takes, or all of them if it takes none."""
    items = EXAMPLE_PROJECT.items
    if project.server is None:
        return items
    result = work_on(
        editing.add(project, items), "assess", Workbench.assess, "Splitting the budget"
    )
    return tuple(item for item, x in zip(items, result.lines, strict=True) if x.is_planned) or items
