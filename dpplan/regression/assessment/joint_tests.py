"""Wald tests of several restrictions at once, and their size and power."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from dpplan.population.base import Population
from dpplan.population.estimands import Estimands
from dpplan.population.table import TablePopulation
from dpplan.support.types import Floats

# In the order of a draw's last axis: the private test's, and then those without privacy, as stated
# and with errors like the release's.
TEST_FIGURES = ("power", "size", "ols_power", "ols_size", "like_power", "like_size")


def p_values(
    estimands: Estimands, values: Floats, entries: Floats, targets: Floats, freedom: float
) -> Floats:
    """(runs, tests, 2): of each test's hypothesis, and of one that is true. NaN if a run failed."""
    found = np.full((len(values), len(estimands.tests), 2), np.nan)
    for index, test in enumerate(estimands.tests):
        own, count = values[:, test.start : test.stop], test.stop - test.start
        covariance = estimands.covariance_of(test, entries)
        known = np.isfinite(own.sum(axis=1) + covariance.sum(axis=(1, 2)))
        distances = np.stack([own, own - targets[test.start : test.stop]], axis=-1)[known]
        solved = np.linalg.pinv(covariance[known], hermitian=True) @ distances
        statistic = np.maximum((distances * solved).sum(axis=1), 0)
        found[known, index] = fdtrc(count, min(freedom, 1e7), statistic / count)
    return found


@dataclass(frozen=True)
class StatedTest:
    name: str
    file_p_value: float
    rests_on: tuple[str, ...]  # the coefficients that it restricts


def stated_tests(population: Population) -> tuple[StatedTest, ...]:
    estimands = population.estimands
    if not (estimands.tests and isinstance(population, TablePopulation)):
        return ()
    coefficients, covariance = population.file_fit
    on_file = estimands.at(coefficients[None])
    gradients = on_file.carry(np.eye(len(coefficients))[None])
    entries = estimands.entries(gradients @ covariance, gradients)
    values, freedom = on_file.values, population.file_freedom
    found = p_values(estimands, values, entries, values[0], freedom)[0, :, 0]
    names = np.array(estimands.terms[: estimands.coefficients])
    involved = (gradients[0, test.start : test.stop].any(axis=0) for test in estimands.tests)
    return tuple(
        StatedTest(test.name, float(p), tuple(names[own].tolist()))
        for test, p, own in zip(estimands.tests, found, involved, strict=True)
    )
