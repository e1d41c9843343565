"""Many draws from one set of weights."""

from functools import cached_property

import numpy as np

from dpplan.support.types import Floats, Ints

_STEPS_A_WEIGHT = 8


class WeightedChoice:
    """A binary search of the running totals, which a table of even steps mostly spares."""

    def __init__(self, weights: Floats) -> None:
        self._totals = weights.cumsum()
        self.total = float(self._totals[-1]) if len(weights) else 0.0

    @cached_property
    def _firsts(self) -> Ints:
        steps = _STEPS_A_WEIGHT * len(self._totals) + 1
        return np.searchsorted(self._totals[:-1], np.arange(steps) * (self.total / steps))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Ints:
        shares = rng.random(shape)
        chosen = self._firsts.take((shares * len(self._firsts)).astype(np.intp))
        shares *= self.total
        beyond = self._totals.take(chosen) < shares
        chosen[beyond] = np.searchsorted(self._totals[:-1], shares[beyond])
        return chosen
