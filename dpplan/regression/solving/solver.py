"""Solves for the smallest ε, n or effect that meets a target."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dpplan.display.formatting import listing, number, three_figures
from dpplan.population.base import Population, term_index
from dpplan.regression.assessment.assessment import focus_terms
from dpplan.regression.assessment.curve import Curve, Point
from dpplan.regression.assessment.verdict import Outcome
from dpplan.regression.plan import Goal, RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator, smallest_n
from dpplan.regression.solving.curves import by_auto_engine, with_value
from dpplan.regression.solving.goal import (
    assess,
    beyond_the_target,
    describe_target,
    is_plainly_invalid,
    leads,
    obstacle,
    shortfall,
)
from dpplan.regression.solving.search import Search, Trial
from dpplan.regression.solving.solution import Solution
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, silent

EPSILON_GRID = (0.01, 0.03, 0.1, 0.3, 1.0, 2.0, 4.0, 8.0, 16.0, 40.0, 100.0, 300.0, 1000.0)
_SIZES = (3e3, 3e4, 3e5, 3e6, 3e7)
_EFFECTS_IN_STANDARD_ERRORS = (0.1, 1, 2, 4, 10, 100, 1000, 10_000)
_WIDEST_SPREAD_OF_INDEX = 6.0  # in xβ: odds or counts that differ 400-fold
_INTERVAL_ERRORS = 2.0  # Monte Carlo errors, for a 95% interval
_CONFIRMATIONS = 4
_FEW_RUNS, _WORTH_SCREENING = 100, 400  # runs
_TYPICAL_TRIALS = 22  # for the progress bar alone


@dataclass(frozen=True)
class _Unknown:
    """The values to search, which are all positive, and how one is put in the plan."""

    plan: RegressionPlan
    goal: Goal
    grid: tuple[float, ...]
    tolerance: float
    term: str = ""
    sign: float = 1.0

    def plan_at(self, value: float) -> RegressionPlan:
        return with_value(self.plan, self.goal.unknown, self.sign * value, self.term)


def _largest_effect(population: Population, term: int) -> float:
    """Beyond it, a model that isn't linear predicts some rows all but perfectly."""
    method = population.structure.method
    if method.family == "linear":
        return math.inf
    values = population.rows.columns[method.first + term]
    return _WIDEST_SPREAD_OF_INDEX / (float(np.ptp(np.quantile(values, [0.01, 0.99]))) or 1.0)


def _unknown(simulator: Simulator, plan: RegressionPlan, goal: Goal) -> _Unknown:
    population = simulator.population(plan)
    if goal.term is not None:
        term_index(population.terms, goal.term, "The solver's term")
        plan = plan.with_changes({"focus": [goal.term]})
    if goal.unknown == "epsilon":
        return _Unknown(plan, goal, EPSILON_GRID, tolerance=0.002)
    if goal.unknown == "n":
        least, most = smallest_n(population), float(simulator.largest_n(plan))
        sizes = (least, *(size for size in _SIZES if least < size < most), most)
        return _Unknown(by_auto_engine(plan), goal, sizes, tolerance=0.02)
    focus = focus_terms(plan, population.terms)
    if len(focus) > 1:
        names = ", ".join(population.terms[index] for index in focus[:8])
        raise InputError(f"To solve for an effect, name one term, such as one of {names}.")
    if focus[0] >= population.estimands.coefficients:
        raise InputError(
            f'"{population.terms[focus[0]]}" is worked out from the coefficients. Solve for the '
            f"effect of one of them: {listing(population.estimands.rests_on[focus[0]])}."
        )
    se = population.standard_errors(simulator.sample_size(plan))[focus[0]]
    effects, most = (
        se * np.array(_EFFECTS_IN_STANDARD_ERRORS),
        _largest_effect(population, focus[0]),
    )
    grid = tuple(dict.fromkeys(map(three_figures, np.minimum(effects, most).tolist())))
    sign = -1.0 if population.truth[focus[0]] < 0 else 1.0
    return _Unknown(plan, goal, grid, 0.02, population.terms[focus[0]], sign)


class _Solver:
    def __init__(self, simulator: Simulator, unknown: _Unknown, progress: Progress) -> None:
        self._simulator = simulator
        self._unknown = unknown
        self._progress = progress
        self._runs_made = 0
        self._points: dict[float, Point] = {}
        self._shortfalls: dict[float, str] = {}  # of the values that had all the runs
        self._obstacle = ""
        self._search = Search(self._attempt, whole_numbers=unknown.goal.unknown == "n")

    def _run(self, plan: RegressionPlan) -> Result:
        # The number of trials isn't known beforehand, so progress slows as it nears the end.
        done = self._runs_made
        self._runs_made += 1
        return self._simulator.run(
            plan, lambda share: self._progress(math.tanh(1.3 * (done + share) / _TYPICAL_TRIALS))
        )

    def _screened(self, value: float) -> Result | None:
        """A few runs at a size on the grid, if they settle that its intervals are invalid."""
        unknown = self._unknown
        if unknown.goal.unknown != "n" or unknown.plan.simulation.runs < _WORTH_SCREENING:
            return None
        below = max((each for each in self._points if each < value), default=None)
        is_likely = below is None or self._points[below].verdict.outcome is Outcome.INVALID
        if value not in unknown.grid or not is_likely:
            return None
        result = self._run(unknown.plan_at(value).with_changes({"simulation.runs": _FEW_RUNS}))
        return result if is_plainly_invalid(result) else None

    def _in_full(self, value: float) -> Trial:
        unknown, goal = self._unknown, self._unknown.goal
        result = self._run(unknown.plan_at(value))
        self._points[value] = Point.of(unknown.sign * value, result)
        trial = assess(result, goal)
        self._obstacle = obstacle(result, goal)
        self._shortfalls[value] = "" if trial.met else shortfall(result, goal)
        # A new ε needs no new samples, and so is not worth guessing at.
        return trial if goal.unknown == "epsilon" else replace(trial, leads=leads(result, goal))

    def _attempt(self, value: float) -> Trial:
        if (result := self._screened(value)) is None:
            return self._in_full(value)
        # So few runs can't vouch for any term's intervals, and the curve leaves them all out.
        point = Point.of(value, result)
        self._points[value] = replace(point, valid=np.zeros_like(point.valid))
        self._obstacle = obstacle(result, self._unknown.goal)
        return assess(result, self._unknown.goal)

    def _why_not(self, value: float) -> str:
        """Its figures are from all the runs."""
        if value not in self._shortfalls:
            self._in_full(value)
        return f"At {self._spell(value)}: {self._shortfalls[value]}"

    def _spell(self, value: float) -> str:
        name = {"epsilon": "ε =", "n": "n =", "effect": "an effect of"}[self._unknown.goal.unknown]
        return f"{name} {number(self._unknown.sign * value)}"

    def _why_unreachable(self) -> str:
        trials = self._search.trials
        short = max(
            (value for value, trial in trials.items() if not trial.overshoots), default=None
        )
        over = min((v for v in trials if short is None or v > short), default=None)
        return " ".join(self._why_not(value) for value in (short, over) if value is not None)

    def _main_window(self) -> tuple[list[float], float | None]:
        """The first stretch of values that work, and the next value tried after it.

        A failure within Monte Carlo error, close to the start, doesn't end the stretch.
        """
        first = self._search.first_met()
        assert first is not None
        window = []
        for value, trial in sorted(self._search.trials.items()):
            if trial.met:
                window.append(value)
            elif value > first and (value > 1.5 * first or trial.margin < -_INTERVAL_ERRORS):
                return window, value
        return window, None

    def _confirm(self, start: float, step: float, most: float) -> float | None:
        """The first value from `start` upwards that also works on draws the search never saw."""
        plan, value = self._unknown.plan, start
        fresh = {"simulation.seed": plan.simulation.seed ^ 0x5EED}
        for attempt in range(_CONFIRMATIONS):
            result = self._run(self._unknown.plan_at(value).with_changes(fresh))
            if assess(result, self._unknown.goal).met and self._search.at(value).met:
                return value
            value = min(self._search.rounded(value * (1 + step * 2**attempt)), most)
        return None

    def solve(self) -> Solution:
        search, unknown = self._search, self._unknown
        search.at(unknown.grid[0])
        if self._obstacle:
            return replace(self._solution(self._obstacle), obstacle=self._obstacle)
        search.scan(unknown.grid)
        first = search.first_met()
        if first is None:
            return self._solution(reason=self._why_unreachable())
        value = search.rise(lambda trial: trial.met, first, unknown.tolerance)
        window, beyond = self._main_window()
        upper_end, reason = None, ""
        if beyond is not None:
            beyond, upper_end = search.narrow(beyond, window[-1], lambda trial: trial.met, 0.2)
            window = self._main_window()[0]
            reason = self._why_not(beyond)
            if again := [v for v, trial in search.trials.items() if v > beyond and trial.met]:
                reason += f" It works again at {self._spell(min(again))}."

        # The interval holds the values that Monte Carlo error can't tell from the threshold.
        clear = min(_INTERVAL_ERRORS, max(search.at(each).margin for each in window))
        surely = next(each for each in window if search.at(each).margin >= clear)
        coarse = 2 * unknown.tolerance
        high = search.rise(lambda trial: trial.margin >= clear, surely, coarse, clear)
        near = -_INTERVAL_ERRORS
        maybe = search.rise(lambda trial: trial.margin > near, value, coarse, near)
        low = max((each for each in search.trials if each < maybe), default=maybe)
        step = min(max(high / low - 1, 0.02), 0.2) / 2
        confirmed = self._confirm(high, step, upper_end or unknown.grid[-1])
        sign = unknown.sign
        solution = self._solution(reason)
        return replace(
            solution,
            value=sign * value,
            low=min(sign * low, sign * high),
            high=max(sign * low, sign * high),
            confirmed=confirmed and sign * confirmed,
            upper_end=upper_end and sign * upper_end,
            total_epsilon=unknown.plan_at(value).privacy.total_epsilon,
        )

    def _solution(self, reason: str) -> Solution:
        unknown = self._unknown
        population = self._simulator.population(unknown.plan)
        terms = population.terms
        focus = [terms[index] for index in focus_terms(unknown.plan, terms)]
        points = tuple(self._points[value] for value in sorted(self._points))
        return Solution(
            goal=unknown.goal,
            target=describe_target(unknown.goal, focus),
            terms=tuple(focus),
            searched=(unknown.sign * unknown.grid[0], unknown.sign * unknown.grid[-1]),
            curve=Curve(unknown.plan, unknown.goal.unknown, terms, points),
            reason=reason,
            file_notes=tuple(population.file.notes),
        )


def solve(simulator: Simulator, plan: RegressionPlan, progress: Progress = silent) -> Solution:
    """Answer the plan's [solve] question; by default, the smallest ε that passes."""
    solution = _Solver(simulator, _unknown(simulator, plan, plan.solve or Goal()), progress).solve()
    if solution.plan is not None:
        there = solution.plan.with_changes({} if solution.sets_focus else {"focus": plan.focus})
        result = simulator.run(there, lambda share: progress(0.99))
        solution = replace(solution, cautions=tuple(beyond_the_target(result, solution.goal)))
    progress(1.0)
    return solution
