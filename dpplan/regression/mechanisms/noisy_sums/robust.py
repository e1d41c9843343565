"""The release behind robust and clustered errors, made once the coefficients are public.

Each row's pull on each estimand is measured in that estimand's usual standard error, which the
planning file gives. The pulls' squares then sum to about 1. Each group's part is scaled down to a
norm, which is the sensitivity.

- For rows and small clusters, the server releases that sum of squares.
- For large clusters it releases each one's total pull, squares those, and subtracts the variance
  of the noise.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from dpplan.data.formula.absorbing import crossed, level_sums
from dpplan.population.base import Population
from dpplan.population.rows import Rows, summed_by
from dpplan.privacy.noise import Noise
from dpplan.regression.mechanisms.parts.noisy_variances import noisy_cluster_squares
from dpplan.sampling.pulls import GroupPulls
from dpplan.support.types import Floats

# The norm is as wide as leaves this much noise in a variance of 1. But it stays within these
# multiples of a typical group's squares, so that it clips little at a small ε, and adds no noise
# at a large one. Long tails raise each end, until it keeps these shares of the file's variances.
_NOISE_AIMED_AT = 0.05
_NORMS = np.array([10.0, 3000.0])
_KEPT = (0.9, 0.9999)
_WIDENINGS = 2 ** (np.arange(120) / 4)  # of the least norm, which are tried for that
_SHARES = (0.1, 0.15, 0.2, 0.3, 0.4, 0.5)  # it takes the least that leaves no more noise than that
_LEAST_VARIANCE = 1e-3


class ErrorRelease:
    def __init__(
        self, population: Population, n: int, noise: Noise, scale_at: Callable[[float], float]
    ) -> None:
        """`scale_at` gives the noise's scale for a sensitivity of 1, at a share of the budget."""
        structure, estimands = population.structure, population.estimands
        self._population, self._estimands, self._noise = population, estimands, noise
        self._clusters = int(population.freedom(n).clusters) * structure.has_large_clusters
        groups, self._rows = structure.groups_in(n), population.freedom(n).rows
        own = GroupPulls(population, population.pool)
        squares = sum(weights @ own.squares(some) for some, weights in own.blocks())
        self.usual_se = np.sqrt(groups * np.asarray(squares)[: estimands.count]) / self._rows
        self._inverse_units = 1 / estimands.outer(self.usual_se)
        # The SD that each release's noise may have, and the least and greatest norm.
        aim = _NOISE_AIMED_AT
        ends = _NORMS * len(estimands.first) ** (1 / noise.norm) / groups
        if self._clusters:
            aim = math.sqrt(aim / math.sqrt(self._clusters * (noise.kurtosis - 1)))
            ends = np.sqrt(_NORMS / groups) * estimands.count ** (1 / noise.norm)
        norms = ends[0] * _WIDENINGS
        least_kept = self._kept(own, norms).min(axis=1)[:-1]
        ends = np.maximum(ends, norms[np.searchsorted(least_kept, _KEPT)])
        # Where a privacy unit is only part of a group, it can swap that group's part for another.
        swaps = 1 if structure.group_is_unit else 2
        for share in _SHARES:
            self.share, scale = share, swaps * scale_at(share)
            if (widest := aim / (scale * math.sqrt(noise.variance))) >= ends[0]:
                break
        self.clip = float(np.clip(widest, *ends))
        self.scale = scale * self.clip
        self._noise_variance = noise.variance * self.scale**2

    def _shrinking(self, norms: Floats) -> Floats:
        return np.asarray(self.clip / np.maximum(norms, self.clip))

    def shrinking_of(self, squares: Floats) -> Floats:
        """What is left of each group's squared pulls, which are as (entries, runs, groups)."""
        units, count = self._inverse_units, self._estimands.count
        flat = squares.reshape(len(squares), -1)
        if self._clusters:  # the pulls themselves are scaled down
            order = self._noise.norm
            norms = (units[:count] ** (order / 2) @ flat[:count] ** (order / 2)) ** (1 / order)
            return (self._shrinking(norms) ** 2).reshape(squares.shape[1:])
        if self._noise.norm == 1:  # squares have no sign
            norms = units[:count] @ flat[:count] + units[count:] @ np.abs(flat[count:])
        else:
            norms = np.sqrt(units**2 @ np.square(flat))
        return self._shrinking(norms).reshape(squares.shape[1:])

    def totals(self, rows: Rows, pulls: Floats) -> Floats:
        """What gets the noise. `pulls` is (estimands, rows), and sums to the estimands' change."""
        pulls, order = pulls / self.usual_se[:, None], self._noise.norm
        cells, groups, clusters = rows.clusters, rows.groups, rows.clusters
        if self._clusters and clusters is not None:
            cells = None if groups is None else crossed(groups, clusters)
        if cells is not None:
            firsts = np.unique(cells, return_index=True)[1]
            pulls = level_sums(pulls, cells)
            groups, clusters = (
                None if each is None else each[firsts] for each in (groups, clusters)
            )
        if not self._clusters:
            squares = summed_by(groups, self._estimands.outer(pulls.T).T)
            return np.asarray(squares @ self._shrinking(np.linalg.norm(squares, order, axis=0)))
        sizes = summed_by(groups, (np.abs(pulls) ** order).sum(axis=0)[None])[0] ** (1 / order)
        shrinking = self._shrinking(sizes if groups is None else sizes[groups])
        return summed_by(clusters, pulls * shrinking, self._clusters)

    def of_rows(self, rows: Rows, pulls: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """One run's entries, and the variance that the noise gives each variance."""
        noisy = self.totals(rows, pulls)
        noisy += self.scale * self._noise.draw(rng, noisy.shape)
        if self._clusters:
            if rows.cluster_pulls is not None:
                noisy += self._population.carry(rows.cluster_pulls) / self.usual_se[:, None]
            noisy = self._estimands.entries(noisy, noisy)
            noisy[: self._estimands.count] -= self._clusters * self._noise_variance
        return self._read(noisy[None])

    def _kept(self, own: GroupPulls, norms: Floats) -> Floats:
        """(norms, estimands): the share of each variance that these rising norms would leave."""
        count, power = self._estimands.count, 2 if self._clusters else 1
        units = self._estimands.outer(self.usual_se * self._rows)
        # By the first norm that a group lies within: its squares, and those at a norm of 1.
        whole, shrunk = np.zeros((2, len(norms) + 1, count))
        for groups, shares in own.blocks():
            squares = own.squares(groups) / units
            parts = np.sqrt(squares[:, :count]) if self._clusters else squares
            sizes = np.linalg.norm(parts, self._noise.norm, axis=1)
            places = np.searchsorted(norms, sizes), np.arange(len(sizes))
            for total, factor in (whole, 1), (shrunk, np.maximum(sizes, norms[0]) ** -power):
                binned = sparse.csr_array((shares * factor, places), (len(total), len(sizes)))
                total += binned @ squares[:, :count]
        beyond = shrunk[::-1].cumsum(axis=0)[::-1][1:] * norms[:, None] ** power
        kept = whole.cumsum(axis=0)[:-1] + beyond
        return np.asarray(kept / np.maximum(whole.sum(axis=0), 1e-300))

    def of_entries(self, entries: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """As `of_rows`, for the fast engine: from each run's entries without the noise."""
        exact = entries / self._estimands.outer(self.usual_se)
        if not self._clusters:
            return self._read(exact + self.scale * self._noise.draw(rng, exact.shape))
        clusters, variance = self._clusters, self._noise_variance
        return self._read(
            noisy_cluster_squares(exact, self._estimands, clusters, variance, self._noise, rng)
        )

    def _read(self, noisy: Floats) -> tuple[Floats, Floats]:
        """A variance that is lost in its noise is raised, up to the usual one."""
        variance, count = self._noise_variance, self._estimands.count
        of_noise = self._clusters * (self._noise.kurtosis - 1) * variance**2 or variance
        least = np.clip(2 * math.sqrt(of_noise), _LEAST_VARIANCE, 1)
        noisy[:, :count] = np.maximum(noisy[:, :count], least)
        doubt = of_noise + 4 * variance * noisy[:, :count] * bool(self._clusters)
        return noisy * self._estimands.outer(self.usual_se), doubt * self.usual_se**4
