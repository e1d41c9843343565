"""Several batches of runs that take their steps together. A literal release is one batch of one.

The runs of a batch share its records and its guide. Only the totals are taken a batch at a time:
all else is small, and far quicker for many batches at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpplan.regression.mechanisms.newton.records import Records, Scores
from dpplan.support.types import Floats


class Batches(NamedTuple):
    """An array's first axis holds either each batch, or each run of each batch in turn."""

    records: Sequence[Records]
    rngs: Sequence[np.random.Generator]  # one each, so that no batch's noise depends on the others
    runs: int = 1  # in each

    def for_runs(self, values: Floats) -> Floats:
        """From one value a batch. A lone batch's is left to broadcast."""
        return values if len(values) == 1 else values.repeat(self.runs, axis=0)

    def split(self, values: Floats) -> Floats:
        """With the batch as a further first axis."""
        return values.reshape(len(self.records), -1, *values.shape[1:])

    def scores(
        self,
        coefficients: Floats,
        maps: Floats,
        factors: Sequence[Floats],
        more: tuple[Floats, Floats] | None = None,
    ) -> "BatchScores":
        """As `Records.scores`."""
        extras = [None] * len(factors) if more is None else zip(*map(self.split, more), strict=True)
        arguments = self.split(coefficients), self.split(maps), factors, extras
        return BatchScores(self, list(map(Records.scores, self.records, *arguments)))


class BatchScores(NamedTuple):
    """As `Scores`, for the runs of all the batches."""

    batches: Batches
    parts: list[Scores]

    @property
    def directions(self) -> int:
        return self.parts[0].directions

    def histogram(self, units: Floats) -> Floats:
        """With one unit a batch."""
        return np.concatenate(list(map(Scores.histogram, self.parts, units)))

    def total(self, clip: Floats) -> Floats:
        return np.concatenate(list(map(Scores.total, self.parts, self.batches.split(clip))))

    def squares(self, clip: Floats) -> Floats:
        return np.concatenate(list(map(Scores.squares, self.parts, self.batches.split(clip))))

    def largest(self) -> Floats:
        return np.concatenate([each.sizes.max(axis=1) for each in self.parts])
