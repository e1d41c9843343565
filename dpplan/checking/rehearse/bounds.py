"""Given rows within their bounds. Unlike the rows engine's, no simulated row widens these."""

from dataclasses import replace

import numpy as np

from dpplan.checking.rehearse.given import GivenRows
from dpplan.population.base import Population
from dpplan.population.rows import Rows
from dpplan.privacy.bounds.quantiles import QuantileRule, loose_prior, private_bounds
from dpplan.sampling.samples import SampleBounds, SampleSpec
from dpplan.sampling.streams import Stream
from dpplan.support.types import Bools, Floats


def _private_bounds(
    values: Floats, public: Floats, rule: QuantileRule, rng: np.random.Generator
) -> tuple[Floats, Floats, Bools]:
    """The prior comes from the `public` values, so that a wild row can't stretch it."""
    lowest, highest = prior = loose_prior(public.min(keepdims=True), public.max(keepdims=True))
    # The jitter has a stream of its own, or one more row would shift the draws that follow it.
    jitter_rng, choice_rng = rng.spawn(2)
    if rule.jitter:
        values = values + rule.jitter * (highest - lowest) * jitter_rng.laplace(size=len(values))
    # With far fewer rows than the published n, the two aims would cross.
    rule = replace(rule, rank=min(rule.rank, len(values) / 2))
    ranked, ranks = np.sort(values.clip(lowest, highest)), np.arange(1.0, len(values) + 1)
    return private_bounds(ranked[None], ranks, prior, rule, choice_rng)


def bounded(
    given: GivenRows, population: Population, spec: SampleSpec
) -> tuple[Rows, SampleBounds]:
    limits, rule = spec.public_limits(population), spec.quantile_rule(population)
    bounds = SampleBounds.starting(1, population.width, limits)
    if limits is not None:
        return given.within(limits), bounds
    rows, rng = given.unclipped, Stream.BOUNDS.generator(spec.seed)
    for column in population.numeric:
        values, public = rows.columns[column], population.rows.columns[column]
        if rule is not None:
            bounds.fill(column, *_private_bounds(values, public, rule, rng))
        elif spec.bounds.range_of_samples:
            bounds.fill(column, values.min(keepdims=True), values.max(keepdims=True))
    if rule is not None:
        rows = replace(rows, columns=bounds.clip(rows.columns)[0])
    return rows, bounds
