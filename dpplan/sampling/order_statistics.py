"""Private bounds for samples that are never drawn, from a few hundred order statistics."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import betainc, ndtri

from dpplan.population.marginal import Marginal, with_jitter
from dpplan.privacy.bounds.quantiles import QuantileRule, loose_prior, private_bounds
from dpplan.sampling.outer_rows import Outermost
from dpplan.sampling.replay import Tail
from dpplan.sampling.samples import batches
from dpplan.support.progress import silent
from dpplan.support.types import Bools, Floats

MOST_ORDER_STATISTICS = 3_200_000  # held at once, over runs and ranks
# Runs whose jitter scales are within this factor share one jittered distribution.
_JITTER_BUCKET = 1.15
# From here a beta's skewness is under 0.02, and its exact distribution function is slow.
_NORMAL_FROM_ROWS = 10_000


def _beta_score(a: float, b: float, values: Floats) -> Floats:
    """Draws from Beta(a, b) as standard normal scores."""
    if min(a, b) < _NORMAL_FROM_ROWS:
        return np.asarray(ndtri(betainc(a, b, values).clip(1e-15, 1 - 1e-15)))
    mean = a / (a + b)
    return (values - mean) / math.sqrt(mean * (1 - mean) / (a + b + 1))


def _tails(
    marginal: Marginal, column: int, ranks: Floats, shares: Floats, rank: float
) -> list[Tail]:
    # Of n uniforms, the k-th least is Beta(k, n + 1 − k). The upper tail is taken given the lower,
    # as a share of what lies above it, which makes the two independent.
    n = ranks[-1]
    first, last = np.abs(ranks - rank).argmin(), np.abs(n + 1 - ranks - rank).argmin()
    below, above = ranks[first], n + 1 - ranks[last]
    room_above = (1 - shares[:, last]) / (1 - shares[:, first])
    tails = []
    for side, rows, score in (
        (-1, below, _beta_score(below, n + 1 - below, shares[:, first])),
        (1, above, _beta_score(above, ranks[last] - below, room_above)),
    ):
        at = rows / n if side < 0 else 1 - rows / n
        start, end = marginal.tie_at(at)
        share_of_ties = (at - start if side < 0 else end - at) / (end - start or 1)
        edge = float(marginal.quantile(np.array(at)))
        tails.append(Tail(column, side, rows / n, edge, share_of_ties, -score))
    return tails


def _offsets(step: float, reach: float, n: int) -> Floats:
    """Distances from a rank, both ways: a step apart nearby, and sparse beyond `reach`."""
    offsets = [0.0]
    while offsets[-1] < n:
        offsets.append(offsets[-1] + max(step, offsets[-1] * (0.12 if offsets[-1] < reach else 3)))
    return np.concatenate([offsets, np.negative(offsets)])


def informative_ranks(marginal: Marginal, n: int, rule: QuantileRule) -> Floats:
    """Ranks close enough that the mechanism's weight barely changes between neighbours."""
    # A gap's weight falls by a factor of e at least every 2/ε rows from its aim. Five ranks in that
    # distance resolve it, and 18 such distances leave under 1e-7 of it.
    decay_rows = 2 / rule.epsilon
    step = max(1.0, 0.2 * decay_rows)
    targets = (rule.rank, n - rule.rank)
    # Where a target falls among tied values, the nearest open gaps are at the ends of the tie.
    ties = [n * np.array(marginal.tie_at(target / n)) for target in targets if not rule.jitter]
    longest_tie = max((tie[1] - tie[0] for tie in ties), default=0.0)
    around = _offsets(step, 18 * decay_rows + 2 * longest_tie, n)
    from_ends = 2.0 ** np.arange(8)
    ranks = [from_ends, n + 1 - from_ends, *(target + around for target in targets)]
    for tie in ties:
        if tie[1] - tie[0] > 4 * step:
            for end in tie[(tie > 0) & (tie < n)]:
                sd = math.sqrt(end * (1 - end / n))
                ranks.append(end + _offsets(max(step, sd / 3), 4 * sd, n))
    return np.unique(np.concatenate(ranks).round().clip(1, n))


def draw_bounds(
    marginal: Marginal, column: int, n: int, runs: int, rule: QuantileRule, rng: np.random.Generator
) -> tuple[tuple[Floats, Floats, Bools], list[Tail]]:
    ranks = informative_ranks(marginal, n, rule)
    bounds, tails = [], []
    for batch in batches(runs, MOST_ORDER_STATISTICS / len(ranks), silent):
        shares = _shares(np.diff(np.r_[0, ranks, n + 1]), batch.stop - batch.start, rng)
        tails.append(_tails(marginal, column, ranks, shares, rule.rank))
        bounds.append(_bounds_at(marginal, ranks, shares, rule, rng))
    lower, upper, escaped = map(np.concatenate, zip(*bounds, strict=True))
    return (lower, upper, escaped), [
        replace(parts[0], surplus=np.concatenate([part.surplus for part in parts]))
        for parts in zip(*tails, strict=True)
    ]


def _shares(steps: Floats, runs: int, rng: np.random.Generator) -> Floats:
    """Uniform order statistics, at ranks that are these steps apart."""
    # They are running sums of exponential spacings, over their total.
    totals = rng.standard_gamma(steps, (runs, steps.shape[-1])).cumsum(axis=1)
    return np.asarray(totals[:, :-1] / totals[:, -1:])


def bounds_between(
    marginal: Marginal,
    n: int,
    lowest: Outermost,
    highest: Outermost,
    rule: QuantileRule,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Bools]:
    """Where each run's outermost rows are known. The rest are uniform between the two edges."""
    ranks = informative_ranks(marginal, n, rule)
    below, above = ((end.shares < end.edge).sum(axis=1, keepdims=True) for end in (lowest, highest))
    inner = (np.r_[0, ranks, n + 1] - below).clip(0, n + 1 - below - above)
    room = 1 - lowest.edge - highest.edge
    shares = lowest.edge + room * _shares(np.diff(inner), len(inner), rng)
    for end, inwards, start in (lowest, ranks, 0), (highest, n + 1 - ranks, 1):
        near = np.flatnonzero(inwards <= end.shares.shape[1])
        own = end.shares[:, inwards[near].astype(int) - 1]
        shares[:, near] = np.where(own < end.edge, np.abs(start - own), shares[:, near])
    return _bounds_at(marginal, ranks, shares, rule, rng)


def _bounds_at(
    marginal: Marginal, ranks: Floats, shares: Floats, rule: QuantileRule, rng: np.random.Generator
) -> tuple[Floats, Floats, Bools]:
    prior = loose_prior(marginal.quantile(shares[:, 0]), marginal.quantile(shares[:, -1]))
    if not rule.jitter:
        return private_bounds(marginal.drawn_at(shares), ranks, prior, rule, rng)
    log_scales = np.log(rule.jitter * (prior[1] - prior[0]))
    buckets = np.round(log_scales / math.log(_JITTER_BUCKET))
    values = np.empty_like(shares)
    for bucket in np.unique(buckets):
        own = buckets == bucket
        values[own] = with_jitter(marginal, math.exp(log_scales[own].mean())).drawn_at(shares[own])
    return private_bounds(values, ranks, prior, rule, rng)
