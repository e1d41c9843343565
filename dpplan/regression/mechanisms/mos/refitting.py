"""χ for logit, probit and Poisson. A small subset is far from linear, so it is really fitted."""

import numpy as np

from dpplan.population.base import Population
from dpplan.population.rows import Rows
from dpplan.regression.estimators.generalised import Generalised
from dpplan.sampling.samples import batches
from dpplan.support.progress import silent
from dpplan.support.types import Floats, Ints

# Without any other row, one Newton step finds the fit. Without these it may even cease to exist.
ROWS_REFITTED = 4
_BLOCK_VALUES = 1_000_000  # 8 MB an array
_RIDGE = 1e-9


def _changes(
    kind: Generalised, x: Floats, y: Floats, weights: Floats, start: Floats, to_own_units: Floats
) -> Floats:
    samples, terms, size = x.shape
    own = kind.maximise(x, y, weights, start).coefficients
    residual, curvature = kind.derivatives(y, (own[:, None] @ x)[:, 0])
    ridge = _RIDGE * size * np.eye(terms)
    # A term is missing if no row tells of it, and not if its rows merely have extreme fits.
    blind = np.linalg.solve(x @ x.swapaxes(1, 2) + ridge, ridge @ to_own_units.T)
    estimable = np.linalg.norm(blind, axis=1) < 1e-4 * np.linalg.norm(to_own_units, axis=1)
    pull = np.linalg.solve((x * (weights * curvature)[:, None]) @ x.swapaxes(1, 2) + ridge, x)
    slack = 1 - weights * curvature * np.einsum("stk,stk->sk", pull, x)
    scale = np.divide(weights * residual, slack, out=np.zeros_like(slack), where=slack > 1e-5)
    changes = np.abs((to_own_units @ pull) * scale[:, None])
    sways = (changes / np.linalg.norm(to_own_units, axis=1)[:, None]).max(axis=1)
    every = np.arange(samples)
    for row in np.argsort(-sways, axis=1)[:, :ROWS_REFITTED].T:
        without = weights.copy()
        without[every, row] = 0
        refitted = kind.maximise(x, y, without, own).coefficients
        changes[every, :, row] = np.abs((refitted - own) @ to_own_units.T)
    return np.where(estimable, size * changes.max(axis=2), np.nan)


def refitted_changes(
    population: Population, rows: Rows, subsets: Ints, rng: np.random.Generator
) -> Floats:
    """For each subset of the rows and each term: its size times the most that one row moves it."""
    estimator = population.estimator
    assert isinstance(estimator, Generalised)
    whitening = population.whitening[estimator.columns, estimator.columns]
    start = np.asarray(np.linalg.solve(whitening.T, population.true_coefficients))
    weights, found = rows.weights_or_ones, []
    # An assumed effect moves outcomes off 0 and 1. A few such rows can have no maximum at all.
    is_binary = population.structure.method.family in ("logit", "probit")
    redraws = is_binary and not np.isin(rows.columns[-1], (0, 1)).all()
    for some in batches(len(subsets), _BLOCK_VALUES / (subsets.shape[1] * len(whitening)), silent):
        picks = subsets[some]
        x = whitening @ rows.columns[estimator.columns].take(picks, axis=1).swapaxes(0, 1)
        y = rows.columns[-1][picks]
        if redraws:
            y = 1.0 * (rng.random(y.shape) < estimator.mean(start @ x))
        found.append(_changes(estimator, x, y, weights[picks], start, whitening.T))
    return np.concatenate(found)
