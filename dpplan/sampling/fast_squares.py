"""The fast engine's sums of squared pulls, from which robust and clustered errors come."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpplan.population.base import Population
from dpplan.population.own_means import OwnMeans
from dpplan.sampling.own_pulls import measured
from dpplan.sampling.pool_sampler import Picks, PoolSampler
from dpplan.sampling.pulls import GroupPulls, draw_large_clusters
from dpplan.sampling.replay import Replay
from dpplan.sampling.samples import (
    Samples,
    SampleSpec,
    Squares,
)
from dpplan.support.types import Floats


class SquareSums:
    """Each run's sums of squared pulls, in one pool."""

    def __init__(self, sampler: PoolSampler, pulls: GroupPulls, runs: int) -> None:
        self._sampler, self._pulls, estimands = sampler, pulls, sampler.population.estimands
        self._mean = sampler.bulk_mean(pulls.squares, pulls.size)
        self._entries = np.empty((runs, len(estimands.first)))
        self._of_picks = np.empty((runs, estimands.count))

    def add(self, picks: Picks, runs: slice) -> None:
        pulls, sampler = self._pulls, self._sampler
        self._entries[runs] = sampler.totals(picks, pulls.squares, pulls.size, self._mean)
        few = measured(sampler.population, picks)
        mean = sampler.mean_of_points(few, pulls.squares, pulls.size)
        of_picks = sampler.totals(few, pulls.squares, pulls.size, mean)
        self._of_picks[runs] = of_picks[:, : self._of_picks.shape[1]]

    def squares(self, factors: Floats | float, replay: Replay) -> Squares:
        return Squares(self._entries * factors, self._of_picks, replay)


def _needs_group_squares(population: Population, spec: SampleSpec) -> bool:
    return spec.group_errors and not population.structure.has_group_errors


def pulls_wanted(
    population: Population, spec: SampleSpec, pools: Sequence[Floats]
) -> list[GroupPulls]:
    """Each pool's, unless errors are classical. Any that are by group come last."""
    has_squares = population.structure.method.errors != "classical"
    pulls = [GroupPulls(population, pool) for pool in pools if has_squares]
    if _needs_group_squares(population, spec):
        pulls.append(GroupPulls(population, population.pool, by_group=True))
    return pulls


def factors_on_squares(
    sampler: PoolSampler, n: int, pulls: Sequence[GroupPulls], own_means: OwnMeans | None
) -> Sequence[Floats | float]:
    """A sample's own means shrink each residual, as well as costing it rows."""
    population, structure = sampler.population, sampler.population.structure
    left = sampler.n / structure.groups_in(n) if structure.shared else 1.0
    if own_means is None or structure.has_large_clusters:
        return [left] * len(pulls)
    roots = (np.sqrt(own_means.factors_on_squares(each.pool)) for each in pulls)
    return [left * population.estimands.outer(each) for each in roots]


def with_errors(
    samples: Samples,
    squares: list[Squares],
    population: Population,
    spec: SampleSpec,
    pools: Sequence[Floats],
) -> Samples:
    """With the squares of `pulls_wanted`, and the effects of any large clusters."""
    if _needs_group_squares(population, spec):
        samples, squares = replace(samples, group_squares=squares[-1]), squares[:-1]
    if population.cluster_effects is not None:
        clusters = draw_large_clusters(population, spec, pools)
        samples = replace(samples, shifts=clusters.shifts)
        if population.structure.has_large_clusters:
            pairs = zip(squares, clusters.squares, strict=True)
            squares = [each._replace(clusters=own) for each, own in pairs]
    return replace(samples, squares=squares[0], clipped_squares=squares[-1]) if squares else samples
