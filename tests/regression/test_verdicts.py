"""The four outcomes, and the traps that a verdict must name."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpplan.regression.assessment.verdict import Outcome
from tests.regression.plans import example_plan, real_table, run, summary


def near(share, expected, runs=1000):
    """Within Monte Carlo error of a figure that an independent simulation of 400 runs gave."""
    return abs(share - expected) < 3.5 * np.sqrt(expected * (1 - expected) * (1 / runs + 1 / 400))


def test_the_default_plan_passes():
    result = run()
    assert result.verdict.passes
    assert (
        "With Laplace noise at a total ε of 6, your 100,000 records work like"
        in result.verdict.sentence
    )
    assert len(result.runs) == 6000


def test_the_example_table_passes_with_room():
    verdict = example_plan().run().verdict
    assert verdict.passes
    assert verdict.notes == ()


def test_too_little_epsilon_is_too_noisy():
    verdict = run(epsilon=1).verdict
    assert (verdict.outcome, verdict.cause.name) == (Outcome.TOO_NOISY, "noise")


def test_an_omitted_variable_is_never_a_pass():
    result = run(omit_x2=True, correlation=0.5, epsilon=50)
    assert result.summary["passes"].all()
    assert (result.verdict.outcome, result.verdict.term) == (Outcome.MODEL_MISSES, "x1")
    assert not result.verdict.passes
    assert "omitted x2" in result.verdict.explanation


@pytest.mark.parametrize("snr", [0.01, 0])
def test_repaired_intervals_are_invalid_however_narrow(snr):
    result = run(n=1000, snr=snr, mechanism="gaussian", epsilon=1)
    assert result.runs.query("term == 'x3'")["ci_ratio"].median() < 0.02
    assert not result.summary["valid"].any()
    assert result.summary[["ess", "ci_ratio"]].isna().all(axis=None)
    assert result.verdict.outcome is Outcome.INVALID
    assert "swamps the data" in result.verdict.explanation


def test_noise_that_swamps_the_data_is_named():
    assert run(n=1000, epsilon=0.1, bounds="public").verdict.cause.name == "repaired"


@pytest.mark.parametrize(
    ("n", "escaped", "repaired"),
    [(100_000, 0.025, 0.005), (80_000, 0.26, 0.1), (70_000, 0.69, 0.3)],
)
def test_dp_range_bounds_fall_off_a_cliff(n, escaped, repaired):
    result = run(n=n)
    row = result.summary.iloc[0]
    assert near(row["escaped"], escaped)
    assert near(row["repaired"], repaired)
    assert summary(n=n, epsilon=500)["escaped"].iloc[0] == row["escaped"]
    if n < 100_000:
        assert result.verdict.cause.name == "escaped"
        assert run(n=n, bounds="public", epsilon=20).verdict.passes


def test_dp_range_bounds_fail_on_ties_at_any_n():
    for n in (200_000, 10**8):
        result = run(example="cps", formula="re78 ~ educ", n=n, bounds="dp-range")
        assert result.setting.bounds[0].upper > 200  # of years of education, which end at 18
        assert result.verdict.cause.name == "ties"
        assert "educ" in result.verdict.explanation


def test_clipping_bias_wins_at_large_n():
    result = run(n=5_000_000, snr=3, epsilon=1, focus=["Intercept"])
    assert near(result.summary["coverage"].iloc[0], 0.47)
    assert result.metrics.figures["ci_ratio"][0] == pytest.approx(1.15, abs=0.02)
    assert result.verdict.cause.name == "clipping"


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian", "mos"])
def test_ess_counts_the_noise_that_asymptotic_intervals_leave_out(mechanism):
    runs = 4000
    result = run(interval="asymptotic", mechanism=mechanism, epsilon=2, runs=runs)
    columns = result.run_columns()
    kept = ~columns["escaped"][:, 1]
    spread = columns["ols_estimate"][kept].var(axis=0) / columns["estimate"][kept].var(axis=0)
    # The log of a ratio of two variances has a standard error of at most √(4/runs), if normal.
    expected = pytest.approx(result.n * spread, rel=4 * (4 / runs) ** 0.5)
    assert result.metrics.figures["ess"] == expected


def test_settings_that_mislead_get_a_note():
    assert "above 1/n" in run(mechanism="gaussian", delta=0.01).verdict.notes[0]
    assert "limits are not used" in run(limits={"x1": [-1, 1]}).verdict.notes[0]


def test_asymptotic_intervals_undercover():
    result = run(interval="asymptotic", epsilon=1, bounds="public")
    assert result.summary["coverage"].max() < 0.7
    assert result.verdict.cause.name == "naive"


def test_an_empty_category_fails_its_runs_and_is_the_cause():
    result = run(n=5000, share_d=0.0001, epsilon=1e6, bounds="public")
    assert near(result.summary["failed"].iloc[0], np.exp(-0.5))
    assert result.verdict.cause.brief == "a category is empty"
    failed = result.runs.query("failed")
    assert not failed[["meets_all", "sign_match", "significant"]].any(axis=None)


def test_no_signal_and_a_huge_epsilon_work():
    result = run(snr=0, epsilon=1e6)
    assert result.verdict.passes
    assert result.summary["relative_bias"].isna().all()
    np.testing.assert_allclose(result.summary["power"], 0.05, atol=3.5 * np.sqrt(0.0475 / 1000))
    assert "mean little so near zero" in result.verdict.notes[0]


def test_monte_carlo_error_does_not_flip_validity():
    assert all(summary(runs=20, seed=seed, bounds="public")["valid"].all() for seed in range(30))
    assert summary(runs=20, mechanism="gaussian", epsilon=1, bounds="group", snr=0.1)["valid"].all()


def test_standard_errors_match_the_spread_over_seeds():
    rows = [summary(runs=200, seed=seed, bounds="public", n=20_000).loc["x1"] for seed in range(40)]
    for name in ("ess", "ci_ratio", "coverage", "bias", "meets_error"):
        spread = np.std([row[name] for row in rows], ddof=1)
        stated = np.mean([row[f"{name}_se"] for row in rows])
        assert stated == pytest.approx(spread, rel=3.5 / np.sqrt(2 * 39))


@pytest.mark.parametrize(
    ("n", "epsilon"), [(2000, 20), (5000, 20), (10**5, 1), (10**7, 1), (10**9, 1)]
)
def test_adaptive_bounds_stay_valid_at_any_n(n, epsilon):
    result = summary(n=n, epsilon=epsilon, bounds="dp-adaptive", calibration="tight")
    assert result["valid"].all()
    assert result["escaped"].max() <= 0.005


def test_adaptive_bounds_cope_with_ties():
    result = summary(
        real_table("earnings").query("re78 > 0"),
        formula="log(re78) ~ educ + age + I(age^2) + black",
        n=200_000,
        bounds="dp-adaptive",
        calibration="tight",
    )
    assert result["valid"].all()


@settings(max_examples=40)
@given(
    n=st.sampled_from([50, 300, 1001, 20_000, 10**9]),
    snr=st.sampled_from([0, 1, 1000]),
    correlation=st.sampled_from([-0.999, 0, 0.999]),
    share_d=st.sampled_from([0.0001, 0.5]),
    mechanism=st.sampled_from(["laplace", "gaussian", "mos", "newton"]),
    epsilon=st.sampled_from([1e-6, 1, 1e6]),
    bounds=st.sampled_from(["dp-range", "dp-adaptive", "public", "local", "group"]),
    bounds_epsilon=st.sampled_from([1e-6, 1, 1e6]),
    calibration=st.sampled_from(["range", "tight"]),
)
def test_any_allowed_plan_gets_a_coherent_answer(**settings):
    result = run(**settings, runs=20)
    table = result.summary
    assert (table["ess"].isna() == ~table["valid"]).all()
    assert (table["meets_all"] <= 1 - table["failed"] + 1e-12).all()
    assert (result.verdict.cause is None) == result.verdict.passes
    assert "nan" not in result.describe().lower().split()
