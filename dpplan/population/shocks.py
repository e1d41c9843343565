"""What the scenario's rows are made of: uncorrelated variables of mean 0 and variance 1."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from dpplan.population.skew_normal import SkewNormal
from dpplan.population.whitening import whitening_of
from dpplan.support.types import Floats

_TAIL_STRETCH = 2.2  # the points' SD over the population's, so that its far tails hold many
# For d dimensions, the root of g^(d + 1) = g + 1. Multiples of its powers fill a cube evenly.
_GOLDEN_RATIOS = {3: 1.2207440846057596, 4: 1.1673039782614187}
_LEAST_VARIANCE = 1e-8  # since clipping is measured in the error's SDs


class Shocks(NamedTuple):
    """Those that a scenario has no use for are 0."""

    x1: Floats
    own_x2: Floats  # the part of x2 that x1 doesn't predict
    own_z: Floats | float  # and the part of the instrument that neither predicts
    square: Floats | float  # (x1² − 1)/√2
    error: Floats | float  # before any endogenous part is mixed in
    extras: Floats


def standard_square(x1: Floats) -> Floats:
    return (x1**2 - 1) / math.sqrt(2)


@dataclass(frozen=True)
class ShockShape:
    """All that the shocks depend on. Scenarios that agree in it share their points."""

    skew: float
    heteroscedasticity: float
    variance_growth: float
    extras: int
    has_instrument: bool
    has_square: bool

    def error_sd(self, x1: Floats) -> Floats:
        """Each factor has mean 1. So has their product, as one is 1 + odd and the other is even."""
        tau, gamma = self.heteroscedasticity, self.variance_growth
        growth = np.maximum(1 - gamma + gamma * x1**2, _LEAST_VARIANCE)
        return np.asarray(np.sqrt((1 - tau / 2 + tau * expit(x1)) * growth))

    def points(self, cells: int, per_cell: int) -> tuple[Floats, Floats]:
        """Weighted points for each cell in turn, which `shocks_at` reads.

        They are quasi-random, with the tails oversampled, and have exact means and covariances.
        """
        count, dimensions = cells * per_cell, 3 + self.has_instrument
        steps = _GOLDEN_RATIOS[dimensions] ** -np.arange(1.0, dimensions + 1)
        scores = _TAIL_STRETCH * ndtri((0.5 + steps[:, None] * np.arange(1, count + 1)) % 1)
        # Importance weights: the standard normal's density over that of the stretched one.
        weights = np.exp(-(scores**2).sum(axis=0) * (1 - _TAIL_STRETCH**-2) / 2)
        error = SkewNormal(self.skew).at_normal_score(scores[-1]) * self.error_sd(scores[0])
        by_cell = weights.reshape(cells, -1)
        by_cell /= by_cell.sum(axis=1, keepdims=True)
        rng = np.random.default_rng(0)
        extras = np.empty((self.extras, count))
        for extra in extras:  # normal quantiles in a random order, so that their tails are right
            order = rng.permutation(count)
            extra[order] = ndtri((weights[order].cumsum() - weights[order] / 2) / cells)
        # The square is whitened with the rest, or its slight pull on a slope would pass for bias.
        square = [standard_square(scores[0])] if self.has_square else []
        points = np.vstack([np.ones(count), scores[:-1], *square, error, extras])
        for start in range(0, count, per_cell):
            cell = slice(start, start + per_cell)
            points[:, cell] = whitening_of(points[:, cell], weights[cell]) @ points[:, cell]
        return points[1:], weights

    def shocks_at(self, points: Floats) -> Shocks:
        error = len(points) - self.extras - 1
        return Shocks(
            x1=points[0],
            own_x2=points[1],
            own_z=points[2] if self.has_instrument else 0.0,
            square=points[error - 1] if self.has_square else 0.0,
            error=points[error],
            extras=points[error + 1 :],
        )
