"""From a sheet of cells to tables that add up, in any number of dimensions."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd

from dpplan.display.formatting import listing
from dpplan.stewardship.suppression.equations import Equations
from dpplan.stewardship.suppression.structure.axes import ROUNDING, TableAxis, Texts
from dpplan.stewardship.suppression.structure.derived import refuse_by_name, refuse_sizes_in
from dpplan.stewardship.suppression.structure.margins import (
    Summing,
    check_combinations,
    read_margins,
)
from dpplan.stewardship.suppression.structure.sheet import Sheet
from dpplan.support.errors import InputError
from dpplan.support.types import Bools, Floats, Ints

MAX_CELLS, MAX_TABLES, MAX_DIMENSIONS = 100_000, 2_000, 6
NO_CELL = -1  # the last cell stands for every zero that is not printed
UNNAMED = "Table"


class Origin(IntEnum):
    FILE = 0
    ADDED = 1  # a total that the file lacks
    ZERO = 2  # a cell with no row, which a reader takes for 0
    UNPUBLISHED = 3  # a margin of a kind that the file leaves out


def in_full(value: float) -> str:
    """A cell's figure, with all the digits that it may have."""
    return f"{value:,.15g}"


@dataclass(frozen=True, eq=False)
class PublishedTable:
    name: str
    source: str  # its name in the file, which it shares with those that a dimension separates
    fixed: dict[str, str]  # its labels in such dimensions
    axes: list[TableAxis]
    cells: Ints  # positions in the layout, with one axis a dimension

    def labels_at(self, place: tuple[int, ...]) -> str:
        return " / ".join(axis.labels[at] for axis, at in zip(self.axes, place, strict=True))

    def sums(self) -> Iterator[Equations]:
        for index, axis in enumerate(self.axes):
            for whole, parts in axis.parts.items():
                lines = np.moveaxis(self.cells, index, -1)[..., [*parts, whole]]
                lines = lines.reshape(-1, len(parts) + 1)
                yield Equations.of_lines(lines[(lines != NO_CELL).any(axis=1)])


@dataclass(frozen=True, eq=False)
class Layout:
    """The cells are the sheet's rows, then those that it leaves out, and last NO_CELL."""

    sheet: Sheet
    tables: list[PublishedTable]
    values: Floats
    origins: Ints
    notes: list[str]

    def _by_cell(self, figures: list[Ints]) -> Ints:
        every = np.zeros(len(self.values), dtype=int)
        for table, own in zip(self.tables, figures, strict=True):
            every[table.cells] = own
        return every

    @cached_property
    def table_of(self) -> Ints:
        return self._by_cell([*np.arange(len(self.tables))])

    @cached_property
    def is_margin(self) -> Bools:
        return self._by_cell([_kinds(table.axes) for table in self.tables]) > 0

    @cached_property
    def is_whole(self) -> Bools:
        """Which cells are in a table of whole numbers."""
        return np.asarray(np.bincount(self.table_of, self.values % 1)[self.table_of] == 0)

    @cached_property
    def printed(self) -> Ints:
        return np.flatnonzero(self.origins[:NO_CELL] != Origin.UNPUBLISHED)

    @cached_property
    def labels(self) -> pd.DataFrame:
        """Each cell's label in each dimension."""
        names = self.sheet.labels.columns
        columns = {name: np.full(len(self.values), "", dtype=object) for name in names}
        for table in self.tables:
            places = np.nonzero(table.cells != NO_CELL)
            for name, label in table.fixed.items():
                columns[name][table.cells[places]] = label
            for axis, at in zip(table.axes, places, strict=True):
                columns[axis.name][table.cells[places]] = np.array(axis.labels, dtype=object)[at]
        return pd.DataFrame(columns, dtype="str")

    @cached_property
    def sources(self) -> "pd.Series[str]":
        names = np.array([table.source for table in self.tables], dtype=object)
        return pd.Series(names[self.table_of], dtype="str")

    @cached_property
    def names(self) -> "pd.Series[str]":
        """Each cell, as a message names it."""
        names = pd.Series(
            [" / ".join(filter(None, labels)) for labels in self.labels.to_numpy()], dtype="str"
        )
        return names + ' in "' + self.sources + '"' if self.sources.nunique() > 1 else names


def _kinds(axes: list[TableAxis]) -> Ints:
    """A number that cells share if they are at the same level in every dimension. Inner is 0."""
    levels = np.ix_(*(axis.levels for axis in axes))
    return np.asarray(np.ravel_multi_index(levels, [each.max() + 1 for each in levels]))


def _first(among: Bools) -> tuple[int, ...]:
    return tuple(np.argwhere(among)[0].tolist())


def _summed(table: PublishedTable, given: Floats) -> Floats:
    """Every cell's figure as the inner cells make it. The file's own margins must agree."""
    values = np.nan_to_num(given)
    for index, axis in enumerate(table.axes):
        along = np.moveaxis(values, index, 0)
        for whole, parts in axis.parts.items():
            along[whole] = along[parts].sum(axis=0)
    if (wrong := np.abs(values - given) > ROUNDING * given).any():
        place = _first(wrong)
        raise InputError(
            f'The margins of "{table.name}" don\'t add up: the parts of {table.labels_at(place)} '
            f"sum to {in_full(values[place])}, but it is {in_full(given[place])}. Correct the "
            "figures, and give them unrounded, with every category that the total covers. For a "
            'subtotal, name it in a column "parent" beside its parts.'
        )
    return values


def _complete(
    table: PublishedTable, values: Floats, summing: dict[str, Summing]
) -> tuple[Bools, Ints]:
    """Which cells that have no row are needed, and where each comes from."""
    is_given, kinds = table.cells != NO_CELL, _kinds(table.axes)
    is_added = np.zeros_like(is_given)
    for flags in np.ix_(*(np.isin(a.labels, [*summing[a.name].added]) * 1 for a in table.axes)):
        is_added |= flags > 0
    is_left_out = ~is_added & ~np.isin(kinds, kinds[is_given]) & (kinds > 0)
    if (lacking := ~(is_given | is_added | is_left_out) & (values > 0)).any():
        margin = table.labels_at(_first(lacking))
        raise InputError(f'"{table.name}" lacks the margin {margin}. Add a row for it.')
    # Where one dimension lies within another, most combinations don't exist.
    needed = ~is_given & ((values > 0) | (not is_left_out.any()))
    origins = np.select([is_added, is_left_out], [Origin.ADDED, Origin.UNPUBLISHED], Origin.ZERO)
    return needed, origins


def _pieces(rows: Ints, labels: list[Texts]) -> list[Ints]:
    """The rows, apart for each combination of these labels."""
    pieces = defaultdict(list)
    for row, *key in zip(rows.tolist(), *(own[rows] for own in labels), strict=True):
        pieces[*key].append(row)
    return [*map(np.array, pieces.values())]


def _table(source: str, sheet: Sheet, rows: Ints, summing: dict[str, Summing]) -> PublishedTable:
    axes, places, fixed = [], [], {}
    for name, each in summing.items():
        own = sheet.texts[name][rows].tolist()
        if each.total is None and not each.parents:
            fixed[name] = own[0]
            continue
        axes.append(TableAxis.of(name, [*dict.fromkeys(own)], each.parents, each.total))
        place = {label: index for index, label in enumerate(axes[-1].labels)}
        places.append([place[label] for label in own])
    name = ", ".join([source] * bool(source) + [*fixed.values()]) or UNNAMED
    if len(axes) > MAX_DIMENSIONS:
        raise InputError(f'"{name}" has {len(axes)} dimensions. Use at most {MAX_DIMENSIONS}.')
    shape = [len(axis.labels) for axis in axes]
    check_combinations(name, math.prod(shape))
    cells = np.full(shape, NO_CELL)
    cells[*places] = rows
    return PublishedTable(name, source or UNNAMED, fixed, axes, cells)


def _refuse_repeats(sheet: Sheet) -> None:
    every = sheet.labels.assign(table=sheet.tables)
    for *labels, table in every[every.duplicated()].head(1).to_numpy():
        raise InputError(
            f'The cell {" / ".join(filter(None, labels))} appears twice in "{table or UNNAMED}". '
            'Give each cell once, and tell tables apart in a column named "table". If the file '
            'has one row a cell, name its column of figures "value".'
        )


def _refuse_size(cells: int, tables: int) -> None:
    for count, most, noun in ((cells, MAX_CELLS, "cells"), (tables, MAX_TABLES, "tables")):
        if count > most:
            raise InputError(
                f"There are more than {most:,} {noun}, the most that can be protected at once. "
                "Put tables that share no figures in files of their own."
            )


def read_layout(sheet: Sheet, *, add_totals: bool) -> Layout:
    _refuse_repeats(sheet)
    _refuse_size(len(sheet.values), sheet.tables.nunique())
    refuse_by_name(sheet.tables.unique(), "rename it")
    refuse_sizes_in(sheet.tables.unique())
    tables: list[PublishedTable] = []
    values, origins = [sheet.values], [np.full(len(sheet.values), Origin.FILE)]
    count, notes, unsummed = len(sheet.values), [], dict[str, None]()
    given = np.append(sheet.values, np.nan)
    for rows in _pieces(np.arange(count), [sources := sheet.tables.to_numpy(dtype=object)]):
        source = sources[rows[0]]
        summing, said = read_margins(source or UNNAMED, sheet, rows, add_totals)
        apart = [name for name, each in summing.items() if not (each.total or each.parents)]
        pieces = _pieces(rows, [sheet.texts[name] for name in apart])
        _refuse_size(count, len(tables) + len(pieces))
        notes += said
        for name, each in summing.items():
            if each.total is None and len({*sheet.texts[name][rows]}) > 1:
                unsummed[name] = None
        for own in pieces:
            table = _table(source, sheet, own, summing)
            summed = _summed(table, given[table.cells])
            needed, origin = _complete(table, summed, summing)
            table.cells[needed] = np.arange(count, count := count + int(needed.sum()))
            _refuse_size(count, 0)
            tables.append(table)
            values.append(summed[needed])
            origins.append(origin[needed])
    all_origins = np.concatenate([*origins, [Origin.ZERO]])
    if unsummed:
        names = ["the columns" if name == "col" else f'"{name}"' for name in unsummed]
        notes.append(f"There is no total over {listing(names)}. If you publish one, add it here.")
    if (all_origins == Origin.UNPUBLISHED).any():
        notes.append("The file leaves some margins out. If you publish them, add them here.")
    all_values = np.concatenate([*values, [0.0]])
    return Layout(sheet, tables, all_values, all_origins, [*dict.fromkeys(notes)])
