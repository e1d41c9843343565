"""The fast engine: each run's sums of products and bounds, without drawing its n rows."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dpplan.population.base import Population, PublicLimits
from dpplan.population.own_means import OwnMeans
from dpplan.sampling.fast_bounds import bounds_from_ends, bounds_from_ranks, fill_extremes
from dpplan.sampling.fast_squares import SquareSums, factors_on_squares, pulls_wanted, with_errors
from dpplan.sampling.outer_rows import ends_of, outer_share
from dpplan.sampling.pool_sampler import Picks, PoolSampler, sampler_of_runs, weighted_sums
from dpplan.sampling.replay import Replay
from dpplan.sampling.rows_engine import widen_range
from dpplan.sampling.samples import (
    SampleBounds,
    Samples,
    SampleSpec,
    batches,
    sums_of_products,
)
from dpplan.sampling.streams import Stream
from dpplan.support.progress import Progress, portion, silent
from dpplan.support.types import Floats, Ints

# A stand-in pool errs on clipping bias by up to about 0.008·√n·(the share clipped) standard errors.
# Below both sizes, that is 0.02 or so.
_POOL_SUFFICES_TO_N, _POOL_SUFFICES_TO_CLIPPING = 200_000, 2.5
_BLOCK_VALUES = 500_000  # 4 MB an array


def typical_limits(population: Population, spec: SampleSpec, bounds: SampleBounds) -> PublicLimits:
    """The public limits, or else the median run's bounds."""
    if (limits := spec.public_limits(population)) is not None:
        return limits
    lower, upper = np.median(bounds.lower, axis=0), np.median(bounds.upper, axis=0)
    if spec.quantile_rule(population) is None:
        return PublicLimits(lower, upper, population.pool)
    return PublicLimits(lower, upper, population.pool.clip(lower[:, None], upper[:, None]))


class _Clipping:
    """What clipping adds to the bulk's sums.

    The mean is exact at the typical bounds. A batch's points give the fluctuation, and the
    small effect of each run's own bounds being different.
    """

    def __init__(
        self, sampler: PoolSampler, limits: PublicLimits, bounds: SampleBounds | None
    ) -> None:
        """`bounds` are each run's own, where they differ from the typical `limits`."""
        population = self._population = sampler.population
        self._bounds = bounds
        self._typical = limits.pool
        self._is_changed = (limits.pool != population.pool).any(axis=0)

        def shift(among: np.ndarray) -> Floats:
            rows = np.flatnonzero(self._is_changed & among)
            return population.pool_sums(rows, self._typical) - population.pool_sums(rows)

        bulk_shift = shift(~sampler.is_single)
        self._bulk_mean = bulk_shift / (sampler.bulk_share or np.inf)
        exact = None
        clipping = math.sqrt(sampler.n) * float(population.weights @ self._is_changed)
        if sampler.n >= _POOL_SUFFICES_TO_N or clipping >= _POOL_SUFFICES_TO_CLIPPING:
            exact = population.exact_clipping_shift(limits.lower, limits.upper)
        pool_error = 0.0 if exact is None else exact - bulk_shift - shift(sampler.is_single)
        self._correction = sampler.n * pool_error

    def of_bulk(self, picks: Picks, runs: slice) -> Floats:
        whitening = self._population.whitening
        rows = self._population.pool[:, picks.points]
        touched = self._is_changed[picks.points]
        if self._bounds is not None:
            lower, upper = (
                self._bounds.lower[runs].max(axis=0),
                self._bounds.upper[runs].min(axis=0),
            )
            touched |= ((rows < lower[:, None]) | (rows > upper[:, None])).any(axis=0)
        rows, fluctuation = rows[:, touched], picks.fluctuation[:, touched]
        typical = whitening @ self._typical[:, picks.points[touched]]
        change = picks.bulk_count[:, None, None] * self._bulk_mean + self._correction
        change -= weighted_sums(fluctuation, whitening @ rows)
        if self._bounds is None:
            return np.asarray(change + weighted_sums(fluctuation, typical))
        expected = picks.expected[:, touched]
        counts = expected + fluctuation
        for some in batches(len(counts), _BLOCK_VALUES / max(rows.size, 1), silent):
            own_runs = slice(runs.start + some.start, runs.start + some.stop)
            own = whitening @ self._bounds.clip(rows, own_runs)
            change[some] += (own * counts[some, None]) @ own.swapaxes(1, 2)
        return np.asarray(change - weighted_sums(expected, typical))


class _GroupSums:
    """The sums of products of one pool, where its rows are drawn in whole groups."""

    def __init__(self, sampler: PoolSampler, pool: Floats) -> None:
        self._sampler, self._pool = sampler, pool
        self._pairs = np.triu_indices(len(pool))
        self._mean = sampler.bulk_products(pool)[self._pairs]

    def _of_groups(self, groups: Ints) -> Floats:
        population = self._sampler.population
        assert population.group_members is not None
        sizes = population.group_members.sizes[groups]
        sums = np.empty((len(groups), len(self._mean)))
        for size in np.unique(sizes):  # those of one size make one array
            rows = population.group_members.of(groups[sizes == size])[0].reshape(-1, size)
            white = population.whitening @ self._pool[:, rows].swapaxes(0, 1)
            sums[sizes == size] = sums_of_products(white)[:, *self._pairs]
        return sums

    def of(self, picks: Picks) -> Floats:
        width, rows = len(self._pool), self._sampler.population.structure.group_rows
        totals = self._sampler.totals(picks, self._of_groups, width * (width + rows), self._mean)
        sums = np.empty((len(totals), width, width))
        sums[:, *self._pairs] = sums[:, *self._pairs[::-1]] = totals
        return sums


def _asks_only_raw_sums(population: Population, spec: SampleSpec) -> bool:
    limits, rule = spec.public_limits(population), spec.quantile_rule(population)
    clips = rule is not None or (limits is not None and limits.pool is not population.pool)
    return not (population.structure.group or clips or spec.bounds.range_of_samples)


def _first_replay(sampler: PoolSampler, spec: SampleSpec, only_raw: bool) -> Replay:
    size = sampler.raw_batch_runs if only_raw else sampler.batch_runs
    return Replay(spec.runs, size, [Stream.ROWS.generator(spec.seed).bit_generator.state])


def picks_of_runs(sampler: PoolSampler, spec: SampleSpec) -> Iterator[tuple[slice, Picks]]:
    """Those behind `sample_fast`'s sums, in a plan that has no private bounds."""
    replay = _first_replay(sampler, spec, _asks_only_raw_sums(sampler.population, spec))
    return sampler.replayed(replay, slice(0, spec.runs))


def sample_fast(population: Population, spec: SampleSpec, progress: Progress) -> Samples:
    bounds_rng, structure = Stream.BOUNDS.generator(spec.seed), population.structure
    share = outer_share(population, spec.n, spec.quantile_rule(population))
    ends = ends_of(population, share)
    sampler = sampler_of_runs(population, spec.n, ends)
    only_raw = _asks_only_raw_sums(population, spec)
    replay = _first_replay(sampler, spec, only_raw)
    if ends:
        bounds = bounds_from_ends(
            sampler, replay, ends, spec, bounds_rng, portion(progress, 0, 0.3)
        )
        replay = replace(replay, outer_share=share)
    else:
        bounds, tails = bounds_from_ranks(population, spec, bounds_rng, portion(progress, 0, 0.3))
        replay = replace(replay, tails=tails)
    typical, is_public = typical_limits(population, spec, bounds), spec.bounds.is_public
    clips = typical.pool is not population.pool
    pools = [population.pool, typical.pool][: 1 + clips]
    by_group = [_GroupSums(sampler, pool) for pool in pools if structure.group]
    clipping = None
    if clips and not by_group:
        clipping = _Clipping(sampler, typical, None if is_public else bounds)
    pulls = pulls_wanted(population, spec, pools)
    square_sums = [SquareSums(sampler, each, spec.runs) for each in pulls]

    uses_range = spec.bounds.range_of_samples > 0
    sums = [np.empty((spec.runs, population.width, population.width)) for _ in pools]
    bulk_counts = np.empty(spec.runs)
    for runs, picks in sampler.replayed(replay, slice(0, spec.runs)):
        progress(0.3 + 0.7 * runs.start / spec.runs)
        for each in square_sums:
            each.add(picks, runs)
        if by_group:
            for own_sums, of_pool in zip(sums, by_group, strict=True):
                own_sums[runs] = of_pool.of(picks)
            continue
        if only_raw:
            sums[0][runs] = sampler.raw_sums(picks)
            continue
        singles, bulk = picks.single_rows(population.pool), sampler.bulk_sums(picks)
        sums[0][runs] = bulk + sampler.single_sums(picks, singles)
        bulk_counts[runs] = picks.bulk_count
        if clipping is not None:
            within = picks.single_rows(typical.pool) if is_public else bounds.clip(singles, runs)
            sums[1][runs] = (
                bulk + clipping.of_bulk(picks, runs) + sampler.single_sums(picks, within)
            )
        if uses_range:
            numeric, real = singles[:, population.numeric], picks.is_drawn[:, None]
            bounds.lower[runs, population.numeric] = numeric.min(2, where=real, initial=np.inf)
            bounds.upper[runs, population.numeric] = numeric.max(2, where=real, initial=-np.inf)

    if uses_range:
        fill_extremes(bounds, sampler, bulk_counts, bounds_rng)
        widen_range(bounds, population, spec, bounds_rng)
    if (own_means := OwnMeans.of(population, spec.n)) is not None:
        for own_sums, pool in zip(sums, pools, strict=True):
            own_sums += own_means.added_to_sums(pool)
    factors = factors_on_squares(sampler, spec.n, pulls, own_means)
    squares = [each.squares(own, replay) for each, own in zip(square_sums, factors, strict=True)]
    return with_errors(Samples(sums[0], sums[-1], bounds), squares, population, spec, pools)
