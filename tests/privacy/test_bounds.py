"""The joint exponential mechanism against its definition."""

import numpy as np
import pytest
from scipy import stats

from dpplan.population.marginal import Continuous, Marginal
from dpplan.privacy.bounds.quantiles import QuantileRule, bounds_from_rows, private_bounds
from dpplan.sampling.order_statistics import draw_bounds


def pair_chances(edges, rule):
    """The chance of each pair of gaps, by enumeration."""
    widths, n = np.diff(edges), len(edges) - 2
    lower, upper = np.indices((n + 1, n + 1))
    a, b = lower - rule.rank, n - upper - rule.rank
    weights = np.outer(widths, widths) * np.exp(-rule.epsilon / 4 * (abs(a) + abs(b) + abs(a + b)))
    weights *= np.sign(upper - lower) / 2 + 0.5  # half the draws within one gap are in order
    return weights / weights.sum()


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        ([0, 1, 1.5, 3, 3.2, 5, 8, 9], QuantileRule(2.0, rank=1.6)),
        ([0, 0, 0, 1, 2, 2, 4, 4], QuantileRule(0.7, rank=2)),
    ],
)
def test_gaps_are_chosen_with_the_defined_weights(values, rule):
    runs, edges = 40_000, np.array([-3, *values, 12.0])
    lower, upper, escaped = private_bounds(
        np.tile(edges[1:-1], (runs, 1)),
        np.arange(1.0, 9),
        (np.full(runs, -3.0), np.full(runs, 12.0)),
        rule,
        np.random.default_rng(0),
    )
    i, j = np.searchsorted(edges, [lower, upper]) - 1
    counts, expected = (
        np.bincount(9 * i + j, minlength=81),
        runs * pair_chances(edges, rule).ravel(),
    )
    assert not counts[expected == 0].any()
    cells = np.where(expected < 5, 81, np.arange(81))  # the rare pairs are pooled
    counts, expected = np.bincount(cells, counts), np.bincount(cells, expected)
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 0.001
    assert (escaped == ((i == 0) | (j == 8))).all()


def test_a_row_changes_the_odds_of_any_bounds_by_at_most_epsilon():
    """With the target rank fixed, as it is for a declared n."""
    rng, rule = np.random.default_rng(3), QuantileRule(0.8, rank=3)

    def log_density(values, points):
        edges = np.r_[-5, np.sort(values), 5]
        i, j = np.searchsorted(edges, points) - 1
        area = np.diff(edges)[i] * np.diff(edges)[j] * np.where(i == j, 0.5, 1)
        return np.log(pair_chances(edges, rule)[i, j] / area)

    for _ in range(50):
        values, points = rng.uniform(-4, 4, 13), np.sort(rng.uniform(-5, 5, (2, 200)), axis=0)
        loss = log_density(values, points) - log_density(values[1:], points)
        assert np.abs(loss).max() <= rule.epsilon


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("make_rule", [QuantileRule.dp_range, QuantileRule.dp_adaptive])
def test_a_few_order_statistics_give_the_bounds_of_whole_samples(tied, make_rule):
    rng, n, runs = np.random.default_rng(2), 3000, 1000
    rule = make_rule(n, 9.0 if make_rule == QuantileRule.dp_range else 0.5)
    marginal = Marginal.of(rng.poisson(9, 4000) * 1.0) if tied else Continuous.standard_normal()
    whole = bounds_from_rows(marginal.quantile(rng.random((runs, n))), rule, rng)
    sparse, _ = draw_bounds(marginal, 1, n, runs, rule, rng)
    for one, other in zip(whole, sparse, strict=True):
        assert stats.ks_2samp(one * 1.0, other * 1.0, method="asymp").pvalue > 0.001
