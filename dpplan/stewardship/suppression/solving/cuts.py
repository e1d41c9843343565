"""Inequalities on the hidden cells that every safe pattern meets."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.problem import Problem
from dpplan.stewardship.suppression.solving.programme import Programme
from dpplan.support.types import Floats

_ZERO = 1e-9  # anything smaller is the solver's rounding error


def bridgeless_cuts(problem: Problem, shares: Floats) -> sparse.csr_array:
    """Inequalities `cut @ hidden >= 0` that `shares` breaks.

    A cell hidden alone in a sum follows from the others, so it must have company.
    """
    members = abs(problem.sums).sign()
    line, cell = members.nonzero()
    alone = (2 * shares[cell] > (members @ shares)[line] + 1e-6) & ~problem.unpublished[cell]
    itself = sparse.eye_array(len(shares), format="csr")[cell[alone]]
    return members[line[alone]] - 2 * itself


def least_cost(problem: Problem, costs: Floats) -> float:
    """A bound on the cost that needs no solver. A cell's cost is shared between its sums."""
    members = abs(problem.sums).sign()
    lonely = members[(members @ problem.forced == 1) & (members @ problem.sensitive == 1)]
    if not lonely.shape[0]:
        return 0.0
    shared = costs / np.maximum(lonely.sum(axis=0), 1)
    prices = np.where(problem.hideable & ~problem.forced, shared, np.inf)
    return float(np.minimum.reduceat(prices[lonely.indices], lonely.indptr[:-1]).sum())


class CapacityCuts:
    """The capacity constraints of Fischetti and Salazar (2000), which hold for any dual values."""

    def __init__(self, problem: Problem, clock: Clock) -> None:
        self._problem = problem
        nothing = np.zeros(len(problem))
        self._furthest = Programme(nothing, nothing, clock)
        self._furthest.add_rows(problem.sums, 0, 0)

    def broken_by(self, shares: Floats, *, creep: float = 0.0) -> Iterator[sparse.csr_array]:
        """Inequalities `cut @ hidden >= 1`. Moves are in units of each protection level.

        `creep` gives every cell a little room, which favours cuts with few cells.
        """
        problem, seen = self._problem, set()
        room = np.maximum(shares, creep * problem.hideable)
        for level in problem.levels:
            if not (size := problem.size(level)):
                continue
            (cell, sign), fall = level, problem.room / size
            rise = np.where(shares > 1 - 1e-6, np.inf, room)
            drop = np.where(np.isinf(rise), fall, np.minimum(fall, 1) * room)
            costs = np.zeros(len(problem))
            costs[cell], rise[cell], drop[cell] = -sign, 1, min(drop[cell], 1)
            self._furthest.set_costs(costs)
            self._furthest.set_bounds(-drop, rise)
            move = self._furthest.minimise()
            if move is None or sign * move[cell] > 1 - 1e-7:
                continue
            # The attacker's reduced costs. Hiding a cell adds its gain times its room to the reach.
            # A rise has no limit, and no cell needs to add more than the whole level, which is 1.
            gain = problem.sums.T @ self._furthest.duals
            gain[cell] += sign
            cut = np.where(gain > _ZERO, 1, np.clip(-gain * fall, 0, 1)) * problem.hideable
            row = sparse.csr_array(np.where(cut > _ZERO, cut, 0)[None])
            key = row.indices.tobytes(), row.data.tobytes()
            if cut @ shares < 1 - 1e-6 and key not in seen:
                seen.add(key)
                yield row
