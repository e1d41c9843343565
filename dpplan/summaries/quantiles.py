"""A quantile, chosen from a public grid of round values.

Rows are rounded to the grid, so a value that many rows share can be the answer. Drawing from the
gaps between rows, as is usual, could never return it.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from dpplan.display.formatting import number, round_step, tidy
from dpplan.summaries.counts import histogram_scale
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.population import StatisticPopulation
from dpplan.summaries.releases import Releases, StatisticSamples, stratified_uniform
from dpplan.support.errors import InputError
from dpplan.support.types import Floats

DEFAULT_STEPS, MAX_STEPS = 1000, 5000
_MOST_DRAWS = 1_500_000
_NEGLIGIBLE_LOG_WEIGHT = 40.0  # e⁻⁴⁰ is below a double's precision


def grid_step(plan: StatisticPlan, population: StatisticPopulation) -> float:
    width = population.limits[1] - population.limits[0]
    # Between whole numbers, such as ages, a finer grid only offers wrong answers.
    finest = float((population.columns[0].values % 1 == 0).all())
    step = plan.statistic.step or max(round_step(width / DEFAULT_STEPS), finest)
    if width / step > MAX_STEPS:
        raise InputError(
            f"A step of {number(step)} cuts the range into more than {MAX_STEPS:,} parts. "
            "Use a larger step, or a narrower range."
        )
    return min(step, width)


def rank_sensitivity(plan: StatisticPlan) -> float:
    """How far one row can move a value's distance, in rows, from the quantile."""
    share = plan.statistic.quantile
    return 1.0 if plan.statistic.n_is_public else max(share, 1 - share)


class QuantileEstimator:
    def __init__(
        self, plan: StatisticPlan, population: StatisticPopulation, rng: np.random.Generator
    ):
        self._plan, self._population, self._n = plan, population, population.n
        column, share = population.columns[0], plan.statistic.quantile
        lower, upper = population.limits
        self._step = step = grid_step(plan, population)
        multiples = range(math.ceil(lower / step), math.floor(upper / step) + 1)
        points = [lower, upper, *(tidy(multiple * step) for multiple in multiples)]
        self._grid = grid = np.unique(np.clip(points, lower, upper))
        edges = (grid[1:] + grid[:-1]) / 2
        reached = np.concatenate([[0.0], column.share_through(edges), [1.0]])

        distinct = min(plan.simulation.runs, _MOST_DRAWS // len(grid))
        counts = population.draw_counts(rng, np.diff(reached), distinct)
        self._through = through = counts.cumsum(axis=1)
        self._rank = tidy(share * population.n)

        # The sample's own quantile is an order statistic among the rows of one cell.
        rows, order = np.arange(distinct), math.ceil(self._rank)
        cell = (through < order).sum(axis=1)
        above = through[rows, cell] - order
        within = rng.beta(counts[rows, cell] - above, above + 1)
        plain = column.quantile(reached[cell] + within * (reached[cell + 1] - reached[cell]))

        if not plan.privacy.adds_noise:
            runs = plan.simulation.runs
            distance = np.maximum(through - counts - self._rank, self._rank - through)
            self._distance = np.maximum(distance, 0)
            self._nearest = self._distance.min(axis=0)
            self._uniform = stratified_uniform(rng, runs, 1)[:, 0]
        else:
            runs = distinct
            self._noise = plan.privacy.noise.draw(rng, counts.shape).cumsum(axis=1)
        self._sample = np.arange(runs) % distinct
        truth = column.quantile([share])
        self.samples = StatisticSamples(
            terms=("median" if share == 0.5 else f"quantile {share:g}",),
            truth=truth,
            clipped_truth=grid[np.searchsorted(edges, truth)],
            plain=plain[self._sample, None],
            clipped=grid[cell][self._sample, None],
            distinct=distinct,
            unit=step,
            linear=False,
        )

    def release(self, epsilon: float) -> Releases:
        private = self._answers(epsilon)

        def intervals() -> tuple[Floats, Floats]:
            # A parametric bootstrap from the planning population, widened for the rounding. Its
            # draws are its own: on those that score it, it would cover by construction.
            errors = abs(self._bootstrap._answers(epsilon) - self.samples.clipped_truth)
            answered = errors[np.isfinite(errors)]
            confidence = self._plan.privacy.confidence
            width = np.quantile(answered, confidence, method="higher") if answered.size else 0.0
            ends = self._grid[0], self._grid[-1]
            width = width + self._step / 2
            return np.clip(private - width, *ends), np.clip(private + width, *ends)

        return Releases(private, intervals)

    @cached_property
    def _bootstrap(self) -> "QuantileEstimator":
        rng = np.random.default_rng([self._plan.simulation.seed, 1])
        return QuantileEstimator(self._plan, replace(self._population, exact_first_run=False), rng)

    def _answers(self, epsilon: float) -> Floats:
        answer = self._from_histogram if self._plan.privacy.adds_noise else self._exponential
        return answer(epsilon)[:, None]

    def _exponential(self, epsilon: float) -> Floats:
        """Each grid value has weight exp(−ε·distance/2Δ) (McSherry and Talwar 2007)."""
        rate = epsilon / (2 * rank_sensitivity(self._plan))
        near = np.flatnonzero(self._nearest * rate < _NEGLIGIBLE_LOG_WEIGHT)
        window = slice(near[0], near[-1] + 1)
        exponents = np.maximum(-rate * self._distance[:, window], -2 * _NEGLIGIBLE_LOG_WEIGHT)
        weights = np.exp(exponents).cumsum(axis=1)
        # Sample s covers s to s + 1, so that one search serves every run.
        ladder = weights / weights[:, -1:] + np.arange(len(weights))[:, None]
        chosen = np.searchsorted(ladder.ravel(), self._sample + self._uniform)
        return np.asarray(self._grid[window][chosen % weights.shape[1]])

    def _from_histogram(self, epsilon: float) -> Floats:
        """Where the running total of a noisy histogram, put in order, reaches the quantile."""
        through = self._through + histogram_scale(self._plan, epsilon) * self._noise
        known = self._plan.statistic.n_is_public
        total = np.full(len(through), float(self._n)) if known else through[:, -1]
        cell = (through[:, :-1] < self._plan.statistic.quantile * total[:, None]).sum(axis=1)
        return np.where(total >= 1, self._grid[cell], np.nan)
