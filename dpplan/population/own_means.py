"""What a sample loses by taking out its own levels' means, where the pool has the true ones out.

A level with c rows keeps c − 1 rows' worth of its variation, and mixes each row's values with the
others'. So small levels count for less than their share, and long tails are spread over more rows.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import gammaln

from dpplan.data.formula.absorbing import level_sums
from dpplan.population.base import Population
from dpplan.support.types import Floats, Ints

_NORMAL_FROM, _MOST_COUNTED = 50, 120  # rows in a level


def mean_over_counts(of: Callable[[Floats], Floats], expected: Floats) -> Floats:
    """Each level's mean of a function of its Poisson count of rows. An empty level gives 0."""
    means, places = np.unique(expected, return_inverse=True)
    few, many = means[means < _NORMAL_FROM, None], means[means >= _NORMAL_FROM]
    counts = np.arange(1.0, _MOST_COUNTED)
    chances = np.exp(counts * np.log(np.maximum(few, 1e-300)) - few - gammaln(counts + 1))
    either_side = of(many - np.sqrt(many)) + of(many + np.sqrt(many))
    return np.asarray(np.r_[chances @ of(counts), either_side / 2][places])


def products_by_level(population: Population, pool: Floats, levels: Ints, sizes: Floats) -> Floats:
    """The total over levels of each one's mean whitened products, times its size."""
    weights = sizes / np.maximum(np.bincount(levels, minlength=len(sizes)), 1)
    white = population.whitening @ pool
    return np.asarray((white * weights[levels]) @ white.T)


class OwnMeans:
    """For the absorbed effect with the most levels, as against a loss that all rows share alike."""

    def __init__(self, population: Population, n: int) -> None:
        self._population = population
        self._levels = max(population.rows.shared, key=np.max)
        self._in_pool = np.bincount(self._levels)
        self._expected = n * self._in_pool / len(self._levels)
        self._kept = mean_over_counts(lambda c: c - 1, self._expected)
        self._left = self._kept.sum() / n

    @classmethod
    def of(cls, population: Population, n: int) -> "OwnMeans | None":
        """A level's rows must arrive one at a time."""
        structure = population.structure
        return cls(population, n) if structure.shared and not structure.group else None

    def added_to_sums(self, pool: Floats) -> Floats:
        surplus = self._kept - self._left * self._expected
        return products_by_level(self._population, pool, self._levels, surplus)

    def factors_on_squares(self, pool: Floats) -> Floats:
        """For each estimand, on the sum of the rows' squared pulls x·r.

        A demeaned row is Σaⱼ·rowⱼ, so its squared pull has the mean
        Σaⱼ⁴·E[x²r²] + Σaⱼ²aₖ²·(E[x²]·E[r²] + 2·E[xr]²), over j ≠ k.
        """
        population, estimator = self._population, self._population.estimator
        white = population.whitening @ pool
        x = population.carry(estimator.inverse_hessian) @ white[:-1]
        r = estimator.residual_weights[None] @ white

        def means(values: Floats) -> Floats:
            return np.asarray(level_sums(values, self._levels) / np.maximum(self._in_pool, 1))

        alone, mixed = means((x * r) ** 2), means(x**2) * means(r**2) + 2 * means(x * r) ** 2
        of_alone = mean_over_counts(lambda c: ((c - 1) ** 4 + c - 1) / c**3, self._expected)
        of_mixed = mean_over_counts(lambda c: (c - 1) ** 2 / c, self._expected) - of_alone
        if_alike = self._left**2 * alone @ self._expected
        return np.asarray((alone @ of_alone + mixed @ of_mixed) / np.maximum(if_alike, 1e-300))
