"""Rows in groups: absorbed levels, clusters and privacy units."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from dpplan.data.formula.absorbing import crossed
from dpplan.data.formula.fit_options import Crossing, crossing_name
from dpplan.data.formula.values import column_named
from dpplan.support.types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Grouping:
    """`codes` has one for each of a design's rows. They run from 0, and skip none."""

    name: str
    codes: Ints

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1


def grouping(frame: pd.DataFrame, crossing: Crossing, rows: Bools | Ints) -> Grouping:
    """None of `rows` may lack a value. Any type of column will do, dates too."""
    columns = [column_named(frame, name) for name in crossing]
    codes = [pd.factorize(column.iloc[rows])[0].astype(np.int64) for column in columns]
    name = crossing_name(tuple(str(column.name) for column in columns))
    return Grouping(name, reduce(crossed, codes))


def not_singletons(absorbed: Sequence[Ints], copies: Floats) -> Bools:
    """Leaving out a row that is alone in its level can leave another alone, so it repeats."""
    left = np.arange(len(copies))
    while True:
        is_alone = np.zeros(len(left), dtype=bool)
        for levels in absorbed:
            is_alone |= np.bincount(levels[left], copies[left])[levels[left]] == 1
        if not is_alone.any():
            return np.asarray(np.bincount(left, minlength=len(copies)) > 0)
        left = left[~is_alone]
