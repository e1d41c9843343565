"""The count that an area's covariates predict, by a quasi-Poisson regression."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpplan.stewardship.variance.counts.noise import AreaNoise
from dpplan.stewardship.variance.fit import coefficient_table
from dpplan.support.types import Floats

_ROUNDS = 12  # of reweighting
_NOTABLE_SPREAD = 0.05  # of the log of the noise's scale
_MOST_LEVERAGE = 0.99  # an area alone in its category has 1, and would divide by 0


@dataclass(frozen=True, eq=False)
class ExpectedCounts:
    counts: Floats
    from_others: Floats  # as predicted without the area itself
    root_sd: Floats  # the standard error of the prediction's square root
    parameters: pd.DataFrame


def _regress(
    published: Floats, x: Floats, terms: tuple[str, ...], floor: float, *, logged: bool
) -> ExpectedCounts:
    """Reweighted least squares, for a variance in proportion to the expected count plus `floor`."""
    basis, scale = np.linalg.qr(x)
    limits = np.log([0.01, 2 * published.max() + 1])

    def counts_of(index: Floats) -> Floats:
        return np.exp(np.clip(index, *limits)) if logged else np.maximum(index, 0)

    counts = (published + published.mean()) / 2 + 0.01
    for done in range(_ROUNDS):
        slope = counts if logged else np.ones(len(counts))
        working = np.log(counts) + (published - counts) / counts if logged else published
        weights = slope**2 / (counts + floor)
        inverse = np.linalg.pinv((basis.T * weights) @ basis, hermitian=True)
        beta = inverse @ (basis.T @ (weights * working))
        index = basis @ beta
        # Half steps, since full ones can swing to and fro.
        counts = np.sqrt(counts * counts_of(index)) if done and logged else counts_of(index)

    influence = basis @ inverse * weights[:, None]
    leverage = np.minimum((influence * basis).sum(axis=1), _MOST_LEVERAGE)
    # An area's residual from a fit without it is e / (1 − h), for the leverage h.
    left_out = (working - index) / (1 - leverage)
    # The jackknife's covariance holds whatever the variances really are.
    covariance = (influence.T * left_out**2) @ influence
    error = np.sqrt(np.maximum((basis @ covariance * basis).sum(axis=1), 0))
    apart, back = index - leverage * left_out, np.linalg.inv(scale)
    root_sd = (np.sqrt(counts_of(apart + error)) - np.sqrt(counts_of(apart - error))) / 2
    part = "log mean" if logged else "mean"
    parameters = coefficient_table(part, terms, back @ beta, back @ covariance @ back.T)
    return ExpectedCounts(counts_of(index), counts_of(apart), root_sd, parameters)


def expected_counts(
    published: Floats, x: Floats, terms: tuple[str, ...], noise: AreaNoise
) -> ExpectedCounts:
    """Covariates may add up, as a survey's count does, or multiply, as log(population) does.

    The form that better predicts each area from the others is taken.
    """
    published, log_scale = np.maximum(published, 0), noise.log_scale
    floor = 1 + float(np.median(noise.mean_square(slice(None), published[:, None])))
    # Noisy areas tend to be large ones. Left unsaid, that would pull them towards the small ones.
    if np.std(log_scale - x @ np.linalg.lstsq(x, log_scale)[0]) > _NOTABLE_SPREAD:
        x, terms = np.column_stack([x, 2 * log_scale]), (*terms, "The area's log variance")
    added = _regress(published, x, terms, floor, logged=False)
    if x.shape[1] == 1:
        return added
    return min(
        (added, _regress(published, x, terms, floor, logged=True)),
        key=lambda fit: np.abs(np.sqrt(fit.from_others + 1) - np.sqrt(published + 1)).sum(),
    )
