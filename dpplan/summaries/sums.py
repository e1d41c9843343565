"""The counts, sums and sums of squares of n rows, without drawing the rows.

A column is cut into strata, narrow in the tails and never across a clipping limit. Each stratum's
count is drawn exactly, and its sum from the normal limit. So skew and outliers carry through.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from dpplan.population.marginal import Marginal
from dpplan.support.types import Floats, Ints

_CUT_SHARES = ndtr(np.arange(-12, 13) / 2)  # every half SD of a normal, to ±6
_EVEN_CUTS = 12  # so that no stratum spans a wide gap between values


@dataclass(frozen=True)
class Moments:
    """Of each run's rows. Mean and variance are NaN where there are none."""

    count: Floats
    mean: Floats
    variance: Floats


def _strata(column: Marginal, lower: float, upper: float) -> tuple[Floats, Floats, Floats]:
    """Each stratum's share, mean and variance."""
    quantiles = column.quantile(_CUT_SHARES)
    even = np.linspace(quantiles[0], quantiles[-1], _EVEN_CUTS)
    cuts = np.unique(np.concatenate([quantiles, even, [lower, upper]]))
    stratum = np.searchsorted(cuts, column.values)
    shares = np.bincount(stratum, column.weights).astype(float)
    held = shares > 0
    divisor = np.where(held, shares, 1)
    means = np.bincount(stratum, column.weights * column.values) / divisor
    squares = np.bincount(stratum, column.weights * (column.values - means[stratum]) ** 2)
    return shares[held], means[held], (squares / divisor)[held]


def _moments(
    counts: Floats, means: Floats, variances: Floats, deviations: Floats, at: float
) -> Moments:
    """`deviations` are the strata's sums less their expectations. Sums are taken about `at`."""
    count = np.rint(counts.sum(axis=1))
    rows = np.where(count > 0, count, np.nan)
    offsets = means - at
    first = (counts @ offsets + deviations.sum(axis=1)) / rows
    second = (counts @ (variances + offsets**2) + 2 * deviations @ offsets) / rows
    return Moments(count, at + first, np.maximum(second - first**2, 0))


def draw_moments(
    column: Marginal,
    limits: tuple[float, float],
    sizes: Ints,
    rng: np.random.Generator,
    exact_first: bool,
) -> tuple[Moments, Moments]:
    """The moments of samples of these sizes, as they are and after clipping."""
    shares, means, variances = _strata(column, *limits)
    counts = rng.multinomial(sizes, shares / shares.sum()).astype(float)
    deviations = np.sqrt(counts * variances) * rng.standard_normal(counts.shape)
    if exact_first:
        counts[0], deviations[0] = sizes[0] * shares, 0
    held = np.clip(means, *limits)
    inside = held == means
    return (
        _moments(counts, means, variances, deviations, column.mean),
        _moments(counts, held, variances * inside, deviations * inside, float(shares @ held)),
    )
