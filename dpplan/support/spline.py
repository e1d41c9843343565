"""Interpolation in a square table. SciPy's own takes longer to import than a plan takes to run."""

import numpy as np

from dpplan.support.types import Floats


def _cubics(knots: int) -> Floats:
    """From values at evenly spaced knots to each cell's coefficients of 1, t, t² and t³.

    The ends are not-a-knot: the first two cells share one cubic, and so do the last two.
    """
    values = np.eye(knots)
    left, right = values[:-2], values[2:]
    continuity = left + 4 * values[1:-1] + right
    bends = np.diff(values, 2, axis=0)
    system = np.vstack([continuity, bends[[0, -1]]])
    second = np.linalg.solve(system, np.vstack([6 * bends, np.zeros((2, knots))]))
    slopes = np.diff(values, axis=0) - (2 * second[:-1] + second[1:]) / 6
    return np.stack([values[:-1], slopes, second[:-1] / 2, np.diff(second, axis=0) / 6])


class BicubicSpline:
    """Through a table of values on an even grid over [0, 1] × [0, 1]."""

    def __init__(self, table: Floats) -> None:
        cubics = _cubics(len(table))
        self._cells = len(table) - 1
        by_cell = np.einsum("pia,qjb,ab->pqij", cubics, cubics, table, optimize=True)
        self._coefficients = by_cell.reshape(4, 4, -1)

    def at(self, x: Floats, y: Floats) -> Floats:
        """NaN where either is."""
        x, y = x * self._cells, y * self._cells
        row, column = (np.fmin(each, self._cells - 1).astype(int) for each in (x, y))
        cell, x, y = row * self._cells + column, x - row, y - column
        total = np.zeros(np.shape(cell))
        for a, b, c, d in self._coefficients[::-1]:
            total = total * x + ((d[cell] * y + c[cell]) * y + b[cell]) * y + a[cell]
        return total
