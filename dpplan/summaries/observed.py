"""Means and counts with noise by maximum observed sensitivity, which is not formally private."""

import numpy as np

from dpplan.population.marginal import Marginal
from dpplan.privacy.margins import normal_multiplier
from dpplan.privacy.observed import FEWEST_IN_A_CELL, SUBSETS, subset_size, unit_noise
from dpplan.summaries.counts import count_samples
from dpplan.summaries.means import contrast
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.population import StatisticPopulation
from dpplan.summaries.releases import Releases, StatisticSamples
from dpplan.summaries.sums import draw_moments
from dpplan.support.types import Floats

# In a larger subset the mean is as good as the population's, and only the extremes are drawn.
_MOST_ROWS_DRAWN = 100
_RUNS_DRAWN = 1000


def _sensitivity(
    column: Marginal, size: int, share: float, runs: int, rng: np.random.Generator
) -> Floats:
    """Each run's χ for a group's mean. Dropping one of m rows moves it by (y − mean)/(m − 1)."""
    if size * share > _MOST_ROWS_DRAWN:
        beyond = rng.exponential(1 / (SUBSETS * size * share), (2, runs)).clip(max=0.5)
        lowest, highest = column.quantile(beyond[0]), column.quantile(1 - beyond[1])
        return np.asarray(np.maximum(highest - column.mean, column.mean - lowest))
    counts = rng.binomial(size, share, (min(runs, _RUNS_DRAWN), SUBSETS))
    is_drawn = np.arange(max(counts.max(), 1)) < counts[..., None]
    values = column.quantile(rng.random(is_drawn.shape)) * is_drawn
    means = values.sum(axis=2, keepdims=True) / np.maximum(counts, 1)[..., None]
    furthest = (np.abs(values - means) * is_drawn).max(axis=2)
    changes = furthest * counts / np.where(counts > 1, counts - 1, np.nan)
    return np.asarray(np.fmax.reduce(changes, axis=1)[np.arange(runs) % len(counts)])


class _OfCells:
    """Each cell is one statistic. One of too few rows is dropped, and the rest share the ε."""

    samples: StatisticSamples
    _sampling_variance: Floats

    def __init__(
        self, plan: StatisticPlan, counts: Floats, scales: Floats, rng: np.random.Generator
    ) -> None:
        is_kept = counts >= FEWEST_IN_A_CELL
        self._multiplier = normal_multiplier(plan.privacy.confidence)
        self._scales = np.where(is_kept, scales, np.nan) * is_kept.sum(axis=1, keepdims=True)
        self._noise = self._scales * rng.standard_normal(counts.shape)

    def _released(self, noise: Floats, variance: Floats, epsilon: float) -> Releases:
        unit = unit_noise(1, epsilon)
        private = self.samples.plain + unit * noise
        width = self._multiplier * np.sqrt(self._sampling_variance + unit**2 * variance)
        return Releases(private, lambda: (private - width, private + width))


class ObservedCounts(_OfCells):
    def __init__(
        self, plan: StatisticPlan, population: StatisticPopulation, rng: np.random.Generator
    ) -> None:
        self.samples, self._sampling_variance = count_samples(plan, population, rng)
        super().__init__(plan, self.samples.plain, np.ones(1), rng)

    def release(self, epsilon: float) -> Releases:
        return self._released(self._noise, self._scales**2, epsilon)


class ObservedMeans(_OfCells):
    """Nothing is clipped. A difference is worked out from the two groups' released means."""

    def __init__(
        self, plan: StatisticPlan, population: StatisticPopulation, rng: np.random.Generator
    ) -> None:
        runs, shares = plan.simulation.runs, population.shares
        sizes = population.draw_counts(rng, shares, runs)
        means = [
            draw_moments(column, population.limits, size, rng, population.exact_first_run)[0].mean
            for column, size in zip(population.columns, sizes.T, strict=True)
        ]
        truth = contrast([column.mean for column in population.columns])
        assumed = 0.0 if plan.statistic.effect is None else plan.statistic.effect - float(truth[0])
        truth, plain = truth + assumed, contrast(means) + assumed
        unit = float(np.ptp(population.limits)) / population.n
        self.samples = StatisticSamples(
            (plan.statistic.type,), truth, truth, plain, plain, runs, unit, linear=True
        )
        self._sampling_variance = np.array(sum(c.variance / n for c, n in population.groups))
        size = subset_size(population.n, plan.privacy.mos_fraction)
        observed = [
            _sensitivity(column, size, share, runs, rng)
            for column, share in zip(population.with_unseen().columns, shares, strict=True)
        ]
        super().__init__(
            plan, sizes.astype(float), np.transpose(observed) / np.maximum(sizes, 1), rng
        )

    def release(self, epsilon: float) -> Releases:
        variance = (self._scales**2).sum(axis=1, keepdims=True)
        return self._released(contrast(list(self._noise.T)), variance, epsilon)
