"""Samples of any size from a weighted pool, at a cost that doesn't grow with the size.

Rows that could sway a sample, such as those of a rare category or an outlier, are drawn one by
one. The rest, the *bulk*, enter through their normal limit: their exact mean, plus normal
fluctuations in the counts of a thousand or so points that stand for them. Each batch of runs
takes new points, so the choice of points adds no systematic error.

Where a population's rows are drawn in whole groups, all of that holds of the groups.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from dpplan.population.base import Population
from dpplan.population.rows import summed_by
from dpplan.sampling.outer_rows import End
from dpplan.sampling.replay import Replay, Tail
from dpplan.sampling.samples import batches, sums_of_products
from dpplan.sampling.weighted_choice import WeightedChoice
from dpplan.support.progress import silent
from dpplan.support.types import Bools, Floats, Ints

_BLOCK_VALUES = 500_000  # 4 MB an array
# In a wider model the points' products take most of the time, so as many runs as can share them.
_WIDEST_WITH_CHEAP_POINTS = 25
_MOST_LEVERAGE = 0.01  # of a row in the bulk
_MOST_RUNS = 100  # in a batch
_MOST_WHITENED_VALUES = 4_000_000  # 32 MB


@dataclass(frozen=True)
class Picks:
    """Which pool rows a batch of runs holds."""

    single: Ints  # (runs, most in any run): rows drawn one by one, padded
    is_drawn: Bools  # False for the padding
    bulk_count: Floats
    points: Ints  # in order, and some may repeat
    point_shares: Floats
    fluctuation: Floats  # (runs, points): each point's count, less its expected count

    def single_rows(self, pool: Floats) -> Floats:
        return pool.take(self.single, axis=1).swapaxes(0, 1)

    @property
    def expected(self) -> Floats:
        """(runs, points): each point's expected count."""
        return np.asarray(self.bulk_count[:, None] * self.point_shares)

    def thinned(self, step: int) -> "Picks":
        """With one point in `step`, which counts for as many."""
        return replace(
            self,
            points=self.points[::step],
            point_shares=step * self.point_shares[::step],
            fluctuation=step * self.fluctuation[:, ::step],
        )

    def _by_point(self, values: Floats) -> tuple[Ints, Floats]:
        points, starts = np.unique(self.points, return_index=True)
        return points, np.add.reduceat(values, starts, axis=1)

    def _with_singles(self, points: Ints, of_points: Floats) -> tuple[Ints, Floats]:
        drawn, places = np.unique(self.single[self.is_drawn], return_inverse=True)
        runs, places = len(self.single), np.nonzero(self.is_drawn)[0] * len(drawn) + places
        counts = np.bincount(places, minlength=runs * len(drawn)).reshape(runs, len(drawn))
        return np.r_[drawn, points], np.hstack([counts, of_points])

    @cached_property
    def counts(self) -> tuple[Ints, Floats]:
        """The rows that the batch involves, and each run's count of them beyond the bulk's mean."""
        return self._with_singles(*self._by_point(self.fluctuation))

    def whole_counts(self, with_singles: bool) -> tuple[Ints, Floats]:
        """Likewise, where the points stand for the bulk's mean too."""
        of_points = self._by_point(self.expected + self.fluctuation)
        return self._with_singles(*of_points) if with_singles else of_points


_pairs = lru_cache(8)(np.triu_indices)


def weighted_sums(counts: Floats, white: Floats) -> Floats:
    """Each run's Σ count·row·rowᵀ, over rows that all the runs share."""
    sums = np.empty((len(counts), len(white), len(white)))
    first, second = _pairs(len(white))
    if len(first) * white.shape[1] <= _BLOCK_VALUES:
        sums[:, first, second] = sums[:, second, first] = counts @ (white[first] * white[second]).T
        return sums
    # All the pairs at once would take memory that grows with the cube of the columns.
    for i, column in enumerate(white):
        sums[:, i, i:] = sums[:, i:, i] = counts @ (column * white[i:]).T
    return sums


class PoolSampler:
    def __init__(
        self,
        population: Population,
        n: int,
        by_group: bool = False,
        ends: Sequence[End] = (),
    ) -> None:
        """By Markov's inequality, a run has under 2·columns/_MOST_LEVERAGE singles on average.

        With `by_group`, n counts groups. The rows of `ends` are single too.
        """
        self.population = population
        self.n = n
        self._groups = population.rows.groups if by_group else None
        weights, influence, tails = population.weights, population.influence, population.in_a_tail
        self._size = 1.0
        if self._groups is not None:
            weights, self._size = population.group_shares, population.structure.group_rows
            influence, tails = summed_by(self._groups, np.array([influence, tails])) / self._size
        self._weights = weights
        self.is_single = influence > _MOST_LEVERAGE * n
        for end in ends:
            self.is_single[end.rows] = True
        if weights[self.is_single].sum() > 0.9:  # too little bulk for a normal limit
            self.is_single[:] = True
        self.singles = np.flatnonzero(self.is_single)
        self._single_choice = WeightedChoice(weights[self.singles])
        self.bulk_share = float(weights[~self.is_single].sum())
        self._bulk_mean = self.bulk_products(population.pool)
        # Importance sampling: a row is chosen in proportion to weight·importance, and then counts
        # for 1/importance. Half the points go by influence, a quarter to rows that bounds may clip,
        # and a quarter to all rows alike, so that no point counts for over four times its due.
        self._importance = (
            0.5
            + influence / (weights @ influence)
            + 0.5 * tails / max(float(weights @ tails), 0.002)
        )
        self._importance_totals = np.where(self.is_single, 0, weights * self._importance).cumsum()
        # A batch's points misjudge a variance by about 1/√count, which averages out over batches.
        self._point_count = max(800, 100 * population.width) if self.bulk_share else 0
        rows_a_run = n * (1 - self.bulk_share)
        self._is_wide = population.width > _WIDEST_WITH_CHEAP_POINTS
        if not self._is_wide:
            rows_a_run += self._point_count / 2
        self.batch_runs = int(
            np.clip(3e6 / (population.width * max(rows_a_run, 1)), 10, _MOST_RUNS)
        )
        # `raw_sums` holds one run's single rows at a time, so they don't limit a wide batch.
        self.raw_batch_runs = _MOST_RUNS if self._is_wide else self.batch_runs

    def bulk_products(self, pool: Floats) -> Floats:
        """The mean, over the bulk, of the whitened products in this version of the pool."""
        population = self.population
        is_single = self.is_single if self._groups is None else self.is_single[self._groups]
        every = population.mean_products
        if pool is not population.pool:
            every = population.pool_sums(np.arange(len(is_single)), pool)
        sums = every - population.pool_sums(np.flatnonzero(is_single), pool)
        return sums * self._size / (self.bulk_share or np.inf)

    def bulk_mean(self, of: Callable[[Ints], Floats], size: float) -> Floats | float:
        """`of` gives some values for each of some rows, and holds about `size` for each."""
        bulk = np.flatnonzero(~self.is_single)
        blocks = (bulk[block] for block in batches(len(bulk), _BLOCK_VALUES / size, silent))
        return sum(self._weights[rows] @ of(rows) / self.bulk_share for rows in blocks)

    @staticmethod
    def mean_of_points(picks: Picks, of: Callable[[Ints], Floats], size: float) -> Floats | float:
        """What a batch's points make of that mean."""
        blocks = batches(len(picks.points), _BLOCK_VALUES / size, silent)
        return sum(picks.point_shares[block] @ of(picks.points[block]) for block in blocks)

    @staticmethod
    def totals(
        picks: Picks, of: Callable[[Ints], Floats], size: float, bulk_mean: Floats | float
    ) -> Floats:
        """Each run's total of any function of a row."""
        rows, counts = picks.counts
        blocks = batches(len(rows), _BLOCK_VALUES / size, silent)
        varying = sum(counts[:, block] @ of(rows[block]) for block in blocks)
        return np.asarray(picks.bulk_count[:, None] * bulk_mean + varying)

    def _agree_with_tails(
        self, scores: Floats, points: Ints, shares: Floats, tails: Sequence[Tail], runs: slice
    ) -> None:
        """Crowd each run's tails as the sample behind its bounds did. The scores stay N(0, I).

        A tail's surplus of bulk rows is linear in the scores z. QR gives it a unit direction b, at
        right angles to the fixed total and to earlier tails, and an SD, the diagonal of R. So b·z
        has a correlation ρ = SD·√(bulk share/(p·(1 − p))) with the surplus s of a whole tail of
        share p. Given s, it is ρ·s + √(1 − ρ²)·N(0, 1), and the old b·z serves as that normal.
        """
        rows = self.population.pool[:, points]
        members = np.column_stack(
            [np.ones(len(points)), *(tail.membership(rows) for tail in tails)]
        )
        basis, triangle = np.linalg.qr(members * np.sqrt(shares)[:, None])
        basis, whole = basis[:, 1:], np.array([tail.share * (1 - tail.share) for tail in tails])
        correlation = (np.diag(triangle)[1:] * np.sqrt(self.bulk_share / whole)).clip(-1, 1)
        surplus = np.column_stack([tail.surplus[runs] for tail in tails])
        own = scores @ basis
        scores += (correlation * surplus + (np.sqrt(1 - correlation**2) - 1) * own) @ basis.T

    def pick(self, rng: np.random.Generator, batch: slice, tails: Sequence[Tail] = ()) -> Picks:
        runs = batch.stop - batch.start
        single_share = min(self._single_choice.total, 1.0)
        counts = rng.binomial(self.n, single_share if self.bulk_share else 1.0, runs)
        shape = (runs, counts.max())
        if self.population.pool_is_exact:  # equal weights
            chosen = rng.integers(max(len(self.singles), 1), size=shape)
        else:
            chosen = self._single_choice.draw(rng, shape)

        strata = (np.arange(self._point_count) + rng.random(self._point_count)) / self._point_count
        points = np.searchsorted(
            self._importance_totals, strata * self._importance_totals[-1], "right"
        )
        shares = 1 / self._importance[points]
        shares /= shares.sum()
        bulk_count = (self.n - counts).astype(float)
        scores = rng.standard_normal((runs, len(points)))
        if tails and len(points):
            self._agree_with_tails(scores, points, shares, tails, batch)
        # The normal limit of a multinomial, with covariance count·(diag(shares) − shares·sharesᵀ).
        fluctuation = np.multiply(scores, np.sqrt(shares), out=scores)
        fluctuation -= fluctuation.sum(axis=1, keepdims=True) * shares  # the total is fixed
        fluctuation *= np.sqrt(bulk_count)[:, None]
        is_drawn = np.arange(shape[1]) < counts[:, None]
        return Picks(self.singles[chosen], is_drawn, bulk_count, points, shares, fluctuation)

    def replayed(self, replay: Replay, runs: slice) -> Iterator[tuple[slice, Picks]]:
        """Each batch that holds some of these runs. The first time, they must be taken in order."""
        rng, size, states = np.random.default_rng(0), replay.batch_runs, replay.states
        for place in range(runs.start // size, -(-runs.stop // size)):
            rng.bit_generator.state = states[place]
            batch = slice(place * size, min((place + 1) * size, replay.runs))
            picks = self.pick(rng, batch, replay.tails)
            if place + 1 == len(states):
                states.append(rng.bit_generator.state)
            yield batch, picks

    def single_sums(self, picks: Picks, rows: Floats) -> Floats:
        return sums_of_products((self.population.whitening @ rows) * picks.is_drawn[:, None])

    @cached_property
    def _white_singles(self) -> Floats | None:
        """One to a row, unless they are too many to hold."""
        if len(self.singles) * self.population.width > _MOST_WHITENED_VALUES:
            return None
        return np.asarray(self.population.pool.T[self.singles] @ self.population.whitening.T)

    def raw_sums(self, picks: Picks) -> Floats:
        """Each run's sums, where nothing else is asked of its rows."""
        pool, sums = self.population.pool, self.bulk_sums(picks)
        if not self._is_wide:
            return sums + self.single_sums(picks, picks.single_rows(pool))
        for run, (own, is_drawn) in enumerate(zip(picks.single, picks.is_drawn, strict=True)):
            if self._white_singles is None:
                white = pool.T[own[is_drawn]] @ self.population.whitening.T
            else:
                white = self._white_singles[np.searchsorted(self.singles, own[is_drawn])]
            sums[run] += white.T @ white
        return sums

    def bulk_sums(self, picks: Picks) -> Floats:
        white = self.population.whitening @ self.population.pool[:, picks.points]
        mean = picks.bulk_count[:, None, None] * self._bulk_mean
        if not self._is_wide:
            return mean + weighted_sums(picks.fluctuation, white)
        # Seven digits are plenty for what is only the luck of the draw, and take half the time.
        return mean + weighted_sums(picks.fluctuation.astype("f4"), white.astype("f4"))


def sampler_of_runs(population: Population, n: int, ends: Sequence[End] = ()) -> PoolSampler:
    """The pool is demeaned exactly. A sample's own means cost it about one row for each level."""
    structure = population.structure
    count = structure.groups_in(n) - structure.shared_levels_in(n) / structure.group_rows
    return PoolSampler(population, max(round(count), 2), by_group=True, ends=ends)
