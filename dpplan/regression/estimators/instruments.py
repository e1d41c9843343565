"""Two-stage least squares from sums of products, for many runs at once."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from dpplan.data.formula.method import Method
from dpplan.display.formatting import listing, number
from dpplan.population.covariance import stated_covariance
from dpplan.population.estimator import WEAK_F, WEAK_FIRST_STAGE, Estimator, Fit
from dpplan.population.freedom import Freedom
from dpplan.population.rows import Rows
from dpplan.regression.estimators.least_squares import LeastSquares, sweep
from dpplan.support.errors import InputError
from dpplan.support.types import Bools, Floats

_LEAST_CORRELATION = 1e-6  # as in the test for collinear columns
_PERFECT_FIT = 1e-3  # of a predictor's spread, which its first stage leaves


class TwoStageLeastSquares(Estimator):
    """ψ = x̂·(y − xβ), where x̂ is the fit of x on the instruments."""

    label, name = "two-stage least squares (2SLS)", "2SLS"

    @cached_property
    def _exogenous(self) -> list[int]:
        every = range(self.method.first, len(self.pool) - 1)
        return [column for column in every if column not in self.method.endogenous]

    @cached_property
    def _unwhitening(self) -> Floats:
        return np.asarray(solve_triangular(self.whitening, np.eye(len(self.pool)), lower=True))

    @cached_property
    def _instruments(self) -> Floats:
        """An orthonormal basis of them, in a whitened row's coordinates but its last."""
        return np.asarray(np.linalg.qr(self._unwhitening[self._exogenous, :-1].T)[0])

    @cached_property
    def _second_stage(self) -> Floats:
        """An orthonormal basis of the predictors and the outcome, in a whitened row's."""
        return np.asarray(np.linalg.qr(self._unwhitening[np.r_[self.columns, -1]].T)[0])

    def _are_usable(self, sums: Floats, n: float) -> Bools:
        """Each stage is judged alone, as instruments may add up to a sum of predictors."""
        z, x = self._instruments, self._second_stage
        first, second = (
            sweep(each, least_pivot=1e-9 * n)[1]
            for each in (z.T @ sums[:, :-1, :-1] @ z, x.T @ sums @ x)
        )
        return first & second & (n > self.columns.stop - self.columns.start)

    @cached_property
    def _own(self) -> Fit:
        """The pool's mean sums are the identity. This n leaves σ² undivided."""
        return self.fit(np.eye(len(self.pool))[None], self.columns.stop - self.columns.start + 1)

    @property
    def coefficients(self) -> Floats:
        return np.asarray(self._own.estimate[0])

    @property
    def inverse_hessian(self) -> Floats:
        return np.asarray(self._own.response[0])

    @property
    def residual_weights(self) -> Floats:
        return np.asarray(self._own.residual_weights[0])

    @property
    def error_variance(self) -> float:
        return float(self._own.error_variance[0])

    def fit(self, sums: Floats, n: float) -> Fit:
        """The whitened x span the same as x, so the slopes γ on them give β = Wᵀγ."""
        x, z, usable = self.columns, self._instruments, self._are_usable(sums, n)
        sums = np.where(usable[:, None, None], sums, np.eye(len(self.pool)))
        with_z = z.T @ sums[:, :-1]
        first_stage = np.linalg.solve(with_z[..., :-1] @ z, with_z[..., x]).swapaxes(1, 2)
        solving = np.linalg.solve(first_stage @ with_z[..., x], first_stage @ z.T)
        # The outcome, scaled so that its own whitened coordinate has a weight of 1.
        outcome = self._unwhitening[-1] * self.whitening[-1, -1]
        slopes = (solving @ (sums[:, :-1] @ outcome)[..., None])[..., 0]
        weights = np.tile(outcome, (len(sums), 1))
        weights[:, x] -= slopes
        squares = np.einsum("ri,ri->r", weights, (sums @ weights[..., None])[..., 0])
        error_variance = np.where(usable, squares / max(n - (x.stop - x.start), 1), np.nan)
        to_own_units = self.whitening[x, x].T / self.whitening[-1, -1]
        response = to_own_units @ solving
        spread = ((response @ sums[:, :-1, :-1]) * response).sum(axis=-1)
        return Fit(
            estimate=np.where(usable[:, None], slopes @ to_own_units.T, np.nan),
            se=np.sqrt(error_variance[:, None] * spread),
            error_sd=np.sqrt(error_variance) / self.whitening[-1, -1],
            response=response,
            residual_weights=weights,
            error_variance=error_variance,
        )

    @classmethod
    def check_fits(cls, rows: Rows, method: Method, names: Sequence[str]) -> None:
        fitted = cls.of_pool(cls.working_rows(rows, method), method)
        # The canonical correlations of the predictors and the instruments.
        correlations = np.linalg.svd(fitted._instruments[fitted.columns], compute_uv=False)
        if correlations.min() < _LEAST_CORRELATION:
            endogenous = listing([f'"{names[column]}"' for column in method.endogenous])
            raise InputError(
                f"The model is unidentified: given the other predictors, the instruments tell "
                f"nothing of {endogenous}, or can't tell them apart. Use other instruments."
            )

    def _first_stage_f(self, rows: Rows, column: int) -> float:
        """Of the excluded instruments, with the model's own kind of standard error."""
        method = replace(self.method, endogenous=(), instruments=(), correction="terms")
        kept, own = [0] * method.first + self._exogenous + [column], self._unwhitening[column, :-1]
        unexplained = own - self._instruments @ (own @ self._instruments)
        if np.linalg.norm(unexplained) < _PERFECT_FIT * abs(own[column]):
            return math.inf
        stage, count = LeastSquares.of_pool(self.pool[kept], method), len(self.method.instruments)
        freedom = Freedom.of(rows, method, len(self._exogenous))
        covariance = stated_covariance(stage, rows, freedom)[-count:, -count:]
        sd = np.sqrt(np.diag(covariance))
        t = stage.coefficients[-count:] / sd
        return float(t @ np.linalg.pinv(covariance / np.outer(sd, sd)) @ t / count)

    def doubts(self, rows: Rows, names: Sequence[str]) -> dict[str, str]:
        f, column = min((self._first_stage_f(rows, each), each) for each in self.method.endogenous)
        if f >= WEAK_F:
            return {}
        return {
            WEAK_FIRST_STAGE: "The first stage is weak: on the file, F for "
            f'"{names[column]}" is {number(f, 2)}, under the usual {WEAK_F}. The simulation takes '
            "the instruments to be as strong as they look there. If they are weaker, the real "
            "intervals will be much wider, and may miss."
        }
