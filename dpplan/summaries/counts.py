"""A count, or the counts of a histogram. Noisy counts are left as they fall, below zero too."""

from itertools import pairwise

import numpy as np

from dpplan.display.formatting import number, tidy
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.population import StatisticPopulation
from dpplan.summaries.releases import Releases, StatisticSamples, margin, stratified_noise
from dpplan.support.types import Floats

_MOST_DRAWS = 400_000


def histogram_scale(plan: StatisticPlan, epsilon: float) -> float:
    """An added row changes one bin. A replaced row changes two."""
    touched = 2 if plan.statistic.n_is_public and plan.statistic.type != "count" else 1
    return plan.privacy.noise.scale(epsilon, plan.privacy.delta, touched)


def _bins(plan: StatisticPlan, population: StatisticPopulation) -> tuple[tuple[str, ...], Floats]:
    """Names and shares. A bin holds its left edge, and the end bins hold what lies beyond."""
    column = population.columns[0]
    if population.categories:
        return population.categories, column.weights
    edges = plan.statistic.edges or np.linspace(*population.limits, plan.statistic.bins + 1)
    inner = np.array([tidy(edge) for edge in edges[1:-1]])
    shares = np.diff(column.share_below(inner), prepend=0.0, append=1.0)
    for digits in range(4, 18):
        shown = [number(edge, digits) for edge in edges]
        if len(set(shown)) == len(shown):
            break
    names = [f"{left} to {right}" for left, right in pairwise(shown)]
    if len(names) > 1 and column.share_below(np.array(edges[0])) > 1e-9:
        names[0] = f"under {shown[1]}"
    if len(names) > 1 and column.share_through(np.array(edges[-1])) < 1 - 1e-9:
        names[-1] = f"{shown[-2]} and over"
    return tuple(names), shares


def count_samples(
    plan: StatisticPlan, population: StatisticPopulation, rng: np.random.Generator
) -> tuple[StatisticSamples, Floats]:
    """With each count's sampling variance."""
    terms: tuple[str, ...] = ("count",)
    shares = np.array(population.shares)
    if plan.statistic.type == "histogram":
        terms, shares = _bins(plan, population)
    runs = min(plan.simulation.runs, _MOST_DRAWS // len(terms))
    counts = population.draw_counts(rng, shares, runs)[:, : len(terms)].astype(float)
    shares = shares[: len(terms)]
    truth = np.round(population.n * shares, 6)
    samples = StatisticSamples(terms, truth, truth, counts, counts, runs, unit=1.0, linear=True)
    return samples, truth * (1 - shares)


class CountEstimator:
    def __init__(
        self, plan: StatisticPlan, population: StatisticPopulation, rng: np.random.Generator
    ):
        self._plan = plan
        self.samples, self._sampling_variance = count_samples(plan, population, rng)
        self._noise = stratified_noise(plan.privacy.noise, rng, *self.samples.plain.shape)

    def release(self, epsilon: float) -> Releases:
        scale = histogram_scale(self._plan, epsilon)
        private = self.samples.plain + scale * self._noise

        def intervals() -> tuple[Floats, Floats]:
            scales = np.full_like(self._sampling_variance, scale)
            width = margin(self._plan.privacy, self._sampling_variance, [scales])
            return np.maximum(private - width, 0), np.maximum(private + width, 0)

        return Releases(private, intervals)
