"""The nested logit by Berry's (1994) inversion: ln s − ln s₀ = xβ + σ·ln(share within nest) + ξ."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from dpplan.support.types import Bools, Floats, Ints


@dataclass(frozen=True)
class LogitFit:
    estimates: Floats
    covariance: Floats
    first_stage_f: float | None  # the least over the endogenous columns; None for OLS


def group_totals(values: Floats, groups: Ints) -> Floats:
    """Each row's group's total."""
    totals: Floats = np.bincount(groups, values).astype(float)[groups]
    return totals


def invert_shares(views: Floats, visitors: Floats, markets: Ints, nests: Ints) -> Floats:
    """The mean utility and the log share within the nest. `nests` are distinct across markets."""
    outside = visitors - group_totals(views, markets)
    return np.log([views / outside, views / group_totals(views, nests)])


def within(columns: Floats, groups: Ints) -> Floats:
    """Columns less their groups' means, which absorbs fixed effects."""
    sizes = group_totals(np.ones(len(groups)), groups)
    return np.column_stack([column - group_totals(column, groups) / sizes for column in columns.T])


def _covariance(q: Floats, r: Floats, residual: Floats, robust: bool, absorbed: int) -> Floats:
    count, weights = len(q), solve_triangular(r, q.T)
    # White's errors, scaled for the fixed effects, whose number grows with the sample.
    squares = residual**2 * count / (count - absorbed)
    if not robust:
        squares = np.full(count, residual @ residual / (count - absorbed - len(r)))
    covariance: Floats = (weights * squares) @ weights.T
    return covariance


def _least_squares(y: Floats, x: Floats, fitted: Floats, robust: bool, absorbed: int) -> LogitFit:
    q, r = np.linalg.qr(fitted)
    estimates = solve_triangular(r, q.T @ y)
    return LogitFit(estimates, _covariance(q, r, y - x @ estimates, robust, absorbed), None)


def fit_ols(y: Floats, x: Floats, *, robust: bool = True, absorbed: int = 0) -> LogitFit:
    return _least_squares(y, x, x, robust, absorbed)


def first_stage(x: Floats, endogenous: Bools, instruments: Floats) -> tuple[Floats, Floats]:
    """All the exogenous columns, and what they predict of `x`."""
    z = np.column_stack([x[:, ~endogenous], instruments])
    basis = np.linalg.qr(z).Q
    return z, basis @ (basis.T @ x)


def fit_2sls(
    y: Floats,
    x: Floats,
    endogenous: Bools,
    instruments: Floats,
    *,
    robust: bool = True,
    absorbed: int = 0,
) -> LogitFit:
    z, fitted = first_stage(x, endogenous, instruments)
    fit = _least_squares(y, x, fitted, robust, absorbed)
    count, strengths = instruments.shape[1], []
    for column in x[:, endogenous].T:
        stage = fit_ols(column, z, robust=robust, absorbed=absorbed)
        se = np.sqrt(np.diag(stage.covariance)[-count:]) + np.finfo(float).tiny ** 0.25
        t = stage.estimates[-count:] / se
        correlation = stage.covariance[-count:, -count:] / np.outer(se, se)
        strengths.append(float(t @ np.linalg.pinv(correlation) @ t) / count)
    return LogitFit(fit.estimates, fit.covariance, min(strengths))
