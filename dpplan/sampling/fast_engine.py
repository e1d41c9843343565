"""The fast engine: each run's sums of products and bounds, without drawing its n rows."""

from dataclasses import replace

import numpy as np

from dpplan.population.base import Population, PublicLimits
from dpplan.population.marginal import Marginal, draw_extremes
from dpplan.sampling.order_statistics import Tail, draw_bounds
from dpplan.sampling.pool_sampler import Picks, PoolSampler, weighted_sums
from dpplan.sampling.pulls import GroupPulls, draw_large_clusters
from dpplan.sampling.rows_engine import widen_range
from dpplan.sampling.samples import SampleBounds, Samples, SampleSpec, batches, sums_of_products
from dpplan.sampling.streams import Stream
from dpplan.support.progress import Progress, portion, silent
from dpplan.support.types import Floats, Ints

# Below both sizes, a stand-in pool errs on clipping bias by a tenth of a standard error or so.
_POOL_SUFFICES_TO_N, _POOL_SUFFICES_TO_CLIPPED_ROWS = 200_000, 1000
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
        clipped_rows = sampler.n * float(population.weights @ self._is_changed)
        if sampler.n >= _POOL_SUFFICES_TO_N or clipped_rows >= _POOL_SUFFICES_TO_CLIPPED_ROWS:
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
        expected = picks.bulk_count[:, None] * picks.point_shares[touched]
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


def _sampler(population: Population, n: int) -> PoolSampler:
    """The pool is demeaned exactly. A sample's own means cost it about one row for each level."""
    structure = population.structure
    count = structure.groups_in(n) - structure.shared_levels_in(n) / structure.group_rows
    return PoolSampler(population, max(round(count), 2), by_group=True)


def sample_fast(population: Population, spec: SampleSpec, progress: Progress) -> Samples:
    rows_rng, bounds_rng = Stream.ROWS.generator(spec.seed), Stream.BOUNDS.generator(spec.seed)
    bounds, tails = _private_bounds(population, spec, bounds_rng, portion(progress, 0.0, 0.3))
    typical, is_public = typical_limits(population, spec, bounds), spec.bounds.is_public
    clips = typical.pool is not population.pool
    pools = [population.pool, typical.pool][: 1 + clips]
    sampler, structure = _sampler(population, spec.n), population.structure
    by_group = [_GroupSums(sampler, pool) for pool in pools if structure.group]
    clipping = None
    if clips and not by_group:
        clipping = _Clipping(sampler, typical, None if is_public else bounds)
    has_squares = structure.method.errors != "classical" and not structure.has_large_clusters
    pulls = [GroupPulls(population, pool) for pool in pools if has_squares]
    if by_groups_too := spec.group_errors and not structure.has_group_errors:
        pulls.append(GroupPulls(population, population.pool, by_group=True))
    mean_squares = [sampler.bulk_mean(each.squares, each.size) for each in pulls]

    uses_range = spec.bounds.range_of_samples > 0
    sums = [np.empty((spec.runs, population.width, population.width)) for _ in pools]
    squares = [np.empty((spec.runs, len(population.estimands.first))) for _ in pulls]
    bulk_counts = np.empty(spec.runs)
    only_raw = not (by_group or clips or uses_range)
    size = sampler.raw_batch_runs if only_raw else sampler.batch_runs
    for runs in batches(spec.runs, size, portion(progress, 0.3, 1.0)):
        picks = sampler.pick(rows_rng, runs, tails)
        for total, own, mean in zip(squares, pulls, mean_squares, strict=True):
            total[runs] = sampler.totals(picks, own.squares, own.size, mean)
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
    group_squares = squares.pop() * left if by_groups_too else None
    samples = Samples(sums[0], sums[-1], bounds, group_squares=group_squares)
    if population.cluster_effects is not None:
        clusters = draw_large_clusters(population, spec, pools)
        samples = replace(samples, shifts=clusters.shifts)
        squares = clusters.squares if structure.has_large_clusters else squares
    squares = [each * left ** (1 + structure.has_large_clusters) for each in squares]
    return replace(samples, squares=squares[0], clipped_squares=squares[-1]) if squares else samples
