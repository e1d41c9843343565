"""What every kind of statistic gives, and the noise that they share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dpplan.privacy.margins import power_sums
from dpplan.privacy.noise import Noise
from dpplan.summaries.plan import StatisticPrivacy
from dpplan.support.types import Floats


@dataclass(frozen=True)
class Releases:
    """One row a run and one column a term. A run with no answer holds NaN."""

    private: Floats
    intervals: Callable[[], tuple[Floats, Floats]]  # on demand: a search for ε needs none


@dataclass(frozen=True)
class StatisticSamples:
    """The statistic without noise: in the population, and in each run's rows."""

    terms: tuple[str, ...]
    truth: Floats
    clipped_truth: Floats
    plain: Floats
    clipped: Floats
    distinct: int  # runs may share samples
    unit: float  # the least error worth aiming at, where the truth is 0
    linear: bool  # whether the noise averages to exactly 0


class StatisticEstimator(Protocol):
    """Draws its samples and its noise once, so that results are smooth in ε."""

    samples: StatisticSamples

    def release(self, epsilon: float) -> Releases: ...


def stratified_uniform(rng: np.random.Generator, runs: int, columns: int) -> Floats:
    """A Latin hypercube. Each run is an ordinary draw, and together they cover the tails evenly."""
    strata = rng.permuted(np.tile(np.arange(runs), (columns, 1)), axis=1).T
    uniform: Floats = (strata + rng.random((runs, columns))) / runs
    return np.clip(uniform, 1e-16, 1 - 1e-16)


def stratified_noise(noise: Noise, rng: np.random.Generator, runs: int, columns: int) -> Floats:
    """Draws of scale 1."""
    return noise.quantile(stratified_uniform(rng, runs, columns))


def margin(privacy: StatisticPrivacy, sampling_variance: Floats, scales: list[Floats]) -> Floats:
    """Half the width of an interval that counts sampling, and noises of these scales."""
    variances = privacy.noise.variance * np.stack(np.broadcast_arrays(*scales), axis=-1) ** 2
    return privacy.noise.margin(sampling_variance, power_sums(variances), privacy.confidence)[1]
