"""Every estimator, weight and kind of error, against pyfixest, statsmodels or its definition."""

import warnings

import numpy as np
import pandas as pd
import pyfixest
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

from dpplan import InputError
from dpplan.regression.assessment.joint_tests import stated_tests
from tests.models.plans import on_file, panel, population_of

LINEAR = {
    "reg y x d {weights}, {errors}": "y ~ x + d",
    "reg y x d {weights}, nocons {errors}": "y ~ x + d - 1",
    "reghdfe y x d {weights}, a(person) {errors}": "y ~ x + d | person",
    "reghdfe y x d {weights}, a(year) {errors}": "y ~ x + d | year",
    "reghdfe y x d {weights}, a(person year) {errors}": "y ~ x + d | person + year",
    "ivregress 2sls y x (d = z q) {weights}, small {errors}": "y ~ x | d ~ z + q",
    "ivreghdfe y x (d = z) {weights}, a(firm year) {errors}": "y ~ x | firm + year | d ~ z",
}
FAMILIES = {
    "logit won": sm.families.Binomial(),
    "probit won": sm.families.Binomial(sm.families.links.Probit()),
    "poisson visits": sm.families.Poisson(),
}
# As typed, and the column of the clusters.
ERRORS = {"": None, "vce(robust)": None, "vce(cluster person)": "person", "cl(state)": "state"}
FOLLOW_UPS = "\nlincom x - 2*d + 1\ntest (x = 1) (d = 1)"


def rows_for(weights):
    table = panel()
    return table.loc[table.index.repeat(table["copies"])] if "fw" in weights else table


def check_fit(population, estimates, covariance, freedom):
    """Of x and d, with their combination and their joint test."""
    at = [population.terms.index(term) for term in ("x", "d", "x - 2*d + 1")]
    mix = np.array([[1, 0], [0, 1], [1, -2]])
    np.testing.assert_allclose(population.truth[at], mix @ estimates + [0, 0, 1], rtol=1e-5)
    errors = np.sqrt(np.diag(mix @ covariance @ mix.T))
    np.testing.assert_allclose(population.file_se[at], errors, rtol=1e-5)
    wald = (estimates - 1) @ np.linalg.solve(covariance, estimates - 1)
    p_value = stats.f.sf(wald / 2, 2, freedom) if freedom else stats.chi2.sf(wald, 2)
    assert np.log(stated_tests(population)[0].file_p_value + 1e-30) == pytest.approx(
        np.log(p_value + 1e-30), rel=1e-3
    )


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize(
    "weights",
    ["[aw=w]", *(pytest.param(w, marks=pytest.mark.slow) for w in ("", "[pw=w]", "[fw=copies]"))],
)
@pytest.mark.parametrize("command", LINEAR)
def test_linear_models_match_pyfixest(command, weights, errors):
    is_robust = errors or "pw" in weights
    vcov = {"CRV1": ERRORS[errors]} if ERRORS[errors] else "hetero" if is_robust else "iid"
    with warnings.catch_warnings(action="ignore"):
        fit = pyfixest.feols(
            LINEAR[command],
            rows_for(weights).reset_index(drop=True),
            vcov,
            weights="w" if "=w" in weights else None,
        )
    at = [list(fit.coef().index).index(term) for term in ("x", "d")]
    population = population_of(panel(), command.format(weights=weights, errors=errors) + FOLLOW_UPS)
    check_fit(population, fit.coef().to_numpy()[at], fit._vcov[np.ix_(at, at)], fit._df_t)


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("weights", ["", "[pw=w]", "[fw=copies]"])
@pytest.mark.parametrize("command", FAMILIES)
def test_other_families_match_statsmodels(command, weights, errors):
    table = rows_for(weights).reset_index(drop=True)
    own = table["w"] if "pw" in weights else None
    with warnings.catch_warnings(action="ignore"):
        x, y = sm.add_constant(table[["x", "d"]]), table[command.split()[1]]
        model = sm.GLM(y, x, FAMILIES[command], var_weights=own)
        estimates = model.fit(tol=1e-12).params.to_numpy()
    covariance = np.linalg.inv(-model.hessian(estimates, observed=True))
    if errors or "pw" in weights:
        clusters = table[ERRORS[errors]] if ERRORS[errors] else table.index
        scores = pd.DataFrame(model.score_obs(estimates)).groupby(clusters).sum().to_numpy()
        covariance = covariance @ scores.T @ scores @ covariance * len(scores) / (len(scores) - 1)
    population = population_of(panel(), f"{command} x d {weights}, {errors}" + FOLLOW_UPS)
    check_fit(population, estimates[1:], covariance[1:, 1:], None)


@pytest.mark.parametrize("command", ["logit won", "probit won", "poisson visits"])
def test_margins_match_statsmodels(command):
    family, outcome = command.split()
    fit = getattr(smf, family)(f"{outcome} ~ x + member", panel()).fit(disp=False, tol=1e-12)
    expected = fit.get_margeff(dummy=True)
    found = on_file(panel(), f"{command} x i.member\nmargins, dydx(*)")[-2:]
    np.testing.assert_allclose(found.T, [expected.margeff, expected.margeff_se], rtol=1e-5)


def test_a_margin_goes_through_squares_and_interactions_at_the_weighted_means():
    table = panel()
    fit = smf.wls("y ~ x * d + I(x**2)", table, weights=table["w"]).fit(cov_type="HC1")
    x, d = np.average(table[["x", "d"]], axis=0, weights=table["w"])
    expected = fit.t_test([0, 1, 0, d, 2 * x])
    found = on_file(table, "reg y c.x##c.d c.x#c.x [pw=w]\nmargins, dydx(x)").loc["dydx(x)"]
    assert list(found) == pytest.approx([expected.effect.item(), expected.sd.item()], rel=1e-6)


def error_by_definition(table, effects, power, cluster=None, weighted=False, instrumented=False):
    """Of d's coefficient, with every dummy built and the whole hat matrix."""
    dummies = [pd.get_dummies(table[name], dtype=float) for name in effects]
    roots = np.sqrt(table[["w"]].to_numpy()) if weighted else np.ones((len(table), 1))
    x, z = (
        np.column_stack([table[names], np.ones(len(table)), *dummies]) * roots
        for names in (["d", "x"], ["z", "q", "x"])
    )
    y, fitted = table["y"] * roots[:, 0], z @ np.linalg.pinv(z) @ x if instrumented else x
    solving = np.linalg.pinv(fitted, 1e-10)
    residuals, slack = (y - x @ solving @ y).to_numpy(), np.eye(len(y)) - fitted @ solving
    variance = 0
    for own in table.groupby(cluster or table.index).indices.values():
        values, vectors = np.linalg.eigh(slack[np.ix_(own, own)])
        vectors, values = vectors[:, values > 1e-9], values[values > 1e-9]
        variance += (solving[0, own] @ vectors / values**power @ vectors.T @ residuals[own]) ** 2
    return np.sqrt(variance)


LM, IV = "lm_robust(y ~ d + x", "iv_robust(y ~ d + x | z + q + x"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "effects", "power", "settings"),
    [
        (f"{LM}, weights = w)", [], 0.5, {"weighted": True}),
        ("areg y d x, a(year) vce(hc3)", ["year"], 1, {}),
        (f"{LM}, fixed_effects = ~state + year)", ["state", "year"], 0.5, {}),
        (
            f'{LM}, fixed_effects = ~state + year, weights = w, se_type = "HC3")',
            ["state", "year"],
            1,
            {"weighted": True},
        ),
        ("reg y d x, vce(hc2 state)", [], 0.5, {"cluster": "state"}),
        (f"{LM}, fixed_effects = ~year, clusters = firm)", ["year"], 0.5, {"cluster": "firm"}),
        (
            f"{LM}, fixed_effects = ~person + year, clusters = person)",
            ["person", "year"],
            0.5,
            {"cluster": "person"},
        ),
        (f"{IV})", [], 0.5, {"instrumented": True}),
        (
            f"{IV}, fixed_effects = ~year, clusters = state)",
            ["year"],
            0.5,
            {"cluster": "state", "instrumented": True},
        ),
    ],
)
def test_errors_that_allow_for_leverage_match_their_definition(command, effects, power, settings):
    expected = error_by_definition(panel(), effects, power, **settings)
    assert on_file(panel(), command).loc["d", "file_se"] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("errors", ["hc2", "hc3"])
def test_a_balanced_panel_keeps_its_leverage_at_any_n(errors):
    table = panel().groupby("person").head(2)
    command = f"areg y d x, a(person) vce({errors})"
    population, n = population_of(table, command), 10**6
    typical = population.standard_errors(n) * np.sqrt(population.freedom(n).correction)
    np.testing.assert_allclose(typical * np.sqrt(n / len(table)), population.file_se, rtol=0.05)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"{LM}, clusters = state, weights = w)", "CR2 errors can't be planned with weights"),
        (f"{LM}, fixed_effects = ~person)", "HC2 errors can't be planned with an absorbed effect"),
    ],
)
def test_leverage_that_would_be_wrong_is_refused(command, words):
    with pytest.raises(InputError, match=words):
        population_of(panel(), command)
