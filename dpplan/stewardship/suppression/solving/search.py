"""A cheaper safe pattern, by adding cuts to an integer programme until its optimum is safe."""

from functools import cached_property

import numpy as np
from scipy import sparse

from dpplan.stewardship.suppression.solving.clock import Clock, OutOfTime
from dpplan.stewardship.suppression.solving.cover import Cover, cover, prune
from dpplan.stewardship.suppression.solving.cuts import CapacityCuts, bridgeless_cuts, least_cost
from dpplan.stewardship.suppression.solving.problem import Problem
from dpplan.stewardship.suppression.solving.programme import Programme, SolverFailure
from dpplan.support.types import Bools, Floats

CLOSE = 1e-6  # a relative gap under this counts as proven optimal
_CREEP = 1e-4  # see CapacityCuts.broken_by
_PATIENCE = 8  # rounds of fractional cuts that may pass without a bound 0.05% better


class PatternSearch:
    """It may run out of time at any tick, and go on later. `best` is always safe."""

    def __init__(self, problem: Problem, costs: Floats, first: Cover, clock: Clock) -> None:
        self.problem, self.costs, self._clock = problem, costs, clock
        self.best, self.bound = first, least_cost(problem, costs)
        self._is_relaxed, self._stalled = True, 0

    @property
    def proven(self) -> bool:
        return bool(self.bound >= self.costs @ self.best.hidden * (1 - CLOSE))

    @cached_property
    def _capacity(self) -> CapacityCuts:
        return CapacityCuts(self.problem, self._clock)

    @cached_property
    def _master(self) -> Programme:
        ends = self.problem.forced.astype(float), self.problem.hideable.astype(float)
        master = Programme(*ends, self._clock)
        master.set_costs(self.costs)
        master.set_options(mip_rel_gap=CLOSE / 10, mip_abs_gap=0.0)
        master.set_options(mip_improving_solution_save=True)
        return master

    def _is_cheaper(self, hidden: Bools) -> bool:
        return bool(self.costs @ hidden < self.costs @ self.best.hidden)

    def _offer(self, costs: Floats, allowed: Bools) -> bool:
        """Builds a pattern under other costs, and keeps it if cheaper. False if there is none."""
        found = cover(self.problem, allowed, costs, self._clock)
        if found is None:
            return False
        try:
            prune(self.problem, self.costs, found, self._clock)
        finally:
            if self._is_cheaper(found.hidden):
                self.best = found
        return True

    def _add_cuts(self, shares: Floats) -> bool:
        """Rules out `shares` if it is unsafe, or hides a cell to no purpose."""
        bridgeless = bridgeless_cuts(self.problem, shares)
        self._master.add_rows(bridgeless, 0, np.inf)
        for creep in (_CREEP, 0.0):
            if cuts := [*self._capacity.broken_by(shares, creep=creep)]:
                self._master.add_rows(sparse.vstack(cuts, format="csr"), 1, np.inf)
                return True
        return bool(bridgeless.shape[0])

    def _optimum(self) -> Floats:
        if (optimum := self._master.minimise()) is None:
            raise SolverFailure("it found no safe pattern, though one is known")
        return optimum

    def _relax(self) -> None:
        """Cuts on fractional patterns are cheap, and leave few for the integer programme."""
        shares = self._optimum()
        cost = float(self.costs @ shares)
        self._stalled = self._stalled + 1 if cost <= self.bound * 1.0005 else 0
        self.bound = max(self.bound, cost)
        if not self.proven and (not self._add_cuts(shares) or self._stalled >= _PATIENCE):
            self._offer(self.costs * (1 - shares).clip(0), self.problem.hideable)
            self._master.make_whole()
            self._is_relaxed = False

    def _branch(self) -> None:
        highs = self._master.highs
        self._master.start_from(self.best.hidden.astype(float))
        try:
            optimum = self._optimum() > 0.5
        except OutOfTime:
            self.bound = max(self.bound, self._master.bound_when_stopped)
            raise
        self.bound = max(self.bound, float(self.costs @ optimum))
        met = [np.array(each.col_value) > 0.5 for each in highs.getSavedMipSolutions()]
        for hidden in (optimum, *met[-2::-1]):
            if self.proven or not self._is_cheaper(hidden):
                break
            if self._add_cuts(hidden.astype(float)):
                self._offer(self.costs * ~hidden, self.problem.hideable)
            elif not self._offer(self.costs, hidden):
                # Its moves need fractions of a count, so at least one more must be hidden.
                self._master.add_rows(sparse.csr_array([~hidden * 1.0]), 1, np.inf)

    def improve(self) -> None:
        while not self.proven:
            self._clock.tick()
            (self._relax if self._is_relaxed else self._branch)()
