"""The scenario's violations: literal rows, the pool and the closed forms must all agree."""

import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import ndtr, ndtri
from statsmodels.sandbox.regression.gmm import IV2SLS

import dpplan
from dpplan import InputError, Plan
from dpplan.data.formula.method import Method
from dpplan.plan.link import from_link, to_link
from dpplan.population.scenario import Scenario, scenario_width
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.comparison import inputs_in_use
from dpplan.study.labels import described
from dpplan.workspace.terms import Terms

pytestmark = pytest.mark.slow

ROWS = 200_000
RUNS = 2000
ENDOGENOUS = {"endogeneity": 0.6, "instrument": 0.4, "correlation": 0.7}
EVERYTHING = ENDOGENOUS | {
    "nonlinearity": 0.7,
    "variance_growth": 0.8,
    "heteroscedasticity": 1.5,
    "skew": 6,
    "share_d": 0.2,
    "extra_predictors": 2,
}
TWO_STAGES = {"estimator": "2sls"}
CASES = {
    "bent": {"nonlinearity": 2},
    "growing variance": {"variance_growth": 1},
    "endogenous": ENDOGENOUS,
    "instrumented": ENDOGENOUS | TWO_STAGES,
    "everything": EVERYTHING,
    "everything, instrumented": EVERYTHING | TWO_STAGES,
    "everything, instrumented, without x2": EVERYTHING | TWO_STAGES | {"omit_x2": True},
}
every_case = pytest.mark.parametrize("scenario", CASES.values(), ids=CASES)


def plan_with(scenario, **others):
    return Plan.from_dict({"scenario": scenario, **others})


def population_of(scenario):
    return Simulator().population(plan_with(scenario))


def sample_of(population, limits=None):
    raw, clipped = population.draw(np.random.default_rng(1), 1, ROWS, limits)
    return raw[0], clipped[0]


def parts(population, rows):
    """X, its instruments and y. Without a column z, X is its own instrument."""
    count = len(population.terms)
    predictors, instruments = rows[:count], rows[:count].copy()
    if len(rows) > count + 1:
        instruments[1] = rows[count]
    return predictors, instruments, rows[-1]


def pool_fit(population):
    """The coefficients, and their classical and robust variances for one row."""
    (predictors, instruments, y), weights = parts(population, population.pool), population.weights
    pulls = np.linalg.solve((instruments * weights) @ predictors.T, instruments)
    coefficients = pulls @ (weights * y)
    squares = (y - coefficients @ predictors) ** 2
    return coefficients, pulls**2 @ weights * (squares @ weights), pulls**2 @ (weights * squares)


def assert_means(values, expected, errors=4.5):
    """Along the last axis, within Monte Carlo error."""
    allowed = errors * values.std(axis=-1) / math.sqrt(values.shape[-1]) + 1e-9
    assert (np.abs(values.mean(axis=-1) - expected) <= allowed).all()


def products(population, rows):
    white = population.whitening @ rows
    return white[:, None] * white


@every_case
def test_the_pool_has_the_moments_of_literal_rows(scenario):
    population = population_of(scenario)
    rows, _ = sample_of(population)
    assert len(rows) == population.width == scenario_width(Scenario(**scenario))
    assert_means(products(population, rows), np.eye(population.width))


@pytest.mark.parametrize(
    ("scenario", "ratio"),
    [
        ({"variance_growth": 1}, 3),
        ({"variance_growth": 0.3, "skew": 20}, 1.6),
        ({"nonlinearity": 0.5}, (1 + 5 * 0.5**2) / (1 + 0.5**2)),
        ({"nonlinearity": 2}, (1 + 5 * 2**2) / (1 + 2**2)),
    ],
)
def test_robust_variances_exceed_classical_ones_by_the_closed_form(scenario, ratio):
    population = population_of(scenario)
    coefficients, classical, robust = pool_fit(population)
    np.testing.assert_allclose(coefficients, population.truth, atol=1e-12)
    np.testing.assert_allclose(robust / classical, [1, ratio, 1, 1, 1, 1], rtol=1e-3)

    predictors, _, y = parts(population, sample_of(population)[0])
    fit = sm.OLS(y, predictors.T).fit(cov_type="HC0")
    assert (np.abs(fit.params - population.truth) < 4 * fit.bse).all()
    pulls = ROWS * fit.normalized_cov_params @ predictors * fit.resid
    np.testing.assert_allclose((pulls**2).mean(axis=1), ROWS * fit.bse**2)
    assert_means(pulls**2, robust)


def test_robust_variances_of_2sls_follow_the_instruments_strength():
    """E[z²·x1²] is 1 + 2π²."""
    _, classical, robust = pool_fit(population_of({"variance_growth": 1} | TWO_STAGES))
    np.testing.assert_allclose(robust / classical, [1, 1.5, 1, 1, 1, 1], rtol=2e-3)


def test_endogeneity_biases_ols_by_the_closed_form():
    population = population_of(ENDOGENOUS)
    bias = 0.6 * math.sqrt(1 - 0.4**2) / math.sqrt(1 - 0.7**2)
    target = population.truth + bias * np.array([0, 1, -0.7, 0, 0, 0])
    np.testing.assert_allclose(pool_fit(population)[0], target, atol=1e-12)
    predictors, _, y = parts(population, sample_of(population)[0])
    fit = sm.OLS(y, predictors.T).fit()
    assert (np.abs(fit.params - target) < 4 * fit.bse).all()


def test_statsmodels_finds_the_truth_and_the_stated_first_stage():
    population = population_of(ENDOGENOUS | TWO_STAGES)
    predictors, instruments, y = parts(population, sample_of(population)[0])
    fit = IV2SLS(y, predictors.T, instruments.T).fit()
    assert (np.abs(fit.params - population.truth) < 4 * fit.bse).all()
    variance = 1 / (0.4**2 * (1 - 0.7**2))
    assert pool_fit(population)[1][1] == pytest.approx(variance)
    # A standard error is in inverse proportion to π, whose own is (1 − π²)/√n.
    assert fit.bse[1] == pytest.approx(math.sqrt(variance / ROWS), rel=4 / 0.4 / math.sqrt(ROWS))

    first = sm.OLS(predictors[1], instruments.T).fit()
    partial = first.tvalues[1] / math.sqrt(first.tvalues[1] ** 2 + first.df_resid)
    error = y - population.truth @ predictors
    assert partial == pytest.approx(0.4, abs=4 / math.sqrt(ROWS))
    assert np.corrcoef(first.resid, error)[0, 1] == pytest.approx(0.6, abs=4 / math.sqrt(ROWS))


@pytest.mark.parametrize("changes", [{}, {"omit_x2": True}, {"instrument": 0.001}])
def test_the_instrument_is_exactly_valid_whatever_else_is_violated(changes):
    population = population_of(EVERYTHING | TWO_STAGES | changes)
    np.testing.assert_allclose(pool_fit(population)[0], population.truth, atol=1e-10)
    predictors, instruments, y = parts(population, sample_of(population)[0])
    assert_means(instruments * (y - population.truth @ predictors), 0)


def test_the_errors_keep_a_variance_of_1_beside_the_square():
    population = population_of(EVERYTHING)
    predictors, _, y = parts(population, sample_of(population)[0])
    assert_means((y - population.truth @ predictors) ** 2, 1 + 0.7**2)


def test_ols_and_2sls_are_compared_on_the_same_rows():
    ols, instrumented = (sample_of(population_of(EVERYTHING | e))[0] for e in ({}, TWO_STAGES))
    np.testing.assert_array_equal(ols, np.delete(instrumented, -2, axis=0))


def test_keys_that_the_engines_act_on_leave_the_pool_alone():
    clustered = {"cluster_share": 0.3, "clusters": 20, "errors": "clustered", "instrument": 0.9}
    np.testing.assert_array_equal(population_of(clustered).pool, population_of({}).pool)


@every_case
def test_the_quadrature_gives_what_clipping_does_to_literal_rows(scenario):
    population = population_of(scenario)
    tight = {"x1": (-1, 2), "x2": (-2, 1.5), "z": (-0.5, 1), "y": (-1, 3)}
    limits = population.public_limits(tight, ROWS)
    raw, clipped = sample_of(population, limits)
    shift = population.exact_clipping_shift(limits.lower, limits.upper)
    assert_means(products(population, clipped) - products(population, raw), shift)


@pytest.mark.parametrize("name", ["bent", "growing variance", "endogenous", "instrumented"])
def test_the_quadrature_agrees_with_the_pool_at_the_default_limits(name):
    population = population_of(CASES[name])
    limits, everyone = population.public_limits({}, ROWS), np.arange(len(population.weights))
    in_pool = population.pool_sums(everyone, limits.pool) - population.mean_products
    shift = population.exact_clipping_shift(limits.lower, limits.upper)
    # These limits clip few of the pool's points, so its own figure is rough.
    np.testing.assert_allclose(shift, in_pool, atol=0.15 * np.abs(shift).max())


@every_case
def test_marginals_hold_far_into_the_tails(scenario):
    population = population_of(scenario)
    rows, shares = sample_of(population)[0], np.array([2e-4, 0.01, 0.5, 0.99, 1 - 2e-4])
    for column in population.numeric:
        assert_means(rows[column] <= population.marginal(column).quantile(shares)[:, None], shares)


@pytest.mark.parametrize("name", ["bent", "growing variance", "everything"])
def test_default_limits_clip_no_more_of_a_long_tail_than_of_a_normal_one(name):
    population = population_of(CASES[name])
    y, (lower, upper) = sample_of(population)[0][-1], population.default_limits(3)["y"]
    expected = ROWS * ndtr(-3)
    assert max((y < lower).sum(), (y > upper).sum()) < expected + 4 * math.sqrt(expected)


def test_the_instrument_is_a_bounded_column_but_no_term():
    scenario = TWO_STAGES | {"omit_x2": True, "extra_predictors": 1, "errors": "robust"}
    population = population_of(scenario)
    assert population.terms[1:] == ("x1", "x3", "x4", "x5", "x6")
    assert population.column_names == (*population.terms, "z", "y")
    assert Scenario(**scenario).method == Method(
        errors="robust", correction="none", endogenous=(1,), instruments=(6,)
    )
    assert population.default_limits()["z"] == (-4, 4)
    limits = population.public_limits({"z": (-1, 2)}, ROWS)
    assert (limits.lower[6], limits.upper[6]) == (-1, 2)
    assert Terms.of_scenario(Scenario(**scenario)).takes_limits("z")
    assert not Terms.of_scenario(Scenario()).takes_limits("z")
    with pytest.raises(InputError, match="not a term"):
        Simulator().population(plan_with(scenario, effects={"z": 1}))


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ({"endogeneity": 1}, "from -0.95 to 0.95"),
        ({"instrument": 0}, "from 0.001 to 0.99"),
        ({"clusters": 9}, "from 10 to 100,000"),
        ({"estimator": "iv"}, '"ols" or "2sls"'),
        ({"errors": "hc1"}, '"classical", "robust" or "clustered"'),
    ],
)
def test_a_bad_value_is_refused_with_what_is_allowed(scenario, words):
    with pytest.raises(InputError, match=words):
        plan_with(scenario)


def test_links_and_files_keep_every_key():
    clustered = {"cluster_share": 0.1, "clusters": 12, "errors": "clustered"}
    plan = plan_with(EVERYTHING | TWO_STAGES | clustered)
    assert from_link(to_link(plan)) == Plan.from_toml(plan.to_toml()) == plan


def test_a_comparison_lists_only_the_keys_that_matter():
    optional = {"Strength of the instrument", "Clusters"}
    assert not optional & inputs_in_use(plan_with({})).keys()
    inputs = inputs_in_use(plan_with(TWO_STAGES | {"errors": "clustered"}))
    assert optional <= inputs.keys()
    assert (inputs["Estimator"], inputs["Standard errors"]) == ("2SLS", "clustered")


def test_a_study_names_the_keys_in_words():
    settings = {"estimator": "2sls", "errors": "robust", "variance_growth": 0.5}
    assert described(settings) == "2SLS, robust errors, variance growth γ = 0.5"


def x1_of(scenario, n=100_000, engine="auto"):
    """Its summary, with so little noise and clipping that only the model can be at fault."""
    limits = {name: [-9, 9] for name in ("x1", "x2", "z")} | {"y": [-80, 80]}
    privacy = {"bounds": "public", "epsilon": 1e5, "limits": limits}
    plan = plan_with(scenario, n=n, privacy=privacy, simulation={"runs": RUNS, "engine": engine})
    return dpplan.simulate(plan).summary.set_index("term").loc["x1"]


def assert_coverage(row, expected):
    allowed = 3.5 * math.sqrt(expected * (1 - expected) / RUNS)
    assert [row["ols_coverage"], row["coverage"]] == pytest.approx([expected] * 2, abs=allowed)


def coverage_at(variance_ratio):
    """Of a 95% interval, where the true variance is this many times the one that it assumes."""
    return 2 * ndtr(ndtri(0.975) / math.sqrt(variance_ratio)) - 1


every_size = pytest.mark.parametrize(
    "size",
    [
        pytest.param({"n": 100_000}, id="fast"),
        pytest.param({"n": 10**9}, id="huge"),
        pytest.param({"n": 5000, "engine": "rows"}, id="rows", marks=pytest.mark.slow),
    ],
)


@every_size
@pytest.mark.parametrize(
    ("scenario", "ratio"),
    [
        ({"variance_growth": 1}, 3),
        ({"nonlinearity": 1}, 3),
        ({"variance_growth": 1} | TWO_STAGES, 1.5),
    ],
)
def test_classical_intervals_miss_and_robust_ones_cover(scenario, ratio, size):
    assert_coverage(x1_of(scenario, **size), coverage_at(ratio))
    assert_coverage(x1_of(scenario | {"errors": "robust"}, **size), 0.95)


@every_size
def test_ols_misses_and_2sls_covers_under_endogeneity(size):
    assert_coverage(x1_of(ENDOGENOUS, **size), 0)
    assert_coverage(x1_of(ENDOGENOUS | TWO_STAGES, **size), 0.95)
    assert_coverage(x1_of(EVERYTHING | TWO_STAGES | {"errors": "robust"}, **size), 0.95)


@every_size
def test_only_clustered_intervals_cover_when_clusters_differ(size):
    for errors in ("classical", "robust"):
        row = x1_of({"cluster_share": 0.3, "errors": errors}, **size)
        assert max(row["ols_coverage"], row["coverage"]) < 0.7
    assert_coverage(x1_of({"cluster_share": 0.3, "errors": "clustered"}, **size), 0.95)
