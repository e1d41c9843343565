"""A typed table's value labels, and the user's types and missing codes on top of them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from dpplan.data.formula.values import MISSING_KINDS, VALUE_LABELS
from dpplan.data.tables.cells import Cells, as_column, as_text, numeric_codes
from dpplan.data.tables.names import clean_name
from dpplan.data.tables.source import TableSource

# A column, and the number behind each of its categories, if there is one.
Coded = tuple[pd.Series, dict[str, float]]


class ByColumn(dict[str, Any]):
    """For frame.attrs, which pandas copies in depth for each column taken. Never change one."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def kinds_after(kinds: tuple[str, ...], before: pd.Series, after: pd.Series) -> tuple[str, ...]:
    """A declared code becomes Stata's plain missing value, as it does with mvdecode."""
    return tuple(sorted({".", *kinds})) if after.count() < before.count() else kinds


def labelled(column: pd.Series, labels: Mapping[Any, str]) -> Coded:
    """Categories in the order of their numbers."""
    codes, numbers = pd.factorize(column, sort=True)
    names = [clean_name(labels.get(number, "")) or f"{number:.15g}" for number in numbers]
    uses = Counter(names)
    by_label = {
        name if uses[name] == 1 else f"{name} ({number:.15g})": float(number)
        for name, number in zip(names, numbers, strict=True)
    }
    levels = pd.Index(list(by_label), dtype="str")
    return pd.Series(pd.Categorical.from_codes(codes, levels)), by_label


def without_codes(column: pd.Series, codes: tuple[str, ...]) -> pd.Series:
    """A numeric column, with the missing codes as gaps."""
    if not codes:
        return column
    numbers = numeric_codes(codes)
    if column.dtype in (np.float32, pd.Float32Dtype()):
        with np.errstate(over="ignore"):  # 999.9 as a 4-byte float is another number
            numbers = numbers.astype(np.float32)
    found = column.isin(numbers[~np.isnan(numbers)])
    if not found.any():
        return column
    return (column.astype(float) if column.dtype.kind == "b" else column).mask(found)


def text_column(name: str, cells: Cells, options: TableSource) -> pd.Series:
    """A typed file has its own missing values, so only empty text is one. NA is a label."""
    if options.types.get(name) == "number":
        return as_column(name, cells, options)
    return as_text(name, cells, options, [""])


def _categories(
    name: str, column: pd.Series, by_label: Mapping[str, float], options: TableSource
) -> Coded:
    codes, levels = options.missing_codes(name), column.cat.categories
    texts = pa.array([str(level) for level in levels], pa.string())
    is_numeric = levels.dtype.kind in "iuf"
    known = levels if is_numeric else [by_label.get(level, np.nan) for level in levels]
    cells = Cells(np.arange(len(levels)), texts, np.asarray(known, dtype=float))
    if codes:
        gone = cells.among(codes) | np.isin(cells.numbers["."], numeric_codes(codes))
        column, cells = column.cat.remove_categories(levels[gone]), cells.keeping(~gone)
    if options.types.get(name) != "number":
        left = set(column.cat.categories)
        return column, {label: number for label, number in by_label.items() if label in left}
    numbers = np.append(as_column(name, cells, options).to_numpy(float), np.nan)
    return pd.Series(numbers[column.cat.codes]), {}


def corrected_column(
    name: str, column: pd.Series, options: TableSource, by_label: Mapping[str, float] = {}
) -> Coded:
    wanted = options.types.get(name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _categories(name, column, by_label, options)
    if column.dtype.kind in "biuf":
        column = without_codes(column, options.missing_codes(name))
        return labelled(column, {}) if wanted == "category" else (column, {})
    if wanted is None and pd.api.types.infer_dtype(column) != "string":
        return column, {}
    return text_column(name, Cells.of_texts(pa.array(column.astype("str"))), options), {}


def corrected(frame: pd.DataFrame, source: TableSource) -> pd.DataFrame:
    """`frame` with the source's types and missing codes. Applying them again changes nothing."""
    if not (source.types or source.missing or source.column_missing):
        return frame
    result, numbers = frame.copy(deep=False), dict(frame.attrs.get(VALUE_LABELS, {}))
    kinds = dict(frame.attrs.get(MISSING_KINDS, {}))
    for place, name in enumerate(map(str, frame.columns)):
        if name in source.types or source.missing_codes(name):
            before = frame.iloc[:, place]
            column, by_label = corrected_column(name, before, source, numbers.pop(name, {}))
            result.isetitem(place, column.array)
            numbers |= {name: by_label} if by_label else {}
            if name in kinds:
                kinds[name] = kinds_after(kinds[name], before, column)
    if numbers or VALUE_LABELS in frame.attrs:
        result.attrs[VALUE_LABELS] = ByColumn(numbers)
    if MISSING_KINDS in frame.attrs:
        result.attrs[MISSING_KINDS] = ByColumn(kinds)
    return result
