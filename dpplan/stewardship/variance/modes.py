"""The posterior can have two modes that no chain crosses between.

With many zeros, a few large misses may be put down to φ² or to those areas' own noise. Weighing
the modes tells a chain that is stranded in a negligible one from a true tie.
"""

import numpy as np

from dpplan.stewardship.variance.chain import Areas
from dpplan.support.types import Floats

_NODES = 400


def log_likelihood(areas: Areas, beta: Floats, delta: Floats, phi2: float, tau2: float) -> float:
    """Up to a constant, with θ integrated out exactly and each log σ² by the trapezium rule."""
    squares, prior, half = (areas.y - areas.x @ beta) ** 2, areas.z @ delta, areas.degrees / 2
    # The nodes reach 8 SDs past the mode that s² and the prior give, and past a large miss.
    precision = half + 1 / tau2
    centre, reach = (half * np.log(areas.s2) + prior / tau2) / precision, 8 / np.sqrt(precision)
    low = centre - reach
    high = np.maximum(centre, np.log(np.maximum(areas.s2, squares))) + reach
    width, total = (high - low) / _NODES, np.full(len(low), -np.inf)
    for node in range(_NODES):
        point = low + node * width
        variance = np.exp(point)
        of_y = (np.log(variance + phi2) + squares / (variance + phi2)) / 2
        of_s2 = half * (point + areas.s2 / variance)
        total = np.logaddexp(total, -of_y - of_s2 - (point - prior) ** 2 / (2 * tau2))
    return float((total + np.log(width) - np.log(tau2) / 2).sum())


def log_mass(areas: Areas, draws: Floats) -> float:
    """The weight of the mode that one chain's draws of (β, δ, φ², τ²) are in, by Laplace's method.

    The draws give its place and volume (Lewis and Raftery 1997).
    """
    logged = np.vstack([draws[:-2], np.log(draws[-2:])])
    beta, delta, logs = np.split(logged.mean(axis=1), [areas.x.shape[1], -2])
    volume = np.linalg.slogdet(np.cov(logged)).logabsdet / 2
    # `logs.sum()` is the flat priors on φ² and τ², on the log scale.
    return float(log_likelihood(areas, beta, delta, *np.exp(logs)) + logs.sum() + volume)
