"""Tables that are the sum of others, such as men, women and all; and tables inside others."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, combinations, islice

import numpy as np

from dpplan.errors import InputError
from dpplan.formatting import listing
from dpplan.stewardship.suppression.equations import Equations
from dpplan.stewardship.suppression.links import alignment, dependencies, subsets
from dpplan.stewardship.suppression.links.blocks import Block
from dpplan.stewardship.suppression.links.relation import (
    Match,
    Relation,
    bits_to_convince,
    surprise,
)
from dpplan.stewardship.suppression.links.subsets import Subset
from dpplan.stewardship.suppression.links.tables import FEW_TABLES, Tables
from dpplan.types import Floats, Ints

_MOST_ALIGNED, _SHORT_DIFFERENCE = 1_000, 4
_NEAR = 0.05  # of a total: the most that rounding, a slip or a small missing part explains


class Sums:
    def __init__(self, tables: Tables) -> None:
        self._tables, self._wholes = tables, tables.wholes
        self._order = np.argsort(tables.totals, kind="stable")
        self._order = self._order[tables.totals[self._order] > 0]
        self._namesakes = subsets.namesakes([table.name for table in tables.layout.tables])
        self._inside = {whole: tables.inside(whole) for whole in self._order.tolist()}
        self._known = np.zeros((0, len(tables)))  # an orthonormal basis of the sums found

    def _beyond_known(self, whole: int, parts: Ints, signs: Floats | float = 1.0) -> Floats | None:
        """None if the sum follows from those found, as a nation's does from its regions'."""
        weights = np.zeros(len(self._tables))
        weights[parts], weights[whole] = signs, -1
        rest: Floats = weights - (self._known @ weights) @ self._known
        return rest / length if (length := float(np.linalg.norm(rest))) > 1e-6 else None

    def _names(self, tables: Ints) -> str:
        return listing([self._wholes[table].name for table in tables])

    def _accept(self, whole: int, parts: Ints, signs: Floats, sums: Equations) -> Relation | None:
        if (new := self._beyond_known(whole, parts, signs)) is None:
            return None
        self._known = np.vstack([self._known, new])
        less = f", less {self._names(parts[signs < 0])}" if (signs < 0).any() else ""
        said = f"{self._wholes[whole].name} is the sum of {self._names(parts[signs > 0])}{less}"
        return Relation(said, sums, (whole, *parts.tolist()))

    def _by_labels(self, whole: int, parts: Ints, signs: Floats) -> tuple[Equations, Floats] | None:
        """The lines, and what the parts lack in each."""
        blocks = [self._wholes[part] for part in parts]
        with suppress(alignment.Undecided):
            if sums := alignment.by_labels(self._wholes[whole], blocks, signs.tolist()):
                terms = sums.weight * self._tables.layout.values[sums.cell]
                lack = -np.bincount(sums.line, terms).astype(float)
                return sums, lack * (np.abs(lack) > 1e-12 * np.bincount(sums.line, np.abs(terms)))
        return None

    def _exact(self, whole: int, parts: Ints, signs: Floats) -> Relation | None:
        if self._beyond_known(whole, parts, signs) is None:
            return None
        found = self._by_labels(whole, parts, signs)
        return self._accept(whole, parts, signs, found[0]) if found and not found[1].any() else None

    def _convinces(self, bits: float, rivals: float) -> bool:
        return bits >= bits_to_convince(len(self._tables) * rivals)

    def _simple_subsets(self, sizes: Floats, whole: int, among: Ints) -> Iterator[Subset]:
        self._tables.clock.tick()
        yield from subsets.runs(sizes, whole, among)
        for group in self._namesakes[whole]:
            yield from subsets.runs(sizes, whole, np.intersect1d(group, among))

    def under_same_labels(self) -> Iterator[Match]:
        """In any order, either way round, and with rows of zeros left out."""
        tables, sizes = self._tables, np.array([whole.signature for whole in self._wholes])
        for whole, among in self._inside.items():
            found = chain(
                self._simple_subsets(sizes, whole, among),
                subsets.pairs(sizes, whole, among),
                subsets.any_subsets(sizes, whole, among),
                subsets.solved(tables.figures, whole, among, tables.clock),
            )
            seen = set()
            for parts, rivals in found:
                if parts.tobytes() not in seen:
                    seen.add(parts.tobytes())
                    convincing = self._convinces(self._wholes[whole].bits, rivals)
                    yield Match(convincing, partial(self._exact, whole, parts, np.ones(len(parts))))

    def with_differences(self) -> Iterator[Match]:
        """And sums of any choice among more tables than can be tried."""
        tables, order = self._tables, self._order
        if len(order) < 3:
            return
        found = dependencies.by_elimination(tables.figures[order])
        if any(len(among) > 2 for among in self._inside.values()):
            found = chain(found, dependencies.by_reduction(tables.figures[order], tables.clock))
        for weights in found:
            *others, largest = np.flatnonzero(weights).tolist()
            whole, parts = int(order[largest]), order[others]
            signs = -weights[others] / weights[largest]
            ways = math.comb(len(order), len(others)) * 2 ** (len(others) * bool(signs.min() < 0))
            rivals = float(min(ways, 10**300))
            convincing = self._convinces(self._wholes[whole].bits, rivals)
            # Chance gives small tables many such weights, so doubtful ones must be short too.
            if len(others) > 1 and (convincing or len(others) <= _SHORT_DIFFERENCE):
                yield Match(convincing, partial(self._exact, whole, parts, signs))

    def _totals_that_add(self) -> Iterator[tuple[int, Subset]]:
        """The simplest first, and only where some label differs."""
        totals, seen = self._tables.totals, set()
        vocabulary = [frozenset(chain(*whole.labels)) for whole in self._wholes]
        if len({*vocabulary}) == 1:
            return
        for search in (self._simple_subsets, subsets.pairs, subsets.any_subsets):
            for whole in self._order[::-1].tolist():
                self._tables.clock.tick()
                among = np.flatnonzero((totals > 0) & (totals < totals[whole]))
                for subset in search(totals, whole, among):
                    key = whole, subset.parts.tobytes()
                    differs = any(vocabulary[part] - vocabulary[whole] for part in subset.parts)
                    if differs and key not in seen:
                        seen.add(key)
                        yield whole, subset

    def _margins(self, table: int) -> list[Block]:
        return [own for own in self._tables.blocks[table] if not own.at]

    def _in_margins(self, whole: int, parts: Ints) -> Iterator[Equations]:
        """Tables that sum in one dimension alone, such as age, and differ in the others."""
        for line in self._margins(whole):
            if line.values.ndim > 1:
                continue
            options = [[b for b in self._margins(part) if b.values.ndim == 1] for part in parts]
            for turn in range(max(map(len, options))):
                with suppress(alignment.Undecided):
                    chosen = [
                        max(
                            own[turn:] + own[:turn],
                            key=lambda block: len({*block.labels[0]} & {*line.labels[0]}),
                        )
                        for own in options
                        if own
                    ]
                    if len(chosen) == len(parts) and (sums := alignment.by_figures(line, chosen)):
                        yield sums
                        break

    def _in_part(self, whole: int, parts: Ints) -> Relation | None:
        if self._beyond_known(whole, parts) is None:
            return None
        cells = [self._wholes[table].cells.ravel() for table in (*parts, whole)]
        weights = np.where(np.arange(sum(map(len, cells))) < sum(map(len, cells[:-1])), 1.0, -1.0)
        totals = Equations(np.zeros(len(weights), dtype=int), np.concatenate(cells), weights)
        margins = [*self._in_margins(whole, parts)]
        what = "a margin" if margins else "the grand total"
        said = f"{what} of {self._wholes[whole].name} is the sum over {self._names(parts)}"
        return Relation(said, Equations.joined([totals, *margins]))

    def under_other_labels(self) -> Iterator[Match]:
        """Grand totals point to the tables, and the figures then pair their rows and columns."""
        for whole, (parts, rivals) in islice(self._totals_that_add(), _MOST_ALIGNED):
            self._tables.clock.tick()
            if self._beyond_known(whole, parts) is None:
                continue
            block, blocks = self._wholes[whole], [self._wholes[part] for part in parts]
            is_telling = self._convinces(float(surprise(np.array(block.total))), rivals)
            try:
                sums = alignment.by_figures(block, blocks)
            except alignment.Undecided:
                if is_telling:
                    raise InputError(
                        f"{block.name} seems to be the sum of {self._names(parts)}, as their "
                        "totals are, but their rows and columns can't be paired. If it is, spell "
                        "their labels alike. If not, stop the search for links (find_links = "
                        'false), and declare every real one in a column named "link".'
                    ) from None
                sums = None
            if sums:
                freedom = sum(math.lgamma(length + 1) for length in block.values.shape) / math.log(
                    2
                )
                accept = partial(self._accept, whole, parts, np.ones(len(parts)), sums)
                yield Match(self._convinces(block.bits - freedom, rivals), accept)
            elif is_telling or len(self._tables) * rivals <= FEW_TABLES**2:
                yield Match(False, partial(self._in_part, whole, parts))

    def _near_subsets(self, whole: int) -> Iterator[Ints]:
        totals = self._tables.totals
        among = np.flatnonzero((totals > 0) & (totals < totals[whole]))
        beside = int(np.searchsorted(among, whole))
        options = [among, *(np.intersect1d(group, among) for group in self._namesakes[whole])]
        for side in (among[beside:], among[:beside][::-1]):
            if len(side):
                options.append(side[: np.abs(totals[side].cumsum() - totals[whole]).argmin() + 1])
        if len(among) <= 2 * FEW_TABLES:
            options += map(np.array, combinations(among, 2))
        for parts in options:
            if len(parts) > 1 and abs(totals[parts].sum() / totals[whole] - 1) <= _NEAR:
                yield np.sort(parts)

    def nearly(self) -> Iterator[Match]:
        """Sums that hold in most cells. The reader is taken to know what the others lack."""
        figures = self._tables.figures
        for whole in self._order.tolist():
            self._tables.clock.tick()
            for parts in self._near_subsets(whole):
                own = figures[[whole]]
                agrees = np.isclose(figures[parts].sum(axis=0)[own.indices], own.data, 1e-12, 0)
                if 2 * agrees.sum() < len(agrees) or self._beyond_known(whole, parts) is None:
                    continue
                if sums := self._where_possible(whole, parts):
                    said = f"{self._wholes[whole].name} is nearly the sum of {self._names(parts)}"
                    relation = Relation(said, sums, (whole, *parts.tolist()), is_exact=False)
                    bits = surprise(own.data[agrees]).sum() - len(agrees)
                    yield Match.of(self._convinces(bits, FEW_TABLES**2), relation)
                    break

    def _where_possible(self, whole: int, parts: Ints) -> Equations | None:
        """Less the lines that have only zeros on one side, and so can't be sums at all."""
        found = self._by_labels(whole, parts, np.ones(len(parts)))
        if not found or np.abs(found[1]).sum() > 2 * _NEAR * self._wholes[whole].total:
            return None
        sums, lack = found
        sizes = np.bincount(sums.line, self._tables.layout.values[sums.cell])
        kept = ((lack == 0) | (np.abs(lack) < sizes))[sums.line]
        return Equations(*(each[kept] for each in sums))

    def _within(self, whole: int, parts: Ints) -> Relation | None:
        found = self._by_labels(whole, parts, np.ones(len(parts)))
        if not found or (found[1] < 0).any():
            return None
        said = f"{self._wholes[whole].name} may include {self._names(parts)}"
        return Relation(said, found[0], is_exact=False, remainders=found[1])

    def inside_others(self) -> Iterator[Match]:
        """Such as all people, and the women among them. No cell of the rest can be negative."""
        tables = self._tables
        for whole, among in self._inside.items():
            tables.clock.tick()
            among = among[~tables.tied[whole, among]]
            filled = np.diff(tables.figures.indptr)[among]
            if len(tables) > FEW_TABLES:  # by chance, each cell is as likely to be the larger
                among = among[filled >= bits_to_convince(len(tables) ** 2)]
            if not len(among):
                continue
            below = np.concatenate([self._inside[part] for part in among.tolist()])
            largest = np.setdiff1d(among, below)
            for parts in _groupings(tables, whole, among, largest):
                yield Match(False, partial(self._within, whole, parts))


def _groupings(tables: Tables, whole: int, among: Ints, largest: Ints) -> Sequence[Ints]:
    """All the parts together if they fit, since that says the most; and otherwise each alone."""
    own = tables.figures[[whole]].toarray()[0]
    for parts in (among, largest):
        if (tables.figures[parts].sum(axis=0) <= own * (1 + 1e-12)).all():
            return [parts]
    return list(largest[:, None])
