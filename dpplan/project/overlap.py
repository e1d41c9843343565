"""Checks that the subgroups of a partition, which cost only their maximum, share no row or unit."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from dpplan.data.formula.columns import condition_values
from dpplan.data.formula.reading import read_model
from dpplan.data.formula.values import column_named
from dpplan.data.steps.applying import prepared
from dpplan.data.tables.source import TableSource
from dpplan.project.items import Item
from dpplan.regression.plan import RegressionPlan
from dpplan.support.errors import InputError
from dpplan.support.types import Bools


@dataclass(frozen=True)
class Footprint:
    """The rows of its table that an item uses."""

    item: Item
    source: TableSource
    frame: pd.DataFrame
    rows: Bools
    unit: tuple[str, ...]  # the columns that name its privacy unit, unless that is the row

    @classmethod
    def of(cls, item: Item, frame: pd.DataFrame, has_a_unit: bool) -> "Footprint":
        plan = item.plan
        unit: tuple[str, ...] = ()
        assert plan is not None and plan.data is not None
        table = frame.reset_index(drop=True)
        if isinstance(plan, RegressionPlan):
            table = prepared(table, plan.data.steps)
            model = read_model(plan.data.formula, table)
            own_filter = model.where
            if has_a_unit:
                unit = (item.stated_unit,) if item.stated_unit else model.options.cluster
        else:
            own_filter = plan.statistic.group if plan.statistic.type == "count" else ""
        meets = condition_values(table, plan.data.where) * condition_values(table, own_filter) == 1
        rows = np.isin(np.arange(len(frame)), table.index[meets])
        return cls(item, plan.data, frame, rows, unit)

    def units_shared(self, rows: Bools) -> int:
        """How many of its privacy units also have some of these rows of its table."""
        if not self.unit:
            return 0
        columns = [column_named(self.frame, name) for name in self.unit]
        units = self.frame.groupby(columns, observed=True).ngroup().to_numpy()
        return int((np.intersect1d(units[self.rows], units[rows]) >= 0).sum())


def _origin(source: TableSource, folder: Path | None) -> Hashable:
    file = (folder / source.file).resolve() if folder and source.file else source.file
    return file, source.example, source.sheet


def _same_cells(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    """Whether two tables are copies, but for their missing codes and column types."""
    if one.shape != other.shape or not one.columns.equals(other.columns):
        return False
    compared = False
    for place in range(one.shape[1]):
        left, right = one.iloc[:, place], other.iloc[:, place]
        if is_numeric_dtype(left) == is_numeric_dtype(right):
            known = left.notna().to_numpy() & right.notna().to_numpy()
            if (left.to_numpy()[known] != right.to_numpy()[known]).any():
                return False
            compared |= bool(known.any())
    return compared


def _overlap(one: Footprint, other: Footprint) -> str:
    """What two footprints on one table share, in words."""
    if shared := int((one.rows & other.rows).sum()):
        return f"{shared:,} rows are"
    for own, rest in ((one, other), (other, one)):
        if shared := own.units_shared(rest.rows):
            return f'{shared:,} values of "{"#".join(own.unit)}" have rows'
    return ""


def check_disjoint(footprints: Sequence[Footprint], folder: Path | None) -> None:
    """A table is known by its cells too, since one file can go by many names."""
    for one, other in combinations(footprints, 2):
        first, second = one.item, other.item
        if (
            first.partition.casefold() != second.partition.casefold()
            or first.subgroup.casefold() == second.subgroup.casefold()
        ):
            continue
        pair = (
            f'"{first.name}" and "{second.name}" are in different subgroups of "{first.partition}"'
        )
        same_file = _origin(one.source, folder) == _origin(other.source, folder)
        if len(one.rows) != len(other.rows):
            # Two uploads may share a name, and then differ in their fingerprints.
            if same_file and len({one.source.fingerprint, other.source.fingerprint} - {None}) < 2:
                raise InputError(
                    f"{pair}, but they read different numbers of rows from one table, so an "
                    "overlap can't be ruled out. Give them the same reading options."
                )
        elif (overlap := _overlap(one, other)) and (
            same_file or _same_cells(one.frame, other.frame)
        ):
            raise InputError(
                f"{pair}, but {overlap} in both, so their costs add. Give them row filters that "
                "don't overlap, or clear the subgroup of one."
            )
