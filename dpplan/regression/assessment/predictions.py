"""How often a prediction interval, the fitted value ± t·σ̂·√(1 + terms/n), holds a new outcome."""

import numpy as np
from scipy.special import stdtrit

from dpplan.population.base import Population
from dpplan.support.types import Floats


def prediction_coverage(
    population: Population, n: int, estimates: Floats, error_sd: Floats | None, confidence: float
) -> Floats:
    """Each run's, over the population's rows. NaN where there is no such interval."""
    if error_sd is None or population.residual_sizes is None:
        return np.full(len(estimates), np.nan)
    estimator, terms = population.estimator, population.estimands.coefficients
    # In units of the population's own residual SD, which is what whitening divides by.
    to_white = np.linalg.inv(estimator.inverse_hessian[:, estimator.columns])
    errors = to_white @ np.nan_to_num(estimates[:, :terms] - estimator.coefficients).T
    reach = stdtrit(n - terms, 0.5 + confidence / 2) * np.sqrt(1 + terms / n) * error_sd
    # The fit's own error is taken to stretch the residuals by the variance that it adds.
    reach *= population.whitening[-1, -1] / np.sqrt(1 + (errors**2).sum(axis=0))
    return np.where(np.isnan(reach), np.nan, population.residual_sizes.share_through(reach))
