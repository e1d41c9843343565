"""One literal release from real rows, and the fast engine's runs, which have its distribution.

The fast engine runs the same server on stand-ins for the population. How far the answer lands from
their fit is then added to each run's own fit.
"""

from dataclasses import dataclass, replace

import numpy as np

from dpplan.population.base import Population
from dpplan.population.rows import Rows
from dpplan.regression.estimators.errors import fit_sums
from dpplan.regression.mechanisms.newton import levels
from dpplan.regression.mechanisms.newton.budget import NewtonBudget, favoured_estimands
from dpplan.regression.mechanisms.newton.coordinates import Coordinates
from dpplan.regression.mechanisms.newton.errors import NewtonErrors, Sampling
from dpplan.regression.mechanisms.newton.guide import Guide, simulated_guide
from dpplan.regression.mechanisms.newton.records import (
    Records,
    Scores,
    Unseen,
    in_coordinates,
    within_groups,
)
from dpplan.regression.mechanisms.newton.server import CARRIED, Estimate, NewtonServer
from dpplan.regression.mechanisms.newton.stand_ins import StandIns, stand_in_records
from dpplan.regression.mechanisms.parts.levels import (
    CHAINS,
    ExpectedLevels,
    LevelRelease,
    chain_pairs,
    entries_of_errors,
)
from dpplan.regression.mechanisms.release import Release, SampledRuns
from dpplan.sampling.probe import Probe, Reader, Readings
from dpplan.sampling.samples import SampleSpec, batches
from dpplan.sampling.streams import Stream
from dpplan.support.progress import Progress
from dpplan.support.types import Bools, Floats

_RUNS_A_GUIDE, _FEWEST_GUIDES, _MOST_GUIDES = 25, 20, 200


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
                *stand_ins.unseen_scores(coordinates, rng),
                *stand_ins.groups.draw(rng),
            )
            for _ in batches(spec.runs, runs_a_guide(spec.runs), progress)
        ]
        names = *Guide._fields, *Unseen._fields, "picks", "shares"
        readings = dict(zip(names, map(np.array, zip(*drawn, strict=True)), strict=True))
        return readings | {"variances": stand_ins.variances}


def guide_and_unseen(readings: Readings, batch: int) -> tuple[Guide, Unseen | None]:
    unseen = Unseen(*(readings[name][batch] for name in Unseen._fields))
    guide = Guide(*(readings[name][batch] for name in Guide._fields))
    return guide, unseen if len(unseen.counts) else None


class Engines:
    def __init__(
        self, population: Population, spec: SampleSpec, sigma: float, confidence: float
    ) -> None:
        self._population, self._spec, self._confidence = population, spec, confidence
        structure, estimands = population.structure, population.estimands
        # Where a privacy unit is only part of a group, it can swap that group's part for another.
        sigma *= 1 if structure.group_is_unit else 2
        self.coordinates = coordinates = Coordinates(population)
        self.levels = None
        if structure.shared:
            self.levels = levels.SharedLevels(population, coordinates, spec.n, sigma)
        for_levels = self.levels.share if self.levels else 0.0
        self.budget = NewtonBudget(population, coordinates, spec.n, spec.focus, sigma, for_levels)
        self._server = NewtonServer(coordinates, estimands, self.budget)
        self._errors = NewtonErrors(estimands, self.budget)
        freedom = structure.with_group_errors().freedom(spec.n, estimands.coefficients)
        self._corrected = freedom.correction, freedom.of_tests
        self._rng = Stream.NOISE.generator(spec.seed)

    def _level_release(
        self, rows: Rows, count: float, rng: np.random.Generator
    ) -> tuple[LevelRelease, float]:
        assert self.levels is not None
        exact, share = self.levels.histogram(rows, count), self.levels.share * levels.FOR_THE_CLIP
        clip = float(self._server.sizes(exact, share, self.coordinates.width, rng).clip(CARRIED)[0])
        known = map(len, self._population.structure.shared_shares)
        sizes = tuple(
            max(int(own.max()) + 1, size) for own, size in zip(rows.shared, known, strict=True)
        )
        return self.levels.release(sizes, clip), clip

    def _with_levels(
        self, answer: Estimate, back: Floats, spreads: tuple[Floats, Floats]
    ) -> Estimate:
        weights = back[-1] - answer.coefficients @ self.coordinates.predictors @ back[:-1]
        estimands = self._population.estimands
        added = entries_of_errors(estimands, answer.response @ back[:-1], weights, *spreads)
        return answer._replace(noise=answer.noise + added)

    def _values(self, coefficients: Floats) -> Floats:
        return self._population.estimands.at(coefficients @ self.coordinates.to_own_units.T).values

    def _release(
        self, values: Floats, released: list[Sampling], noise: Floats, failed: Bools
    ) -> Release:
        return self._errors.intervals(
            values, released, noise, failed, self._corrected, self._confidence
        )

    def from_rows(self, real: Rows, guide: Guide, unseen: Unseen | None = None) -> Release:
        for_levels, for_rounds, rng = self._rng.spawn(3)
        rows = in_coordinates(real, self.coordinates)
        if self.levels is None:
            chained = [within_groups(rows, rows.columns)]
        else:
            white, back = self.levels.whitened(rows, guide)
            release, clip = self._level_release(white, 1.0, for_levels)
            chains = release.run(self.levels.totals(white, clip), CHAINS, for_levels)
            chained = [back @ levels.residuals(white, chains.effects, k) for k in range(CHAINS)]
        records = replace(Records.of(rows, self.coordinates, chained), unseen=unseen)
        guide = self._server.corrected(records, guide, for_rounds)
        answer = self._server.answer(records, guide, 1, rng)
        if self.levels is not None:
            answer = self._with_levels(answer, back, chains.spreads([0], [1]))
        pulls = None if real.cluster_pulls is None else self._population.carry(real.cluster_pulls)
        released = [self._errors.of_rows(*each, pulls, rng) for each in answer.corrections]
        return self._release(
            self._values(answer.coefficients), released, answer.noise, answer.failed
        )

    def _kept(self, scores: Scores, clip: Floats, response: Floats, variances: Floats) -> Floats:
        """The share of each standard error that this clip leaves."""
        clipped = self._errors.carried(scores.squares(clip), response)[:, : len(variances)]
        return np.asarray(np.sqrt(clipped / np.maximum(variances, 1e-300)))

    def from_stand_ins(self, runs: SampledRuns, progress: Progress) -> Release:
        population, readings, count = self._population, runs.readings, self._spec.runs
        estimands, coordinates, errors = population.estimands, self.coordinates, self._errors
        assert runs.group_entries is not None
        truth, own_fits = (
            self._values(coordinates.fit[None]),
            estimands.at(runs.fit.estimate).values,
        )
        blurred, for_levels = own_fits, self._rng.spawn(1)[0]
        if self.levels is not None:
            in_own = in_coordinates(population.rows, coordinates)
            white, back = self.levels.whitened(in_own, guide_and_unseen(readings, 0)[0])
            rows = population.freedom(self._spec.n).rows
            release, _ = self._level_release(white, rows / len(white), for_levels)
            expected, (drawn, first, second) = (
                ExpectedLevels(white, rows),
                chain_pairs(release, count),
            )
            chains = release.run(expected.totals, drawn, for_levels)
            to_white = population.whitening[:, 1:] @ np.vstack(
                [np.linalg.solve(coordinates.to_design, back[:-1]), back[-1]]
            )
            excess = to_white @ expected.excess(chains.effects, first, second) @ to_white.T
            blurred = estimands.at(
                fit_sums(population, runs.samples.raw + excess, self._spec.n).estimate
            ).values
        parts = []
        for batch, some in enumerate(batches(count, runs_a_guide(count), progress)):
            for_rounds, rng = self._rng.spawn(2)
            guide, unseen = guide_and_unseen(readings, batch)
            counts = readings["shares"][batch] * self.budget.groups
            records, variances = stand_in_records(
                population, coordinates, readings["picks"][batch], counts
            )
            records = replace(records, unseen=unseen)
            guide = self._server.corrected(records, guide, for_rounds)
            answer = self._server.answer(records, guide, some.stop - some.start, rng)
            # The stand-ins' variances are near the population's. This makes them the same.
            scale = np.sqrt(readings["variances"] / np.maximum(variances, 1e-300))
            answer = answer._replace(
                response=answer.response * scale[:, None],
                noise=answer.noise * estimands.outer(scale),
            )
            if self.levels is not None:
                answer = self._with_levels(answer, back, chains.spreads(first[some], second[some]))
            released, kept = [], []
            for each, response in answer.corrections:
                seen = own = self._kept(each.scores, each.errors_clip, response, variances)
                if (
                    (each.errors_clip < each.clip)
                    & (each.errors_clip < each.scores.sizes.max(axis=1))
                ).any():
                    own = self._kept(each.scores, each.clip, response, variances)
                kept.append(own)
                exact = runs.group_entries[some] / self._corrected[0] * estimands.outer(seen)
                released.append(errors.of_entries(each, response * scale[:, None], exact, rng))
            # Clipping takes its share of the sample's luck too.
            lost = np.maximum(1 - errors.in_focus(kept[0], kept[-1]), 0) * (own_fits[some] - truth)
            values = blurred[some] - lost + scale * (self._values(answer.coefficients) - truth)
            parts.append(self._release(values, released, answer.noise, answer.failed))
        return Release.joined(parts)
