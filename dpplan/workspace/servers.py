"""Moving a tab's plans between servers: by the visitor's choice, or onto the hosted one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import listing
from dpplan.plan.base import Plan
from dpplan.profiles.profile import ServerProfile
from dpplan.profiles.serving import ServedPlan
from dpplan.project.plan import ProjectPlan
from dpplan.support.errors import InputError
from dpplan.workspace.slot import Slot
from dpplan.workspace.workspace import Workspace

P = TypeVar("P", bound=Plan)

_LAYOUT = (*TableSource.OF_ONE_FILE, "decimal", "keep_summary_rows")


def server_of(plan: Plan) -> ServerProfile | None:
    return plan.server if isinstance(plan, ServedPlan) else None


def latest_server(workspace: Workspace) -> ServerProfile | None:
    """That of the plan which was used last, of the kinds that can have one."""
    plans = [slot.plan for slot in workspace.slots.values() if isinstance(slot.plan, ServedPlan)]
    return plans[-1].server if plans else None


def on_server(plan: P, server: ServerProfile | None) -> P:
    if not isinstance(plan, ServedPlan) or plan.server == server:
        return plan
    if isinstance(plan, ProjectPlan) and plan.ledger:
        raise InputError("A rehearsal has spent from its budget, so it can't change its server.")
    return plan.with_changes({"server": server and server.to_dict()})


def _moved(slot: Slot, server: ServerProfile | None) -> Slot:
    """What is typed for a key that is now fixed would have no box in which to mend it."""
    plan = on_server(slot.plan, server)
    if plan is slot.plan or not isinstance(plan, ServedPlan):
        return slot
    fixed = plan.fixed
    typed = {key: v for key, v in slot.typed.items() if key not in fixed and key[0] != "server"}
    return replace(slot, typed=typed).holding(plan)


def with_server(
    workspace: Workspace, slot: Slot, server: ServerProfile | None
) -> tuple[Workspace, list[str]]:
    """`slot` moves, and so do the plans that shared its server. Says why any of those stayed."""
    later, stayed = workspace, []
    for kind, other in workspace.slots.items():
        if kind != slot.plan.kind and server_of(other.plan) == server_of(slot.plan):
            try:
                later = replace(later, slots={**later.slots, kind: _moved(other, server)})
            except InputError as error:
                stayed.append(f"Your {kind} stays as it was. {error}")
    return later.with_slot(_moved(slot, server)), stayed


def _read_as(data: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """With the operator's reading of their file. A visitor may add types and missing codes."""
    codes = {
        name: list(dict.fromkeys([*data["column_missing"].get(name, ()), *fixed]))
        for name, fixed in own["column_missing"].items()
    }
    return {
        **{key: value for key, value in data.items() if key not in _LAYOUT},
        **{key: value for key, value in own.items() if key in _LAYOUT},
        "types": data["types"] | own["types"],
        "missing": list(dict.fromkeys([*data["missing"], *own["missing"]])),
        "column_missing": data["column_missing"] | codes,
    }


def _with_its_reading(plan: P, server: ServerProfile) -> P:
    if server.data is None or server.data.file is None or not isinstance(plan, ServedPlan):
        return plan
    own = server.to_dict()["data"]

    def is_its_file(data: Mapping[str, Any]) -> bool:
        key = "fingerprint" if "fingerprint" in data else "file"
        return bool(data.get(key) == own[key])

    def walk(values: dict[str, Any]) -> dict[str, Any]:
        if is_its_file(values.get("data", {})):
            return values | {"data": _read_as(values["data"], own)}
        inner = {key: walk(values[key]) for key in values.keys() & {"item", "plan"}}
        lists = {key: list(map(walk, values[key])) for key in values.keys() & {"items", "ledger"}}
        return values | inner | lists

    values = plan.to_dict()
    return plan if (wanted := walk(values)) == values else plan.from_dict(wanted)


def kept_to(
    server: ServerProfile, workspace: Workspace, earlier: Workspace
) -> tuple[Workspace, list[str]]:
    """With every plan and pin on `server`, and sentences on those that were not.

    One that can't be moved gives way to what `earlier` had, all of which is on that server. It is
    kept aside, since after a change of profile the tab may hold its only copy.
    """
    slots, pins, moved, refusals, away = {}, [], [], [], []
    for kind, slot in workspace.slots.items():
        if slot is earlier.slots.get(kind):
            slots[kind] = slot
            continue
        try:
            later = _moved(slot, server)
            slots[kind] = replace(later, plan=_with_its_reading(later.plan, server))
            moved += [f"the {kind}"] * (later is not slot)
        except InputError as error:
            refusals.append(f"The {kind} was made for another server, or none, and is not open.")
            refusals.append(str(error))
            away.append(slot.plan)
            slots |= {kind: earlier.slots[kind]} if kind in earlier.slots else {}
    for pin in workspace.pins:
        try:
            pins.append(_with_its_reading(on_server(pin, server), server))
            moved += ["the pinned plans"] * (pin.server != server)
        except InputError as error:
            refusals.append(f"A pinned plan doesn't suit this server, and is left out. {error}")
            away.append(pin)
    steps = earlier.steps if refusals else workspace.steps
    if moved:
        refusals.append(
            f"Moved onto this server: {listing(list(dict.fromkeys(moved)))}. Its settings replace "
            "any others, so check the ε, and expect other figures."
        )
    sentences = [f"This dashboard plans only for {server.name}.", *refusals] if refusals else []
    aside = (*workspace.turned_away, *(plan for plan in away if plan not in workspace.turned_away))
    kept = replace(workspace, slots=slots, pins=tuple(dict.fromkeys(pins)), steps=steps)
    return replace(kept, turned_away=aside), sentences
