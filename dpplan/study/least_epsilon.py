"""Searches for the least ε at which a cell passes, in as few trials as a whole grid can afford."""

import math

from dpplan.regression.plan import Goal, RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.goal import assess
from dpplan.regression.solving.search import Search, Trial
from dpplan.study.grid import with_epsilon
from dpplan.support.progress import Progress, silent

LADDER = (0.01, 0.1, 1.0, 4.0, 16.0, 100.0, 1000.0)
RESOLUTION = 0.02  # an ε this much lower, or nearer still, was tried and failed
_TYPICAL_TRIALS = 11  # for the progress bar alone


def at_least_epsilon(
    simulator: Simulator, plan: RegressionPlan, progress: Progress = silent
) -> Result:
    """The result at the least ε that passes. If none does, the failing one at the largest."""
    results: dict[float, Result] = {}

    def attempt(epsilon: float) -> Trial:
        done = math.tanh(1.5 * len(results) / _TYPICAL_TRIALS)
        results[epsilon] = simulator.run(with_epsilon(plan, epsilon), lambda _: progress(done))
        return assess(results[epsilon], Goal())

    search = Search(attempt)
    search.scan(LADDER, stop_when_met=True)
    if (passing := search.first_met()) is None:
        return results[LADDER[-1]]
    return results[search.rise(lambda trial: trial.met, passing, RESOLUTION)]
