"""The fast engine gives the distributions that literal rows do, and valid intervals cover."""

import numpy as np
import pytest
from scipy import stats

from tests.models.plans import real, run

CHANCE = 1e-4  # that one comparison fails by luck
HIV, SHOOTINGS = "got any distvct", "l_homicide post unemployrt"
CARD = "ivregress 2sls lwage (educ = nearc4) exper black south"
# Null hypotheses near the truth, so that the p-values spread out.
ON_HIV = "\nlincom any + distvct\ntest (any = 0.44) (distvct = -0.03)"
ON_CASTLE = "\ntest (post = 0.2) (unemployrt = 0.05)"
# A table, a model, an ε at which the noise matters, and other settings.
SUMS = {
    "no intercept": ("thornton_hiv", f"reg {HIV}, nocons", 2, {}),
    "robust": ("thornton_hiv", f"reg {HIV}, robust{ON_HIV}", 3, {}),
    "HC3": ("thornton_hiv", f"reg {HIV}, vce(hc3)", 5, {"calibration": "range"}),
    "large clusters": ("thornton_hiv", f"reg {HIV}, cluster(villnum){ON_HIV}", 2, {}),
    "weights": ("castle", f"reg {SHOOTINGS} [pw=popwt]{ON_CASTLE}", 30, {}),
    "small clusters": ("castle", f"reg {SHOOTINGS}, cl(sid){ON_CASTLE}", 15, {}),
    "nested": ("castle", f"xtreg {SHOOTINGS} [aw=popwt], fe i(sid) robust", 200, {"n": 20_000}),
    "nested, by row": ("castle", f"areg {SHOOTINGS}, a(sid)", 50, {}),
    "shared": ("castle", f"areg {SHOOTINGS}, a(year){ON_CASTLE}", 10, {}),
    "many shared levels": ("thornton_hiv", f"areg {HIV}, a(villnum) robust", 20, {}),
    "two ways": ("castle", "feols(l_homicide ~ post | sid + year, cluster = ~sid)", 100, {}),
    "fixed states": ("castle", "reghdfe l_homicide post, a(sid) cl(sid)", 10, {"clusters": 50}),
    "a bent line": ("restaurant_inspections", "reg inspection_score NumberofLocations, r", 30, {}),
    "2SLS": ("close_college", CARD, 30, {}),
    "2SLS, robust": ("close_college", f"{CARD}, robust\ntest educ = exper", 30, {}),
}
MOS = {
    "weights": ("castle", f"reg {SHOOTINGS} [aw=popwt]{ON_CASTLE}"),
    "large clusters": ("thornton_hiv", f"reg {HIV}, cluster(villnum){ON_HIV}"),
    "logit": ("thornton_hiv", f"logit {HIV}\nmargins, dydx(distvct)\ntest any = 2"),
    "probit": ("thornton_hiv", f"probit {HIV}, robust"),
    "Poisson": ("restaurant_inspections", "poisson NumberofLocations inspection_score, robust"),
}
QUICK = {("large clusters", "laplace"), ("2SLS", "gaussian")}


def figures_of(result):
    """Each has one row a run."""
    draws, release = result.draws, result.draws.release
    return {
        "estimate without privacy": draws.ols_estimate,
        "error without privacy": draws.ols_se,
        "estimate": release.estimate,
        "noise": release.estimate - draws.ols_estimate,
        "error": release.se,
        "width": release.high - release.low,
        "p-values": draws.test_p_values.reshape(len(draws.ols_se), -1),
    }


def check_engines_agree(table, command, runs=300, **settings):
    """By Kolmogorov and Smirnov's test, which sees a change in spread as well as in centre."""
    settings = {"n": 5000, "treat_as": "population", **settings}
    fast = run(table, command, runs=2000, **settings)
    literal = run(table, command, runs=runs, engine="rows", seed=1, **settings)
    both, differing = (figures_of(fast), figures_of(literal)), {}
    for name in both[0]:
        for column, pair in enumerate(zip(both[0][name].T, both[1][name].T, strict=True)):
            if not (found := stats.ks_2samp(*pair, method="asymp")).pvalue > CHANCE:
                differing[name, column] = round(found.statistic, 2)
    assert differing == {}
    return fast, literal


def check_covers(result, may_be_cautious=False):
    """As the model's own intervals do, or nearer to 95%."""
    found, runs = result.summary[: len(result.terms)], result.plan.simulation.runs
    allowed = stats.norm.isf(CHANCE) * np.sqrt(0.95 * 0.05 / runs)
    assert found["valid"].all()
    assert (found["coverage"] > np.minimum(found["ols_coverage"], 0.95) - allowed).all()
    if not may_be_cautious:
        assert (found["coverage"] < np.maximum(found["ols_coverage"], 0.95) + allowed).all()


@pytest.mark.parametrize(
    ("name", "mechanism"),
    [
        pytest.param(name, mechanism, marks=[] if (name, mechanism) in QUICK else pytest.mark.slow)
        for name in SUMS
        for mechanism in ("laplace", "gaussian")
    ],
)
def test_noisy_sums_agree_and_cover(name, mechanism):
    table, command, epsilon, settings = SUMS[name]
    settings = {"mechanism": mechanism, "epsilon": epsilon, "calibration": "tight", **settings}
    for result in check_engines_agree(real(table), command, **settings):
        # A variance that is lost in its noise, as large clusters' is here, gets a wide interval.
        check_covers(result, may_be_cautious=result.setting.model.has_large_clusters)


@pytest.mark.slow
@pytest.mark.parametrize("name", MOS)
def test_mos_agrees(name):
    table, command = MOS[name]
    check_engines_agree(real(table), command, mechanism="mos", epsilon=10, mos_fraction=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("errors", ["robust", "cluster(block)"])
def test_few_rows_a_level_cost_the_same_freedom_in_both_engines(errors):
    """With five rows a level, counting the levels twice would add a tenth or more to each error.

    The fast engine gives every level its expected rows, which here is worth up to 2%.
    """
    table = real("cps_mixtape").assign(level=lambda rows: rows.index % 400)
    command, settings = f"areg re78 age, a(level) {errors}", {"n": 2000, "epsilon": 1e5}
    fast, literal = (
        run(table.eval("block = level // 10"), command, engine=engine, runs=runs, **settings).draws
        for engine, runs in (("auto", 4000), ("rows", 400))
    )
    for own, other in (fast.ols_se, literal.ols_se), (fast.release.se, literal.release.se):
        assert abs(own.mean() - other.mean()) < 0.02 * other.mean() + 3 * other.std() / 400**0.5


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize("errors", ["robust", "cluster(Year)"])
@pytest.mark.parametrize("n", [10**6, 10**8])
def test_long_tails_are_not_clipped_out_of_the_errors(n, errors, mechanism):
    """A few chains with thousands of locations hold much of Weekend's variance."""
    command = f"reg NumberofLocations Weekend, {errors}"
    settings = {"n": n, "mechanism": mechanism, "calibration": "tight", "treat_as": "population"}
    result = run(real("restaurant_inspections"), command, runs=2000, **settings)
    check_covers(result)
    assert (result.summary["ci_ratio"] > 0.995).all()


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize(("n", "epsilon"), [(10**4, 20), (10**6, 1)])
def test_large_clusters_cost_little_once_their_totals_stand_out(n, epsilon, mechanism):
    settings = {"n": n, "epsilon": epsilon, "mechanism": mechanism, "calibration": "tight"}
    result = run(real("thornton_hiv"), f"reg {HIV}, cluster(villnum)", runs=2000, **settings)
    check_covers(result)
    np.testing.assert_allclose(result.summary["ci_ratio"], 1, atol=0.03)


@pytest.mark.parametrize("errors", ["robust", "cluster(villnum)"])
def test_a_private_joint_test_has_about_its_size(errors):
    settings = {"n": 10**5, "epsilon": 1, "calibration": "tight", "runs": 2000}
    result = run(real("thornton_hiv"), f"reg {HIV}, {errors}\ntest any distvct", **settings)
    sizes = (result.draws.test_p_values[:, 0, [1, 3]] < 0.05).mean(axis=0)
    np.testing.assert_allclose(sizes, 0.05, atol=stats.norm.isf(CHANCE) * np.sqrt(0.0475 / 2000))
