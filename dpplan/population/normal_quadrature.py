"""Integrals over a standard normal that is clipped at two bounds."""

import itertools
import math

import numpy as np
from scipy.special import ndtr

from dpplan.support.types import Floats

_REACH = 7.5  # in SDs: beyond it lies under 1e-13 of a normal
_PANELS = [np.polynomial.legendre.leggauss(count) for count in (16, 44, 16)]


def normal_nodes(lower: Floats | float, upper: Floats | float) -> tuple[Floats, Floats]:
    """Quadrature for a standard normal, along a new last axis, that is exact for these kinks."""
    edges = [np.clip(edge, -_REACH, _REACH) for edge in (-_REACH, lower, upper, _REACH)]
    nodes, weights = [], []
    for (start, end), (places, shares) in zip(itertools.pairwise(edges), _PANELS, strict=True):
        half = (end - start)[..., None] / 2
        nodes.append(start[..., None] + half * (1 + places))
        weights.append(half * shares * np.exp(-(nodes[-1] ** 2) / 2) / math.sqrt(2 * math.pi))
    return np.concatenate(nodes, axis=-1), np.concatenate(weights, axis=-1)


def clipped_normal(lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """E[c], E[c²] and the share left alone, where c is a clipped standard normal."""
    ends = np.array([lower, upper])
    density = np.exp(-(ends**2) / 2) / math.sqrt(2 * math.pi)
    below, above = ndtr(lower), ndtr(-upper)
    inside = 1 - below - above
    mean = lower * below + upper * above + density[0] - density[1]
    square = lower**2 * below + upper**2 * above + inside + lower * density[0] - upper * density[1]
    return mean, square, inside
