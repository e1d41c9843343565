"""The rows engine, for a model beyond OLS: each run's real rows, really fitted and released."""

import numpy as np

from dpplan.population.base import Population
from dpplan.regression.assessment.draws import Outcomes
from dpplan.regression.estimators.errors import StatedFit, fit_rows
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.release import Release
from dpplan.sampling.real_rows import real_samples
from dpplan.sampling.samples import SampleSpec
from dpplan.support.progress import Progress


def literal_runs(
    population: Population, spec: SampleSpec, privacy: Mechanism, progress: Progress
) -> Outcomes:
    release = privacy.releaser(population, spec)
    runs = [
        (
            fit_rows(population, each.rows),
            release(each.within, each.bounds),
            each.bounds.escaped,
            each.shift,
        )
        for each in real_samples(population, spec, progress)
    ]
    fits, releases, escaped, shifts = zip(*runs, strict=True)
    stated = StatedFit(*map(np.concatenate, zip(*fits, strict=True)))
    return Outcomes(stated, Release.joined(releases), np.concatenate(escaped), np.array(shifts))
