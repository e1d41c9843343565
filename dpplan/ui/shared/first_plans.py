"""The plan that a page opens with, until the visitor has one of its kind."""

from functools import lru_cache
from typing import Any, TypeVar, cast

from dpplan.plan.base import Plan
from dpplan.profiles.profile import ServerProfile
from dpplan.regression.presets import changes_for_table
from dpplan.server.hosted import HostedServer, hosted_server
from dpplan.ui.shared.tab import current_tab
from dpplan.workspace.servers import latest_server, on_server

P = TypeVar("P", bound=Plan)


def changes_for_hosted_table(kind: str, hosted: HostedServer | None) -> dict[str, Any]:
    """Empty if no table is hosted, or this kind of plan has no use for it."""
    if hosted is None or not hosted.data:
        return {}
    if kind == "regression":
        return changes_for_table(hosted.data | {"formula": hosted.formula})
    if kind == "statistic" and hosted.outcome:
        subject = {"data": hosted.data, "statistic.column": hosted.outcome}
        return {"distribution": None, "n": None, **subject}
    return {}


@lru_cache(32)
def _first(kind: str, server: ServerProfile, hosted: HostedServer | None) -> Plan:
    plan = Plan.from_dict({"kind": kind}).with_changes(changes_for_hosted_table(kind, hosted))
    return on_server(plan, server)


def tabs_server() -> ServerProfile | None:
    hosted = hosted_server()
    return hosted.profile if hosted else latest_server(current_tab().workspace)


def first_plan(default: P, server: ServerProfile | None) -> P:
    """`default` is its kind's own."""
    if server is None or "server" not in type(default).model_fields:
        return default
    return cast(P, _first(default.kind, server, hosted_server()))
