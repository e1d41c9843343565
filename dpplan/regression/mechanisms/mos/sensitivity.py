"""χ, the maximum observed sensitivity: how far one row of a small subset can move its fit."""

import math

import numpy as np
from scipy.special import stdtr

from dpplan.population.base import Population
from dpplan.sampling.pool_sampler import PoolSampler
from dpplan.sampling.samples import SampleSpec, batches, sums_of_products
from dpplan.sampling.streams import Stream
from dpplan.support.progress import Progress, silent
from dpplan.support.types import Floats, Ints

SUBSETS = 10  # as on the server
_RIDGE = 1e-9
_LEADERS = 3  # rows tried for each term: in a subset's own fit, their order of pull can change
_BLOCK_VALUES = 1_000_000  # 8 MB an array
_MOST_ROWS_FOR_P_VALUES = 300
_RUNS_FOR_P_VALUES = 40  # the noise's scale varies little from run to run


def subset_size(n: int, fraction: float) -> int:
    return int(n * fraction / SUBSETS + 1e-9)


def noise_sd(sensitivity: Floats, terms: int, n: int, epsilon: float) -> Floats:
    """The server counts a regression as 12 + 4p statistics, and splits ε evenly over them."""
    statistics = 12 + 4 * terms
    return sensitivity * float(math.sqrt(2) * statistics / (epsilon * n))


def _largest_changes(sums: Floats, rows: Floats, size: int, whitening: Floats) -> Floats:
    """For each subset and term, from its sums and the rows that might go. NaN if missing."""
    terms = len(whitening) - 1
    to_own_units = whitening[:-1, :-1] / whitening[-1, -1]
    # A tiny ridge lets a subset with an empty category still estimate its other terms.
    inverse = np.linalg.inv(sums[:, :-1, :-1] + _RIDGE * size * np.eye(terms))
    unidentified = np.linalg.norm(_RIDGE * size * inverse @ to_own_units, axis=1)
    estimable = unidentified < 1e-4 * np.linalg.norm(to_own_units, axis=0)
    # Dropping a row moves the fit by M⁻¹·x·residual/(1 − leverage), by Sherman and Morrison.
    pull = inverse @ rows[:, :-1]
    residual = rows[:, -1] - (sums[:, None, -1, :-1] @ pull)[:, 0]
    slack = 1 - np.einsum("stk,stk->sk", pull, rows[:, :-1])
    # Dropping a category's only row leaves its term missing, and the others as they were.
    scale = np.divide(residual, slack, out=np.zeros_like(slack), where=slack > 1e-5)
    change = np.abs((to_own_units.T @ pull) * scale[:, None]).max(axis=2)
    return np.where(estimable, size * change, np.nan)


def _worst_subset(changes: Floats) -> Floats:
    """Each run's χ, from its subsets' changes."""
    return np.asarray(np.fmax.reduce(changes.reshape(-1, SUBSETS, changes.shape[-1]), axis=1))


def sensitivity_of_rows(rows: Floats, size: int, whitening: Floats) -> Floats:
    """χ from each run's first rows, which are as good as a random choice of them."""
    runs, width, _ = rows.shape
    if size < width:  # no subset has a row to spare
        return np.full((runs, width - 1), np.nan)
    subsets = rows[:, :, : SUBSETS * size].reshape(runs, width, SUBSETS, size).swapaxes(1, 2)
    changes = np.empty((runs, SUBSETS, width - 1))
    for some in batches(SUBSETS, _BLOCK_VALUES / (runs * width * size), silent):
        white = (whitening @ subsets[:, some]).reshape(-1, width, size)
        found = _largest_changes(sums_of_products(white), white, size, whitening)
        changes[:, some] = found.reshape(runs, -1, width - 1)
    return _worst_subset(changes)


def _bulk_by_pull(sampler: PoolSampler) -> list[tuple[Ints, Floats]]:
    """For each term, the bulk's rows in falling order of pull on it, with their running share."""
    population = sampler.population
    bulk = np.flatnonzero(~sampler.is_single)
    white = population.whitening @ population.pool[:, bulk]
    ranked = []
    for direction in population.whitening[:-1, :-1].T:
        order = bulk[np.argsort(-np.abs((direction @ white[:-1]) * white[-1]))]
        ranked.append((order, population.weights[order].cumsum()[:-1] / sampler.bulk_share))
    return ranked


def draw_sensitivity(
    population: Population, spec: SampleSpec, size: int, progress: Progress
) -> Floats:
    """χ for the fast engine. In a large subset only the rows of greatest pull are dropped."""
    rng, whitening = Stream.SUBSETS.generator(spec.seed), population.whitening
    found = []
    if size <= 40 * population.width:
        for runs in batches(spec.runs, 3e4 / (max(size, 1) * population.width), progress):
            rows, _ = population.draw(rng, runs.stop - runs.start, SUBSETS * size)
            found.append(sensitivity_of_rows(rows, size, whitening))
        return np.concatenate(found)
    sampler = PoolSampler(population, size, max_leverage=0.03)
    ranked = _bulk_by_pull(sampler) if sampler.bulk_share else []
    for runs in batches(spec.runs, sampler.batch_runs / SUBSETS * 2, progress):
        picks = sampler.pick(rng, slice(SUBSETS * runs.start, SUBSETS * runs.stop))
        candidates = [sampler.whiten_singles(picks, picks.single_rows(population.pool))]
        sums = sampler.bulk_sums(picks) + sums_of_products(candidates[0])
        for order, shares in ranked:
            spacings = rng.exponential(size=(len(sums), _LEADERS)).cumsum(axis=1)
            leaders = order[np.searchsorted(shares, spacings / (picks.bulk_count[:, None] + 1))]
            candidates.append(whitening @ population.pool[:, leaders].swapaxes(0, 1))
        changes = _largest_changes(sums, np.concatenate(candidates, axis=2), size, whitening)
        found.append(_worst_subset(changes))
    return np.concatenate(found)


def with_unseen_rows(
    observed: Floats, population: Population, spec: SampleSpec, size: int
) -> Floats:
    """χ, where the sampled rows may hold one from an unseen tail that pulls harder than any."""
    rows, shares = population.unseen(spec.n)
    if not (len(shares) and size):
        return observed
    leverage = ((population.whitening @ rows)[:-1] ** 2).sum(axis=0)
    # Adding a row to a subset moves its fit by pull/(size + leverage), by Sherman and Morrison.
    changes = np.abs(population.estimator.pulls(rows)) / (1 + leverage / size)
    # In falling order of change, the first row sampled comes after an exponential share of rows.
    first = Stream.UNSEEN.generator(spec.seed).exponential(1 / (SUBSETS * size), len(observed))
    largest = [
        np.r_[change[order], 0.0][np.searchsorted(shares[order].cumsum(), first)]
        for change, order in zip(changes, np.argsort(-changes), strict=True)
    ]
    return np.asarray(np.maximum(observed, np.transpose(largest)))


def _p_values(slopes: Floats, variances: Floats, freedom: int) -> Floats:
    return np.asarray(2 * stdtr(freedom, -np.abs(slopes) / np.sqrt(np.maximum(variances, 1e-300))))


def p_value_sensitivity(population: Population, spec: SampleSpec, size: int, term: int) -> Floats:
    """χ for one term's p-value, which the server treats as a statistic of its own."""
    terms = len(population.terms)
    drawn = min(size, _MOST_ROWS_FOR_P_VALUES + 10 * terms)
    if drawn < terms + 2:
        return np.full(_RUNS_FOR_P_VALUES, np.nan)
    rng, whitening = Stream.SUBSETS.generator(spec.seed), population.whitening
    direction, found = whitening[:-1, term] / whitening[-1, -1], []
    for _ in range(_RUNS_FOR_P_VALUES):
        rows = whitening @ population.draw(rng, SUBSETS, drawn)[0]
        sums = sums_of_products(rows)
        inverse = np.linalg.inv(sums[:, :-1, :-1] + _RIDGE * drawn * np.eye(terms))
        pull, fit = inverse @ rows[:, :-1], (inverse @ sums[:, :-1, -1:])[..., 0]
        residual = rows[:, -1] - np.einsum("st,stk->sk", fit, rows[:, :-1])
        slack = np.maximum(1 - np.einsum("stk,stk->sk", pull, rows[:, :-1]), 1e-9)
        slope = (fit @ direction - whitening[-1, term] / whitening[-1, -1])[:, None]
        squares, spread = (
            (residual**2).sum(axis=1)[:, None],
            (inverse @ direction @ direction)[:, None],
        )
        whole = _p_values(slope, spread * squares / (drawn - terms), drawn - terms)
        # The fit without each row in turn, by Sherman and Morrison's formula.
        lever = direction @ pull
        variance = (
            (spread + lever**2 / slack) * (squares - residual**2 / slack) / (drawn - terms - 1)
        )
        without = _p_values(slope - lever * residual / slack, variance, drawn - terms - 1)
        found.append(np.abs(without - whole).max())
    # One row moves a t statistic by about 1/√size.
    return np.asarray(np.multiply(found, math.sqrt(size * drawn)))
