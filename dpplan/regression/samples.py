"""The first stage of a simulation: samples and their bounds. No ε or tolerance changes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population, PublicLimits
from dpplan.privacy.bounds import QuantileRule
from dpplan.regression.plan import RegressionPlan
from dpplan.types import Bools, Floats, Progress

GROUP_SAMPLES = 100


class Stream(IntEnum):
    """Each stage has its own random numbers, so that changing one leaves the others alone."""

    ROWS = 0
    BOUNDS = 1
    NOISE = 2
    REPAIR = 3
    SUBSETS = 4
    UNSEEN = 5

    def generator(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, int(self)])


class SampleSpec(NamedTuple):
    """The parts of a plan that its samples depend on, besides the population."""

    n: int
    runs: int
    seed: int
    bounds: str  # "none" for a mechanism that needs none
    bounds_epsilon: float
    limits: tuple[tuple[str, tuple[float, float]], ...]
    mos_fraction: float

    @classmethod
    def of(cls, plan: RegressionPlan, n: int) -> "SampleSpec":
        privacy = plan.privacy
        bounds = "none" if privacy.mechanism == "mos" else privacy.bounds
        return cls(
            n,
            plan.simulation.runs,
            plan.simulation.seed,
            bounds,
            privacy.bounds_epsilon if privacy.pays_for_bounds else 0.0,
            tuple(sorted(privacy.limits.items())) if bounds == "public" else (),
            privacy.mos_fraction if bounds == "none" else 0.0,
        )

    @property
    def clips(self) -> bool:
        """Whether a value can lie outside the bounds."""
        return self.bounds not in ("none", "local", "group")

    def quantile_rule(self, population: Population) -> QuantileRule | None:
        if not self.bounds_epsilon or not population.numeric:
            return None
        rule = QuantileRule.dp_range if self.bounds == "dp-range" else QuantileRule.dp_adaptive
        return rule(self.n, self.bounds_epsilon / len(population.numeric))

    def public_limits(self, population: Population) -> PublicLimits | None:
        if self.bounds != "public":
            return None
        return population.public_limits(dict(self.limits), self.n)


@dataclass(frozen=True)
class Bounds:
    """One row a run, and one column for each of [1, X, y]."""

    lower: Floats
    upper: Floats
    escaped: Bools

    @classmethod
    def starting(cls, runs: int, width: int, limits: PublicLimits | None) -> "Bounds":
        """The public limits; or else bounds that suit dummies, with the rest to be filled in."""
        lower = np.eye(width)[0] if limits is None else limits.lower
        upper = np.ones(width) if limits is None else limits.upper
        return cls(
            np.tile(lower, (runs, 1)), np.tile(upper, (runs, 1)), np.zeros((runs, width), bool)
        )

    @classmethod
    def joined(cls, parts: Sequence["Bounds"]) -> "Bounds":
        return cls(
            np.concatenate([part.lower for part in parts]),
            np.concatenate([part.upper for part in parts]),
            np.concatenate([part.escaped for part in parts]),
        )

    def fill(
        self, column: int, lower: Floats, upper: Floats, escaped: Bools | bool = False
    ) -> None:
        self.lower[:, column], self.upper[:, column] = lower, upper
        self.escaped[:, column] = escaped

    def clip(self, rows: Floats, runs: slice = slice(None)) -> Floats:
        return np.minimum(np.maximum(rows, self.lower[runs, :, None]), self.upper[runs, :, None])


@dataclass(frozen=True)
class Samples:
    """Each run's whitened sums of products, before and after clipping."""

    raw: Floats
    clipped: Floats
    bounds: Bounds
    observed_sensitivity: Floats | None = None  # χ for each run and term, under "mos"

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        observed = [p.observed_sensitivity for p in parts if p.observed_sensitivity is not None]
        return cls(
            np.concatenate([part.raw for part in parts]),
            np.concatenate([part.clipped for part in parts]),
            Bounds.joined([part.bounds for part in parts]),
            np.concatenate(observed) if observed else None,
        )


def batches(runs: int, size: float, progress: Progress) -> Iterator[slice]:
    """The runs, about `size` at a time."""
    step = max(1, int(size))
    for start in range(0, runs, step):
        progress(start / runs)
        yield slice(start, min(start + step, runs))
