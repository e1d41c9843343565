"""One literal release from real rows. It is the definition of the mechanism."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dpplan.population.base import Population
from dpplan.population.rows import Rows
from dpplan.regression.mechanisms.newton.batches import Batches
from dpplan.regression.mechanisms.newton.budget import NewtonBudget
from dpplan.regression.mechanisms.newton.coordinates import Coordinates
from dpplan.regression.mechanisms.newton.errors import NewtonErrors
from dpplan.regression.mechanisms.newton.guide import Guide, StackedGuides
from dpplan.regression.mechanisms.newton.levels import FOR_THE_CLIP, SharedLevels, residuals
from dpplan.regression.mechanisms.newton.records import (
    Records,
    Unseen,
    in_coordinates,
    within_groups,
)
from dpplan.regression.mechanisms.newton.steps import Stepped, Steps
from dpplan.regression.mechanisms.parts.levels import CHAINS, LevelRelease, entries_of_errors
from dpplan.regression.mechanisms.release import Release
from dpplan.sampling.samples import SampleSpec
from dpplan.sampling.streams import Stream
from dpplan.support.types import Floats


class NewtonServer:
    def __init__(
        self, population: Population, spec: SampleSpec, sigma: float, confidence: float
    ) -> None:
        """`sigma` is the noise of one release that has the whole budget, at a sensitivity of 1."""
        self.population, structure, estimands = (
            population,
            population.structure,
            population.estimands,
        )
        # Where a privacy unit is only part of a group, it can swap that group's part for another.
        sigma *= 1 if structure.group_is_unit else 2
        self.coordinates = coordinates = Coordinates(population)
        self.levels = (
            SharedLevels(population, coordinates, spec.n, sigma) if structure.shared else None
        )
        for_levels = self.levels.share if self.levels else 0.0
        self.budget = NewtonBudget(population, coordinates, spec.n, spec.focus, sigma, for_levels)
        self.steps = Steps(population, coordinates, self.budget)
        freedom = structure.with_group_errors().freedom(spec.n, estimands.coefficients)
        self.errors = NewtonErrors(estimands, self.budget, freedom, confidence)
        self.rng = Stream.NOISE.generator(spec.seed)

    def level_release(
        self, white: Rows, exact: Floats, rng: np.random.Generator
    ) -> tuple[LevelRelease, float]:
        """With its clip. `exact` is their histogram, or many copies for a median clip."""
        assert self.levels is not None
        share, width = self.levels.share * FOR_THE_CLIP, self.coordinates.width
        clip = float(np.median(self.steps.sizes(exact, share, width, [rng]).tight_clip))
        listed = zip(white.shared, self.population.structure.shared_shares, strict=True)
        sizes = tuple(max(int(own.max()) + 1, len(known)) for own, known in listed)
        return self.levels.release(sizes, clip), clip

    def with_level_noise(
        self, stepped: Stepped, back: Floats, spreads: tuple[Floats, Floats]
    ) -> Stepped:
        """`back` takes the levels' whitened rows to [design, y]."""
        weights = back[-1] - stepped.coefficients @ self.coordinates.predictors @ back[:-1]
        response = stepped.response @ back[:-1]
        added = entries_of_errors(self.population.estimands, response, weights, *spreads)
        return stepped._replace(noise=stepped.noise + added)

    def values(self, coefficients: Floats) -> Floats:
        """Each run's estimands."""
        return self.population.estimands.at(coefficients @ self.coordinates.to_own_units.T).values

    def _records(
        self, real: Rows, guide: Guide, rng: np.random.Generator
    ) -> tuple[Records, Callable[[Stepped], Stepped]]:
        """With what adds any shared levels' noise. The rows' other copies are freed on return."""
        rows = in_coordinates(real, self.coordinates)
        if self.levels is None:
            chained = [within_groups(rows, rows.columns)]
            return Records.of(rows, self.coordinates, chained), lambda stepped: stepped
        white, back = self.levels.whitened(rows, guide)
        release, clip = self.level_release(white, self.levels.histogram(white), rng)
        chains = release.run(self.levels.totals(white, clip), CHAINS, rng)
        chained = [back @ residuals(white, chains.effects, k) for k in range(CHAINS)]
        with_noise = partial(self.with_level_noise, back=back, spreads=chains.spreads([0], [1]))
        return Records.of(rows, self.coordinates, chained), with_noise

    def release(self, real: Rows, guide: Guide, unseen: Unseen | None = None) -> Release:
        for_levels, for_rounds, rng = self.rng.spawn(3)
        own, with_level_noise = self._records(real, guide, for_levels)
        records = [replace(own, unseen=unseen)]
        guides = self.steps.corrected(Batches(records, [for_rounds]), StackedGuides.of([guide]))
        stepped = with_level_noise(self.steps.take(Batches(records, [rng]), guides))
        pulls = None if real.cluster_pulls is None else self.population.carry(real.cluster_pulls)
        sampling = [self.errors.of_rows(*each, pulls) for each in stepped.corrections]
        return self.errors.intervals(self.values(stepped.coefficients), sampling, stepped)
