"""Awkward columns and settings give a sound result or a clear message."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpplan.display.charts.screen import to_plotly
from dpplan.plan import Plan
from dpplan.summaries import charts
from dpplan.summaries.clipping import best_range, tradeoff
from dpplan.summaries.population import population_of
from dpplan.summaries.result import StatisticResult
from dpplan.summaries.simulator import StatisticSimulator
from dpplan.support.errors import InputError
from tests.summaries.plans import NORMAL, TABLE, figures, plan_of, run, subject


@pytest.mark.parametrize("mechanism", ["exponential", "laplace", "gaussian"])
@pytest.mark.parametrize("tie", [0, 40])
def test_the_median_of_a_column_that_is_80_percent_one_value_is_that_value(tie, mechanism):
    hours = pd.DataFrame({"hours": np.append(np.full(8000, tie), np.linspace(1, 99, 2000))})
    privacy = {"mechanism": mechanism, "epsilon": 1}
    result = run(hours, type="quantile", column="hours", range=[0, 100], privacy=privacy)
    assert (result.draws["private"] == tie).all()
    assert result.verdict.passes


def test_a_quantile_of_whole_numbers_is_a_whole_number():
    ages = pd.DataFrame({"age": np.arange(600) % 60 + 18})
    private = run(ages, type="quantile", column="age").draws["private"]
    assert len(np.unique(private)) > 5
    assert (private % 1 == 0).all()


def test_an_exact_answer_is_said_to_be_and_stays_on_the_chart():
    result = run(n=10**5, type="quantile", column="union")
    assert "is exactly the non-private one at least 95% of the time" in result.verdict.text
    chart = charts.error_chart(result.plan, result.population, result.yardstick)
    assert not chart.y.log
    assert chart.series[1].y[-1] == 0


def test_a_tie_off_the_grid_is_missed_by_under_half_a_step_and_covered():
    table = pd.DataFrame({"x": np.append(np.full(800, 37.77), np.linspace(0, 100, 200))})
    row = figures(table, type="quantile", column="x", step=1, privacy={"epsilon": 1})
    assert row["bias"] == pytest.approx(0.23)
    assert row["coverage"] == 1


@pytest.mark.parametrize(("group", "which"), [("union == 2", "No"), ("union < 2", "Every")])
def test_an_empty_group_is_refused(group, which):
    with pytest.raises(InputError, match=f'{which} row meets "{group}".*empty'):
        run(type="difference", column="wage", group=group)


def test_a_group_that_is_often_empty_in_a_sample_is_the_stated_cause():
    plan = plan_of(n=50, type="difference", distribution=NORMAL | {"group_share": 0.01})
    simulator = StatisticSimulator(plan)
    result = StatisticResult.of(simulator, 1000)
    assert result.summary["failed"][0] >= 0.99**50 - 0.02
    assert "a group has no rows" in result.verdict.text
    assert "too often empty" in simulator.epsilon_for().reason


def test_a_release_with_no_answer_finds_no_difference():
    rare = NORMAL | {"group_share": 0.01, "group_gap": 100}
    row = figures(n=50, type="difference", distribution=rare, privacy={"epsilon": 1e4})
    assert row["failed"] > 0.5
    assert row["power"] == pytest.approx(1 - row["failed"])


def test_bins_that_the_noise_swamps_are_counted():
    table = pd.DataFrame({"x": [0] * 5000 + [1] * 3 + [2] * 100})
    result = run(table, type="histogram", column="x", edges=[0, 1, 2, 3])
    assert result.verdict.passes
    assert "larger than the true count in 1 of 3 bins" in result.describe()


def test_the_automatic_range_of_a_described_column_leaves_intervals_valid_at_any_n():
    assert all(figures(n=10**power, privacy={"epsilon": 1e4})["valid"] for power in (2, 6, 9))


def test_the_count_of_an_empty_group_is_noise_about_zero():
    result = run(type="count", group="union == 2")
    row = result.summary.iloc[0]
    assert (row["truth"], row["bias"]) == (0, 0)
    assert row["below_zero"] == pytest.approx(0.5, abs=0.01)
    assert row["coverage"] >= 0.95
    assert (result.draws["low"] >= 0).all()
    assert "falls below zero" in result.describe()


@pytest.mark.parametrize("kind", ["mean", "sd"])
def test_a_noisy_count_at_or_below_zero_gives_no_answer(kind):
    result = run(n=50, type=kind, distribution=NORMAL, range=[0, 20], privacy={"epsilon": 0.05})
    scale = (2 if kind == "mean" else 3) / 0.05
    assert result.summary["failed"][0] == pytest.approx(np.exp(-49 / scale) / 2, abs=0.002)
    assert "noisy count of rows falls to zero or below" in result.verdict.text
    assert not result.verdict.passes
    assert 0 <= np.nanmin(result.draws["private"]) <= np.nanmax(result.draws["private"]) <= 20


@pytest.mark.parametrize(
    "source",
    [
        {"distribution": NORMAL | {"mean": 0}},
        {"table": pd.DataFrame({"x": [0.1, 0.2, -0.3] * 99}), "column": "x"},
    ],
)
def test_a_true_mean_of_zero_has_no_relative_error_and_still_gets_a_verdict(source):
    result = run(privacy={"epsilon": 10}, **source)
    row = result.summary.iloc[0]
    assert row["truth"] == 0
    assert np.isnan(row["relative_error"])
    assert row["allowed_error"] == pytest.approx(1.96 * row["sampling_sd"], rel=1e-3)
    assert result.verdict.passes
    assert "can't be told from zero" in result.describe()


def test_rows_with_a_missing_value_or_group_are_left_out():
    table = pd.DataFrame({"y": [1, 3, np.nan, 10, 500], "d": [1, 1, 1, 0, np.nan]})
    result = run(table, n=100, type="difference", column="y", group="d == 1")
    assert result.summary["truth"][0] == -8
    assert "missing value: 2." in result.describe()


def test_transforms_filters_and_categories():
    plan = plan_of(column="log(wage)").with_changes({"data.where": "region == 'south'"})
    south = TABLE[TABLE.region == "south"]
    assert plan.run(data=TABLE).summary["truth"][0] == pytest.approx(np.log(south.wage).mean())
    summary = run(type="histogram", column="region").summary
    assert dict(zip(summary.term, summary.truth, strict=True)) == dict(TABLE.region.value_counts())


def test_end_bins_hold_what_lies_beyond_the_range_and_say_so():
    summary = run(type="histogram", column="wage", range=[200, 800], bins=3).summary
    assert list(summary["term"]) == ["under 400", "400 to 600", "600 and over"]
    assert summary["truth"].sum() == len(TABLE)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"column": "region"}, "holds categories"),
        ({"column": "wages"}, 'Did you mean "wage"'),
        ({"column": "wage * 0"}, "suggest no range"),
        ({"column": "log(union)"}, "zero or negative"),
        ({"column": "wage", "type": "difference"}, "needs a group"),
        ({"column": "wage", "type": "quantile", "step": 0.001}, "larger step"),
        ({"column": "wage", "distribution": NORMAL}, "not both"),
        ({"type": "histogram", "edges": [1, 1]}, "above the one before"),
        ({"privacy": {"mechanism": "exponential"}}, "for quantiles"),
        ({"distribution": {"shape": "binary"}}, "from 0 to 1"),
        ({"distribution": {"mean": -1}}, "above 0"),
        ({"range": [5, 1]}, "lower limit must come first"),
    ],
)
def test_refusals_name_the_cause(changes, message):
    with pytest.raises(InputError, match=message):
        run(**changes)


def test_a_plan_without_a_folder_opens_no_file(tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    plan = plan_of(column="wage").with_changes({"data.file": str(tmp_path / "t.csv")})
    with pytest.raises(InputError):
        plan.run()
    plan.save(tmp_path / "plan.toml")
    loaded = Plan.load(tmp_path / "plan.toml").run()
    pd.testing.assert_frame_equal(loaded.summary, plan.run(data=TABLE).summary)


@pytest.mark.parametrize("kind", ["mean", "sd", "difference"])
def test_the_range_formulas_predict_the_simulation(kind):
    plan = plan_of(n=50_000, range=[0, 2500], treat_as="population", **subject(kind))
    row = plan.run(data=TABLE).summary.iloc[0]
    trade = tradeoff(plan, population_of(plan, TABLE), np.array(0.0), np.array(2500.0))
    assert trade.noise_sd == pytest.approx(row["noise_sd"], rel=0.03)
    lost = (TABLE.wage - 2500).clip(lower=0).groupby(TABLE.union).mean()
    bias = lost.max() if kind == "difference" else -row["clipping_bias"]
    assert trade.bias == pytest.approx(bias)


@pytest.mark.parametrize("kind", ["mean", "sd"])
def test_the_best_range_beats_narrower_and_wider_ones(kind):
    plan = plan_of(type=kind)
    lower, upper = best_range(plan, population_of(plan))
    rmse = [figures(type=kind, range=[lower, upper * k])["rmse"] for k in (0.7, 1, 1.4)]
    assert rmse[1] == min(rmse)


def test_the_best_range_does_not_shrink_about_the_answer_of_a_symmetric_column():
    plan = plan_of(distribution=NORMAL, method="known-n")
    lower, upper = best_range(plan, population_of(plan))
    assert lower < 10 - 2 * 2 and upper > 10 + 2 * 2


@settings(max_examples=120)
@given(
    values=st.lists(st.sampled_from([0, 0, 1, -3.5, 1e-9, 1e12]), min_size=1, max_size=9),
    kind=st.sampled_from(["mean", "sd", "difference", "count", "histogram", "quantile"]),
    method=st.sampled_from(["known-n", "noisy-n", "centred"]),
    variance=st.sampled_from(["assumed", "private", "worst-case"]),
    mechanism=st.sampled_from(["laplace", "gaussian", None]),
    limits=st.sampled_from([None, [0, 1], [5, 6], [-1e30, 1e30]]),
    n=st.sampled_from([None, 50, 10**9]),
    epsilon=st.sampled_from([1e-6, 1, 1e6]),
)
def test_any_plan_gives_a_readable_result_or_a_message(
    values, kind, method, variance, mechanism, limits, n, epsilon
):
    table = pd.DataFrame({"x": values, "g": np.arange(len(values)) % 2})
    privacy = {"epsilon": epsilon} | ({"mechanism": mechanism} if mechanism else {})
    statistic = {"method": method, "variance": variance, "range": limits}
    plan = plan_of(n=n, privacy=privacy, runs=20, **subject(kind, "x", "g == 1"), **statistic)
    try:
        simulator = StatisticSimulator(plan, table)
    except InputError:
        return
    result = StatisticResult.of(simulator)
    simulator.epsilon_for()
    assert "nan" not in result.describe().lower()
    assert result.verdict.passes == result.summary["passes"].all()
    assert not (result.draws["low"] > result.draws["high"]).any()
    figures = [charts.interval_chart(result), charts.spread_chart(result)]
    figures.append(charts.error_chart(plan, result.population, result.yardstick))
    if plan.statistic.is_clipped and (best := best_range(plan, result.population)):
        figures.append(charts.range_chart(plan, result.population, best))
    assert all(to_plotly(figure).data for figure in figures)
