"""The guide: what the server knows of the data before a release, from public rows or releases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from dpplan.population.base import Population
from dpplan.population.rows import Rows
from dpplan.population.table import TablePopulation
from dpplan.regression.mechanisms.newton.coordinates import Coordinates
from dpplan.regression.mechanisms.newton.records import Records, in_coordinates, within_groups
from dpplan.support.triangles import inverse_of_lower
from dpplan.support.types import Floats, Ints

# A real guide has every term, since it defines them. A simulated one may lack a rare category.
_LEAST_SPREAD = 0.2
_FITTING_STEPS = 6
_SCENARIO_ROWS, _MOST_ROWS, _ROWS_A_COLUMN = 500, 2000, 10


class Guide(NamedTuple):
    coefficients: Floats
    whitening: Floats  # lower triangular, of [design, residual], for a mean product of I a group
    centre: Floats  # of [design, y], where effects are shared, and else 0


class StackedGuides(NamedTuple):
    """One for each of several batches of runs, along the first axis."""

    coefficients: Floats
    whitening: Floats

    @classmethod
    def of(cls, guides: Sequence[Guide]) -> "StackedGuides":
        coefficients, whitening, _ = map(np.array, zip(*guides, strict=True))
        return cls(coefficients, whitening)

    @property
    def back(self) -> Floats:
        """From whitened rows to [design, residual]."""
        return _inverses(self.whitening)

    def stepped(self, coordinates: Coordinates, sums: Floats, floors: Floats) -> "StackedGuides":
        """One Newton step from these mean products, with no eigenvalue under its floor."""
        values, vectors = np.linalg.eigh(sums)
        sums = (vectors * np.maximum(values, floors[:, None])[:, None]) @ vectors.swapaxes(1, 2)
        steps = coordinates.linearised(sums, self.back).step
        steps = coordinates.damped(self.coefficients, steps)
        whitening = _inverses(np.linalg.cholesky(sums)) @ self.whitening
        whitening[:, -1, :-1] += whitening[:, -1, -1:] * steps @ coordinates.predictors
        return StackedGuides(self.coefficients + steps, whitening)


def _inverses(triangles: Floats) -> Floats:
    return np.array([inverse_of_lower(each) for each in triangles])


def _guide_of(
    rows: Rows, population: Population, coordinates: Coordinates, start: Floats, steps: int
) -> Guide:
    """Shared effects are left in: a small file has too few rows in each level to take them out."""
    rows = in_coordinates(rows, coordinates)
    columns, centre = within_groups(rows, rows.columns), np.zeros(coordinates.width)
    if rows.shared:
        centre = np.average(columns, axis=1, weights=rows.weights)
    records = Records.of(replace(rows, groups=None), coordinates, [columns - centre[:, None]])
    coefficients = start
    for step in range(steps + 1):
        working = records.products(coefficients, np.eye(coordinates.width)).left
        sums = working @ working.T / len(rows)
        values, vectors = np.linalg.eigh(sums[:-1, :-1])
        sums[:-1, :-1] = (vectors * np.maximum(values, _LEAST_SPREAD)) @ vectors.T
        if step < steps:
            change = coordinates.linearised(sums, np.eye(len(sums))).step
            coefficients = coefficients + coordinates.damped(coefficients, change)
    scale = np.r_[np.ones(len(sums) - 1), max(sums[-1, -1], 1e-200) ** -0.5]
    root = np.linalg.cholesky(sums * np.outer(scale, scale) + 1e-6 * np.eye(len(sums)))
    whitening = solve_triangular(root, np.diag(scale), lower=True)
    return Guide(coefficients, whitening / np.sqrt(population.structure.group_rows), centre)


def real_guide(population: Population, coordinates: Coordinates) -> Guide:
    """The population is then the public file. The scenario has none, and gets a sample."""
    if not isinstance(population, TablePopulation):
        return simulated_guide(population, coordinates, 1.0, np.random.default_rng(0))
    return _guide_of(population.rows, population, coordinates, coordinates.fit, 0)


def _damaged(population: Population, fidelity: float, rng: np.random.Generator) -> Rows:
    """A small sample, in which each column has some values from other rows."""
    is_table = isinstance(population, TablePopulation)
    size = min(len(population.rows), _MOST_ROWS) if is_table else _SCENARIO_ROWS
    size = max(size, _ROWS_A_COLUMN * population.width)

    def mixed(own: Ints) -> Ints:
        return np.where(rng.random(len(own)) < fidelity, own, rng.permutation(own))

    if not isinstance(population, TablePopulation):
        columns = population.sample(rng, size, None)[0].columns.copy()
        for variable in population.variables:
            own = list(variable.columns)
            columns[own] = columns[own][:, mixed(np.arange(size))]
        return Rows(columns)
    picks, groups = population.picks(rng, size)
    rows = population.rows.take(picks, groups)
    columns = population.design.rows_mixed(lambda: mixed(picks)).T
    columns[-1] = population.rows.columns[-1, mixed(picks)]  # which holds any assumed effect
    return replace(rows, columns=np.where(np.isfinite(columns), columns, rows.columns))


def simulated_guide(
    population: Population, coordinates: Coordinates, fidelity: float, rng: np.random.Generator
) -> Guide:
    """Its fit starts from the outcome's general level, which any synthetic file knows."""
    start = np.zeros(len(coordinates.fit))
    start[0] = coordinates.fit[0] * population.structure.method.has_intercept
    steps = 1 if coordinates.is_linear else _FITTING_STEPS
    return _guide_of(_damaged(population, fidelity, rng), population, coordinates, start, steps)
