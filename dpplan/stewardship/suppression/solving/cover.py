"""Safe patterns that are built one move at a time, and then pruned."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from dpplan.stewardship.suppression.solving.audit import SLACK
from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.moves import MoveFinder
from dpplan.stewardship.suppression.solving.problem import DOWN, UP, Move, Problem, ProtectionLevel
from dpplan.support.types import Bools, Floats, Ints

# From this many cells, it pays to look among the hidden ones first, in a smaller programme.
_LARGE = 1_000
_STALE = 1.03  # that programme is built again when the hidden cells have grown by this factor


@dataclass(frozen=True, eq=False)
class Cover:
    """Hidden cells, and for each protection level a move among them that meets it."""

    hidden: Bools
    moves: dict[ProtectionLevel, Move]


def _met_by(problem: Problem, move: Move) -> dict[ProtectionLevel, Move]:
    """Every protection level that the move meets, as it is or reversed."""
    cells, amounts = move.cells, move.amounts
    ways = [move]
    if (amounts <= problem.room[cells]).all():
        ways.append(Move(cells, -amounts))
    share = 1 if problem.is_whole else 1 - SLACK
    return {
        ProtectionLevel(cell, sign): way
        for way in ways
        for sign, sizes in ((UP, problem.up[cells]), (DOWN, problem.down[cells]))
        for cell in cells[(sizes > 0) & (sign * way.amounts >= sizes * share)].tolist()
    }


class _AmongHidden:
    """Moves that hide nothing more."""

    def __init__(self, problem: Problem, hidden: Bools, clock: Clock) -> None:
        self.cells = np.flatnonzero(hidden)
        part, count = problem.among(self.cells), len(self.cells)
        self._moves = MoveFinder(part, np.ones(count, dtype=bool), np.zeros(count), clock)

    def _place(self, cell: int) -> int:
        return int(np.searchsorted(self.cells, cell))

    def allow(self, cell: int, allowed: bool) -> None:
        self._moves.update(np.array([self._place(cell)]), allowed=allowed)

    def find(self, level: ProtectionLevel) -> Move | None:
        move = self._moves.cheapest(
            ProtectionLevel(self._place(level.cell), level.sign), prove=False
        )
        return move and Move(self.cells[move.cells], move.amounts)


class CoverBuilder:
    """Meets the levels in turn, and each move may use the cells that are hidden by then."""

    def __init__(self, problem: Problem, allowed: Bools, costs: Floats, clock: Clock) -> None:
        self._problem, self._clock = problem, clock
        self.cover = Cover(problem.forced, {})
        self._anywhere = MoveFinder(problem, allowed, np.where(problem.forced, 0, costs), clock)
        self._nearby: _AmongHidden | None = None

    def is_met(self, level: ProtectionLevel) -> bool:
        return level in self.cover.moves or not self._problem.size(level)

    def find(self, level: ProtectionLevel, *, prove: bool = True) -> Move | None:
        problem, hidden, nearby = self._problem, self.cover.hidden, self._nearby
        if len(problem) >= _LARGE and (not nearby or hidden.sum() > _STALE * len(nearby.cells)):
            nearby = self._nearby = _AmongHidden(problem, hidden, self._clock)
        return (nearby and nearby.find(level)) or self._anywhere.cheapest(level, prove=prove)

    def use(self, move: Move) -> None:
        self._anywhere.update(move.cells[~self.cover.hidden[move.cells]])
        self.cover.hidden[move.cells] = True
        for met, way in _met_by(self._problem, move).items():
            self.cover.moves.setdefault(met, way)


def cover(problem: Problem, allowed: Bools, costs: Floats, clock: Clock) -> Cover | None:
    """The cheapest move for each protection level in turn. None if one provably has none."""
    builder = CoverBuilder(problem, allowed, costs, clock)
    for level in problem.levels:
        if not builder.is_met(level):
            if (move := builder.find(level)) is None:
                return None
            builder.use(move)
    return builder.cover


def prune(problem: Problem, costs: Floats, safe: Cover, clock: Clock) -> None:
    """Publishes the cells that `safe` can spare, the dearest first. It is safe at every tick."""
    spare: Ints = np.flatnonzero(safe.hidden & ~problem.forced)
    if not len(spare):
        return
    clock.tick()
    inside, forced = _AmongHidden(problem, safe.hidden, clock), problem.forced
    users: dict[int, set[ProtectionLevel]] = defaultdict(set)  # of each cell, through their moves

    @cache
    def spare_in(move: Move) -> list[int]:
        return [*move.cells[~forced[move.cells]].tolist()]

    def assign(level: ProtectionLevel, move: Move) -> None:
        for cell in spare_in(safe.moves[level]):
            users[cell].discard(level)
        for cell in spare_in(move):
            users[cell].add(level)
        safe.moves[level] = move

    turn = {level: index for index, level in enumerate(safe.moves)}
    for level, move in safe.moves.items():
        assign(level, move)
    for cell in spare[np.argsort(-costs[spare], kind="stable")].tolist():
        inside.allow(cell, False)
        # Levels in the cell's own row or column are likeliest to fail, so they go first.
        near = set(problem.sums[problem.terms_of(np.array([cell]))[1]].indices.tolist())
        for level in sorted(users[cell], key=lambda level: (level.cell not in near, turn[level])):
            if level not in users[cell]:
                continue
            if (other := inside.find(level)) is None:
                break
            for met, way in _met_by(problem, other).items():
                if met in users[cell]:
                    assign(met, way)
        if users[cell]:
            inside.allow(cell, True)
        else:
            safe.hidden[cell] = False
