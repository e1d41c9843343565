"""The fast engine: each run's sums of products and bounds, without drawing its n rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dpplan.population.base import Population, PublicLimits
from dpplan.population.marginal import Marginal, draw_extremes
from dpplan.population.own_means import OwnMeans
from dpplan.sampling.order_statistics import bounds_between, draw_bounds
from dpplan.sampling.outer_rows import End, ends_of, outer_share, stacked
from dpplan.sampling.pool_sampler import Picks, PoolSampler, sampler_of_runs, weighted_sums
from dpplan.sampling.pulls import GroupPulls, draw_large_clusters
from dpplan.sampling.replay import Replay, Tail
from dpplan.sampling.rows_engine import widen_range
from dpplan.sampling.samples import (
    SampleBounds,
    Samples,
    SampleSpec,
    Squares,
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
_RUNS_WITH_ENDS = 1000  # held at once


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


def _fill_extremes(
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


class _SquareSums:
    """Each run's sums of squared pulls, in one pool."""

    def __init__(self, sampler: PoolSampler, pulls: GroupPulls, runs: int) -> None:
        self._sampler, self._pulls, estimands = sampler, pulls, sampler.population.estimands
        self._mean = sampler.bulk_mean(pulls.squares, pulls.size)
        self._entries = np.empty((runs, len(estimands.first)))
        self._of_picks = np.empty((runs, estimands.count))

    def add(self, picks: Picks, runs: slice) -> None:
        pulls, sampler = self._pulls, self._sampler
        self._entries[runs] = sampler.totals(picks, pulls.squares, pulls.size, self._mean)
        error = sampler.mean_of_points(picks, pulls.squares, pulls.size) - self._mean
        of_picks = self._entries[runs] + picks.bulk_count[:, None] * error
        self._of_picks[runs] = of_picks[:, : self._of_picks.shape[1]]

    def squares(self, factors: Floats | float, replay: Replay) -> Squares:
        return Squares(self._entries * factors, self._of_picks, replay)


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


def _private_bounds(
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


def _bounds_from_ends(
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


def sample_fast(population: Population, spec: SampleSpec, progress: Progress) -> Samples:
    bounds_rng, structure = Stream.BOUNDS.generator(spec.seed), population.structure
    share = outer_share(population, spec.n, spec.quantile_rule(population))
    ends = ends_of(population, share)
    sampler = sampler_of_runs(population, spec.n, ends)
    only_raw = _asks_only_raw_sums(population, spec)
    replay = _first_replay(sampler, spec, only_raw)
    if ends:
        bounds = _bounds_from_ends(
            sampler, replay, ends, spec, bounds_rng, portion(progress, 0, 0.3)
        )
        replay = replace(replay, outer_share=share)
    else:
        bounds, tails = _private_bounds(population, spec, bounds_rng, portion(progress, 0, 0.3))
        replay = replace(replay, tails=tails)
    typical, is_public = typical_limits(population, spec, bounds), spec.bounds.is_public
    clips = typical.pool is not population.pool
    pools = [population.pool, typical.pool][: 1 + clips]
    by_group = [_GroupSums(sampler, pool) for pool in pools if structure.group]
    clipping = None
    if clips and not by_group:
        clipping = _Clipping(sampler, typical, None if is_public else bounds)
    has_squares = structure.method.errors != "classical"
    pulls = [GroupPulls(population, pool) for pool in pools if has_squares]
    if by_groups_too := spec.group_errors and not structure.has_group_errors:
        pulls.append(GroupPulls(population, population.pool, by_group=True))
    square_sums = [_SquareSums(sampler, each, spec.runs) for each in pulls]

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
        _fill_extremes(bounds, sampler, bulk_counts, bounds_rng)
        widen_range(bounds, population, spec, bounds_rng)
    # A sample's own means shrink each residual, as well as costing it rows.
    left = sampler.n / structure.groups_in(spec.n) if structure.shared else 1.0
    factors: list[Floats | float] = [left] * len(pulls)
    if (own_means := OwnMeans.of(population, spec.n)) is not None:
        for own_sums, pool in zip(sums, pools, strict=True):
            own_sums += own_means.added_to_sums(pool)
        if not structure.has_large_clusters:
            roots = (np.sqrt(own_means.factors_on_squares(each.pool)) for each in pulls)
            factors = [left * population.estimands.outer(each) for each in roots]
    squares = [each.squares(own, replay) for each, own in zip(square_sums, factors, strict=True)]
    group_squares = squares.pop() if by_groups_too else None
    samples = Samples(sums[0], sums[-1], bounds, group_squares=group_squares)
    if population.cluster_effects is not None:
        clusters = draw_large_clusters(population, spec, pools)
        samples = replace(samples, shifts=clusters.shifts)
        if structure.has_large_clusters:
            squares = [
                each._replace(clusters=own)
                for each, own in zip(squares, clusters.squares, strict=True)
            ]
    return replace(samples, squares=squares[0], clipped_squares=squares[-1]) if squares else samples
