"""Takes fixed effects out of columns, with no dummy ever built. Levels are codes from 0."""

from collections.abc import Sequence

import numpy as np

from dpplan.support.errors import InputError
from dpplan.support.types import Floats, Ints

_TOLERANCE = 1e-11  # of a column's spread, which is far below the test for collinear columns
_MOST_STEPS = 10_000


def crossed(first: Ints, second: Ints) -> Ints:
    """A code for each pair of levels that occurs."""
    return np.unique(first * (int(second.max()) + 1) + second, return_inverse=True)[1]


def lies_within(inner: Ints, outer: Ints) -> bool:
    """Whether the rows of each inner level all share one outer level."""
    last = np.empty(int(inner.max()) + 1, dtype=outer.dtype)
    last[inner] = outer
    return bool((last[inner] == outer).all())


def level_sums(columns: Floats, levels: Ints, count: int = 0) -> Floats:
    """From (columns, rows) to (columns, levels), with at least `count` levels."""
    return np.array([np.bincount(levels, column, count) for column in columns])


def _less_means(columns: Floats, levels: Ints, weights: Floats) -> Floats:
    totals = np.maximum(np.bincount(levels, weights), 1e-300)
    return np.asarray(columns - (level_sums(columns * weights, levels) / totals)[:, levels])


def demeaned(columns: Floats, factors: Sequence[Ints], weights: Floats | None = None) -> Floats:
    """The residuals of each of (columns, rows) on the dummies of up to two factors."""
    if not factors:
        return columns
    weights = np.ones(columns.shape[1]) if weights is None else weights
    larger, *others = sorted(factors, key=lambda levels: -int(levels.max()))
    residuals = _less_means(columns, larger, weights)
    if not others:
        return residuals
    # Conjugate gradients for the smaller factor's effects, once the larger's are taken out.
    (smaller,) = others
    totals = np.maximum(np.bincount(smaller, weights), 1e-300)
    enough = _TOLERANCE**2 * ((residuals**2 + 1e-6 * columns**2) @ weights)
    direction, before = np.zeros((len(columns), len(totals))), np.ones(len(columns))
    for _ in range(_MOST_STEPS):
        means = level_sums(residuals * weights, smaller) / totals
        left = means**2 @ totals
        if not (open_ := np.flatnonzero(left > enough)).size:
            return residuals
        direction[open_] = means[open_] + (left / before)[open_, None] * direction[open_]
        change = _less_means(direction[open_][:, smaller], larger, weights)
        residuals[open_] -= (left[open_] / (change**2 @ weights))[:, None] * change
        before[open_] = left[open_]
    raise InputError("The two absorbed effects are too entangled to tell apart. Absorb only one.")


def absorbed_rank(factors: Sequence[Ints]) -> int:
    """How many degrees of freedom the factors' dummies take."""
    used = sum(np.count_nonzero(np.bincount(levels)) for levels in factors)
    if len(factors) < 2:
        return int(used)

    from scipy import sparse  # slow to import
    from scipy.sparse.csgraph import connected_components

    first, second = (np.unique(levels, return_inverse=True)[1] for levels in factors)
    links = sparse.coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), (used, used))
    # In each connected set of levels, one effect is redundant (Abowd, Creecy and Kramarz 2002).
    return int(used - connected_components(links, directed=False)[0])
