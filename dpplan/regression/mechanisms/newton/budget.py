"""Each release's share of the budget, and the one place where it gets its noise.

The shares are of (Δ/σ)² and sum to 1, so together the releases are one Gaussian release at the
plan's (ε, δ). They depend only on the plan and its public file.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population
from dpplan.regression.mechanisms.newton.coordinates import Coordinates
from dpplan.support.types import Floats

_MOST_ROUNDS = {True: 4, False: 10}  # by whether the model is linear
_USUAL_CLIPS = np.array([4, 20])  # times the mean size of a group's products, for planning alone
_NOISE_IN_A_ROUND = 0.1  # as a share of the sums. Further rounds are taken while it is less
_LEAST_PREPARATION, _MOST_PREPARATION = 0.1, 0.65
_LEAST_WITH_OTHER_TERMS = 0.2  # since those outside the focus get nothing else
# Of the preparation: the rounds, the last sums of products, and the step for every term.
_ROUNDS, _SUMS, _STEP = 0.25, 0.35, 0.4
_FOR_A_CLIP = 0.25  # of each of those
_FOR_THE_LAST_CLIP = 0.1
_FOR_ERRORS = 0.02, 0.25  # the least and most of the last step's share
_FOR_CLUSTER_ERRORS = 0.55  # each cluster's total has noise of its own
_FOR_OTHER_ERRORS = 0.1  # those of the terms outside the focus, whose noise is large anyway
_NEARLY_ALL = 0.8  # of the directions. Leaving out the rest would gain a tenth at most


class Shares(NamedTuple):
    clip: float
    total: float
    errors: float = 0.0

    @classmethod
    def of(cls, whole: float, clip: float, errors: float = 0.0) -> "Shares":
        return cls(whole * clip, whole * (1 - clip - errors), whole * errors)


def favoured_estimands(population: Population, focus: tuple[int, ...]) -> list[int]:
    """The focus terms, and the restrictions of every joint test."""
    return [*focus, *range(len(population.terms), population.estimands.count)]


class NewtonBudget:
    def __init__(
        self,
        population: Population,
        coordinates: Coordinates,
        n: int,
        focus: tuple[int, ...],
        sigma: float,
        for_levels: float = 0.0,
    ) -> None:
        """`sigma` is the noise at a sensitivity of 1 and the whole budget."""
        structure, width = population.structure, coordinates.width
        self.sigma, self.groups = sigma, structure.groups_in(n)
        self.clusters = int(population.freedom(n).clusters) * structure.has_large_clusters
        self.favoured = favoured_estimands(population, focus)
        gradients = population.carry(coordinates.to_own_units)[self.favoured]
        gradients /= np.maximum(np.linalg.norm(gradients, axis=1, keepdims=True), 1e-300)
        self.directions = max(int(np.linalg.matrix_rank(gradients, 1e-9)), 1)
        self.favours_all = self.directions >= _NEARLY_ALL * coordinates.instruments
        if self.favours_all:
            self.directions = coordinates.instruments

        # The last step's error is its own noise, plus the product of the Hessian's error and the
        # step before's. This share of the budget about minimises their sum.
        left, noise = 1 - for_levels, sigma / self.groups
        of_sums = noise * float(np.clip(coordinates.largest_design**2, *_USUAL_CLIPS * width))
        own = coordinates.predictors[:, : coordinates.instruments]
        weakness = float(np.trace(np.linalg.inv(own @ own.T)))  # the terms' count, but for 2SLS
        odds = (40 * width * weakness * of_sums**2 / (left * self.directions)) ** (1 / 3)
        least = _LEAST_PREPARATION if self.favours_all else _LEAST_WITH_OTHER_TERMS
        preparing = left * min(max(odds / (1 + odds), least), _MOST_PREPARATION)
        in_one_round = math.sqrt(2 * width / (_ROUNDS * preparing)) * of_sums
        fewest = 1 if coordinates.is_linear else 2
        most = _MOST_ROUNDS[coordinates.is_linear]
        self.rounds = int(np.clip((_NOISE_IN_A_ROUND / in_one_round) ** 2, fewest, most))
        self.round = Shares.of(_ROUNDS * preparing / self.rounds, _FOR_A_CLIP)
        self.sums = Shares.of(_SUMS * preparing, _FOR_A_CLIP)
        others = 0.0 if self.favours_all else _FOR_OTHER_ERRORS
        self.step = Shares.of(_STEP * preparing, _FOR_A_CLIP, others)
        # At an ε that just passes, this leaves a noise of about 8% in a variance.
        errors = float(np.clip(600 * (5 + self.directions) / self.groups, *_FOR_ERRORS))
        errors = _FOR_CLUSTER_ERRORS if self.clusters else errors
        self.last_step = Shares.of(left - preparing, _FOR_THE_LAST_CLIP, errors)

    def sd(self, sensitivity: Floats | float, share: float) -> Floats:
        return np.asarray(sensitivity * self.sigma / math.sqrt(share))

    def noised(
        self,
        exact: Floats,
        sensitivity: Floats | float,
        share: float,
        rngs: Sequence[np.random.Generator],
    ) -> Floats:
        """The run is the first axis. A group moves a run's values by at most its `sensitivity`.

        Each generator serves an equal part of the runs.
        """
        sd = self.sd(sensitivity, share).reshape(-1, *[1] * (exact.ndim - 1))
        noise = np.empty(exact.shape)
        for rng, part in zip(rngs, noise.reshape(len(rngs), -1), strict=True):
            rng.spawn(1)[0].standard_normal(out=part)
        return np.asarray(exact + sd * noise)
