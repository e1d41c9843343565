"""Checks that the subgroups of a partition, which cost only their maximum, share no rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype

from dpplan.data.tables.source import TableSource
from dpplan.project.items import Item
from dpplan.support.errors import InputError
from dpplan.support.types import Bools


@dataclass(frozen=True)
class Footprint:
    """The rows of its table that an item uses."""

    item: Item
    source: TableSource
    frame: pd.DataFrame
    rows: Bools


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
        elif (shared := int((one.rows & other.rows).sum())) and (
            same_file or _same_cells(one.frame, other.frame)
        ):
            raise InputError(
                f"{pair}, but {shared:,} rows are in both, so their costs add. Give them row "
                "filters that don't overlap, or clear the subgroup of one."
            )
