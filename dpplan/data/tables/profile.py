"""What a table's columns hold, so that a misreading is seen before a model is fitted."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpplan.data.formula.values import Labels, names_of, quoted, read_column, resolve
from dpplan.data.tables.missing_codes import likely_codes
from dpplan.support.errors import InputError
from dpplan.support.types import Floats

_LEVELS_EXAMINED = 1000


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    kind: str  # number, category or unusable
    values: str  # the range, or the first levels
    missing: int
    suspects: tuple[str, ...] = ()  # values that may stand for missing
    doubt: str = ""


def _of_numbers(name: str, column: Floats) -> ColumnProfile:
    known = column[~np.isnan(column)]
    missing = len(column) - len(known)
    if not len(known):
        return ColumnProfile(name, "number", "none", missing)
    suspects = likely_codes(known)
    span = f"{known.min():.8g} to {known.max():.8g}"
    doubt = f"{quoted(suspects, 6)} may stand for missing" if suspects else ""
    return ColumnProfile(name, "number", span, missing, suspects, doubt)


def _of_labels(name: str, labels: Labels) -> ColumnProfile:
    levels = labels.levels
    # Sorted, digits come before letters, so text among many numbers is at one end.
    half = _LEVELS_EXAMINED // 2
    ends = (*levels[:half], *levels[half:][-half:])
    examined = Labels(labels.codes, ends, declared=labels.declared)
    suspects = tuple(examined.stray_text()[:20])
    doubt = f"numbers are mixed with {quoted(suspects[:3])}" if suspects else ""
    values = f"{len(levels):,}: {', '.join(level[:30] for level in levels[:6])}"
    values += ", …" if len(levels) > 6 else ""
    return ColumnProfile(name, "category", values, int((labels.codes < 0).sum()), suspects, doubt)


def _of_column(name: str, column: pd.DataFrame) -> ColumnProfile:
    try:
        value = read_column(column, name)
    except InputError:
        held = pd.api.types.infer_dtype(column[name], skipna=True)
        return ColumnProfile(name, "unusable", held, int(column[name].isna().sum()))
    return _of_labels(name, value) if isinstance(value, Labels) else _of_numbers(name, value)


def profile(frame: pd.DataFrame) -> list[ColumnProfile]:
    """Each column as a model would see it."""
    return [_of_column(name, frame.iloc[:, [place]]) for place, name in enumerate(names_of(frame))]


def suspected_codes(frame: pd.DataFrame, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The likely missing codes of those of `names` that are numeric and have any.

    Columns and codes are spelt as `column_missing` takes them.
    """
    known = names_of(frame)
    wanted, found = {resolve(name, known) for name in names}, {}
    for place, name in enumerate(known):
        if name in wanted and (column := frame.iloc[:, place]).dtype.kind in "iuf":
            is_plain = isinstance(column.dtype, np.dtype)
            values = column.to_numpy() if is_plain else column.dropna().to_numpy()
            if codes := likely_codes(values):
                found[name] = codes
    return found
