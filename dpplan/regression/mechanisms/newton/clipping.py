"""How far to clip: read from a noisy histogram of the units' sizes, so no limit need be known.

Clipping at C adds noise in proportion to C, and a bias of about C for each unit beyond it. So C
belongs where about as many units are left as the noise has standard deviations. The histogram
can't see so few, so the tail that it does see is carried on as a power law.
"""

import math
from typing import NamedTuple

import numpy as np

from dpplan.support.types import Floats

_STEP = math.log(2) / 4
# Sizes are whitened, and so near 1. Either end takes in those beyond it.
_LOGS = np.arange(-48, 73) * _STEP
BINS = len(_LOGS)
_WINDOW = 6  # bins that are summed, to stand for all those beyond the first of them
_IN_WINDOW = np.tri(BINS) - np.tri(BINS, k=-_WINDOW)
_SQUARES = np.exp(2 * _LOGS)
# The standard deviations of that sum at which it counts. It takes more far above the usual size,
# where a false alarm would cost the most.
_VISIBLE, _PER_DOUBLING, _MOST_VISIBLE = 4.0, 0.3, 6.5
_NEARER = 8  # times as many units lie beyond the second point that gives the tail's slope
_CARRIED = 0.75  # times that way again, at the least
# Between the two points, as for a power law of 3. A steeper rise is usually a rare group's bump.
_STEEPEST = math.log(2)
_LONG = math.log(1.6)  # as for a power law of 4.5
_MOST_IN_A_TAIL = 0.3
_HELD = 0.97


def histogram(sizes: Floats, counts: Floats | float) -> Floats:
    """(runs, bins). A unit is split between its two nearest bins, so it moves them by at most 1."""
    places = (np.log(np.maximum(sizes, 1e-300)) - _LOGS[0]) / _STEP
    places.clip(0, BINS - 1.001, out=places)
    lower = places.astype(np.intp)
    upper_part = (places - lower) * counts
    lower += np.arange(len(sizes))[:, None] * BINS
    bins = len(sizes) * BINS
    totals = np.bincount(lower.ravel(), (counts - upper_part).ravel(), bins).astype(float)
    totals[1:] += np.bincount(lower.ravel(), upper_part.ravel(), bins)[:-1]
    return totals.reshape(len(sizes), -1)


def _log_size_beyond(windows: Floats, count: float) -> Floats:
    """The last point at which each run's windows hold this many. NaN if none does."""
    holds = windows >= count
    last = BINS - 1 - holds[:, ::-1].argmax(axis=1)
    runs, is_inside = np.arange(len(last)), last + 1 < BINS
    here, after = windows[runs, last], windows[runs, last + is_inside] * is_inside
    fall = np.log(np.maximum(here, count) / np.maximum(after, count / _NEARER))
    part = np.log(np.maximum(here, count) / count) / np.maximum(fall, 1e-9)
    return np.where(holds.any(axis=1), _LOGS[last] + _STEP * part, np.nan)


class Sizes(NamedTuple):
    """What a noisy histogram shows, with one value a run."""

    farthest: Floats  # beyond which too few lie to be seen
    stretch: Floats  # the factor on a size that leaves 8 times fewer beyond it
    typical: Floats  # the root mean square
    holding: Floats  # within which nearly all of the visible squares lie

    @property
    def tight_clip(self) -> Floats:
        """For a release whose bias matters only to the second order."""
        return np.asarray(self.farthest * self.stretch**_CARRIED)

    @property
    def wide_clip(self) -> Floats:
        """A short tail soon ends, and a long one goes on as a power law does."""
        length = np.minimum(np.log(self.stretch) / _LONG, 1)
        return np.asarray(self.tight_clip * self.stretch**length)


def read_histogram(noisy: Floats, sd: float, units: float, usual: float) -> Sizes:
    """`usual` stands in for the farthest size where nothing shows."""
    windows = noisy @ _IN_WINDOW
    visible = max(_VISIBLE * math.sqrt(_WINDOW) * sd, 0.01)
    needed = _VISIBLE + _PER_DOUBLING * np.maximum(_LOGS - math.log(usual), 0) / math.log(2)
    windows *= _VISIBLE / np.minimum(needed, _MOST_VISIBLE)
    far = _log_size_beyond(windows, visible)
    near = _log_size_beyond(windows, max(min(_NEARER * visible, _MOST_IN_A_TAIL * units), visible))
    slope = np.where(np.isnan(near), _STEEPEST, np.minimum(far - near, _STEEPEST))
    if _NEARER * visible > _MOST_IN_A_TAIL * units:  # too little of the tail shows for a slope
        slope = np.maximum(slope, _STEEPEST / 2)
    far = np.where(np.isnan(far), math.log(usual), far)
    squares = (noisy * (far[:, None] + _STEP >= _LOGS) * _SQUARES).cumsum(axis=1)
    holding = _LOGS[(squares >= _HELD * squares[:, -1:]).argmax(axis=1)]
    typical = np.sqrt(np.maximum(squares[:, -1], 0) / units)
    return Sizes(np.exp(far), np.exp(slope), typical, np.exp(holding))


def shrinking(sizes: Floats, clip: Floats | float) -> Floats:
    """The factor that brings each size within the clip."""
    return np.asarray(clip / np.maximum(sizes, clip))
