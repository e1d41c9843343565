"""Newton steps in the solver, the advice, the comparison and the table of fidelities."""

from dataclasses import replace

import pytest

import dpplan
from dpplan.display.formatting import percent, ratio
from dpplan.regression.assessment.verdict import Outcome
from dpplan.regression.mechanisms.newton import Newton
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.advice import advise
from dpplan.regression.solving.assumption import dependence
from dpplan.regression.solving.comparison import inputs_table, results_table
from dpplan.regression.solving.goal import check_target
from tests.regression.plans import plan_of


def newton(**settings):
    return plan_of(**{"mechanism": "newton", "runs": 100} | settings)


@pytest.fixture(scope="module")
def varied():
    plan = newton(n=10_000, epsilon=1).with_changes({"privacy.fidelity": 0.55})
    return plan, dependence(Simulator(), plan)


def test_each_fidelity_has_the_figures_of_that_plan_run_alone(varied):
    plan, found = varied
    table = found.table().set_index("Faithfulness of the synthetic file")
    assert list(table.index) == ["0%", "40%", "55% (this plan)", "70%", "100%"]
    alone = plan.with_changes({"privacy.fidelity": 0}).run()
    own = alone.summary.iloc[alone.focus]
    figures = [alone.verdict.label, ratio(own.ci_ratio.max()), percent(own.coverage.min())]
    assert table.loc["0%"].tolist() == figures
    assert len({each.ci_ratio for each in found.cases}) == 5


def test_the_fidelities_that_change_the_outcome_are_named(varied):
    found = varied[1]
    assert "the same at every value tried, from 0% to 100%" in found.sentence
    worst, *rest = found.cases
    invalid = replace(worst.verdict, outcome=Outcome.INVALID, margin=-9.0)
    changed = replace(found, cases=(replace(worst, verdict=invalid, ci_ratio=None), *rest))
    assert changed.sentence.endswith("not the same at 0% as at the 55% that the plan assumes.")
    assert changed.table().iloc[0, 1:3].tolist() == ["Intervals invalid", "Invalid"]


def test_other_mechanisms_assume_nothing():
    assert dependence(Simulator(), plan_of(runs=20)) is None


def test_a_comparison_says_what_each_plan_is_judged_against_and_rests_on():
    results = [plan_of(runs=20).run(), newton(runs=20).run()]
    table = results_table(results).set_index("Result")
    assert table.loc["Judged against"].tolist() == ["OLS", "OLS with robust errors"]
    assert table.loc["Caution", "Plan B"] == Newton.status
    assert "Caution" not in set(results_table(results[:1])["Result"])
    inputs = inputs_table(results).set_index("Input")["Plan B"]
    assert inputs["Faithfulness of the synthetic file (%)"] == "≠ 70"
    assert inputs["Bounds"] == "≠ not used"


@pytest.mark.slow
def test_a_value_solved_for_one_term_brings_its_focus():
    plan = newton(focus=["x1"]).asking("epsilon", term="x5", ci_ratio=1.3)
    solution = dpplan.solve(plan)
    assert solution.sentence.endswith("with x5 as the only term in focus.")
    assert Newton.status in solution.details
    used = plan.with_changes(solution.changes)
    assert used.focus == ("x5",) and check_target(used.run()).met
    elsewhere = check_target(used.with_changes({"focus": ["x1"]}).run())
    assert not elsewhere.met and "x5 as the only term in focus" in elsewhere.sentence


@pytest.mark.slow
def test_the_advice_tries_one_term_and_says_what_other_mechanisms_need():
    plan = newton(epsilon=0.2, extra_predictors=10, focus=[f"x{k}" for k in range(1, 16)])
    advice = advise(Simulator(), plan)
    [fewer] = advice.suggestions
    assert (fewer.remedy.title, fewer.remedy.actor) == ("Focus on fewer terms", "analyst")
    cheapest = fewer.standing.cheapest
    assert len(cheapest.focus) == 1 and cheapest.run().verdict.passes
    assert not cheapest.with_changes({"focus": plan.focus}).run().verdict.passes
    laplace, mos = advice.fallbacks
    assert laplace.standing.needed_epsilon > advice.current.needed_epsilon
    assert mos.standing.cheapest.privacy.mechanism == "mos"
    assert "version 2 server" in mos.sentence and "Not formally private" in mos.sentence
    assert [each["mechanism"] for each in advice.to_dict()["fallbacks"]] == ["laplace", "mos"]
