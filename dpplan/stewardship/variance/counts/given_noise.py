"""The noise in a release, from variances that the user gives."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import digamma, polygamma

from dpplan.stewardship.variance.chain import Areas
from dpplan.stewardship.variance.counts.noise import AreaNoise, Rounding
from dpplan.stewardship.variance.fit import coefficient_table
from dpplan.support.types import Floats

# A variance says nothing of the tails. These give a kurtosis of 4.6: a normal's is 3, and a
# Laplace's 6.
_WIDE_SHARE, _WIDE_RATIO = 0.15, 2.0


def given_noise(areas: Areas, terms: tuple[str, ...]) -> tuple[AreaNoise, pd.DataFrame]:
    """Each log variance is shrunk towards a regression, the more the fewer its degrees."""
    known = areas.degrees > 0
    half, z = areas.degrees[known] / 2, areas.z[known]
    # The mean and variance of the log of a χ² over its degrees.
    logs, errors = np.log(areas.s2[known]) - digamma(half) + np.log(half), polygamma(1, half)
    basis, scale = np.linalg.qr(z)

    def regress(tau2: float) -> tuple[float, Floats, Floats]:
        """Minus twice the restricted log likelihood, the coefficients and their covariance."""
        weights = 1 / (tau2 + errors)
        covariance = np.linalg.inv((basis.T * weights) @ basis)
        delta = covariance @ (basis.T @ (weights * logs))
        loss = weights @ (logs - basis @ delta) ** 2 - np.log(weights).sum()
        back = np.linalg.inv(scale)
        return loss - np.linalg.slogdet(covariance)[1], back @ delta, back @ covariance @ back.T

    bounds = 0, 2 * logs.var() + 1
    tau2 = minimize_scalar(lambda each: regress(each)[0], bounds=bounds, method="bounded").x
    _, delta, covariance = regress(tau2)
    log_variance, own_weight = areas.z @ delta, np.zeros(len(known))
    own_weight[known] = tau2 / (tau2 + errors)
    log_variance[known] += own_weight[known] * (logs - log_variance[known])
    fit_variance = (areas.z @ covariance * areas.z).sum(axis=1)
    # The error of a shrunk estimate is (1 − γ)·τ² + (1 − γ)²·Var(zδ), for the own weight γ.
    uncertainty = (1 - own_weight) * tau2 + (1 - own_weight) ** 2 * fit_variance
    widening = 1 + _WIDE_SHARE * (_WIDE_RATIO**2 - 1)
    noise = AreaNoise(
        Rounding.of(areas.y, float(np.sqrt(np.median(areas.s2)))),
        # The variance's log-normal mean, as the scale of the mixture's narrow part.
        (log_variance + uncertainty / 2 - np.log(widening)) / 2,
        np.sqrt(uncertainty) / 2,
        _WIDE_SHARE,
        _WIDE_RATIO,
    )
    return noise, coefficient_table("log variance", terms, delta, covariance)
