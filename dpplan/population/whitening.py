"""Coordinates in which a pool's second moments are the identity."""

import numpy as np
from scipy.linalg import solve_triangular

from dpplan.support.types import Floats

BLOCK_ROWS = 50_000  # bounds the copies made of a large table


def whitening_of(pool: Floats, weights: Floats, first: int = 0) -> Floats:
    """The lower-triangular W that gives W·row the identity as its second moments.

    With `first` = 1 the column of 1s is no part of the model, and is only rescaled.
    """
    if first:
        whitening = np.eye(len(pool)) / (np.sqrt(pool[0] ** 2 @ weights) or 1.0)
        whitening[1:, 1:] = whitening_of(pool[1:], weights)
        return np.asarray(whitening)
    triangle = np.empty((0, len(pool)))
    for start in range(0, len(weights), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        stacked = np.vstack([triangle, (pool[:, block] * np.sqrt(weights[block])).T])
        triangle = np.asarray(np.linalg.qr(stacked, mode="r"))
    triangle *= np.sign(np.diag(triangle))[:, None]
    return np.asarray(solve_triangular(triangle.T, np.eye(len(pool)), lower=True))
