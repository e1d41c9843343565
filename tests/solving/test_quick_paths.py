"""The short cuts of the searches and the engines give what the long way round gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, ndtri

from dpplan import RegressionPlan
from dpplan.data.formula.variables import Variable
from dpplan.population.marginal import Continuous
from dpplan.privacy.bounds.quantiles import _log_partner_weight
from dpplan.privacy.noise import LAPLACE
from dpplan.regression.mechanisms.noisy_sums.queries import Queries
from dpplan.regression.mechanisms.noisy_sums.repair import _reaches
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.curves import curve, with_value
from dpplan.regression.solving.pass_map import MAP_EPSILONS, pass_map
from dpplan.regression.solving.passing_epsilon import _threshold, smallest_passing_epsilon
from dpplan.support.triangles import r_factor


@given(st.integers(0, 500), st.lists(st.integers(0, 576), min_size=1, max_size=8))
def test_the_threshold_is_found_whatever_the_guesses(threshold, guesses):
    tried = []

    def is_enough(rung):
        tried.append(rung)
        return rung >= threshold, guesses[len(tried) % len(guesses)]

    assert _threshold(is_enough, guesses[0], 500) == threshold
    assert len(set(tried)) == len(tried) <= 30


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"privacy.bounds": "public"},
        {"privacy.mechanism": "mos", "privacy.interval": "asymptotic"},
    ],
)
def test_the_least_epsilon_passes_and_doesnt_depend_on_the_start(changes):
    simulator, plan = Simulator(), RegressionPlan().with_changes(changes)
    least = smallest_passing_epsilon(simulator, plan)
    at, below = (simulator.run(with_value(plan, "epsilon", e)) for e in (least, 0.97 * least))
    assert at.verdict.passes and at.verdict.margin > 1 and below.verdict.margin < 2
    for start in (0.02, 300):
        known = simulator.run(with_value(plan, "epsilon", start))
        assert smallest_passing_epsilon(simulator, known.plan, known=known) == least


def test_the_maps_verdicts_are_those_of_all_the_runs():
    simulator, plan = Simulator(), RegressionPlan()
    for column in pass_map(simulator, plan, sizes=[3e3, 3e4, 1e5]).curves:
        whole = curve(simulator, column.plan, "epsilon", values=MAP_EPSILONS)
        outcomes = [[point.verdict.outcome for point in each.points] for each in (column, whole)]
        assert outcomes[0] == outcomes[1]


def test_laplace_draws_are_numpys():
    own = LAPLACE.quantile(np.random.default_rng(0).random(10_000))
    assert own == pytest.approx(np.random.default_rng(0).laplace(size=10_000), rel=1e-9)


def test_tabulated_normal_scores_hold_far_into_the_tails():
    shares = np.r_[np.geomspace(1e-18, 0.5, 9999), 1 - np.geomspace(1e-15, 0.5, 9999)]
    assert Continuous.standard_normal().drawn_at(shares) == pytest.approx(ndtri(shares), abs=1e-6)


@pytest.mark.parametrize(("count", "rate"), [(50, 0.1), (400, 0.1), (400, 5.0)])
def test_partners_weights_are_their_plain_sum(count, rate):
    rng = np.random.default_rng(count)
    weights, a, b = 5 * rng.normal(size=(3, count)), *np.sort(rng.uniform(-300, 300, (2, count)))
    expected = logsumexp(weights[:, None] - rate * np.abs(a[:, None] + b), axis=2)
    assert _log_partner_weight(weights, a, b, rate) == pytest.approx(expected, abs=1e-9)


def test_no_eigenvalue_of_the_noise_goes_beyond_its_reach():
    variables = [Variable("a", (1,), True), Variable("g", (2, 3), False), Variable("y", (4,), True)]
    queries, rng = Queries(variables), np.random.default_rng(0)
    scales, draws = (
        np.exp(2 * rng.normal(size=(30, len(queries)))),
        rng.laplace(size=(40, len(queries))),
    )
    lowest = np.linalg.eigvalsh(queries.as_matrix(scales[:, None] * draws))[..., 0]
    assert (-lowest <= _reaches(scales, draws, queries) + 1e-9).all()


@pytest.mark.parametrize("rows", [2, 7, 500])
def test_the_triangle_of_blocks_is_that_of_all_the_rows(rows):
    values = np.random.default_rng(rows).normal(size=(rows, 20))
    triangle = r_factor(np.array_split(values, 2), 20)
    assert np.abs(triangle) == pytest.approx(np.abs(np.linalg.qr(values, mode="r")), abs=1e-9)
