"""A table's columns as the language sees them: numbers, or labels."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dpplan.display.formatting import listing
from dpplan.support.errors import InputError, suggest
from dpplan.support.types import Bools, Floats, Ints

T = TypeVar("T")

# frame.attrs[VALUE_LABELS][column] maps each label of a Stata or SPSS column to its number.
VALUE_LABELS = "value labels"
# frame.attrs[MISSING_KINDS][column] lists which of . and .a to .z a Stata column held.
MISSING_KINDS = "missing kinds"

_NUMBER_LIKE = re.compile(r"[-+−($€£¥. ]{0,3}\d[\d.,' ]*(?:[eE][-+]?\d+)?[)%€]{0,2}")


@dataclass(frozen=True)
class Labels:
    """Categories in their sorted order. A code of -1 is missing."""

    codes: NDArray[np.signedinteger]
    levels: tuple[str, ...]
    numbers: tuple[float, ...] | None = None  # what each level stands for, if anything
    declared: bool = False  # as a category, so that it is never taken for mistyped numbers

    def by_row(self, by_level: object) -> Floats:
        """One number a level as one number a row, NaN where missing."""
        return np.asarray(np.append(np.asarray(by_level, dtype=float), np.nan)[self.codes])

    def without_unused(self) -> "Labels":
        used = np.flatnonzero(np.bincount(self.codes.ravel().astype(np.intp) + 1)[1:])
        return self if len(used) == len(self.levels) else self.reordered(used.tolist())

    def reordered(self, order: list[int]) -> "Labels":
        new_codes = np.full(len(self.levels) + 1, -1, dtype=self.codes.dtype)
        new_codes[order] = np.arange(len(order))
        numbers = None if self.numbers is None else tuple(self.numbers[old] for old in order)
        levels = tuple(self.levels[old] for old in order)
        return Labels(new_codes[self.codes], levels, numbers, self.declared)

    def with_first(self, first: int) -> "Labels":
        return self.reordered([first, *(at for at in range(len(self.levels)) if at != first)])

    def by_code(self) -> list[int]:
        """The levels in Stata's order: by their numbers, and text by its characters' codes."""
        places = range(len(self.levels))
        if self.numbers is not None:
            return sorted(places, key=self.numbers.__getitem__)
        return list(places) if self.declared else sorted(places, key=self.levels.__getitem__)

    def place_of(self, level: str) -> int | None:
        """Where a level stands. It is found by its name or, failing that, by its number."""
        for spellings in (self.levels, [f"{number:.15g}" for number in self.numbers or ()]):
            if level in spellings:
                return spellings.index(level)
        return None

    def stray_text(self) -> list[str]:
        """The levels that keep a column of numbers from being one; none if it is real text."""
        stray = [level for level in self.levels if not _NUMBER_LIKE.fullmatch(level)]
        return stray if not self.declared and 2 * len(stray) <= len(self.levels) else []

    def spells_decimals(self) -> bool:
        """Whether these are measurements held as text, and not codes such as 06037."""
        numeric = not self.declared and all(map(_NUMBER_LIKE.fullmatch, self.levels))
        return numeric and not all(level.lstrip("-").isdigit() for level in self.levels)


Value = Floats | Labels


def quoted(names: Sequence[str], most: int = 4) -> str:
    return listing([f'"{name[:60]}"' for name in names], most)


def is_missing(value: Value) -> Bools:
    return value.codes < 0 if isinstance(value, Labels) else np.isnan(value)


def take(value: Value, rows: Bools | Ints) -> Value:
    if rows.dtype == bool and rows.all():
        return value
    return replace(value, codes=value.codes[rows]) if isinstance(value, Labels) else value[rows]


def as_labels(value: Value) -> Labels:
    if isinstance(value, Labels):
        return value
    codes, numbers = pd.factorize(np.atleast_1d(value) + 0.0, sort=True)
    levels = tuple(f"{number:.15g}" for number in numbers.tolist())
    return Labels(codes.astype(np.int32), levels, tuple(numbers.tolist()))


def as_numbers(value: Value, name: str) -> Floats:
    if not isinstance(value, Labels):
        return value
    if value.numbers is not None:
        return value.by_row(value.numbers)
    if value.codes.ndim == 0:
        raise InputError(f"{name} is text, where a number is needed. Remove the quotes.")
    raise InputError(
        f'"{name}" holds text, such as {quoted((value.stray_text() or value.levels)[:3])}, where '
        "numbers are needed. Declare such values as missing codes, or set its type to number."
    )


def as_codes(value: Value, name: str) -> Floats:
    """R's as.numeric(). A factor with no numbers behind it gives its levels' positions."""
    if isinstance(value, Labels) and value.declared and value.numbers is None:
        return value.by_row(range(1, len(value.levels) + 1))
    return as_numbers(value, name)


def from_texts(codes: NDArray[np.signedinteger], texts: list[str]) -> Labels:
    """Labels from codes into `texts`, which may be unsorted or repeated."""
    levels = sorted(set(texts), key=lambda text: (text.casefold(), text.swapcase()))
    place = {level: index for index, level in enumerate(levels)}
    return Labels(np.array([*map(place.get, texts), -1], dtype=np.int32)[codes], tuple(levels))


def _from_categories(column: pd.Series, numbers_by_label: dict[str, float]) -> Labels:
    codes, categories = np.asarray(column.cat.codes, dtype=np.int32), column.cat.categories
    if categories.dtype.kind in "iuf":
        numbers = tuple(float(number) for number in categories)
        return Labels(codes, tuple(f"{number:.15g}" for number in numbers), numbers)
    levels = tuple(str(level) for level in categories)
    if len(set(levels)) < len(levels):
        return from_texts(codes, list(levels))
    if numbers_by_label and set(levels) <= set(numbers_by_label):
        return Labels(codes, levels, tuple(numbers_by_label[level] for level in levels))
    return Labels(codes, levels)


def resolve(name: str, known: Collection[str]) -> str:
    """The column that `name` means. Letter case counts only where it tells two columns apart."""
    alike = [] if name in known else [each for each in known if each.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else name


def respelt(
    settings: Mapping[str, T], spellings: Collection[str], table_columns: tuple[str, ...]
) -> dict[str, T]:
    """Settings by column, under the formula's spelling of each column where it has one."""
    found: dict[str, T] = {}
    for name, setting in settings.items():
        column = resolve(name, table_columns)
        same = [each for each in spellings if resolve(each, table_columns) == column]
        found |= dict.fromkeys(same or [name], setting)
    return found


def names_of(frame: pd.DataFrame) -> list[str]:
    return [str(column) for column in frame.columns]


def column_named(frame: pd.DataFrame, name: str) -> pd.Series:
    known = names_of(frame)
    name = resolve(name, known)
    if name not in known:
        hint = suggest(name, known) or f" Its columns are {quoted(known, 12)}."
        raise InputError(f'The table has no column "{name}".{hint}')
    if known.count(name) > 1:
        raise InputError(f'The table has more than one column named "{name}". Rename one.')
    return frame.iloc[:, known.index(name)]


def is_logical(frame: pd.DataFrame, name: str) -> bool:
    return pd.api.types.infer_dtype(column_named(frame, name), skipna=True) == "boolean"


def read_column(frame: pd.DataFrame, name: str) -> Value:
    column = column_named(frame, name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = _from_categories(column, frame.attrs.get(VALUE_LABELS, {}).get(column.name, {}))
        return replace(labels, declared=True)
    if column.dtype == np.float32:  # by its digits, so that Stata's 0.1 equals a filter's 0.1
        codes, numbers = pd.factorize(column.to_numpy(), use_na_sentinel=False)
        return np.asarray(pa.array(numbers).cast(pa.string()).cast(pa.float64()))[codes]
    held = pd.api.types.infer_dtype(column, skipna=True)
    if held in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"):
        return column.to_numpy(dtype=float, na_value=np.nan)
    if held in ("string", "mixed", "mixed-integer"):
        codes, texts = pd.factorize(column.astype("str"))
        return from_texts(codes, list(texts))
    raise InputError(
        f'"{name}" holds {"dates or times" if "date" in held or "time" in held else held}, which '
        "a model can't use. Put a number, such as the year, in a column of its own."
    )
