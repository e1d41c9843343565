"""The exact trade between ε, δ and the standard deviation of Gaussian noise."""

import math
from functools import lru_cache

from scipy.special import erfcx, log_ndtr


def gaussian_log_delta(epsilon: float, sigma: float) -> float:
    """log δ of Gaussian noise on a query of sensitivity 1 (Balle and Wang 2018, Theorem 8)."""
    near, far = 0.5 / sigma - epsilon * sigma, -0.5 / sigma - epsilon * sigma
    # δ = Φ(near)·(1 − e^ε·Φ(far)/Φ(near)). With the scaled erfc, e^ε cancels exactly.
    ratio = erfcx(-far / math.sqrt(2)) / erfcx(-near / math.sqrt(2))
    return float(log_ndtr(near)) + math.log1p(-min(ratio, 1 - 1e-16))


@lru_cache(maxsize=4096)
def gaussian_sigma(epsilon: float, delta: float) -> float:
    """The least standard deviation that gives (ε, δ)-DP at sensitivity 1."""
    from scipy.optimize import brentq  # slow to import, and Laplace noise needs none of it

    def excess(log_sigma: float) -> float:
        return gaussian_log_delta(epsilon, math.exp(log_sigma)) - math.log(delta)

    return math.exp(brentq(excess, -20.0, 40.0, xtol=1e-14))


def gaussian_epsilon(precision: float, delta: float) -> float:
    """The least ε of a Gaussian release whose (Δ/σ)² is `precision`."""
    from scipy.optimize import brentq

    if precision == 0:
        return 0.0

    def excess(epsilon: float) -> float:
        return gaussian_log_delta(epsilon, precision**-0.5) - math.log(delta)

    if excess(0.0) <= 0:
        return 0.0
    # The bound by way of zero-concentrated DP (Bun and Steinke 2016, Proposition 1.3).
    enough = precision / 2 + math.sqrt(2 * precision * -math.log(delta))
    return float(brentq(excess, 0.0, enough, xtol=1e-20, rtol=1e-14))
