"""The fast engine against the rows engine, where a few rows or a wild fit decide a figure."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from dpplan.regression.estimators.errors import fit_rows, fit_sums, stated_fit
from dpplan.regression.mechanisms.mos.sensitivity import draw_sensitivity, sensitivity_of_rows
from dpplan.regression.simulation.simulator import Simulator
from dpplan.sampling.fast_engine import picks_of_runs, sample_fast
from dpplan.sampling.outer_rows import ends_of, outer_share
from dpplan.sampling.pool_sampler import sampler_of_runs
from dpplan.sampling.weighted_choice import WeightedChoice
from dpplan.support.progress import silent
from tests.models.plans import panel, plan_of, real, run
from tests.regression.plans import awkward_table, real_table

LIMIT = norm.isf(1e-4)  # in Monte Carlo errors


def both_engines(table, formula=None, rows_runs=600, **settings):
    return [
        run(table, formula, engine=engine, runs=runs, seed=seed, **settings).draws
        for seed, (engine, runs) in enumerate([("auto", 3000), ("rows", rows_runs)])
    ]


def check_means_agree(figure, both):
    """Over the runs that have the figure, for each term."""
    values = [figure(draws) for draws in both]
    fast, rows = (np.nanmean(each, axis=0) for each in values)
    error = np.sqrt(sum(np.nanvar(each, axis=0) / np.isfinite(each).sum(axis=0) for each in values))
    assert np.abs((fast - rows) / error).max() < LIMIT


def log_ratio(draws):
    return np.log(draws.release.se / draws.ols_se)


def distance(draws):
    return draws.release.estimate - draws.ols_estimate


def test_clustered_errors_follow_a_fit_that_noise_takes_far_away():
    settings = {"mechanism": "gaussian", "calibration": "tight", "interval": "asymptotic"}
    command = "reg l_homicide post unemployrt, cluster(sid)"
    both = both_engines(
        real("castle"), command, 1000, n=2400, epsilon=5, treat_as="population", **settings
    )
    check_means_agree(log_ratio, both)


@pytest.mark.parametrize("errors", ["robust", "vce(hc3)"])
def test_robust_errors_agree_for_a_category_of_a_few_rows(errors):
    table = panel(1500).assign(rare=lambda rows: 1 * (rows.index % 100 == 0))
    both = both_engines(table, f"reg y rare, {errors}", 1000, n=600, epsilon=1e4)
    check_means_agree(lambda draws: np.log(draws.ols_se), both)


@pytest.mark.parametrize(
    ("errors", "unit"),
    [("robust", None), ("robust", "person"), ("cl(person)", "person"), ("cl(person)", "firm")],
)
@pytest.mark.parametrize("people", [60, 600])  # their rows are counted, or taken for each run
def test_a_sample_of_single_rows_has_the_errors_of_those_rows(errors, unit, people):
    simulator, command = Simulator(panel(people)), f"reg y x d, {errors}"
    plan = plan_of(command, n=140, runs=20, mechanism="gaussian", **{"unit": unit} if unit else {})
    population, spec = simulator.population(plan), simulator.sample_spec(plan)
    samples = sample_fast(population, spec, silent)
    found = stated_fit(population, samples, fit_sums(population, samples.raw, spec.n), spec.n)
    _, picks = next(picks_of_runs(sampler_of_runs(population, spec.n), spec))
    assert picks.is_drawn.all()
    for groups, entries in zip(picks.single, found.entries, strict=True):
        rows = population.rows.take(*population.rows_of(groups))
        # The correction goes by a typical sample's counts, and so differs by one small factor.
        ratios = entries / fit_rows(population, rows).entries[0]
        np.testing.assert_allclose(ratios, ratios[0], rtol=1e-6)
        assert ratios[0] == pytest.approx(1, abs=0.02)


def test_large_clusters_errors_agree_for_a_category_of_a_few_rows():
    scenario = {"errors": "clustered", "share_d": 0.01, "skew": 20}
    both = both_engines(None, None, 1000, n=1000, scenario=scenario, epsilon=1e5, bounds="public")
    check_means_agree(lambda draws: np.log(draws.ols_se), both)


def test_clipping_a_predictor_leaves_large_clusters_own_effects_alone():
    scenario = {"errors": "clustered", "cluster_share": 0.3}
    settings = {"n": 3000, "epsilon": 1e5, "bounds": "public", "limits": {"x1": [-1.5, 1.5]}}
    check_means_agree(log_ratio, both_engines(None, None, 200, scenario=scenario, **settings))


def test_noisy_means_of_small_levels_add_as_much_to_robust_errors():
    command, settings = "areg got any distvct, a(villnum) robust", {"treat_as": "population"}
    both = both_engines(
        real("thornton_hiv"), command, 1000, n=2600, epsilon=31, calibration="tight", **settings
    )
    check_means_agree(log_ratio, both)


def test_a_levels_own_mean_spreads_a_long_tail_over_its_rows():
    rng = np.random.default_rng(3)
    x = rng.laplace(size=8000)
    table = pd.DataFrame({"x": x, "y": x * rng.normal(size=8000), "county": np.arange(8000) % 200})
    both = both_engines(table, "areg y x, a(county) robust", 400, n=800, epsilon=1e5)
    check_means_agree(lambda draws: np.log(draws.ols_se), both)


@pytest.mark.parametrize("treat_as", ["population", "sample"])
def test_private_bounds_clip_the_rows_that_they_were_read_off(treat_as):
    privacy = {"bounds": "dp-range", "bounds_epsilon": 24, "epsilon": 1e6}
    both = both_engines(panel(1500), "reg y c.x##c.d", n=9300, treat_as=treat_as, privacy=privacy)
    check_means_agree(lambda draws: np.abs(distance(draws)), both)


@pytest.mark.parametrize("n", [3000, 10**5, 10**7, 10**9])
def test_a_runs_outer_rows_are_few_at_any_n(n):
    simulator = Simulator(panel())
    plan = plan_of("reg y x", n=n, privacy={"bounds": "dp-adaptive", "bounds_epsilon": 50})
    population, spec = simulator.population(plan), simulator.sample_spec(plan)
    for end in ends_of(population, outer_share(population, n, spec.quantile_rule(population))):
        assert n * population.weights[end.rows].sum() <= 60


def test_heavy_clipping_gives_no_bias_to_a_term_with_no_effect():
    limits = {name: [-2, 2] for name in ("x1", "x6", "x7")} | {"y": [-1.5, 4.5]}
    settings = {"n": 4000, "epsilon": 1e6, "bounds": "public", "limits": limits}
    moved = distance(run(None, scenario={"extra_predictors": 2}, **settings).draws)[:, -2:]
    assert (np.abs(moved.mean(axis=0)) < LIMIT * moved.std(axis=0) / np.sqrt(len(moved))).all()


def test_mos_answers_for_a_rare_category_in_the_samples_that_have_more_of_it():
    settings = {"n": 1700, "mechanism": "mos", "mos_fraction": 0.1, "epsilon": 1e4}
    both = both_engines(awkward_table(), "income ~ group", 3000, **settings)
    check_means_agree(lambda draws: np.log(draws.ols_se) + 0 * draws.release.estimate, both)


@pytest.mark.parametrize("errors", ["", ", robust"])
def test_the_runs_that_lose_a_noisy_error_are_those_with_the_most_noise(errors):
    """One row sways both, so the runs that are left have less noise than the others."""
    privacy = {"mechanism": "mos", "noisy_errors": True, "mos_fraction": 0.05, "epsilon": 15}
    command = f"reg re78 educ age re74 black{errors}"
    both = both_engines(real_table("earnings"), command, 1000, n=1500, privacy=privacy)
    check_means_agree(lambda draws: np.log(draws.release.sd) + 0 * draws.release.se, both)


def test_large_subsets_have_the_sensitivity_of_their_rows():
    simulator, size = Simulator(real_table("earnings")), 2200
    plan = plan_of("re78 ~ age + I(age^2)", n=10**6, mechanism="mos", runs=300)
    population, rng = simulator.population(plan), np.random.default_rng(0)
    fast = draw_sensitivity(population, simulator.sample_spec(plan), size, silent)
    rows = sensitivity_of_rows(population.draw(rng, 200, 10 * size)[0], size, population)
    check_means_agree(np.log, [fast, rows])


def test_a_logits_subsets_hold_the_rare_rows_of_its_sample():
    table = panel(1500).assign(rare=lambda rows: 1 * (rows.index % 500 == 0))
    settings = {"n": 600, "mechanism": "mos", "mos_fraction": 1, "runs": 200}
    draws = run(table, "logit won rare", **settings).draws
    # The subsets are the whole sample here, so none that has a fit can lack the term.
    has_fit = np.isfinite(draws.ols_estimate[:, -1])
    assert 0 < has_fit.sum() < 200
    assert np.isfinite(draws.release.estimate[has_fit, -1]).all()


def test_a_weighted_choice_is_a_binary_search():
    weights = np.random.default_rng(0).exponential(size=500) ** 6
    shares = np.random.default_rng(1).random((40, 500)) * weights.sum()
    found = WeightedChoice(weights).draw(np.random.default_rng(1), (40, 500))
    np.testing.assert_array_equal(found, np.searchsorted(weights.cumsum(), shares))
