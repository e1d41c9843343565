"""Statistics and projects treat their file as a sample, as regressions do."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dpplan
from dpplan.summaries.plan import StatisticPlan
from tests.summaries.plans import TABLE, plan_of, run

WHOLE = pd.DataFrame({"wage": np.random.default_rng(0).lognormal(6, 0.7, 200_000)})
MEAN = plan_of(column="wage", n=10**6, runs=2000)


@pytest.mark.slow
def test_a_means_default_range_holds_on_the_whole_table_and_the_files_range_does_not():
    held = {"sample": [], "population": []}
    for seed in range(20):
        sample = WHOLE.sample(500, random_state=seed)
        for treat_as, found in held.items():
            plan = MEAN.with_changes({"data.treat_as": treat_as})
            assert dpplan.simulate(plan, data=sample).verdict.passes
            found.append(dpplan.simulate(plan, data=sample, against=WHOLE).summary["valid"][0])
    assert held["sample"].count(False) <= stats.binom(20, 0.1).ppf(0.95)
    assert held["population"].count(False) >= 10


@pytest.mark.parametrize("kind", ["mean", "sd"])
def test_a_typed_range_is_judged_against_the_unseen_tail(kind):
    sample = WHOLE[:500]
    typed = MEAN.with_changes({"statistic.type": kind, "statistic.range": [0, sample.wage.max()]})
    verdict = typed.run(data=sample).verdict
    assert not verdict.passes
    assert "beyond any in the file" in verdict.sentence
    assert typed.with_changes({"data.treat_as": "population"}).run(data=sample).verdict.passes


@pytest.mark.parametrize("kind", ["mean", "sd", "quantile", "histogram"])
def test_a_request_gives_the_same_figures(kind):
    result = run(type=kind, column="wage", n=50_000, runs=200)
    request = StatisticPlan.from_toml(result.request.to_toml())
    assert request.statistic.range is not None
    pd.testing.assert_frame_equal(request.run(data=TABLE).summary, result.summary)


def test_a_small_file_gets_no_verdict_on_a_mean_but_does_on_a_count():
    verdict = MEAN.run(data=TABLE[:30]).verdict
    assert verdict.outcome == "can't tell"
    assert "30 usable rows are too few" in verdict.sentence
    assert run(TABLE[:30], type="count", group="union == 1", n=10**6).verdict.passes


def test_a_difference_by_a_coin_flip_has_no_power_until_an_effect_is_assumed():
    table = TABLE.assign(coin=np.random.default_rng(1).integers(0, 2, len(TABLE)))
    settings = {"type": "difference", "column": "wage", "group": "coin == 1", "n": 10**6}
    result = run(table, **settings)
    assert np.isnan(result.summary["power"][0])
    assert "Assume an effect" in result.test_sentence
    assumed = run(table, **settings, effect=result.summary["detectable_effect"][0])
    assert assumed.summary["power"][0] == pytest.approx(0.8, abs=4 * np.sqrt(0.8 * 0.2 / 10_000))


def test_a_quantiles_intervals_are_scored_on_other_draws_than_set_them():
    """On their own draws they would cover in exactly 95% of runs, under every seed."""
    plan = plan_of(type="quantile", distribution={"shape": "normal"}, n=2000, runs=400)
    covered = [
        plan.with_changes({"simulation.seed": seed}).run().summary["coverage"][0]
        for seed in range(20)
    ]
    one_seed = np.sqrt(0.95 * 0.05 / 400)
    assert np.std(covered) > one_seed / 2
    assert np.mean(covered) == pytest.approx(0.95, abs=4 * np.sqrt(2) * one_seed / np.sqrt(20))


def test_a_projects_request_fixes_each_items_range_and_is_judged_on_the_second_table():
    items = [{"name": "Mean wage", "plan": MEAN.to_dict()}]
    project = dpplan.Plan.from_dict({"kind": "project", "items": items})
    sample = WHOLE[:500]
    (item,) = dpplan.simulate(project, data=sample).request.items
    assert item.plan.statistic.range == MEAN.run(data=sample).request.statistic.range
    assert dpplan.simulate(project, data=sample, against=WHOLE).verdict.passes
    assert not dpplan.simulate(project, data=sample, against=WHOLE * 100).verdict.passes
