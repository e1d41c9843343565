"""How a mechanism learns more of a sample than its sums of products."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from dpplan.population.base import Population
from dpplan.sampling.samples import SampleBounds, SampleSpec
from dpplan.support.progress import Progress
from dpplan.support.types import Floats

# Arrays by name, each with the run as its first axis.
Readings = dict[str, np.ndarray]
# Given each batch of runs in turn: its clipped rows, as (runs, columns of [1, X, y], n).
Reader = Callable[[Floats, SampleBounds], Readings]


class Probe(ABC):
    """Make it a frozen dataclass of what it depends on: equal probes share their readings."""

    @abstractmethod
    def reader(self, population: Population, spec: SampleSpec) -> Reader:
        """For the rows engine. It must leave the rows as they are."""

    def needs_rows(self, n: int) -> bool:
        """A probe that can `draw` its readings says where it need not see the rows."""
        return True

    def draw(self, population: Population, spec: SampleSpec, progress: Progress) -> Readings:
        """For the fast engine: readings with the same distribution, from no rows."""
        raise NotImplementedError

    def values_held(self, n: int, width: int) -> float:
        """About how many numbers its reader holds at once, besides the rows."""
        return n * width
