"""A steward's file, and its columns by name, whatever their case and spacing."""

import copy
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import model_validator

from dpplan.data.tables.as_typed import AS_TYPED
from dpplan.data.tables.cells import Cells
from dpplan.data.tables.layout import ROW_NAMES
from dpplan.data.tables.load import load_table
from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import counted, listing
from dpplan.plan.base import Section
from dpplan.plan.fields import LARGEST_LIMIT, Text
from dpplan.support.errors import InputError, suggest
from dpplan.support.types import Bools, Floats

_ANSWERS = {"yes": "1", "true": "1", "no": "0", "false": "0"}
NO_WORDS = ("0", "no", "n", "false", "f")
_FLAG_WORDS = ("", *NO_WORDS, "-", "1", "yes", "y", "true", "t", "x", "*", "✓", "✔", "✗")
# The reader gives these as it gives an empty cell, so a message can't tell which the file had.
EMPTY = "empty or a mark for missing, such as NA or N/A,"


class FromFile(Section):
    """A `file`, with the reader's options in `data`."""

    file: Text | None = None
    data: TableSource = TableSource()

    @model_validator(mode="after")
    def _only_reading_options(self) -> Self:
        if self.data.file or self.data.example or self.data.where:
            raise ValueError(
                "In this kind of plan [data] says only how to read the file, so it takes no file, "
                "example or where. Put file above the first section."
            )
        return self

    @property
    def source(self) -> TableSource:
        return self.data.model_copy(update={"file": self.file, "keep_text": True})

    def table(self, given: pd.DataFrame | None, folder: Path | None) -> pd.DataFrame | None:
        """The table given in memory, or else the file's. None means the example."""
        return load_table(self.source, folder) if given is None and self.file else given


def plain_name(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def _as_label(value: object) -> str:
    return f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value)


def _as_labels(column: pd.Series) -> "pd.Series[str]":
    codes, distinct = pd.factorize(column)
    spelt = [" ".join(_as_label(value).split()) for value in distinct]
    return pd.Series(np.array([*spelt, ""], dtype=object)[codes], dtype="str")


def folded(labels: "pd.Series[str]") -> "pd.Series[str]":
    """Without the differences of case, width and a final stop."""
    return labels.str.normalize("NFKC").str.casefold().str.rstrip(".")


def spelt_alike(labels: "pd.Series[str]") -> "pd.Series[str]":
    return labels.groupby(folded(labels)).transform("first")


class Columns:
    """`what` names the table in messages, as in "the page views"."""

    def __init__(self, frame: pd.DataFrame, what: str, max_rows: int) -> None:
        filled = frame.dropna(how="all")
        self.frame = filled.reset_index(drop=True)
        self._typed = {
            name: texts.reindex(filled.index)
            for name, texts in frame.attrs.get(AS_TYPED, {}).items()
        }
        self._what = what
        if not 0 < len(self.frame) <= max_rows:
            raise InputError(
                f"There are {len(self.frame):,} rows in {what}. Give from 1 to {max_rows:,}."
            )

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def find(self, *names: str) -> str | None:
        """The file's own spelling of the first of `names` that it has."""
        for name in names:
            if name in self.frame.columns:
                return name
            found = [own for own in self.frame.columns if plain_name(own) == plain_name(name)]
            if len(found) > 1:
                raise InputError(f'{listing(found)} in {self._what} all mean "{name}". Keep one.')
            if found:
                return found[0]
        return None

    def others(self, used: Iterable[str]) -> list[str]:
        """The remaining columns, less any that are empty."""
        taken = {plain_name(name) for name in (*used, ROW_NAMES)}
        filled = self.frame.columns[self.frame.notna().any()]
        return [name for name in filled if plain_name(name) not in taken]

    def without(self, names: Iterable[str]) -> Self:
        rest = copy.copy(self)
        rest.frame = self.frame.drop(columns=list(names))
        return rest

    def need(self, name: str) -> str:
        if (found := self.find(name)) is None:
            own = [str(each) for each in self.frame.columns]
            raise InputError(
                f'There is no column "{name}" in {self._what}.{suggest(name, own)} '
                f"The columns are {listing(own, 12)}."
            )
        return found

    def refuse_rows(self, bad: Iterable[bool], name: str, fault: str, remedy: str) -> None:
        if len(rows := np.flatnonzero(np.asarray(bad))):
            text = self.typed(name).iloc[rows[0]]
            shown = f" ({text[:40]})" if text else ""
            raise InputError(
                f'"{name}" is {fault} in {counted(len(rows), "row")} of {self._what}, first in row '
                f"{rows[0] + 1:,} under the header{shown}. {remedy}"
            )

    def _text(self, name: str) -> "pd.Series[str]":
        return _as_labels(self.frame[self.need(name)])

    def typed(self, name: str) -> "pd.Series[str]":
        """Where the reader kept the file's text, NA is a label and 01.10 is no number."""
        if (texts := self._typed.get(self.need(name))) is None:
            return self._text(name)
        labels = _as_labels(texts)
        if self.frame[self.need(name)].dtype.kind != "i":
            return labels
        return labels.str.removesuffix(".0")  # as pandas may save a year

    def labels(self, name: str, *, blanks: bool = False) -> "pd.Series[str]":
        """Text. Labels that differ only in case, width or a final stop are spelt as the first."""
        text = self.typed(name)
        if not blanks and self._typed:
            self.refuse_rows(text == "", name, "empty", "Fill it in on every row.")
        elif not blanks:
            remedy = 'Fill it in on every row, and spell such a label out, as in "Not applicable".'
            self.refuse_rows(text == "", name, EMPTY, remedy)
        return spelt_alike(text)

    def words(self, name: str) -> "pd.Series[str]":
        return folded(self._text(name))

    def has_flags(self, name: str) -> bool:
        """Whether the column holds only ways to say yes and no, such as Y and N, or ticks."""
        return bool(self.words(name).isin(_FLAG_WORDS).all())

    def _parsed(self, name: str) -> Floats:
        column = self.frame[self.need(name)]
        if not pd.api.types.is_numeric_dtype(column):
            text = self._text(name).str.casefold().replace(_ANSWERS)
            per = np.where(text.str.endswith("%"), 100, 1)
            column = pd.to_numeric(text.str.removesuffix("%").str.strip(), errors="coerce") / per
        return column.to_numpy(dtype=float, na_value=np.nan, copy=True)

    def looks_numeric(self, name: str) -> Bools:
        """Which cells are numbers in any style, even if others keep the column from being read."""
        cells = Cells.of_texts(pa.array(self._text(name), pa.string()))
        return np.asarray(np.isfinite(np.fmax(*cells.numbers.values()))[cells.codes])

    def has_numbers(self, name: str) -> bool:
        return bool(np.isfinite(self._parsed(name)).any())

    def numbers(
        self,
        name: str,
        *,
        blank: float | None = None,
        signed: bool = False,
        zeros: Bools | bool = False,
    ) -> Floats:
        """Numbers, with yes and no as 1 and 0. An empty cell is `blank`, or else refused."""
        values, column = np.where(zeros, 0, self._parsed(name)), self.frame[self.need(name)]
        empty = (column.isna() | (column == "")).to_numpy(dtype=bool) & np.logical_not(zeros)
        if blank is None:
            self.refuse_rows(empty, name, EMPTY, "Fill it in on every row.")
        wrong = ~empty & ~(np.abs(values) < LARGEST_LIMIT)
        if wrong.any():
            # One word makes text of a whole column, and then 1,234 isn't the cell to correct.
            for rows in (wrong & ~self.looks_numeric(name), wrong):
                self.refuse_rows(rows, name, "not a number", "Correct it.")
        if not signed:
            self.refuse_rows(values < 0, name, "negative", "It must be 0 or more.")
        values[empty] = blank
        return values
