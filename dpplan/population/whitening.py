"""Coordinates in which a pool's second moments are the identity."""

import numpy as np
from scipy.linalg import solve_triangular

from dpplan.data.formula.method import Method
from dpplan.support.triangles import QR_ROWS, r_factor
from dpplan.support.types import Floats

BLOCK_ROWS = 50_000  # bounds the copies made of a large table
_SLIVER = 1e-4  # of a standard deviation


def _triangle_of(pool: Floats, weights: Floats) -> Floats:
    """The upper-triangular R for which Rᵀ·R is the second moments."""
    blocks = (slice(start, start + QR_ROWS) for start in range(0, len(weights), QR_ROWS))
    return r_factor(((pool[:, each] * np.sqrt(weights[each])).T for each in blocks), len(pool))


def _with_full_rank(triangle: Floats, exogenous: list[int], first_instrument: int) -> Floats:
    """An instrument may be a sum of predictors, as age is of schooling and experience.

    It then gets a sliver of variance of its own, too little to show in any fit. So does an outcome
    that is a sum of predictors and instruments.
    """
    width = triangle.shape[1]
    usual = np.zeros(width)  # each column's spread, given the earlier ones of its own stage
    usual[exogenous] = np.abs(np.diag(np.linalg.qr(triangle[:, exogenous], mode="r")))
    usual[-1] = np.linalg.norm(triangle[first_instrument:, -1])
    for column in range(first_instrument, width):
        if abs(triangle[column, column]) < (least := _SLIVER * usual[column]):
            stacked = np.vstack([triangle, least * np.eye(width)[column]])
            triangle = np.asarray(np.linalg.qr(stacked, mode="r"))
    return triangle


def _inverse_root(triangle: Floats) -> Floats:
    triangle = triangle * np.sign(np.diag(triangle))[:, None]
    return np.asarray(solve_triangular(triangle.T, np.eye(len(triangle)), lower=True))


def whitening_of(pool: Floats, weights: Floats) -> Floats:
    """The lower-triangular W that gives W·row the identity as its second moments."""
    return _inverse_root(_triangle_of(pool, weights))


def whitening_for(pool: Floats, weights: Floats, method: Method) -> Floats:
    """The same for a model's rows. Where their 1 is no part of the model, it is only rescaled."""
    first = method.first
    triangle = _triangle_of(pool[first:], weights)
    if method.instruments:
        exogenous = [c - first for c in range(first, len(pool) - 1) if c not in method.endogenous]
        triangle = _with_full_rank(triangle, exogenous, method.instruments[0] - first)
    if not first:
        return _inverse_root(triangle)
    whitening = np.eye(len(pool)) / (np.sqrt(pool[0] ** 2 @ weights) or 1.0)
    whitening[1:, 1:] = _inverse_root(triangle)
    return np.asarray(whitening)
