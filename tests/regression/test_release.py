"""The release against a literal, one-run computation in the data's own units."""

import numpy as np
import pytest
from scipy import stats

from dpplan.privacy.noise import NOISES, noise_scale
from dpplan.regression.mechanisms.noisy_sums.queries import Queries
from dpplan.regression.mechanisms.noisy_sums.repair import repair
from dpplan.regression.mechanisms.release import SampledRuns
from dpplan.regression.simulation.simulator import Simulator
from dpplan.sampling.rows_engine import sample_rows
from dpplan.sampling.streams import Stream
from dpplan.support.progress import silent
from tests.regression.plans import AUTHORS_LIMITS, Rows, plan_of


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize("calibration", ["range", "tight"])
def test_estimate_and_interval_match_a_literal_bootstrap(mechanism, calibration):
    plan = plan_of(
        n=3000,
        runs=20,
        mechanism=mechanism,
        calibration=calibration,
        bounds="public",
        limits=AUTHORS_LIMITS,
    )
    population, spec = Simulator().population(plan), plan.sample_spec(plan.n)
    samples, readings = sample_rows(population, spec, silent, [probe := Rows()])
    fit = population.estimator.fit(samples.raw, spec.n)
    ours = plan.privacy.release(SampledRuns(population, spec, samples, fit, {}), silent)
    assert not ours.repaired[0]

    queries = Queries(population.variables)
    lower, upper = samples.bounds.lower[0], samples.bounds.upper[0]
    to_server, delta = np.eye(7), queries.sensitivities(lower, upper)
    if calibration == "tight":
        delta = np.ones(len(queries))
        for k in population.numeric:
            to_server[k, [0, k]] = np.array([-upper[k] - lower[k], 2]) / (upper[k] - lower[k])
    rows = to_server @ readings[probe]["rows"][0]
    scales = delta * noise_scale(mechanism, 5, 1e-7, 19)
    first_draw = NOISES[mechanism].draw(Stream.NOISE.generator(0), (len(queries),))
    noisy = rows @ rows.T + queries.as_matrix(scales * first_draw)
    gram = noisy[:-1, :-1]
    slopes = np.linalg.solve(gram, noisy[:-1, -1])
    variance = (noisy[-1, -1] - noisy[:-1, -1] @ slopes) / (noisy[0, 0] - 6)

    rng, count = np.random.default_rng(1), 100_000
    fresh = queries.as_matrix(scales * NOISES[mechanism].draw(rng, (count, len(queries))))
    score = rng.multivariate_normal(np.zeros(6), variance * gram, count)
    score += fresh[:, :-1, -1] - fresh[:, :-1, :-1] @ slopes

    def in_own_units(values):
        return (values @ to_server[:-1, :-1] - to_server[-1, :-1]) / to_server[-1, -1]

    draws = in_own_units(slopes + np.linalg.solve(gram, score.T).T)
    np.testing.assert_allclose(ours.estimate[0], in_own_units(slopes), rtol=1e-8)
    np.testing.assert_allclose(ours.se[0], draws.std(axis=0), rtol=4 * np.sqrt(5 / 4 / count))
    for inside in ((ours.low[0] <= draws) & (draws <= ours.high[0])).sum(axis=0):
        assert stats.binomtest(int(inside), count, 0.95).pvalue > 1e-4


def test_repair_takes_the_first_step_that_works():
    population = Simulator().population(plan_of())
    queries = Queries(population.variables)
    delta = queries.sensitivities(
        np.array([1, -3, -3, 0, 0, 0, -4.0]), np.array([1, 4, 3, 1, 1, 1, 7.0])
    )
    diagonal = np.diag(np.diag(queries.as_matrix(delta)))
    barely, badly = (np.diag([9e3, 9e3, 9e3, 3e3, 3e3, 4e3, last]) for last in (-1.0, -1e6))
    repaired = repair(
        np.array([barely, badly]),
        np.array([delta] * 2),
        2.0,
        queries,
        NOISES["gaussian"],
        np.random.default_rng(0),
    )
    noise = queries.as_matrix(2 * delta * np.random.default_rng(0).normal(size=(100, len(delta))))
    q = np.sort(np.linalg.eigvalsh(noise)[:, 0])[1]
    np.testing.assert_allclose(repaired[0], barely + abs(q) * diagonal / diagonal.trace())
    np.testing.assert_allclose(repaired[1], badly + 3e6 * np.eye(7))
