"""The server's releases in order: the levels' means, the sums, and the robust errors.

`from_rows` is the definition. `from_sums` gives the same distribution without the rows.
"""

import numpy as np

from dpplan.population.base import Population
from dpplan.population.estimator import Fit
from dpplan.population.rows import Rows
from dpplan.regression.estimators.robust_errors import RobustErrors
from dpplan.regression.mechanisms.noisy_sums.blur import Blur
from dpplan.regression.mechanisms.noisy_sums.server import SumsServer
from dpplan.regression.mechanisms.parts import levels
from dpplan.regression.mechanisms.release import Release, SampledRuns
from dpplan.sampling.fast_engine import typical_limits
from dpplan.sampling.samples import SampleBounds, batches
from dpplan.support.progress import Progress
from dpplan.support.types import Floats

_BATCH_VALUES = 1_000_000  # 8 MB an array


def working_pair(
    server: SumsServer, population: Population, rows: Rows, effects: list[Floats]
) -> list[Floats]:
    """Whitened working rows, by each of two chains of `effects`. With none, they are the same."""
    method, budget = population.structure.method, server.budget
    if not effects:
        return [population.whitening @ population.estimator.working_rows(rows, method)] * 2
    assert budget.units is not None
    boxed, to_white = budget.in_unit_box(rows), (population.whitening * budget.units)[:, 1:]
    roots = np.sqrt(rows.weights_or_ones)
    return [to_white @ (levels.residuals(boxed, effects, k) * roots) for k in range(levels.CHAINS)]


def pulls_at(population: Population, fit: Fit, first: Floats, second: Floats) -> Floats:
    """Each row's pull on each estimand, at one run's released fit."""
    response = population.estimands.at(fit.estimate).carry(fit.response)[0]
    residuals = fit.residual_weights[0] @ first, fit.residual_weights[0] @ second
    return np.asarray(response @ (first[:-1] * residuals[1] + second[:-1] * residuals[0]) / 2)


def from_rows(
    server: SumsServer, population: Population, rows: Rows, bounds: SampleBounds
) -> Release:
    """One release from these rows, which lie within the bounds."""
    budget, spreads = server.budget, None
    effects: list[Floats] = []
    if budget.levels is not None:
        totals = levels.totals_of_rows(budget.in_unit_box(rows))
        chains = budget.levels.run(totals, levels.CHAINS, server.rng)
        effects, spreads = chains.effects, chains.spreads([0], [1])
    first, second = working_pair(server, population, rows, effects)
    sums = first @ second.T
    solved = server.solve((sums + sums.T)[None] / 2, bounds.lower, bounds.upper)
    if budget.errors is None:
        return server.answer(solved, None, spreads)
    pulls = pulls_at(population, solved.fit, first, second)
    entries, doubt = budget.errors.of_rows(rows, pulls, server.rng)
    return server.answer(solved, (server.correction * entries, doubt), spreads)


def from_sums(server: SumsServer, runs: SampledRuns, progress: Progress) -> Release:
    population, samples, budget = runs.population, runs.samples, server.budget
    count, squares = len(samples.clipped), samples.clipped_squares
    if budget.levels is not None and budget.units is not None:
        drawn, first, second = levels.chain_pairs(budget.levels, count)
        chains = budget.levels.run(budget.expected.totals, drawn, server.rng)
        excess = budget.expected.excess(chains.effects, first, second)
        to_white = (population.whitening * budget.units)[:, 1:]
    if budget.errors is not None and squares is not None:
        limits, n = typical_limits(population, runs.spec, samples.bounds), runs.spec.n
        errors = RobustErrors(population, n, squares, limits.pool)
        if budget.levels is not None:
            covariance = to_white @ budget.expected.blur(chains.effects) @ to_white.T
            blur = Blur(population, n, budget.levels, limits, covariance)
    parts = []
    size = _BATCH_VALUES / (population.estimands.count * len(budget.queries))
    for some in batches(count, max(size, 50), progress):
        sums, robust, spreads = samples.clipped[some], None, None
        if budget.levels is not None:
            sums = sums + to_white @ excess[some] @ to_white.T
            spreads = chains.spreads(first[some], second[some])
        solved = server.solve(sums, samples.bounds.lower[some], samples.bounds.upper[some])
        if budget.errors is not None and squares is not None:
            shrinking = budget.errors.shrinking_of
            exact = errors.entries(some, solved.fit, samples.clipped[some], shrinking=shrinking)
            if budget.levels is not None:
                exact += blur.added_at(solved.fit)
            entries, doubt = budget.errors.of_entries(exact, server.rng)
            robust = server.correction * entries, doubt
        parts.append(server.answer(solved, robust, spreads))
    return Release.joined(parts)
