"""Given rows in the planning file's groups, so that all that a release assumes of them holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from dpplan.checking.rehearse.cells import GivenColumn
from dpplan.population.rows import Rows
from dpplan.population.structure import Structure
from dpplan.support.types import Bools, Floats, Ints


def _renumbered(codes: Ints) -> Ints:
    """From 0, in order of first appearance."""
    return np.asarray(pd.factorize(codes)[0], dtype=np.int64)


def _paired(first: Ints, second: Ints) -> Ints:
    """A code for each pair of codes. −1 where either is."""
    pairs = _renumbered(first * (second.max(initial=0) + 1) + second)
    return np.where((first < 0) | (second < 0), -1, pairs)


def ids_of(columns: Sequence[GivenColumn]) -> Ints:
    """Of each row's combination of values, or −1 where one is missing."""
    return reduce(_paired, (column.ids() for column in columns))


@dataclass(frozen=True)
class Listed:
    """Each row's level. Those under `known` are the planning file's, and −1 is missing."""

    codes: Ints
    known: int

    @classmethod
    def after(
        cls, own: Sequence[GivenColumn], examples: Ints, given: Sequence[GivenColumn]
    ) -> "Listed":
        """`examples` has a row of the planning file's `own` columns for each of its levels."""

        def places(of_file: GivenColumn, column: GivenColumn) -> Ints:
            listed = of_file.value_texts, of_file.value_numbers
            first, second = (each.places_among(*listed)[0] for each in (of_file, column))
            return np.concatenate([first[examples], second])

        keys, known = reduce(_paired, map(places, own, given)), len(examples)
        codes = np.arange(known, known + keys.max() + 2)
        codes[keys[:known]], codes[-1] = np.arange(known), -1
        return cls(codes[keys[known:]], known)

    def at(self, picks: Ints) -> Ints:
        """The levels that the file lacks follow its own, as they first appear in these rows."""
        codes = self.codes[picks]
        is_new = codes >= self.known
        codes[is_new] = self.known + _renumbered(codes[is_new])
        return codes


def _lengthened(shares: Floats, codes: Ints) -> Floats:
    """A new level's size is confidential, so it is taken for that of the average known one."""
    added = max(int(codes.max()) + 1 - len(shares), 0)
    return np.append(shares, np.full(added, shares.mean())) / (1 + added / len(shares))


def with_lists_of(rows: Rows, structure: Structure) -> Structure:
    """A mechanism sizes its releases and its degrees of freedom from these public lists."""
    shared = tuple(map(_lengthened, structure.shared_shares, rows.shared))
    added = sum(map(len, shared)) - sum(map(len, structure.shared_shares))
    clusters = structure.cluster_shares
    if clusters is not None and rows.clusters is not None:
        clusters = _lengthened(clusters, rows.clusters)
    rank = structure.shared_rank + added
    return replace(structure, shared_shares=shared, shared_rank=rank, cluster_shares=clusters)


@dataclass(frozen=True)
class GivenGroups:
    structure: Structure
    ids: Mapping[str, Ints]  # of the groups that need no list, by their names in the structure
    shared: Sequence[Listed]
    large_clusters: Listed | None

    def usable(self, count: int) -> Bools:
        usable = np.ones(count, dtype=bool)
        lists = filter(None, [*self.shared, self.large_clusters])
        for codes in (*self.ids.values(), *(each.codes for each in lists)):
            usable &= codes >= 0
        return usable

    def onto(self, rows: Rows, picks: Ints) -> Rows:
        """`rows` are the given ones at `picks`."""
        structure = self.structure
        units = self._own(structure.unit, picks)
        groups = units if structure.group_is_unit else self._own(structure.group, picks)
        if units is not None and groups is not None and groups is not units:
            groups = _renumbered(groups[np.unique(units, return_index=True)[1]][units])
        return replace(
            rows,
            groups=groups,
            units=units,
            clusters=self._clusters(groups, picks),
            nested=self._within(groups, structure.nested, picks),
            shared=tuple(levels.at(picks) for levels in self.shared),
        )

    def _own(self, name: str, picks: Ints) -> Ints | None:
        return _renumbered(self.ids[name][picks]) if name else None

    def _clusters(self, groups: Ints | None, picks: Ints) -> Ints | None:
        structure, large = self.structure, self.large_clusters
        if large is not None:
            return large.at(picks)
        if structure.cluster and structure.cluster == structure.group:
            return groups
        return self._within(groups, structure.cluster, picks)

    def _within(self, groups: Ints | None, name: str, picks: Ints) -> Ints | None:
        """A level that spans groups is split between them."""
        if groups is None or not name:
            return None
        levels = _paired(groups, self.ids[name][picks])
        return groups if levels.max() == groups.max() else levels
