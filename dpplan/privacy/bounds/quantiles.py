"""Private bounds for one numeric variable, by the joint exponential mechanism.

Gillenwater, Joseph and Kulesza (2021), for two quantiles. A sample is given by its values at some
ranks: at all of them, or closely spaced wherever the mechanism might land.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from dpplan.privacy.noise import LAPLACE
from dpplan.support.types import Bools, Floats

PRIOR_RANGES = 100  # the paper's
_NEGLIGIBLE_LOG_WEIGHT = 30.0  # e⁻³⁰ is 1e-13
# Pairs that are summed as one matrix; and where e^(−penalty) nears underflow, at 708.
_MOST_PAIRS, _UNDERFLOW = 40_000, 600.0


@dataclass(frozen=True)
class QuantileRule:
    """Aim `rank` rows in from each end, after adding jitter; then widen about the midpoint."""

    epsilon: float
    rank: float
    jitter: float = 0.0  # Laplace scale, as a share of the prior's width
    widening: float = 1.0

    @classmethod
    def dp_range(cls, n: int, epsilon: float) -> "QuantileRule":
        return cls(epsilon, rank=0.001 * n)

    @classmethod
    def dp_adaptive(cls, n: int, epsilon: float) -> "QuantileRule":
        """See docs/better-settings.md for the constants, and for why this is private."""
        rank = min(44 / epsilon, n / 4)
        # Enough that a normal variable's clipping bias stays a small part of a standard error.
        widening = max(1.25, ndtri(0.05 / math.sqrt(n)) / ndtri(rank / n))
        return cls(epsilon, rank, jitter=1e-4, widening=widening)


def loose_prior(smallest: Floats, largest: Floats) -> tuple[Floats, Floats]:
    """The paper's stand-in for a loose public prior: 100 times the range, about its midpoint."""
    middle = (smallest + largest) / 2
    reach = PRIOR_RANGES / 2 * np.where(largest > smallest, largest - smallest, 1.0)
    return middle - reach, middle + reach


def _choose(log_weights: Floats, rng: np.random.Generator) -> np.ndarray:
    """Overwrites `log_weights`."""
    log_weights -= log_weights.max(axis=1, keepdims=True)
    totals = np.exp(log_weights, out=log_weights).cumsum(axis=1, out=log_weights)
    return np.asarray((totals > rng.random((len(totals), 1)) * totals[:, -1:]).argmax(axis=1))


def _plausible_gaps(
    log_widths: Floats, a: Floats, b: Floats, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """The gaps that some run could choose as its lower bound, and as its upper."""
    runs = np.arange(len(log_widths))
    # A pair's penalty, rate·(|a| + |b| + |a + b|), is at least 2·rate·max(|a|, |b|).
    as_lower, as_upper = log_widths - 2 * rate * np.abs(a), log_widths - 2 * rate * np.abs(b)
    i, j = as_lower.argmax(axis=1), as_upper.argmax(axis=1)
    good_pair = as_lower[runs, i] + as_upper[runs, j]
    floor = (good_pair - log_widths.max(axis=1) - _NEGLIGIBLE_LOG_WEIGHT)[:, None]
    return (
        np.flatnonzero((as_lower >= floor).any(axis=0)),
        np.flatnonzero((as_upper >= floor).any(axis=0))[::-1],
    )


def _log_partner_weight(upper_weights: Floats, a: Floats, b: Floats, rate: float) -> Floats:
    """log Σ_j exp(upper_weights_j − rate·|a_i + b_j|) for each i, with b ascending."""
    split = np.searchsorted(b, -a)
    # Where nothing can underflow, plain sums are ten times as fast as those of logarithms.
    if rate * (np.abs(a).max() + np.abs(b).max()) < _UNDERFLOW:
        top = upper_weights.max(axis=1, keepdims=True)
        weights = np.exp(upper_weights - top)
        if len(a) * len(b) <= _MOST_PAIRS:
            return np.asarray(top + np.log(weights @ np.exp(-rate * np.abs(a[:, None] + b)).T))
        below, above = np.zeros((2, len(weights), len(b) + 1))
        np.cumsum(weights * np.exp(rate * b), axis=1, out=below[:, 1:])
        np.cumsum((weights * np.exp(-rate * b))[:, ::-1], axis=1, out=above[:, 1:])
        sums = below.take(split, axis=1) * np.exp(rate * a)
        sums += above.take(len(b) - split, axis=1) * np.exp(-rate * a)
        return np.asarray(top + np.log(sums))
    nothing = np.full((len(upper_weights), 1), -np.inf)
    before = np.logaddexp.accumulate(np.hstack([nothing, upper_weights + rate * b]), axis=1)
    after = np.logaddexp.accumulate(
        np.hstack([nothing, (upper_weights - rate * b)[:, ::-1]]), axis=1
    )[:, ::-1]
    return np.asarray(np.logaddexp(before[:, split] + rate * a, after[:, split] - rate * a))


def private_bounds(
    values: Floats,
    ranks: Floats,
    prior: tuple[Floats, Floats],
    rule: QuantileRule,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Bools]:
    """Each run's lower and upper bound, and whether either escaped into an outermost gap.

    `values` has one run a row, already jittered and sorted. `ranks` runs from 1 to n.
    """
    # A pair of gaps has weight (its two widths)·exp(−ε·penalty/2Δ), with Δ = 2. The penalty is
    # |a| + |b| + |a + b|, where a and b are the rows by which the two ends miss their aim.
    n, rate = ranks[-1], rule.epsilon / 4
    edges = np.column_stack([prior[0], values, prior[1]])
    log_widths = np.diff(edges, axis=1)  # in place from here, since a sample may have millions
    with np.errstate(divide="ignore"):
        np.log(np.maximum(log_widths, 0, out=log_widths), out=log_widths)
    a = np.concatenate([[0], (ranks[:-1] + ranks[1:] - 1) / 2, [n]])  # the rows below each gap
    b = n - a - rule.rank
    a -= rule.rank
    lows, highs = _plausible_gaps(log_widths, a, b, rate)
    a, b = a[lows], b[highs]
    # `take` keeps each run's values together, which indexing would not.
    upper_weights = log_widths.take(highs, axis=1) - rate * np.abs(b)
    lower_weights = log_widths.take(lows, axis=1) - rate * np.abs(a)
    lower_weights += _log_partner_weight(upper_weights, a, b, rate)

    lower, upper = np.empty(len(values)), np.empty(len(values))
    escaped = np.empty(len(values), dtype=bool)
    pending = np.arange(len(values))
    while len(pending):  # a crossed pair is drawn again, which happens at most half the time
        i = _choose(lower_weights[pending], rng)
        j = _choose(upper_weights[pending] - rate * np.abs(a[i, None] + b), rng)
        for bound, gap in ((lower, lows[i]), (upper, highs[j])):
            start, end = edges[pending, gap], edges[pending, gap + 1]
            bound[pending] = start + (end - start) * rng.random(len(pending))
        escaped[pending] = (lows[i] == 0) | (highs[j] == len(ranks))
        pending = pending[lower[pending] > upper[pending]]
    margin = (rule.widening - 1) * (upper - lower) / 2
    return lower - margin, upper + margin, escaped


def bounds_from_rows(
    column: Floats, rule: QuantileRule, rng: np.random.Generator
) -> tuple[Floats, Floats, Bools]:
    """The mechanism on whole samples, one a row of `column`."""
    prior = loose_prior(column.min(axis=1), column.max(axis=1))
    if rule.jitter:
        scale = rule.jitter * (prior[1] - prior[0])
        # The draws of rng.laplace, four times as fast.
        jitter = LAPLACE.quantile(np.maximum(rng.random(column.shape), 2.0**-54))
        column = column + scale[:, None] * jitter
    ranks = np.arange(1.0, column.shape[1] + 1)
    return private_bounds(np.sort(column, axis=1), ranks, prior, rule, rng)
