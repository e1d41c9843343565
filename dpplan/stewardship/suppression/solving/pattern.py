"""The cheapest safe pattern that the time allows. Cells that no sum connects are solved apart."""

from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dpplan.stewardship.suppression.solving.audit import Attacker, Audit, audit
from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.cover import prune
from dpplan.stewardship.suppression.solving.first import Unprotectable, first_cover
from dpplan.stewardship.suppression.solving.hypercubes import CellGrid
from dpplan.stewardship.suppression.solving.problem import DOWN, UP, Problem
from dpplan.stewardship.suppression.solving.programme import SolverFailure
from dpplan.stewardship.suppression.solving.search import CLOSE, PatternSearch
from dpplan.support.types import Bools, Floats, Ints

# Shares of the time limit. The audit's exact ranges take about as long as the first pattern did.
_FOR_FIRST, _LEAST_FOR_RANGES, _MOST_FOR_RANGES = 0.75, 0.1, 0.35
_LEAST_SECONDS_FOR_RANGES, _SHORTEST_TURN = 0.2, 0.05


def _require_safe(problem: Problem, report: Audit) -> None:
    if report.exposed(problem).any():
        raise RuntimeError("A pattern that fails its audit can't be offered.")


@dataclass(frozen=True, eq=False)
class Pattern:
    """Cells to hide, with the audit that they passed."""

    problem: Problem  # with each fall cut to what the least possible value allows
    hidden: Bools
    audit: Audit
    cost: float  # of the secondary cells
    bound: float  # no safe pattern costs less
    solver_failed: bool  # while it looked for a cheaper pattern

    def __post_init__(self) -> None:
        _require_safe(self.problem, self.audit)

    @property
    def gap(self) -> float:
        """The most that a better pattern could save, as a share of this one's cost."""
        return 1 - self.bound / self.cost if self.bound < self.cost * (1 - CLOSE) else 0.0


def _first_patterns(
    problem: Problem, groups: list[Ints], grids: list[CellGrid], costs: Floats, clock: Clock
) -> list[PatternSearch]:
    started, searches = clock.used, []
    ends = np.cumsum([0, *(problem.sensitive[cells].sum() for cells in groups)])

    def due(index: int, share: float) -> float:
        done = (ends[index] + share * (ends[index + 1] - ends[index])) / ends[-1]
        clock.most_shown = 0.9 * done
        # The time is shared out by sensitive cells, with a tenth of it as a head start.
        return float(started + (_FOR_FIRST * clock.seconds - started) * (0.1 + 0.9 * done))

    group_of = np.full(len(problem) + 1, -1)
    for index, cells in enumerate(groups):
        group_of[cells] = index
    grids_in = defaultdict(list)
    for grid in grids:
        for index in np.unique(group_of[grid.cells]).tolist():
            grids_in[index].append(grid)
    for index, cells in enumerate(groups):
        part, numbers = problem.among(cells), np.full(len(problem), -1)
        numbers[cells] = np.arange(len(cells))
        own = [grid.renumbered(numbers) for grid in grids_in[index]]
        try:
            first = first_cover(part, own, costs[cells], clock, partial(due, index))
        except Unprotectable as error:
            raise Unprotectable(int(cells[error.cell]), error.fall, error.rise) from None
        searches.append(PatternSearch(part, costs[cells], first, clock))
    return searches


def _improve(searches: list[PatternSearch], clock: Clock, deadline: float) -> bool:
    """Each gets an equal turn, and what it leaves goes to the rest. False if the solver failed."""
    waiting = deque(sorted(searches, key=lambda search: len(search.problem)))
    worked, turns_left = True, len(waiting)
    while waiting and clock.used < deadline:
        search, turn = waiting.popleft(), (deadline - clock.used) / turns_left
        try:
            with clock.until(min(clock.used + max(turn, _SHORTEST_TURN), deadline)):
                search.improve()
        except SolverFailure:
            worked = False
        else:
            waiting.extend([search] * (not search.proven))
        turns_left = turns_left - 1 or len(waiting)
    return worked


def _audit(cells: int, groups: list[Ints], searches: list[PatternSearch], clock: Clock) -> Audit:
    """The moves show that the pattern is safe. The time that is left finds the exact ranges."""
    parts = []
    for group, search in zip(groups, searches, strict=True):
        proof = audit(search.problem, search.best.hidden, search.best.moves.values())
        _require_safe(search.problem, proof)
        hidden = np.flatnonzero(search.best.hidden)
        report = Audit.of_nothing(len(hidden))
        for sign, reach in report.reach.items():
            reach[:] = proof.reach[sign][hidden]
        parts.append((group[hidden], search.problem.among(hidden), report))
    least = max(_LEAST_SECONDS_FOR_RANGES, _LEAST_FOR_RANGES * clock.seconds)
    with clock.until(max(clock.seconds, clock.used + least)):
        for whole in (False, True):
            for _, part, report in parts:
                if (part.is_whole or not whole) and not report.is_settled[part.sensitive].all():
                    with suppress(SolverFailure):
                        Attacker(part, report, clock).push_all(whole=whole)
    every = Audit.of_nothing(cells)
    for hidden, _, report in parts:
        for sign in (UP, DOWN):
            every.reach[sign][hidden] = report.reach[sign]
            every.settled[sign][hidden] = report.settled[sign]
    return every


def cheapest_pattern(
    problem: Problem, grids: list[CellGrid], costs: Floats, movable: Bools, clock: Clock
) -> Pattern:
    """`movable` leaves out the zeros that are never hidden.

    The first safe pattern is always completed, however long that takes.
    """
    costs = np.where(problem.forced, 0, costs)
    paid = costs[costs > 0]
    # HiGHS's tolerances are absolute, so a typical cost is made about 1.
    unit = 2.0 ** round(float(np.log2(np.median(paid)))) if len(paid) else 1.0
    groups = problem.linked_groups(movable)
    started = clock.used
    searches = _first_patterns(problem, groups, grids, costs / unit, clock)
    for_ranges = np.clip(
        (clock.used - started) / clock.seconds, _LEAST_FOR_RANGES, _MOST_FOR_RANGES
    )

    clock.most_shown = 0.99
    with clock.until((1 - _LEAST_FOR_RANGES) * clock.seconds):
        for search in searches:
            with suppress(SolverFailure):
                prune(search.problem, search.costs, search.best, clock)
    worked = _improve(searches, clock, (1 - for_ranges) * clock.seconds)

    hidden, down = problem.forced, problem.down.copy()
    for cells, search in zip(groups, searches, strict=True):
        hidden[cells], down[cells] = search.best.hidden, search.problem.down
    report = _audit(len(problem), groups, searches, clock)
    cost, bound = float(costs @ hidden), unit * sum(search.bound for search in searches)
    return Pattern(replace(problem, down=down), hidden, report, cost, bound, not worked)
