"""The rows engine: it draws every row of every run. It is the definition of the method."""

from collections.abc import Collection, Iterator

import numpy as np

from dpplan.population.base import Population, PublicLimits
from dpplan.population.marginal import draw_extremes
from dpplan.privacy.bounds.quantiles import bounds_from_rows
from dpplan.sampling.probe import Probe, Readings
from dpplan.sampling.samples import SampleBounds, Samples, SampleSpec, batches, sums_of_products
from dpplan.sampling.streams import Stream
from dpplan.support.progress import Progress, portion, silent
from dpplan.support.types import Floats

MAX_VALUES_A_RUN = 4 * 10**7
MAX_VALUES = 10**10
BATCH_VALUES = 300_000  # small samples are drawn together, to save calls
# A larger sample is held once, and drawn and summed a block at a time.
BLOCK_VALUES = 2_000_000


def most_rows(runs: int, width: int) -> int:
    """The largest n that it takes."""
    return min(MAX_VALUES_A_RUN, MAX_VALUES // runs) // width


def _blocks(n: int, width: int, progress: Progress) -> Iterator[slice]:
    return batches(n, BLOCK_VALUES / width, progress)


def _draw_rows(
    population: Population,
    shape: tuple[int, int, int],
    limits: PublicLimits | None,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Floats, Floats]:
    """The rows within any public limits, and their sums of products before that clipping."""
    runs, width, n = shape
    if n * width <= BLOCK_VALUES:
        rows, within = population.draw(rng, runs, n, limits)
        return within, sums_of_products(population.whitening @ rows)
    within, sums = np.empty(shape), np.zeros((runs, width, width))
    for block in _blocks(n, width, progress):
        rows, within[..., block] = population.draw(rng, runs, block.stop - block.start, limits)
        sums += sums_of_products(population.whitening @ rows)
    return within, sums


def bounds_of(
    rows: Floats,
    population: Population,
    spec: SampleSpec,
    limits: PublicLimits | None,
    rng: np.random.Generator,
) -> SampleBounds:
    """Each run's. Where they are found privately, the rows are then clipped to them in place."""
    bounds = SampleBounds.starting(len(rows), population.width, limits)
    if (rule := spec.quantile_rule(population)) is not None:
        for column in population.numeric:
            values = _with_unseen(rows[:, column], population, column, rng)
            bounds.fill(column, *bounds_from_rows(values, rule, rng))
        bounds.clip(rows, out=rows)
    elif spec.bounds.range_of_samples:
        for column in population.numeric:
            bounds.fill(column, rows[:, column].min(axis=1), rows[:, column].max(axis=1))
        widen_range(bounds, population, spec, rng)
    return bounds


def _row_batches(
    population: Population, spec: SampleSpec, progress: Progress
) -> Iterator[tuple[Floats, Samples]]:
    """Some runs at a time: their rows within their bounds, and their sums."""
    rows_rng, bounds_rng = Stream.ROWS.generator(spec.seed), Stream.BOUNDS.generator(spec.seed)
    limits, rule = spec.public_limits(population), spec.quantile_rule(population)
    width, whitening = population.width, population.whitening

    def draw(runs: int, own: Progress) -> tuple[Floats, Samples]:
        shape = runs, width, spec.n
        rows, raw = _draw_rows(population, shape, limits, rows_rng, portion(own, 0, 0.5))
        bounds = bounds_of(rows, population, spec, limits, bounds_rng)
        clipped = raw
        if rule is not None or limits is not None:
            clipped = np.zeros_like(raw)
            for block in _blocks(spec.n, width, portion(own, 0.9, 1)):
                clipped += sums_of_products(whitening @ rows[..., block])
        return rows, Samples(raw, clipped, bounds)

    for batch in batches(spec.runs, BATCH_VALUES / (spec.n * width), silent):
        own = portion(progress, batch.start / spec.runs, batch.stop / spec.runs)
        own(0.0)
        yield draw(batch.stop - batch.start, own)


def _with_unseen(
    values: Floats, population: Population, column: int, rng: np.random.Generator
) -> Floats:
    """Each run's values of a column, with as many unseen ones among them as chance gives."""
    unseen, shares = population.unseen_values(column, values.shape[1])
    if not len(unseen):
        return values
    values, replaced = values.copy(), rng.random(values.shape) < shares.sum()
    values[replaced] = rng.choice(unseen, replaced.sum(), p=shares / shares.sum())
    return values


def widen_range(
    bounds: SampleBounds, population: Population, spec: SampleSpec, rng: np.random.Generator
) -> None:
    """Stretch each sample's range over its unseen rows, or over a whole group of samples.

    A group's further samples are each run's own, so that runs stay independent.
    """
    further = spec.bounds.range_of_samples - 1
    sizes = np.full(len(bounds.lower), float(max(further, 1) * spec.n))
    for column in population.numeric:
        if further or len(population.unseen_values(column, spec.n)[0]):
            least, most = draw_extremes(population.marginal_with_tails(column, spec.n), sizes, rng)
            lower, upper = bounds.lower[:, column], bounds.upper[:, column]
            bounds.fill(column, np.minimum(lower, least), np.maximum(upper, most))


def sample_rows(
    population: Population, spec: SampleSpec, progress: Progress, probes: Collection[Probe] = ()
) -> tuple[Samples, dict[Probe, Readings]]:
    readers = {probe: probe.reader(population, spec) for probe in probes}
    parts: list[Samples] = []
    read: dict[Probe, list[Readings]] = {probe: [] for probe in probes}
    for rows, samples in _row_batches(population, spec, progress):
        parts.append(samples)
        for probe, reader in readers.items():
            read[probe].append(reader(rows, samples.bounds))
        # A large sample must go before the next is drawn. A small one stays, or the allocator
        # would hand its pages to the system and take them back, at twice the engine's time.
        if rows.size > BLOCK_VALUES:
            del rows
    return Samples.joined(parts), {
        probe: {name: np.concatenate([each[name] for each in own]) for name in own[0]}
        for probe, own in read.items()
    }
