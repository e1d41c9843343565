"""Cells of different tables with the same labels, in any order, and the same figure."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from dpplan.display.formatting import counted, listing
from dpplan.stewardship.suppression.equations import Equations
from dpplan.stewardship.suppression.links.relation import (
    Match,
    Relation,
    bits_to_convince,
    surprisal,
)
from dpplan.stewardship.suppression.links.subtables import comparable
from dpplan.stewardship.suppression.links.tables import TableSet
from dpplan.stewardship.suppression.structure.layout import NO_CELL, Layout
from dpplan.support.types import Bools, Floats, Ints

_SMALL = 100  # tables of different people share figures under this by chance


def _label_numbers(layout: Layout) -> Ints:
    """Equal for cells with the same labels. A Total is no label, so it matches a missing axis."""
    numbers: dict[str, int] = {}
    labels = np.zeros((len(layout.values), max(len(table.axes) for table in layout.tables)), int)
    for table in layout.tables:
        places = np.nonzero(table.cells != NO_CELL)
        for index, axis in enumerate(table.axes):
            own = np.array(
                [numbers.setdefault(each, len(numbers) + 1) for each in comparable(axis)]
            )
            own[[axis.total] if axis.total is not None else []] = 0
            labels[table.cells[places], index] = own[places[index]]
    return np.unique(np.sort(labels, axis=1), axis=0, return_inverse=True)[1].ravel()


class CommonCells:
    """With `zeros`, those too: one that is hidden protects nothing if another table prints it."""

    def __init__(self, tables: TableSet, *, zeros: bool) -> None:
        self._tables, layout = tables, tables.layout
        self._cells = layout.printed
        self._table, values = layout.table_of[self._cells], layout.values[self._cells]
        label = _label_numbers(layout)[self._cells]
        self._figure = pd.MultiIndex.from_arrays([label, values]).factorize()[0]
        self._counts, self._is_large = (values > 0) | zeros, values >= _SMALL
        filled, inner = values > 0, ~layout.is_margin[self._cells]

        def agree(among: Bools) -> Bools:
            """In half of the labels that the two share. Two zeros are no evidence."""
            some = among & filled
            ours = self._shared(label, some, among)
            either = ours + ours.T - self._shared(label, some, some)
            return np.asarray(2 * self._shared(self._figure, some, some) >= either)

        # A part of a table has other margins, so they count only where no inner cell is shared.
        self._agree = np.where(self._shared(label, inner, inner), agree(inner), agree(~inner))
        self._other_people = tables.other_people | tables.alike
        self._bits = self._shared(self._figure, surprisal(values) * inner, inner)

    def _shared(self, key: Ints, ours: Bools | Floats, theirs: Bools) -> Floats:
        """For each two tables, the sum of `ours` over the keys that `theirs` has too."""
        shape = len(self._tables), len(self._cells)

        def by_key(weights: Bools | Floats) -> sparse.csr_array:
            used = weights > 0
            return sparse.csr_array((weights[used] * 1.0, (self._table[used], key[used])), shape)

        self._tables.clock.tick()
        return np.asarray((by_key(ours) @ by_key(theirs).T).toarray())

    def _relation(self, first: int, second: int, among: Bools) -> Relation:
        layout = self._tables.layout
        cells = pd.DataFrame({"cell": self._cells, "figure": self._figure})
        ours, theirs = (cells[among & (self._table == each)] for each in (first, second))
        pairs = ours.merge(theirs, on="figure")[["cell_x", "cell_y"]].to_numpy()
        labels = [
            " / ".join(filter(None, own)) for own in layout.labels.iloc[pairs[:, 0]].to_numpy()
        ]
        names = self._tables.names
        said = (
            f"{names[second]} repeats the labels and value of {counted(len(pairs), 'cell')} of "
            f"{names[first]} ({listing(labels, 3)})"
        )
        return Relation(said, Equations.of_lines(pairs))

    def _matches(self, chosen: Bools, among: Bools) -> Iterator[Match]:
        tables = self._tables
        chosen = chosen & ~tables.tied & ~tables.siblings
        if not chosen.any():
            return
        convincing = self._agree & (self._bits >= bits_to_convince(len(tables) ** 2))
        sharing = np.triu(chosen & (self._shared(self._figure, among, among) > 0))
        for first, second in np.argwhere(sharing).tolist():
            yield Match(convincing[first, second], partial(self._relation, first, second, among))

    def in_tables_that_agree(self) -> Iterator[Match]:
        return self._matches(self._agree, self._counts)

    def in_tables_that_differ(self) -> Iterator[Match]:
        return self._matches(~self._agree & ~self._other_people, self._counts)

    def large_in_other_tables(self) -> Iterator[Match]:
        return self._matches(~self._agree & self._other_people, self._is_large)
