"""A base plan and the values to sweep, as a list of cells."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from dpplan.plan.base import Section, flattened, key_parts
from dpplan.population.scenario import Scenario
from dpplan.regression.mechanisms.base import MECHANISMS, Mechanism
from dpplan.regression.mechanisms.plugins.fitting import FitPlugin
from dpplan.regression.mechanisms.plugins.loading import PLUGINS_OWN, Plugin
from dpplan.regression.plan import RegressionPlan, Simulation
from dpplan.support.errors import InputError

CASE = "case"
_SECTIONS: tuple[tuple[str, type[Section]], ...] = (
    ("scenario", Scenario),
    *(("privacy", kind) for kind in MECHANISMS.values() if kind.model_validate({}).is_built_in),
    ("simulation", Simulation),
)
# Settings go by their last part in tables and charts: "epsilon" for "privacy.epsilon".
_FULL_KEYS = {
    name: f"{section}.{name}" for section, model in _SECTIONS for name in model.model_fields
}
# Sections whose keys are the user's own names, which may hold dots.
_NAMED = ("effects", "privacy.limits", "data.references", "data.types", "data.column_missing")
_OPTIONS = ("calibration", "interval")


def full_key(name: str) -> str:
    if name in _FULL_KEYS or "." in name:
        return _FULL_KEYS.get(name, name)
    return f"privacy.{name}" if name in Mechanism.keys_of_variants() else name


def short_name(key: str) -> str:
    name = key.rpartition(".")[2]
    return name if _FULL_KEYS.get(name) == key else key


def _path(key: str) -> tuple[str, ...]:
    for section in _NAMED:
        if key.startswith(f"{section}."):
            return (*key_parts(section), key.removeprefix(f"{section}."))
    return key_parts(key)


def changed_plan(base: RegressionPlan, changes: Mapping[str, Any], subject: str) -> RegressionPlan:
    try:
        return base.with_changes({_path(full_key(key)): value for key, value in changes.items()})
    except InputError as error:
        raise InputError(f"{subject} has a fault. {error}") from None


def with_epsilon(plan: RegressionPlan, epsilon: float) -> RegressionPlan:
    """A copy that keeps a plug-in, which `with_changes` would look up by name and not find."""
    privacy = plan.privacy.model_copy(update={"epsilon": epsilon})
    return plan.model_copy(update={"privacy": privacy})


def _plain(value: Any) -> Any:
    """A setting as one cell of a table."""
    if not isinstance(value, list | tuple):
        return value
    are_terms = all(isinstance(each, str) for each in value)
    return (", ".join(value) or "default") if are_terms else str(list(value))


@dataclass(frozen=True, eq=False)
class Cell:
    plan: RegressionPlan
    case: str = ""
    seeks_epsilon: bool = False  # it runs at the least ε that passes, in place of its plan's

    @property
    def plugin(self) -> str:
        """Its name, if it has only a method `fit`: it then decides its own options."""
        return self.plan.privacy.mechanism if isinstance(self.plan.privacy, FitPlugin) else ""

    @cached_property
    def key(self) -> str:
        """Equal for cells that give the same numbers."""
        return "least ε " * self.seeks_epsilon + self.plan.model_dump_json(
            exclude={"title", "solve"}
        )

    @cached_property
    def settings(self) -> dict[str, Any]:
        flat = flattened(self.plan.to_dict())
        settings = {CASE: self.case} | {short_name(key): _plain(v) for key, v in flat.items()}
        return settings | dict.fromkeys(_OPTIONS if self.plugin else (), PLUGINS_OWN)

    def with_plugin(self, plugin: Plugin) -> "Cell":
        unused = {*_OPTIONS, *Mechanism.keys_of_variants()} - set(plugin.options)
        privacy = plugin.mechanism(self.plan.privacy.model_dump(exclude=unused))
        return replace(self, plan=self.plan.model_copy(update={"privacy": privacy}))

    def at(self, epsilon: float) -> "Cell":
        return Cell(with_epsilon(self.plan, epsilon), self.case)


@dataclass(frozen=True)
class Grid:
    """Every combination of the values in `sweep`, for each of the named `cases`."""

    sweep: Mapping[str, Sequence[Any]]
    cases: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod([len(self.cases) or 1, *map(len, self.sweep.values())])

    def cells(self, base: RegressionPlan, plugins: Iterable[Plugin] = ()) -> list[Cell]:
        """Its own cells, and then the same cells for each plug-in."""
        own = list(self._own_cells(base))
        every = [*own, *(cell.with_plugin(each) for each in plugins for cell in own)]
        return list({(cell.case, cell.key): cell for cell in every}.values())

    def _own_cells(self, base: RegressionPlan) -> Iterator[Cell]:
        for case, changes in (self.cases or {"": {}}).items():
            for values in itertools.product(*self.sweep.values()):
                swept = dict(zip(self.sweep, values, strict=True))
                yield Cell(changed_plan(base, {**changes, **swept}, "A cell of the study"), case)


@dataclass(frozen=True)
class Contest(Grid):
    """Each cell once for each of `contenders`, at the least ε that lets that contender pass."""

    contenders: Sequence[Mapping[str, Any]] = ()

    @property
    def size(self) -> int:
        return super().size * len(self.contenders)

    def _own_cells(self, base: RegressionPlan) -> Iterator[Cell]:
        for cell, changes in itertools.product(super()._own_cells(base), self.contenders):
            plan = changed_plan(cell.plan, changes, "A contender")
            yield Cell(plan, cell.case, seeks_epsilon=True)
