"""A sample's unseen tails, against distributions whose real tails are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dpplan.population.tails import limits_for, unseen_tails

N = 1_000_000
SHAPES = {
    "normal": stats.norm(),
    "exponential": stats.expon(),
    "gamma": stats.gamma(2),
    "lognormal": stats.lognorm(0.7),
    "Pareto": stats.pareto(4),
}


def limits_of(values, n=N, **ends):
    values = np.asarray(values, dtype=float)
    return limits_for((values.min(), values.max()), unseen_tails(values, **ends), n)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.slow
def test_default_limits_keep_a_mean_unbiased_where_the_samples_range_does_not(name):
    """A bias of half a standard error takes a 95% interval's coverage to 92%."""
    truth, rng, count = SHAPES[name], np.random.default_rng(0), 60

    def harms(upper):
        lost = truth.expect(lambda x: x - upper, lb=upper)
        return lost > 0.5 * truth.std() / np.sqrt(N)

    samples = [truth.rvs(500, random_state=rng) for _ in range(count)]
    assert sum(harms(limits_of(each)[1]) for each in samples) <= stats.binom(count, 0.1).ppf(0.95)
    assert sum(harms(each.max()) for each in samples) >= count / 3


def test_a_light_tail_is_not_stretched_far():
    rng = np.random.default_rng(1)
    assert np.median([limits_of(rng.uniform(-1, 1, 2000))[1] for _ in range(20)]) <= 1.2
    # The largest of a million normal values is near 4.9.
    assert np.median([limits_of(rng.normal(size=2000))[1] for _ in range(20)]) < 1.5 * 4.9


def test_one_row_in_m_plus_one_lies_beyond_each_end():
    for tail in unseen_tails(np.random.default_rng(2).normal(size=499)):
        values, shares = tail.values(N)
        assert shares.sum() == pytest.approx(1 / 500)
        assert (tail.side * np.diff([tail.end, *values]) > 0).all()


def test_a_zero_and_a_top_code_are_true_bounds_and_three_ties_are_not():
    earnings = np.random.default_rng(3).normal(20, 12, 1000)
    assert limits_of(earnings.clip(0, 40)) == (0, 40)
    third = np.sort(earnings)[-3]
    assert limits_of(earnings.clip(0, third))[1] > third
    assert not unseen_tails((earnings > 45).astype(float))


def test_money_stays_positive_and_a_filter_or_a_log_bounds_a_tail():
    wages = np.random.default_rng(4).lognormal(3, 0.6, 500)
    assert limits_of(wages)[0] >= 0
    assert 0 < limits_of(wages, defined=(0, np.inf))[0] < wages.min()
    assert limits_of(wages[wages < 50], possible=(-np.inf, 50))[1] == 50


def test_no_tail_is_added_for_as_many_rows_as_the_file_has():
    values = np.random.default_rng(5).normal(size=500)
    assert limits_of(values, n=500) == (values.min(), values.max())


@given(st.integers(0, 10**6), st.integers(2, 400), st.integers(-3, 3), st.booleans())
def test_limits_are_finite_hold_the_sample_and_widen_with_n(seed, rows, power, whole):
    rng = np.random.default_rng(seed)
    values = (rng.standard_t(rng.uniform(1, 10), rows) + rng.choice([0, 50])) * 10.0**power
    values = values.round() if whole else values
    low, high = values.min(), values.max()
    for n in (1e3, 1e6, 1e9):
        wider = limits_of(values, n)
        assert np.isfinite(wider).all()
        assert wider[0] <= low and high <= wider[1]
        low, high = wider
