"""Tables as a system of sums, which is all that the search and the audit see.

A move is a change to hidden cells that keeps every sum, so that a reader can't rule it out. A
pattern is safe when each sensitive cell has a move that is far enough up, and one far enough down.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dpplan.support.types import Bools, Floats, Ints

UP, DOWN = 1, -1
_DEEPEST_SUM = 30  # passes, each of which carries the room one level of totals up


class ProtectionLevel(NamedTuple):
    """A sensitive cell's upper or lower level: how far it must be able to move one way."""

    cell: int
    sign: int


@dataclass(frozen=True, eq=False)
class Move:
    cells: Ints
    amounts: Floats


@dataclass(frozen=True, eq=False)
class Problem:
    """One entry a cell; a cell that tables share counts once. `sums @ move` is 0 for any move."""

    sums: sparse.csr_array
    room: Floats  # how far the cell can fall before a reader knows better
    up: Floats  # how far above its value must stay possible; 0 where the cell isn't sensitive
    down: Floats
    hideable: Bools
    unpublished: Bools  # a figure that a sum involves, and no table prints
    whole: Bools  # the reader knows that it is a whole number

    def __len__(self) -> int:
        return len(self.room)

    @cached_property
    def sensitive(self) -> Bools:
        return self.up > 0

    @property
    def forced(self) -> Bools:
        """Hidden in every pattern."""
        return self.sensitive | self.unpublished

    @cached_property
    def is_whole(self) -> bool:
        return bool(self.whole.all())

    def size(self, level: ProtectionLevel) -> float:
        return float((self.up if level.sign == UP else self.down)[level.cell])

    @cached_property
    def levels(self) -> list[ProtectionLevel]:
        """The largest first, since its move often meets smaller ones too."""
        every = [
            ProtectionLevel(cell, sign)
            for sign, sizes in ((UP, self.up), (DOWN, self.down))
            for cell in np.flatnonzero(sizes).tolist()
        ]
        return sorted(every, key=lambda level: -self.size(level))

    def among(self, cells: Ints) -> "Problem":
        """The same problem with all other cells published."""
        sums = sparse.csr_array(self._by_cell[:, cells])
        figures = (getattr(self, field.name)[cells] for field in fields(self)[1:])
        return Problem(sums[np.flatnonzero(np.diff(sums.indptr))], *figures)

    @cached_property
    def _by_cell(self) -> sparse.csc_array:
        return self.sums.tocsc()

    def terms_of(self, cells: Ints) -> tuple[Ints, Ints, Floats]:
        """For each term that these cells have in a sum: which of them, the sum, and the weight."""
        starts = self._by_cell.indptr[cells]
        counts = self._by_cell.indptr[cells + 1] - starts
        which = np.repeat(np.arange(len(cells)), counts)
        # Read straight from the CSC arrays: each cell's run of terms, end to end.
        places = np.arange(len(which)) + (starts + counts - counts.cumsum())[which]
        return which, self._by_cell.indices[places], self._by_cell.data[places]

    def linked_groups(self, among: Bools) -> list[Ints]:
        """Those of the cells that sums tie to a sensitive one, in groups that share no sum."""
        cells = np.flatnonzero(among)
        group = groups_of(self.sums[:, cells])
        return [cells[group == each] for each in np.unique(group[self.sensitive[cells]])]


def groups_of(sums: sparse.csr_array) -> Ints:
    """For each cell, a number that it shares with every cell that sums tie it to."""
    graph = sparse.block_array([[None, sums.T], [sums, None]])
    groups: Ints = connected_components(graph, directed=False)[1][: sums.shape[1]]
    return groups


def room_of_totals(sums: sparse.csr_array, room: Floats) -> Floats:
    """A total falls no further than its parts: one of three counts above 0 is at least 3."""
    sums = sums[sums.minimum(0).sum(axis=1) == -1]
    lines, totals = (sums < 0).nonzero()
    parts = sums.maximum(0)
    for _ in range(_DEEPEST_SUM):
        before, room = room, room.copy()
        np.minimum.at(room, totals, (parts @ before)[lines])
        if np.array_equal(room, before):
            break
    return room
