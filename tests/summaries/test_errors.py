"""Error distributions against closed forms, OpenDP and row-by-row simulation."""

import math

import dp_accounting
import numpy as np
import opendp.prelude as dp
import pytest
from scipy import stats

from dpplan.summaries.means import scales
from dpplan.summaries.quantiles import rank_sensitivity
from dpplan.summaries.result import StatisticResult
from dpplan.summaries.simulator import StatisticSimulator
from dpplan.support.errors import InputError
from tests.summaries.plans import NORMAL, TABLE, figures, plan_of, run, subject

dp.enable_features("contrib")
LEVEL = 1e-3


def errors(result, term=0):
    return (result.draws["private"] - result.draws["plain"])[:, term]


@pytest.mark.parametrize("n", [50, 10**4, 10**9])
def test_the_error_of_a_known_n_mean_is_laplace(n):
    result = run(n=n, column="wage", range=[0, 20_000], method="known-n", treat_as="population")
    scale = 20_000 / (n * 0.1)
    assert stats.kstest(errors(result), stats.laplace(0, scale).cdf).pvalue > LEVEL
    assert result.summary["noise_sd"][0] == pytest.approx(math.sqrt(2) * scale, rel=0.01)
    assert result.accuracy == pytest.approx(scale * math.log(20), rel=0.01)
    assert result.summary["sampling_sd"][0] == pytest.approx(TABLE.wage.std() / n**0.5, rel=0.03)


@pytest.mark.parametrize(("method", "origin", "reach"), [("noisy-n", 0, 30), ("centred", 10, 20)])
def test_a_noisy_n_mean_has_the_delta_methods_variance(method, origin, reach):
    row = figures(n=10**6, distribution=NORMAL, range=[-10, 30], method=method)
    expected = math.sqrt(2) * (2 / 0.1) * math.hypot(reach, 10 - origin) / 10**6
    assert row["noise_sd"] == pytest.approx(expected, rel=0.02)


def test_clipping_bias_of_a_normal_matches_its_closed_form():
    row = figures(distribution=NORMAL, range=[-10, 12], method="known-n")
    assert row["bias"] == pytest.approx(-2 * (stats.norm.pdf(1) - stats.norm.sf(1)), rel=1e-4)
    assert row["rmse"] == pytest.approx(math.hypot(row["bias"], row["noise_sd"]), rel=0.01)


@pytest.mark.parametrize(("method", "touched"), [("noisy-n", 1), ("known-n", 2)])
def test_histogram_counts_are_the_tables_plus_laplace_noise(method, touched):
    edges = [0, 300, 600, 1000, 20_000]
    result = run(type="histogram", column="wage", edges=edges, method=method)
    assert list(result.summary["truth"]) == list(np.histogram(TABLE.wage, edges)[0])
    assert stats.kstest(errors(result, 2), stats.laplace(0, touched / 0.1).cdf).pvalue > LEVEL


def test_gaussian_noise_on_a_count_has_dp_accountings_scale():
    result = run(type="count", group="union == 1", privacy={"mechanism": "gaussian", "epsilon": 1})
    sigma = dp_accounting.get_sigma_gaussian(1.0, 1e-7)
    assert result.summary["truth"][0] == TABLE.union.sum()
    assert stats.kstest(errors(result), stats.norm(0, sigma).cdf).pvalue > LEVEL


def test_the_rank_error_of_the_exponential_mechanism_is_laplace():
    uniform = {"shape": "uniform", "mean": 0.5, "sd": 12**-0.5}
    privacy = {"epsilon": 0.001}
    result = run(n=10**5, distribution=uniform, type="quantile", quantile=0.3, privacy=privacy)
    scale = 2 * 0.7 / 0.001 / 10**5
    assert stats.kstest(errors(result), stats.laplace(0, scale).cdf).pvalue > LEVEL


def scales_of(**settings):
    plan = plan_of(**settings)
    return scales(plan, plan.privacy.epsilon, np.array(-20.0), np.array(50.0))


def opendp_rows(size=None):
    return dp.vector_domain(dp.atom_domain(bounds=(-20, 50)), size=size), dp.symmetric_distance()


def test_opendp_finds_the_plans_epsilon_for_our_laplace_scales():
    known = scales_of(method="known-n")
    replaced = opendp_rows(1000) >> dp.t.then_sum() >> dp.m.then_laplace(float(known.total))
    assert replaced.map(2) == pytest.approx(0.1)

    noisy = scales_of(method="noisy-n")
    total = opendp_rows() >> dp.t.then_sum() >> dp.m.then_laplace(float(noisy.total))
    count = opendp_rows() >> dp.t.then_count() >> dp.m.then_laplace(noisy.count)
    assert dp.c.make_composition([total, count]).map(1) == pytest.approx(0.1)


def test_opendp_and_dp_accounting_find_the_plans_epsilon_for_our_gaussian_scales():
    noisy = scales_of(privacy={"mechanism": "gaussian", "epsilon": 0.5})
    total = opendp_rows() >> dp.t.then_sum() >> dp.m.then_gaussian(float(noisy.total))
    count = opendp_rows() >> dp.t.then_count() >> dp.m.then_gaussian(noisy.count)
    rho = dp.c.make_composition([total, count]).map(1)
    assert dp_accounting.get_epsilon_gaussian((2 * rho) ** -0.5, 1e-7) == pytest.approx(0.5)


@pytest.mark.parametrize("share", [0.5, 0.25, 0.9])
def test_opendp_gives_a_rank_the_same_sensitivity(share):
    space = dp.vector_domain(dp.atom_domain(T=int)), dp.symmetric_distance()
    score = dp.t.make_quantile_score_candidates(*space, candidates=[0, 5, 10], alpha=share)
    # OpenDP's scores are whole numbers: ranks times the denominator of its fraction for α.
    denominator = score([7] * 100)[0] / (100 * share)
    ours = rank_sensitivity(plan_of(type="quantile", quantile=share))
    assert ours == pytest.approx(score.map(1) / denominator)


def literal_release(kind, rng, n, epsilon, upper):
    """One release from real rows, written apart from the engine. Gives (plain, private)."""
    rows = rng.integers(0, len(TABLE), n)
    wage, union = TABLE.wage.to_numpy()[rows], TABLE.union.to_numpy()[rows] == 1
    held = np.clip(wage, 0, upper)

    def mean(values):
        total = values.sum() + rng.laplace(0, 2 * upper / epsilon)
        return np.clip(total / (len(values) + rng.laplace(0, 2 / epsilon)), 0, upper)

    if kind == "mean":
        return wage.mean(), mean(held)
    if kind == "difference":
        return wage[union].mean() - wage[~union].mean(), mean(held[union]) - mean(held[~union])
    if kind == "sd":
        half = upper / 2
        count, total, squares = (
            ((held - half) ** k).sum() + rng.laplace(0, 3 * half**k / epsilon) for k in range(3)
        )
        return wage.std(), math.sqrt(max(squares / count - (total / count) ** 2, 0))
    grid, rounded = np.arange(0, upper + 1, 10), np.sort(np.round(held / 10) * 10)
    below, through = (np.searchsorted(rounded, grid, side) for side in ("left", "right"))
    weights = np.exp(-epsilon * np.maximum(np.maximum(below - n / 2, n / 2 - through), 0))
    return np.quantile(wage, 0.5, method="inverted_cdf"), rng.choice(grid, p=weights / sum(weights))


@pytest.mark.parametrize("kind", ["mean", "difference", "sd", "quantile"])
@pytest.mark.parametrize(("n", "epsilon"), [(100, 2.0), (2000, 0.3), (300, 1000.0)])
@pytest.mark.slow
def test_the_engine_matches_row_by_row_simulation(kind, n, epsilon):
    rng = np.random.default_rng(1)
    plain, private = np.array([literal_release(kind, rng, n, epsilon, 1200) for _ in range(1500)]).T
    settings = {**subject(kind), "range": [0, 1200], "step": 10}
    result = run(n=n, privacy={"epsilon": epsilon}, **settings)
    assert stats.ks_2samp(result.draws["plain"][:, 0], plain).pvalue > LEVEL
    assert stats.ks_2samp(result.draws["private"][:, 0], private).pvalue > LEVEL
    assert stats.ks_2samp(errors(result).round(6), (private - plain).round(6)).pvalue > LEVEL


def test_epsilon_for_an_accuracy_matches_the_closed_form():
    plan = plan_of(n=5000, distribution=NORMAL, range=[-10, 30], method="known-n")
    need = StatisticSimulator(plan).epsilon_for(0.05)
    assert need.epsilon == pytest.approx(40 * math.log(20) / (5000 * 0.05), rel=0.01)


@pytest.mark.parametrize("kind", ["mean", "sd", "difference", "count", "histogram", "quantile"])
def test_accuracy_and_epsilon_convert_both_ways(kind):
    simulator = StatisticSimulator(plan_of(type=kind, runs=1000, privacy={"epsilon": 0.05}))
    reached = StatisticResult.of(simulator, 0.02 if kind == "quantile" else 2).accuracy
    assert simulator.epsilon_for(reached).epsilon == pytest.approx(
        0.02 if kind == "quantile" else 2, rel=0.03
    )


def test_a_result_converts_both_ways_and_says_what_its_target_needs():
    result = run(type="count", tolerances={"error": 10})
    assert result.accuracy_at(2) == pytest.approx(math.log(20) / 2, rel=0.01)
    assert result.epsilon_for(3).epsilon == pytest.approx(math.log(20) / 3, rel=0.01)
    assert "The target needs ε = 0.3." in result.describe()
    with pytest.raises(InputError, match="above 0"):
        result.epsilon_for(0)


def test_no_epsilon_undoes_clipping():
    plan = plan_of(distribution=NORMAL, range=[0, 8], tolerances={"relative_error": 0.05})
    need = StatisticSimulator(plan).epsilon_for()
    assert need.epsilon is None
    assert "Widen the range" in need.reason
