"""Against figures from outside the project."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import norm
from statsmodels.stats.power import TTestIndPower

from dpplan.regression.simulation.simulator import Simulator
from dpplan.sampling.samples import sums_of_products
from tests.regression.plans import AUTHORS_LIMITS, awkward_table, plan_of, run, summary

# Bootstrap standard errors and CI ratios from the R code of Barrientos, Williams, Snoke and Bowen
# (2024), UrbanInstitute/formal-privacy-comp-appendix. Each is the mean of four fits.
AUTHORS_CODE = {
    ("laplace", 1): (
        [0.02194, 0.01486, 0.01424, 0.02634, 0.02639, 0.01653],
        [3.515, 4.92, 4.722, 3.459, 3.491, 2.66],
    ),
    ("laplace", 5): (
        [0.00756, 0.00427, 0.0042, 0.00917, 0.00921, 0.00703],
        [1.191, 1.369, 1.338, 1.188, 1.188, 1.112],
    ),
    ("gaussian", 0.5): (
        [0.03151, 0.02139, 0.02053, 0.0373, 0.03749, 0.02342],
        [4.964, 6.774, 6.487, 4.792, 4.826, 3.685],
    ),
    ("gaussian", 5): (
        [0.00727, 0.00403, 0.00398, 0.00888, 0.00885, 0.00685],
        [1.145, 1.265, 1.259, 1.143, 1.142, 1.082],
    ),
}
# Williams's 2026 slides: Gaussian noise, DP range bounds, SNR 0.01, pooled over the terms.
SLIDES_ESS = {0.5: 16_483, 1: 41_856, 5: 93_107, 10: 97_743, 1e6: 100_257}


@pytest.mark.parametrize(("mechanism", "epsilon"), AUTHORS_CODE)
def test_the_authors_code_within_4_percent(mechanism, epsilon):
    result = run(mechanism=mechanism, epsilon=epsilon, bounds="public", limits=AUTHORS_LIMITS)
    means = result.runs.groupby("term", sort=False)[["se", "ci_ratio"]].mean()
    np.testing.assert_allclose(means.T, AUTHORS_CODE[mechanism, epsilon], rtol=0.04)


@pytest.mark.parametrize("epsilon", SLIDES_ESS)
def test_the_slides_ess_within_5_percent(epsilon):
    ess = summary(mechanism="gaussian", epsilon=epsilon, snr=0.01)["ess"]
    assert ess.mean() == pytest.approx(SLIDES_ESS[epsilon], rel=0.05)


@pytest.mark.parametrize("formula", [None, "income ~ year + I(year^2) + group"])
def test_ols_matches_statsmodels(formula):
    plan = plan_of(formula=formula) if formula else plan_of(correlation=0.99, skew=4)
    population = Simulator(awkward_table() if formula else None).population(plan)
    rows, _ = population.draw(np.random.default_rng(0), 1, 3000)
    fit = population.estimator.fit(sums_of_products(population.whitening @ rows), 3000)
    expected = sm.OLS(rows[0, -1], rows[0, :-1].T).fit(method="qr")
    np.testing.assert_allclose(fit.estimate[0], expected.params, rtol=1e-6)
    np.testing.assert_allclose(fit.se[0], expected.bse, rtol=1e-4)


@pytest.mark.parametrize("n", [200, 100_000, 10**9])
def test_without_noise_power_and_coverage_are_the_textbooks(n):
    # x5 has variance 1/4, so this effect is 2.8 standard errors: 80% power.
    effect, runs = 2.8016 * 2 / np.sqrt(n), 4000
    result = summary(n=n, runs=runs, effects={"x5": effect}, epsilon=1e6, bounds="group")
    power = TTestIndPower().power(effect, (n - 4) / 2, 0.05)
    assert result.loc["x5", "ols_power"] == pytest.approx(power, abs=3.5 * np.sqrt(0.16 / runs))
    np.testing.assert_allclose(result["ols_coverage"], 0.95, atol=3.5 * np.sqrt(0.0475 / runs))
    np.testing.assert_allclose(result["ess"], n, rtol=1e-3)


@pytest.mark.parametrize(
    "scenario",
    [{}, {"snr": 3, "correlation": -0.6, "share_d": 0.05, "skew": -8, "heteroscedasticity": 2}],
)
@pytest.mark.slow
def test_the_scenario_has_its_stated_moments(scenario):
    plan, n = plan_of(**scenario), 1_000_000
    population = Simulator().population(plan)
    rows = population.draw(np.random.default_rng(0), 1, n)[0][0]
    signal = population.truth @ rows[:-1]
    assert len(set(population.truth)) == 1
    assert signal.var() == pytest.approx(plan.scenario.snr, rel=4 * np.sqrt(2 / n))
    assert (rows[-1] - signal).var() == pytest.approx(1, abs=4 * np.sqrt(4 / n))
    white = population.whitening @ rows  # the pool stands for the same population
    products = white[:, None] * white
    assert (
        np.abs(products.mean(axis=2) - np.eye(7)) <= 4.5 * products.std(axis=2) / 1000 + 1e-9
    ).all()


def test_tight_limits_give_the_censored_normals_bias():
    """Clipping x1 to ±1 scales its slope by E[x·c]/E[c²], and leaves the other terms alone."""
    limits = {"x1": [-1, 1], "x2": [-9, 9], "y": [-99, 99]}
    result = run(n=150_000, snr=20, epsilon=1e6, bounds="public", limits=limits, runs=4000)
    inside, table = 2 * norm.cdf(1) - 1, result.summary
    expected = np.zeros(6)
    expected[1] = table["truth"][1] * (inside / (1 - 2 * norm.pdf(1)) - 1)
    assert (np.abs(table["bias"] - expected) < 4 * table["bias_se"]).all()
    assert result.setting.bounds[0].clipped_share == pytest.approx(1 - inside)
