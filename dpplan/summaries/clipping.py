"""The clipping range's trade of bias against noise, by large-sample formulas.

The bias is the most that it can be: those of the two tails, and of two groups, may not cancel. If
they could, the best range would shrink about the planning data's answer and measure nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from dpplan.display.formatting import round_outwards, round_step
from dpplan.population.marginal import Marginal
from dpplan.privacy.margins import HARMLESS_BIAS
from dpplan.summaries.means import scales
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.population import StatisticPopulation
from dpplan.support.types import Floats

_TAIL_SHARES = ndtr(-np.linspace(0, 7, 141))


@dataclass(frozen=True)
class Tradeoff:
    bias: Floats
    noise_sd: Floats

    @property
    def error(self) -> Floats:
        return np.hypot(self.bias, self.noise_sd)


def _clipping(column: Marginal, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """How far the lower limit raises the mean and the upper lowers it, and the variance left."""
    centred = column.values - column.mean
    running = [np.append(0.0, np.cumsum(column.weights * centred**power)) for power in range(3)]
    under = [total[np.searchsorted(column.values, lower)] for total in running]
    over = [total[-1] - total[np.searchsorted(column.values, upper, "right")] for total in running]
    low, high = lower - column.mean, upper - column.mean
    raised, lowered = low * under[0] - under[1], over[1] - high * over[0]
    square = running[2][-1] + low**2 * under[0] - under[2] + high**2 * over[0] - over[2]
    return raised, lowered, np.maximum(square - (raised - lowered) ** 2, 0)


def tradeoff(
    plan: StatisticPlan, population: StatisticPopulation, lower: Floats, upper: Floats
) -> Tradeoff:
    """For each range, at the plan's ε."""
    population = population.with_unseen()
    scale = scales(plan, plan.privacy.epsilon, lower, upper)
    clippings = [_clipping(column, lower, upper) for column in population.columns]
    # With one group, the first is also the last.
    (first_raised, first_lowered, _), (last_raised, last_lowered, _) = clippings[0], clippings[-1]
    bias = np.maximum(first_raised + last_lowered, last_raised + first_lowered)
    squares = np.zeros_like(bias)
    for column, share, (raised, lowered, variance) in zip(
        population.columns, population.shares, clippings, strict=True
    ):
        offset = column.mean + raised - lowered - scale.origin
        if plan.statistic.type == "sd":
            bias = np.sqrt(column.variance) - np.sqrt(variance)
            # The delta method: the variance is squares/count − (total/count)², and SD′ = 1/(2·SD).
            on_count = (offset**2 - variance) * scale.count
            noise = scale.squares**2 + (2 * offset * scale.total) ** 2 + on_count**2
            # The last term keeps the root's slope finite where noise swamps the variance.
            swamped = np.sqrt(plan.privacy.noise.variance * noise) / population.n
            noise = noise / (4 * variance + swamped)
        else:
            noise = scale.total**2 + (offset * scale.count) ** 2
        squares = squares + noise / (population.n * share) ** 2
    return Tradeoff(abs(bias), np.sqrt(plan.privacy.noise.variance * squares))


def best_range(plan: StatisticPlan, population: StatisticPopulation) -> tuple[float, float] | None:
    """The range with the least error, in round numbers. None if the column is constant."""
    columns = population.with_unseen().columns
    lows = np.unique([column.quantile(_TAIL_SHARES) for column in columns])
    highs = np.unique([column.quantile(1 - _TAIL_SHARES) for column in columns])
    # The best limit may lie in the gap before an outlier.
    between = np.linspace(lows[0], highs[-1], 50)
    lower, upper = np.meshgrid(np.union1d(lows, between), np.union1d(highs, between))
    ordered = lower < upper
    if not ordered.any():
        return None
    lower, upper = lower[ordered], upper[ordered]
    trade = tradeoff(plan, population, lower, upper)
    error = trade.error
    if population.file.is_sample:  # the least error can come with a bias that spoils the intervals
        sampling = sum(column.variance / n for column, n in population.groups)
        harmful = trade.bias > HARMLESS_BIAS * np.sqrt(trade.noise_sd**2 + sampling)
        error = error if harmful.all() else np.where(harmful, np.inf, error)
    # Among ranges that are as good, the widest relies least on the planning data.
    best = np.argmax(np.where(error <= error.min() * 1.001, upper - lower, 0))
    return round_outwards(lower[best], upper[best], round_step((upper[best] - lower[best]) / 100))
