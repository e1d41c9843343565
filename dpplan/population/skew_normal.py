"""The scenario's errors: skew-normal (Azzalini 1985), standardised to mean 0 and variance 1."""

import math
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from dpplan.population.marginal import normal_scores
from dpplan.support.types import Floats

_GRID = np.linspace(-14, 14, 11_201)
_STEP = _GRID[1] - _GRID[0]


def _integral_above(values: Floats) -> Floats:
    return np.asarray((values[::-1].cumsum()[::-1] - values / 2) * _STEP)


class SkewNormal:
    def __init__(self, skew: float) -> None:
        self.skew = skew
        self._delta = skew / math.hypot(1, skew)
        self._mean = self._delta * math.sqrt(2 / math.pi)
        self._sd = math.sqrt(1 - self._mean**2)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        values = rng.standard_normal(shape)
        if self.skew:
            values *= math.sqrt(1 - self._delta**2)
            values += self._delta * np.abs(rng.standard_normal(shape)) - self._mean
            values /= self._sd
        return values

    @cached_property
    def _density(self) -> Floats:
        raw = self._mean + self._sd * _GRID
        density: Floats = np.exp(-(raw**2) / 2) * ndtr(self.skew * raw)
        return density / float(density.sum() * _STEP)

    def at_normal_score(self, scores: Floats) -> Floats:
        """The quantile at Φ(score)."""
        below = _integral_above(self._density[::-1])[::-1]
        own_scores = normal_scores(below, _integral_above(self._density))
        return np.asarray(np.interp(scores, own_scores, _GRID))

    def excess(self, cut: Floats, side: int) -> tuple[Floats, Floats]:
        """The mean, and mean square, of max(side·error − cut, 0), for a side of 1 or −1."""
        # E[max(X − c, 0)^k] is k! times the density integrated k + 1 times from c upwards.
        first = _integral_above(_integral_above(self._density[::side]))
        second = 2 * _integral_above(first)
        before_grid = np.maximum(_GRID[0] - cut, 0)
        mean = np.interp(cut, _GRID, first)
        square = np.interp(cut, _GRID, second) + before_grid * (2 * mean + before_grid)
        return mean + before_grid, square
