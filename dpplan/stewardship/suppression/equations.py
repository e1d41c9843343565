"""Sums between cells, before they are put in one matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dpplan.support.types import Floats, Ints


class Equations(NamedTuple):
    """One entry a term. The terms of each line come to 0, with the whole counted negative."""

    line: Ints
    cell: Ints
    weight: Floats

    @classmethod
    def of_lines(cls, lines: Ints) -> "Equations":
        """The last cell of each row is the sum of the others."""
        count, length = lines.shape
        weights = np.tile(np.append(np.ones(length - 1), -1), count)
        return cls(np.repeat(np.arange(count), length), lines.ravel(), weights)

    @classmethod
    def joined(cls, every: Sequence["Equations"]) -> "Equations":
        every = [cls.of_lines(np.zeros((0, 1), dtype=int)), *every]
        starts = np.cumsum([0, *(each.lines for each in every[:-1])])
        return cls(
            np.concatenate([each.line + start for each, start in zip(every, starts, strict=True)]),
            np.concatenate([each.cell for each in every]),
            np.concatenate([each.weight for each in every]),
        )

    @property
    def lines(self) -> int:
        return int(self.line.max(initial=-1)) + 1

    def matrix(self, variables: Ints) -> sparse.csr_array:
        """`variables` gives each cell's column."""
        places = self.line, variables[self.cell]
        sums = sparse.csr_array((self.weight, places), shape=(self.lines, variables.max() + 1))
        sums.eliminate_zeros()
        return sums

    def pairs(self) -> Ints:
        """The cells of those lines that say only that one cell is another."""
        is_pair = (np.bincount(self.line) == 2) & (np.bincount(self.line, self.weight) == 0)
        terms = np.flatnonzero(is_pair[self.line])
        return self.cell[terms[np.argsort(self.line[terms], kind="stable")]].reshape(-1, 2)
