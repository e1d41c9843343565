"""A typed file's columns as they are stored, and the table that they make."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dpplan.data.formula.values import MISSING_KINDS, VALUE_LABELS
from dpplan.data.tables.cells import Cells, clean_texts
from dpplan.data.tables.corrections import (
    ByColumn,
    corrected_column,
    kinds_after,
    labelled,
    text_column,
    without_codes,
)
from dpplan.data.tables.encoding import decoded
from dpplan.data.tables.names import check_names, clean_name
from dpplan.data.tables.reading import Reading
from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import listing
from dpplan.support.errors import InputError

# Latin-1 gives each byte the character of the same number, so text read with it loses nothing.
RAW = "ISO-8859-1"


@dataclass(frozen=True)
class StoredColumn:
    name: str
    values: pd.Series | Cells  # text is held as its distinct cells
    labels: Mapping[Any, str] = field(default_factory=dict)
    missing_kinds: tuple[str, ...] | None = None  # in a Stata file: which of . and .a to .z


@dataclass(frozen=True)
class Stored:
    columns: list[StoredColumn]
    encoding: str | None = None


def stored_column(name: object, values: pd.Series, labels: Mapping[Any, str] = {}) -> StoredColumn:
    if pd.api.types.infer_dtype(values) != "string":
        return StoredColumn(str(name), values.reset_index(drop=True), labels)
    codes, texts = pd.factorize(values.fillna(""))
    return StoredColumn(str(name), Cells(codes, pa.array(texts, pa.large_string())))


def recoded(columns: list[StoredColumn], stated: str | None) -> Stored:
    """Columns whose text was read as RAW, with all of it decoded at once."""
    texts = [
        text
        for column in columns
        for text in (
            column.name,
            *column.labels.values(),
            *(column.values.texts.to_pylist() if isinstance(column.values, Cells) else ()),
        )
        if not text.isascii()
    ]
    if not texts:
        return Stored(columns)
    whole, encoding = decoded("\n".join(texts).encode(RAW), stated)
    lines = iter(whole.split("\n"))
    proper = {text: "\n".join(next(lines) for _ in text.split("\n")) for text in texts}

    def decode(column: StoredColumn) -> StoredColumn:
        values = column.values
        if isinstance(values, Cells):
            spelt = [proper.get(text, text) for text in values.texts.to_pylist()]
            values = replace(values, texts=pa.array(spelt, pa.large_string()))
        labels = {code: proper.get(label, label) for code, label in column.labels.items()}
        name = proper.get(column.name, column.name)
        return StoredColumn(name, values, labels, column.missing_kinds)

    return Stored([decode(column) for column in columns], encoding)


def _meaningfully_labelled(labels: Mapping[Any, str], present: list[Any]) -> list[Any]:
    """The values whose labels say more than their number, as "1" or "1 year" for 1 does not."""
    units = {}
    for value in present:
        spelt = re.fullmatch(r"0*(-?\d+(?:\.\d+)?)(| \D+)", labels.get(value, "").strip())
        if spelt and float(spelt[1]) == value:
            units[value] = spelt[2].removesuffix("s")
    usual = Counter(units.values()).most_common(1)
    # "1 male" and "2 female" start with their numbers too, but share no unit.
    is_measure = usual and usual[0][1] > max(1, len(present) / 2)
    return [v for v in present if v in labels and not (is_measure and units.get(v) == usual[0][0])]


def _numeric(
    name: str, values: pd.Series, labels: Mapping[Any, str], options: TableSource
) -> tuple[pd.Series, dict[str, float], list[str]]:
    codes, wanted = options.missing_codes(name), options.types.get(name)
    if gone := [value for value, label in labels.items() if clean_name(label) in codes]:
        values = values.mask(values.isin(gone))
    values = without_codes(values, codes)
    present = np.sort(values.dropna().unique()).tolist()
    named = _meaningfully_labelled(labels, present)
    if wanted == "category" or (wanted is None and len(named) == len(present)):
        return *labelled(values, labels), []
    if wanted or not named:
        return values, {}, []
    spelled = listing([f"{value:.15g} = {labels[value]}" for value in named])
    note = f'"{name}" is read as a number, but some values have labels: {spelled}.'
    return values, {}, [f"{note} Declare any that mean missing."]


def as_reading(stored: Stored, options: TableSource) -> Reading:
    names = [clean_name(column.name) for column in stored.columns]
    check_names(dict(enumerate(names)))
    series, numbers, kinds, notes = {}, {}, {}, []
    for name, column in zip(names, stored.columns, strict=True):
        values = column.values
        if isinstance(values, Cells):
            cells = replace(values, texts=clean_texts(values.texts))
            series[name] = text_column(name, cells, options)
        elif column.labels and values.dtype.kind in "iuf":
            series[name], numbers[name], said = _numeric(name, values, column.labels, options)
            notes += said
        else:
            series[name], numbers[name] = corrected_column(name, values, options)
        if column.missing_kinds and isinstance(values, pd.Series):
            kinds[name] = kinds_after(column.missing_kinds, values, series[name])
    frame = pd.DataFrame(series, copy=False)
    if frame.empty:
        raise InputError("The file has no rows. Choose a file with data.")
    if any(numbers.values()):
        frame.attrs[VALUE_LABELS] = ByColumn({name: each for name, each in numbers.items() if each})
    if stored.columns[0].missing_kinds is not None:
        frame.attrs[MISSING_KINDS] = ByColumn(kinds)
    return Reading(frame, notes, stored.encoding)
