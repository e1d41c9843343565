"""Remedies, and plans side by side."""

import pytest

import dpplan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.advice import Advice, Standing, advise
from dpplan.regression.solving.comparison import inputs_table, results_table
from tests.regression.plans import example_plan, plan_of, real_table


def by_title(advice):
    return {each.remedy.title: each for each in advice.suggestions}


@pytest.fixture(scope="module")
def over_the_cliff():
    return advise(Simulator(), plan_of(n=50_000, runs=400))


def test_remedies_are_ranked_and_keep_the_total_budget(over_the_cliff):
    standings = [each.standing for each in over_the_cliff.suggestions]
    assert over_the_cliff.current.cheapest is None
    assert [each.needed_epsilon for each in standings] == sorted(
        each.needed_epsilon for each in standings
    )
    assert {each.plan.privacy.total_epsilon for each in standings} == {6}


def test_each_remedy_passes_where_it_says_on_fresh_draws(over_the_cliff):
    for suggestion in over_the_cliff.suggestions:
        plan = suggestion.standing.cheapest
        fresh = {"simulation.seed": 7, "privacy.epsilon": 1.02 * plan.privacy.epsilon}
        assert dpplan.simulate(plan.with_changes(fresh)).verdict.passes, suggestion.remedy.title


def test_remedies_say_whose_they_are_and_what_they_give_up(over_the_cliff):
    found = by_title(over_the_cliff)
    assert found["Use public limits"].remedy.actor == "analyst"
    assert found["Use adaptive bounds"].remedy.actor == "operator"
    assert "Move budget from the regression to the bounds" in found
    assert "not private" in found["Take bounds from the sample's own range"].remedy.caution
    assert "Calibrate the noise tightly" in over_the_cliff.no_gain
    newton = found["Switch to Newton steps"].remedy
    assert newton.actor == "operator" and not over_the_cliff.fallbacks
    assert all(words in newton.caution for words in ("No server is known", "δ = 1e-07", "70%"))


def test_overspending_is_pointed_out_and_delta_is_flagged():
    advice = advise(Simulator(), plan_of(epsilon=20, runs=200))
    assert advice.overspends
    titles = [each.remedy.title for each in advice.suggestions]
    assert titles[:2] == ["Switch to Newton steps", "Calibrate the noise tightly"]
    assert "δ = 1e-07" in by_title(advice)["Switch to Gaussian noise"].remedy.caution


def test_a_control_is_dropped_only_if_the_answer_stays():
    formula = "re78 ~ educ + nodegree + hisp"
    changes = {"data.formula": formula, "n": 20_000, "focus": ["educ"], "simulation.runs": 200}
    advice = advise(Simulator(), example_plan().with_changes(changes))
    assert by_title(advice)["Drop hisp"].standing.plan.data.formula == "re78 ~ educ + nodegree"
    assert "Drop nodegree (it would bias your estimate)" in advice.no_gain


def test_a_comparison_marks_only_the_inputs_that_differ():
    plans = [plan_of(runs=50), plan_of(runs=50, epsilon=1, delta=1e-9), plan_of(runs=50, snr=2)]
    results = [plan.run() for plan in plans]
    differing = inputs_table(results).query("differs").drop(columns="differs")
    assert differing.to_numpy().tolist() == [
        ["Signal-to-noise ratio (SNR)", "1", "1", "≠ 2"],
        ["ε for the regression", "5", "≠ 1", "5"],
    ]
    table = results_table(results).set_index("Result")
    assert table.loc["Total ε", "Plan B"] == "1 + 1 for bounds = 2"
    assert table.loc["Verdict", "Plan B"].startswith("Too noisy")


def test_a_comparison_shows_default_limits_in_the_editors_words():
    default = example_plan().with_changes({"privacy.limits": None, "simulation.runs": 20}).run()
    age = list(default.setting.limits["age"])
    typed = default.plan.with_changes({"privacy.limits": {"age": age, "educ": [6, 18]}})
    table = inputs_table([default, typed.run()]).set_index("Input")
    assert table.query("differs")["Plan B"].to_dict() == {"Limits of educ": "≠ 6 to 18"}
    shown = table["Plan A"]
    assert shown["Limits of age"] == f"{age[0]:g} to {age[1]:g}"
    assert (shown["Bounds"], shown["Confidence level (%)"]) == ("Public limits", "95")
    assert "not used" not in set(shown)


def test_a_remedy_carries_over_to_a_plan_edited_since_and_keeps_its_total():
    plan = plan_of(n=50_000, runs=50)
    advice = Advice(Standing(plan, plan.run().verdict, 0.0, None, 0.95, True), (), ())
    public = plan.with_changes({"privacy.bounds": "public", "privacy.epsilon": 6})
    edited = plan.with_changes({"privacy.epsilon": 7, "n": 60_000})
    for keeps_total, epsilon in ((True, 8), (False, 6)):
        later = edited.with_changes(advice.changes_to(public, edited, keeps_total))
        assert later == public.with_changes({"privacy.epsilon": epsilon, "n": 60_000})


def test_a_long_tail_is_trimmed_where_that_keeps_the_intervals_valid():
    table = real_table("visits").copy()
    table.loc[0, "mdvis"] = 400  # one outlier would set the noise for everyone
    plan = plan_of(formula="mdvis ~ lncoins + disea", n=50_000, runs=200)
    advice = advise(Simulator(table), plan)
    trimmed = by_title(advice)["Trim the longest tails"].standing
    assert trimmed.plan.privacy.limits["mdvis"][1] < 400
    assert trimmed.needed_epsilon < advice.current.needed_epsilon / 2
