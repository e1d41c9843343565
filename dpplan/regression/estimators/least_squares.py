"""Least squares from sums of products, for many runs at once."""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from dpplan.population.estimator import Estimator, Fit
from dpplan.support.types import Bools, Floats

_WIDEST_SWEPT_TOGETHER = 24  # beyond it, LAPACK on one run at a time is faster


def _sweep_each(sums: Floats, least_pivot: float) -> tuple[Floats, Bools]:
    """As `sweep`, by Cholesky's factor, whose squared diagonal holds the pivots."""
    swept, definite = np.zeros_like(sums), np.zeros(len(sums), dtype=bool)
    for run, own in enumerate(sums):
        root, failed = dpotrf(own, lower=True)
        if not failed and root.diagonal().min() ** 2 > least_pivot:
            back = dtrtri(root[:-1, :-1], lower=True)[0]
            inverse = back.T @ back
            swept[run, :-1, :-1], swept[run, -1, -1] = -inverse, root[-1, -1] ** 2
            swept[run, :-1, -1] = swept[run, -1, :-1] = inverse @ own[-1, :-1]
            definite[run] = True
    return swept, definite


def sweep(sums: Floats, least_pivot: float = 0.0) -> tuple[Floats, Bools]:
    """Sweep out the predictors (Goodnight 1979), and say which matrices are positive definite.

    The result holds −M⁻¹ in the predictors' block, the coefficients in the last column, and the
    residual sum of squares in the corner. It means nothing for a matrix that isn't definite.
    """
    if sums.shape[-1] > _WIDEST_SWEPT_TOGETHER:
        return _sweep_each(sums, least_pivot)
    swept = sums.transpose(1, 2, 0).copy()  # runs last, so that NumPy's inner loops are long
    definite = np.ones(len(sums), dtype=bool)
    for k in range(len(swept) - 1):
        definite &= swept[k, k] > least_pivot
        inverse = definite / np.where(definite, swept[k, k], 1.0)
        scaled = swept[k] * inverse
        swept -= swept[k][:, None] * scaled
        swept[k] = swept[:, k] = scaled
        swept[k, k] = -inverse
    return np.ascontiguousarray(swept.transpose(2, 0, 1)), definite & (swept[-1, -1] > least_pivot)


def read_fit(swept: Floats, usable: Bools, count: Floats, basis: Floats) -> Fit:
    """The fit from swept sums of basis·row, where `basis` is lower triangular."""
    # With basis = [[A, 0], [aᵀ, c]], the fit of aᵀx + c·y on A·x has slopes γ, so β = (Aᵀγ − a)/c.
    terms = swept.shape[-1] - 1
    usable = usable & (count > terms)
    outcome_scale = basis[..., -1:, -1]
    to_own_units = basis[..., :-1, :-1].swapaxes(-1, -2) / outcome_scale[..., None]
    slopes = swept[:, :-1, -1]
    estimate = (to_own_units @ slopes[..., None])[..., 0] - basis[..., -1, :-1] / outcome_scale
    response = -to_own_units @ swept[:, :-1, :-1]
    error_variance = swept[:, -1, -1] / np.where(usable, count - terms, 1.0)
    variance = error_variance[:, None] * (response * to_own_units).sum(axis=-1)
    known = usable & (variance > 0).all(axis=1)
    error_variance = np.where(known, error_variance, np.nan)
    return Fit(
        estimate=np.where(known[:, None], estimate, np.nan),
        se=np.sqrt(np.where(known[:, None], variance, np.nan)),
        error_sd=np.sqrt(error_variance) / outcome_scale[..., 0],
        response=response,
        residual_weights=np.column_stack([-slopes, np.ones(len(slopes))]),
        error_variance=error_variance,
    )


class LeastSquares(Estimator):
    """ψ = x·(y − xβ). Whitening makes the x orthonormal, and its last coordinate the residual."""

    label, name = "ordinary least squares", "OLS"

    @property
    def coefficients(self) -> Floats:
        return np.asarray(-self.whitening[-1, self.columns] / self.whitening[-1, -1])

    @property
    def inverse_hessian(self) -> Floats:
        return np.asarray(self.whitening[:-1, self.columns].T / self.whitening[-1, -1])

    def fit(self, sums: Floats, n: float) -> Fit:
        first = self.method.first
        # Whitened pivots are near n, and an empty category leaves one at rounding error.
        swept, definite = sweep(sums[:, first:, first:], least_pivot=1e-9 * n)
        count = np.full(len(swept), float(n))
        fit = read_fit(swept, definite, count, self.whitening[first:, first:])
        if not first:
            return fit
        response = np.insert(fit.response, 0, 0, axis=-1)
        weights = np.insert(fit.residual_weights, 0, 0, axis=-1)
        return replace(fit, response=response, residual_weights=weights)
