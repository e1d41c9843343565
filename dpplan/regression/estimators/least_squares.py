"""Least squares from sums of products, for many runs at once."""

import numpy as np

from dpplan.population.estimator import Estimator, Fit
from dpplan.support.types import Bools, Floats


def sweep(sums: Floats, least_pivot: float = 0.0) -> tuple[Floats, Bools]:
    """Sweep out the predictors (Goodnight 1979), and say which matrices are positive definite.

    The result holds −M⁻¹ in the predictors' block, the coefficients in the last column, and the
    residual sum of squares in the corner. It means nothing for a matrix that isn't definite.
    """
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
    known = (usable & (variance > 0).all(axis=1))[:, None]
    return Fit(
        estimate=np.where(known, estimate, np.nan),
        se=np.sqrt(np.where(known, variance, np.nan)),
        response=response,
        residual_weights=np.column_stack([-slopes, np.ones(len(slopes))]),
    )


class LeastSquares(Estimator):
    """ψ = x·(y − xβ). Whitening makes the x orthonormal, and its last coordinate the residual."""

    label = "ordinary least squares"

    @property
    def coefficients(self) -> Floats:
        return np.asarray(-self.whitening[-1, :-1] / self.whitening[-1, -1])

    def scores(self, rows: Floats) -> Floats:
        white = self.whitening @ rows
        return np.asarray(white[:-1] * white[-1])

    @property
    def inverse_hessian(self) -> Floats:
        return np.asarray(self.whitening[:-1, :-1].T / self.whitening[-1, -1])

    def standard_errors(self, n: int) -> Floats:
        """With constant variance the whitened scores have variance I, so β's is H⁻¹·H⁻ᵀ/n."""
        return np.asarray(np.linalg.norm(self.inverse_hessian.T, axis=0) / np.sqrt(n))

    def fit(self, sums: Floats, n: int) -> Fit:
        # Whitened pivots are near n, and an empty category leaves one at rounding error.
        swept, definite = sweep(sums, least_pivot=1e-9 * n)
        return read_fit(swept, definite, np.full(len(swept), float(n)), self.whitening)
