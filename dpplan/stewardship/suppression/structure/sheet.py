"""What the columns of a steward's file are: labels, parents, figures, or something else."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dpplan.display.formatting import listing
from dpplan.stewardship.columns import Columns, plain_name, spelt_alike
from dpplan.stewardship.suppression.structure import crosstab, marks
from dpplan.stewardship.suppression.structure.axes import Texts
from dpplan.stewardship.valuation.values import CELL_COLUMNS, TOTAL, is_total
from dpplan.support.errors import InputError
from dpplan.support.types import Floats

MAX_VALUE = 1e15  # above this, not every whole number has a float
_FIGURES = (*marks.COUNTS, "amount")
_PARENT = re.compile(r"parent(?:_of)?(?:_(?P<after>.+))?|(?P<before>.+)_parent")
_MAIN = ("row", "col")


@dataclass(frozen=True, eq=False)
class Sheet:
    """One row a cell. A label is "" where its table doesn't have that dimension."""

    tables: "pd.Series[str]"
    labels: pd.DataFrame  # a column for each dimension
    parents: dict[str, "pd.Series[str]"]  # by dimension, each under its own column's name
    values: Floats
    rest: Columns | None  # the columns that say more about the cells; a cross-tab has none
    heading: str = "value"  # of the figures

    @property
    def is_crosstab(self) -> bool:
        return self.rest is None

    @cached_property
    def texts(self) -> dict[str, Texts]:
        """The labels as plain arrays, which are far quicker to cut into thousands of tables."""
        return {name: self.labels[name].to_numpy(dtype=object) for name in self.labels.columns}

    @property
    def main(self) -> list[str]:
        """The dimensions that get totals if the file has none."""
        if self.is_crosstab or not {*_MAIN} <= {*self.labels}:
            return [*self.labels.columns]
        return [*_MAIN]


def _parent_columns(columns: Columns) -> list[str]:
    return [name for name in columns.frame.columns if _PARENT.fullmatch(plain_name(name))]


def _parents(columns: Columns, labels: pd.DataFrame, first: str) -> dict[str, "pd.Series[str]"]:
    """A plain `parent` belongs to the dimension whose labels it uses, or else to `first`."""
    found: dict[str, pd.Series[str]] = {}
    by_name = {plain_name(name): name for name in labels.columns}
    for name in _parent_columns(columns):
        text, said = columns.labels(name, blanks=True), _PARENT.fullmatch(plain_name(name))
        assert said
        text = text.mask(is_total(text), "")
        if stated := said["after"] or said["before"]:
            if (dimension := by_name.get(stated)) is None:
                raise InputError(
                    f'The column "{name}" gives parents for "{stated}", which is not a dimension. '
                    f"The dimensions are {listing([*labels.columns], 8)}. Rename it."
                )
        else:
            uses = (own for own in labels.columns if labels[own].isin(text[text != ""]).any())
            dimension = next(uses, first)
        if dimension in found:
            raise InputError(
                f'"{found[dimension].name}" and "{name}" both give parents for "{dimension}". Name '
                f'each after its own dimension, as in "{dimension}_parent".'
            )
        if (text != "").all() and not (labels[dimension] == "NA").any():
            text = text.mask(text == "NA", "")  # R's way to write an empty cell
        alike = spelt_alike(pd.concat([labels[dimension], text], ignore_index=True))
        found[dimension] = alike[len(text) :].reset_index(drop=True).rename(name)
    return found


def _without_row_numbers(columns: Columns) -> Columns:
    """R and pandas number the rows in a first column, which the reader names "row"."""
    first = columns.frame.iloc[:, 0]
    if first.name != "row" or first.dtype.kind != "i" or "col" in columns:
        return columns
    others = columns.others(CELL_COLUMNS)
    has_labels = any(crosstab.holds_labels(columns, name) for name in others[:2])
    is_running = first.is_unique and first.is_monotonic_increasing
    return columns.without(["row"]) if has_labels and is_running else columns


def _figures(columns: Columns) -> str | None:
    """The one column that holds the figures. A cross-tab has none."""
    if "value" in columns:
        return columns.need("value")
    names = columns.without(_parent_columns(columns)).others(CELL_COLUMNS)
    # A capital N that isn't last is more likely to stand for No or North.
    sizes = (name for name in names if name == "n" or name == names[-1] == "N")
    named = columns.find(*_FIGURES) or next(sizes, None)
    if "col" in columns or "protection" in columns:
        numeric = [name for name in names if not crosstab.holds_labels(columns, name)]
        return named or (numeric[0] if len(numeric) == 1 else columns.need("value"))
    body = crosstab.split(columns.without(_parent_columns(columns)))[1]
    if not body:
        columns.need("value")
    if len(body) == 1:
        return body[0]
    is_a_total = named in body and crosstab.is_sum_of_others(columns, body, named)
    return None if is_a_total or crosstab.has_total(body) else named


def _dimensions(columns: Columns, figures: str, tables: "pd.Series[str]") -> pd.DataFrame:
    """`row`, `col`, any column with a Total, and as few others as tell the cells apart.

    No other column is published, since one such as a percentage would give hidden cells away.
    """
    place = {name: index for index, name in enumerate(columns.frame.columns)}
    labels, others = {}, columns.others([*CELL_COLUMNS, figures, *_parent_columns(columns)])
    for name in others:
        text, column = columns.labels(name, blanks=True), columns.frame[name]
        is_ragged = ((text == "").groupby(tables).nunique() > 1).any()
        is_amount = column.dtype.kind == "f" and (column % 1 > 0).any()
        if is_total(text).any() or not (is_ragged or is_amount):
            labels[name] = text
    labels |= {name: columns.labels(name, blanks=True) for name in _MAIN if name in columns}
    frame = pd.DataFrame({name: text.mask(is_total(text), TOTAL) for name, text in labels.items()})

    def unlikeliness(name: str) -> tuple[bool, bool, bool, int, bool]:
        is_flag, is_after = marks.says_yes_or_no(columns, name), place[name] > place[figures]
        distinct, has_numbers = frame[name].nunique(), columns.has_numbers(name)
        is_measure = has_numbers and is_after and 2 * distinct > len(frame)
        return is_measure, is_flag, is_after, distinct, has_numbers

    def repeats(kept: pd.DataFrame) -> int:
        return int(kept.assign(table=tables).duplicated().sum())

    optional = [name for name in frame if name not in _MAIN and TOTAL not in frame[name].to_numpy()]
    least = repeats(frame)
    for name in sorted(map(str, optional), key=unlikeliness, reverse=True):
        if frame.shape[1] > 1 and repeats(frame.drop(columns=name)) == least:
            frame = frame.drop(columns=name)
    if frame.empty:
        for name in others:
            columns.labels(name)  # refuses the empty label that kept it from being a dimension
        columns.need("row")
    for name in frame.columns:
        is_blank = frame[name] == ""
        is_unused = is_blank.groupby(tables).transform("all") & (frame != "").any(axis=1)
        remedy = "Fill it in on every row of its table, and write Total for a margin."
        columns.refuse_rows(is_blank & ~is_unused, name, "empty", remedy)
    return frame


def _read_crosstab(columns: Columns, tables: "pd.Series[str]") -> Sheet:
    stub, cells = crosstab.read(columns.without(_parent_columns(columns)), tables)

    def repeated(column: "pd.Series[str]") -> "pd.Series[str]":
        return column.iloc[cells["line"]].reset_index(drop=True)

    parents = _parents(columns, stub, stub.columns[-1])
    labels = pd.DataFrame({name: repeated(stub[name]) for name in stub} | {"col": cells["col"]})
    parents = {name: repeated(text) for name, text in parents.items()}
    return Sheet(repeated(tables), labels, parents, cells["value"].to_numpy(), None)


def read_sheet(columns: Columns) -> Sheet:
    columns = _without_row_numbers(columns)
    tables = pd.Series("", columns.frame.index, dtype="str")
    if "table" in columns:
        tables = columns.labels("table")
    if (figures := _figures(columns)) is None:
        sheet = _read_crosstab(columns, tables)
    else:
        labels = _dimensions(columns, figures, tables)
        first = "row" if "row" in labels else labels.columns[0]
        used = [*map(columns.need, labels.columns), figures, *_parent_columns(columns)]
        heading = "value" if plain_name(figures) == "value" else str(figures)
        parents, values = _parents(columns, labels, first), columns.numbers(figures)
        sheet = Sheet(tables, labels, parents, values, columns.without(used), heading)
    if (largest := np.max(sheet.values)) >= MAX_VALUE:
        raise InputError(f"The figure {largest:g} is too large. Use larger units.")
    return sheet
