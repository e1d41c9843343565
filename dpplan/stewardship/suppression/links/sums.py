"""Tables that are the sum of others, such as men, women and all."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

import numpy as np

from dpplan.display.formatting import listing
from dpplan.stewardship.suppression.equations import Equations
from dpplan.stewardship.suppression.links import alignment, dependencies, subsets
from dpplan.stewardship.suppression.links.relation import Match, Relation, bits_to_convince
from dpplan.stewardship.suppression.links.subsets import Subset
from dpplan.stewardship.suppression.links.tables import TableSet
from dpplan.stewardship.suppression.structure.axes import ROUNDING
from dpplan.support.types import Floats, Ints

_SHORT_DIFFERENCE = 4  # tables, in a sum with signs that may be chance


class SumFinder:
    """Keeps track of the sums found, so that one which follows from them is not added."""

    def __init__(self, tables: TableSet) -> None:
        self.tables, self.wholes = tables, tables.wholes
        self.order = np.argsort(tables.totals, kind="stable")
        self.order = self.order[tables.totals[self.order] > 0]
        self.name_groups = subsets.name_groups([table.name for table in tables.layout.tables])
        self.inside = {whole: tables.inside(whole) for whole in self.order.tolist()}
        self._known = np.zeros((0, len(tables)))  # an orthonormal basis of the sums found

    def beyond_known(self, whole: int, parts: Ints, signs: Floats | float = 1.0) -> Floats | None:
        """None if the sum follows from those found, as a nation's does from its regions'."""
        weights = np.zeros(len(self.tables))
        weights[parts], weights[whole] = signs, -1
        rest: Floats = weights - (self._known @ weights) @ self._known
        return rest / length if (length := float(np.linalg.norm(rest))) > 1e-6 else None

    def names(self, tables: Ints) -> str:
        return listing([self.tables.names[table] for table in tables])

    def accept(self, whole: int, parts: Ints, signs: Floats, sums: Equations) -> Relation | None:
        if (new := self.beyond_known(whole, parts, signs)) is None:
            return None
        self._known = np.vstack([self._known, new])
        less = f", less {self.names(parts[signs < 0])}" if (signs < 0).any() else ""
        said = f"{self.wholes[whole].name} is the sum of {self.names(parts[signs > 0])}{less}"
        return Relation(said, sums, (whole, *parts.tolist()))

    def by_labels(self, whole: int, parts: Ints, signs: Floats) -> tuple[Equations, Floats] | None:
        """The lines, and what the parts lack in each."""
        subtables = [self.wholes[part] for part in parts]
        with suppress(alignment.Undecided):
            if sums := alignment.by_labels(self.wholes[whole], subtables, signs.tolist()):
                terms = sums.weight * self.tables.layout.values[sums.cell]
                lack = -np.bincount(sums.line, terms).astype(float)
                return sums, lack * (
                    np.abs(lack) > ROUNDING * np.bincount(sums.line, np.abs(terms))
                )
        return None

    def exact_sum(self, whole: int, parts: Ints, signs: Floats) -> Relation | None:
        if self.beyond_known(whole, parts, signs) is None:
            return None
        found = self.by_labels(whole, parts, signs)
        return self.accept(whole, parts, signs, found[0]) if found and not found[1].any() else None

    def convinces(self, bits: float, comparisons: float) -> bool:
        return bits >= bits_to_convince(len(self.tables) * comparisons)

    def simple_subsets(self, sizes: Floats, whole: int, among: Ints) -> Iterator[Subset]:
        self.tables.clock.tick()
        yield from subsets.runs(sizes, whole, among)
        for group in self.name_groups[whole]:
            yield from subsets.runs(sizes, whole, np.intersect1d(group, among))

    def under_same_labels(self) -> Iterator[Match]:
        """In any order, either way round, and with rows of zeros left out."""
        tables, sizes = self.tables, self.tables.signatures
        for whole, among in self.inside.items():
            found = chain(
                self.simple_subsets(sizes, whole, among),
                subsets.pairs(sizes, whole, among),
                subsets.any_subsets(sizes, whole, among),
                subsets.solved(tables.figures, whole, among, tables.clock),
            )
            seen = set()
            for parts, comparisons in found:
                if parts.tobytes() not in seen:
                    seen.add(parts.tobytes())
                    convincing = self.convinces(self.wholes[whole].bits, comparisons)
                    signs = np.ones(len(parts))
                    yield Match(convincing, partial(self.exact_sum, whole, parts, signs))

    def with_differences(self) -> Iterator[Match]:
        """And sums of any choice among more tables than can be tried."""
        tables, order = self.tables, self.order
        if len(order) < 3:
            return
        found = dependencies.by_elimination(tables.figures[order])
        if any(len(among) > 2 for among in self.inside.values()):
            found = chain(found, dependencies.by_reduction(tables.figures[order], tables.clock))
        for weights in found:
            *others, largest = np.flatnonzero(weights).tolist()
            whole, parts = int(order[largest]), order[others]
            signs = -weights[others] / weights[largest]
            comparisons = subsets.choices(len(order), len(others), signed=signs.min() < 0)
            convincing = self.convinces(self.wholes[whole].bits, comparisons)
            # Chance gives small tables many such weights, so doubtful ones must be short too.
            if len(others) > 1 and (convincing or len(others) <= _SHORT_DIFFERENCE):
                yield Match(convincing, partial(self.exact_sum, whole, parts, signs))
