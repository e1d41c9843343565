"""Real rows, with the weights and groups that a model gives them."""

from dataclasses import dataclass, replace

import numpy as np

from dpplan.data.formula.absorbing import crossed, level_sums
from dpplan.support.types import Floats, Ints


def summed_by(codes: Ints | None, values: Floats, count: int = 0) -> Floats:
    """Over the last axis. With no codes, each value stands alone."""
    return values if codes is None else level_sums(values, codes, count)


def share_of_level(levels: Ints, weights: Floats) -> Floats:
    """Each row's leverage on its level's mean."""
    return np.asarray(weights / np.bincount(levels, weights)[levels])


class Members:
    """The positions that have each code."""

    def __init__(self, codes: Ints) -> None:
        self.sizes = np.bincount(codes)
        self._order = np.argsort(codes, kind="stable")
        self._starts = self.sizes.cumsum() - self.sizes

    def of(self, codes: Ints) -> tuple[Ints, Ints]:
        """The positions of each of these codes in turn, and where each one's turn starts."""
        sizes = self.sizes[codes]
        starts = sizes.cumsum() - sizes
        places = np.arange(sizes.sum()) + (self._starts[codes] - starts).repeat(sizes)
        return self._order[places], starts


@dataclass(frozen=True, eq=False)
class Rows:
    """Each kind of group is a code from 0 for every row. None means that each row is its own."""

    columns: Floats  # [1, X, Z, y], with one record in each column of the array
    weights: Floats | None = None
    groups: Ints | None = None  # drawn whole. A privacy unit lies within one
    units: Ints | None = None
    clusters: Ints | None = None
    nested: Ints | None = None  # the levels of an absorbed effect that lies within the groups
    shared: tuple[Ints, ...] = ()  # those of other absorbed effects, from a public list
    # (terms, clusters): what simulated clusters' own coefficients add to their pull on the fit.
    cluster_pulls: Floats | None = None

    def __len__(self) -> int:
        return int(self.columns.shape[1])

    @property
    def absorbed(self) -> tuple[Ints, ...]:
        return self.shared if self.nested is None else (self.nested, *self.shared)

    @property
    def weights_or_ones(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, picks: Ints, groups: Ints | None = None) -> "Rows":
        """`groups` numbers the draws, so that a group that is drawn twice counts as two."""

        def apart(codes: Ints | None) -> Ints | None:
            if codes is None or groups is None:
                return None
            return groups if codes is self.groups else crossed(groups, codes[picks])

        return Rows(
            self.columns.take(picks, axis=1),
            None if self.weights is None else self.weights[picks],
            groups,
            apart(self.units),
            apart(self.clusters),
            apart(self.nested),
            tuple(levels[picks] for levels in self.shared),
        )

    def with_units_of(self, most_rows: int) -> "Rows":
        """A larger unit's rows are weighted down, so that together they count as that many."""
        if self.units is None or (sizes := np.bincount(self.units)).max() <= most_rows:
            return self
        share = np.minimum(1, most_rows / sizes)[self.units]
        return replace(self, weights=self.weights_or_ones * share)
