"""The fast engine: the same steps, taken on stand-ins for the population.

How far they land from the stand-ins' fit is added to each run's own fit. The runs of a batch share
a guide and its first corrections, and each draws its own noise for every release after those.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population
from dpplan.population.rows import Rows
from dpplan.regression.mechanisms.newton.batches import Batches
from dpplan.regression.mechanisms.newton.budget import favoured_estimands
from dpplan.regression.mechanisms.newton.coordinates import Coordinates
from dpplan.regression.mechanisms.newton.errors import Sampling
from dpplan.regression.mechanisms.newton.guide import Guide, StackedGuides, simulated_guide
from dpplan.regression.mechanisms.newton.levels import residuals
from dpplan.regression.mechanisms.newton.literal import NewtonServer
from dpplan.regression.mechanisms.newton.records import Records, Unseen, in_coordinates
from dpplan.regression.mechanisms.newton.stand_ins import (
    Chosen,
    StandIns,
    exact_rows,
    own_model,
    pinned,
)
from dpplan.regression.mechanisms.newton.steps import Correction, Stepped
from dpplan.regression.mechanisms.parts.levels import ExpectedLevels, chain_pairs
from dpplan.regression.mechanisms.release import Release, SampledRuns
from dpplan.sampling.probe import Probe, Reader, Readings
from dpplan.sampling.samples import SampleSpec, batches
from dpplan.sampling.streams import Stream
from dpplan.support.progress import Progress, silent
from dpplan.support.types import Floats

_RUNS_A_GUIDE, _FEWEST_GUIDES, _MOST_GUIDES = 25, 20, 200
# In an array: 8 MB, or for a wide model as many as a batch has with single rows.
_BLOCK_VALUES, _VALUES_A_PRODUCT = 1_000_000, 400
_VALUES_TOGETHER = 2_000_000  # in all the arrays of the batches that take their steps together


def runs_a_guide(runs: int) -> int:
    guides = min(max(runs // _RUNS_A_GUIDE, _FEWEST_GUIDES), _MOST_GUIDES)
    return -(-runs // guides)


@dataclass(frozen=True)
class Guides(Probe):
    """For each batch of runs: a damaged guide, and stand-ins. No ε changes them."""

    fidelity: float

    def reader(self, population: Population, spec: SampleSpec) -> Reader:
        raise NotImplementedError("The rows engine makes literal releases instead.")

    def needs_rows(self, n: int) -> bool:
        return False

    def draw(self, population: Population, spec: SampleSpec, progress: Progress) -> Readings:
        coordinates = Coordinates(population)
        stand_ins = StandIns(population, favoured_estimands(population, spec.focus), spec.n)
        for_guides, rng = Stream.GUIDES.generator(spec.seed), Stream.STAND_INS.generator(spec.seed)
        drawn = [
            (
                *simulated_guide(population, coordinates, self.fidelity, for_guides),
                *stand_ins.unseen(coordinates, batch),
                *stand_ins.draw(coordinates, rng),
            )
            for batch, _ in enumerate(batches(spec.runs, runs_a_guide(spec.runs), progress))
        ]
        names = *Guide._fields, *Unseen._fields, *Chosen._fields
        readings = dict(zip(names, map(np.array, zip(*drawn, strict=True)), strict=True))
        return readings | {"variances": stand_ins.variances}


def guide_and_unseen(readings: Readings, batch: int) -> tuple[Guide, Unseen | None]:
    unseen = Unseen(*(readings[name][batch] for name in Unseen._fields))
    guide = Guide(*(readings[name][batch] for name in Guide._fields))
    return guide, unseen if len(unseen.counts) else None


class _SimulatedLevels:
    """Each run's two chains of noisy means, under a typical guide and a typical clip.

    That clip bites too seldom to be simulated.
    """

    def __init__(self, server: NewtonServer, readings: Readings, spec: SampleSpec) -> None:
        assert server.levels is not None
        scales = np.linalg.slogdet(readings["whitening"])[1]
        guide = guide_and_unseen(readings, int(np.argsort(scales)[len(scales) // 2]))[0]
        self._server, self._levels, self._guide = server, server.levels, guide
        population, (rng,) = server.population, server.rng.spawn(1)
        own = in_coordinates(population.rows, server.coordinates)
        white, self._back = server.levels.whitened(own, guide)
        rows = population.freedom(spec.n).rows
        sizes = server.levels.histogram(white) * rows / len(white)
        release = server.level_release(white, sizes.repeat(len(scales), axis=0), rng)[0]
        expected = ExpectedLevels(white, rows)
        drawn, self._first, self._second = chain_pairs(release, spec.runs)
        self._chains = release.run(expected.totals, drawn, rng)
        excess = expected.excess(self._chains.effects, self._first, self._second)
        fit = server.coordinates.fit @ server.coordinates.predictors
        self._scores = excess @ (self._back[-1] - fit @ self._back[:-1]) @ self._back[:-1].T

    def records(self, rows: Rows, counts: Floats, run: int) -> Records:
        """As this run's chains leave them."""
        rows = in_coordinates(rows, self._server.coordinates)
        white = self._levels.whitened(rows, self._guide)[0]
        chains = (self._first[run], self._second[run])
        chained = [self._back @ residuals(white, self._chains.effects, k) for k in chains]
        step = own_model(rows, self._server.coordinates, chained, counts).step
        return pinned(rows, self._server.coordinates, chained, counts, step)

    def with_noise(self, stepped: Stepped, runs: slice) -> Stepped:
        spreads = self._chains.spreads(self._first[runs], self._second[runs])
        return self._server.with_level_noise(stepped, self._back, spreads)

    def shifts(self, stepped: Stepped, runs: slice) -> Floats:
        return np.asarray((stepped.response @ self._scores[runs, :, None])[..., 0])


class _Batch(NamedTuple):
    runs: slice
    records: Records
    guide: Guide
    variances: Floats  # in its stand-ins

    @property
    def size(self) -> int:
        return int(self.runs.stop - self.runs.start)


class FastRuns:
    def __init__(self, server: NewtonServer, runs: SampledRuns) -> None:
        assert runs.group_entries is not None
        self._server, self._readings, self._count = server, runs.readings, runs.spec.runs
        self._estimands, self._truth = (
            runs.population.estimands,
            server.values(server.coordinates.fit[None]),
        )
        self._luck = self._estimands.at(runs.fit.estimate).values - self._truth
        self._entries = runs.group_entries / server.errors.freedom.correction
        self._levels = None
        if server.levels is not None:
            self._levels = _SimulatedLevels(server, runs.readings, runs.spec)

    def release(self, progress: Progress) -> Release:
        return Release.joined(
            [part for some in self._together(progress) for part in self._releases(some)]
        )

    def _batch(self, index: int, runs: slice) -> _Batch:
        population, coordinates = self._server.population, self._server.coordinates
        guide, unseen = guide_and_unseen(self._readings, index)
        chosen = Chosen(*(self._readings[name][index] for name in Chosen._fields))
        if self._levels is None:
            rows = exact_rows(population, coordinates, chosen.groups)
            records = pinned(rows, coordinates, [rows.columns], chosen.weights, chosen.step)
        else:
            rows = population.rows.take(*population.rows_of(chosen.groups))
            records = self._levels.records(rows, chosen.weights, runs.start)
        return _Batch(runs, replace(records, unseen=unseen), guide, chosen.own_variances)

    def _runs_at_once(self, batch: _Batch) -> float:
        most = max(_BLOCK_VALUES, _VALUES_A_PRODUCT * self._server.coordinates.width**2)
        return most / batch.records.left.size

    def _fit_together(self, some: list[_Batch]) -> bool:
        runs, steps = some[0].size, self._server.steps
        if not all(each.size == runs <= self._runs_at_once(each) for each in some):
            return False
        return sum(steps.values_held(each.records, runs) for each in some) <= _VALUES_TOGETHER

    def _together(self, progress: Progress) -> Iterator[list[_Batch]]:
        """The batches in order, as many at a time as memory allows."""
        some: list[_Batch] = []
        for index, runs in enumerate(batches(self._count, runs_a_guide(self._count), progress)):
            batch = self._batch(index, runs)
            if some and not self._fit_together([*some, batch]):
                yield some
                some = []
            some.append(batch)
        yield some

    def _releases(self, some: list[_Batch]) -> Iterator[Release]:
        """In one part, unless they are a lone batch that is too large for that."""
        server, first, records = self._server, some[0], [each.records for each in some]
        for_rounds, rngs = zip(*(server.rng.spawn(2) for _ in some), strict=True)
        guides = StackedGuides.of([each.guide for each in some])
        guides = server.steps.corrected(Batches(records, for_rounds), guides)
        variances = np.array([each.variances for each in some])
        for part in batches(first.size, self._runs_at_once(first), silent):
            own = Batches(records, rngs, part.stop - part.start)
            runs = slice(first.runs.start + part.start, some[-1].runs.start + part.stop)
            stepped = server.steps.take(own, guides)
            yield self._in_the_population(stepped, own.for_runs(variances), runs)

    def _sampling(
        self,
        correction: Correction,
        response: Floats,
        variances: Floats,
        scale: Floats,
        runs: slice,
    ) -> tuple[Sampling, Floats]:
        """With the share of each run's luck that clipping leaves."""
        errors, scores = self._server.errors, correction.scores

        def kept(clip: Floats) -> Floats:
            clipped = errors.carried(scores.squares(clip), response)[:, : self._estimands.count]
            return np.asarray(np.sqrt(clipped / variances))

        seen = of_luck = kept(correction.errors_clip)
        if (correction.errors_clip < np.minimum(correction.clip, scores.largest())).any():
            of_luck = kept(correction.clip)
        exact = self._entries[runs] * self._estimands.outer(seen)
        released = errors.of_entries(correction, response * scale[..., None], exact)
        return released, np.minimum(of_luck, 1)

    def _in_the_population(self, stepped: Stepped, variances: Floats, runs: slice) -> Release:
        """`variances` are the stand-ins'. They are scaled to the population's, which are near."""
        server, scale = self._server, np.sqrt(self._readings["variances"] / variances)
        errors = scale * (server.values(stepped.coefficients) - self._truth)
        noise = stepped.noise * self._estimands.outer(scale)
        stepped = stepped._replace(response=stepped.response * scale[..., None], noise=noise)
        if self._levels is not None:
            errors += self._levels.shifts(stepped, runs)
            stepped = self._levels.with_noise(stepped, runs)
        found = [self._sampling(*each, variances, scale, runs) for each in stepped.corrections]
        sampling, kept = zip(*found, strict=True)
        luck = self._luck[runs] * server.errors.in_focus(kept[0], kept[-1])
        return server.errors.intervals(self._truth + luck + errors, sampling, stepped)
