"""The first safe pattern, which is always finished; or the proof that there is none."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import sparse

from dpplan.stewardship.suppression.solving.audit import Audit, Reader, as_move, checked_move
from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.cover import Builder, Cover
from dpplan.stewardship.suppression.solving.cubes import CellGrid, Cubes
from dpplan.stewardship.suppression.solving.problem import DOWN, UP, Move, Problem, Requirement
from dpplan.stewardship.suppression.solving.programme import Programme, SolverFailure
from dpplan.support.types import Bools, Floats

_MANY_NEEDS, _WORTH_A_SWEEP = 500, 5
_FOR_SWEEPS = 0.5  # of the time limit, at most


class Unprotectable(Exception):
    """With all that may be hidden hidden, the cell can move no further than this."""

    def __init__(self, cell: int, fall: float, rise: float) -> None:
        self.cell, self.fall, self.rise = cell, fall, rise


def _furthest(problem: Problem, hidden: Bools, need: Requirement, clock: Clock) -> float:
    cells = np.flatnonzero(hidden)
    reader = Reader(problem.among(cells), Audit.of_nothing(len(cells)), clock)
    return reader.furthest(Requirement(int(np.searchsorted(cells, need.cell)), need.sign))


def _last_resort(
    problem: Problem, builder: Builder, need: Requirement, clock: Clock
) -> Move | None:
    """None if the need falls away: linked tables can hold a cell up, whatever is hidden."""
    if move := builder.find(need):
        return move
    if need.sign == DOWN:
        fall = _furthest(problem, np.ones(len(problem), dtype=bool), need, clock)
        if fall < problem.size(need):
            problem.down[need.cell] = fall
            return _last_resort(problem, builder, need, clock) if fall else None
    fall, rise = (
        _furthest(problem, problem.hideable, Requirement(need.cell, sign), clock)
        for sign in (DOWN, UP)
    )
    if (rise if need.sign == UP else fall) >= problem.size(need):
        raise SolverFailure("two of its answers contradict each other")
    raise Unprotectable(need.cell, fall, rise)


def _sweep(problem: Problem, builder: Builder, clock: Clock) -> None:
    """Where sensitive cells are dense they cover one another, and one move meets many needs."""
    if len(problem.needs) < _MANY_NEEDS:
        return
    cells = np.flatnonzero(problem.forced)
    part, rng = problem.among(cells), np.random.default_rng(0)
    # Each cell's change in two parts: one that counts towards its need, and the rest.
    programme = Programme(np.zeros(2 * len(cells)), np.zeros(2 * len(cells)), clock)
    programme.add_rows(sparse.hstack([part.sums, part.sums], format="csr"), 0, 0)
    gained = _WORTH_A_SWEEP
    while gained >= _WORTH_A_SWEEP:
        up, down = (
            np.array([not builder.is_met(Requirement(cell, sign)) for cell in cells.tolist()])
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
            if checked := checked_move(problem, Move(cells[move.cells], move.amounts)):
                builder.use(checked)
        gained = len(builder.cover.moves) - before


def first_cover(
    problem: Problem,
    grids: list[CellGrid],
    costs: Floats,
    clock: Clock,
    due: Callable[[float], float],
) -> Cover:
    """A cube is quick, and a linear programme hides less. The second is tried while there is time.

    `due` is told the share that is done, and gives the time by which that much should be.
    """
    builder, cubes = Builder(problem, problem.hideable, costs, clock), Cubes(problem, grids, costs)
    with suppress(SolverFailure), clock.until(due(0) + _FOR_SWEEPS * clock.seconds):
        _sweep(problem, builder, clock)
    needs = [need for need in problem.needs if not builder.is_met(need)]
    for done, need in enumerate(needs):
        if builder.is_met(need):
            continue
        is_on_time = clock.used < due(done / len(needs))
        clock.tick()
        move = cubes.cheapest(need)
        if is_on_time and move and not builder.cover.hidden[move.cells].all():
            with suppress(SolverFailure), clock.until(clock.seconds):
                move = builder.find(need, prove=False) or move
        if move := move or _last_resort(problem, builder, need, clock):
            builder.use(move)
            cubes.hide(move.cells)
    return builder.cover
