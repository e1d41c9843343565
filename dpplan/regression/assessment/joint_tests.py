"""Wald tests of several restrictions at once, and their size and power."""

import numpy as np
from scipy.special import fdtrc

from dpplan.population.estimands import Estimands
from dpplan.support.types import Floats

# In the order of `p_values`' last axis, for the private test and then for that without privacy.
TEST_FIGURES = ("power", "size", "ols_power", "ols_size")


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


def rejection_rates(p: Floats, confidence: float) -> Floats:
    """(tests, figures). A failed run finds nothing, and has no part in a size."""
    rejected, ran = (p < 1 - confidence).sum(axis=0), np.isfinite(p).sum(axis=0)
    among = np.where([name.endswith("size") for name in TEST_FIGURES], ran, len(p))
    return np.asarray(rejected / np.where(among > 0, among, np.nan))
