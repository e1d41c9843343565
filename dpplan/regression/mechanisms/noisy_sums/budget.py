"""The releases that a model needs: each one's share of the budget, and its sensitivity.

The shares sum to 1. They are shares of ε for Laplace noise, and of (Δ/σ)² for Gaussian noise, and
each composes exactly so. They depend only on the plan and its public file.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from dpplan.population.base import Population
from dpplan.population.rows import Rows
from dpplan.privacy.noise import Noise
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.noisy_sums.queries import Queries, WithinQueries
from dpplan.regression.mechanisms.noisy_sums.robust import ErrorRelease
from dpplan.regression.mechanisms.parts.levels import (
    LARGEST_RESIDUAL,
    ExpectedLevels,
    LevelRelease,
)
from dpplan.sampling.samples import SampleSpec

_LEVEL_SHARES = np.arange(1, 17) / 20  # of what the errors leave


class ReleaseBudget:
    def __init__(
        self, population: Population, privacy: Mechanism, noise: Noise, spec: SampleSpec
    ) -> None:
        structure, self._privacy, self._noise = population.structure, privacy, noise
        limits = None if structure.takes_rows_as_they_are else spec.public_limits(population)
        # The most weight that one privacy unit has.
        weight = structure.unit_rows * (limits.largest_weight if limits else 1.0)
        # A row of a group that is demeaned as a whole also moves the group's other rows. Its own
        # distance from their mean can be the whole range, and not half of it.
        reach = 2.0 if structure.nested and not structure.group_is_unit else 1.0
        self.queries = Queries(population.variables)
        self.units = None  # of each column as the server sums it, if effects are absorbed
        self.levels: LevelRelease | None = None
        self.errors: ErrorRelease | None = None
        self.shares = {"errors": 0.0, "levels": 0.0}
        left, sensitivity = 1.0, weight * reach**2
        if structure.method.errors != "classical":
            self.errors = ErrorRelease(population, spec.n, noise, partial(self._scale, 1))
            self.shares["errors"], left = self.errors.share, left - self.errors.share
        if structure.absorbs and limits is not None:
            self.queries = WithinQueries(population.variables, keeps_factors=not structure.shared)
            half = (limits.upper - limits.lower) / 2
            self._middle = (limits.upper + limits.lower) / 2
            self.units = np.where(self.queries.in_a_factor | (half <= 0), 1.0, half)
            if structure.shared:
                sensitivity *= LARGEST_RESIDUAL**2
                rows = population.freedom(spec.n).rows
                self.expected = ExpectedLevels(self.in_unit_box(limits.rows), rows)
                sizes = tuple(map(len, structure.shared_shares))
                steps = self.expected.steps_needed()
                unscaled = LevelRelease(sizes, population.width - 1, steps, noise, weight, reach**2)
                share = min(
                    left * _LEVEL_SHARES,
                    key=lambda s: self._variance(unscaled, s, left, sensitivity),
                )
                self.levels, left = self._at(unscaled, share), left - share
                self.shares["levels"] = float(share)
        self.shares["sums"] = float(left)
        self.sums_scale = self._scale(self.queries.groups, left) * sensitivity

    def in_unit_box(self, rows: Rows) -> Rows:
        """As levels.py takes them."""
        assert self.units is not None
        columns = (rows.columns - self._middle[:, None]) / self.units[:, None]
        return replace(rows, columns=columns[1:])

    def _scale(self, queries: int, share: float) -> float:
        """Of the noise on that many queries of sensitivity 1, which get this share."""
        return self._noise.scale(self._privacy.epsilon, self._privacy.delta, queries / share)

    def _at(self, levels: LevelRelease, share: float) -> LevelRelease:
        return replace(levels, count_scale=levels.count_scale * self._scale(levels.queries, share))

    def _variance(
        self, levels: LevelRelease, share: float, left: float, sensitivity: float
    ) -> float:
        """Of one sum of products, from its own noise and from that in the levels' means."""
        of_total = self._noise.variance * self._at(levels, share).total_scale(levels.steps - 1) ** 2
        counts = np.concatenate(self.expected.counts)
        # A list that is k times as long as the file's has 1/k of the rows in each level.
        in_file = np.array([len(each) for each in self.expected.counts])
        longer = (levels.levels / in_file).repeat(in_file)[counts > 0]
        of_levels = math.fsum(longer**3 * (of_total / counts[counts > 0]) ** 2) / 2
        of_sum = (self._scale(self.queries.groups, left - share) * sensitivity) ** 2
        return self._noise.variance * of_sum + of_levels
