"""Simulates a statistic's releases, and converts between accuracy and ε."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpplan.display.formatting import number
from dpplan.plan.fields import MAX_EPSILON
from dpplan.population.tails import TOO_FEW_REMEDY
from dpplan.privacy.observed import FEWEST_IN_A_CELL, subset_size
from dpplan.profiles.profile import NotTaken
from dpplan.summaries.counts import CountEstimator
from dpplan.summaries.means import MeanEstimator, SpreadEstimator
from dpplan.summaries.metrics import Yardstick, accuracy
from dpplan.summaries.observed import ObservedCounts, ObservedMeans
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.population import StatisticPopulation, population_of
from dpplan.summaries.quantiles import QuantileEstimator
from dpplan.summaries.releases import StatisticEstimator
from dpplan.support.errors import InputError
from dpplan.support.memory import MB, need

_Builder = Callable[[StatisticPlan, StatisticPopulation, np.random.Generator], StatisticEstimator]
_OBSERVED: dict[str, _Builder] = {
    "mean": ObservedMeans,
    "difference": ObservedMeans,
    "count": ObservedCounts,
    "histogram": ObservedCounts,
}
_ESTIMATORS: dict[str, _Builder] = {
    "mean": MeanEstimator,
    "difference": MeanEstimator,
    "sd": SpreadEstimator,
    "count": CountEstimator,
    "histogram": CountEstimator,
    "quantile": QuantileEstimator,
}

_DROPS = f"the server drops cells of under {FEWEST_IN_A_CELL} rows"
# Every ε that a plan allows, to three significant figures.
_EPSILONS = [float(f"{digits}e{power}") for power in range(-8, 4) for digits in range(100, 1000)]


@dataclass(frozen=True)
class Need:
    """The least ε that reaches a target, or the reason that none does."""

    epsilon: float | None
    reason: str = ""


def bias_remedy(plan: StatisticPlan) -> str:
    if plan.statistic.type == "quantile":
        return "Use a smaller step, in a range that holds the quantile"
    return "Widen the range"


def _peak_bytes(plan: StatisticPlan) -> float:
    """Fitted by benchmarks/memory.py. Histograms and quantiles cap their own draws."""
    if plan.statistic.type == "quantile":
        return 150 * MB
    return 40 * MB + 2500 * plan.simulation.runs


def _builder(plan: StatisticPlan) -> _Builder:
    if plan.server is not None and not plan.server.takes("statistics"):
        raise plan.server.refusal("summary statistics")
    if not plan.privacy.is_observed:
        return _ESTIMATORS[plan.statistic.type]
    if plan.statistic.type not in _OBSERVED:
        raise NotTaken(
            "Under MOS, dpplan plans means, differences, counts and histograms, and not yet "
            f'type = "{plan.statistic.type}".'
        )
    return _OBSERVED[plan.statistic.type]


class StatisticSimulator:
    """Draws a plan's samples once. Each further ε then costs little."""

    def __init__(
        self, plan: StatisticPlan, data: pd.DataFrame | StatisticPopulation | None = None
    ) -> None:
        self.plan, builder = plan, _builder(plan)
        need(_peak_bytes(plan), "Use fewer runs.")
        self.population = (
            data if isinstance(data, StatisticPopulation) else population_of(plan, data)
        )
        rng = np.random.default_rng(plan.simulation.seed)
        self.estimator = builder(plan, self.population, rng)
        self.yardstick = Yardstick(plan, self.estimator.samples, self.population)

    def accuracy_at(self, epsilon: float) -> float:
        """The error that the plan's confidence share of releases stay within, in the worst term.

        It is infinite when more than the rest have no answer.
        """
        releases = self.estimator.release(epsilon)
        return float(accuracy(self.estimator.samples, releases, self.plan.privacy.confidence).max())

    @property
    def why_unanswered(self) -> str:
        """Under MOS, to follow "because"."""
        if self.plan.statistic.type == "histogram":
            return f"{_DROPS}. Use fewer, wider bins"
        size = subset_size(self.population.n, self.plan.privacy.mos_fraction)
        if self.plan.statistic.type == "count" or size * min(self.population.shares) >= 2:
            return f"{_DROPS}. Choose a larger group"
        return f"the server measures sensitivity on subsets of {size:,} rows, too few for a mean"

    def epsilon_for(self, error: float | None = None) -> Need:
        """The least ε whose accuracy is within `error`: by default, the plan's tolerance."""
        allowed = self.yardstick.allowed if error is None else error
        if not allowed > 0:
            raise InputError(f"The error to aim at must be above 0, not {allowed:g}.")
        if self.population.too_few_rows:
            return Need(None, f"{self.population.too_few_rows} {TOO_FEW_REMEDY}")
        floor = self.accuracy_at(MAX_EPSILON)
        if np.isinf(floor):
            if self.plan.privacy.is_observed:
                return Need(None, f"{self.why_unanswered[0].upper()}{self.why_unanswered[1:]}.")
            return Need(None, "A group is too often empty at this n, whatever the ε. Raise n.")
        if floor > allowed:
            return Need(
                None,
                f"No ε brings the error within ±{number(allowed)}: with no noise to speak of, it "
                f"is still ±{number(floor)}. {bias_remedy(self.plan)}, or allow more error.",
            )
        at = bisect_left(_EPSILONS, True, key=lambda epsilon: self.accuracy_at(epsilon) <= allowed)
        return Need(_EPSILONS[at] if at < len(_EPSILONS) else MAX_EPSILON)
