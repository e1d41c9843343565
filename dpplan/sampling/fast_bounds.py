"""The fast engine's bounds for each run, where they depend on its sample."""

from collections.abc import Sequence

import numpy as np

from dpplan.population.base import Population
from dpplan.population.marginal import Marginal, draw_extremes
from dpplan.sampling.order_statistics import bounds_between, draw_bounds
from dpplan.sampling.outer_rows import End, stacked
from dpplan.sampling.pool_sampler import PoolSampler
from dpplan.sampling.replay import Replay, Tail
from dpplan.sampling.samples import (
    SampleBounds,
    SampleSpec,
    batches,
)
from dpplan.support.progress import Progress
from dpplan.support.types import Floats

_RUNS_WITH_ENDS = 1000  # held at once


def bounds_from_ranks(
    population: Population, spec: SampleSpec, rng: np.random.Generator, progress: Progress
) -> tuple[SampleBounds, list[Tail]]:
    bounds = SampleBounds.starting(spec.runs, population.width, spec.public_limits(population))
    tails: list[Tail] = []
    if (rule := spec.quantile_rule(population)) is not None:
        for done, column in enumerate(population.numeric):
            progress(done / len(population.numeric))
            marginal = population.marginal_with_tails(column, spec.n)
            drawn, own_tails = draw_bounds(marginal, column, spec.n, spec.runs, rule, rng)
            bounds.fill(column, *drawn)
            tails += own_tails
    return bounds, tails


def bounds_from_ends(
    sampler: PoolSampler,
    replay: Replay,
    ends: Sequence[End],
    spec: SampleSpec,
    rng: np.random.Generator,
    progress: Progress,
) -> SampleBounds:
    """Private bounds that are read off each run's own outer rows."""
    population, parts = sampler.population, []
    rule = spec.quantile_rule(population)
    assert rule is not None
    whole_batches = replay.batch_runs * (_RUNS_WITH_ENDS // replay.batch_runs)
    for runs in batches(spec.runs, whole_batches, progress):
        found = [
            [end.places_of(picks.single, picks.is_drawn) for end in ends]
            for _, picks in sampler.replayed(replay, runs)
        ]
        outermost = (
            end.outermost(stacked(places), spec.n, rng)
            for end, *places in zip(ends, *found, strict=True)
        )
        bounds = SampleBounds.starting(runs.stop - runs.start, population.width, None)
        for column in population.numeric:
            marginal = population.marginal_with_tails(column, spec.n)
            own = next(outermost), next(outermost)
            bounds.fill(column, *bounds_between(marginal, spec.n, *own, rule, rng))
        parts.append(bounds)
    return SampleBounds.joined(parts)


def fill_extremes(
    bounds: SampleBounds, sampler: PoolSampler, bulk_counts: Floats, rng: np.random.Generator
) -> None:
    """Complete each sample's range, given the range of its single rows in `bounds`."""
    population = sampler.population
    for column in population.numeric:
        if not population.pool_is_exact:  # thin tails, so the range barely depends on the sums
            sizes = np.full(len(bulk_counts), float(sampler.n))
            bounds.fill(column, *draw_extremes(population.marginal(column), sizes, rng))
        elif sampler.bulk_share:
            bulk = Marginal.of(population.pool[column, ~sampler.is_single])
            least, most = draw_extremes(bulk, np.maximum(bulk_counts, 1), rng)
            lower, upper = bounds.lower[:, column], bounds.upper[:, column]
            bounds.fill(column, np.minimum(lower, least), np.maximum(upper, most))
