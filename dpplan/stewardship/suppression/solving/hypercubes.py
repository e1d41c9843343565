"""The hypercube method: a rectangle of cells, or its like in more dimensions, needs no solver.

Along one axis, a label rises and another falls, or else it rises with all its totals. The product
of one such change for each axis keeps every sum of the table.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from dpplan.stewardship.suppression.solving.audit import is_valid
from dpplan.stewardship.suppression.solving.problem import Move, Problem, ProtectionLevel
from dpplan.support.types import Floats, Ints

_MOST_CUBES = 4_000  # that are priced for one protection level
_BARRED = 1e100  # not infinity, which is multiplied by 0


@dataclass(frozen=True, eq=False)
class CellGrid:
    """A table's cells, with -1 for one that can't move."""

    cells: Ints
    # For each axis, a row for each label with no parts: that label and its totals, padded with -1.
    chains: list[Ints]

    def renumbered(self, numbers: Ints) -> "CellGrid":
        return replace(self, cells=np.where(self.cells < 0, -1, numbers[self.cells]))


def _changes(chains: Ints, own: int, others: Ints) -> tuple[Ints, Floats]:
    """The labels involved, and one row a change. The last has the totals rise too."""
    labels, places = np.unique(chains[np.append(others, own)], return_inverse=True)
    rises = np.zeros((len(others) + 1, len(labels)))
    rises[np.arange(len(rises))[:, None], places] = 1
    changes = np.vstack([rises[-1] - rises[:-1], rises[-1]])
    return labels[labels >= 0], changes[:, labels >= 0]


class Hypercubes:
    def __init__(self, problem: Problem, grids: list[CellGrid], costs: Floats) -> None:
        self._problem = problem
        # One more entry, for the cells that can't move.
        self._costs = np.append(np.where(problem.hideable, costs + 1e-9, _BARRED), _BARRED)
        self._room = np.append(problem.room, 0)
        self._places = defaultdict(list)
        for grid in grids:
            for place in np.argwhere(np.append(problem.sensitive, False)[grid.cells]).tolist():
                self._places[int(grid.cells[*place])].append((grid, place))

    def hide(self, cells: Ints) -> None:
        self._costs[cells] = 0

    def _prices(self, cells: Ints, size: float) -> tuple[Floats, Floats]:
        """Of a rise, and of a fall."""
        costs = self._costs[cells]
        return costs, np.where(self._room[cells] >= size, costs, _BARRED)

    def _cheapest(
        self, grid: CellGrid, place: list[int], level: ProtectionLevel
    ) -> tuple[float, Move]:
        size, axes = self._problem.size(level), range(len(place))
        is_under = [(grid.chains[axis] == place[axis]).any(axis=1) for axis in axes]
        under = [np.flatnonzero(own) for own in is_under]
        # A total moves with the roomiest inner cell beneath it.
        inner = grid.cells[np.ix_(*(grid.chains[axis][under[axis], 0] for axis in axes))]
        start = np.unravel_index((self._room[inner] + (inner >= 0)).argmax(), inner.shape)
        own = [int(under[axis][start[axis]]) for axis in axes]
        corner = [grid.chains[axis][own[axis], 0] for axis in axes]
        labels, changes = [], []
        for axis, chains in enumerate(grid.chains):
            others = np.flatnonzero(~is_under[axis])
            line = grid.cells[*corner[:axis], chains[others, 0], *corner[axis + 1 :]]
            likeliest = self._prices(line, size)[level.sign > 0].argsort(kind="stable")
            likeliest = likeliest[: int(_MOST_CUBES ** (1 / len(place)))]
            found = _changes(chains, own[axis], others[likeliest])
            labels.append(found[0])
            changes.append(found[1])
        cells = grid.cells[np.ix_(*labels)]
        same, opposite = self._prices(cells, size)[:: level.sign]
        # Prices every hypercube at once. `same` is the cost if the change so far is taken as it is,
        # and `opposite` if reversed. A label that falls swaps the two.
        for change in changes:  # each product takes the first axis away, and puts its changes last
            rising, falling = (np.maximum(sign * change.T, 0) for sign in (1, -1))
            same, opposite = (each.reshape(len(rising), -1).T for each in (same, opposite))
            same, opposite = same @ rising + opposite @ falling, opposite @ rising + same @ falling
        best = np.unravel_index(same.argmin(), [len(change) for change in changes])
        signs = reduce(np.multiply.outer, (row[at] for row, at in zip(changes, best, strict=True)))
        moved, first = np.unique(cells[signs != 0], return_index=True)
        return float(same.min()), Move(moved, signs[signs != 0][first] * size * level.sign)

    def cheapest(self, level: ProtectionLevel) -> Move | None:
        """None if no hypercube is allowed, or if each breaks a link to another table."""
        for grid, place in self._places[level.cell]:
            cost, move = self._cheapest(grid, place, level)
            if cost < _BARRED and is_valid(self._problem, move):
                return move
        return None
