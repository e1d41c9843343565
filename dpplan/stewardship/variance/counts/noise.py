"""What a release makes of a true count: its noise, bias, rounding and cut-off at 0.

Before rounding, a published count is the true one plus a bias plus noise. The noise is normal,
and in a share of the areas several times as wide, which gives it heavy tails.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtr

from dpplan.stewardship.variance.whole_numbers import are_whole
from dpplan.support.types import Floats

_EXACT_STEPS = 3  # rounding matters only to the smallest errors
_FEWEST_MULTIPLES = 8  # fewer different figures may share a factor by chance


@dataclass(frozen=True)
class NoiseCurve:
    """A broken line in the count, or in log(1 + count), which is level beyond its ends."""

    counts: Floats = field(default_factory=lambda: np.zeros(1))
    heights: Floats = field(default_factory=lambda: np.zeros(1))
    logged: bool = False

    def __call__(self, counts: Floats) -> Floats:
        place = np.log1p if self.logged else np.asarray
        return np.interp(place(counts), place(self.counts), self.heights)


def hat_basis(values: Floats, knots: Floats) -> Floats:
    """Each value's shares of the knots on either side of it: the basis of a broken line."""
    return np.column_stack([np.interp(values, knots, unit) for unit in np.eye(len(knots))])


def log_between(low: Floats, high: Floats) -> Floats:
    """The log of a standard normal's chance of each span, precise in both tails."""
    mirrored = low + high > 0
    near, far = log_ndtr(np.where(mirrored, -low, high)), log_ndtr(np.where(mirrored, -high, low))
    chance: Floats = near + np.log(np.maximum(-np.expm1(far - near), 1e-300))
    return chance


def _squares_beyond(start: Floats, mean: Floats, sd: Floats) -> Floats:
    """The mean of error² − start² for a normal error, counting only errors above `start`."""
    # (μ² + σ² − a²)·Φ(t) + σ·(μ + a)·φ(t), with t = (μ − a) / σ for the start a.
    score = (mean - start) / sd
    density = np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi)
    squares: Floats = (mean**2 + sd**2 - start**2) * ndtr(score) + sd * (mean + start) * density
    return squares


def _gain_from_zero(end: float, counts: Floats, bias: Floats, sd: Floats) -> Floats:
    """The mean of count² − error², counting only figures under `end`: the cost of making them 0."""
    error = end - counts
    under = (counts**2 - error**2) * ndtr((error - bias) / sd)
    gain: Floats = under - _squares_beyond(-error, -bias, sd)
    return gain


@dataclass(frozen=True)
class Rounding:
    """How a release turns a noisy figure into a published one."""

    step: float  # figures are multiples of it; it is tiny for a release that doesn't round
    clipped: bool  # a negative figure is published as 0
    withheld: float = 0.0  # and so is any up to this, where a release has a threshold

    @classmethod
    def of(cls, figures: Floats, noise: float) -> Self:
        """As far as the figures show. `noise` is its rough size."""
        distinct = np.unique(figures)
        if not are_whole(distinct):
            step = min(noise / 500, 0.1)
        elif len(distinct) < _FEWEST_MULTIPLES:
            step = 1
        else:
            step = np.gcd.reduce(distinct.astype(np.int64))
        return cls(float(step), bool(distinct[0] >= 0))

    def span(self, published: Floats) -> tuple[Floats, Floats]:
        """The noisy figures that are published as these."""
        is_cut = self.clipped & (published == 0)
        high = published + is_cut * self.withheld + self.step / 2
        return np.where(is_cut, -np.inf, published - self.step / 2), high

    def mean_square(self, counts: Floats, bias: Floats, scale: Floats) -> Floats:
        """The mean squared error of the published figure, for normal noise."""
        total = np.zeros(counts.shape)
        for side in (1, -1):
            # The errors on this side, as far as the multiple of the step that has been reached.
            reached = np.zeros(counts.shape)
            first = self.step - (side * counts) % self.step
            is_cut = self.clipped and side < 0
            # By parts, the mean square is Σ (eₖ² − eₖ₋₁²)·P(error ≥ eₖ).
            for error in (first + done * self.step for done in range(_EXACT_STEPS)):
                chance = ndtr((side * bias - error + self.step / 2) / scale)
                total += (error**2 - reached**2) * chance * (not is_cut or error <= counts)
                reached = error
            total += _squares_beyond(reached, side * bias, scale)
            if is_cut:
                total -= _squares_beyond(np.maximum(counts, reached), side * bias, scale)
        if self.withheld:
            total += _gain_from_zero(self.withheld + self.step / 2, counts, bias, scale)
            total -= _gain_from_zero(self.step / 2, counts, bias, scale)
        return np.maximum(total, 0)


@dataclass(frozen=True)
class AreaNoise:
    """The methods take some of the areas, and a row of possible true counts for each."""

    rounding: Rounding
    log_scale: Floats  # each area's, before its count is allowed for
    log_scale_sd: Floats  # how well that is known
    wide_share: float
    wide_ratio: float
    growth: NoiseCurve = NoiseCurve()  # added to the log scale
    bias: NoiseCurve = NoiseCurve()
    shift: Floats | None = None  # each area's own part of the bias

    @property
    def _parts(self) -> tuple[tuple[float, float], ...]:
        return (1 - self.wide_share, 1.0), (self.wide_share, self.wide_ratio)

    def bias_and_scale(self, rows: slice, counts: Floats) -> tuple[Floats, Floats]:
        bias = self.bias(counts) + (0 if self.shift is None else self.shift[rows, None])
        return bias, np.exp(self.log_scale[rows, None] + self.growth(counts))

    def log_likelihood(self, rows: slice, counts: Floats, published: Floats) -> Floats:
        bias, scale = self.bias_and_scale(rows, counts)
        low, high = (
            (end[:, None] - counts - bias) / scale for end in self.rounding.span(published)
        )
        narrow, wide = (
            np.log(share) + log_between(low / ratio, high / ratio) for share, ratio in self._parts
        )
        either: Floats = np.logaddexp(narrow, wide)
        return either

    def mean_square(self, rows: slice, counts: Floats) -> Floats:
        """The mean squared error of the published count, after rounding and the cut-off."""
        bias, scale = self.bias_and_scale(rows, counts)
        narrow, wide = (
            share * self.rounding.mean_square(counts, bias, scale * ratio)
            for share, ratio in self._parts
        )
        return narrow + wide
