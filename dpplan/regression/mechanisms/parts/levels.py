"""Private fixed effects, for absorbed levels that many privacy units share.

Demeaning by the confidential means isn't private, so the server releases each level's noisy total
and count, and subtracts their ratio. Errors e in those means add Σ count·e·eᵀ to the sums of
products, which would bias the fit. So it makes two independent *chains* of releases, and multiplies
the residuals of one by those of the other: e¹·e²ᵀ has a mean of 0.

Here a row leaves out its 1. Noisy sums rescale each column from its limits to [−1, 1].
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dpplan.data.formula.absorbing import demeaned, level_sums
from dpplan.population.estimands import Estimands
from dpplan.population.rows import Rows
from dpplan.privacy.noise import Noise
from dpplan.support.types import Floats, Ints

CHAINS = 2
LARGEST_RESIDUAL = 2.0  # a value and a mean both lie in [−1, 1]
_MOST_STEPS = 8
_HARMLESS_LEFTOVER = 0.1  # of the effects, in standard errors of the fit
_MOST_NOISES = 4_000_000  # drawn by the fast engine
_CHAINS_FOR_BLUR, _NOISES_AVERAGED = 20, 200

# For one factor, given every factor's effects so far as (levels, chains, columns): each level's
# total weight, and its total of weighted residuals.
Totals = Callable[[int, list[Floats]], tuple[Floats, Floats]]


class Chains(NamedTuple):
    effects: list[Floats]
    # For each factor and chain: Σ (count·variance of a level's mean)², and the shape of that
    # variance over the columns, which the noise in the count stretches along the mean.
    sizes: Floats
    shapes: Floats

    def spreads(self, first: Ints | list[int], second: Ints | list[int]) -> tuple[Floats, Floats]:
        """The sizes and shapes for each pair of chains."""
        sizes, shapes = (
            (each[:, first] + each[:, second]) / 2 for each in (self.sizes, self.shapes)
        )
        return sizes, shapes


@dataclass(frozen=True)
class LevelRelease:
    """Each step releases one factor's totals, in turn, from the residuals of the steps before."""

    levels: tuple[int, ...]
    columns: int
    steps: int
    noise: Noise
    count_scale: float
    spill: float  # how much further a total can move than a count, for values within ±1
    later: float = LARGEST_RESIDUAL  # and further again after the first step
    # A level with about this count has half its mean taken out, and a smaller one less.
    shrinkage: float = 0.0
    between: float = 0.0  # the product of a level's means, where what is left counts as an error

    @property
    def queries(self) -> int:
        return CHAINS * self.steps * (self.columns + 1)

    def total_scale(self, step: int) -> float:
        return self.count_scale * self.spill * (self.later if step else 1.0)

    def _inverse(self, counts: Floats) -> Floats:
        """Unlike 1/count, this is bounded, and unbiased to the third order in the noise."""
        count_variance = self.noise.variance * self.count_scale**2 + self.shrinkage**2
        return counts / (counts**2 + count_variance)

    def variance_of_mean(self, rows: Floats, weight: float) -> Floats:
        """Of a level with so many rows of this weight, for each unit of variance in its total."""
        noises = self.noise.quantile((np.arange(_NOISES_AVERAGED) + 0.5) / _NOISES_AVERAGED)
        counts = weight * rows[:, None] + self.count_scale * noises
        return np.asarray((self._inverse(counts) ** 2).mean(axis=1))

    def run(self, totals: Totals, chains: int, rng: np.random.Generator) -> Chains:
        effects = [np.zeros((count, chains, self.columns)) for count in self.levels]
        sizes = np.zeros((len(self.levels), chains))
        shapes = np.zeros((*sizes.shape, self.columns, self.columns))
        left = [np.ones((count, chains)) for count in self.levels]
        for step in range(self.steps):
            factor, scale = step % len(self.levels), self.total_scale(step)
            counts, sums = totals(factor, effects)
            shape = effects[factor].shape
            for_counts, for_sums = rng.spawn(2)  # so a further level leaves the others' noise alone
            counts = counts[:, None] + self.count_scale * self.noise.draw(for_counts, shape[:2])
            inverse = self._inverse(counts)
            means = (sums + scale * self.noise.draw(for_sums, shape)) * inverse[..., None]
            effects[factor] += means
            each = (counts * inverse**2 * self.noise.variance * scale**2) ** 2
            sizes[factor] = each.sum(axis=0)
            left[factor] *= 1 - counts * inverse
            means *= np.sqrt(each / sizes[factor])[..., None] * self.count_scale / scale
            shapes[factor] = np.eye(self.columns) + means.transpose(1, 2, 0) @ means.swapaxes(0, 1)
            sizes[factor] += 2 * (self.between * (counts * left[factor] ** 2).sum(axis=0)) ** 2
        return Chains(effects, sizes, shapes)


def residuals(rows: Rows, effects: Sequence[Floats], chain: int) -> Floats:
    """Within ±2, which is what bounds each row's part in the next release."""
    columns = rows.columns.copy()
    for levels, own in zip(rows.shared, effects, strict=True):
        columns -= own[levels, chain].T
    nested = [] if rows.nested is None else [rows.nested]
    return demeaned(columns.clip(-LARGEST_RESIDUAL, LARGEST_RESIDUAL), nested, rows.weights)


def totals_of_rows(rows: Rows) -> Totals:
    def totals(factor: int, effects: list[Floats]) -> tuple[Floats, Floats]:
        levels, weights, (count, chains, _) = (
            rows.shared[factor],
            rows.weights_or_ones,
            effects[factor].shape,
        )
        sums = [
            level_sums(residuals(rows, effects, k) * weights, levels, count) for k in range(chains)
        ]
        return level_sums(weights[None], levels, count)[0], np.transpose(sums, (2, 0, 1))

    return totals


def entries_of_errors(
    estimands: Estimands, left: Floats, right: Floats, sizes: Floats, shapes: Floats
) -> Floats:
    """The variances that the means' errors add, where sums S move the estimands by left·S·right.

    For errors e¹ and e² of covariance Ω, l·(e¹e²ᵀ + e²e¹ᵀ)·r/2 has the variance
    (lΩl·rΩr + (lΩr)²)/2.
    """
    total, right = np.zeros((len(left), len(estimands.first))), right[..., None]
    for size, shape in zip(sizes, shapes, strict=True):
        along, own = left @ shape, (right.swapaxes(1, 2) @ shape @ right)[:, 0]
        both = own * estimands.entries(along, left) + estimands.outer((along @ right)[..., 0])
        total += size[:, None] * both / 2
    return total


def _dummies(levels: Ints) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(levels)), (levels, np.arange(len(levels)))))


class ExpectedLevels:
    """The same totals in a typical sample of n, which are linear in the effects θ: S − K·θ."""

    def __init__(self, rows: Rows, n: float) -> None:
        weights = rows.weights_or_ones * n / len(rows)
        nested = [] if rows.nested is None else [rows.nested]
        columns = demeaned(rows.columns, nested, weights)
        within = demeaned(rows.columns, rows.absorbed, weights)
        self._n, self._within = n, within**2 @ weights
        self._unevenness = len(rows) * (weights @ weights) / weights.sum() ** 2
        self._between = (columns * weights) @ columns.T - (within * weights) @ within.T
        dummies = [_dummies(levels) for levels in rows.shared]
        self.counts = [each @ weights for each in dummies]
        self._sums = [each @ (columns * weights).T for each in dummies]
        stacked = sparse.vstack(dummies)
        gram = stacked * weights @ stacked.T
        for levels in nested:
            links = stacked * weights @ _dummies(levels).T
            gram -= links * (1 / np.maximum(np.bincount(levels, weights), 1e-300)) @ links.T
        ends = np.cumsum([0, *map(len, self.counts)])
        self._gram = [gram.tocsr()[start:stop] for start, stop in pairwise(ends)]

    def totals(self, factor: int, effects: list[Floats]) -> tuple[Floats, Floats]:
        every = np.concatenate(effects)
        explained = self._gram[factor] @ every.reshape(len(every), -1)
        return self.counts[factor], self._sums[factor][:, None] - explained.reshape(
            -1, *every.shape[1:]
        )

    def excess(self, effects: list[Floats], first: Ints, second: Ints) -> Floats:
        """For each pair of chains: their residuals' sums of products, less those of exact means.

        With r = x − D·θ, that is (x's sums less the exact ones) − Sᵀθ² − θ¹ᵀ(S − K·θ²).
        """
        own = np.ascontiguousarray(np.concatenate(effects).transpose(1, 2, 0))
        left = np.concatenate([self.totals(k, effects)[1] for k in range(len(effects))])
        left = np.ascontiguousarray(left.swapaxes(0, 1))
        explained = own @ np.concatenate(self._sums)
        excess = np.array(
            [-own[a] @ left[b] - explained[b].T for a, b in zip(first, second, strict=True)]
        )
        return np.asarray(self._between + (excess + excess.swapaxes(1, 2)) / 2)

    def blur(self, effects: list[Floats]) -> Floats:
        """The covariance that one chain's noise gives a weighted row's residuals, on average.

        Each row counts for its weight once more, as it does in a sum of squared pulls.
        """
        some = [each[:, :_CHAINS_FOR_BLUR] for each in effects]
        own = np.arange(some[0].shape[1])
        added = self.excess(some, own, own) - self.excess(some, own, np.roll(own, 1))
        return np.asarray(added.mean(axis=0) * self._unevenness / self._n)

    def steps_needed(self) -> int:
        """Without noise, to leave too little of the effects to matter. One factor alone takes 1."""
        effects = [np.zeros((len(counts), 1, len(self._within))) for counts in self.counts]
        same = np.zeros(1, dtype=np.int64)
        for step in range(_MOST_STEPS):
            counts, sums = self.totals(factor := step % len(effects), effects)
            effects[factor] += sums / np.maximum(counts, 1e-300)[:, None, None]
            leftover = np.diag(self.excess(effects, same, same)[0]) / self._within
            if (
                step + 1 >= len(effects)
                and leftover.max() * math.sqrt(self._n) < _HARMLESS_LEFTOVER
            ):
                break
        return step + 1


def chain_pairs(release: LevelRelease, runs: int) -> tuple[int, Ints, Ints]:
    """How many chains the fast engine draws, and the two that each run takes.

    No two runs share both chains, so their errors are uncorrelated. With many levels, that lets
    about √(2·runs) chains serve them all.
    """
    noises = release.steps * max(release.levels) * release.columns
    chains = int(np.clip(_MOST_NOISES / noises, math.sqrt(2 * runs) + 3, runs + 2))
    laps, first = np.divmod(np.arange(runs), chains)
    return chains, first, (first + 1 + laps) % chains
