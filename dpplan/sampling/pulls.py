"""The sums of squared pulls behind robust and clustered errors, without drawing n rows.

A *pull* is H⁻¹ψ at the population's own fit, carried to each estimand. Each run's sum of their
squares and products is held as entries (population/estimands.py).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dpplan.population.base import Population
from dpplan.population.cluster_effects import about_the_fit, square_root
from dpplan.population.rows import Members, summed_by
from dpplan.sampling.samples import ClusterSquares, SampleSpec, batches
from dpplan.sampling.streams import Stream
from dpplan.support.progress import silent
from dpplan.support.types import Floats, Ints

_BLOCK_VALUES = 1_000_000  # 8 MB an array
# More clusters than this differ from it only in how little their sum of squares varies.
_MOST_CLUSTERS_DRAWN = 200


class GroupPulls:
    """Those of one pool: the population's, or the same after clipping."""

    def __init__(self, population: Population, pool: Floats, by_group: bool = False) -> None:
        self._estimands, self.pool, rows = population.estimands, pool, population.rows
        # Large clusters are drawn apart, so here each group stands alone.
        by_group = by_group or population.structure.has_large_clusters
        cells = rows.groups if by_group else rows.clusters
        self.of_cells = summed_by(cells, population.carry(population.estimator.pulls(pool)))
        self.shares = population.group_shares
        self._members = None
        if rows.groups is not None and cells is not rows.groups:
            firsts = slice(None) if cells is None else np.unique(cells, return_index=True)[1]
            self._members = Members(rows.groups[firsts])
        self.size = len(self._estimands.first) * self.of_cells.shape[1] / len(self.shares)

    def squares(self, groups: Ints) -> Floats:
        """(groups, entries): summed over each one's rows or clusters."""
        if self._members is None:
            return self._estimands.outer(self.of_cells[:, groups].T)
        cells, starts = self._members.of(groups)
        return np.add.reduceat(self._estimands.outer(self.of_cells[:, cells].T), starts)

    def blocks(self) -> Iterator[tuple[Ints, Floats]]:
        """Every group, some at a time, with their shares."""
        for block in batches(len(self.shares), _BLOCK_VALUES / self.size, silent):
            yield np.arange(block.start, block.stop), self.shares[block]


@dataclass(frozen=True)
class ClusterDraws:
    shifts: Floats  # (runs, coefficients): how far the clusters' own coefficients move the fit
    squares: list[ClusterSquares]  # for each pool


def draw_large_clusters(
    population: Population, spec: SampleSpec, pools: Sequence[Floats]
) -> ClusterDraws:
    """A large cluster's total pull is normal: its own effect, plus the luck of its rows."""
    effects, rng = population.cluster_effects, Stream.CLUSTERS.generator(spec.seed)
    assert effects is not None
    count, terms = len(effects.shares), population.estimands.coefficients
    drawn = min(count, _MOST_CLUSTERS_DRAWN)
    shares = effects.shares[((np.arange(drawn) + 0.5) * count / drawn).astype(int)]
    shares = shares / shares.sum()
    thinning = np.sqrt((effects.shares @ effects.shares) / (shares @ shares))
    lucks = [square_root(population.spread_of_pulls(True, pool) / spec.n) for pool in pools]
    shifts = np.empty((spec.runs, terms))
    estimands, gradients = population.estimands, population.carry(np.eye(terms))
    entries = np.empty((len(pools), spec.runs, len(estimands.first)))
    parts = np.empty((len(pools), 3, spec.runs, estimands.count))
    for runs in batches(spec.runs, _BLOCK_VALUES / (len(gradients) * drawn), silent):
        own = thinning * effects.draw(rng, runs.stop - runs.start, shares)
        shifts[runs], scores = own.sum(axis=-1), rng.standard_normal(own.shape) * np.sqrt(shares)
        own = gradients @ about_the_fit(own, shares)
        for pool, root in enumerate(lucks):
            luck = gradients @ about_the_fit(root @ scores, shares)
            entries[pool, runs] = estimands.entries(own + luck, own + luck)
            parts[pool, :, runs] = np.vecdot(own, own), np.vecdot(own, luck), np.vecdot(luck, luck)
    for each in entries, parts:
        each += (each.mean(axis=-2, keepdims=True) - each) * (1 - thinning)
    usual = [((gradients @ root) ** 2).sum(axis=1) for root in lucks]
    return ClusterDraws(shifts, [*map(ClusterSquares, entries, parts, usual)])
