"""The visitor's plan of one kind, with what they have typed that it can't take."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from dpplan.plan.base import Plan, changed, differences, value_at
from dpplan.plan.refusals import ValueRefused
from dpplan.regression.plan import RegressionPlan
from dpplan.summaries.plan import StatisticPlan
from dpplan.support.errors import InputError

Path = tuple[str, ...]


@dataclass(frozen=True)
class _Trial:
    plan: Plan
    refused: dict[Path, ValueRefused]
    conflict: InputError | None = None


def _try(plan: Plan, values: dict[str, Any]) -> _Trial:
    """`plan` with all of `values` that it can take. After a conflict between keys it takes none."""
    valid = plan.to_dict()
    refused: dict[Path, ValueRefused] = {}
    while changes := differences(valid, values):
        try:
            return _Trial(plan.with_changes(changes), refused)
        except ValueRefused as error:
            if error.key in refused:
                return _Trial(plan, refused, error)
            refused[error.key] = error
            values = changed(values, {error.key: value_at(valid, error.key)})
        except InputError as error:
            return _Trial(plan, refused, error)
    return _Trial(plan, refused)


def _as_its_server_has_them(plan: Plan, values: dict[str, Any]) -> dict[str, Any]:
    """Another table brings settings of its own, and changes which key holds the server's size."""
    if not isinstance(plan, RegressionPlan | StatisticPlan) or plan.server is None:
        return values
    return plan.moved(values | {"server": None}, plan.server)


@dataclass(frozen=True)
class Slot:
    plan: Plan  # always valid
    typed: Mapping[Path, Any] = field(default_factory=dict)
    notes: Mapping[str, Any] = field(default_factory=dict)  # what the plan's pages remember

    @cached_property
    def values(self) -> dict[str, Any]:
        """What the inputs show."""
        return changed(self.plan.to_dict(), self.typed)

    @cached_property
    def _trial(self) -> _Trial:
        return _try(self.plan, self.values)

    @property
    def refused(self) -> Mapping[Path, ValueRefused]:
        return self._trial.refused

    @property
    def conflict(self) -> InputError | None:
        """Why the inputs don't make a plan together, though each may be allowed."""
        return self._trial.conflict

    def edited(self, changes: Mapping[Any, Any]) -> Self:
        values = _as_its_server_has_them(self.plan, changed(self.values, changes))
        trial = _try(self.plan, values)
        held = {key: value_at(values, key) for key in trial.refused}
        typed = differences(self.plan.to_dict(), values) if trial.conflict else held
        return replace(self, plan=trial.plan, typed=typed)

    def holding(self, plan: Plan) -> Self:
        """With a plan made from this one's. What is typed stays typed, or now takes effect."""
        return replace(self, plan=plan).edited({})

    def noting(self, name: str, value: Any) -> Self:
        return replace(self, notes=changed(self.notes, {(name,): value}))

    def to_dict(self) -> dict[str, Any]:
        typed = [[list(key), value] for key, value in self.typed.items()]
        return {"plan": self.plan.to_dict(), "typed": typed, "notes": dict(self.notes)}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        typed = {tuple(key): value for key, value in values["typed"]}
        return cls(Plan.from_dict(values["plan"]), typed, dict(values["notes"]))
