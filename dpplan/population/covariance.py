"""The covariance that a command prints for real rows: classical, robust or clustered."""

import numpy as np

from dpplan.data.formula.absorbing import level_sums
from dpplan.population.estimator import Estimator
from dpplan.population.freedom import Freedom
from dpplan.population.rows import Members, Rows, summed_by
from dpplan.support.types import Floats

_LEAST_SLACK = 1e-9  # a row or cluster of full leverage has no residual to inflate


def classical_covariance(estimator: Estimator, freedom: Freedom) -> Floats:
    """Whitened predictors have second moments I, so it is σ²·H⁻¹·H⁻ᵀ/n."""
    count = freedom.of_residuals if estimator.method.family == "linear" else freedom.rows
    inverse = estimator.inverse_hessian
    return np.asarray(estimator.error_variance * inverse @ inverse.T / count)


def _for_leverage(estimator: Estimator, rows: Rows, scores: Floats, power: float) -> Floats:
    """Scores with residuals times (I − hat matrix)^(−power) (MacKinnon and White 1985).

    For a cluster with predictors X, Xᵀ·(I − X·Xᵀ)^(−power) = (I − Xᵀ·X)^(−power)·Xᵀ.
    """
    basis = np.linalg.qr(estimator.inverse_hessian.T)[0]
    x = basis.T @ (estimator.whitening @ estimator.pool)[:-1] / np.sqrt(len(rows))
    if rows.clusters is None:
        slack, weights = 1 - (x**2).sum(axis=0), rows.weights_or_ones
        for levels in rows.absorbed:
            slack -= weights / np.bincount(levels, weights)[levels]
        return np.asarray(scores / np.maximum(slack, _LEAST_SLACK) ** power)
    members, totals = Members(rows.clusters), basis.T @ level_sums(scores, rows.clusters)
    order, starts = members.of(np.arange(totals.shape[1]))
    for total, own in zip(totals.T, np.split(x[:, order], starts[1:], axis=1), strict=True):
        slack, vectors = np.linalg.eigh(np.eye(len(x)) - own @ own.T)
        total[:] = vectors @ (total @ vectors / np.maximum(slack, _LEAST_SLACK) ** power)
    return np.asarray(basis @ totals)


def stated_covariance(estimator: Estimator, rows: Rows, freedom: Freedom) -> Floats:
    """`estimator` is fitted to these rows. A robust one is the sum of squares of the pulls."""
    method = estimator.method
    if method.errors == "classical":
        return classical_covariance(estimator, freedom)
    scores, factor = estimator.scores(estimator.pool), freedom.correction
    if power := {"hc2": 0.5, "hc3": 1.0}.get(method.correction):
        scores, factor = _for_leverage(estimator, rows, scores, power), 1.0
    else:
        scores = summed_by(rows.clusters, scores)
    pulls = estimator.inverse_hessian @ scores / len(rows)
    if rows.cluster_pulls is not None:
        pulls += rows.cluster_pulls[:, : pulls.shape[1]]
    return np.asarray(factor * pulls @ pulls.T)
