"""The nested logit by Berry's (1994) inversion: ln s − ln s₀ = xβ + σ·ln(share within nest) + ξ."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from dpplan.support.types import Floats, Ints


@dataclass(frozen=True)
class LogitFit:
    estimates: Floats
    covariance: Floats
    first_stage_f: float | None = None  # the least over the endogenous columns; None for OLS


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


def least_squares(
    y: Floats, x: Floats, predicted: Floats, *, robust: bool, absorbed: int
) -> LogitFit:
    """2SLS, where `predicted` is the first stage's `x`. With `x` itself it is OLS."""
    q, r = np.linalg.qr(predicted)
    estimates, weights = solve_triangular(r, q.T @ y), solve_triangular(r, q.T)
    residual, count = y - x @ estimates, len(y)
    # White's errors, scaled for the fixed effects, whose number grows with the sample.
    squares = residual**2 * count / (count - absorbed)
    if not robust:
        squares = np.full(count, residual @ residual / (count - absorbed - len(r)))
    return LogitFit(estimates, (weights * squares) @ weights.T)


def first_stage_f(stage: LogitFit, instruments: int) -> float:
    """Wald's F for the last k terms: t′R⁻¹t / k, with their t values and correlations R."""
    covariance = stage.covariance[-instruments:, -instruments:]
    se = np.sqrt(np.diag(covariance)) + np.finfo(float).tiny ** 0.25  # an exact fit has 0
    t = stage.estimates[-instruments:] / se
    return float(t @ np.linalg.pinv(covariance / np.outer(se, se)) @ t) / instruments
