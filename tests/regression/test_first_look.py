import re

import pytest

from dpplan import RegressionPlan
from dpplan.regression.assessment.verdict import Outcome
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.views.first_look import FEW_RUNS, first_look


def look_at(changes):
    plan = RegressionPlan().with_changes({"simulation.runs": FEW_RUNS} | changes)
    return first_look(Simulator().run(plan))


@pytest.mark.parametrize("epsilon", [0.001, 0.5, 3, 500])
def test_it_states_no_verdict(epsilon):
    said = look_at({"privacy.epsilon": epsilon}).lower()
    assert not any(outcome.value in said for outcome in Outcome)
    assert said.endswith("may be invalid." if epsilon < 0.1 else "whether they are valid.")


def test_its_range_holds_the_ratio_of_many_runs():
    """Two errors hold it 95% of the time, so 20 looks miss over 4 times with a chance of 0.3%."""
    many = Simulator().run(RegressionPlan().with_changes({"simulation.runs": 5000}))
    ratios, misses = dict(zip(many.terms, many.metrics.figures["ci_ratio"], strict=True)), 0
    for seed in range(1, 21):
        said = look_at({"simulation.seed": seed})
        term, low, high = re.search(r"for (\w+) are ([\d.]+) to ([\d.]+) times", said).groups()
        misses += not float(low) <= ratios[term] <= float(high)
    assert misses <= 4
