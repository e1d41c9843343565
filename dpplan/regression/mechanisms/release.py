"""What a mechanism is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population
from dpplan.population.estimator import Fit
from dpplan.population.rows import Rows
from dpplan.sampling.probe import Readings
from dpplan.sampling.samples import SampleBounds, Samples, SampleSpec
from dpplan.support.types import Bools, Floats


class SampledRuns(NamedTuple):
    """The confidential data of every run."""

    population: Population
    spec: SampleSpec
    samples: Samples
    fit: Fit  # without privacy or clipping
    readings: Readings  # of the mechanism's probe, if it has one
    group_entries: Floats | None = None  # the variances of that fit, if the spec asks for them


@dataclass(frozen=True)
class Release:
    """What the server returns, one row a run and one column an estimand. NaN where it fails."""

    estimate: Floats
    se: Floats
    low: Floats
    high: Floats
    sd: Floats  # as `se`, but counting the noise even where the intervals leave it out
    repaired: Bools  # one a run: whether the noise made the sums impossible for any data
    fault: str | None = None  # why the first failed run failed, from a mechanism that can say
    covariances: Floats | None = None  # the entries after the variances, for any joint tests
    error_sd: Floats | None = None  # one a run, if the server releases it
    p_value: Floats | None = None  # if it has noise of its own, apart from the estimate's

    @classmethod
    def symmetric(
        cls, estimate: Floats, se: Floats, margin: Floats, sd: Floats, repaired: Bools | None = None
    ) -> "Release":
        repaired = np.zeros(len(estimate), bool) if repaired is None else repaired
        return cls(estimate, se, estimate - margin, estimate + margin, sd, repaired)

    @classmethod
    def joined(cls, parts: Sequence["Release"]) -> "Release":
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name, value in vars(parts[0]).items()
            if isinstance(value, np.ndarray)
        }
        return replace(parts[0], **arrays)  # type: ignore[arg-type]

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.estimate, self.se, self.low, self.high, self.sd, self.repaired]


# One literal release, from real rows that lie within these bounds.
Releaser = Callable[[Rows, SampleBounds], Release]
