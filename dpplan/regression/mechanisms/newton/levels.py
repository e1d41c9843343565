"""Shared fixed effects: two chains of noisy means, as in parts/levels.py, with no limits.

A row is whitened by the guide, and its residuals are clipped to a norm. A group's weights in the
levels that it touches are scaled down to the largest norm that they have in the public file.
"""

import math
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.linalg import solve_triangular

from dpplan.data.formula.absorbing import crossed, level_sums
from dpplan.population.base import Population
from dpplan.population.rows import Rows
from dpplan.privacy.noise import GAUSSIAN
from dpplan.regression.mechanisms.newton.clipping import histogram, shrinking
from dpplan.regression.mechanisms.newton.coordinates import Coordinates
from dpplan.regression.mechanisms.newton.guide import Guide
from dpplan.regression.mechanisms.newton.records import within_groups
from dpplan.regression.mechanisms.parts.levels import CHAINS, LevelRelease, Totals
from dpplan.support.types import Floats, Ints

FOR_THE_CLIP = 0.05  # of the levels' share
_FOR_COUNTS = 0.15
_SHARES = tuple(k / 20 for k in range(1, 17))
_SHRINKAGES = 0.0, 0.25, 0.5, 1.0  # in SDs of the noise on a level's total
_BETWEEN = 0.5  # a cautious guess at the product of a level's whitened means
_MOST_STEPS = 12
_HARMLESS_NOISE = 0.15  # in standard errors. Further steps are taken while they add less
# For planning alone: the clip on a row, per column, and the last step's noise in variance.
_USUAL_CLIP, _USUAL_LAST_STEP = 3.0, 100.0


def _weight_norms(rows: Rows, levels: Ints) -> Floats:
    """For each row: the norm of its group's total weights, over the levels."""
    if rows.groups is None:
        return rows.weights_or_ones
    cells = crossed(rows.groups, levels)
    firsts = np.unique(cells, return_index=True)[1]
    squares = np.bincount(rows.groups[firsts], np.bincount(cells, rows.weights_or_ones) ** 2)
    return np.asarray(np.sqrt(squares)[rows.groups])


def _row_norms(columns: Floats) -> Floats:
    return np.asarray(np.linalg.norm(columns, axis=0))


def residuals(rows: Rows, effects: list[Floats], chain: int) -> Floats:
    columns = rows.columns.copy()
    for levels, own in zip(rows.shared, effects, strict=True):
        columns -= own[levels, chain].T
    return within_groups(rows, columns)


class SharedLevels:
    def __init__(
        self, population: Population, coordinates: Coordinates, n: int, sigma: float
    ) -> None:
        structure, rows = population.structure, population.rows
        self._coordinates, self._sigma = coordinates, sigma
        self.most_weight = max(float(_weight_norms(rows, each).max()) for each in rows.shared)
        self._group_weight = float(rows.weights_or_ones.mean()) * structure.group_rows
        groups = structure.groups_in(n)
        counts = np.concatenate(structure.shared_shares) * groups * self._group_weight
        clip = _USUAL_CLIP * math.sqrt(coordinates.width)

        def variance(steps: int, share: float, shrinkage: float = 0.0) -> float:
            """That the means add to an estimate's, as a share of its sampling variance."""
            release = self._release((), steps, share, shrinkage, clip)
            ridge = release.count_scale**2 + release.shrinkage**2
            taken = counts**2 / (counts**2 + ridge)
            noise = ((taken * release.total_scale(0)) ** 4 / counts**2).sum() / 2
            bias = _BETWEEN * counts @ (1 - taken) ** (2 * steps / len(rows.shared))
            return float((noise + bias**2) / (groups * self._group_weight**2))

        # Each factor's means are upset by the others', so then they take turns.
        is_alone = len(rows.absorbed) == 1
        fewest = len(rows.shared) * (1 if is_alone else 2)
        cheap = _HARMLESS_NOISE / math.sqrt(variance(fewest, 2 * _SHARES[0])) * fewest
        self.steps = int(np.clip(cheap, fewest, 3 if is_alone else _MOST_STEPS))
        last_step = _USUAL_LAST_STEP * sigma**2 / groups
        self.share, self._shrinkage = min(
            product(_SHARES, _SHRINKAGES),
            key=lambda own: variance(self.steps, *own) + last_step / (1 - own[0]),
        )

    def _release(
        self, levels: tuple[int, ...], steps: int, share: float, shrinkage: float, clip: float
    ) -> LevelRelease:
        each = share * (1 - FOR_THE_CLIP) / (CHAINS * steps)
        count_scale = self._sigma * self.most_weight / math.sqrt(each * _FOR_COUNTS)
        spill, width = clip * math.sqrt(_FOR_COUNTS / (1 - _FOR_COUNTS)), self._coordinates.width
        release = LevelRelease(levels, width, steps, GAUSSIAN, count_scale, spill, later=1.0)
        return replace(release, shrinkage=shrinkage * release.total_scale(0), between=_BETWEEN)

    def release(self, levels: tuple[int, ...], clip: float) -> LevelRelease:
        return self._release(levels, self.steps, self.share, self._shrinkage, clip)

    def whitened(self, rows: Rows, guide: Guide) -> tuple[Rows, Floats]:
        """Rows of [design, y] as the levels take them, and the map back."""
        forward = guide.whitening * math.sqrt(self._group_weight)
        forward[-1, :-1] -= forward[-1, -1] * guide.coefficients @ self._coordinates.predictors
        columns = forward @ (within_groups(rows, rows.columns) - guide.centre[:, None])
        return replace(rows, columns=columns), solve_triangular(
            forward, np.eye(len(forward)), lower=True
        )

    @staticmethod
    def histogram(rows: Rows) -> Floats:
        """Of each group's largest row."""
        sizes = _row_norms(rows.columns)
        if rows.groups is not None:
            sizes = np.maximum.reduceat(sizes, np.flatnonzero(np.diff(rows.groups, prepend=-1)))
        return histogram(sizes[None], 1.0)

    def totals(self, rows: Rows, clip: float) -> Totals:
        weights = [
            rows.weights_or_ones * shrinking(_weight_norms(rows, levels), self.most_weight)
            for levels in rows.shared
        ]

        def totals(factor: int, effects: list[Floats]) -> tuple[Floats, Floats]:
            levels, own, (count, chains, _) = (
                rows.shared[factor],
                weights[factor],
                effects[factor].shape,
            )
            sums = [
                level_sums(left * (own * shrinking(_row_norms(left), clip)), levels, count)
                for left in (residuals(rows, effects, chain) for chain in range(chains))
            ]
            return level_sums(own[None], levels, count)[0], np.transpose(sums, (2, 0, 1))

        return totals
