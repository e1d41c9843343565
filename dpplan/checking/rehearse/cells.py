"""A given column, read a cell at a time, so that one odd cell can't change how the rest read."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from dpplan.data.formula.values import VALUE_LABELS, Labels, Value, column_named, read_column
from dpplan.data.tables.cells import Cells, matches, numeric_codes
from dpplan.data.tables.source import TableSource
from dpplan.support.types import Bools, Floats, Ints


def _numbers_in(cells: Cells, decimal: str | None) -> Floats:
    is_true, is_false = (matches(cells.texts, f"(?i)^{word}$") for word in ("true", "false"))
    return np.where(is_true | is_false, is_true, cells.numbers[decimal or "."])


def _cells_of(texts: Sequence[str] | pd.Index) -> Cells:
    """With one text for each of these, cleaned of stray spaces."""
    distinct = Cells.of_texts(pa.array(texts, pa.string()))
    return Cells(np.arange(len(texts)), distinct.texts.take(distinct.codes))


class GivenColumn:
    """Whatever its type. The plan's missing codes apply to it."""

    def __init__(self, frame: pd.DataFrame, name: str, source: TableSource) -> None:
        self._frame, self._name, self._column = frame, name, column_named(frame, name)
        self._missing, self._decimal = source.missing_codes(name), source.decimal

    def numbers(self) -> Floats:
        """NaN for a cell that is no number."""
        if self._column.dtype.kind not in "biuf":
            return self._by_row(np.where(self._is_code, np.nan, self.value_numbers), np.nan)
        numbers = np.asarray(read_column(self._frame, self._name))
        if not self._missing:
            return numbers
        return np.where(np.isin(numbers, numeric_codes(self._missing)), np.nan, numbers)

    def ids(self) -> Ints:
        """A code for each different value, or −1 where it is missing."""
        return self._by_row(np.where(self._is_gap, -1, np.arange(len(self._is_gap))), -1)

    def places_among(
        self, texts: Sequence[str], numbers: Sequence[float] | Floats
    ) -> tuple[Ints, Ints]:
        """Each row's place in a list, by text or else by number; and the values that it lacks.

        Those are placed after its end. A missing cell's place is −1.
        """
        by_text = {text: place for place, text in enumerate(texts)}
        by_number = {number: place for place, number in enumerate(numbers)}
        spellings = self.value_texts, self._cells.texts.to_pylist(), self.value_numbers.tolist()
        places = np.array(
            [
                by_text.get(text, by_text.get(cleaned, by_number.get(number, -1)))
                for text, cleaned, number in zip(*spellings, strict=True)
            ],
            dtype=np.int64,
        )
        lacking = np.flatnonzero((places < 0) & ~self._is_gap)
        places[lacking] = len(texts) + np.arange(len(lacking))
        return self._by_row(np.where(self._is_code, -1, places), -1), lacking

    def like(self, own: Value) -> Value:
        """As numbers, or with the levels of the planning file's `own` column and then any more."""
        if not isinstance(own, Labels):
            return self.numbers()
        spelt = own.numbers or _numbers_in(_cells_of(own.levels), self._decimal)
        codes, lacking = self.places_among(own.levels, spelt)
        levels = (*own.levels, *(self.value_texts[each] for each in lacking))
        # as.numeric() gives a level's position if it has no number. A new level has no position.
        positions = (*range(1, len(own.levels) + 1), *[np.nan] * len(lacking))
        numbers = (*own.numbers, *self.value_numbers[lacking]) if own.numbers else positions
        return Labels(codes, levels, numbers, declared=True)

    @cached_property
    def value_texts(self) -> list[str]:
        """Of each different value."""
        values = self._distinct[1]
        if values.dtype.kind == "f":
            return [f"{number + 0:.15g}" for number in self.value_numbers.tolist()]
        # A date is the same with or without its midnight.
        return [str(value).removesuffix(" 00:00:00") for value in values.tolist()]

    @cached_property
    def value_numbers(self) -> Floats:
        """What each different value is, spells or labels. NaN if none."""
        values = self._distinct[1]
        if values.dtype.kind in "biuf":
            return np.asarray(read_column(pd.DataFrame({"values": values}), "values"))
        numbers = _numbers_in(self._cells, self._decimal)
        if labelled := self._frame.attrs.get(VALUE_LABELS, {}).get(self._column.name):
            pairs = zip(self.value_texts, numbers, strict=True)
            return np.array([labelled.get(text, number) for text, number in pairs], dtype=float)
        return numbers

    @cached_property
    def _distinct(self) -> tuple[Ints, pd.Index]:
        column = self._column
        if isinstance(column.dtype, pd.CategoricalDtype):
            return np.asarray(column.cat.codes, dtype=np.int64), column.cat.categories
        # As text, a cell that holds a list can be hashed, and True is not taken for 1.
        codes, values = pd.factorize(column.astype("str") if column.dtype == object else column)
        return np.asarray(codes, dtype=np.int64), pd.Index(values)

    @cached_property
    def _cells(self) -> Cells:
        values = self._distinct[1]
        return _cells_of(values if values.dtype == "str" else self.value_texts)

    @cached_property
    def _is_code(self) -> Bools:
        """Which of the different values are missing codes."""
        if not self._missing:
            return np.zeros(len(self._distinct[1]), dtype=bool)
        is_number = np.isin(self.value_numbers, numeric_codes(self._missing))
        return is_number if self._holds_numbers else is_number | self._cells.among(self._missing)

    @cached_property
    def _is_gap(self) -> Bools:
        return self._is_code if self._holds_numbers else self._is_code | self._cells.among([""])

    @property
    def _holds_numbers(self) -> bool:
        return self._distinct[1].dtype.kind in "biuf"

    def _by_row(self, by_value: np.ndarray, missing: float) -> np.ndarray:
        return np.asarray(np.append(by_value, missing)[self._distinct[0]])
