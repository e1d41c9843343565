"""The confidential rows, and every total that the server takes of them.

Each total is a sum over groups, and each group's part is scaled down to a stated norm. A group is
a privacy unit, or a few units that are drawn and demeaned together.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dpplan.data.formula.absorbing import crossed, demeaned, level_sums
from dpplan.population.rows import Rows
from dpplan.regression.mechanisms.newton.clipping import histogram, shrinking
from dpplan.regression.mechanisms.newton.coordinates import Coordinates
from dpplan.support.types import Floats, Ints

# Far beyond any clip. They only keep a wild row's products finite.
_LARGEST_VALUE, _LARGEST_DESIGN, _LARGEST_WEIGHT = 1e50, 1e12, 1e30
_NO_CLIP = 1e300


def in_coordinates(rows: Rows, coordinates: Coordinates) -> Rows:
    """As [design, y], and with each group's rows together."""
    columns = np.nan_to_num(rows.columns).clip(-_LARGEST_VALUE, _LARGEST_VALUE)
    design = coordinates.to_design @ columns[coordinates.columns]
    values = np.vstack([design.clip(-_LARGEST_DESIGN, _LARGEST_DESIGN), columns[-1]])
    weights = None if rows.weights is None else np.nan_to_num(rows.weights).clip(0, _LARGEST_WEIGHT)
    rows = replace(rows, columns=values, weights=weights)
    if rows.groups is None or (np.diff(rows.groups) >= 0).all():
        return rows
    order = np.argsort(rows.groups, kind="stable")
    clusters = None if rows.clusters is None else rows.clusters[order]
    return replace(rows.take(order, rows.groups[order]), clusters=clusters)


def within_groups(rows: Rows, columns: Floats) -> Floats:
    return demeaned(columns, [] if rows.nested is None else [rows.nested], rows.weights)


class Unseen(NamedTuple):
    """In a simulation: groups beyond the file's. They only sway a clip, and suffer from it."""

    scores: Floats  # (design, groups), at the true coefficients
    counts: Floats


@dataclass(frozen=True)
class Records:
    """Under shared fixed effects a row is held twice, with its two chains either way round."""

    coordinates: Coordinates
    left: Floats  # [design, y], for the first factor of each product
    right: Floats  # and for the second
    weights: Floats | float
    groups: Ints | None  # in order
    clusters: Ints | None = None
    counts: Floats | float = 1.0  # in a simulation, how many groups each one stands for
    unseen: Unseen | None = None
    _starts: Ints | None = field(init=False)

    def __post_init__(self) -> None:
        starts = None if self.groups is None else np.flatnonzero(np.diff(self.groups, prepend=-1))
        object.__setattr__(self, "_starts", starts)

    @classmethod
    def of(cls, rows: Rows, coordinates: Coordinates, chains: list[Floats]) -> "Records":
        """`rows` are in those coordinates, and `chains` are their residuals by each chain."""
        weights = 1.0 if rows.weights is None else rows.weights
        if len(chains) == 1:
            return cls(coordinates, chains[0], chains[0], weights, rows.groups, rows.clusters)
        left, right = (
            np.stack(each, -1).reshape(len(each[0]), -1) for each in (chains, chains[::-1])
        )
        groups = np.arange(len(rows)) if rows.groups is None else rows.groups
        clusters = None if rows.clusters is None else rows.clusters.repeat(2)
        halves = rows.weights_or_ones.repeat(2) / 2
        return cls(coordinates, left, right, halves, groups.repeat(2), clusters)

    def by_group(self, values: Floats) -> Floats:
        return values if self._starts is None else np.add.reduceat(values, self._starts, axis=-1)

    def for_rows(self, values: Floats) -> Floats:
        if self._starts is None:
            return values
        return values.repeat(np.diff(self._starts, append=self.left.shape[1]), axis=-1)

    def derivatives(self, coefficients: Floats, side: Floats) -> tuple[Floats, Floats]:
        index = coefficients @ self.coordinates.predictors @ side[:-1]
        return self.coordinates.estimator.derivatives(side[-1], index)

    def products(self, coefficients: Floats, whitening: Floats) -> "Products":
        def working(side: Floats) -> Floats:
            residual, curvature = self.derivatives(coefficients, side)
            white = whitening[:, :-1] @ side[:-1]
            white[-1] += whitening[-1, -1] * residual / curvature
            white *= np.sqrt(self.weights * curvature)
            return np.asarray(white)

        left = working(self.left)
        right = left if self.right is self.left else working(self.right)
        # A group's rows on the right are those on the left, so these bound its products.
        squares = np.array([_norms(left[:-1]) ** 2, left[-1] ** 2])
        return Products(self, left, right, *np.sqrt(self.by_group(squares)))

    def scores(
        self,
        coefficients: Floats,
        maps: Floats,
        factors: Floats | None = None,
        more: tuple[Floats, Floats] | None = None,
    ) -> "Scores":
        """Each run's w·(maps·design)·residual, plus any w·(more[0]·design)·(more[1]·design).

        Any `factors` weight the groups further.
        """
        weights = self.weights * (1.0 if factors is None else self.for_rows(factors))
        residuals = weights * self.derivatives(coefficients, self.right)[0]
        of_rows, scales = maps @ self.left[:-1], residuals
        if more is not None or self.groups is not None:
            of_rows, scales = of_rows * residuals[:, None], np.ones((1, 1))
        if more is not None:
            of_rows += (more[0] @ self.left[:-1]) * (weights * (more[1] @ self.right[:-1]))
        of_groups = self.by_group(of_rows)
        unseen = None if self.unseen is None else maps @ self.unseen.scores
        return Scores(self, of_rows, of_groups, scales, _norms(of_groups) * abs(scales), unseen)


def _norms(values: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...kn,...kn->...n", values, values)))


class Products(NamedTuple):
    """Of whitened working rows, in three blocks: the design's, the scores, and the residuals'."""

    records: Records
    left: Floats
    right: Floats
    design_sizes: Floats  # of each group
    residual_sizes: Floats

    def histograms(self) -> Floats:
        """Of the designs and the scores."""
        sizes = self.design_sizes, self.design_sizes * self.residual_sizes
        return histogram(np.array(sizes), self.records.counts)

    def total(
        self, design: float = _NO_CLIP, score: float = _NO_CLIP, residual: float = _NO_CLIP
    ) -> Floats:
        """A group's blocks have norms of at most design², score and residual²."""
        kept = shrinking(self.design_sizes, design) ** 2
        of_scores = np.minimum(kept, shrinking(self.design_sizes * self.residual_sizes, score))
        factors = np.array([kept, of_scores, shrinking(self.residual_sizes, residual) ** 2])
        kept, of_scores, of_residuals = self.records.for_rows(factors * self.records.counts)
        left, right, sums = self.left, self.right, np.empty((len(self.left), len(self.left)))
        sums[:-1, :-1] = (left[:-1] * kept) @ right[:-1].T
        sums[-1, :-1] = sums[:-1, -1] = left[:-1] @ (of_scores * right[-1])
        sums[-1, -1] = (of_residuals * left[-1]) @ right[-1]
        return sums


class Scores(NamedTuple):
    """Arrays are (runs, directions, rows or groups). Each clip has one value a run.

    A score is its vector times its scale. Where a group is one row its residual is kept apart as
    that scale, since runs can then share their vectors.
    """

    records: Records
    of_rows: Floats
    of_groups: Floats
    scales: Floats  # (runs, groups), or 1
    sizes: Floats
    unseen: Floats | None

    @property
    def directions(self) -> int:
        return int(self.of_groups.shape[1])

    def _clipped_scales(self, clip: Floats) -> Floats:
        return self.scales * shrinking(self.sizes, clip[:, None])

    def histogram(self, unit: float) -> Floats:
        counts = histogram(self.sizes / unit, self.records.counts)
        if self.unseen is not None and self.records.unseen is not None:
            counts += histogram(_norms(self.unseen) / unit, self.records.unseen.counts)
        return counts

    def total(self, clip: Floats) -> Floats:
        factors = self.records.counts * self._clipped_scales(clip)
        total = self.of_groups @ factors[..., None]
        if self.unseen is not None and self.records.unseen is not None:
            lost = 1 - shrinking(_norms(self.unseen), clip[:, None])
            total -= self.unseen @ (self.records.unseen.counts * lost)[..., None]
        return np.asarray(total[..., 0])

    def squares(self, clip: Floats) -> Floats:
        factors = np.sqrt(self.records.counts) * self._clipped_scales(clip)
        if len(self.of_groups) == 1 and self.directions < len(factors):  # one product serves all
            (vectors,) = self.of_groups
            products = (vectors[:, None] * vectors).reshape(self.directions**2, -1)
            return np.asarray(factors**2 @ products.T).reshape(-1, self.directions, self.directions)
        clipped = self.of_groups * factors[:, None]
        return np.asarray(clipped @ clipped.swapaxes(1, 2))

    def cluster_totals(self, clip: float, count: int) -> Floats:
        """(clusters, directions), for one run. A group's rows may lie in several clusters."""
        scores = self.of_rows[0] * self.scales
        groups, clusters = self.records.groups, self.records.clusters
        assert clusters is not None
        sizes = self.sizes[0]
        if groups is not None:
            cells = crossed(groups, clusters)
            firsts = np.unique(cells, return_index=True)[1]
            scores, groups, clusters = level_sums(scores, cells), groups[firsts], clusters[firsts]
            sizes = np.sqrt(np.bincount(groups, _norms(scores) ** 2))[groups]
        return level_sums(scores * shrinking(sizes, clip), clusters, count).T
