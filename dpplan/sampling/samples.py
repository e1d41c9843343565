"""The first stage of a simulation: samples and their bounds. No ε or tolerance changes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population, PublicLimits
from dpplan.privacy.bounds.quantiles import QuantileRule
from dpplan.privacy.bounds.rules import BoundsRule
from dpplan.sampling.replay import Replay
from dpplan.support.progress import Progress
from dpplan.support.types import Bools, Floats

# For so few columns of so many rows, dot products take half the time of a matrix product.
_NARROW, _LONG = 8, 500


def sums_of_products(rows: Floats) -> Floats:
    if rows.shape[-2] <= _NARROW and rows.shape[-1] >= _LONG and rows.strides[-1] == rows.itemsize:
        return np.asarray(np.vecdot(rows[..., None, :], rows[..., None, :, :]))
    return rows @ rows.swapaxes(-1, -2)


class SampleSpec(NamedTuple):
    """The parts of a plan that its samples depend on, besides the population."""

    n: int
    runs: int
    seed: int
    bounds: BoundsRule
    bounds_epsilon: float = 0.0
    limits: tuple[tuple[str, tuple[float, float]], ...] = ()
    group_errors: bool = False  # whether runs need those too: see Structure.with_group_errors
    focus: tuple[int, ...] = ()  # the terms' positions, for a mechanism that favours them

    def quantile_rule(self, population: Population) -> QuantileRule | None:
        """The numeric variables share the bounds' ε equally."""
        if self.bounds.quantiles is None or not population.numeric:
            return None
        return self.bounds.quantiles(self.n, self.bounds_epsilon / len(population.numeric))

    def public_limits(self, population: Population) -> PublicLimits | None:
        if not self.bounds.is_public:
            return None
        return population.public_limits(dict(self.limits), self.n)


@dataclass(frozen=True)
class SampleBounds:
    """One row a run, and one column for each of [1, X, y]."""

    lower: Floats
    upper: Floats
    escaped: Bools

    @classmethod
    def starting(cls, runs: int, width: int, limits: PublicLimits | None) -> "SampleBounds":
        """The public limits; or else bounds that suit dummies, with the rest to be filled in."""
        lower = np.eye(width)[0] if limits is None else limits.lower
        upper = np.ones(width) if limits is None else limits.upper
        return cls(
            np.tile(lower, (runs, 1)), np.tile(upper, (runs, 1)), np.zeros((runs, width), bool)
        )

    @classmethod
    def joined(cls, parts: Sequence["SampleBounds"]) -> "SampleBounds":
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

    def clip(self, rows: Floats, runs: slice = slice(None), out: Floats | None = None) -> Floats:
        """Twice as fast as NumPy's own clip."""
        raised = np.maximum(rows, self.lower[runs, :, None], out=out)
        return np.asarray(np.minimum(raised, self.upper[runs, :, None], out=raised))


class ClusterSquares(NamedTuple):
    """Over large clusters, each of whose pulls is its own effect plus the luck of its rows."""

    entries: Floats
    parts: Floats  # (3, runs, estimands): Σ effect², Σ effect·luck and Σ luck²
    usual_luck: Floats  # the variance that it gives each estimand


class Squares(NamedTuple):
    """For robust and clustered errors, each run's sums of squared pulls: see pulls.py."""

    entries: Floats
    of_picks: Floats  # their variances as the picks alone give them: see own_pulls.py
    replay: Replay
    clusters: ClusterSquares | None = None


@dataclass(frozen=True)
class Samples:
    """Each run's whitened sums of products, before and after clipping."""

    raw: Floats
    clipped: Floats
    bounds: SampleBounds
    squares: Squares | None = None
    clipped_squares: Squares | None = None
    group_squares: Squares | None = None  # by group, where the stated errors are not
    shifts: Floats | None = None  # in the coefficients, by large clusters' own effects

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        return cls(
            np.concatenate([part.raw for part in parts]),
            np.concatenate([part.clipped for part in parts]),
            SampleBounds.joined([part.bounds for part in parts]),
        )


def batches(runs: int, size: float, progress: Progress) -> Iterator[slice]:
    """The runs, about `size` at a time."""
    step = max(1, int(size))
    for start in range(0, runs, step):
        progress(start / runs)
        yield slice(start, min(start + step, runs))
