"""The server's releases in order: the levels' means, the sums, and the robust errors.

`from_rows` is the definition. `from_sums` gives the same distribution without the rows.
"""

import numpy as np

from dpplan.population.base import Population
from dpplan.population.estimator import Fit
from dpplan.population.rows import Rows
from dpplan.regression.estimators.errors import rescaled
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


def _of_blurred_means(
    population: Population, fit: Fit, sums: Floats, blur: Floats, rows: int
) -> Floats:
    """What errors e¹ and e² in the levels' means add to the sums of squared pulls.

    A row's pull is the mean of (x − e¹)·(r − e²) and (x − e²)·(r − e¹). Its square gains
    (x²·Var r + r²·Var x + Var x·Var r)/2, where Var is that of the errors, and `blur` its mean.
    """
    estimands, weights = population.estimands, fit.residual_weights
    response = estimands.at(fit.estimate).carry(fit.response)
    x, of_x = (estimands.entries(response @ each[..., :-1, :-1], response) for each in (sums, blur))
    r, of_r = (((weights[:, None] @ each)[:, 0] * weights).sum(axis=1) for each in (sums, blur))
    return np.asarray((x * of_r[:, None] + of_x * (r + rows * of_r)[:, None]) / 2)


def from_sums(server: SumsServer, runs: SampledRuns, progress: Progress) -> Release:
    population, samples, budget = runs.population, runs.samples, server.budget
    count, squares = len(samples.clipped), samples.clipped_squares
    if budget.levels is not None and budget.units is not None:
        drawn, first, second = levels.chain_pairs(budget.levels, count)
        chains = budget.levels.run(budget.expected.totals, drawn, server.rng)
        excess = budget.expected.excess(chains.effects, first, second)
        to_white = (population.whitening * budget.units)[:, 1:]
        blur = to_white @ budget.expected.blur(chains.effects) @ to_white.T
    if budget.errors is not None and squares is not None:
        pool = typical_limits(population, runs.spec, samples.bounds).pool
        squares, tilts = squares * budget.errors.kept_by_clipping(pool), population.tilts_of(pool)
    parts = []
    size = _BATCH_VALUES / (population.estimands.count * len(budget.queries))
    for some in batches(count, max(size, 50), progress):
        sums, robust, spreads = samples.clipped[some], None, None
        if budget.levels is not None:
            sums = sums + to_white @ excess[some] @ to_white.T
            spreads = chains.spreads(first[some], second[some])
        solved = server.solve(sums, samples.bounds.lower[some], samples.bounds.upper[some])
        if budget.errors is not None and squares is not None:
            exact = rescaled(population, solved.fit, samples.clipped[some], squares[some], tilts)
            if budget.levels is not None:
                clipped = samples.clipped[some]
                exact += _of_blurred_means(population, solved.fit, clipped, blur, runs.spec.n)
            entries, doubt = budget.errors.of_entries(exact, server.rng)
            robust = server.correction * entries, doubt
        parts.append(server.answer(solved, robust, spreads))
    return Release.joined(parts)
