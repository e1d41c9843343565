"""What it takes to draw each run's picks again, which is far less to keep than the picks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpplan.support.types import Floats


@dataclass(frozen=True)
class Tail:
    """How crowded one tail of one column was, in the samples behind each run's bounds."""

    column: int
    side: int  # -1 for the lower tail, 1 for the upper
    share: float  # of the population
    edge: float
    share_of_ties: float  # of the rows at the edge, those that count as in the tail
    surplus: Floats  # a standard normal score for each run, independent of other tails'

    def membership(self, rows: Floats) -> Floats:
        values = rows[self.column]
        return np.where(
            values == self.edge, self.share_of_ties, self.side * (values - self.edge) > 0
        )


@dataclass(frozen=True)
class Replay:
    runs: int
    batch_runs: int
    # The generator's state before each batch, so far as the batches have been drawn.
    states: list[Mapping[str, Any]]
    tails: Sequence[Tail] = ()
    outer_share: float = 0.0  # of each end of each numeric column, whose rows are all single
