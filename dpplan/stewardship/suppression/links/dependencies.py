"""Tables that others give by adding and subtracting, as two splits of one whole do.

Each is a vector of small whole weights, one a table, under which every cell comes to 0.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.support.types import Floats

_MOST_WORK = 10**9  # elimination takes about tables × cells × rank multiplications
_MOST_REDUCED, _MOST_STEPS = 90, 60_000  # caps on the reduction's tables and steps
_PENALTY = 1e5  # on a cell that doesn't come to 0, against a weight of 1
_LOVASZ = 0.99  # δ in Lovász's condition: nearer 1 gives shorter vectors, in more steps


def _scaled(figures: sparse.csr_array) -> Floats:
    rows = figures[:, np.unique(figures.indices)].toarray()
    return np.asarray(rows / rows.max(axis=0))


def by_elimination(figures: sparse.csr_array) -> Iterator[Floats]:
    """Complete where there are more cells than tables. Each row is tried against earlier ones."""
    if figures.shape[0] * figures.shape[1] * min(figures.shape) > _MOST_WORK:
        return
    rows = _scaled(figures)
    # Gram-Schmidt, keeping each orthonormal vector's recipe in terms of the tables.
    basis, recipes = (np.zeros((min(rows.shape), length)) for length in rows.shape[::-1])
    rank = 0
    for table, rest in enumerate(rows):
        recipe = np.eye(1, len(rows), table)[0]
        for _ in range(2):  # a second pass removes the first one's rounding error
            step = basis[:rank] @ rest
            rest, recipe = rest - step @ basis[:rank], recipe - step @ recipes[:rank]
        if (length := np.linalg.norm(rest)) > 1e-10 * np.linalg.norm(rows[table]):
            basis[rank], recipes[rank] = rest / length, recipe / length
            rank += 1
        elif np.abs(recipe - recipe.round().clip(-1, 1)).max() < 1e-6:
            yield recipe.round()


def by_reduction(figures: sparse.csr_array, clock: Clock) -> Iterator[Floats]:
    """With more tables than cells, countless weights fit, and a real sum's are unusually short.

    Lenstra, Lenstra and Lovász's (1982) reduction finds the short vectors of a lattice.
    """
    rows, count = _scaled(figures), figures.shape[0]
    if count > _MOST_REDUCED or np.linalg.matrix_rank(rows) == count:
        return
    lattice = np.hstack([np.eye(count), _PENALTY * rows])
    weights, basis, triangle = np.eye(count), np.zeros_like(lattice), np.eye(count)
    at = 0
    for step in range(_MOST_STEPS):
        if at == count:
            break
        if not step % 500:
            clock.tick()
        # Worked out afresh from the whole weights, so that rounding errors don't build up.
        # Size reduction stops at 0.51 and not ½, or rounding could keep it going for ever.
        along, end = basis[:at] @ (weights[at] @ lattice), at
        while len(large := np.flatnonzero(np.abs(along[:end]) > 0.51 * triangle.diagonal()[:end])):
            end = int(large[-1])
            times = round(along[end] / triangle[end, end])
            along -= times * triangle[end, :at]
            weights[at] -= times * weights[end]
        rest = weights[at] @ lattice - along @ basis[:at]
        rest -= (basis[:at] @ rest) @ basis[:at]
        triangle[at] = 0
        triangle[at, : at + 1] = *along, np.linalg.norm(rest)
        # It moves up past every vector that is longer, at right angles to those before it.
        lengths = (triangle[at, at::-1] ** 2).cumsum()[:0:-1]
        stays = np.flatnonzero(lengths >= _LOVASZ * triangle.diagonal()[:at] ** 2)
        if (place := int(stays.max(initial=-1)) + 1) < at:
            weights[place : at + 1] = np.roll(weights[place : at + 1], 1, axis=0)
            at = place
        else:
            basis[at] = rest / triangle[at, at]
            at += 1
    for own in weights:
        if np.abs(own).max() <= 1 and np.abs(own @ rows).max() < 1e-9:
            yield own
