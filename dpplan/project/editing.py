"""Changes to a project. Each gives a new project, or raises InputError and changes nothing."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from dpplan.display.formatting import one_line, shorten
from dpplan.plan.base import changed
from dpplan.profiles.serving import stated
from dpplan.project.items import Item
from dpplan.project.plan import Answer, ProjectPlan
from dpplan.regression.plan import RegressionPlan
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.result import name_of
from dpplan.support.errors import InputError, suggest

Values = dict[str, Any]


def _values(item: Item | Mapping[str, Any]) -> Values:
    return item.model_dump(mode="json", exclude_none=True) if isinstance(item, Item) else {**item}


def _free_name(name: str, taken: Collection[str]) -> str:
    name = " ".join(name.split())[:280]
    return next(n for k in count(1) if (n := f"{name} ({k})" if k > 1 else name) not in taken)


def _missing(name: str, known: Iterable[str], what: str) -> InputError:
    return InputError(f'The project has no {what} named "{name}".{suggest(name, known)}')


def item_for(plan: RegressionPlan | StatisticPlan) -> Values:
    """An item for `add`, named after what its plan asks for."""
    if isinstance(plan, StatisticPlan):
        name = name_of(plan)
    else:
        name = one_line(plan.data.formula) if plan.data else "Regression"
    return {"name": plan.title.strip() or shorten(name, 60), "plan": plan.to_dict()}


def position(project: ProjectPlan, name: str) -> int:
    names = [item.name for item in project.items]
    if name in names:
        return names.index(name)
    if any(entry.item.name == name for entry in project.ledger):
        raise InputError(f'"{name}" has been rehearsed, so it is frozen. Rerun it instead.')
    raise _missing(name, names, "item")


def _ledger_position(project: ProjectPlan, name: str) -> int:
    names = [entry.item.name for entry in project.ledger]
    if name not in names:
        raise _missing(name, names, "rehearsed item")
    return names.index(name)


def add(project: ProjectPlan, items: Iterable[Item | Mapping[str, Any]]) -> ProjectPlan:
    """A name that is taken gets a number. An empty project adopts its first item's server."""
    taken, added = {item.name for item in project.all_items}, [*map(_values, items)]
    if added and not (taken or project.server):
        project = project.with_changes({"server": stated(added[0], ("plan", "server"))})
    values = project.to_dict()["items"]
    for item in added:
        item["name"] = _free_name(item.get("name", ""), taken)
        taken.add(item["name"])
        values.append(item)
    return project.with_changes({"items": values})


def with_confidential_rows(project: ProjectPlan, rows: int | None) -> ProjectPlan:
    """Each waiting item on a table then gets its share of these rows as its n."""
    sized = {"plan.n": None, "plan.data.confidential_rows": rows}
    items = [
        changed(values, sized) if item.plan and item.plan.data else values
        for item, values in zip(project.items, project.to_dict()["items"], strict=True)
    ]
    return project.with_changes({"items": items})


def put_tables(project: ProjectPlan, tables: Sequence[Mapping[str, Any]]) -> ProjectPlan:
    """Add tables of counts, in place of any waiting ones of their names, and split by weight."""
    names = {" ".join(table["name"].split()) for table in tables}
    others = [_values(item) for item in project.items if not (item.table and item.name in names)]
    return add(project.with_changes({"items": others, "budget.split": "weight"}), tables)


def edit(project: ProjectPlan, name: str, changes: Mapping[Any, Any]) -> ProjectPlan:
    """Set an item's keys, as in `{"epsilon": 0.5}` to lock it and `{"epsilon": None}` to unlock."""
    values, at = project.to_dict()["items"], position(project, name)
    values[at] = changed(values[at], changes)
    return project.with_changes({"items": values})


def unlock_all(project: ProjectPlan) -> ProjectPlan:
    items = [changed(values, {"epsilon": None}) for values in project.to_dict()["items"]]
    return project.with_changes({"items": items})


def remove(project: ProjectPlan, name: str) -> ProjectPlan:
    """A rehearsed item loses its answers, and keeps its line and cost in the ledger."""
    values = project.to_dict()
    if any(entry.item.name == name for entry in project.ledger):
        values["ledger"][_ledger_position(project, name)] |= {"deleted": True, "answers": []}
    else:
        del values["items"][position(project, name)]
    return project.with_changes(values)


def record(
    project: ProjectPlan,
    epsilons: Mapping[str, float],
    answers: Mapping[str, Sequence[Answer]],
    units: Mapping[str, str] = {},
) -> ProjectPlan:
    """Move one batch of items into the ledger, each at its ε."""
    items = [project.items[position(project, name)] for name in epsilons]
    if not items:
        raise InputError("Choose at least one item to rehearse.")
    if overrun := project.overrun((item, epsilons[item.name]) for item in items):
        raise InputError(f"That would overspend: this batch takes the spending to {overrun}.")
    entries = [
        {
            "batch": project.batches + 1,
            "unit": units.get(item.name) or None,
            "answers": [answer.model_dump(exclude_none=True) for answer in answers[item.name]],
            "item": _values(item) | {"epsilon": epsilons[item.name]},
        }
        for item in items
    ]
    waiting = [_values(item) for item in project.items if item.name not in epsilons]
    return project.with_changes({"items": waiting, "ledger": project.to_dict()["ledger"] + entries})


def release(project: ProjectPlan, name: str) -> ProjectPlan:
    """Charge a rehearsed item's ε to the release budget."""
    ledger, at = project.to_dict()["ledger"], _ledger_position(project, name)
    if ledger[at]["deleted"]:
        raise InputError(f'"{name}" was deleted, so there is nothing to release. Rerun it.')
    ledger[at]["released"] = True
    return project.with_changes({"ledger": ledger})


def rerun(project: ProjectPlan, name: str, epsilon: float) -> ProjectPlan:
    """Add a copy of a rehearsed item. It pays its whole new ε, and may draw on the reserve."""
    item = project.ledger[_ledger_position(project, name)].item
    copy = {"name": f"{name}, rerun", "epsilon": epsilon, "rerun_of": name}
    return add(project, [_values(item) | copy])


def start_again(project: ProjectPlan) -> ProjectPlan:
    """Another project, with an empty ledger and the same items, less reruns and deleted ones."""
    rehearsed = [
        changed(_values(entry.item), {"epsilon": None})
        for entry in project.ledger
        if not (entry.deleted or entry.item.rerun_of)
    ]
    waiting = [_values(item) for item in project.items if not item.rerun_of]
    fresh = {"items": rehearsed + waiting, "ledger": [], "seed": (project.seed + 1) % 2**53}
    return project.from_dict(project.to_dict() | fresh, folder=project.folder)
