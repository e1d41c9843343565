"""How a robust variance moves with the fit at which it is taken, besides as a classical one does.

A pull is (a·x)·(w·row), for a row a of H⁻¹ and residual weights w. A run's own a and w differ from
the population's by 1/√n. Unless the model is right and its errors are even, that moves a sum of
squared pulls by as much as the luck of its rows does.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dpplan.data.formula.absorbing import level_sums
from dpplan.population.estimator import Estimator
from dpplan.support.types import Floats, Ints

_BLOCK_VALUES = 500_000  # 4 MB an array
_MOST_CHANGE = 0.5  # in a standard error. Beyond it, a first-order change means little


def _tilt(robust: Floats, classical: Floats, own: Floats) -> Floats:
    """One log standard error's gradient less the other's, which is at right angles to `own`."""
    first, second = (
        each / np.maximum((each * own).sum(axis=-1, keepdims=True), 1e-300)
        for each in (robust, classical)
    )
    return np.asarray(first - second)


def _change(found: Floats, usual: Floats, tilt: Floats) -> Floats:
    """Whatever the scale of `found`."""
    along = (found * usual).sum(axis=-1) / np.maximum((usual**2).sum(axis=-1), 1e-300)
    across = (found * tilt).sum(axis=-1)
    return np.asarray(np.divide(across, along, out=np.zeros_like(across), where=along != 0))


@dataclass(frozen=True)
class Tilts:
    response: Floats  # a, for each estimand
    residual_weights: Floats
    of_response: Floats
    of_residuals: Floats

    @classmethod
    def of(
        cls, estimator: Estimator, response: Floats, pool: Floats, clusters: Ints | None
    ) -> "Tilts":
        weights, step = estimator.residual_weights, _BLOCK_VALUES // max(response.shape) + 1

        def blocks() -> Iterator[tuple[slice, Floats, Floats, Floats]]:
            for start in range(0, pool.shape[1], step):
                white = estimator.whitening @ pool[:, (rows := slice(start, start + step))]
                yield rows, white, response @ white[:-1], weights @ white

        totals = np.zeros((len(response), 0 if clusters is None else clusters.max() + 1))
        if clusters is not None:
            for rows, _, x, residuals in blocks():
                totals += level_sums(x * residuals, clusters[rows], totals.shape[1])
        by_x, by_residuals = np.zeros((2, len(response), len(pool)))
        products = np.zeros((len(pool), len(pool)))
        for rows, white, x, residuals in blocks():
            pulls = x * residuals if clusters is None else totals[:, clusters[rows]]
            weighted = (white * estimator.weights[rows]).T
            by_x += (pulls * residuals) @ weighted
            by_residuals += (pulls * x) @ weighted
            products += white @ weighted
        of_response = _tilt(by_x[:, :-1], response @ products[:-1, :-1], response)
        return cls(response, weights, of_response, _tilt(by_residuals, weights @ products, weights))

    def factors(self, response: Floats, residual_weights: Floats) -> Floats:
        """(runs, estimands): on each variance, given each run's own a and w."""
        change = _change(response, self.response, self.of_response)
        change += _change(residual_weights[:, None], self.residual_weights, self.of_residuals)
        return np.asarray((1 + change.clip(-_MOST_CHANGE, _MOST_CHANGE)) ** 2)
