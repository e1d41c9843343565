"""Half-widths of intervals that count both sampling error and noise."""

from functools import lru_cache

import numpy as np
from scipy.special import gammainccinv, ndtr, ndtri

from dpplan.support.spline import BicubicSpline
from dpplan.support.types import Floats

# A bias of this many standard errors takes a 95% interval's coverage to 93%.
HARMLESS_BIAS = 0.4
# The power at which an effect counts as detectable.
USUAL_POWER = 0.8


def normal_multiplier(confidence: float) -> float:
    return float(ndtri(0.5 + confidence / 2))


def power_sums(variances: Floats) -> Floats:
    """Σv, Σv² and Σv³ over the last axis: all that a margin needs of independent noises.

    The last two are of the shares v/Σv, so that they can't overflow.
    """
    total = variances.sum(axis=-1)
    shares = variances / np.maximum(total, 1e-300)[..., None]
    squares = shares * shares
    return np.array([total, squares.sum(axis=-1), np.einsum("...k,...k->...", squares, shares)])


def normal_margin(sampling: Floats, noises: Floats, confidence: float) -> tuple[Floats, Floats]:
    """As `laplace_margin`, for normal noises."""
    sd = np.sqrt(sampling + noises[0])
    return sd, normal_multiplier(confidence) * sd


@lru_cache(maxsize=16)
def _multiplier_table(confidence: float) -> BicubicSpline:
    """Quantiles of a normal plus k equal Laplace variables, by their share of variance and 1/k.

    That sum is a normal whose variance is 1 − share + share·Gamma(k)/k.
    """
    grid = np.linspace(0, 1, 17)
    scores = np.linspace(-5, 5, 81)
    weights = np.exp(-(scores**2) / 2)
    weights /= weights.sum()
    counts = 1 / np.maximum(grid, 1e-5)[:, None]
    share = grid[:, None, None]
    spread = np.sqrt(1 - share + share * gammainccinv(counts, ndtr(scores)) / counts)
    low, high = np.zeros((17, 17)), np.full((17, 17), 8.0)
    for _ in range(24):
        middle = (low + high) / 2
        covers = 2 * ndtr(middle[..., None] / spread) @ weights - 1 >= confidence
        low, high = np.where(covers, low, middle), np.where(covers, middle, high)
    return BicubicSpline((low + high) / 2)


def laplace_margin(sampling: Floats, noises: Floats, confidence: float) -> tuple[Floats, Floats]:
    """Standard deviation and interval half-width of a normal plus independent Laplace variables.

    The normal is given by its variance, and the others by their `power_sums`. The sum is matched,
    in its second, fourth and sixth cumulants, by one with equal Laplace parts, whose quantiles are
    tabulated.
    """
    variance = sampling + noises[0]
    share = noises[0] / variance
    second = np.maximum(noises[1] * share**2, 1e-60)
    third = np.maximum(noises[2] * share**3, 1e-90)
    # k parts with a share s in all have Σshare² = s²/k and Σshare³ = s³/k², which give s and 1/k.
    multiplier = _multiplier_table(confidence).at(
        np.clip(second**2 / third, 0, 1), np.clip(third**2 / second**3, 0, 1)
    )
    sd = np.sqrt(variance)
    return sd, sd * multiplier
