"""2SLS where columns depend on each other, and where the first stage is weak."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.sandbox.regression.gmm import IV2SLS

from dpplan.population.estimator import WEAK_FIRST_STAGE
from tests.models.plans import panel, population_of, real, run


def check_against_statsmodels(table, outcome, endogenous, instruments, exogenous):
    command = f"ivregress 2sls {outcome} ({endogenous} = {instruments}) {exogenous}, small"
    x, z = (
        sm.add_constant(table[f"{names} {exogenous}".split()].astype(float))
        for names in (endogenous, instruments)
    )
    fit = IV2SLS(table[outcome].astype(float), x, z).fit()
    settings = {"n": 10**6, "epsilon": 1e4, "runs": 400, "treat_as": "population"}
    found = run(table, command, calibration="tight", **settings).summary
    np.testing.assert_allclose(found[["truth", "file_se"]].T, [fit.params, fit.bse], rtol=1e-5)
    np.testing.assert_allclose(found["se"], fit.bse * np.sqrt(fit.df_resid / 10**6), rtol=0.02)
    np.testing.assert_allclose(found["ci_ratio"], 1, atol=0.01)
    assert not found["failed"].any()


@pytest.mark.parametrize("rounding", [0, 1e-7, 1e-5])
def test_age_may_instrument_experience_beside_schooling(rounding):
    """As in Card (1995). Age is schooling plus experience plus 6, so the columns lack a rank."""
    table = real("close_college").astype(float).eval("age = educ + exper + 6")
    table["age"] += rounding * np.random.default_rng(0).normal(size=len(table))
    table = table.eval("exper2 = exper**2").eval("age2 = age**2")
    check_against_statsmodels(table, "lwage", "educ exper exper2", "nearc4 age age2", "black smsa")


def test_the_outcome_may_be_a_predictor_less_its_instrument():
    """Consumption is income less investment."""
    table = panel().eval("income = y + 3 * z")
    check_against_statsmodels(table, "y", "income", "z", "member")


def test_a_predictor_may_be_a_sum_of_its_instruments():
    check_against_statsmodels(panel().eval("both = z + q"), "y", "both", "z q", "x")


@pytest.mark.parametrize(("instrument", "is_weak"), [("z", False), ("w", True)])
def test_a_table_is_doubted_when_its_first_stage_is_weak(instrument, is_weak):
    table = panel()
    f = sm.OLS(table["d"], sm.add_constant(table[["x", instrument]])).fit().tvalues[instrument] ** 2
    result = run(table, f"ivregress 2sls y x (d = {instrument})", runs=20)
    assert (WEAK_FIRST_STAGE in result.setting.file.caveats) == (f < 10) == is_weak


@pytest.mark.parametrize(
    ("n", "estimator", "is_weak"),
    [(10**4, "2sls", True), (10**5, "2sls", False), (10**4, "ols", False)],
)
def test_the_scenario_is_doubted_at_an_n_that_leaves_its_first_stage_weak(n, estimator, is_weak):
    """F is 1 + n·π², which is 5 and 41."""
    scenario = {"instrument": 0.02, "estimator": estimator}
    verdict = run(None, scenario=scenario, n=n, runs=20).verdict
    assert (WEAK_FIRST_STAGE in verdict.caveats) == is_weak


@pytest.mark.parametrize("estimator", ["ols", "2sls"])
def test_clusters_have_their_share_of_the_variance_under_either_estimator(estimator):
    scenario = {"cluster_share": 0.3, "instrument": 0.1, "estimator": estimator}
    population = population_of(None, scenario=scenario)
    x = population.pool[: len(population.terms)]
    shifts = population.cluster_effects.covariance
    assert np.trace((x * population.weights) @ x.T @ shifts) == pytest.approx(0.3)
