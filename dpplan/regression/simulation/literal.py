"""The rows engine, for a model beyond OLS: each run's real rows, really fitted and released."""

import numpy as np

from dpplan.population.base import Population
from dpplan.regression.assessment.draws import Outcomes
from dpplan.regression.estimators.errors import StatedFit, error_sd_of, fit_rows
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.release import Release
from dpplan.regression.simulation.model_size import ModelSize
from dpplan.sampling.real_rows import real_samples
from dpplan.sampling.samples import SampleSpec
from dpplan.support.progress import Progress

# Lower than for OLS, since each value is copied a dozen times and takes up to ten times as long.
_MAX_VALUES_A_RUN, _MAX_VALUES = 10**7, 2 * 10**9


def most_literal_rows(runs: int, model: ModelSize) -> int:
    """The largest n. A joint test gives each row a value for every pair of restrictions."""
    return min(_MAX_VALUES_A_RUN, _MAX_VALUES // runs) // max(model.width, model.entries)


def literal_runs(
    population: Population, spec: SampleSpec, privacy: Mechanism, progress: Progress
) -> Outcomes:
    release = privacy.releaser(population, spec)
    refits = spec.group_errors and not population.structure.has_group_errors
    runs = [
        (
            fit_rows(population, each.rows),
            release(each.within, each.bounds),
            each.bounds.escaped,
            each.shift,
            error_sd_of(population, each.rows),
            fit_rows(population, each.rows, group_errors=True).entries if refits else None,
        )
        for each in real_samples(population, spec, progress)
    ]
    fits, releases, escaped, shifts, error_sds, by_group = zip(*runs, strict=True)
    stated = StatedFit(*map(np.concatenate, zip(*fits, strict=True)))
    others = np.concatenate(escaped), np.array(shifts), np.array(error_sds)
    group_entries = np.concatenate(by_group) if refits else None
    return Outcomes(stated, Release.joined(releases), *others, group_entries)
