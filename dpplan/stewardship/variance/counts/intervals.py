"""Intervals that cover large true counts as often as small ones.

A posterior interval covers on average. Where most counts are 0 it does so by covering the zeros
and missing the rest. So true counts are put in classes by size, and the tail chance at which an
interval stops is lowered in each class until that class is covered too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from dpplan.support.types import Floats, Ints

_CLASS_SHARES = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98])
_TAIL_CHANCES = np.geomspace(1e-9, 1, 2000)


def middles_of(starts: Floats) -> Floats:
    return np.maximum(starts[:, :-1] + starts[:, 1:] - 1, 0) / 2


@dataclass(frozen=True)
class Bands:
    """Some areas' posteriors, as chances of bands that run from one start up to the next."""

    starts: Floats
    chances: Floats

    @property
    def middles(self) -> Floats:
        return middles_of(self.starts)

    @property
    def widths(self) -> Floats:
        return np.diff(self.starts)

    def tails(self) -> tuple[Floats, Floats]:
        """The chances of each band or less, and of each band or more."""
        return self.chances.cumsum(axis=1), self.chances[:, ::-1].cumsum(axis=1)[:, ::-1]


def _quantiles(weights: Floats, shares: Floats | float) -> Ints:
    """The first places at which the running total passes each share of the whole."""
    totals = weights.cumsum()
    return np.asarray(np.searchsorted(totals, totals[-1] * shares, side="right"))


@dataclass(frozen=True)
class Cutoffs:
    tops: Floats  # the largest count of each class but the last
    chances: Floats  # a count is in the interval if its smaller tail has at least this chance

    @classmethod
    def of(cls, posteriors: list[Bands], level: float) -> Self:
        largest = max(each.starts.max() for each in posteriors)
        ladder = np.r_[0, np.unique(np.ceil(np.geomspace(1, largest, 3000)))]
        sizes = np.zeros(len(ladder))
        for bands in posteriors:
            places = np.searchsorted(ladder, bands.middles).ravel()
            sizes += np.bincount(places, bands.chances.ravel(), len(sizes))
        tops = np.unique(ladder[_quantiles(sizes, _CLASS_SHARES)])

        # By the model, this is how often a true count of each class lies that far into a tail.
        found = np.zeros((len(tops) + 1, len(_TAIL_CHANCES)))
        for bands in posteriors:
            # A count lies, on average, part of the way through a wide band.
            within = bands.chances * (1 - 1 / np.maximum(bands.widths, 1)) / 2
            tail = np.maximum(np.minimum(*bands.tails()) - within, _TAIL_CHANCES[0])
            places = np.searchsorted(_TAIL_CHANCES, tail, side="right") - 1
            np.add.at(found, (np.searchsorted(tops, bands.middles), places), bands.chances)
        needed = np.array([_quantiles(row, 1 - level) for row in found])
        return cls(tops, np.minimum(_TAIL_CHANCES.take(needed, mode="clip"), (1 - level) / 2))

    def ends(self, bands: Bands) -> Iterator[Floats]:
        """The lower and upper ends, which are whole counts."""
        cutoff = self.chances[np.searchsorted(self.tops, bands.middles)]
        for tail, sign, origin in zip(
            bands.tails(), (-1, 1), (bands.starts[:, 1:] - 1, bands.starts[:, :-1]), strict=True
        ):
            inside = (tail >= cutoff) & (bands.chances > 0)
            share = (tail - cutoff) / np.maximum(bands.chances, 1e-300)
            reach = np.minimum(np.floor(np.clip(share, 0, 1) * bands.widths), bands.widths - 1)
            end = sign * np.where(inside, sign * origin + reach, -np.inf).max(axis=1)
            yield end + 0.0  # never -0.0
