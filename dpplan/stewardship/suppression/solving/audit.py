"""What a reader can work out about each sensitive cell.

Safety rests on arithmetic, not on the solver: a value counts as possible only when a move that
reaches it has been checked against every sum and bound.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.problem import DOWN, UP, Move, Problem, ProtectionLevel
from dpplan.stewardship.suppression.solving.programme import Programme, SolverFailure
from dpplan.support.types import Bools, Floats

# Rounding error in figures that aren't whole, as a share of the figures involved.
SLACK = 1e-7
_PRIMAL_SIMPLEX = 4  # a new objective leaves the last point feasible


def as_move(problem: Problem, change: Floats) -> Move:
    """The solver's change to every cell, without its rounding error."""
    if problem.is_whole:
        change = change.round()
    cells = np.flatnonzero(np.abs(change) > (not problem.is_whole) * 1e-11 * np.abs(change).max())
    return Move(cells, change[cells])


def _are_moves(problem: Problem, moves: Sequence[Move]) -> Bools:
    """Which keep every sum and bound. In whole numbers they must do so exactly."""
    cells = np.concatenate([move.cells for move in moves])
    amounts = np.concatenate([move.amounts for move in moves])
    which = np.repeat(np.arange(len(moves)), [len(move.cells) for move in moves])
    slack = 0.0 if problem.is_whole else SLACK
    is_wrong = amounts < -problem.room[cells] * (1 + slack)
    if problem.is_whole:
        is_wrong |= amounts % 1 != 0
    entry, line, weight = problem.terms_of(cells)
    terms = weight * amounts[entry]
    keys, place = np.unique(which[entry] * problem.sums.shape[0] + line, return_inverse=True)
    is_off = np.abs(np.bincount(place, terms)) > slack * np.bincount(place, np.abs(terms))
    faulty = np.append(which[is_wrong], keys[is_off] // max(problem.sums.shape[0], 1))
    return np.asarray(np.bincount(faulty, minlength=len(moves)) == 0)


def is_valid(problem: Problem, move: Move) -> bool:
    return bool(_are_moves(problem, [move])[0])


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

    @property
    def is_settled(self) -> Bools:
        return self.settled[UP] & self.settled[DOWN]

    def exposed(self, problem: Problem) -> Bools:
        share = np.where(problem.whole, 1, 1 - SLACK)
        return (self.reach[UP] < problem.up * share) | (self.reach[DOWN] < problem.down * share)


def audit(problem: Problem, hidden: Bools, moves: Iterable[Move]) -> Audit:
    """What `moves` show. One that touches a published cell or breaks a sum shows nothing."""
    report = Audit.of_nothing(len(problem))
    distinct = [*dict.fromkeys(moves)]
    for move, is_move in zip(distinct, _are_moves(problem, distinct), strict=True):
        if is_move and hidden[move.cells].all():
            report.record(move)
    return report


class Attacker:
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

    def push(self, level: ProtectionLevel, *, whole: bool = False) -> bool:
        """Whether the cell's reach is now settled. In whole numbers it can be shorter."""
        (cell, sign), problem = level, self._problem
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
            if is_valid(problem, move := as_move(problem, change)):
                self.report.record(move)
            furthest = sign * change[cell]
            furthest = np.floor(furthest + 1e-6) if problem.is_whole else furthest * (1 - SLACK)
        settled[cell] = reach[cell] >= furthest
        return bool(settled[cell])

    def furthest(self, level: ProtectionLevel) -> float:
        if not (self.push(level) or (self._problem.is_whole and self.push(level, whole=True))):
            raise SolverFailure("its answer doesn't keep the sums")
        return float(self.report.reach[level.sign][level.cell])

    def push_all(self, *, whole: bool) -> None:
        """A range that the solver fails on stays unsettled, and as wide as has been shown."""
        for cell in np.flatnonzero(self._problem.sensitive).tolist():
            for sign in (UP, DOWN):
                with suppress(SolverFailure):
                    self.push(ProtectionLevel(cell, sign), whole=whole)
