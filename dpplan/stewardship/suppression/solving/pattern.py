"""The cheapest safe pattern that the time allows. Cells that no sum connects are solved apart."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dpplan.progress import portion
from dpplan.stewardship.suppression.solving.audit import Audit, Reader, audit
from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.stewardship.suppression.solving.cover import Cover, cover, thin
from dpplan.stewardship.suppression.solving.problem import DOWN, UP, Need, Problem
from dpplan.stewardship.suppression.solving.programme import SolverFailure
from dpplan.stewardship.suppression.solving.search import CLOSE, Search
from dpplan.types import Bools, Floats, Ints

# Shares of the time limit. The audit's exact ranges take about as long as the first pattern did.
_LEAST_FOR_RANGES, _MOST_FOR_RANGES = 0.1, 0.35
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


class Unprotectable(Exception):
    """With all that may be hidden hidden, the cell can move no further than this."""

    def __init__(self, cell: int, fall: float, rise: float) -> None:
        self.cell, self.fall, self.rise = cell, fall, rise


def _furthest(problem: Problem, hidden: Bools, need: Need, clock: Clock) -> float:
    cells = np.flatnonzero(hidden)
    reader = Reader(problem.among(cells), Audit.of_nothing(len(cells)), clock)
    return reader.furthest(Need(int(np.searchsorted(cells, need.cell)), need.sign))


def _stop_at_least_value(problem: Problem, clock: Clock, need: Need) -> bool:
    """Linked tables can hold a cell up even when no figure is published but the zeros."""
    if need.sign == UP:
        return False
    fall = _furthest(problem, np.ones(len(problem), dtype=bool), need, clock)
    is_less = fall < problem.down[need.cell]
    problem.down[need.cell] = min(fall, problem.down[need.cell])
    return bool(is_less)


def _first_patterns(
    problem: Problem, groups: list[Ints], costs: Floats, clock: Clock
) -> list[Search]:
    def report(share: float) -> None:
        clock.most_shown = 0.9 * share

    searches = []
    ends = np.cumsum([0, *(problem.sensitive[cells].sum() for cells in groups)])
    for index, cells in enumerate(groups):
        part, progress = problem.among(cells), portion(report, *ends[index : index + 2] / ends[-1])
        eased = partial(_stop_at_least_value, part, clock)
        first = cover(part, costs[cells], clock, eased=eased, progress=progress)
        if not isinstance(first, Cover):
            fall, rise = (
                _furthest(part, part.hideable, Need(first.cell, sign), clock) for sign in (DOWN, UP)
            )
            if (rise if first.sign == UP else fall) >= part.size(first):
                raise SolverFailure("two of its answers contradict each other")
            raise Unprotectable(int(cells[first.cell]), fall, rise)
        searches.append(Search(part, costs[cells], first, clock))
    return searches


def _improve(searches: list[Search], clock: Clock, deadline: float) -> bool:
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


def _audit(cells: int, groups: list[Ints], searches: list[Search], clock: Clock) -> Audit:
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
                settled = report.settled[UP] & report.settled[DOWN]
                if (part.is_whole or not whole) and not settled[part.sensitive].all():
                    with suppress(SolverFailure):
                        Reader(part, report, clock).push_all(whole=whole)
    every = Audit.of_nothing(cells)
    for hidden, _, report in parts:
        for sign in (UP, DOWN):
            every.reach[sign][hidden] = report.reach[sign]
            every.settled[sign][hidden] = report.settled[sign]
    return every


def cheapest_pattern(problem: Problem, costs: Floats, movable: Bools, clock: Clock) -> Pattern:
    """`movable` leaves out the zeros that are never hidden.

    The first safe pattern is always completed, however long that takes.
    """
    costs = np.where(problem.forced, 0, costs)
    paid = costs[costs > 0]
    # HiGHS's tolerances are absolute, so a typical cost is made about 1.
    unit = 2.0 ** round(float(np.log2(np.median(paid)))) if len(paid) else 1.0
    groups = problem.linked_groups(movable)
    started = clock.used
    searches = _first_patterns(problem, groups, costs / unit, clock)
    for_ranges = np.clip(
        (clock.used - started) / clock.seconds, _LEAST_FOR_RANGES, _MOST_FOR_RANGES
    )

    clock.most_shown = 0.99
    with clock.until((1 - _LEAST_FOR_RANGES) * clock.seconds):
        for search in searches:
            with suppress(SolverFailure):
                thin(search.problem, search.costs, search.best, clock)
    worked = _improve(searches, clock, (1 - for_ranges) * clock.seconds)

    hidden, down = problem.forced, problem.down.copy()
    for cells, search in zip(groups, searches, strict=True):
        hidden[cells], down[cells] = search.best.hidden, search.problem.down
    report = _audit(len(problem), groups, searches, clock)
    cost, bound = float(costs @ hidden), unit * sum(search.bound for search in searches)
    return Pattern(replace(problem, down=down), hidden, report, cost, bound, not worked)
