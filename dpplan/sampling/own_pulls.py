"""Each run's squared pulls at its own fit, and not at the population's.

A pull is (a·x)·(w·row), for a row a of H⁻¹ and residual weights w. A rare category, or heavy noise,
takes a run's a and w far from the population's. So its picks are drawn again, and measured anew.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population
from dpplan.population.rows import Members
from dpplan.sampling.outer_rows import ends_of
from dpplan.sampling.pool_sampler import Picks, sampler_of_runs
from dpplan.sampling.replay import Replay
from dpplan.sampling.samples import batches
from dpplan.support.progress import silent
from dpplan.support.types import Floats, Ints

_BLOCK_VALUES = 100_000  # few enough to stay in the processor's cache
_LEAST_SLACK = 1e-9  # a row or cluster of full leverage has no residual to inflate
_MOST_WORK, _FEWEST_POINTS = 10**7, 300  # in a run, as the points' rows times the columns squared

# From groups' sums of squared pulls, as (entries, runs, groups), what each group counts for.
Shrinking = Callable[[Floats], Floats]


class OwnFits(NamedTuple):
    """For some runs, in whitened coordinates."""

    response: Floats  # (runs, estimands, columns but y): a
    residual_weights: Floats  # (runs, columns): w
    # Under HC2, HC3 and CR2, a squared pull is divided by (1 − leverage) to this power. A row's or
    # cluster's share of Σ(a·x)², which is given for each run and estimand, stands for its leverage.
    power: float = 0.0
    spread: Floats | None = None

    def of(self, runs: slice) -> "OwnFits":
        spread = None if self.spread is None else self.spread[runs]
        return OwnFits(self.response[runs], self.residual_weights[runs], self.power, spread)


class _Cells(NamedTuple):
    """Rows in turn, and where each cluster and each group of clusters starts. None for one each."""

    rows: Ints
    of_clusters: Ints | None = None
    of_groups: Ints | None = None


def _summed(values: Floats, starts: Ints | None) -> Floats:
    return values if starts is None else np.add.reduceat(values, starts, axis=-1)


def measured(population: Population, picks: Picks) -> Picks:
    """Only the ratio to the same points' pulls at the population's fit is used, so few will do."""
    enough = _MOST_WORK / (population.width**2 * population.structure.group_rows)
    step = int(len(picks.points) / max(enough, _FEWEST_POINTS))
    return picks.thinned(step) if step > 1 else picks


class OwnPulls:
    """Those of one pool, like `GroupPulls`."""

    def __init__(
        self, population: Population, n: int, replay: Replay, pool: Floats, by_group: bool = False
    ) -> None:
        self._population, self._replay = population, replay
        ends = ends_of(population, replay.outer_share)
        self._sampler, rows = sampler_of_runs(population, n, ends), population.rows
        self._white = pool.T @ population.whitening.T  # one to a row, which is quickest to take
        by_group = by_group or population.structure.has_large_clusters
        self._clusters = rows.groups if by_group else rows.clusters
        self._members = None
        if rows.groups is not None:
            within = rows.groups if self._clusters is None else self._clusters
            self._order = np.argsort(within, kind="stable")
            self._members = Members(rows.groups[self._order])

    def _cells_of(self, groups: Ints) -> _Cells:
        if self._members is None:
            return _Cells(groups)
        places, starts = self._members.of(groups)
        rows = self._order[places]
        if self._clusters is None:
            return _Cells(rows, None, starts)
        if self._clusters is self._population.rows.groups:
            return _Cells(rows, starts)
        is_first = np.diff(self._clusters[rows], prepend=-1) != 0
        is_first[starts] = True
        return _Cells(rows, np.flatnonzero(is_first), is_first.cumsum()[starts] - 1)

    def _squares(self, x: Floats, residuals: Floats, cells: _Cells, fits: OwnFits) -> Floats:
        """(entries, runs, groups), from a·x and w·row for rows as `cells` lays them out."""
        estimands, shape = self._population.estimands, (len(x), len(fits.response), -1)
        inflation: Floats | float = 1.0
        if fits.spread is not None:
            shares = (x**2).reshape(shape) / fits.spread.T[..., None]
            slack = 1 - _summed(shares.reshape(x.shape), cells.of_clusters)
            inflation = (slack > _LEAST_SLACK) / np.maximum(slack, _LEAST_SLACK) ** (fits.power / 2)
        pulls = _summed(np.multiply(x, residuals, out=x), cells.of_clusters)
        if fits.spread is not None:
            pulls *= inflation
        pairs = slice(estimands.count, None)
        products = pulls[estimands.first[pairs]] * pulls[estimands.second[pairs]]
        squares = np.square(pulls, out=pulls)
        if len(products):
            squares = np.concatenate([squares, products])
        return _summed(squares, cells.of_groups).reshape(len(squares), *shape[1:])

    def _of_shared(self, fits: OwnFits, cells: _Cells, white: Floats) -> Floats:
        """Where the runs have the same groups, whose rows are `white`."""
        runs, count, _ = fits.response.shape
        x = fits.response.swapaxes(0, 1).reshape(count * runs, -1) @ white[:, :-1].T
        residuals = fits.residual_weights @ white.T
        return self._squares(x.reshape(count, runs, -1), residuals, cells, fits)

    def _of_own(self, fits: OwnFits, groups: Ints) -> Floats:
        """Where each run has its own, as (runs, groups)."""
        cells, rows, is_real = _Cells(groups), groups, None
        if self._members is not None:
            # Each run's rows are padded to one length, and then all are laid end to end.
            cells, sizes = self._cells_of(groups.ravel()), self._members.sizes[groups].sum(axis=1)
            is_real = np.arange(sizes.max()) < sizes[:, None]
            rows, places = np.zeros(is_real.shape, dtype=np.int64), np.flatnonzero(is_real)
            rows[is_real] = cells.rows
            if cells.of_clusters is not None:
                cells = cells._replace(of_clusters=places[cells.of_clusters])
            else:
                cells = cells._replace(of_groups=places[cells.of_groups])
        white = self._white.take(rows, axis=0).swapaxes(1, 2)
        x = np.empty((fits.response.shape[1], *rows.shape))
        np.matmul(fits.response, white[:, :-1], out=x.swapaxes(0, 1))
        residuals = (fits.residual_weights[:, None] @ white)[:, 0]
        if is_real is None:
            return self._squares(x, residuals, cells, fits)
        x *= is_real
        return self._squares(x.reshape(len(x), -1), residuals.ravel(), cells, fits)

    def variances(self, runs: slice, fits: OwnFits, shrinking: Shrinking | None = None) -> Floats:
        """(runs, estimands): each one's sum of squares, over its single groups and its points."""
        population, count = self._population, fits.response.shape[1]
        totals = np.zeros((runs.stop - runs.start, count))
        a_group = max(population.width, len(population.estimands.first))
        a_group *= round(population.structure.group_rows)

        def add(some: slice, squares: Floats, counts: Floats) -> None:
            counts = counts if shrinking is None else counts * shrinking(squares)
            totals[some] += (squares[:count].swapaxes(0, 1) @ counts[..., None])[..., 0]

        def blocks(batch: slice, groups: int) -> Iterator[tuple[slice, slice]]:
            """Runs of the batch that are asked for: as `fits` has them, and as its picks do."""
            first, last = max(batch.start, runs.start), min(batch.stop, runs.stop)
            for each in batches(last - first, _BLOCK_VALUES / (a_group * groups), silent):
                start, stop = first + each.start, first + each.stop
                yield (
                    slice(start - runs.start, stop - runs.start),
                    slice(start - batch.start, stop - batch.start),
                )

        for batch, all_picks in self._sampler.replayed(self._replay, runs):
            picks, singles = measured(population, all_picks), all_picks.single.shape[1]
            # Few enough groups are quicker to count than to take for each run.
            are_shared = len(self._sampler.singles) <= 2 * singles
            groups, counts = picks.whole_counts(with_singles=are_shared)
            if len(groups):
                cells = self._cells_of(groups)
                white = self._white.take(cells.rows, axis=0)
                for some, own in blocks(batch, len(groups)):
                    add(some, self._of_shared(fits.of(some), cells, white), counts[own])
            if singles and not are_shared:
                for some, own in blocks(batch, singles):
                    squares = self._of_own(fits.of(some), picks.single[own])
                    add(some, squares, picks.is_drawn[own].astype(float))
        return totals
