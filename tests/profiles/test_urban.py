"""The Urban Institute's version 2 server, against its rule carried out row by row."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dpplan
from dpplan import InputError, Plan


def ols(rows):
    """The slope's estimate, standard error and p-value."""
    fit = stats.linregress(*rows.T)
    return np.array([fit.slope, fit.stderr, fit.pvalue])


def observed_sensitivity(statistic, rows, size, rng):
    subsets = rows[rng.integers(len(rows), size=(10, size))]
    changes = [
        np.abs(statistic(np.delete(each, row, axis=0)) - statistic(each))
        for each in subsets
        for row in range(size)
    ]
    return size * np.max(changes, axis=0)


@pytest.fixture(scope="module")
def normal():
    return pd.DataFrame(np.random.default_rng(1).normal(size=(20_000, 2)), columns=["x", "y"])


def on_urban(frame, n, epsilon, effect=0.0, runs=4000, engine="auto"):
    plan = Plan.from_dict(
        {
            "server": "urban-v2",
            "n": n,
            "data": {"formula": "y ~ x", "treat_as": "population"},
            "effects": {"x": effect},
            "privacy": {"epsilon": epsilon},
            "simulation": {"runs": runs, "engine": engine},
        }
    )
    return dpplan.simulate(plan, data=frame)


@pytest.mark.parametrize("engine", ["auto", "rows"])
def test_each_statistic_gets_the_noise_of_its_own_sensitivity(normal, engine):
    n, rng, draws = 20_000, np.random.default_rng(2), 12
    found = [observed_sensitivity(ols, normal.to_numpy(), 20, rng) for _ in range(draws)]
    sds = np.sqrt(2) * np.array(found) * (12 + 4 * 2) / (20 * n)
    runs = on_urban(normal, n, 20, runs=1000, engine=engine).runs.query("term == 'x'")
    exact_p = 2 * stats.t.sf(abs(runs.ols_estimate / runs.ols_se), n - 2)
    noises = runs.estimate - runs.ols_estimate, runs.se - runs.ols_se, runs.p_value - exact_p
    for noise, sd in zip(noises, sds.T, strict=True):
        # The errors of the literal mean, of 40 shared draws of χ, and of 1,000 draws of noise.
        error = np.hypot(sd.std(ddof=1) / sd.mean() * np.sqrt(1 / draws + 1 / 40), 0.76 / 1000**0.5)
        assert noise.abs().mean() == pytest.approx(sd.mean() * np.sqrt(2 / np.pi), rel=3 * error)


@pytest.mark.parametrize(("epsilon", "by_p_value"), [(1, 0.048), (0.25, 0.058)])
def test_the_p_value_keeps_its_size_and_the_t_does_not(normal, epsilon, by_p_value):
    slope = on_urban(normal, 100_000, epsilon).summary.iloc[1]
    assert slope.p_value_power == pytest.approx(by_p_value, abs=4 * slope.p_value_power_se)
    if epsilon == 0.25:
        assert 0.4 < slope.power < 0.52


def test_a_real_effect_can_be_missed_by_the_p_value_alone(normal):
    result = on_urban(normal, 100_000, 0.05, effect=0.05)
    slope = result.summary.iloc[1]
    assert slope.ols_power == 1 and slope.p_value_power < 0.7
    assert any("p-value has noise of its own" in note for note in result.verdict.notes)
    assert slope.significance_match <= slope.p_value_power


def test_mos_without_a_profile_has_exact_errors_as_before():
    runs = dpplan.simulate(
        Plan.from_dict({"privacy": {"mechanism": "mos", "interval": "asymptotic"}})
    ).runs
    assert "p_value" not in runs and np.allclose(runs.se, runs.ols_se)


def test_lines_after_the_model_cant_be_had(table):
    data = {"formula": "reg y age school\nlincom age + school", "confidential_rows": 10**6}
    plan = Plan.from_dict({"server": "urban-v2", "data": data, "privacy": {"epsilon": 50}})
    assert "can't answer lincom" in dpplan.simulate(plan, data=table).verdict.label


def statistic(frame, n, **values):
    plan = {"kind": "statistic", "server": "urban-v2", "n": n, "statistic": values}
    return dpplan.simulate(Plan.from_dict(plan | {"data": {"treat_as": "population"}}), data=frame)


@pytest.mark.parametrize("n", [20_000, 150_000])
def test_a_means_noise_is_that_of_the_rule(normal, n):
    rng, values, draws = np.random.default_rng(3), np.exp(normal.y.to_numpy()), 30
    found = np.array([observed_sensitivity(np.mean, values, n // 1000, rng) for _ in range(draws)])
    drawn = statistic(normal, n, column="exp(y)").draws
    noise = np.abs(drawn["private"] - drawn["plain"]).mean()
    error = found.std(ddof=1) / found.mean() / np.sqrt(draws)
    assert noise == pytest.approx(2 / np.sqrt(np.pi) * found.mean() / n, rel=3 * error + 0.02)


def test_small_cells_are_dropped_and_take_no_share():
    frame = pd.DataFrame({"g": ["a"] * 5000 + ["b"] * 4999 + ["c"]})
    result = statistic(frame, 10_000, type="histogram", column="g")
    assert result.summary.failed.round(3).tolist() == [0, 0, 1]
    assert result.summary.noise_sd[0] == pytest.approx(2 * np.sqrt(2), rel=4 / np.sqrt(2 * 10_000))
    assert not result.verdict.passes and "drops cells of under 10 rows" in result.verdict.text
    assert result.epsilon_for().epsilon is None


def test_a_cell_of_ten_is_kept():
    frame = pd.DataFrame({"g": [1] + [0] * 999})
    failed = statistic(frame, 10_000, type="count", group="g == 1").summary.failed[0]
    assert failed == pytest.approx(stats.binom.cdf(9, 10_000, 0.001), abs=4 * 0.5 / 100)


def test_a_statistic_that_isnt_modelled_is_refused(normal):
    with pytest.raises(InputError, match='not yet type = "quantile"'):
        statistic(normal, 10**5, type="quantile", column="y")


def test_noise_on_the_errors_loses_no_answer_for_a_rare_category():
    values = {"n": 20_000, "scenario": {"share_d": 0.02}, "privacy": {"epsilon": 1e5}}
    served = Plan.from_dict(values | {"server": "urban-v2"})
    exact = served.what_if({"privacy.noisy_errors": False})
    failed = [dpplan.simulate(plan).summary.failed.iloc[-1] for plan in (served, exact)]
    assert failed[0] == failed[1] > 0
