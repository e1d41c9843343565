"""One release from given rows, by whichever of a mechanism's methods can make it."""

from copy import copy

import numpy as np

from dpplan.checking.rehearse.bounds import bounded
from dpplan.checking.rehearse.given import GivenRows
from dpplan.checking.rehearse.groups import with_lists_of
from dpplan.population.base import Population
from dpplan.population.rows import Rows
from dpplan.regression.estimators.errors import fit_sums
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.release import Release, SampledRuns
from dpplan.sampling.samples import Samples, SampleSpec, sums_of_products
from dpplan.sampling.streams import Stream
from dpplan.support.progress import silent
from dpplan.support.shuffling import shuffled
from dpplan.support.types import Floats


def _has_a_rehearser(privacy: Mechanism) -> bool:
    """One that it wrote for given rows. A `releaser` need not take plain OLS."""
    return type(privacy).rehearser is not Mechanism.rehearser


def _sums(population: Population, rows: Rows) -> Floats:
    return sums_of_products(population.whitening @ rows.columns)[None]


def release_of(
    given: GivenRows, privacy: Mechanism, population: Population, spec: SampleSpec
) -> Release:
    rows, bounds = bounded(given, population, spec)
    if _has_a_rehearser(privacy) or not population.structure.is_plain:
        listed = copy(population)
        listed.structure = with_lists_of(rows, population.structure)
        return privacy.rehearser(listed, spec)(rows, bounds)
    clipped = _sums(population, rows)
    raw = clipped if rows is given.unclipped else _sums(population, given.unclipped)
    readings = {}
    if (probe := privacy.probe) is not None:
        # A probe may count on the random order that drawn rows have.
        order = shuffled(len(rows), Stream.ROWS.generator(spec.seed))
        readings = probe.reader(population, spec)(np.take(rows.columns, order, 1)[None], bounds)
    samples, fit = Samples(raw, clipped, bounds), fit_sums(population, raw, len(rows))
    return privacy.release(
        SampledRuns(population, spec._replace(runs=1), samples, fit, readings), silent
    )
