"""The first safe pattern, which is always finished; or the proof that there is none."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import sparse

from dpplan.stewardship.suppression.solving.audit import Attacker, Audit, as_move, is_valid
from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.cover import Cover, CoverBuilder
from dpplan.stewardship.suppression.solving.hypercubes import CellGrid, Hypercubes
from dpplan.stewardship.suppression.solving.problem import DOWN, UP, Move, Problem, ProtectionLevel
from dpplan.stewardship.suppression.solving.programme import Programme, SolverFailure
from dpplan.support.types import Bools, Floats

_MANY_LEVELS = 500  # with fewer, they are met one at a time
_WORTH_A_SWEEP = 5  # sweeps go on while each meets this many more
_FOR_SWEEPS = 0.5  # of the time limit, at most


class Unprotectable(Exception):
    """With all that may be hidden hidden, the cell can move no further than this."""

    def __init__(self, cell: int, fall: float, rise: float) -> None:
        self.cell, self.fall, self.rise = cell, fall, rise


def _furthest(problem: Problem, hidden: Bools, level: ProtectionLevel, clock: Clock) -> float:
    cells = np.flatnonzero(hidden)
    attacker = Attacker(problem.among(cells), Audit.of_nothing(len(cells)), clock)
    return attacker.furthest(ProtectionLevel(int(np.searchsorted(cells, level.cell)), level.sign))


def _last_resort(
    problem: Problem, builder: CoverBuilder, level: ProtectionLevel, clock: Clock
) -> Move | None:
    """None if the level falls away: linked tables can hold a cell up, whatever is hidden."""
    if move := builder.find(level):
        return move
    if level.sign == DOWN:
        fall = _furthest(problem, np.ones(len(problem), dtype=bool), level, clock)
        if fall < problem.size(level):
            problem.down[level.cell] = fall
            return _last_resort(problem, builder, level, clock) if fall else None
    fall, rise = (
        _furthest(problem, problem.hideable, ProtectionLevel(level.cell, sign), clock)
        for sign in (DOWN, UP)
    )
    if (rise if level.sign == UP else fall) >= problem.size(level):
        raise SolverFailure("two of its answers contradict each other")
    raise Unprotectable(level.cell, fall, rise)


def _sweep(problem: Problem, builder: CoverBuilder, clock: Clock) -> None:
    """Where sensitive cells are dense they cover one another, so one move protects many."""
    if len(problem.levels) < _MANY_LEVELS:
        return
    cells = np.flatnonzero(problem.forced)
    part, rng = problem.among(cells), np.random.default_rng(0)
    # Each cell's change in two parts: one that counts towards its level, and the rest.
    programme = Programme(np.zeros(2 * len(cells)), np.zeros(2 * len(cells)), clock)
    programme.add_rows(sparse.hstack([part.sums, part.sums], format="csr"), 0, 0)
    gained = _WORTH_A_SWEEP
    while gained >= _WORTH_A_SWEEP:
        up, down = (
            np.array([not builder.is_met(ProtectionLevel(cell, sign)) for cell in cells.tolist()])
            for sign in (UP, DOWN)
        )
        fall = np.where(down & ~up, part.down, part.room)
        lower = np.append(-fall, fall - part.room)
        upper = np.append(np.where(up, part.up, np.inf), np.where(up, np.inf, 0))
        programme.set_bounds(lower, upper)
        # Equal weights would cancel along a sum.
        weights = np.where(up, -1, down) * rng.random(len(cells))
        programme.set_costs(np.append(weights, np.zeros(len(cells))))
        parts, before = programme.minimise(), len(builder.cover.moves)
        if parts is not None:
            move = as_move(part, parts.reshape(2, -1).sum(axis=0))
            if is_valid(problem, move := Move(cells[move.cells], move.amounts)):
                builder.use(move)
        gained = len(builder.cover.moves) - before


def first_cover(
    problem: Problem,
    grids: list[CellGrid],
    costs: Floats,
    clock: Clock,
    due: Callable[[float], float],
) -> Cover:
    """A hypercube is quick, and a linear programme hides less, so that is tried if time allows.

    `due` is told the share that is done, and gives the time by which that much should be.
    """
    builder = CoverBuilder(problem, problem.hideable, costs, clock)
    cubes = Hypercubes(problem, grids, costs)
    with suppress(SolverFailure), clock.until(due(0) + _FOR_SWEEPS * clock.seconds):
        _sweep(problem, builder, clock)
    levels = [level for level in problem.levels if not builder.is_met(level)]
    for done, level in enumerate(levels):
        if builder.is_met(level):
            continue
        is_on_time = clock.used < due(done / len(levels))
        clock.tick()
        move = cubes.cheapest(level)
        if is_on_time and move and not builder.cover.hidden[move.cells].all():
            with suppress(SolverFailure), clock.until(clock.seconds):
                move = builder.find(level, prove=False) or move
        if move := move or _last_resort(problem, builder, level, clock):
            builder.use(move)
            cubes.hide(move.cells)
    return builder.cover
