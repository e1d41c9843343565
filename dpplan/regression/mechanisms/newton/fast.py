"""The fast engine: the same steps, taken on stand-ins for the population.

How far they land from the stand-ins' fit is added to each run's own fit. The runs of a batch share
a guide and its first corrections, and each draws its own noise for every release after those.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dpplan.population.base import Population
from dpplan.population.rows import Rows
from dpplan.regression.mechanisms.newton.budget import favoured_estimands
from dpplan.regression.mechanisms.newton.coordinates import Coordinates
from dpplan.regression.mechanisms.newton.errors import Sampling
from dpplan.regression.mechanisms.newton.guide import Guide, simulated_guide
from dpplan.regression.mechanisms.newton.levels import residuals
from dpplan.regression.mechanisms.newton.literal import NewtonServer
from dpplan.regression.mechanisms.newton.records import Records, Unseen, in_coordinates
from dpplan.regression.mechanisms.newton.stand_ins import StandIns, exact_records, pinned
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
                *stand_ins.groups.draw(rng),
            )
            for batch, _ in enumerate(batches(spec.runs, runs_a_guide(spec.runs), progress))
        ]
        names = *Guide._fields, *Unseen._fields, "picks", "shares"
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
        return pinned(rows, self._server.coordinates, chained, counts)[0]

    def with_noise(self, stepped: Stepped, runs: slice) -> Stepped:
        spreads = self._chains.spreads(self._first[runs], self._second[runs])
        return self._server.with_level_noise(stepped, self._back, spreads)

    def shifts(self, stepped: Stepped, runs: slice) -> Floats:
        return np.asarray((stepped.response @ self._scores[runs, :, None])[..., 0])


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
        some = batches(self._count, runs_a_guide(self._count), progress)
        return Release.joined([part for each in enumerate(some) for part in self._batch(*each)])

    def _sampling(
        self,
        correction: Correction,
        response: Floats,
        variances: Floats,
        scale: Floats,
        runs: slice,
        rng: np.random.Generator,
    ) -> tuple[Sampling, Floats]:
        """With the share of each run's luck that clipping leaves."""
        errors, scores = self._server.errors, correction.scores

        def kept(clip: Floats) -> Floats:
            clipped = errors.carried(scores.squares(clip), response)[:, : len(variances)]
            return np.asarray(np.sqrt(clipped / variances))

        seen = of_luck = kept(correction.errors_clip)
        if (correction.errors_clip < np.minimum(correction.clip, scores.sizes.max(axis=1))).any():
            of_luck = kept(correction.clip)
        exact = self._entries[runs] * self._estimands.outer(seen)
        released = errors.of_entries(correction, response * scale[:, None], exact, rng)
        return released, np.minimum(of_luck, 1)

    def _batch(self, batch: int, runs: slice) -> Iterator[Release]:
        server, population, levels = self._server, self._server.population, self._levels
        guide, unseen = guide_and_unseen(self._readings, batch)
        picks, groups = population.rows_of(self._readings["picks"][batch])
        counts = self._readings["shares"][batch] * server.budget.groups
        records, variances = exact_records(population, server.coordinates, picks, groups, counts)
        if levels is not None:
            records = levels.records(population.rows.take(picks, groups), counts, runs.start)
        records, (for_rounds, rng) = replace(records, unseen=unseen), server.rng.spawn(2)
        guide = server.steps.corrected(records, guide, for_rounds)
        most = max(_BLOCK_VALUES, _VALUES_A_PRODUCT * server.coordinates.width**2)
        for some in batches(runs.stop - runs.start, most / records.left.size, silent):
            stepped = server.steps.take(records, guide, some.stop - some.start, rng)
            own = slice(runs.start + some.start, runs.start + some.stop)
            yield self._in_the_population(stepped, variances, own, rng)

    def _in_the_population(
        self, stepped: Stepped, variances: Floats, runs: slice, rng: np.random.Generator
    ) -> Release:
        """`variances` are the stand-ins'. They are scaled to the population's, which are near."""
        server, scale = self._server, np.sqrt(self._readings["variances"] / variances)
        errors = scale * (server.values(stepped.coefficients) - self._truth)
        noise = stepped.noise * self._estimands.outer(scale)
        stepped = stepped._replace(response=stepped.response * scale[:, None], noise=noise)
        if self._levels is not None:
            errors += self._levels.shifts(stepped, runs)
            stepped = self._levels.with_noise(stepped, runs)
        found = [self._sampling(*each, variances, scale, runs, rng) for each in stepped.corrections]
        sampling, kept = zip(*found, strict=True)
        luck = self._luck[runs] * server.errors.in_focus(kept[0], kept[-1])
        return server.errors.intervals(self._truth + luck + errors, sampling, stepped)
