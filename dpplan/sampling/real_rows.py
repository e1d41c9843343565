"""Each run's real rows, for a model whose release needs more of them than their products."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population
from dpplan.population.cluster_effects import about_the_fit
from dpplan.population.rows import Rows
from dpplan.sampling.rows_engine import bounds_of
from dpplan.sampling.samples import SampleBounds, SampleSpec
from dpplan.sampling.streams import Stream
from dpplan.support.progress import Progress
from dpplan.support.types import Floats


class RealSample(NamedTuple):
    rows: Rows
    within: Rows  # the bounds
    bounds: SampleBounds
    shift: Floats  # in the coefficients, by large clusters' own effects


def real_samples(
    population: Population, spec: SampleSpec, progress: Progress
) -> Iterator[RealSample]:
    rng, bounds_rng, cluster_rng = (
        stream.generator(spec.seed) for stream in (Stream.ROWS, Stream.BOUNDS, Stream.CLUSTERS)
    )
    limits, effects = spec.public_limits(population), population.cluster_effects
    for run in range(spec.runs):
        progress(run / spec.runs)
        rows, within = population.sample(rng, spec.n, limits)
        columns = within.columns.copy()[None]
        bounds = bounds_of(columns, population, spec, limits, bounds_rng)
        within, shift = (
            replace(within, columns=columns[0]),
            np.zeros(len(population.true_coefficients)),
        )
        if effects is not None:
            own = effects.draw(cluster_rng, 1, effects.shares)[0]
            shift, pulls = own.sum(axis=1), about_the_fit(own, effects.shares)
            if population.structure.has_large_clusters:
                groups = np.arange(len(rows)) if rows.groups is None else rows.groups
                labels = cluster_rng.choice(len(effects.shares), groups[-1] + 1, p=effects.shares)
                rows, within = (
                    replace(each, clusters=labels[groups], cluster_pulls=pulls)
                    for each in (rows, within)
                )
        yield RealSample(rows, within, bounds, shift)
