"""Logit, probit and Poisson. About a given β, each is least squares on reweighted rows.

A row with residual r and curvature W = −∂r/∂(xβ) becomes √W·[x, xβ + r/W]. Least squares on those
is one step of Newton's method, and for a sample of a population it gives the maximum likelihood
estimate but for terms of order 1/n.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, expit, ndtr, ndtri

from dpplan.data.formula.method import Method
from dpplan.population.estimator import Fit
from dpplan.population.rows import Rows
from dpplan.population.whitening import whitening_of
from dpplan.regression.estimators.least_squares import LeastSquares
from dpplan.support.errors import InputError
from dpplan.support.types import Bools, Floats

_MOST_STEPS = 60
_LONGEST_STEP = 4.0  # in any row's xβ, so that exp(xβ) can't run away
_LARGEST_INDEX = 200.0  # exp of it is still far from overflow when it is squared
# Of the mean curvature: the gain at which the steps stop, and a ridge for an empty category.
_SETTLED, _RIDGE = 1e-10, 1e-12
# Where the maximum exists, the last step is about 1e-5. Under separation, it stays near 1.
_STILL_MOVING = 0.03
_MOST_STRETCH = 10.0  # so that a row whose outcome was a great surprise can't become the whole fit


class Maximum(NamedTuple):
    """For each of several samples."""

    coefficients: Floats
    last_step: Floats
    exists: Bools


class Generalised(LeastSquares):
    """ψ = w·x·r, where r is the derivative of a row's log likelihood in xβ."""

    @staticmethod
    @abstractmethod
    def variance(index: Floats) -> Floats:
        """The outcome's, at this xβ."""

    @staticmethod
    @abstractmethod
    def first_guess(y: Floats) -> Floats:
        """An xβ that would suit each row."""

    @classmethod
    def maximise(cls, x: Floats, y: Floats, weights: Floats, start: Floats) -> Maximum:
        """Newton's method on each sample. `x` is (samples, terms, rows), and about orthonormal."""
        found, steps = np.array(np.broadcast_to(start, x.shape[:2])), np.zeros(x.shape[:2])
        moved, open_ = np.zeros(len(x)), np.arange(len(x))
        for _ in range(_MOST_STEPS):
            own = x if len(open_) == len(x) else x[open_]
            residual, curvature = cls.derivatives(y[open_], (found[open_, None] @ own)[:, 0])
            score = (own @ (weights[open_] * residual)[..., None])[..., 0]
            hessian = (own * (weights[open_] * curvature)[:, None]) @ own.swapaxes(1, 2)
            scale = np.maximum(np.einsum("sii->s", hessian) / x.shape[1], 1e-3)
            hessian += _RIDGE * scale[:, None, None] * np.eye(x.shape[1])
            steps[open_] = step = np.linalg.solve(hessian, score[..., None])[..., 0]
            moved[open_] = np.abs((step[:, None] @ own)[:, 0] * (weights[open_] > 0)).max(axis=1)
            found[open_] += step / np.maximum(moved[open_, None] / _LONGEST_STEP, 1)
            if not (open_ := open_[(step * score).sum(axis=1) > _SETTLED * scale]).size:
                break
        return Maximum(found, steps, moved < _STILL_MOVING)

    @classmethod
    def _maximum_of(cls, rows: Rows, method: Method, start: Floats | None = None) -> Maximum:
        """In the data's own units."""
        x, y = rows.columns[method.first : -1], rows.columns[-1]
        weights = rows.weights_or_ones / rows.weights_or_ones.mean()
        whitening = whitening_of(x, weights / len(y))
        white = whitening @ x
        guess = cls.first_guess(y) if start is None else start @ x
        found = cls.maximise(
            white[None], y[None], weights[None], white @ (weights * guess) / len(y)
        )
        return Maximum(found.coefficients @ whitening, found.last_step @ whitening, found.exists)

    @classmethod
    def working_rows(cls, rows: Rows, method: Method, about: Floats | None = None) -> Floats:
        if about is None:
            found = cls._maximum_of(rows, method)
            about = np.where(found.exists[0], found.coefficients[0], np.nan)
        index = about @ rows.columns[method.first : -1]
        residual, curvature = cls.derivatives(rows.columns[-1], index)
        working = np.vstack([rows.columns[:-1], index + residual / curvature])
        return np.asarray(working * np.sqrt(rows.weights_or_ones * curvature))

    @classmethod
    def check_fits(cls, rows: Rows, method: Method, names: Sequence[str]) -> None:
        if not (found := cls._maximum_of(rows, method)).exists[0]:
            pushes = np.abs(found.last_step[0]) * rows.columns[method.first : -1].std(axis=1)
            raise InputError(
                f'Separation: "{names[method.first + int(pushes.argmax())]}" predicts the outcome '
                f"perfectly in some rows, so the {cls.name} has no finite estimate. Leave out that "
                "predictor or those rows, merge its levels, or plan a linear model."
            )

    @classmethod
    def intercept_for(cls, rows: Rows, own: Floats, wanted: Floats) -> float:
        """It keeps the mean outcome. With the file's own, a new slope on age could make it 0."""
        from scipy.optimize import brentq  # slow to import

        x, weights = rows.columns[:-1], rows.weights_or_ones
        before, after = own @ x, wanted @ x
        total, moves = weights @ cls.mean(before), before - after
        ends = moves.min() - 1, moves.max() + 1
        return float(wanted[0] + brentq(lambda by: weights @ cls.mean(after + by) - total, *ends))

    @classmethod
    def with_coefficients(cls, rows: Rows, method: Method, own: Floats, wanted: Floats) -> Rows:
        """Each row keeps its standardised residual, at its new mean and variance."""
        x, y, weights = rows.columns[method.first : -1], rows.columns[-1], rows.weights_or_ones
        before, after = own @ x, wanted @ x
        variance = np.maximum(cls.variance(after), 1e-100)
        stretch = np.sqrt(variance / np.maximum(cls.variance(before), 1e-100))
        residuals = (y - cls.mean(before)) * np.minimum(stretch, _MOST_STRETCH)
        # ψ is linear in y, so a small term in x makes the scores sum to exactly 0.
        slope = cls.slope(after)
        roots = np.sqrt(weights / variance)
        shift = np.linalg.lstsq((x * slope * roots).T, residuals * roots)[0]
        outcome = cls.mean(after) + residuals - slope * (shift @ x)
        return replace(rows, columns=np.vstack([rows.columns[:-1], outcome]))

    @property
    def error_variance(self) -> float:
        """The likelihood fixes it at 1, in a working row's own units."""
        return float(self.whitening[-1, -1] ** 2)

    def fit(self, sums: Floats, n: float) -> Fit:
        fit = super().fit(sums, n)
        return replace(
            fit,
            se=fit.se / fit.error_sd[:, None],
            error_variance=fit.error_variance / fit.error_sd**2,
        )


class Logit(Generalised):
    label = name = "logit"

    @staticmethod
    def mean(index: Floats) -> Floats:
        return np.asarray(expit(index))

    @staticmethod
    def slope(index: Floats) -> Floats:
        odds = np.exp(-np.abs(index))
        return np.asarray(odds / (1 + odds) ** 2)

    variance = slope

    @staticmethod
    def first_guess(y: Floats) -> Floats:
        return 2 * y - 1


class Probit(Generalised):
    label = name = "probit"

    @staticmethod
    def mean(index: Floats) -> Floats:
        return np.asarray(ndtr(index))

    @staticmethod
    def slope(index: Floats) -> Floats:
        return np.asarray(np.exp(-(index**2) / 2) / np.sqrt(2 * np.pi))

    @staticmethod
    def variance(index: Floats) -> Floats:
        return np.asarray(ndtr(index) * ndtr(-index))

    @staticmethod
    def first_guess(y: Floats) -> Floats:
        return np.asarray(ndtri(0.25 + y.clip(0, 1) / 2))

    @classmethod
    def derivatives(cls, y: Floats, index: Floats) -> tuple[Floats, Floats]:
        """From the inverse Mills ratios φ/Φ and φ/(1 − Φ). W is the observed one, as in Stata."""
        # The less likely side's ratio gives its chance too, and so the other side's ratio.
        density, unlikely = cls.slope(index), np.sqrt(2 / np.pi) / erfcx(np.abs(index) / np.sqrt(2))
        likely, is_positive = density / (1 - density / unlikely), index > 0
        up, down = np.where(is_positive, likely, unlikely), np.where(is_positive, unlikely, likely)
        share = y.clip(0, 1)  # an assumed effect can move it a little outside
        curvature = share * up * (up + index) + (1 - share) * down * (down - index)
        return y * up - (1 - y) * down, np.maximum(curvature, 1e-100)


class Poisson(Generalised):
    label, name = "Poisson regression", "Poisson"

    @staticmethod
    def mean(index: Floats) -> Floats:
        return np.asarray(np.exp(np.minimum(index, _LARGEST_INDEX)))

    slope = variance = mean

    @staticmethod
    def first_guess(y: Floats) -> Floats:
        return np.asarray(np.log((np.maximum(y, 0) + y.mean()) / 2))
