"""The coverage of prediction intervals, against each run's literal interval for every row."""

import numpy as np
import pytest
from scipy import stats

from dpplan.regression.assessment.predictions import prediction_coverage
from tests.models.plans import population_of, real, run

TERMS = ["educ", "age", "re75"]
COMMAND = f"reg re78 {' '.join(TERMS)}"


def columns():
    table = real("cps_mixtape")
    return np.column_stack([np.ones(len(table)), table[TERMS]]), table["re78"].to_numpy(float)


def literal_runs(n, runs, noise=0.0):
    """Each one's coefficients, residual SD and coverage. `noise` is in standard errors."""
    (x, y), rng, found = columns(), np.random.default_rng(0), []
    for _ in range(runs):
        picks = rng.integers(len(y), size=n)
        inverse = np.linalg.inv(x[picks].T @ x[picks])
        fit = inverse @ x[picks].T @ y[picks]
        sd = np.linalg.norm(y[picks] - x[picks] @ fit) / np.sqrt(n - len(fit))
        fit += noise * sd * np.linalg.cholesky(inverse) @ rng.normal(size=len(fit))
        reach = stats.t.isf(0.025, n - len(fit)) * sd * np.sqrt(1 + ((x @ inverse) * x).sum(axis=1))
        found.append((fit, sd, np.mean(np.abs(y - x @ fit) <= reach)))
    return map(np.array, zip(*found, strict=True))


def check_same_mean(found, expected):
    error = np.sqrt(found.var() / len(found) + expected.var() / len(expected))
    assert abs(found.mean() - expected.mean()) < 3.5 * error


@pytest.mark.parametrize("n", [200, 5000])
@pytest.mark.parametrize("engine", ["auto", "rows"])
@pytest.mark.parametrize("errors", ["", ", robust"])
def test_coverage_is_that_of_literal_intervals(errors, engine, n):
    settings = {"n": n, "epsilon": 1e6, "runs": 100, "engine": engine, "treat_as": "population"}
    found = run(real("cps_mixtape"), COMMAND + errors, **settings).draws.predictions
    *_, expected = literal_runs(n, 100)
    for side in found.T:
        check_same_mean(side, expected)


@pytest.mark.parametrize(("noise", "accuracy"), [(3, 0.001), (10, 0.005), (30, 0.02)])
def test_noisy_coefficients_lose_about_the_coverage_that_they_literally_do(noise, accuracy):
    """The fit's error is taken to stretch the residuals, which is rougher as it grows."""
    estimates, sds, expected = literal_runs(5000, 200, noise)
    population = population_of(real("cps_mixtape"), COMMAND)
    found = prediction_coverage(population, 5000, estimates, sds, 0.95)
    assert found.mean() == pytest.approx(expected.mean(), abs=accuracy)


@pytest.mark.parametrize(
    "command", ["areg re78 educ, a(age)", "logit marr age", "ivregress 2sls re78 (re75 = re74)"]
)
def test_a_model_without_a_prediction_interval_reports_none(command):
    assert np.isnan(run(real("cps_mixtape"), command, runs=20).draws.predictions).all()
