"""The visitor's plan of one kind, as its pages read and change it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from dpplan.plan.base import Key, Plan, key_parts, value_at
from dpplan.plan.refusals import ValueRefused
from dpplan.profiles.serving import ServedPlan
from dpplan.ui.shared.first_plans import first_plan, tabs_server
from dpplan.ui.shared.tab import current_tab, undoable
from dpplan.workspace.servers import server_of
from dpplan.workspace.slot import Slot

P = TypeVar("P", bound=Plan)
Changes = Mapping[Any, Any]


@dataclass(frozen=True)
class Field:
    """What an input shows, and what an edit of it does."""

    name: str
    shown: Any
    edit: Callable[[Any], object]
    refusal: ValueRefused | None = None
    in_use: Any = None  # the value that the plan keeps after a refusal


def adopt(plan: Plan, words: str) -> None:
    """Make `plan` the visitor's plan of its kind. `words` say so, where Undo is offered."""
    tab = current_tab()
    with undoable(words):
        tab.workspace = tab.workspace.with_slot(Slot(plan))


class Draft(Generic[P]):
    """Reading it changes nothing. Change it only in an edit or an action: see inputs.py."""

    def __init__(self, default: P) -> None:
        self._default = default

    @property
    def slot(self) -> Slot:
        own = current_tab().workspace.slots.get(self._default.kind)
        return own or Slot(first_plan(self._default, tabs_server()))

    def _store(self, slot: Slot) -> None:
        tab = current_tab()
        tab.workspace = tab.workspace.with_slot(slot)

    @property
    def values(self) -> dict[str, Any]:
        """What the inputs show, which may be invalid."""
        return self.slot.values

    def get(self, key: Key, default: Any = None) -> Any:
        return value_at(self.values, key, default)

    @property
    def last_valid(self) -> P:
        return cast(P, self.slot.plan)

    def plan(self) -> P:
        """The plan, without any refused value. Raises InputError while its inputs conflict."""
        if (conflict := self.slot.conflict) is not None:
            raise conflict.with_traceback(None)
        return self.last_valid

    def change(self, changes: Changes) -> None:
        """Set keys as `Plan.with_changes` does. What the plan can't take stays in its box."""
        self._store(self.slot.edited(changes))

    def replace(self, changes: Changes, words: str) -> None:
        """A change that may overwrite the visitor's settings, and with `words` can be undone."""
        with undoable(words):
            self.change(changes)

    def reset(self, words: str = "The plan was reset.") -> None:
        """Its server stays."""
        adopt(first_plan(self._default, server_of(self.last_valid)), words)

    def is_fixed(self, key: Key) -> bool:
        """By the plan's server."""
        plan = self.last_valid
        return isinstance(plan, ServedPlan) and key_parts(key) in plan.fixed

    def note(self, name: str, default: Any = None) -> Any:
        return self.slot.notes.get(name, default)

    def remember(self, name: str, value: Any) -> None:
        """Keep JSON beside the plan, until another plan replaces it. None forgets."""
        self._store(self.slot.noting(name, value))

    def field(
        self,
        name: str,
        shown: Any,
        changes: Callable[[Any], Changes],
        key: Key = (),
        undo: str = "",
    ) -> Field:
        """For an input that shows `shown`, and whose edit makes `changes(value)`.

        A refusal of `key` is shown beside it. With words in `undo`, an edit can be undone.
        """

        refusal = self.slot.refused.get(key_parts(key))
        in_use = refusal and value_at(self.slot.plan.to_dict(), key)

        def edit(value: Any) -> None:
            self.replace(changes(value), undo)

        return Field(f"{self._default.kind} {name}", shown, edit, refusal, in_use)

    def bind(self, key: Key, default: Any = None, name: str = "") -> Field:
        """For an input tied to one key. A second one for the same key needs a `name`."""
        name = name or repr(key_parts(key))
        return self.field(name, self.get(key, default), lambda value: {key: value}, key)
