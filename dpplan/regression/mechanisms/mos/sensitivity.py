"""χ, the maximum observed sensitivity: how far one row of a small subset can move its fit."""

import numpy as np

from dpplan.population.base import Population
from dpplan.population.rows import Rows
from dpplan.privacy.observed import SUBSETS, statistics_of_model, unit_noise
from dpplan.regression.mechanisms.mos.refitting import ROWS_REFITTED, refitted_changes
from dpplan.regression.mechanisms.mos.sampled_rows import SampledRows
from dpplan.sampling.pool_sampler import Picks, PoolSampler
from dpplan.sampling.samples import SampleSpec, batches, sums_of_products
from dpplan.sampling.streams import Stream
from dpplan.support.progress import Progress, silent
from dpplan.support.types import Bools, Floats, Ints

RIDGE = 1e-9
_LEADERS = 3  # rows tried for each term: in a subset's own fit, their order of pull can change
_BLOCK_VALUES = 1_000_000  # 8 MB an array
_SMALL_BLOCK_VALUES = 300_000
# Beyond this many rows for each column, a subset's fit is near enough to the population's for a
# model that isn't linear to be taken as its linearised self.
_MOST_REFITTED_A_COLUMN = 400
# Where fitting every run's subsets would take more multiplications than this, runs share them.
_MOST_WORK, _FEWEST_SUBSETS = 1e10, 150
_MOST_CUBED_WORK = 6e8  # likewise for large subsets, each of which costs about columns³


def noise_sd(sensitivity: Floats, population: Population, n: int, epsilon: float) -> Floats:
    is_linear = population.structure.method.family == "linear"
    statistics = statistics_of_model(population.estimands.coefficients, is_linear)
    return sensitivity * (unit_noise(statistics, epsilon) / n)


def estimable_terms(inverse: Floats, to_own_units: Floats, size: int) -> Bools:
    """For each subset and term, from the inverse of its sums with the ridge."""
    unidentified = np.linalg.norm(RIDGE * size * inverse @ to_own_units, axis=1)
    return np.asarray(unidentified < 1e-4 * np.linalg.norm(to_own_units, axis=0))


def _largest_changes(
    sums: Floats, rows: Floats, size: int, population: Population, summed: int | None = None
) -> Floats:
    """For each subset and term, from its sums and the rows that might go. NaN if missing.

    The sums may hold only the first `summed` rows. The rest then count for what they would add.
    """
    own = slice(population.structure.method.first, None)
    sums, rows, whitening = sums[:, own, own], rows[:, own], population.whitening[own, own]
    terms = len(whitening) - 1
    to_own_units = whitening[:-1, :-1] / whitening[-1, -1]
    # A tiny ridge lets a subset with an empty category still estimate its other terms.
    inverse = np.asarray(np.linalg.inv(sums[:, :-1, :-1] + RIDGE * size * np.eye(terms)))
    # Dropping a row moves the fit by M⁻¹·x·residual/(1 − leverage), by Sherman and Morrison.
    pull = inverse @ rows[:, :-1]
    residual = rows[:, -1] - (sums[:, None, -1, :-1] @ pull)[:, 0]
    slack = 1 - np.einsum("stk,stk->sk", pull, rows[:, :-1])
    if summed is not None:
        slack[:, summed:] = 2 - slack[:, summed:]  # adding one divides by 1 + leverage instead
    # Dropping a category's only row leaves its term missing, and the others as they were.
    scale = np.divide(residual, slack, out=np.zeros_like(slack), where=slack > 1e-5)
    change = np.abs((to_own_units.T @ pull) * scale[:, None]).max(axis=2)
    return np.where(estimable_terms(inverse, to_own_units, size), size * change, np.nan)


def _worst_subset(changes: Floats) -> Floats:
    """Each run's χ, from its subsets' changes."""
    return np.asarray(np.fmax.reduce(changes.reshape(-1, SUBSETS, changes.shape[-1]), axis=1))


def _changes_in(subsets: Floats, population: Population) -> Floats:
    """`subsets` are working rows, as (..., width, size)."""
    white = (population.whitening @ subsets).reshape(-1, *subsets.shape[-2:])
    return _largest_changes(sums_of_products(white), white, subsets.shape[-1], population)


def sensitivity_of_rows(rows: Floats, size: int, population: Population) -> Floats:
    """χ from each run's first working rows, which are as good as a random choice of them."""
    (runs, width, _), terms = rows.shape, population.estimands.coefficients
    if size < width:  # no subset has a row to spare
        return np.full((runs, terms), np.nan)
    subsets = rows[:, :, : SUBSETS * size].reshape(runs, width, SUBSETS, size).swapaxes(1, 2)
    changes = np.empty((runs, SUBSETS, terms))
    for some in batches(SUBSETS, _BLOCK_VALUES / (runs * width * size), silent):
        changes[:, some] = _changes_in(subsets[:, some], population).reshape(runs, -1, terms)
    return _worst_subset(changes)


def _changes_of_real_rows(
    population: Population, rows: Rows, subsets: Ints, rng: np.random.Generator
) -> Floats:
    method = population.structure.method
    if subsets.shape[1] < population.width:
        return np.full((len(subsets), population.estimands.coefficients), np.nan)
    if method.family != "linear":
        return refitted_changes(population, rows, subsets, rng)
    working = population.estimator.working_rows(rows.take(subsets.ravel()), method)
    return _changes_in(working.reshape(-1, *subsets.shape).swapaxes(0, 1), population)


def choose_subsets(rows: int, size: int, rng: np.random.Generator) -> Ints:
    return rng.choice(rows, (SUBSETS, min(size, rows // SUBSETS)), replace=False)


def sensitivity_of_real_rows(
    population: Population, rows: Rows, subsets: Ints, rng: np.random.Generator
) -> Floats:
    """One run's χ."""
    return _worst_subset(_changes_of_real_rows(population, rows, subsets, rng))


def _shared_out(changes: Floats, runs: int, rng: np.random.Generator) -> Floats:
    """Each run's χ, from the changes in fewer subsets than the runs need."""
    return _worst_subset(changes[rng.permutation(SUBSETS * runs) % len(changes)])


def _from_shared_subsets(
    population: Population,
    runs: int,
    count: int,
    size: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Floats:
    """Each run takes its subsets from the same `count`."""
    found = []
    for some in batches(count, _BLOCK_VALUES / (max(size, 1) * population.width), progress):
        shape = some.stop - some.start, size
        if population.structure.method.family == "linear":
            found.append(_changes_in(population.draw(rng, *shape)[0], population))
        else:
            subsets = rng.integers(len(population.rows), size=shape)
            found.append(_changes_of_real_rows(population, population.rows, subsets, rng))
    return _shared_out(np.concatenate(found), runs, rng)


def _bulk_by_pull(sampler: PoolSampler) -> list[tuple[Ints, Floats]]:
    """For each term, the bulk's rows in falling order of pull on it, with their running share."""
    population = sampler.population
    bulk = np.flatnonzero(~sampler.is_single)
    white = population.whitening @ population.pool[:, bulk]
    ranked = []
    for direction in population.whitening[:-1, population.estimator.columns].T:
        order = bulk[np.argsort(-np.abs((direction @ white[:-1]) * white[-1]))]
        ranked.append((order, population.weights[order].cumsum()[:-1] / sampler.bulk_share))
    return ranked


def _changes_of_picks(sampler: PoolSampler, picks: Picks, leaders: list[Ints]) -> Floats:
    """The rows that might go from each subset are its single ones, and its bulk's `leaders`."""
    population, singles = sampler.population, picks.single.shape[1]
    candidates, bulk, found = np.hstack([picks.single, *leaders]), sampler.bulk_sums(picks), []
    for some in batches(len(bulk), _BLOCK_VALUES / (candidates[0].size * population.width), silent):
        rows = population.whitening @ population.pool.take(candidates[some], axis=1).swapaxes(0, 1)
        rows[..., :singles] *= picks.is_drawn[some, None]
        sums = bulk[some] + sums_of_products(rows[..., :singles])
        found.append(_largest_changes(sums, rows, sampler.n, population, singles))
    return np.concatenate(found)


def draw_sensitivity(
    population: Population, spec: SampleSpec, size: int, progress: Progress
) -> Floats:
    """χ for the fast engine. In a large subset only the rows of greatest pull are dropped."""
    rng = Stream.SUBSETS.generator(spec.seed)
    found, width = [], population.width
    is_linear = population.structure.method.family == "linear"
    is_small = size <= width * (40 if is_linear else _MOST_REFITTED_A_COLUMN)
    # A refit takes about five steps, and each evaluates the model at a cost of 200 or so a row.
    work = size * (width**2 if is_linear else 5 * (1 + ROWS_REFITTED) * (width**2 + 200))
    count = int(np.clip(_MOST_WORK / max(work, 1), _FEWEST_SUBSETS, SUBSETS * spec.runs))
    if is_small and count < SUBSETS * spec.runs and size >= width:
        return _from_shared_subsets(population, spec.runs, count, size, rng, progress)
    sampled = SampledRows.of(population, spec, size, rng)
    if is_small and sampled is not None:
        for some in batches(SUBSETS * spec.runs, _SMALL_BLOCK_VALUES / (size * width), progress):
            subsets = sampled.subsets(some.stop - some.start)
            found.append(_changes_of_real_rows(population, population.rows, subsets, rng))
        return _worst_subset(np.concatenate(found))
    if is_small and not is_linear:
        return _from_shared_subsets(population, spec.runs, count, size, rng, progress)
    if is_small:
        for runs in batches(
            spec.runs, _SMALL_BLOCK_VALUES / (SUBSETS * max(size, 1) * width), progress
        ):
            rows, _ = population.draw(rng, runs.stop - runs.start, SUBSETS * size)
            found.append(sensitivity_of_rows(rows, size, population))
        return np.concatenate(found)
    sampler = PoolSampler(population, size)
    ranked = _bulk_by_pull(sampler) if sampler.bulk_share else []
    drawn = int(np.clip(_MOST_CUBED_WORK / width**3, _FEWEST_SUBSETS, SUBSETS * spec.runs))
    for runs in batches(drawn // SUBSETS, sampler.batch_runs / SUBSETS * 2, progress):
        picks = sampler.pick(rng, slice(SUBSETS * runs.start, SUBSETS * runs.stop))
        if sampled is not None and drawn == SUBSETS * spec.runs:
            picks = sampled.put_into(picks)
        leaders = []
        for order, shares in ranked:
            spacings = rng.exponential(size=(len(picks.single), _LEADERS)).cumsum(axis=1)
            places = np.searchsorted(shares, spacings / (picks.bulk_count[:, None] + 1))
            leaders.append(order[places])
        found.append(_changes_of_picks(sampler, picks, leaders))
    if drawn < SUBSETS * spec.runs:
        return _shared_out(np.concatenate(found), spec.runs, rng)
    return _worst_subset(np.concatenate(found))


def with_unseen_rows(
    observed: Floats, population: Population, spec: SampleSpec, size: int
) -> Floats:
    """χ, where the sampled rows may hold one from an unseen tail that pulls harder than any."""
    rows, shares = population.unseen_pool(spec.n)
    if not (len(shares) and size):
        return observed
    leverage = ((population.whitening @ rows)[population.estimator.columns] ** 2).sum(axis=0)
    # Adding a row to a subset moves its fit by pull/(size + leverage), by Sherman and Morrison.
    changes = np.abs(population.estimator.pulls(rows)) / (1 + leverage / size)
    # In falling order of change, the first row sampled comes after an exponential share of rows.
    first = Stream.UNSEEN.generator(spec.seed).exponential(1 / (SUBSETS * size), len(observed))
    largest = [
        np.r_[change[order], 0.0][np.searchsorted(shares[order].cumsum(), first)]
        for change, order in zip(changes, np.argsort(-changes), strict=True)
    ]
    return np.asarray(np.maximum(observed, np.transpose(largest)))
