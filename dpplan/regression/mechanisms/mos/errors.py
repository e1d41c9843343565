"""χ for each standard error and p-value, which the server treats as statistics of their own."""

import math

import numpy as np
from scipy.special import stdtr

from dpplan.population.base import Population
from dpplan.population.rows import Rows
from dpplan.privacy.observed import SUBSETS
from dpplan.regression.mechanisms.mos.sensitivity import RIDGE, estimable_terms, sensitivity_of_rows
from dpplan.sampling.samples import SampleSpec, sums_of_products
from dpplan.sampling.streams import Stream
from dpplan.support.types import Floats, Ints

_MOST_ROWS = 300  # of a subset that are drawn, besides ten for each term
_MOST_HELD = 3  # times as many rows are drawn for the estimate's χ, which orders them
_RUNS_DRAWN = 40  # the noise's scale varies little from run to run


def _p_values(slopes: Floats, errors: Floats, freedom: int) -> Floats:
    return np.asarray(2 * stdtr(freedom, -np.abs(slopes) / np.maximum(errors, 1e-150)))


def _of_subsets(population: Population, subsets: Floats, size: int) -> Floats:
    """One run's two rows of χ, from working rows as (subsets, width, rows).

    With fewer rows than `size`, the changes are scaled to a subset of that size.
    """
    method, terms, drawn = (
        population.structure.method,
        population.estimands.coefficients,
        subsets.shape[-1],
    )
    if drawn < terms + 2:
        return np.full((2, terms), np.nan)
    whitening = population.whitening[method.first :, method.first :]
    rows, to_own_units = (
        whitening @ subsets[:, method.first :],
        whitening[:-1, :-1] / whitening[-1, -1],
    )
    sums = sums_of_products(rows)
    inverse = np.linalg.inv(sums[:, :-1, :-1] + RIDGE * drawn * np.eye(terms))
    pull, fit = inverse @ rows[:, :-1], (inverse @ sums[:, :-1, -1:])[..., 0]
    residual = (rows[:, -1] - np.einsum("st,stk->sk", fit, rows[:, :-1]))[:, None]
    slack = 1 - np.einsum("stk,stk->sk", pull, rows[:, :-1])[:, None]
    # Dropping a category's only row leaves its term missing, and the others as they were.
    weight = np.divide(1, slack, out=np.zeros_like(slack), where=slack > 1e-5)
    lever, spread = (
        to_own_units.T @ pull,
        np.einsum("tj,stj->sj", to_own_units, inverse @ to_own_units),
    )
    # The fit without each row in turn, by Sherman and Morrison's formula.
    whole, without = spread[..., None], spread[..., None] + lever**2 * weight
    freedom = drawn - terms
    if method.family == "linear":
        squares = (residual**2).sum(axis=2, keepdims=True)
        whole = whole * squares / freedom
        without = without * np.maximum(squares - residual**2 * weight, 0) / (freedom - 1)
    errors, errors_without = np.sqrt(whole), np.sqrt(without)
    # A larger subset has the same t as these rows would have with a larger effect.
    larger = (math.sqrt(size / drawn) - 1) * population.estimator.coefficients
    slopes = (fit @ to_own_units - whitening[-1, :-1] / whitening[-1, -1] + larger)[..., None]
    p_values = _p_values(slopes, errors, freedom)
    p_without = _p_values(slopes - lever * residual * weight, errors_without, freedom - 1)
    # One row moves a t statistic by about 1/√size, and a standard error by about 1/size of itself.
    changes = np.stack(
        [
            np.abs(errors_without - errors).max(axis=2) * drawn * math.sqrt(drawn / size),
            np.abs(p_without - p_values).max(axis=2) * math.sqrt(size * drawn),
        ]
    )
    known = estimable_terms(inverse, to_own_units, drawn)
    return np.asarray(np.fmax.reduce(np.where(known, changes, np.nan), axis=1))


def _rows_drawn(population: Population, size: int) -> int:
    return min(size, _MOST_ROWS + 10 * population.estimands.coefficients)


def draw_error_sensitivity(
    population: Population, spec: SampleSpec, size: int, of_estimates: Floats
) -> Floats:
    """As (runs, 2, terms): χ of the standard errors, and of the p-values. Runs share theirs.

    A row that sways an estimate sways its error too. So the runs take them in the order of
    `of_estimates`, their own χ.
    """
    rng, drawn = Stream.ERROR_SUBSETS.generator(spec.seed), max(_rows_drawn(population, size), 1)
    held, found, orders = max(min(size, _MOST_HELD * drawn), 1), [], []
    for _ in range(min(_RUNS_DRAWN, spec.runs)):
        subsets = population.draw(rng, SUBSETS, held)[0]
        found.append(_of_subsets(population, subsets[..., :drawn], size))
        orders.append(sensitivity_of_rows(np.hstack(list(subsets))[None], held, population)[0])
    shared, dealt = np.array(found), np.full((spec.runs, *found[0].shape), np.nan)
    for term, own in enumerate(np.transpose(orders)):
        # A term's χ is needed only in runs whose subsets hold it, so it is taken from such subsets.
        known = np.flatnonzero(np.isfinite(shared[:, 0, term]))
        runs = np.argsort(of_estimates[:, term])[: np.isfinite(of_estimates[:, term]).sum()]
        if len(known) and len(runs):
            places = ((np.arange(len(runs)) + 0.5) * len(known) / len(runs)).astype(int)
            dealt[runs, :, term] = shared[known[np.argsort(own[known])][places], :, term]
    return dealt


def error_sensitivity_of_rows(population: Population, rows: Rows, subsets: Ints) -> Floats:
    """Likewise for one run, from the subsets of its own rows."""
    size = subsets.shape[1]
    drawn = _rows_drawn(population, size)
    if drawn < population.width:
        return np.full((1, 2, population.estimands.coefficients), np.nan)
    chosen, estimator = rows.take(subsets[:, :drawn].ravel()), population.estimator
    working = estimator.working_rows(chosen, population.structure.method, estimator.coefficients)
    return _of_subsets(population, working.reshape(-1, SUBSETS, drawn).swapaxes(0, 1), size)[None]


def error_sensitivity_of_samples(population: Population, rows: Floats, size: int) -> Floats:
    """Likewise from each run's first working rows, as (runs, width, rows)."""
    drawn, width = _rows_drawn(population, size), rows.shape[1]
    subsets = rows[..., : SUBSETS * drawn].reshape(len(rows), width, SUBSETS, drawn).swapaxes(1, 2)
    return np.array([_of_subsets(population, each, size) for each in subsets])


def with_rare_terms(of_errors: Floats, of_estimates: Floats, size: int) -> Floats:
    """The server finds all three χ in the same subsets, so a term has all of them or none.

    One that is missing only from the rows drawn here rests on a row or two of a subset. Dropping
    one then moves its error by about half as much as its estimate, and its p-value by about a half.
    """
    rough = np.stack([of_estimates / 2, np.full_like(of_estimates, size / 2)], axis=1)
    return np.where(np.isnan(of_errors), rough, of_errors)
