"""A quick search, to 2%, for the least ε that passes with room for Monte Carlo error."""

import math
from collections.abc import Callable

import numpy as np

from dpplan.display.formatting import three_figures
from dpplan.regression.assessment.verdict import CLOSE_CALL_ERRORS, Outcome
from dpplan.regression.plan import Goal, RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.curves import with_value
from dpplan.regression.solving.goal import assess
from dpplan.regression.solving.search import Search, Trial
from dpplan.regression.solving.solver import EPSILON_GRID
from dpplan.support.progress import Progress, silent

_STEP = 0.02
_GRID = EPSILON_GRID[::2]
_LEAST, _MOST = _GRID[0], _GRID[-1]
_TOP = math.ceil(math.log(_MOST / _LEAST) / _STEP)
_FIRST_GUESS = 1.0
_LONGEST_JUMP = 8.0  # as a factor on ε
# Noise of this many standard errors takes about 2 points from an interval that leaves it out.
_BEARABLE_NOISE = 0.45
_MENDED_BY_EPSILON = ("noise", "repaired", "naive", "failed", "escaped", "ties")
_TYPICAL_TRIALS = 5  # for the progress bar alone


def _rung(epsilon: float) -> int:
    """Every search tries the same values, so that its answer doesn't depend on where it starts."""
    return min(max(math.ceil(math.log(epsilon / _LEAST) / _STEP), 0), _TOP)


def _epsilon_at(rung: int) -> float:
    return min(three_figures(_LEAST * math.exp(_STEP * rung)), _MOST)


@np.errstate(all="ignore")
def _guess_from(result: Result) -> float:
    """About the ε at which this result would just meet its tolerances."""
    plan, focus, figures = result.plan, result.focus, result.metrics.figures
    tolerances, columns = plan.tolerances, result.run_columns()
    usual = tolerances.assurance
    share = min(
        usual + CLOSE_CALL_ERRORS * math.sqrt(usual * (1 - usual) / plan.simulation.runs), 1
    )
    errors = np.abs(columns["estimate"] / columns["ols_estimate"] - 1)
    errors *= result.metrics.tolerances["meets_error"].counts
    width, error = (
        np.sort(each[:, focus], axis=0)[math.ceil(share * len(each)) - 1].max()
        for each in (columns["ci_ratio"], errors)
    )
    noise = np.sqrt(np.maximum(result.n / figures["ess"][focus] - 1, 0)).max()
    factors = [
        np.sqrt(np.maximum(width**2 - 1, 0) / max(tolerances.ci_ratio**2 - 1, 1e-9)),
        error / max(tolerances.relative_error, 1e-9),
        plan.privacy.ignores_noise * noise / _BEARABLE_NOISE,
        # Repaired intervals look narrow, however much noise there is.
        _LONGEST_JUMP * (figures["repaired"][0] > 0.5),
    ]
    factor = np.nan_to_num(np.max(factors), nan=_LONGEST_JUMP)
    if factor < 1:
        factor **= 1 / plan.privacy.noise_decay
    return plan.privacy.epsilon * float(np.clip(factor, _LONGEST_JUMP**-2, _LONGEST_JUMP**2))


def _threshold(is_enough: Callable[[int], tuple[bool, int]], rung: int, enough: int) -> int:
    """The lowest rung that is enough, given one that is. Each trial also guesses at it."""
    short, reach, earlier = -1, 1, None
    while enough - short > 1:
        rung = min(max(rung, short + 1), enough - 1)
        holds, guess = is_enough(rung)
        short, enough = (short, rung) if holds else (rung, enough)
        move = guess - rung
        # Where the guesses keep falling short, this goes most of the way to where they would stop.
        if earlier is not None and 0 < (slope := (earlier[1] - move) / (rung - earlier[0])) < 1:
            guess = rung + round(move / slope**0.6)
        earlier, least = (rung, move), rung + (-reach if holds else reach)
        if (guess >= least) if holds else (guess <= least):  # the guess leads nowhere
            guess, reach = least, 3 * reach
        rung = guess if short < guess < enough or short < 0 else (short + enough) // 2
    return enough


class _EpsilonSearch:
    def __init__(self, simulator: Simulator, plan: RegressionPlan, progress: Progress) -> None:
        self._simulator, self._plan, self._progress = simulator, plan, progress
        self._search = Search(self._attempt)
        self._guesses: dict[float, float] = {}
        self._is_only_noise = True  # whether more ε would mend every failure so far

    def _attempt(self, epsilon: float) -> Trial:
        done = math.tanh(len(self._guesses) / _TYPICAL_TRIALS)
        plan = with_value(self._plan, "epsilon", epsilon)
        result = self._simulator.run(plan, lambda _: self._progress(done))
        self._guesses[epsilon] = _guess_from(result)
        if (cause := result.verdict.cause) is not None:
            self._is_only_noise &= cause.name in _MENDED_BY_EPSILON
        return assess(result, Goal())

    def _first_met(self, guess: float) -> float | None:
        """Noise is sure to grow as ε falls. After any other failure, the whole grid is tried."""
        for epsilon in _GRID:
            if epsilon >= min(guess, _MOST) and self._is_only_noise:
                if self._search.at(epsilon).met:
                    return epsilon
                guess = self._guesses[epsilon]
        if not self._is_only_noise:
            self._search.scan(_GRID, stop_when_met=True)
        return self._search.first_met()

    def least(self, guess: float) -> float | None:
        if (first := self._first_met(guess)) is None:
            return None
        least = self._below(first)
        # The room asked for depends on the lowest of the grid that passes, which a guess may skip.
        near = [epsilon for epsilon in _GRID if least / 2 <= epsilon < min(2 * least, first)]
        return self._below(near[0]) if near and self._search.at(near[0]).met else least

    def _below(self, first: float) -> float:
        clear = min(CLOSE_CALL_ERRORS, self._search.at(first).margin / 2)

        def is_enough(rung: int) -> tuple[bool, int]:
            trial = self._search.at(epsilon := _epsilon_at(rung))
            return trial.met and trial.margin >= clear, _rung(self._guesses[epsilon])

        tried = [value for value in self._guesses if value < first]
        start = min(tried, key=lambda e: abs(math.log(self._guesses[e] / e)), default=first)
        rung = _threshold(is_enough, _rung(self._guesses[start]), _rung(first))
        return first if rung == _rung(first) else _epsilon_at(rung)


def smallest_passing_epsilon(
    simulator: Simulator,
    plan: RegressionPlan,
    progress: Progress = silent,
    known: Result | None = None,
) -> float | None:
    """`known` is the plan's own result, if that is at hand to guide the search."""
    if known is not None and known.verdict.outcome in (Outcome.CANT_TELL, Outcome.MODEL_MISSES):
        return None
    guess = _FIRST_GUESS if known is None else _guess_from(known)
    return _EpsilonSearch(simulator, plan, progress).least(guess)
