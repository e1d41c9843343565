"""What a project asks of each item: its verdict at an ε, the ε it needs, and one release."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from dpplan.display.formatting import listing, number
from dpplan.plan.fields import MAX_EPSILON, MIN_EPSILON
from dpplan.population.file_facts import FileFacts
from dpplan.population.model_facts import ModelFacts
from dpplan.privacy.observed import FEWEST_IN_A_CELL, statistics_of_model
from dpplan.project.allocation import round_up
from dpplan.project.items import CountTable
from dpplan.project.plan import Answer
from dpplan.regression.assessment.verdict import Outcome
from dpplan.regression.plan import MIN_RUNS, RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.passing_epsilon import smallest_passing_epsilon
from dpplan.regression.solving.solver import EPSILON_GRID
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.result import BriefVerdict, StatisticResult
from dpplan.summaries.simulator import Need, StatisticSimulator
from dpplan.support.progress import Progress, silent
from dpplan.support.types import Floats

_CELLS_SHOWN = 5


class Background(NamedTuple):
    """What holds for an item at any ε."""

    request: RegressionPlan | StatisticPlan | None = None
    file: FileFacts = FileFacts()
    model: ModelFacts | None = None
    unit: str = ""  # the column of its privacy unit, or empty for the row
    n: int = 0
    statistics: int = 1  # that a server which splits ε over them would count
    estimates: Mapping[str, float] = {}  # on the planning data, of each term
    key_terms: tuple[str, ...] = ()  # those that the plan names as its focus
    key_coefficients: int = 0  # that its verdict rests on


class Appraiser(Protocol):
    def background(self) -> Background: ...

    def verdict(self, epsilon: float, progress: Progress) -> BriefVerdict: ...

    def need(self, progress: Progress) -> Need: ...

    def draw(self, epsilon: float, seed: int, progress: Progress) -> list[Answer]:
        """A release from the planning data itself, so that reruns differ only in their noise."""


def _answers(terms: Iterable[str], figures: Floats) -> list[Answer]:
    """`figures` has one row a term: its estimate and the ends of its interval."""
    return [
        Answer(term=term[:300], estimate=value, low=low, high=high)
        if np.isfinite([value, low, high]).all()
        else Answer(term=term[:300])
        for term, (value, low, high) in zip(terms, figures, strict=True)
    ]


class RegressionAppraiser:
    def __init__(self, plan: RegressionPlan, simulator: Simulator) -> None:
        self._plan, self._simulator = plan, simulator

    def verdict(self, epsilon: float, progress: Progress) -> BriefVerdict:
        plan = self._plan.with_changes({"privacy.epsilon": epsilon})
        verdict = self._simulator.run(plan, progress).verdict
        if verdict.passes:
            text = verdict.text
            if others := verdict.invalid_elsewhere:
                text += f" The intervals for {listing(others)} are invalid at this ε."
            return BriefVerdict.passing(text, verdict.caveats)
        return BriefVerdict(verdict.label.lower(), verdict.text, verdict.tone)

    def background(self) -> Background:
        result = self._simulator.run(self._plan)
        setting, model = result.setting, result.setting.model
        return Background(
            result.request,
            setting.file,
            model,
            result.unit,
            result.n,
            statistics_of_model(model.coefficients, model.is_linear),
            dict(zip(result.terms, setting.truth, strict=True)),
            tuple(result.terms[index] for index in result.focus if self._plan.focus),
            len(model.behind(result.focus)),
        )

    def need(self, progress: Progress) -> Need:
        epsilon = smallest_passing_epsilon(self._simulator, self._plan, progress)
        if epsilon is not None:
            return Need(epsilon)
        most = EPSILON_GRID[-1]
        verdict = self.verdict(most, silent)
        searched = f"No ε up to {number(most)} passes. " * (verdict.outcome != Outcome.CANT_TELL)
        return Need(None, searched + verdict.text)

    def draw(self, epsilon: float, seed: int, progress: Progress) -> list[Answer]:
        changes = {"privacy.epsilon": epsilon, "simulation.seed": seed, "simulation.runs": MIN_RUNS}
        result = self._simulator.run(self._plan.with_changes(changes), progress)
        columns = result.run_columns()
        figures = np.column_stack([columns[name][0] for name in ("estimate", "low", "high")])
        # Every run draws a sample of its own, whose sampling error is taken out here. So is the
        # bias from rows that the planning data lack.
        setting = result.setting
        drift = result.draws.ols_estimate[0] - setting.ols_target + setting.unseen_bias
        return _answers(result.terms, figures - drift[:, None])


class StatisticAppraiser:
    def __init__(self, plan: StatisticPlan, table: pd.DataFrame | None) -> None:
        self._simulator = StatisticSimulator(plan, table)

    def verdict(self, epsilon: float, progress: Progress) -> BriefVerdict:
        return StatisticResult.of(self._simulator, epsilon).verdict

    def background(self) -> Background:
        result = StatisticResult.of(self._simulator)
        population, samples = result.population, self._simulator.estimator.samples
        cells = len(population.columns) or 1
        if result.plan.statistic.type == "histogram":
            cells = max(int((samples.truth >= FEWEST_IN_A_CELL).sum()), 1)
        return Background(result.request, population.file, n=population.n, statistics=cells)

    def need(self, progress: Progress) -> Need:
        need = self._simulator.epsilon_for()
        if need.epsilon is None or (verdict := self.verdict(need.epsilon, progress)).passes:
            return need
        return Need(None, verdict.text)

    def draw(self, epsilon: float, seed: int, progress: Progress) -> list[Answer]:
        plan = self._simulator.plan.with_changes({"simulation.seed": seed})
        population = replace(self._simulator.population, exact_first_run=True)
        result = StatisticResult.of(StatisticSimulator(plan, population), epsilon)
        figures = np.column_stack([result.draws[name][0] for name in ("private", "low", "high")])
        return _answers(result.summary["term"], figures)


class TableAppraiser:
    """Laplace noise of scale b stays within b·ln(1/β) in all but a share β of cells."""

    def __init__(self, table: CountTable) -> None:
        self._table = table
        self._error_at_one = -table.sensitivity * math.log1p(-table.confidence)

    def verdict(self, epsilon: float, progress: Progress) -> BriefVerdict:
        table, error = self._table, self._error_at_one / epsilon
        text = (
            f"At ε = {number(epsilon)}, {100 * table.confidence:g}% of its {table.cells:,} cells "
            f"are within ±{number(error)} of their true counts. The target is "
            f"±{number(table.error)}."
        )
        if error <= table.error * (1 + 1e-9):
            return BriefVerdict.passing(text)
        return BriefVerdict("too noisy", text, "caution")

    def background(self) -> Background:
        return Background(statistics=self._table.cells)

    def need(self, progress: Progress) -> Need:
        epsilon = max(round_up(self._error_at_one / self._table.error), MIN_EPSILON)
        if epsilon > MAX_EPSILON:
            return Need(None, "No ε brings its cells within the target. Allow more error.")
        return Need(epsilon)

    def draw(self, epsilon: float, seed: int, progress: Progress) -> list[Answer]:
        """The project doesn't hold the table's counts, so this gives the first cells' noise."""
        scale, margin = self._table.sensitivity / epsilon, self._error_at_one / epsilon
        noise = np.random.default_rng(seed).laplace(0, scale, min(self._table.cells, _CELLS_SHOWN))
        return [
            Answer(term=f"noise in cell {cell}", estimate=e, low=e - margin, high=e + margin)
            for cell, e in enumerate(noise, 1)
        ]
