"""Coverage by binomial tests, and the test for a difference."""

import math

import numpy as np
import pytest
from scipy import stats

from tests.summaries.plans import NORMAL, TABLE, figures, run, subject

RUNS = 4000
LEVEL = 1e-3


def wage(kind):
    return {**subject(kind), "runs": RUNS}


def coverage_pvalue(row, confidence=0.95, alternative="two-sided"):
    answered = round(row["runs"] * (1 - row["failed"]))
    held = round(row["coverage"] * answered)
    return stats.binomtest(held, answered, confidence, alternative=alternative).pvalue


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize("method", ["known-n", "noisy-n", "centred"])
@pytest.mark.parametrize("kind", ["mean", "difference", "sd", "count"])
@pytest.mark.parametrize("epsilon", [2, 100])  # where noise matters, and where sampling does
def test_intervals_cover_at_their_level(kind, method, mechanism, epsilon):
    privacy = {"mechanism": mechanism, "epsilon": epsilon}
    row = figures(n=20_000, method=method, privacy=privacy, **wage(kind))
    assert coverage_pvalue(row) > LEVEL


@pytest.mark.parametrize("confidence", [0.8, 0.99])
def test_other_levels(confidence):
    row = figures(privacy={"epsilon": 1, "confidence": confidence}, **wage("difference"))
    assert coverage_pvalue(row, confidence) > LEVEL


@pytest.mark.parametrize("variance", ["assumed", "private", "worst-case"])
@pytest.mark.parametrize("kind", ["mean", "difference"])
@pytest.mark.parametrize(("n", "epsilon"), [(445, 0.1), (1000, 1), (1000, 20), (10**6, 5)])
def test_intervals_never_cover_too_little(kind, variance, n, epsilon):
    row = figures(n=n, variance=variance, privacy={"epsilon": epsilon}, **wage(kind))
    assert coverage_pvalue(row, alternative="less") > LEVEL


def test_a_private_variance_is_paid_for():
    assumed, private = (
        figures(variance=variance, method="known-n", **wage("mean"))
        for variance in ("assumed", "private")
    )
    assert private["noise_sd"] == pytest.approx(2 * assumed["noise_sd"])


@pytest.mark.parametrize("mechanism", ["exponential", "laplace", "gaussian"])
@pytest.mark.slow
def test_a_quantiles_margin_covers_on_fresh_draws(mechanism):
    plan = run(privacy={"mechanism": mechanism, "epsilon": 1}, **wage("quantile")).plan
    margin = plan.run(data=TABLE).summary["margin"][0]
    fresh = plan.with_changes({"simulation.seed": 1, "simulation.runs": 600}).run(data=TABLE)
    held = abs(fresh.draws["private"] - np.median(TABLE.wage)) <= margin
    assert stats.binomtest(held.sum(), held.size, 0.95, alternative="less").pvalue > LEVEL


@pytest.mark.parametrize("gap", [0.0, 0.15, 0.3])
def test_power_matches_the_z_tests(gap):
    privacy = {"mechanism": "gaussian", "epsilon": 3}
    settings = {"type": "difference", "method": "known-n", "range": [-2, 22], "privacy": privacy}
    row = figures(n=4000, distribution=NORMAL | {"group_gap": gap}, runs=RUNS, **settings)
    sampling = 2 * math.sqrt(2 / 2000)
    for name, sd in (("power", math.hypot(sampling, row["noise_sd"])), ("plain_power", sampling)):
        power = stats.norm.sf(1.96 - gap / sd) + stats.norm.cdf(-1.96 - gap / sd)
        assert stats.binomtest(round(row[name] * RUNS), RUNS, power).pvalue > LEVEL


def test_clipping_bias_that_outgrows_the_interval_fails_the_verdict():
    result = run(n=10**7, column="wage", range=[0, 2000])
    assert result.accuracy < result.yardstick.allowed
    assert result.verdict.label == "Intervals invalid."
    assert "Widen the range" in result.verdict.text
