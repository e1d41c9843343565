"""The fast engine: each run's sums of products and bounds, without drawing its n rows."""

import numpy as np

from dpplan.population.base import Population, PublicLimits
from dpplan.population.marginal import Marginal, draw_extremes
from dpplan.sampling.order_statistics import Tail, draw_bounds
from dpplan.sampling.pool_sampler import Picks, PoolSampler, weighted_sums
from dpplan.sampling.rows_engine import widen_range
from dpplan.sampling.samples import SampleBounds, Samples, SampleSpec, batches
from dpplan.sampling.streams import Stream
from dpplan.support.progress import Progress, portion
from dpplan.support.types import Floats

# Below both sizes, a stand-in pool errs on clipping bias by a tenth of a standard error or so.
_POOL_SUFFICES_TO_N, _POOL_SUFFICES_TO_CLIPPED_ROWS = 200_000, 1000


class _Clipping:
    """What clipping adds to the bulk's sums.

    The mean is exact at the typical bounds. A batch's points give the fluctuation, and the
    small effect of each run's own bounds being different.
    """

    def __init__(
        self, sampler: PoolSampler, bounds: SampleBounds, limits: PublicLimits | None
    ) -> None:
        population = self._population = sampler.population
        self._bounds = None if limits else bounds
        if limits is None:
            lower, upper = np.median(bounds.lower, axis=0), np.median(bounds.upper, axis=0)
            pool = population.pool.clip(lower[:, None], upper[:, None])
            limits = PublicLimits(lower, upper, pool)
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
        own = whitening @ self._bounds.clip(rows, runs)
        own_sums = (own * (expected + fluctuation)[:, None]) @ own.swapaxes(1, 2)
        return np.asarray(change + own_sums - weighted_sums(expected, typical))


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


def sample_fast(population: Population, spec: SampleSpec, progress: Progress) -> Samples:
    rows_rng, bounds_rng = Stream.ROWS.generator(spec.seed), Stream.BOUNDS.generator(spec.seed)
    limits, rule = spec.public_limits(population), spec.quantile_rule(population)
    bounds = SampleBounds.starting(spec.runs, population.width, limits)
    tails: list[Tail] = []
    if rule is not None:
        for done, column in enumerate(population.numeric):
            progress(0.3 * done / len(population.numeric))
            marginal = population.marginal_with_tails(column, spec.n)
            drawn, own_tails = draw_bounds(marginal, column, spec.n, spec.runs, rule, bounds_rng)
            bounds.fill(column, *drawn)
            tails += own_tails

    sampler = PoolSampler(population, spec.n)
    clips = rule is not None or (limits is not None and limits.pool is not population.pool)
    clipping = _Clipping(sampler, bounds, limits) if clips else None
    uses_range = spec.bounds.range_of_samples > 0
    raw = np.empty((spec.runs, population.width, population.width))
    clipped = np.empty_like(raw) if clips else raw
    bulk_counts = np.empty(spec.runs)
    for runs in batches(spec.runs, sampler.batch_runs, portion(progress, 0.3, 1.0)):
        picks = sampler.pick(rows_rng, runs, tails)
        singles, bulk = picks.single_rows(population.pool), sampler.bulk_sums(picks)
        raw[runs] = bulk + sampler.single_sums(picks, singles)
        bulk_counts[runs] = picks.bulk_count
        if clipping is not None:
            within = picks.single_rows(limits.pool) if limits else bounds.clip(singles, runs)
            clipped[runs] = (
                bulk + clipping.of_bulk(picks, runs) + sampler.single_sums(picks, within)
            )
        if uses_range:
            numeric, real = singles[:, population.numeric], picks.is_drawn[:, None]
            bounds.lower[runs, population.numeric] = numeric.min(2, where=real, initial=np.inf)
            bounds.upper[runs, population.numeric] = numeric.max(2, where=real, initial=-np.inf)

    if uses_range:
        _fill_extremes(bounds, sampler, bulk_counts, bounds_rng)
        widen_range(bounds, population, spec, bounds_rng)
    return Samples(raw, clipped, bounds)
