"""The covariance that a command prints for real rows: classical, robust or clustered."""

import numpy as np

from dpplan.population.estimator import Estimator
from dpplan.population.freedom import Freedom
from dpplan.population.leverage import POWERS, inflated_scores
from dpplan.population.rows import Rows, summed_by
from dpplan.support.types import Floats


def classical_covariance(estimator: Estimator, freedom: Freedom) -> Floats:
    """Whitened predictors have second moments I, so it is σ²·H⁻¹·H⁻ᵀ/n."""
    count = freedom.of_residuals if estimator.method.family == "linear" else freedom.rows
    inverse = estimator.inverse_hessian
    return np.asarray(estimator.error_variance * inverse @ inverse.T / count)


def stated_covariance(estimator: Estimator, rows: Rows, freedom: Freedom) -> Floats:
    """`estimator` is fitted to these rows. A robust one is the sum of squares of the pulls."""
    method = estimator.method
    if method.errors == "classical":
        return classical_covariance(estimator, freedom)
    root = np.sqrt(freedom.correction)
    if power := POWERS.get(method.correction):
        scores = inflated_scores(estimator, rows, power)
    else:
        scores = root * estimator.scores(estimator.pool)
    pulls = estimator.inverse_hessian @ summed_by(rows.clusters, scores) / len(rows)
    if rows.cluster_pulls is not None:
        pulls += root * rows.cluster_pulls[:, : pulls.shape[1]]
    return np.asarray(pulls @ pulls.T)
