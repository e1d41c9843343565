"""A workspace in a web address: read once on arrival, and then only written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from dpplan.plan.base import Plan
from dpplan.plan.link import MAX_LINK_CHARACTERS, from_link, to_link
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.solving.comparison import MOST_PLANS
from dpplan.support.errors import InputError
from dpplan.workspace.slot import Slot
from dpplan.workspace.workspace import Workspace

_PLAN, _PIN = "plan", "pin"


@dataclass(frozen=True)
class Link:
    plan: Plan | None
    pins: tuple[RegressionPlan, ...]
    lesson: Mapping[str, str]

    @classmethod
    def of(cls, query: Mapping[str, Sequence[str]], is_lesson: bool = False) -> "Link":
        plan = from_link(query[_PLAN][-1]) if _PLAN in query else None
        links = query.get(_PIN, ())
        pins = [p for p in map(from_link, links[:MOST_PLANS]) if isinstance(p, RegressionPlan)]
        if len(pins) < len(links):
            raise InputError(
                f"This link is damaged: it may pin only regressions, at most {MOST_PLANS}."
            )
        rest = {name: texts[-1] for name, texts in query.items() if name not in (_PLAN, _PIN)}
        return cls(plan, tuple(dict.fromkeys(pins)), rest if is_lesson else {})

    def opened_in(self, workspace: Workspace) -> Workspace:
        """What the link holds replaces the tab's own, with a way back. The rest stays."""
        later = replace(workspace, pins=self.pins or workspace.pins)
        if self.plan is not None:
            own = workspace.slots.get(self.plan.kind)
            later = later.with_slot(own if own and own.plan == self.plan else Slot(self.plan))
        later = later.undoable(workspace, "The link replaced what you had in this tab.")
        return replace(later, lesson=self.lesson or workspace.lesson)


def why_no_link(plan: Plan) -> str:
    """Why this plan can't go in an address; or nothing if it can."""
    if plan.holds_answers_from_a_file:
        return "This project holds answers from your table, so it has no link."
    if len(to_link(plan)) > MAX_LINK_CHARACTERS:
        return "This plan is too large for a link."
    return ""


def pins_fit(pins: Sequence[Plan]) -> bool:
    return sum(len(to_link(pin)) for pin in pins) <= MAX_LINK_CHARACTERS


def query_for(plan: Plan, pins: Sequence[Plan] = ()) -> str:
    """As much of them as an address can hold."""
    own = [] if why_no_link(plan) else [(_PLAN, to_link(plan))]
    return urlencode(own + [(_PIN, to_link(pin)) for pin in pins] * pins_fit(pins))
