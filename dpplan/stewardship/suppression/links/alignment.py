"""Which rows and columns of some tables go into which of another's, whatever their labels.

Labels that the tables share are taken at their word first. The figures place the rest.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise, permutations, product

import numpy as np

from dpplan.stewardship.suppression.equations import Equations
from dpplan.stewardship.suppression.links.subtables import Subtable
from dpplan.stewardship.suppression.structure.axes import ROUNDING
from dpplan.support.types import Floats, Ints

# Placing rows is a subset-sum problem, so the work is capped. Past these the search is Undecided:
# its steps, the labels left to place, and the cells of the merged parts.
_MOST_STEPS, _MOST_FREE, _MOST_MERGED = 4_000, 300, 2_000_000
# And only the first so many of these are tried.
_MOST_WAYS, _MOST_TRANSPOSITIONS, _MOST_GROUPINGS = 12, 8, 60
_NOWHERE = -1

Placing = list[Ints]  # for each axis, the whole's row that each of the parts' labels goes into


class Undecided(Exception):
    """There are too many ways to try."""


def _transpositions(whole: Subtable, parts: Sequence[Subtable]) -> Iterator[list[Subtable]]:
    """Each part transposed like the tables whose labels it shares, and every way round if none."""
    orders = [*permutations(range(whole.values.ndim))]
    families: list[list[set[str]]] = [[{*own} for own in whole.labels]]
    members = []
    for part in parts:

        def shared(family: int, order: tuple[int, ...], part: Subtable = part) -> int:
            pairs = zip(families[family], order, strict=True)
            return sum(len(known.intersection(part.labels[axis])) for known, axis in pairs)

        family, order = max(product(range(len(families)), orders), key=lambda way: shared(*way))
        if not shared(family, order):
            family = len(families)
            families.append([set() for _ in order])
        members.append((family, part.transposed(order)))
        for known, labels in zip(families[family], members[-1][1].labels, strict=True):
            known.update(labels)
    # All transposed alike first, since a file's tables usually are.
    alike = ([order] * (len(families) - 1) for order in orders)
    mixed = (ways for ways in product(orders, repeat=len(families) - 1) if len({*ways}) > 1)
    for ways in islice(chain(alike, mixed), _MOST_TRANSPOSITIONS if len(families) > 1 else 1):
        yield [part.transposed([orders[0], *ways][family]) for family, part in members]


def _gathered(figures: Floats, axis: int, into: Ints, length: int) -> Floats:
    along = np.moveaxis(figures, axis, 0)
    gathered = np.zeros((length + 1, *along.shape[1:]))  # the last row takes what goes nowhere
    np.add.at(gathered, into, along)
    return np.moveaxis(gathered[:length], 0, axis)


class _Aligner:
    def __init__(self, whole: Subtable, parts: Sequence[Subtable], signs: Sequence[float]) -> None:
        self.whole, self.parts, self.signs = whole, parts, signs
        self._axes = range(whole.values.ndim)
        self._slack = ROUNDING * whole.total
        self._steps = 0
        self.labels = [
            [*dict.fromkeys(label for part in parts for label in part.labels[axis])]
            for axis in self._axes
        ]
        if math.prod(map(len, self.labels)) > _MOST_MERGED:
            raise Undecided
        numbers = [{label: at for at, label in enumerate(own)} for own in self.labels]
        self._places = [
            [np.array([numbers[axis][label] for label in part.labels[axis]]) for axis in self._axes]
            for part in parts
        ]
        self.merged = np.zeros([len(own) for own in self.labels])
        for part, places, sign in zip(parts, self._places, signs, strict=True):
            self.merged[np.ix_(*places)] += sign * part.values

    def by_label(self) -> Placing:
        rows = [{label: at for at, label in enumerate(own)} for own in self.whole.labels]
        return [
            np.array([rows[axis].get(label, _NOWHERE) for label in self.labels[axis]])
            for axis in self._axes
        ]

    def by_position(self) -> Placing:
        placing = self.by_label()
        for places in self._places:
            for into, own, length in zip(placing, places, self.whole.values.shape, strict=True):
                if len(own) <= length:
                    into[own] = np.where(into[own] == _NOWHERE, np.arange(len(own)), into[own])
        return placing

    def fits(self, placing: Placing) -> bool:
        figures = self.merged
        for axis, into in enumerate(placing):
            figures = _gathered(figures, axis, into, self.whole.values.shape[axis])
        is_all = abs(np.abs(figures).sum() - np.abs(self.merged).sum()) <= 100 * self._slack
        return bool(is_all and (np.abs(figures - self.whole.values) <= self._slack).all())

    def _equal_rows(self, axis: int, among: Ints) -> list[list[int]]:
        """Labels of one part that have the same figures, and so could change places."""
        owners = [tuple(at in own[axis] for own in self._places) for at in among]
        alike = defaultdict(list)
        for at, owner in zip(among.tolist(), owners, strict=True):
            alike[owner, self.merged.take(at, axis).tobytes()].append(at)
        return list(alike.values())

    def _fillings(
        self, rows: Floats, groups: list[list[int]], lack: Floats, start: int = 0
    ) -> Iterator[list[int]]:
        """Sets of `rows` that sum to `lack`. Of equal rows, the first are taken first."""
        if lack.max() <= self._slack:
            yield []
            return
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise Undecided
        live = [index for index in range(start, len(groups)) if groups[index]]
        fit = (rows[[groups[index][0] for index in live]] <= lack + self._slack).all(axis=1)
        for index in np.array(live, dtype=int)[fit].tolist():
            row = groups[index].pop(0)
            for rest in self._fillings(rows, groups, lack - rows[row], index):
                yield [row, *rest]
            groups[index].insert(0, row)

    def _packings(
        self, rows: Floats, groups: list[list[int]], lacks: Floats, order: list[int], into: Ints
    ) -> Iterator[Ints]:
        if not order:
            yield into.copy()
            return
        for filling in self._fillings(rows, groups, lacks[order[0]]):
            into[filling] = order[0]
            yield from self._packings(rows, groups, lacks, order[1:], into)

    def by_figures(self, placing: Placing, axes: list[int], done: list[int]) -> Iterator[Placing]:
        """One axis at a time, summed over those that are still to be placed."""
        if not axes:
            yield placing
            return
        (axis, *later), shape = axes, self.whole.values.shape
        figures = self.merged.sum(axis=tuple(later), keepdims=True)
        for other in done:
            figures = _gathered(figures, other, placing[other], shape[other])
        rows = np.moveaxis(figures, axis, 0).reshape(len(self.labels[axis]), -1)
        wanted = self.whole.values.sum(axis=tuple(later), keepdims=True)
        lacks = np.moveaxis(wanted, axis, 0).reshape(shape[axis], -1)
        lacks = lacks - _gathered(rows, 0, placing[axis], shape[axis])
        if lacks.min() < -self._slack:
            return
        free = np.flatnonzero((placing[axis] == _NOWHERE) & rows.any(axis=1))
        if len(free) > _MOST_FREE:
            raise Undecided
        groups = self._equal_rows(axis, free[np.argsort(-rows[free].sum(axis=1), kind="stable")])
        sizes = lacks.sum(axis=1)
        order = [row for row in np.argsort(sizes).tolist() if sizes[row] > self._slack]
        for into in self._packings(rows, groups, lacks, order, placing[axis].copy()):
            placed = [into if other == axis else own for other, own in enumerate(placing)]
            yield from self.by_figures(placed, later, [*done, axis])

    def equations(self, placing: Placing) -> Equations:
        """A line for each cell of the whole. A zero that goes nowhere gets one to itself."""
        cells = [self.whole.cells.ravel()]
        lines, weights = [np.arange(len(cells[0]))], [np.full(len(cells[0]), -1.0)]
        count = len(cells[0])
        for part, places, sign in zip(self.parts, self._places, self.signs, strict=True):
            targets = np.broadcast_arrays(*np.ix_(*map(np.take, placing, places)))
            line = np.ravel_multi_index(tuple(targets), self.whole.cells.shape, mode="clip").ravel()
            astray = (np.min(targets, axis=0) == _NOWHERE).ravel()
            line[astray] = np.arange(count, count := count + int(astray.sum()))
            lines.append(line)
            cells.append(part.cells.ravel())
            weights.append(np.full(len(line), sign))
        return Equations(np.concatenate(lines), np.concatenate(cells), np.concatenate(weights))

    def ties(self, stated: Placing) -> Iterator[Equations]:
        """Equal rows are made to move together, which protects whichever way round they belong."""
        for axis in self._axes:
            for equal in self._equal_rows(axis, np.flatnonzero(stated[axis] == _NOWHERE)):
                for part, places in zip(self.parts, self._places, strict=True):
                    own = np.flatnonzero(np.isin(places[axis], equal))
                    for pair in pairwise(own.tolist()):
                        cells = np.moveaxis(part.cells.take(pair, axis), axis, -1)
                        yield Equations.of_lines(cells.reshape(-1, 2))

    def search(self, stated: Placing) -> Equations | None:
        """Every way that the figures allow, since a reader knows which one is meant."""
        ways = [guess] if self.fits(guess := self.by_position()) else []
        axes = sorted(self._axes, key=lambda axis: int((stated[axis] == _NOWHERE).sum()))
        try:
            for way in islice(self.by_figures(stated, axes, []), _MOST_WAYS):
                ways += [way] * self.fits(way)
        except Undecided:
            if not ways:
                raise
        distinct = {np.concatenate(way).tobytes(): way for way in ways}.values()
        every = [*map(self.equations, distinct), *self.ties(stated)]
        return Equations.joined(every) if ways else None


def by_labels(
    whole: Subtable, parts: Sequence[Subtable], signs: Sequence[float]
) -> Equations | None:
    """Cells with the same labels in one line, whether or not they add up."""
    if any(part.values.ndim != whole.values.ndim for part in parts):
        return None
    aligner = _Aligner(whole, next(_transpositions(whole, parts)), signs)
    return aligner.equations(aligner.by_label())


class _MarginAligner(_Aligner):
    def _equal_rows(self, axis: int, among: Ints) -> list[list[int]]:
        """Labels with equal margins may differ inside, so each is placed on its own."""
        return [[at] for at in among.tolist()]


def groupings(wider: Subtable, narrower: Subtable) -> Iterator[Ints]:
    """The ways in which one margin's figures make another's: for each, the place it goes to."""
    nowhere = [np.full(len(narrower.values), _NOWHERE)]
    ways = _MarginAligner(wider, [narrower], [1.0]).by_figures(nowhere, [0], [])
    return (into for (into,) in islice(ways, _MOST_GROUPINGS))


def by_figures(whole: Subtable, parts: Sequence[Subtable]) -> Equations | None:
    """The sums by which `parts` make `whole`, if they do."""
    if any(part.values.ndim != whole.values.ndim for part in parts):
        return None
    undecided = False
    for transposed in _transpositions(whole, parts):
        aligner = _Aligner(whole, transposed, [1.0] * len(parts))
        if aligner.fits(stated := aligner.by_label()):
            return aligner.equations(stated)
        # Where other labels differ, one such as "Other" may mean something else in each table.
        doubted = [np.full_like(into, _NOWHERE) if _NOWHERE in into else into for into in stated]
        for start in (stated, doubted):
            try:
                if equations := aligner.search(start):
                    return equations
            except Undecided:
                undecided = True
    if undecided:
        raise Undecided
    return None
