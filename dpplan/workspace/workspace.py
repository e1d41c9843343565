"""The plans, pins and undo steps of one tab, and the text in which the browser keeps them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from dpplan.data.tables.source import TableSource
from dpplan.plan.base import KINDS, Plan
from dpplan.regression.plan import RegressionPlan
from dpplan.support.errors import InputError
from dpplan.workspace.slot import Slot

FORMAT = 1
MOST_STEPS = 20
# Browsers give a site about five million characters for each tab.
_MOST_CHARACTERS_OF_STEPS = 1_000_000


def default_plan(kind: str) -> Plan | None:
    """None for a kind that has no default, as a study hasn't."""
    try:
        return Plan.from_dict({"kind": kind})
    except InputError:
        return None


@dataclass(frozen=True)
class Step:
    """Something discarded, which Undo brings back."""

    words: str
    parts: dict[str, Any]  # the parts that it changed, as they were
    seal: str  # of those parts as it left them


@dataclass(frozen=True)
class Workspace:
    slots: Mapping[str, Slot] = field(default_factory=dict)  # by kind, the latest used last
    pins: tuple[RegressionPlan, ...] = ()
    lesson: Mapping[str, str] = field(default_factory=dict)  # the place in the workshop
    steps: tuple[Step, ...] = ()
    turned_away: tuple[Plan, ...] = ()  # by a hosted server, and kept for the visitor to save

    def with_slot(self, slot: Slot) -> Self:
        kind = slot.plan.kind
        others = {name: each for name, each in self.slots.items() if name != kind}
        return replace(self, slots=others | {kind: slot})

    def latest_kind(self, kinds: Iterable[str]) -> str:
        """Of these, the one that was used last; or the first."""
        first, *_ = kinds = list(kinds)
        return next((kind for kind in reversed(list(self.slots)) if kind in kinds), first)

    @cached_property
    def _parts(self) -> dict[str, Any]:
        slots = {kind: slot.to_dict() for kind, slot in self.slots.items()}
        return slots | {
            "pins": [pin.to_dict() for pin in self.pins],
            "lesson": dict(self.lesson),
            "turned_away": [plan.to_dict() for plan in self.turned_away],
        }

    @classmethod
    def _of_parts(cls, parts: Mapping[str, Any], steps: Iterable[Step]) -> Self:
        slots = {k: Slot.from_dict(part) for k, part in parts.items() if k in KINDS and part}
        pins = tuple(map(RegressionPlan.from_dict, parts["pins"]))
        turned_away = tuple(map(Plan.from_dict, parts.get("turned_away", ())))
        return cls(slots, pins, dict(parts["lesson"]), tuple(steps), turned_away)

    def _seal(self, names: Iterable[str]) -> str:
        text = json.dumps({name: self._parts.get(name) for name in names}, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _holds_work_in(self, name: str) -> bool:
        """A default plan is no loss."""
        if (slot := self.slots.get(name)) is None:
            return bool(self._parts.get(name))
        return bool(slot.typed or slot.notes) or slot.plan != default_plan(name)

    def undoable(self, earlier: "Workspace", words: str) -> Self:
        """With a step back to `earlier`, if work that it held has been replaced."""
        names = [name for name in self._parts if earlier._parts.get(name) != self._parts[name]]
        if not any(map(earlier._holds_work_in, names)):
            return self
        step = Step(words, {name: earlier._parts.get(name) for name in names}, self._seal(names))
        steps = [*self.steps, step][-MOST_STEPS:]
        while steps[1:] and len(json.dumps([s.parts for s in steps])) > _MOST_CHARACTERS_OF_STEPS:
            del steps[0]
        return replace(self, steps=tuple(steps))

    def undone(self) -> Self:
        """Before the latest step. If that replaces later work, it can itself be undone."""
        if not self.steps:
            return self
        *steps, step = self.steps
        earlier = self._of_parts(self._parts | step.parts, steps)
        if self._seal(step.parts) == step.seal:
            return earlier
        return earlier.undoable(self, "That also took back your later changes.")

    def with_project(self, slot: Slot) -> Self:
        """After a change to the project in hand. No step may lead back to before it spent."""
        ledger = slot.to_dict()["plan"]["ledger"]
        was = self._parts["project"]["plan"]["ledger"] if "project" in self.slots else []
        steps = [
            step
            for step in self.steps
            if ledger == was
            or "project" not in step.parts
            or (step.parts["project"] and step.parts["project"]["plan"]["ledger"] not in (was, []))
        ]
        return replace(self.with_slot(slot), steps=tuple(steps))

    def refiled(self, old: TableSource, name: str, new_fingerprint: str) -> Self:
        """With another file in place of one, in every plan, pin and item that uses it."""

        def is_old(data: Mapping[str, Any]) -> bool:
            if old.fingerprint is None:
                return "fingerprint" not in data and data["file"] == old.file
            return data.get("fingerprint") == old.fingerprint

        def swap(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(swap, value))
            if not isinstance(value, dict):
                return value
            if "file" in value and is_old(value):
                return value | {"file": name, "fingerprint": new_fingerprint}
            return {key: each if key == "server" else swap(each) for key, each in value.items()}

        return self._of_parts(swap(self._parts), self.steps)

    @cached_property
    def text(self) -> str:
        steps = list(map(asdict, self.steps))
        return json.dumps({"format": FORMAT, "parts": self._parts, "steps": steps})

    @classmethod
    def from_text(cls, text: str) -> Self:
        try:
            stored = json.loads(text)
            if stored["format"] != FORMAT:
                raise InputError("it was made by a later dpplan")
            return cls._of_parts(stored["parts"], (Step(**step) for step in stored["steps"]))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            why = str(error).rstrip(".") if isinstance(error, InputError) else "it is damaged"
            raise InputError(f"The work that this tab kept can't be opened: {why}.") from None
