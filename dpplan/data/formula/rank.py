"""Finds the columns that add nothing to those before them."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular

from dpplan.data.formula.absorbing import demeaned
from dpplan.support.triangles import QR_ROWS, r_factor
from dpplan.support.types import Floats, Ints

# The share of a column's spread that the columns before it must leave unexplained. It is above
# the rounding of 4-byte floats, and far below what a year leaves of its own square.
_TOLERANCE = 1e-6
_CHUNK_COLUMNS = 8


def _r_factor(columns: Floats, centres: bool) -> Floats:
    means = np.ones(len(columns)) @ columns / len(columns) if centres else 0.0
    starts = range(0, len(columns), QR_ROWS)
    return r_factor((columns[at : at + QR_ROWS] - means for at in starts), columns.shape[1])


def collinear(
    columns: Floats, order: Sequence[int], has_intercept: bool = True
) -> dict[int, list[int]]:
    """Each column that earlier ones and any intercept explain, and which of them do.

    `order` gives the columns to look at, none of them constant, and fewer than the rows.
    """
    left = list(order)
    vectors = _r_factor(columns, has_intercept)[:, left]
    vectors /= np.linalg.norm(vectors, axis=0)
    found: dict[int, list[int]] = {}
    while True:
        triangle = np.asarray(np.linalg.qr(vectors, mode="r"))
        # Each column has length 1, so |Rⱼⱼ| is the length of its residual on those before it.
        if not len(weak := np.flatnonzero(abs(np.diag(triangle)) < _TOLERANCE)):
            return found
        at = int(weak[0])
        # Its regression on the earlier columns: R₁₁·b = r₁₂. Tiny weights are rounding error.
        weights = abs(solve_triangular(triangle[:at, :at], triangle[:at, at]))
        causes = np.flatnonzero(weights > 1e-4 * weights.max())
        found[left.pop(at)] = [left[each] for each in causes]
        vectors = np.delete(vectors, at, axis=1)


def within(columns: Floats, absorbed: Sequence[Ints]) -> tuple[Floats, set[int]]:
    """What absorbed effects leave of (rows, columns), and the columns that they explain."""
    left, explained = np.empty(columns.shape), set()
    for start in range(0, columns.shape[1], _CHUNK_COLUMNS):
        chunk = np.array(columns[:, start : start + _CHUNK_COLUMNS].T, order="C")
        chunk -= chunk.mean(axis=1, keepdims=True)
        residuals = demeaned(chunk, absorbed)
        left[:, start : start + _CHUNK_COLUMNS] = residuals.T
        is_gone = np.linalg.norm(residuals, axis=1) <= _TOLERANCE * np.linalg.norm(chunk, axis=1)
        explained |= {start + int(each) for each in np.flatnonzero(is_gone)}
    return left, explained
