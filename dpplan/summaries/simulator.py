"""Simulates a statistic's releases, and converts between accuracy and ε."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np
import pandas as pd

from dpplan.errors import InputError
from dpplan.formatting import number
from dpplan.memory import MB, need
from dpplan.plan.fields import MAX_EPSILON
from dpplan.population.tails import TOO_FEW_REMEDY
from dpplan.summaries.counts import CountEstimator
from dpplan.summaries.means import MeanEstimator, SpreadEstimator
from dpplan.summaries.metrics import Yardstick, accuracy, summarise
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.population import Population, population_of
from dpplan.summaries.quantiles import QuantileEstimator
from dpplan.summaries.releases import Estimator
from dpplan.summaries.result import Need, StatisticResult, bias_remedy

_ESTIMATORS: dict[str, Callable[[StatisticPlan, Population, np.random.Generator], Estimator]] = {
    "mean": MeanEstimator,
    "difference": MeanEstimator,
    "sd": SpreadEstimator,
    "count": CountEstimator,
    "histogram": CountEstimator,
    "quantile": QuantileEstimator,
}

# Every ε that a plan allows, to three significant figures.
_EPSILONS = [float(f"{digits}e{power}") for power in range(-8, 4) for digits in range(100, 1000)]


def _peak_bytes(plan: StatisticPlan) -> float:
    """Fitted by benchmarks/memory.py. Histograms and quantiles cap their own draws."""
    if plan.statistic.type == "quantile":
        return 150 * MB
    return 40 * MB + 2500 * plan.simulation.runs


class StatisticSimulator:
    """Draws a plan's samples once. Each further ε then costs little."""

    def __init__(self, plan: StatisticPlan, data: pd.DataFrame | Population | None = None) -> None:
        self.plan = plan
        need(_peak_bytes(plan), "Use fewer runs.")
        self.population = data if isinstance(data, Population) else population_of(plan, data)
        rng = np.random.default_rng(plan.simulation.seed)
        self._estimator = _ESTIMATORS[plan.statistic.type](plan, self.population, rng)
        self.yardstick = Yardstick(plan, self._estimator.samples, self.population)

    def run(self, epsilon: float | None = None) -> StatisticResult:
        plan = (
            self.plan if epsilon is None else self.plan.with_changes({"privacy.epsilon": epsilon})
        )
        samples, releases = self._estimator.samples, self._estimator.release(plan.privacy.epsilon)
        low, high = intervals = releases.intervals()
        summary = summarise(plan, samples, self.yardstick, releases, intervals)
        draws = {"plain": samples.plain, "private": releases.private, "low": low, "high": high}
        return StatisticResult(plan, self, summary, draws)

    def accuracy_at(self, epsilon: float) -> float:
        """The error that the plan's confidence share of releases stay within, in the worst term.

        It is infinite when more than the rest have no answer.
        """
        releases = self._estimator.release(epsilon)
        return float(
            accuracy(self._estimator.samples, releases, self.plan.privacy.confidence).max()
        )

    def epsilon_for(self, error: float | None = None) -> Need:
        """The least ε whose accuracy is within `error`: by default, the plan's tolerance."""
        allowed = self.yardstick.allowed if error is None else error
        if not allowed > 0:
            raise InputError(f"The error to aim at must be above 0, not {allowed:g}.")
        if self.population.too_few_rows:
            return Need(None, f"{self.population.too_few_rows} {TOO_FEW_REMEDY}")
        floor = self.accuracy_at(MAX_EPSILON)
        if np.isinf(floor):
            return Need(None, "A group is too often empty at this n, whatever the ε. Raise n.")
        if floor > allowed:
            return Need(
                None,
                f"No ε brings the error within ±{number(allowed)}: with no noise to speak of, it "
                f"is still ±{number(floor)}. {bias_remedy(self.plan)}, or allow more error.",
            )
        at = bisect_left(_EPSILONS, True, key=lambda epsilon: self.accuracy_at(epsilon) <= allowed)
        return Need(_EPSILONS[at] if at < len(_EPSILONS) else MAX_EPSILON)
