"""What errors e¹ and e² in the levels' means add to the sums of squared pulls.

A row's pull is the mean of (x − e¹)·(r − e²) and (x − e²)·(r − e¹). Its square gains
(x²·Var r + r²·Var x + Var x·Var r)/2, where Var is that of the errors in its level. Those are
greatest in a level with few rows, whose own means leave the least of x and r.
"""

from functools import partial

import numpy as np

from dpplan.population.base import Population, PublicLimits
from dpplan.population.estimator import Fit
from dpplan.population.own_means import mean_over_counts, products_by_level
from dpplan.regression.mechanisms.parts.levels import LevelRelease
from dpplan.support.types import Floats


class Blur:
    def __init__(
        self,
        population: Population,
        n: int,
        release: LevelRelease,
        limits: PublicLimits,
        covariance: Floats,
    ) -> None:
        """`covariance` is the errors' whitened mean, if each level had just its expected rows."""
        self._estimands, self._covariance = population.estimands, covariance
        rows, pool = limits.rows, limits.pool
        variance = partial(release.variance_of_mean, weight=float(rows.weights_or_ones.mean()))
        self._sums, usual, own, squares = np.zeros_like(covariance), 0.0, [], 0.0
        for levels in rows.shared:
            expected = n * np.bincount(levels) / len(levels)
            counts, repeats = np.unique(expected, return_counts=True)
            usual += float(repeats @ (counts * variance(counts))) / n
            sizes = mean_over_counts(lambda c: (c - 1) * variance(c), expected)
            self._sums += products_by_level(population, pool, levels, sizes)
            own.append(mean_over_counts(lambda c: c * variance(c), expected).sum())
            squares += mean_over_counts(lambda c: c * variance(c) ** 2, expected).sum()
        # Each row counts for its own level's variance, as a multiple of the usual one.
        self._sums /= usual
        self._rows = (squares + (sum(own) ** 2 - np.vecdot(own, own)) / n) / usual**2

    def added_at(self, fit: Fit) -> Floats:
        """To each run's entries."""
        estimands, weights = self._estimands, fit.residual_weights
        response = estimands.at(fit.estimate).carry(fit.response)
        both = self._sums, self._covariance
        x, of_x = (estimands.entries(response @ each[:-1, :-1], response) for each in both)
        r, of_r = (np.vecdot(weights @ each, weights)[:, None] for each in both)
        return np.asarray((x * of_r + of_x * (r + self._rows * of_r)) / 2)
