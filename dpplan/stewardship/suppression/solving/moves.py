"""The cheapest move that meets a protection level."""

import math

import numpy as np
from scipy import sparse

from dpplan.stewardship.suppression.solving.audit import SLACK, as_move, is_valid
from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.problem import UP, Move, Problem, ProtectionLevel
from dpplan.stewardship.suppression.solving.programme import Programme, SolverFailure
from dpplan.support.types import Bools, Floats, Ints

# Even a hidden cell costs this much, which keeps moves short. A typical cell costs 1.
_LEAST_COST = 1e-4
_DEEPEST_DIVE = 40  # fractions to round, before a dive gives up
_MULTIPLES = 1, 2, 3, 4, 6  # which clear halves, thirds, quarters and sixths


class MoveFinder:
    """A linear programme with each cell's rise and fall apart, so that both can carry a cost."""

    def __init__(self, problem: Problem, allowed: Bools, costs: Floats, clock: Clock) -> None:
        self._problem, self._clock = problem, clock
        self._allowed, self._costs = allowed.copy(), costs.copy()
        self._sums = sparse.hstack([problem.sums, -problem.sums], format="csr")
        nothing = np.zeros(2 * len(problem))
        self._programme = Programme(nothing, nothing, clock)
        self._programme.add_rows(self._sums, 0, 0)
        # HiGHS's tolerances are absolute, so moves are in a unit near the level's size.
        self._unit = math.nan

    def _columns(self, cells: Ints) -> Ints:
        return np.concatenate([cells, cells + len(self._problem)])

    def _most(self, cells: Ints) -> Floats:
        allowed = self._allowed[cells]
        return np.concatenate([np.where(allowed, np.inf, 0), self._problem.room[cells] * allowed])

    def _prices(self, cells: Ints) -> Floats:
        costs, room = self._costs[cells], self._problem.room[cells] / self._unit
        # A small cell carries only part of a fall, but its whole cost is paid.
        return np.concatenate([costs, costs / np.clip(room, 1e-3, 1)]) + _LEAST_COST

    def _restore(self, cells: Ints) -> None:
        columns = self._columns(cells)
        self._programme.set_bounds(np.zeros(len(columns)), self._most(cells) / self._unit, columns)
        self._programme.set_costs(self._prices(cells), columns)

    def update(self, cells: Ints, *, allowed: bool = True) -> None:
        """From now on these cells cost nothing, or else may not be used."""
        self._allowed[cells], self._costs[cells] = allowed, 0
        if len(cells) and not math.isnan(self._unit):
            self._restore(cells)

    def _move(self, parts: Floats, level: ProtectionLevel) -> Move | None:
        """A multiple of a move in halves or thirds is whole, and may still fit."""
        problem, change = self._problem, np.subtract(*parts.reshape(2, -1))
        for multiple in _MULTIPLES if problem.is_whole else [1]:
            scaled = change * multiple
            if problem.is_whole and np.abs(scaled - scaled.round()).max() > 0.01:
                continue
            reach = level.sign * scaled[level.cell]
            reach = reach.round() if problem.is_whole else reach / (1 - SLACK / 2)
            if reach >= problem.size(level) and is_valid(problem, move := as_move(problem, scaled)):
                return move
        return None

    def _fix(self, column: int, amount: float) -> None:
        bound = np.array([amount]) / self._unit
        self._programme.set_bounds(bound, bound, np.array([column]))

    def _solve(self) -> Floats | None:
        parts = self._programme.minimise()
        return None if parts is None else parts * self._unit

    def _dive(self, parts: Floats | None, level: ProtectionLevel, touched: set[int]) -> Move | None:
        """Rounds one fraction after another, until the move is whole or there is none."""
        cells = len(self._problem)
        for _ in range(_DEEPEST_DIVE):
            if parts is None:
                break
            if (move := self._move(parts, level)) or not self._problem.is_whole:
                return move
            fractions = np.where(np.abs(parts - parts.round()) > 1e-6, parts % 1, np.inf)
            column = int(fractions.argmin())
            touched.add(column % cells)
            below = math.floor(parts[column])
            self._fix(column, below)
            if (parts := self._solve()) is None:
                self._fix(column, below + 1)
                self._fix((column + cells) % (2 * cells), 0)
                parts = self._solve()
        return None

    def _in_whole_numbers(self, level: ProtectionLevel) -> Move | None:
        every = np.arange(len(self._problem))
        upper = self._most(every).reshape(2, -1)
        lower, side = np.zeros_like(upper), int(level.sign != UP)
        lower[side, level.cell] = self._problem.size(level)
        upper[1 - side, level.cell] = 0
        programme = Programme(lower.ravel(), upper.ravel(), self._clock)
        programme.add_rows(self._sums, 0, 0)
        programme.set_costs(self._prices(every))
        programme.make_whole()
        programme.set_options(mip_rel_gap=0.9)  # nearly any such move will do
        if (parts := programme.minimise()) is None:
            return None
        if move := self._move(parts, level):
            return move
        raise SolverFailure("its answer doesn't keep the sums")

    def cheapest(self, level: ProtectionLevel, *, prove: bool = True) -> Move | None:
        """None means that there is no move, or without `prove` that none was found quickly."""
        size, cells = self._problem.size(level), len(self._problem)
        if (unit := 2.0 ** math.ceil(math.log2(size))) != self._unit:
            self._unit = unit
            self._restore(np.arange(cells))
        touched = {level.cell}
        rise, fall = (size, 0.0) if level.sign == UP else (0.0, size)
        try:
            self._fix(level.cell, rise)
            self._fix(level.cell + cells, fall)
            parts = self._solve()
            move = self._dive(parts, level, touched)
        finally:
            self._restore(np.array(sorted(touched)))
        if move or parts is None or not prove:
            return move
        if not self._problem.is_whole:
            raise SolverFailure("its answer doesn't keep the sums")
        return self._in_whole_numbers(level)
