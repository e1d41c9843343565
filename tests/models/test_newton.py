"""Newton steps: their parts against closed forms, their two engines, and their intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dpplan
from benchmarks.newton import SPECIFICATIONS
from dpplan.regression.assessment.verdict import Outcome
from dpplan.regression.mechanisms.newton import fast
from dpplan.regression.mechanisms.newton.clipping import histogram, read_histogram
from dpplan.regression.mechanisms.newton.coordinates import Coordinates
from dpplan.regression.mechanisms.newton.guide import simulated_guide
from dpplan.regression.mechanisms.newton.stand_ins import WeightedSample
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.passing_epsilon import smallest_passing_epsilon
from tests.models.plans import plan_of, population_of, real, run
from tests.models.test_engines import CARD, CHANCE, HIV, ON_HIV, SHOOTINGS, check_covers

Z = stats.norm.isf(CHANCE / 2)
EARNINGS = "re78 re75 educ c.age##c.age black"
# A table, a command, and its other settings.
MODELS = {
    "OLS": ("cps_mixtape", f"reg {EARNINGS}", {"focus": ["educ"]}),
    "weights": ("castle", f"reg {SHOOTINGS} [pw=popwt]", {}),
    "2SLS": ("close_college", f"{CARD}, robust", {"focus": ["educ"]}),
    "a spare instrument": (
        "close_college",
        "ivregress 2sls lwage (educ = nearc4 married) exper black, r",
        {"focus": ["educ"]},
    ),
    "logit": ("thornton_hiv", f"logit {HIV}\nmargins, dydx(any)", {"focus": ["dydx(any)"]}),
    "probit": ("thornton_hiv", f"probit {HIV}, robust", {}),
    "Poisson": ("nhefs_complete", "poisson smokeintensity age wt71 qsmk, r", {"focus": ["age"]}),
    "a logit by unit": (
        "thornton_hiv",
        f"logit {HIV}",
        {"unit": "villnum", "where": "!is.na(villnum)", "focus": ["any"]},
    ),
    "person effects": ("adult_services", "areg lnw unsafe llength hot, a(id) cl(id)", {}),
    "shared effects": ("cps_mixtape", "areg re78 re75 age black, a(educ) r", {}),
    "two ways": ("castle", "reghdfe l_homicide post, a(sid year) cl(sid)", {"unit": "sid"}),
    "large clusters": ("thornton_hiv", f"reg {HIV}, cluster(villnum){ON_HIV}", {}),
}


def newton(table, command=None, **settings):
    return run(table, command, **{"mechanism": "newton", "treat_as": "population", **settings})


def test_a_histogram_gives_a_power_laws_quantile_and_slope():
    count, tail, sd = 10**6, 3.0, 20.0
    sizes = stats.pareto(tail).isf((np.arange(count) + 0.5) / count)
    found = read_histogram(histogram(sizes[None], 1.0), sd, count, usual=100)
    # It counts those within a factor of 2^1.5, and 4·√6 SDs of noise are visible.
    beyond = 4 * np.sqrt(6) * sd / (1 - 2 ** (-1.5 * tail))
    assert found.farthest[0] == pytest.approx((count / beyond) ** (1 / tail), rel=0.12)
    assert found.stretch[0] == pytest.approx(8 ** (1 / tail), rel=0.01)
    assert found.typical[0] == pytest.approx(np.sqrt(tail / (tail - 2)), rel=0.03)


def test_noise_alone_seldom_passes_for_a_tail():
    rng = np.random.default_rng(0)
    exact = histogram(np.abs(rng.standard_normal((1, 10**5))), 1.0)
    noisy = exact + 50 * rng.standard_normal((20_000, exact.shape[1]))
    farthest = read_histogram(noisy, 50, 10**5, usual=2).farthest
    assert (farthest > 8).mean() < 5e-4
    assert farthest.max() < 1000


def test_stand_ins_keep_the_extremes_and_are_unbiased():
    rng = np.random.default_rng(0)
    values, shares = rng.lognormal(0, 2, 5000), rng.dirichlet(np.full(5000, 5.0))
    sample = WeightedSample(shares, [np.ones(5000), values], 200)
    draws = [sample.draw(rng) for _ in range(400)]
    assert all(values.argmax() in picks and len(set(picks)) == 200 for picks, _ in draws)
    means = np.array([np.sin(values[picks]) @ own for picks, own in draws])
    assert abs(means.mean() - np.sin(values) @ shares) < Z * stats.sem(means)


@pytest.mark.parametrize("on_a_table", [True, False])
@pytest.mark.parametrize("fidelity", [0, 0.7, 1])
def test_a_guide_is_a_sample_whose_slopes_shrink_as_its_columns_are_shuffled(fidelity, on_a_table):
    """A pair of values stays together with chance fidelity², and so does their covariance."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    table = pd.DataFrame({"x1": x, "y": x + rng.normal(size=3000)})
    population = population_of(table, "y ~ x1") if on_a_table else population_of(None)
    coordinates = Coordinates(population)
    guides = [simulated_guide(population, coordinates, fidelity, rng) for _ in range(60)]
    slopes = np.array([(coordinates.to_own_units @ each.coefficients)[1] for each in guides])
    assert slopes.std() > 0.01
    assert abs(slopes.mean() - fidelity**2 * population.truth[1]) < Z * stats.sem(slopes)


@pytest.mark.parametrize("name", MODELS)
def test_batches_give_together_what_each_gives_alone(name, monkeypatch):
    table, command, settings = MODELS[name]
    settings = settings | {"n": 100_000, "epsilon": 2, "runs": 130}  # so the last batch is short
    together = newton(real(table), command, **settings).draws.release
    monkeypatch.setattr(fast, "_VALUES_TOGETHER", 0)
    alone = newton(real(table), command, **settings).draws.release
    assert np.isfinite(alone.se).mean() > 0.5
    for one, other in zip(together.arrays, alone.arrays, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-6)


def test_centring_and_scaling_change_nothing():
    table, settings = real("cps_mixtape"), {"n": 10**5, "epsilon": 0.2, "runs": 400}
    moved = table.assign(re78=table["re78"].astype(float) * 1e-9 + 5, age=table["age"] * 1e6 - 3e9)
    one, other = (
        newton(each, "reg re78 age educ, r", **settings).summary for each in (table, moved)
    )
    error = np.hypot(one["ci_ratio_se"], other["ci_ratio_se"])
    # Runs that share a guide aren't independent, which adds under 1%.
    assert (abs(one["ci_ratio"] - other["ci_ratio"]) < Z * error + 0.01)[1:].all()
    assert one["ci_ratio"][1] > 1.1


def test_a_rare_category_outside_the_focus_does_not_spoil_it():
    """Its 1,000 rows are too few for the first histograms to see."""
    settings = {"scenario": {"share_d": 0.01}, "epsilon": 1, "focus": ["x1"], "runs": 400}
    result = run(None, mechanism="newton", **settings)
    assert result.verdict.passes
    check_covers(result, may_be_cautious=True)


def test_rare_outcomes_are_not_clipped_away():
    """A thousand events are too few for the first histograms to see."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    table = pd.DataFrame({"x": x, "y": 1 * (rng.random(4000) < 0.02 * np.exp(x / 2))})
    for command in "logit y x", "poisson y x, r", "reg y x, r":
        found = newton(table, command, n=50_000, epsilon=5, runs=400).summary.iloc[1]
        assert found["valid"] and found["ci_ratio"] < 1.3


@pytest.mark.parametrize("noise", [0.1, 0.001])
def test_a_samples_unseen_tails_keep_to_a_tight_fit(noise):
    x, error = np.random.default_rng(0).normal(size=(2, 2000))
    table = pd.DataFrame({"x": x, "y": 1 + 2 * x + noise * error})
    assert newton(table, "reg y x", n=50_000, epsilon=2, treat_as="sample", runs=400).verdict.passes


def test_a_samples_unseen_tails_add_to_the_clipping_bias():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": np.arange(500) % 2, "y": rng.lognormal(0, 1.5, 500)})
    table["y"] *= table["x"] + 0.1
    settings = {"n": 10**7, "epsilon": 0.002, "runs": 400}
    whole, sample = (
        newton(table, "reg y x, r", treat_as=each, **settings) for each in ("population", "sample")
    )
    assert (
        abs(sample.summary["bias"][1])
        > abs(whole.summary["bias"][1]) + Z * sample.summary["bias_se"][1]
    )


def test_a_poisson_fit_that_has_not_converged_gives_no_wild_answer():
    command = "poisson count_working earnings_med i.year, r"
    result = newton(real("scorecard"), command, n=20_000, epsilon=1, runs=200)
    assert result.verdict.outcome is Outcome.INVALID
    off = abs(result.draws.release.estimate - result.draws.ols_estimate) / result.draws.ols_se
    assert np.isnan(off).any() and not (off > 1000).any()


def test_the_focus_gets_the_precision():
    simulator = Simulator(real("cps_mixtape"))
    every, one = (
        simulator.run(
            plan_of(f"reg {EARNINGS}, r", n=10**6, mechanism="newton", epsilon=0.1, focus=focus)
        )
        for focus in ([], ["educ"])
    )
    ratios = [each.summary.set_index("term")["ci_ratio"] for each in (every, one)]
    assert ratios[1]["educ"] < ratios[0]["educ"] - 0.1
    assert ratios[1]["re75"] > ratios[0]["re75"] + 0.1
    check_covers(one, may_be_cautious=True)


def test_classical_errors_stay_in_the_table_and_robust_ones_measure_privacys_cost():
    import statsmodels.formula.api as smf

    table, command = real("restaurant_inspections"), "inspection_score ~ NumberofLocations"
    found = newton(table, command, n=10**6, epsilon=1e4, runs=200).summary
    classical, robust = (smf.ols(command, table).fit(cov_type=k).bse for k in ("nonrobust", "HC1"))
    shrink = np.sqrt(len(table) / 10**6)
    assert abs(robust / classical - 1).max() > 0.05
    np.testing.assert_allclose(found["se"], classical * shrink, rtol=0.005)
    np.testing.assert_allclose(found["private_se"], robust * shrink, rtol=0.005)
    np.testing.assert_allclose(found["ci_ratio"], 1, atol=0.005)


def test_outliers_too_few_to_see_make_a_plan_invalid_until_they_show():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": np.arange(20_000) % 2, "y": np.r_[rng.normal(size=19_999), 150]})
    few, many = (newton(table, "reg y x, r", n=10**6, epsilon=each, runs=400) for each in (0.2, 20))
    assert few.verdict.outcome is Outcome.INVALID
    assert many.verdict.outcome is Outcome.PASSES


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("fidelity", [0, 1])
def test_intervals_cover_from_a_small_budget_to_a_huge_n(name, fidelity):
    table, command, settings = MODELS[name]
    simulator, valid = Simulator(real(table)), []
    for n, epsilon in (20_000, 1), (10**6, 1), (10**8, 1), (10**9, 0.1):
        own = {"n": n, "epsilon": epsilon, "fidelity": fidelity, "treat_as": "population"}
        result = simulator.run(plan_of(command, mechanism="newton", runs=600, **own | settings))
        valid.append(result.verdict.outcome is not Outcome.INVALID)
        if valid[-1]:
            coverage = result.metrics.figures["coverage"][result.focus]
            assert (coverage > 0.95 - Z * np.sqrt(0.95 * 0.05 / 600)).all()
    assert all(valid[1:])
    assert result.verdict.passes


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_engines_agree(name):
    table, command, settings = MODELS[name]
    epsilon = {"two ways": 30, "a logit by unit": 30, "large clusters": 5, "2SLS": 10}.get(name, 3)
    settings = {"n": 10_000, "epsilon": epsilon, **settings}
    fast = newton(real(table), command, runs=2000, **settings)
    literal = newton(real(table), command, runs=200, engine="rows", seed=1, **settings)
    for result in fast, literal:
        check_covers(result, may_be_cautious=True)
    noises = [each.draws.release.estimate - each.draws.ols_estimate for each in (fast, literal)]
    for pair in noises, [each.draws.release.estimate for each in (fast, literal)]:
        assert stats.ks_2samp(*pair, method="asymp", nan_policy="omit").pvalue.min() > CHANCE
    one, other = (each.summary[: len(each.terms)] for each in (fast, literal))
    error = np.hypot(one["ci_ratio_se"], other["ci_ratio_se"])
    # Runs that share a guide or stand-ins aren't independent, which the errors leave out.
    assert (abs(one["ci_ratio"] - other["ci_ratio"]) < Z * error + 0.03 * other["ci_ratio"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["OLS", "2SLS", "probit", "Poisson", "shared effects"])
@pytest.mark.parametrize(("n", "epsilon"), [(10_000, 2), (10_000, 10_000)])
def test_literal_releases_cover_from_a_guide_that_is_all_wrong(name, n, epsilon):
    """Its columns are shuffled, and any outcome that is a number is on another scale."""
    (table, command, settings), rng = MODELS[name], np.random.default_rng(0)
    plan = plan_of(command, mechanism="newton", n=n, epsilon=epsilon, **settings)
    design = Simulator(real(table)).design(plan)
    rows = real(table)[design.kept][design.columns_used]
    guide = rows.sample(600, random_state=0).reset_index(drop=True)
    for column in guide:
        moved = np.flatnonzero(rng.random(600) < 0.6)
        guide.loc[moved, column] = guide[column].to_numpy()[rng.permutation(moved)]
    if name != "probit":
        guide[design.outcome] = guide[design.outcome] * (5.0 if name == "Poisson" else 0.05)
    truth, count = population_of(rows, command).truth, 100
    samples = (rows.iloc[rng.integers(len(rows), size=n)] for _ in range(count))
    found = [dpplan.rehearse(plan, data=guide, rows=each, seed=k) for k, each in enumerate(samples)]
    low, high = (np.array([each[end] for each in found]) for end in ("low", "high"))
    answered = np.isfinite(low[:, 0])
    assert answered.mean() > 0.8
    missed = ((low > truth) | (high < truth)).sum(axis=0)
    assert missed.max() <= stats.binom.isf(CHANCE, count, 0.05)


@pytest.mark.slow
def test_real_specifications_need_under_a_tenth_of_the_papers_epsilon():
    """The median share is under a tenth if, in most, noisy sums fail at ten times the ε."""
    fails = []
    for table, command, term in SPECIFICATIONS:
        paper, simulator = plan_of(command, n=10**6, focus=[term], runs=100), Simulator(real(table))
        own = paper.with_changes({"privacy.mechanism": "newton"})
        epsilon = 10 * (smallest_passing_epsilon(simulator, own) or 1e4)
        fails.append(
            not simulator.run(paper.with_changes({"privacy.epsilon": epsilon})).verdict.passes
        )
    assert len(fails) >= 20
    assert np.mean(fails) > 0.5
