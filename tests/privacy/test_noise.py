"""Noise scales, sensitivities and interval margins, against outside figures and brute force."""

import itertools

import numpy as np
import pytest
from dp_accounting import gaussian_mechanism
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dpplan.data.formula.variables import Variable
from dpplan.privacy.gaussian import gaussian_log_delta, gaussian_sigma
from dpplan.privacy.margins import laplace_margin, power_sums
from dpplan.privacy.noise import noise_scale
from dpplan.regression.mechanisms.noisy_sums.queries import Queries

BASELINE = (
    Variable("x1", (1,), True),
    Variable("x2", (2,), True),
    Variable("factor", (3, 4), False),
    Variable("x5", (5,), False),
    Variable("y", (6,), True),
)


@pytest.mark.parametrize("epsilon", [0.001, 0.1, 1, 5, 50, 500])
@pytest.mark.parametrize("delta", [1e-12, 1e-7, 1e-3])
def test_gaussian_sigma_matches_dp_accounting(epsilon, delta):
    expected = gaussian_mechanism.get_sigma_gaussian(epsilon, delta)
    assert gaussian_sigma(epsilon, delta) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("epsilon", np.logspace(-6, 6, 7))
@pytest.mark.parametrize("delta", [1e-300, 1e-7, 0.999])
def test_gaussian_sigma_inverts_at_the_extremes(epsilon, delta):
    reached = gaussian_log_delta(epsilon, gaussian_sigma(epsilon, delta))
    assert reached == pytest.approx(np.log(delta), rel=1e-5)


def test_gaussian_sigma_at_a_huge_epsilon_has_its_closed_form():
    # Only the first term of Balle and Wang's δ is left: Φ(1/2σ − εσ) = δ.
    z, epsilon = stats.norm.isf(1e-7), 1e6
    expected = (z + np.sqrt(z**2 + 2 * epsilon)) / (2 * epsilon)
    assert gaussian_sigma(epsilon, 1e-7) == pytest.approx(expected, rel=1e-5)


def test_the_budget_is_split_over_groups():
    assert Queries(BASELINE).groups == 19
    assert noise_scale("laplace", 5, 1e-7, 19) == 19 / 5
    assert noise_scale("gaussian", 5, 1e-7, 16) == 4 * gaussian_sigma(5, 1e-7)


def test_sensitivities_of_known_bounds():
    queries = Queries(BASELINE)
    lower, upper = np.array([1, -3, 25, 0, 0, 0, -4.0]), np.array([1, 4, 55, 1, 1, 1, 7.0])
    delta = queries.as_matrix(queries.sensitivities(lower, upper))
    assert (delta[0, 1], delta[1, 1], delta[1, 6], delta[0, 0], delta[3, 3]) == (7, 16, 49, 1, 1)
    assert delta[0, 2] == 55  # a row that is removed contributes 0, which [25, 55] leaves out
    assert delta[3, 4] == 0


ends = st.tuples(st.floats(-1e4, 1e4), st.floats(-1e4, 1e4)).map(sorted)


@given(
    st.lists(st.tuples(ends, st.floats(0, 1)), min_size=3, max_size=3),
    st.sampled_from([(0, 0), (1, 0), (0, 1)]),
    st.booleans(),
)
def test_no_row_within_bounds_costs_more_than_the_budget(numeric, levels, dummy):
    queries = Queries(BASELINE)
    lower, upper = np.eye(7)[0], np.ones(7)
    row = np.array([1, 0, 0, *levels, dummy, 0], dtype=float)
    for column, ((low, high), place) in zip((1, 2, 6), numeric, strict=True):
        lower[column], upper[column] = low, high
        row[column] = np.clip(low + place * (high - low), low, high)
    delta = queries.sensitivities(lower, upper)
    moves = np.outer(row, row)
    assert (np.abs(moves) <= queries.as_matrix(delta)).all()
    moved = np.abs(moves[queries.first, queries.second])
    assert (moved[delta > 0] / delta[delta > 0]).sum() <= queries.groups


def test_weights_are_each_draws_effect_on_a_product():
    queries, rng = Queries(BASELINE), np.random.default_rng(0)
    left, right, noise = rng.normal(size=(1, 6, 7)), rng.normal(size=(1, 7)), rng.normal(size=24)
    expected = left[0] @ queries.as_matrix(noise) @ right[0]
    np.testing.assert_allclose(queries.weights_in(left, right)[0] @ noise, expected)


@pytest.mark.parametrize(
    ("normal", "scales", "confidence"),
    [
        (normal, scales, confidence)
        for normal, scales in [(1, [1]), (0, [1, 1]), (0.1, [3, 1, 1, 0.2]), (2, [1] * 12)]
        for confidence in (0.8, 0.95, 0.99)
    ],
)
def test_the_margin_holds_its_share_of_a_literal_bootstrap(normal, scales, confidence):
    rng, count = np.random.default_rng(1), 200_000
    draws = normal * rng.normal(size=count) + rng.laplace(size=(count, len(scales))) @ scales
    sd, margin = laplace_margin(
        np.array([normal**2.0]), power_sums(2.0 * np.square([scales])), confidence
    )
    assert sd[0] == pytest.approx(draws.std(), rel=0.01)
    assert stats.binomtest(int((np.abs(draws) <= margin).sum()), count, confidence).pvalue > 1e-3


def test_the_margin_has_its_closed_forms():
    for confidence, (normal, laplace) in itertools.product((0.9, 0.95), [(1, 0), (0, 2)]):
        law = stats.laplace if laplace else stats.norm
        margin = laplace_margin(
            np.array([normal * 1.0]), power_sums(np.array([[laplace * 1.0]])), confidence
        )[1]
        assert margin[0] == pytest.approx(law.ppf(0.5 + confidence / 2), rel=1e-3)
