"""A verdict that is made on a small file must hold on the whole table."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import dpplan
from dpplan import InputError
from dpplan.regression.assessment.verdict import Outcome
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.limit_trade import trimmed_limits
from tests.regression.plans import plan_of, run


def workers(count):
    rng = np.random.default_rng(0)
    education, experience = rng.binomial(18, 0.7, count), rng.integers(0, 45, count)
    log_wage = 4.5 + 0.086 * education + 0.02 * experience + rng.normal(0, 0.6, count)
    table = pd.DataFrame({"education": education, "experience": experience})
    return table.assign(
        wage=np.exp(log_wage).round(2),
        region=rng.choice(["midwest", "northeast", "south", "west"], count),
        smsa=rng.integers(0, 2, count),
    )


WHOLE = workers(50_000)
SMALL = WHOLE.sample(500, random_state=0)
WAGES = {"formula": "wage ~ education + experience", "n": 10**6, "runs": 400}
WAGES |= {"epsilon": 20, "calibration": "tight"}
LOGS = WAGES | {"formula": "log(wage) ~ education + experience", "focus": ["education"]}


def test_requests_that_pass_on_a_sample_hold_where_those_on_a_population_do_not():
    invalid = {"sample": [], "population": []}
    for seed in range(12):
        sample = WHOLE.sample(500, random_state=seed)
        for treat_as, found in invalid.items():
            plan = plan_of(**WAGES, treat_as=treat_as)
            if dpplan.simulate(plan, data=sample).verdict.passes:
                judged = dpplan.simulate(plan, data=sample, against=WHOLE)
                found.append(judged.verdict.outcome is Outcome.INVALID)
    assert len(invalid["sample"]) >= 6
    assert sum(invalid["sample"]) <= stats.binom(len(invalid["sample"]), 0.1).ppf(0.95)
    assert np.mean(invalid["population"]) > 0.5


@pytest.mark.parametrize("engine", ["auto", "rows"])
def test_the_files_own_range_is_judged_against_the_tails_that_it_has_not_seen(engine):
    limits = {"wage": [SMALL.wage.min(), SMALL.wage.max()]}
    settings = WAGES | {"limits": limits, "engine": engine, "runs": 60, "n": 300_000}
    verdict = run(SMALL, **settings).verdict
    assert verdict.outcome is Outcome.INVALID
    assert "values of wage" in verdict.explanation
    assert run(SMALL, **settings, treat_as="population").summary["valid"].all()


def test_limits_that_the_advice_trims_still_hold_on_the_whole_table():
    plan = plan_of(**LOGS)
    limits = trimmed_limits(Simulator(SMALL), plan, "education")
    trimmed = plan.with_changes({"privacy.limits": limits})
    assert dpplan.simulate(trimmed, data=SMALL, against=WHOLE).summary["valid"][1]


def test_the_truth_stays_the_files_fit_and_a_population_keeps_its_range():
    fit = smf.ols(WAGES["formula"], SMALL).fit()
    sample, whole = (run(SMALL, **WAGES, treat_as=each) for each in ("sample", "population"))
    assert sample.summary["truth"].to_numpy() == pytest.approx(fit.params.to_numpy())
    assert sample.summary["file_se"].to_numpy() == pytest.approx(fit.bse.to_numpy())
    assert whole.request.privacy.limits["wage"] == (SMALL.wage.min(), SMALL.wage.max())
    assert sample.request.privacy.limits["wage"][1] > 1.5 * SMALL.wage.max()


def test_a_request_spells_everything_out_and_gives_the_same_figures():
    result = run(SMALL, **LOGS | {"formula": "log(wage) ~ education + region", "n": None})
    request = dpplan.Plan.from_toml(result.request.to_toml())
    assert (request.n, set(request.privacy.limits)) == (500, {"wage", "education"})
    assert request.data.references == {"region": "midwest"}
    pd.testing.assert_frame_equal(dpplan.simulate(request, data=SMALL).summary, result.summary)


@pytest.mark.parametrize(
    "formula",
    [
        "reg wage ib(last).education",
        "reg wage education i.region#i.smsa",
        "reg wage ibn.region education",
        'wage ~ relevel(region, ref = "west") + (experience > 10)',
    ],
)
def test_a_request_runs_whatever_notation_names_its_reference_levels(formula):
    result = run(SMALL, formula=formula, runs=20)
    assert dpplan.simulate(result.request, data=SMALL).terms == result.terms


def test_against_takes_the_limits_and_the_reference_from_the_first_table_only():
    plan = plan_of(**LOGS | {"formula": "log(wage) ~ education + region"})
    first = SMALL[SMALL.region != "midwest"]
    planned = dpplan.simulate(plan, data=first)
    judged = dpplan.simulate(plan, data=first, against=WHOLE)
    fit = smf.ols("np.log(wage) ~ education + C(region, Treatment('northeast'))", WHOLE).fit()
    assert judged.plan.privacy.limits == planned.request.privacy.limits
    assert sorted(judged.summary["truth"]) == pytest.approx(sorted(fit.params))
    assert judged.plan.data.treat_as == "population"


@pytest.mark.parametrize(
    "formula",
    [
        "wage ~ .",
        "reg wage education-region if education > 9",
        "reg wage e*",
        "wage ~ relevel(factor(education), ref = 3)",
        "reg wage ib(freq).region",
    ],
)
def test_a_pattern_or_a_rank_keeps_its_meaning_on_the_second_table(formula):
    first = SMALL.loc[SMALL.education > 10, ["education", "region", "wage"]]
    first = first[(first.region == "south") | (first.wage > 300)]
    second = WHOLE[(WHOLE.region == "west") | (WHOLE.wage > 300)]
    planned = run(first, formula=formula, runs=20)
    judged = dpplan.simulate(planned.plan, data=first, against=second)
    assert judged.setting.references == planned.setting.references
    added = set(judged.terms) - set(planned.terms)
    assert all(term.startswith("education[") for term in added)
    assert bool(added) == any("adds terms" in note for note in judged.verdict.notes)
    pd.testing.assert_frame_equal(planned.request.run(data=first).summary, planned.summary)


@pytest.mark.parametrize(("stated", "limits"), [({}, (0, 1)), ({"kids": [0, 9]}, (0, 9))])
def test_a_column_of_0_and_1_gets_no_limits_from_the_second_table(stated, limits):
    whole = WHOLE.assign(kids=np.random.default_rng(1).poisson(0.3, len(WHOLE)))
    plan = plan_of(formula="wage ~ kids", limits=stated, runs=20)
    judged = dpplan.simulate(plan, data=whole[whole.kids < 2][:500], against=whole)
    assert judged.setting.limits["kids"] == limits
    assert any("0 and 1 in kids" in note for note in judged.verdict.notes) == (not stated)


def test_a_panel_is_still_a_panel_on_the_second_table():
    plan = plan_of(**LOGS | {"epsilon": 200})
    judged = dpplan.simulate(plan, data=SMALL.assign(id=np.arange(500) // 2), against=WHOLE)
    assert judged.verdict.label == "Passes, but the rows aren't independent"


def test_against_names_what_is_wrong():
    with pytest.raises(InputError, match=r'second table.*no column "wage"'):
        dpplan.simulate(plan_of(**WAGES), data=SMALL, against=WHOLE.drop(columns="wage"))
    with pytest.raises(InputError, match="planned on a table"):
        dpplan.simulate(plan_of(), against=WHOLE)


def test_a_coin_flip_has_no_power_until_an_effect_is_assumed():
    table = SMALL.assign(coin=np.random.default_rng(1).integers(0, 2, 500))
    settings = LOGS | {"formula": "log(wage) ~ education + coin", "focus": ["coin"]}
    result = run(table, **settings)
    coin = result.summary.set_index("term").loc["coin"]
    assert np.isnan(coin["power"]) and np.isnan(coin["ols_power"]) and coin["ess"] > 0
    assert "smallest detectable effect" in result.verdict.sentence
    assert any("Assume an effect" in note for note in result.verdict.notes)
    assumed = run(table, **settings | {"runs": 2000}, effects={"coin": coin["detectable_effect"]})
    assert assumed.summary["power"][2] == pytest.approx(0.8, abs=4 * np.sqrt(0.8 * 0.2 / 2000))
    assert run(table, **settings, treat_as="population").summary["power"][2] == 1


def test_a_file_too_small_for_its_tails_gets_no_verdict_and_no_solution():
    plan = plan_of(**LOGS)
    verdict = dpplan.simulate(plan, data=SMALL[:40]).verdict
    assert (verdict.outcome, verdict.passes) == (Outcome.CANT_TELL, False)
    assert "40 usable rows are too few" in str(verdict)
    assert dpplan.solve(plan, "epsilon", data=SMALL[:40]).value is None
    assert run(SMALL[:40], **LOGS, treat_as="population").verdict.passes


def test_the_verdict_leads_with_the_estimate_and_names_the_tolerance_that_fails():
    verdict = run(WHOLE, **LOGS | {"epsilon": 0.5}).verdict
    lead = r"education (\S+) ± (\S+), against ± (\S+) without privacy; power 100%\."
    estimate, private, plain = map(float, re.match(lead, verdict.sentence).groups())
    fit = smf.ols("np.log(wage) ~ education + experience", WHOLE).fit()
    margin = 1.96 * fit.bse["education"] * np.sqrt(len(WHOLE) / 10**6)
    assert estimate == pytest.approx(fit.params["education"], abs=1e-3)
    assert private > plain == pytest.approx(margin, rel=0.1)
    assert verdict.outcome is Outcome.TOO_NOISY
    assert "the median economist's tolerance for width: intervals at most 25%" in verdict.sentence


def test_a_command_whose_own_intervals_fall_short_gets_no_plain_pass():
    """The errors' variance of 1 + x²/2 makes the slope's 1.67 times what OLS reports."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=20_000)
    table = pd.DataFrame({"x": x, "y": x + rng.normal(size=20_000) * np.sqrt(1 + x**2 / 2)})
    result = run(table, formula="y ~ x", n=10**6, epsilon=100, runs=2000)
    covers = 2 * stats.norm.cdf(1.96 / np.sqrt(2.5 / 1.5)) - 1
    assert result.summary["ols_coverage"][1] == pytest.approx(covers, abs=0.03)
    assert re.fullmatch(r"Passes, but OLS's own intervals cover only 8\d%", result.verdict.label)


def test_missing_codes_show_beside_the_verdict_until_they_are_declared():
    table = SMALL.assign(education=SMALL.education.mask(np.arange(500) < 9, 99))
    plan = plan_of(**LOGS)
    assert '"99" may stand for missing' in dpplan.simulate(plan, data=table).verdict.notes[0]
    judged = dpplan.simulate(plan, data=table, against=WHOLE)
    assert "planning file may hold missing codes in education" in judged.verdict.notes[0]
    declared = dpplan.simulate(
        plan.with_changes({"data.column_missing": {"education": [99]}}), data=table
    )
    assert not declared.verdict.caveats
    pd.testing.assert_frame_equal(declared.summary, run(table[9:], **LOGS).summary)


def test_statas_level_sets_the_confidence():
    typed = run(SMALL, formula="reg wage education, level(90)", runs=50)
    same = run(SMALL, formula="wage ~ education", confidence=0.9, runs=50)
    pd.testing.assert_frame_equal(typed.summary, same.summary)
