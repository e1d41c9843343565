"""What verdicts say under Newton steps."""

from dataclasses import replace

import numpy as np
import pytest

from dpplan.display.formatting import percent, ratio
from dpplan.regression.assessment.verdict import Outcome
from dpplan.regression.mechanisms.newton import Newton
from dpplan.regression.simulation.abilities import able_mechanisms
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.views import tables
from dpplan.support.errors import InputError
from tests.models import plans as models
from tests.regression.plans import run


def newton(**settings):
    return run(**{"mechanism": "newton", "runs": 400} | settings)


def note_with(result, words):
    [found] = [note for note in result.verdict.notes if words in note]
    return found


def with_release(result, **changes):
    release = replace(result.draws.release, **changes)
    return Result(result.plan, replace(result.draws, release=release))


@pytest.fixture(scope="module")
def focused():
    return newton(epsilon=1, focus=["x1"], limits={"x1": [-1, 1]})


def test_every_verdict_says_that_no_server_runs_it(focused):
    swamped = newton(n=2000, epsilon=0.01, runs=20)
    small = models.run(models.panel()[:60], "logit won x", n=10**5, runs=20)
    results = focused, swamped, small
    expected = Outcome.PASSES, Outcome.INVALID, Outcome.CANT_TELL
    assert tuple(each.verdict.outcome for each in results) == expected
    for result in results:
        assert Newton.status in " ".join(result.describe().split())
        assert result.verdict.headline.endswith(Newton.status)
        assert result.cautions == [Newton.status]
    assert "No server" not in run(runs=20).describe()


def test_limits_that_it_ignores_are_never_mentioned(focused):
    assert "limits" not in focused.describe()


def test_a_note_gives_the_width_outside_the_focus(focused):
    widest = focused.summary.ci_ratio.drop(focused.focus).max()
    assert f"up to {ratio(widest)} times as wide" in note_with(focused, "favours the terms")
    assert not any("favours" in note for note in newton(runs=20).verdict.notes)


def test_classical_errors_that_miss_are_noted_and_not_blamed_on_the_release():
    result = newton(scenario={"variance_growth": 1}, epsilon=50)
    typed = result.summary.ols_coverage[1]
    assert typed < 0.85 and result.verdict.label == "Passes"
    note = note_with(result, "The release has robust errors")
    assert f"classical errors cover {percent(typed)} for x1" in note
    assert "OLS's coverage and power are with the model's" in tables.inference_line(result)
    robust = newton(scenario={"errors": "robust"}, runs=20)
    assert not any("The release has" in note for note in robust.verdict.notes)


def test_power_lost_to_honest_errors_is_not_counted_against_privacy():
    settings = {"focus": ["x1"], "effects": {"x1": 0.01}, "epsilon": 1000}
    result = newton(scenario={"variance_growth": 1}, **settings)
    x1 = result.summary.iloc[1]
    assert x1.ols_power > x1.power + 0.15
    assert result.metrics.like_power[1] == pytest.approx(x1.power, abs=0.03)
    assert percent(x1.ols_power) not in result.verdict.sentence


def test_a_model_that_misses_is_judged_with_the_releases_errors():
    result = newton(scenario={"cluster_share": 0.1, "variance_growth": 1}, focus=["x1"])
    assert result.verdict.outcome is Outcome.MODEL_MISSES
    covered = percent(result.metrics.like_coverage[1])
    assert f"in {covered} of runs" in result.verdict.explanation
    assert "robust errors take them to be independent" in result.verdict.explanation


def test_a_bias_is_put_down_to_extreme_rows(focused):
    release, shift = focused.draws.release, focused.metrics.spread
    moved = {name: getattr(release, name) + shift for name in ("estimate", "low", "high")}
    cause = with_release(focused, **moved).verdict.cause
    assert (cause.name, cause.brief) == ("biased", "extreme rows are clipped")
    assert cause.remedy.startswith("Raise ε or n")


def test_narrow_intervals_are_not_put_down_to_the_noise(focused):
    estimate, se = focused.draws.release.estimate, focused.draws.release.se
    cause = with_release(focused, low=estimate - se, high=estimate + se).verdict.cause
    assert cause.name == "undercovers" and "noise" not in cause.reason


def test_swamped_runs_are_said_to_fail_and_not_to_be_repaired(focused):
    swamped = np.arange(400) % 5 == 0
    estimate = np.where(swamped[:, None], np.nan, focused.draws.release.estimate)
    result = with_release(focused, repaired=swamped, estimate=estimate)
    assert result.verdict.explanation.startswith("20% of runs give no usable answer")
    assert "bounds" not in result.verdict.explanation
    assert tables.failures_line(result) == "20.0% of runs gave no answer."


def test_a_joint_tests_power_without_privacy_has_errors_like_the_releases():
    settings = {"mechanism": "newton", "epsilon": 0.2, "n": 10**5, "runs": 100}
    effects = {"z": 0.03, "q": 0.03}
    result = models.run(models.panel(), "reg y z q\ntest z q", effects=effects, **settings)
    assert note_with(result, '"test z q" has').endswith("privacy and with robust errors.")


def test_a_unit_is_protected_whole_and_its_errors_are_clustered():
    settings = {"mechanism": "newton", "unit": "person", "unit_rows": 2, "n": 10**6, "runs": 20}
    result = models.run(models.panel(), "reg y x, robust", **settings)
    assert "at most" not in note_with(result, "The guarantee is")
    assert "model's robust errors" in note_with(result, 'has errors clustered by "person"')
    unstated = Result(result.plan.with_changes({"data.unit_rows": None}), result.draws)
    assert unstated.request.data.unit_rows is None


@pytest.mark.parametrize(
    ("command", "settings", "is_offered"),
    [
        ("logit won x", {}, True),
        ("logit won x", {"unit": "person"}, False),
        ("reg y x", {"mechanism": "newton"}, False),
    ],
)
def test_a_logit_that_mos_can_fit_is_pointed_to_it(command, settings, is_offered):
    notes = models.run(models.panel(), command, runs=20, **settings).verdict.notes
    assert any('mechanism = "mos"' in note and "version 2" in note for note in notes) == is_offered


def test_a_refusal_offers_what_can_fit_the_model_and_keeps_its_unit():
    plan = models.plan_of("logit won x", mechanism="mos", unit="person", runs=20)
    simulator = Simulator(models.panel())
    assert able_mechanisms(plan, simulator.population(plan).features) == ["newton"]
    with pytest.raises(InputError) as refusal:
        simulator.run(plan)
    assert str(refusal.value).endswith(f"Those that can: newton. {Newton.status}")
