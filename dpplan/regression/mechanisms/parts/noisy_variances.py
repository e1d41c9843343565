"""What noise does to a released variance, and to the interval that rests on it."""

import numpy as np
from scipy.special import stdtrit

from dpplan.population.estimands import Estimands
from dpplan.privacy.margins import normal_multiplier
from dpplan.privacy.noise import Noise
from dpplan.support.types import Floats

_LEAST_FREEDOM = 5  # a noisier variance has a floor, which keeps it from being far too small


def noisy_cluster_squares(
    exact: Floats,
    estimands: Estimands,
    clusters: int,
    variance: float,
    noise: Noise,
    rng: np.random.Generator,
) -> Floats:
    """Each run's entries of Σ(T + ν)(T + ν)ᵀ − G·σ², given those of ΣTTᵀ over G clusters.

    That is ΣT² + 2·ΣTν + (Σν² − G·σ²), and Σν² is about a gamma variable.
    """
    count, first, second = estimands.count, estimands.first, estimands.second
    spread = variance * (exact[:, first] + exact[:, second] + clusters * variance)
    spread[:, :count] = 4 * variance * exact[:, :count]
    noisy = exact + np.sqrt(spread) * rng.standard_normal(exact.shape)
    shape = clusters / (noise.kurtosis - 1)
    squares = rng.standard_gamma(shape, (len(exact), count)) / shape
    noisy[:, :count] += clusters * variance * (squares - 1)
    return np.asarray(noisy)


def widening(
    variance: Floats, sampling: Floats, doubt: Floats | float, freedom: float, confidence: float
) -> Floats:
    """t over z, with Satterthwaite's freedom.

    `sampling` is the released part of the variance. It has the command's own degrees of `freedom`,
    and noise whose variance is `doubt`.
    """
    spread = 2 * sampling**2 / freedom + doubt
    combined = np.clip(2 * variance**2 / np.maximum(spread, 1e-300), _LEAST_FREEDOM, 1e6)
    return np.asarray(stdtrit(combined, 0.5 + confidence / 2) / normal_multiplier(confidence))
