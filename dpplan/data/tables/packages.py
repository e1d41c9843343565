"""Files whose columns come typed: Stata, SPSS, SAS, R and Parquet."""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from string import ascii_lowercase
from typing import Any

import pandas as pd
import pyreadstat
from pandas.io.stata import StataReader

from dpplan.data.tables import limits
from dpplan.data.tables.encoding import decoded
from dpplan.data.tables.limits import Selection
from dpplan.data.tables.names import clean_name
from dpplan.data.tables.parquet import read_parquet
from dpplan.data.tables.r_files import read_r
from dpplan.data.tables.reading import Reading
from dpplan.data.tables.source import TableSource
from dpplan.data.tables.stored import RAW, Stored, StoredColumn, as_reading, recoded, stored_column

_SAMPLE_CELLS = 100_000
_STATA_PIECE_BYTES = 30 * 10**6
_UNICODE_STATA = re.compile(rb"<stata_dta><header><release>1(?:1[89]|[2-9])")
# The number that each type stores for Stata's plain missing value, and the step to .a, .b and on.
_STATA_MISSING = {
    "int8": (101, 1),
    "int16": (32_741, 1),
    "int32": (2_147_483_621, 1),
    "float32": (2.0**127, 2.0**115),
    "float64": (2.0**1023, 2.0**1011),
}
_STATA_BEFORE_LETTERS = range(102, 112)  # a file's first byte, up to Stata 7
# Display formats that mark a moment or a span of time: the unit, and the day counted from.
_SPSS_TIMES = {r"[AEJS]?DATE|YMDHMS": ("s", "1582-10-14"), r"D?TIME": ("s", None)}
_SAS_TIMES = {
    r"DATETIME|DATEAMPM|MDYAMPM|\w+8601D[TN]": ("s", "1960-01-01"),
    r"DATE|WEEKDATE|MMDDYY|DDMMYY|YYMMDD|\w+8601DA": ("D", "1960-01-01"),
    r"TIME|HHMM|TOD|\w+8601TM": ("s", None),
}
_LONGEST_SPAN = 3e11  # seconds: about 10,000 years
Times = dict[str, tuple[str, str | None]]


def _as_time(values: pd.Series, shown_as: str | None, times: Times) -> pd.Series:
    """The reader's own conversion refuses the whole file for one date out of range."""
    for pattern, (unit, origin) in times.items():
        if values.dtype.kind == "f" and re.match(pattern, shown_as or ""):
            seconds = values * (86_400 if unit == "D" else 1)
            spans = seconds.where(seconds.abs() < _LONGEST_SPAN).to_numpy().astype("m8[s]")
            return pd.Series(spans if origin is None else pd.Timestamp(origin).as_unit("s") + spans)
    return values


def _chosen(
    names: list[str], rows: int, size: float, selection: Selection, raw: bool, stated: str | None
) -> list[str]:
    """`names` are as the reader spells them."""
    spelt = "\n".join(names)
    spelt = decoded(spelt.encode(RAW), stated)[0] if raw and not spelt.isascii() else spelt
    places = selection.places([clean_name(name) for name in spelt.split("\n")], rows, size)
    return [names[place] for place in places]


def _memory_for(sample: pd.DataFrame, rows: int) -> float:
    """Judged by the first rows. Each cell passes through Python or is copied, or both."""
    size = 2.5 * sample.memory_usage(index=False, deep=True).sum()
    texts = sample.select_dtypes(exclude="number").size
    return float(size + 8 * sample.size + 70 * texts) * rows / max(len(sample), 1)


def _read_with_readstat(
    reader: Callable[..., Any],
    times: Times,
    content: bytes,
    stated: str | None,
    selection: Selection,
) -> Stored:
    raw = stated is not None or reader is pyreadstat.read_xport  # which states no encoding

    def read(**options: Any) -> Any:
        encoding = RAW if raw else None
        file = io.BytesIO(content)
        return reader(file, encoding=encoding, disable_datetime_conversion=True, **options)

    _, about = read(metadataonly=True)
    row_bytes = max(1, sum(about.variable_storage_width.values()))
    rows = about.number_rows or len(content) // row_bytes  # some files don't count their rows
    names = _chosen(about.column_names, rows, rows * row_bytes, selection, raw, stated)
    sample, _ = read(usecols=names, row_limit=_SAMPLE_CELLS // len(about.column_names))
    limits.check_memory(_memory_for(sample, rows))
    most_rows = min(limits.MAX_ROWS, limits.MAX_CELLS // len(names))
    if not about.number_rows and len(read(usecols=names[:1], row_offset=most_rows, row_limit=1)[0]):
        limits.check_shape(most_rows + 1, len(names), so_far=True)
    frame, _ = read(usecols=names)
    columns = [
        stored_column(
            name,
            _as_time(values, about.original_variable_types.get(name), times),
            about.variable_value_labels.get(name, {}),
        )
        for name, values in frame.items()
    ]
    return recoded(columns, stated) if raw else Stored(columns)


class _RawStataReader(StataReader):
    """pandas has no option for the encoding."""

    def _set_encoding(self) -> None:
        self._encoding = RAW


def _with_gaps(column: StoredColumn, is_coded: bool) -> StoredColumn:
    """With gaps for the numbers that stand for missing, and a record of their kinds."""
    values = column.values
    if not isinstance(values, pd.Series):
        return replace(column, missing_kinds=())
    kinds = {"."} if values.hasnans else set()
    dot, step = _STATA_MISSING[values.dtype.name]
    if is_coded and (gaps := values >= dot).any():
        letters = {dot + step * n: f".{letter}" for n, letter in enumerate(ascii_lowercase, 1)}
        kinds |= {letters.get(code, ".") for code in values[gaps].unique().tolist()}
        values = values.mask(gaps)
    return replace(column, values=values, missing_kinds=tuple(sorted(kinds)))


def _read_stata(content: bytes, stated: str | None, selection: Selection) -> Stored:
    # Before Stata 14, a file states no encoding.
    raw = stated is not None or not _UNICODE_STATA.match(content)
    # pandas reads the values a hundred times faster; pyreadstat says whose labels are whose.
    _, about = pyreadstat.read_dta(
        io.BytesIO(content), metadataonly=True, encoding=RAW if raw else None
    )
    rows = about.number_rows or 0
    if not rows:
        return Stored([])
    reader = _RawStataReader if raw else StataReader
    file: Any = reader(io.BytesIO(content), convert_categoricals=False, convert_dates=False)
    # pandas' own way to keep the kinds of missing value makes a Python object of every cell.
    file.VALID_RANGE = {}
    with file:
        first = file.read(max(1, _SAMPLE_CELLS // len(about.column_names)))
        # A long text is stored once, however many rows have it.
        size = max(len(content), first.memory_usage(deep=True).sum() * rows // len(first))
        names = _chosen(about.column_names, rows, size, selection, raw, stated)
        limits.check_memory(_memory_for(first[names], rows))
        step = max(1, int(rows * _STATA_PIECE_BYTES / size))
        pieces = [first[names]]
        pieces += [file.read(step, columns=names) for _ in range(len(first), rows, step)]
    frame, labels = pd.concat(pieces, ignore_index=True), about.variable_value_labels
    del pieces
    is_coded = content[0] not in _STATA_BEFORE_LETTERS
    columns = [
        _with_gaps(stored_column(name, values, labels.get(name, {})), is_coded)
        for name, values in frame.items()
    ]
    return recoded(columns, stated) if raw else Stored(columns)


READERS: dict[str, Callable[[bytes, str | None, Selection], Stored]] = {
    "Stata": _read_stata,
    "SPSS": partial(_read_with_readstat, pyreadstat.read_sav, _SPSS_TIMES),
    "SAS": partial(_read_with_readstat, pyreadstat.read_sas7bdat, _SAS_TIMES),
    "SAS transport": partial(_read_with_readstat, pyreadstat.read_xport, _SAS_TIMES),
    "R": read_r,
    "Parquet": read_parquet,
}


def read_package(content: bytes, kind: str, options: TableSource, selection: Selection) -> Reading:
    with warnings.catch_warnings(action="ignore"):  # they can quote the file, and go to the log
        stored = READERS[kind](content, options.encoding, selection)
    return as_reading(stored, options)
