"""What a reader can work out about each sensitive cell.

Safety rests on arithmetic, not on the solver: a value counts as possible only when a move that
reaches it has been checked against every sum and bound.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.problem import DOWN, UP, Move, Need, Problem
from dpplan.stewardship.suppression.solving.programme import Programme, SolverFailure
from dpplan.types import Bools, Floats

# Rounding error in figures that aren't whole, as a share of the figures involved.
SLACK = 1e-7
_PRIMAL_SIMPLEX = 4  # a new objective leaves the last point feasible


def checked_move(problem: Problem, change: Floats) -> Move | None:
    """The solver's change to every cell, without its rounding error, if it is a move."""
    if problem.is_whole:
        change, slack = change.round(), 0.0
    else:
        change, slack = change * (np.abs(change) > 1e-11 * np.abs(change).max()), SLACK
    imbalance = np.abs(problem.sums @ change)
    allowed = slack * (abs(problem.sums) @ np.abs(change)) if slack else 0
    if not ((imbalance <= allowed).all() and (change >= -problem.room * (1 + slack)).all()):
        return None
    cells = np.flatnonzero(change)
    return Move(cells, change[cells])


@dataclass(frozen=True, eq=False)
class Audit:
    """How far each cell is shown to rise and to fall, and whether it is proven to stop there."""

    reach: dict[int, Floats]  # by sign
    settled: dict[int, Bools]

    @classmethod
    def of_nothing(cls, cells: int) -> "Audit":
        signs = UP, DOWN
        return cls(
            {sign: np.zeros(cells) for sign in signs},
            {sign: np.zeros(cells, dtype=bool) for sign in signs},
        )

    def record(self, move: Move) -> None:
        for sign, reach in self.reach.items():
            reach[move.cells] = np.maximum(reach[move.cells], sign * move.amounts)

    def exposed(self, problem: Problem) -> Bools:
        share = np.where(problem.whole, 1, 1 - SLACK)
        return (self.reach[UP] < problem.up * share) | (self.reach[DOWN] < problem.down * share)


def audit(problem: Problem, hidden: Bools, moves: Iterable[Move]) -> Audit:
    """What `moves` show. One that touches a published cell or breaks a sum shows nothing."""
    report = Audit.of_nothing(len(problem))
    for move in {id(move): move for move in moves}.values():
        change = np.zeros(len(problem))
        change[move.cells] = move.amounts
        if hidden[move.cells].all() and (checked := checked_move(problem, change)):
            report.record(checked)
    return report


class Reader:
    """Pushes cells as far as they go, in a problem whose cells are all hidden."""

    def __init__(self, problem: Problem, report: Audit, clock: Clock) -> None:
        self._problem, self.report, self._clock = problem, report, clock
        self._linear = self._programme()
        self._linear.set_options(simplex_strategy=_PRIMAL_SIMPLEX)

    def _programme(self) -> Programme:
        room = self._problem.room
        programme = Programme(-room, np.full(len(room), np.inf), self._clock)
        programme.add_rows(self._problem.sums, 0, 0)
        return programme

    def push(self, need: Need, *, whole: bool = False) -> bool:
        """Whether the cell's reach is now settled. In whole numbers it can be shorter."""
        (cell, sign), problem = need, self._problem
        reach, settled = self.report.reach[sign], self.report.settled[sign]
        if sign == DOWN and reach[cell] >= problem.room[cell]:
            settled[cell] = True
        if settled[cell]:
            return True
        programme = self._programme() if whole else self._linear
        if whole:
            programme.make_whole()
            programme.set_options(mip_rel_gap=0.0)
        programme.set_costs(np.array([-float(sign)]), np.array([cell]))
        try:
            change = programme.minimise()
            endless = programme.unbounded
        finally:
            programme.set_costs(np.zeros(1), np.array([cell]))
        if change is None:
            if not endless:
                raise SolverFailure("it found no table that fits, though the real one does")
            reach[cell] = furthest = np.inf
        else:
            if move := checked_move(problem, change):
                self.report.record(move)
            furthest = sign * change[cell]
            furthest = np.floor(furthest + 1e-6) if problem.is_whole else furthest * (1 - SLACK)
        settled[cell] = reach[cell] >= furthest
        return bool(settled[cell])

    def furthest(self, need: Need) -> float:
        if not (self.push(need) or (self._problem.is_whole and self.push(need, whole=True))):
            raise SolverFailure("its answer doesn't keep the sums")
        return float(self.report.reach[need.sign][need.cell])

    def push_all(self, *, whole: bool) -> None:
        """A range that the solver fails on stays unsettled, and as wide as has been shown."""
        for sign in (UP, DOWN):
            for cell in np.flatnonzero(self._problem.sensitive).tolist():
                with suppress(SolverFailure):
                    self.push(Need(cell, sign), whole=whole)
