"""Cells grouped into pieces of work, each of which can run in any process."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

import pandas as pd

from dpplan.data.tables.load import load_table
from dpplan.population.base import term_index
from dpplan.population.scenario import scenario_terms
from dpplan.population.structure import Feature
from dpplan.regression.assessment.assessment import focus_terms
from dpplan.regression.mechanisms.plugins.loading import fingerprint
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.abilities import check_estimator, check_model
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.sampling.samples import SampleSpec
from dpplan.study.grid import Cell
from dpplan.study.least_epsilon import at_least_epsilon
from dpplan.study.records import record
from dpplan.support.cache import code_fingerprint
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, silent, step
from dpplan.support.version import __version__

_MOST_CELLS_A_TASK = 60


@cache
def versions() -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "pandas"))
    return f"dpplan {__version__} (build {code_fingerprint()[:8]}), {libraries}"


@dataclass(frozen=True)
class Task:
    """Cells that share their samples."""

    cells: tuple[Cell, ...]
    table_name: str  # empty for a scenario
    versions: str


def run_task(task: Task, table: pd.DataFrame | None, progress: Progress = silent) -> list[bytes]:
    if task.versions != versions():
        raise InputError(
            f"A worker has {versions()}, but this machine has {task.versions}, so their numbers "
            "could differ. Install the same versions on every worker."
        )
    simulator, plans = Simulator(table), [cell.plan for cell in task.cells]
    alongside = plans if task.cells[0].plugin else ()

    def run(cell: Cell, progress: Progress) -> Result:
        if cell.seeks_epsilon:
            return at_least_epsilon(simulator, cell.plan, progress)
        return simulator.run(cell.plan, progress, alongside)

    return [record(run(cell, step(progress, at, len(plans)))) for at, cell in enumerate(task.cells)]


def _digest(table: pd.DataFrame) -> str:
    types = [(name, kind, getattr(kind, "categories", None)) for name, kind in table.dtypes.items()]
    described = repr([(name, str(kind), c if c is None else list(c)) for name, kind, c in types])
    rows = pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes()
    return hashlib.sha256(described.encode() + rows).hexdigest()


class Workload:
    """A study's distinct cells, checked before any runs. Tables are read here, not by workers."""

    def __init__(self, cells: Sequence[Cell], data: pd.DataFrame | None = None) -> None:
        self.cells = list({cell.key: cell for cell in cells}.values())
        self.tables: dict[str, pd.DataFrame] = {}
        mechanisms = {cell.plan.privacy.mechanism: cell.plan.privacy for cell in self.cells}
        self._code = {
            k: fingerprint(each) for k, each in mechanisms.items() if not each.is_built_in
        }
        self._data = data
        self._table_names: dict[str, str] = {}
        self._simulators: dict[str, Simulator] = {"": Simulator()}  # by table name
        self._terms: dict[str, None] = {}
        # By a cell's key, why its mechanism can't fit its model. Such a cell is left out.
        self.unfit = {cell.key: why for cell in self.cells if (why := self._why_unfit(cell.plan))}
        self.cells = [cell for cell in self.cells if cell.key not in self.unfit]
        if not self.cells:
            raise InputError(next(iter(self.unfit.values())))
        self._specs = {cell.key: self._checked_spec(cell) for cell in self.cells}

    def check_terms(self, charted: Iterable[str]) -> None:
        for term in charted:
            term_index(tuple(self._terms), term, "A chart")

    def store_key(self, cell: Cell) -> str:
        """Covers all that decides a cell's record, besides dpplan's own code."""
        plugin = self._code.get(cell.plan.privacy.mechanism, "")
        return f"study {plugin} {self._table_name(cell.plan)} {cell.key}"

    def tasks(self, cells: Sequence[Cell], workers: int) -> Iterator[Task]:
        groups: dict[object, list[Cell]] = defaultdict(list)
        for cell in cells:
            population = cell.plan.model_dump_json(include={"scenario", "data", "effects"})
            groups[cell.plugin, population, self._specs[cell.key]].append(cell)
        # A plug-in may cost far more than its rows do, so no worker should idle to save on rows.
        fair_share = math.ceil(sum(bool(cell.plugin) for cell in cells) / workers)
        for group in groups.values():
            size = min(fair_share, _MOST_CELLS_A_TASK) if group[0].plugin else _MOST_CELLS_A_TASK
            for start in range(0, len(group), size):
                own = tuple(group[start : start + size])
                yield Task(own, self._table_name(own[0].plan), versions())

    def _table_name(self, plan: RegressionPlan) -> str:
        if plan.data is None:
            if self._data is not None:
                raise InputError("A table needs a study with a [base.data] section and a formula.")
            return ""
        source = plan.data.reading().model_dump_json()
        if source not in self._table_names:
            table = load_table(plan.data, plan.folder) if self._data is None else self._data
            name = self._table_names[source] = _digest(table)
            self.tables[name], self._simulators[name] = table, Simulator(table)
        return self._table_names[source]

    def _why_unfit(self, plan: RegressionPlan) -> str:
        simulator = self._simulators[self._table_name(plan)]
        # A scenario's population takes time to build, and a large grid has many.
        fits_any = plan.scenario is not None and plan.privacy.allows == frozenset(Feature)
        population = None if fits_any else simulator.population(plan)
        try:
            check_estimator(plan)
            if population is not None:
                check_model(plan, population)
        except InputError as error:
            return str(error)
        return ""

    def _checked_spec(self, cell: Cell) -> SampleSpec:
        plan, table_name = cell.plan, self._table_name(cell.plan)
        if plan.scenario is not None and plan.n is not None:
            n, terms = plan.n, scenario_terms(plan.scenario)
        else:
            simulator = self._simulators[table_name]
            population = simulator.population(plan)
            n, terms = simulator.sample_size(plan), population.terms
            self._terms |= dict.fromkeys(test.name for test in population.estimands.tests)
        self._terms |= dict.fromkeys(terms)
        focus_terms(plan, terms)
        for term in plan.effects:
            term_index(terms, term, "effects")
        self._simulators[table_name].make_room(plan)
        return plan.sample_spec(n)
