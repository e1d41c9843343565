"""Safe patterns that are built one move at a time, and then thinned."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpplan.progress import silent
from dpplan.stewardship.suppression.solving.audit import SLACK
from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.moves import Moves
from dpplan.stewardship.suppression.solving.problem import DOWN, UP, Move, Need, Problem
from dpplan.types import Bools, Floats, Ints, Progress

# From this many cells, it pays to look among the hidden ones first, in a smaller programme.
_LARGE = 1_000
_STALE = 1.03  # that programme is built again when the hidden cells have grown by this factor


@dataclass(frozen=True, eq=False)
class Cover:
    """Hidden cells, and for each need a move among them that meets it."""

    hidden: Bools
    moves: dict[Need, Move]


def _met_by(problem: Problem, move: Move) -> dict[Need, Move]:
    """Every need that the move meets, as it is or reversed."""
    cells, amounts = move
    ways = [move]
    if (amounts <= problem.room[cells]).all():
        ways.append(Move(cells, -amounts))
    share = 1 if problem.is_whole else 1 - SLACK
    return {
        Need(cell, sign): way
        for way in ways
        for sign, sizes in ((UP, problem.up[cells]), (DOWN, problem.down[cells]))
        for cell in cells[(sizes > 0) & (sign * way.amounts >= sizes * share)].tolist()
    }


class _AmongHidden:
    """Moves that hide nothing more."""

    def __init__(self, problem: Problem, hidden: Bools, clock: Clock) -> None:
        self.cells = np.flatnonzero(hidden)
        part, count = problem.among(self.cells), len(self.cells)
        self._moves = Moves(part, np.ones(count, dtype=bool), np.zeros(count), clock)

    def _place(self, cell: int) -> int:
        return int(np.searchsorted(self.cells, cell))

    def allow(self, cell: int, allowed: bool) -> None:
        self._moves.update(np.array([self._place(cell)]), allowed=allowed)

    def find(self, need: Need) -> Move | None:
        move = self._moves.cheapest(Need(self._place(need.cell), need.sign), prove=False)
        return move and Move(self.cells[move.cells], move.amounts)


def cover(
    problem: Problem,
    costs: Floats,
    clock: Clock,
    *,
    allowed: Bools | None = None,
    eased: Callable[[Need], bool] = lambda need: False,
    progress: Progress = silent,
) -> Cover | Need:
    """The cheapest move for each need in turn, or else a need that provably has none.

    `eased` may lower such a need in `problem`, and says whether it did.
    """
    hidden, found = problem.forced, dict[Need, Move]()
    allowed = problem.hideable if allowed is None else allowed
    anywhere = Moves(problem, allowed, np.where(hidden, 0, costs), clock)
    nearby: _AmongHidden | None = None
    for done, need in enumerate(problem.needs):
        progress(done / len(problem.needs))
        while need not in found and problem.size(need):
            if len(problem) >= _LARGE and (not nearby or hidden.sum() > _STALE * len(nearby.cells)):
                nearby = _AmongHidden(problem, hidden, clock)
            if move := (nearby and nearby.find(need)) or anywhere.cheapest(need):
                anywhere.update(move.cells[~hidden[move.cells]])
                hidden[move.cells] = True
                for met, way in (_met_by(problem, move) | {need: move}).items():
                    found.setdefault(met, way)
            elif not eased(need):
                return need
    return Cover(hidden, found)


def thin(problem: Problem, costs: Floats, safe: Cover, clock: Clock) -> None:
    """Publishes the cells that `safe` can spare, the dearest first. It is safe at every tick."""
    spare: Ints = np.flatnonzero(safe.hidden & ~problem.forced)
    if not len(spare):
        return
    clock.tick()
    inside, users = _AmongHidden(problem, safe.hidden, clock), defaultdict[int, set[Need]](set)

    def assign(need: Need, move: Move) -> None:
        for cell in safe.moves[need].cells.tolist():
            users[cell].discard(need)
        for cell in move.cells.tolist():
            users[cell].add(need)
        safe.moves[need] = move

    for need, move in safe.moves.items():
        assign(need, move)
    for cell in spare[np.argsort(-costs[spare], kind="stable")].tolist():
        inside.allow(cell, False)
        while users[cell] and (other := inside.find(need := min(users[cell]))):
            for met, way in (_met_by(problem, other) | {need: other}).items():
                if met in users[cell]:
                    assign(met, way)
        if users[cell]:
            inside.allow(cell, True)
        else:
            safe.hidden[cell] = False
