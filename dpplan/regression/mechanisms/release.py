"""What a mechanism is given, and what it gives back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population
from dpplan.population.estimator import Fit
from dpplan.sampling.probe import Readings
from dpplan.sampling.samples import Samples, SampleSpec
from dpplan.support.types import Bools, Floats


class SampledRuns(NamedTuple):
    """The confidential data of every run."""

    population: Population
    spec: SampleSpec
    samples: Samples
    fit: Fit  # without privacy or clipping
    readings: Readings  # of the mechanism's probe, if it has one


@dataclass(frozen=True)
class Release:
    """What the server returns, one row a run and one column a term. NaN where it fails."""

    estimate: Floats
    se: Floats
    low: Floats
    high: Floats
    sd: Floats  # as `se`, but counting the noise even where the intervals leave it out
    repaired: Bools  # one a run: whether the noise made the sums impossible for any data
    fault: str | None = None  # why the first failed run failed, from a mechanism that can say

    @classmethod
    def symmetric(
        cls, estimate: Floats, se: Floats, margin: Floats, sd: Floats, repaired: Bools | None = None
    ) -> "Release":
        repaired = np.zeros(len(estimate), bool) if repaired is None else repaired
        return cls(estimate, se, estimate - margin, estimate + margin, sd, repaired)

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.estimate, self.se, self.low, self.high, self.sd, self.repaired]
