"""Triangular matrices, by the LAPACK routines that are quickest at dpplan's sizes."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg.lapack import dgeqrt, dtrtri

from dpplan.support.types import Floats

QR_ROWS = 4096  # a block of them stays in the processor's cache
_PANEL = 16


def r_factor(blocks: Iterable[Floats], width: int) -> Floats:
    """R of the QR of these rows, up to signs. Sums of squares would lose half the digits."""
    triangle = np.empty((0, width))
    for block in blocks:
        stacked = np.empty((len(triangle) + len(block), width), order="F")
        stacked[: len(triangle)], stacked[len(triangle) :] = triangle, block
        factored = dgeqrt(min(_PANEL, *stacked.shape), stacked, overwrite_a=True)[0]
        triangle = np.triu(factored[:width])
    return triangle


def inverse_of_lower(lower: Floats) -> Floats:
    """`lower` must hold zeros above its diagonal."""
    inverse, singular = dtrtri(lower, lower=True)
    if singular:
        raise np.linalg.LinAlgError("The triangular matrix is singular.")
    return np.asarray(inverse)
