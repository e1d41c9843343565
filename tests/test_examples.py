"""Each example of a model runs, and bears out what its comments say."""

from pathlib import Path

import pytest

import dpplan
from dpplan.data.tables.examples.starters import STARTERS
from dpplan.data.tables.load import load_table
from dpplan.data.tables.source import TableSource
from dpplan.regression.presets import changes_for_example


def example(name):
    return dpplan.Plan.load(Path(__file__).parents[1] / "examples" / f"{name}.toml")


def figures(result, term):
    return result.summary.set_index("term").loc[term]


def table(name):
    return load_table(TableSource(example=name), None)


def test_the_panel_holds_each_persons_three_years_of_nsw():
    wide, panel = table("nsw"), table("nsw-panel")
    shared = wide.columns.intersection(panel.columns)
    assert len(panel) == 3 * len(wide)
    for year, rows in panel.groupby("year"):
        rows = rows.reset_index(drop=True)
        assert list(rows["id"]) == list(wide.index + 1)
        assert rows[shared].equals(wide[shared])
        assert rows["re"].equals(wide[f"re{year % 100}"])
        assert list(rows["trained"]) == list(wide["treat"] * (year == 1978))


@pytest.mark.parametrize("name", STARTERS)
def test_the_planner_opens_each_table_on_a_plan_that_passes(name):
    verdict = dpplan.RegressionPlan().with_changes(changes_for_example(name)).run().verdict
    assert verdict.label == "Passes"


def test_the_panel_protects_a_person_and_fails_with_room_for_longer_histories():
    plan, wide = example("panel"), table("nsw")
    result = plan.run()
    gain = (wide.re78 - (wide.re74 + wide.re75) / 2).groupby(wide.treat).mean()
    assert figures(result, "trained").truth == pytest.approx(gain[1] - gain[0], rel=1e-5)
    assert result.verdict.passes and result.setting.model.unit == "id"
    assert plan.with_changes({"data.unit_rows": 6}).run().verdict.outcome == "too noisy"


def test_privacy_adds_about_as_much_to_2sls_as_to_far_narrower_ols():
    plan = example("instrument")
    result = plan.run()
    plain = plan.with_changes({"data.formula": "regress lwage educ exper black south smsa"}).run()
    two_stage, ols = figures(result, "educ"), figures(plain, "educ")
    assert result.verdict.passes
    assert two_stage.se > 10 * ols.se
    assert min(two_stage.ci_ratio, ols.ci_ratio) > 1.05
    assert two_stage.ci_ratio == pytest.approx(ols.ci_ratio, rel=0.2)


def test_the_logits_coefficients_pass_where_their_marginal_effect_does_not():
    result = example("logit").run()
    assert figures(result, "age").passes and figures(result, "I(age^2)").passes
    assert (result.verdict.outcome, result.verdict.term) == ("too noisy", "dydx(age)")
    assert "Not formally private" in result.describe()
