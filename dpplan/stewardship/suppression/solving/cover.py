"""Safe patterns that are built one move at a time, and then thinned."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from dpplan.stewardship.suppression.solving.audit import SLACK
from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.moves import Moves
from dpplan.stewardship.suppression.solving.problem import DOWN, UP, Move, Problem, Requirement
from dpplan.support.types import Bools, Floats, Ints

# From this many cells, it pays to look among the hidden ones first, in a smaller programme.
_LARGE = 1_000
_STALE = 1.03  # that programme is built again when the hidden cells have grown by this factor


@dataclass(frozen=True, eq=False)
class Cover:
    """Hidden cells, and for each need a move among them that meets it."""

    hidden: Bools
    moves: dict[Requirement, Move]


def _met_by(problem: Problem, move: Move) -> dict[Requirement, Move]:
    """Every need that the move meets, as it is or reversed."""
    cells, amounts = move.cells, move.amounts
    ways = [move]
    if (amounts <= problem.room[cells]).all():
        ways.append(Move(cells, -amounts))
    share = 1 if problem.is_whole else 1 - SLACK
    return {
        Requirement(cell, sign): way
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

    def find(self, need: Requirement) -> Move | None:
        move = self._moves.cheapest(Requirement(self._place(need.cell), need.sign), prove=False)
        return move and Move(self.cells[move.cells], move.amounts)


class Builder:
    """Meets one need after another, and each move may use the cells that are hidden by then."""

    def __init__(self, problem: Problem, allowed: Bools, costs: Floats, clock: Clock) -> None:
        self._problem, self._clock = problem, clock
        self.cover = Cover(problem.forced, {})
        self._anywhere = Moves(problem, allowed, np.where(problem.forced, 0, costs), clock)
        self._nearby: _AmongHidden | None = None

    def is_met(self, need: Requirement) -> bool:
        return need in self.cover.moves or not self._problem.size(need)

    def find(self, need: Requirement, *, prove: bool = True) -> Move | None:
        problem, hidden, nearby = self._problem, self.cover.hidden, self._nearby
        if len(problem) >= _LARGE and (not nearby or hidden.sum() > _STALE * len(nearby.cells)):
            nearby = self._nearby = _AmongHidden(problem, hidden, self._clock)
        return (nearby and nearby.find(need)) or self._anywhere.cheapest(need, prove=prove)

    def use(self, move: Move) -> None:
        self._anywhere.update(move.cells[~self.cover.hidden[move.cells]])
        self.cover.hidden[move.cells] = True
        for met, way in _met_by(self._problem, move).items():
            self.cover.moves.setdefault(met, way)


def cover(problem: Problem, allowed: Bools, costs: Floats, clock: Clock) -> Cover | None:
    """The cheapest move for each need in turn. None if one provably has none."""
    builder = Builder(problem, allowed, costs, clock)
    for need in problem.needs:
        if not builder.is_met(need):
            if (move := builder.find(need)) is None:
                return None
            builder.use(move)
    return builder.cover


def thin(problem: Problem, costs: Floats, safe: Cover, clock: Clock) -> None:
    """Publishes the cells that `safe` can spare, the dearest first. It is safe at every tick."""
    spare: Ints = np.flatnonzero(safe.hidden & ~problem.forced)
    if not len(spare):
        return
    clock.tick()
    inside, users = (
        _AmongHidden(problem, safe.hidden, clock),
        defaultdict[int, set[Requirement]](set),
    )

    @cache
    def spare_in(move: Move) -> list[int]:
        return [*move.cells[~forced[move.cells]].tolist()]

    def assign(need: Requirement, move: Move) -> None:
        for cell in spare_in(safe.moves[need]):
            users[cell].discard(need)
        for cell in spare_in(move):
            users[cell].add(need)
        safe.moves[need] = move

    forced, turn = problem.forced, {need: index for index, need in enumerate(safe.moves)}
    for need, move in safe.moves.items():
        assign(need, move)
    for cell in spare[np.argsort(-costs[spare], kind="stable")].tolist():
        inside.allow(cell, False)
        # A need in the cell's own row or column is the likeliest to fail, so it goes first.
        near = set(problem.sums[problem.terms_of(np.array([cell]))[1]].indices.tolist())
        for need in sorted(users[cell], key=lambda need: (need.cell not in near, turn[need])):
            if need not in users[cell]:
                continue
            if (other := inside.find(need)) is None:
                break
            for met, way in _met_by(problem, other).items():
                if met in users[cell]:
                    assign(met, way)
        if users[cell]:
            inside.allow(cell, True)
        else:
            safe.hidden[cell] = False
