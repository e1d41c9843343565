"""Each run's estimands and their covariance, as the stated command would print them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population
from dpplan.population.covariance import stated_covariance
from dpplan.population.estimator import Fit
from dpplan.population.freedom import Freedom
from dpplan.population.leverage import POWERS
from dpplan.population.rows import Rows
from dpplan.regression.estimators.robust_errors import RobustErrors
from dpplan.sampling.samples import Samples, batches
from dpplan.support.progress import silent
from dpplan.support.types import Floats

_BATCH_VALUES = 1_000_000  # 8 MB an array


class StatedFit(NamedTuple):
    """One row a run. population/estimands.py says how the columns are laid out."""

    values: Floats
    entries: Floats


def fit_sums(population: Population, sums: Floats, n: int) -> Fit:
    """With the degrees of freedom that the command would use."""
    freedom = population.freedom(n)
    rows = n if population.structure.is_plain else freedom.of_residuals + freedom.terms
    some = batches(len(sums), _BATCH_VALUES / population.width**2, silent)
    fits = [vars(population.estimator.fit(sums[runs], rows)).values() for runs in some]
    return Fit(*map(np.concatenate, zip(*fits, strict=True)))


def classical_entries(population: Population, fit: Fit, sums: Floats) -> Floats:
    """`fit` is read from these sums."""
    estimands = population.estimands
    if estimands.count == estimands.coefficients:
        return fit.se**2
    response = estimands.at(fit.estimate).carry(fit.response)
    spread = estimands.entries(response @ sums[:, :-1, :-1], response)
    return np.asarray(fit.error_variance[:, None] * spread)


def stated_fit(
    population: Population, samples: Samples, fit: Fit, n: int, group_errors: bool = False
) -> StatedFit:
    """With `group_errors`, those take the place of the stated ones."""
    structure, squares, robust = population.structure, samples.squares, None
    if by_group := group_errors and not structure.has_group_errors:
        structure, squares = structure.with_group_errors(), samples.group_squares
    freedom = structure.freedom(n, population.estimands.coefficients)
    power = 2 * POWERS.get(structure.method.correction, 0)
    # The correction holds the mean effect of leverage, so only each one's excess is added.
    cells = structure.groups_in(n) if structure.has_large_clusters else freedom.clusters
    correction = freedom.correction * (1 - 1 / cells) ** power
    if squares is not None:
        robust = RobustErrors(population, n, squares, population.pool, by_group)
    parts, size = [], _BATCH_VALUES / (population.width * population.estimands.count)
    for runs in batches(len(samples.raw), size, silent):
        own, sums = fit.of(runs), samples.raw[runs]
        if robust is None:
            entries = classical_entries(population, own, sums)
        else:
            entries = correction * robust.entries(runs, own, sums, power)
        parts.append((population.estimands.at(own.estimate).values, entries))
    return StatedFit(*map(np.concatenate, zip(*parts, strict=True)))


def error_sd_of(population: Population, rows: Rows) -> float:
    """Of one run's residuals. NaN for a model that has no prediction interval."""
    if population.residual_sizes is None:
        return np.nan
    white = population.whitening @ rows.columns
    return float(fit_sums(population, (white @ white.T)[None], len(rows)).error_sd[0])


def fit_rows(
    population: Population, rows: Rows, is_classical: bool = False, group_errors: bool = False
) -> StatedFit:
    """The literal fit on one run's rows. NaN if they have none, as with an empty category."""
    estimands, kind = population.estimands, type(population.estimator)
    method = population.structure.method
    if is_classical:
        method = replace(method, errors="classical")
    if group_errors and not population.structure.has_group_errors:
        method = population.structure.with_group_errors().method
        rows = replace(rows, clusters=rows.groups)
    nothing = StatedFit(*(np.full((1, k), np.nan) for k in (estimands.count, len(estimands.first))))
    try:
        with np.errstate(all="ignore"):
            working = kind.working_rows(rows, method)
    except (np.linalg.LinAlgError, ValueError):
        return nothing
    white = population.whitening @ working
    if np.isnan(population.estimator.fit((white @ white.T)[None], len(rows)).estimate).any():
        return nothing
    fitted = kind.of_pool(working, method)
    covariance = stated_covariance(fitted, rows, Freedom.of(rows, method, estimands.coefficients))
    linearised = estimands.at(fitted.coefficients[None])
    gradients = linearised.carry(np.eye(len(covariance))[None])
    return StatedFit(linearised.values, estimands.entries(gradients @ covariance, gradients))
