"""R's .rds and .RData files.

rdata parses them. Its own conversion drops haven's labels, and fails on a function or a matrix
anywhere in the file, so the data frame is taken from the parsed objects.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dpplan.data.tables import limits
from dpplan.data.tables.cells import Cells
from dpplan.data.tables.encoding import decoded
from dpplan.data.tables.names import clean_name
from dpplan.data.tables.stored import Stored, StoredColumn
from dpplan.support.errors import InputError

# The flags that start a string, as R's serialize.c writes them: ASCII, UTF-8, Latin-1 and NA.
_STRING_STARTS = (b"\0\4\0\x09", b"\0\0\x80\x09\0\0", b"\0\0\x40\x09\0\0", b"\0\0\0\x09\xff\xff")
# A list with a class, its length, and then the flags and the length of a first vector.
_FRAME_START = re.compile(rb"\0\0\x03\x13.{7}[\x0a\x0d\x0e\x10](.{4})", re.DOTALL)
_BYTES_A_STRING = 400  # each becomes several Python objects
_LATIN_1, _UTF_8 = 1 << 2, 1 << 3
_NUMBERS = ("LGL", "INT", "REAL")


def _resolved(item: Any) -> Any:
    return item.referenced_object or item


def _pairs(item: Any) -> Iterator[tuple[str, Any]]:
    while item is not None and item.info.type.name == "LIST":
        if item.tag is not None:
            yield _resolved(item.tag).value.value.decode(errors="replace"), _resolved(item.value[0])
        item = item.value[1]


def _attributes(item: Any) -> dict[str, Any]:
    return dict(_pairs(item.attributes))


def _is_a(item: Any, name: bytes) -> bool:
    classes = _attributes(item).get("class")
    return classes is not None and any(each.value == name for each in classes.value)


class _ColumnReader:
    """`native` is the encoding of the strings that are marked with none."""

    def __init__(self, native: str | None) -> None:
        self.native = native

    def cells(self, strings: Any) -> Cells:
        places: dict[tuple[bytes, int], int] = {}
        keys = ((each.value or b"", each.info.gp & (_LATIN_1 | _UTF_8)) for each in strings.value)
        codes = np.fromiter((places.setdefault(key, len(places)) for key in keys), np.int32)
        texts: dict[tuple[bytes, int], str] = {}
        # R reads its "latin1" as Windows' code page. No string of R's holds a zero byte.
        for mark, encoding in ((0, self.native), (_LATIN_1, "cp1252"), (_UTF_8, "utf-8")):
            marked = [key for key in places if key[1] == mark]
            lines = [raw.replace(b"\n", b"\0") for raw, _ in marked]
            whole = b"\n".join(lines)
            text, _ = decoded(whole, "ascii" if whole.isascii() else encoding)
            texts |= dict(zip(marked, text.split("\n"), strict=False))
        spelt = [texts[key].replace("\0", "\n") for key in places]
        return Cells(codes, pa.array(spelt, pa.large_string()))

    def texts(self, strings: Any) -> list[str]:
        cells = self.cells(strings)
        return list(cells.texts.take(cells.codes).to_pylist())

    def _factor(self, item: Any) -> pd.Series:
        stated = _attributes(item)["levels"]
        # A level may itself be NA, or come twice.
        names = zip(self.texts(stated), stated.value, strict=True)
        spelt = pd.Series([None if each.value is None else n for n, each in names], dtype="str")
        places, levels = pd.factorize(spelt)
        codes = np.append(-1, places)[np.ma.filled(item.value, 0).astype(np.int32)]
        return pd.Series(pd.Categorical.from_codes(codes, levels))

    def _numbers(self, item: Any) -> Any:
        values, attributes = item.value, _attributes(item)
        if _is_a(item, b"integer64"):  # 8-byte integers, stored as the bits of doubles
            values = np.ma.masked_equal(values.view(np.int64), np.iinfo(np.int64).min)
        missing = np.ma.getmaskarray(values)
        values = np.ma.getdata(values)
        if "na_values" in attributes:
            missing = missing | np.isin(values, attributes["na_values"].value)
        if "na_range" in attributes:
            low, high = attributes["na_range"].value
            missing = missing | ((low <= values) & (values <= high))
        return np.where(missing, np.nan, values) if missing.any() else values

    def columns(self, name: str, item: Any, rows: int) -> list[StoredColumn]:
        """One column, or one for each column of a matrix."""
        kind, attributes = item.info.type.name, _attributes(item)
        if _is_a(item, b"factor"):
            return [StoredColumn(name, self._factor(item))]
        if kind == "STR" and len(item.value) == rows:
            cells = self.cells(item)
            gone = self.texts(attributes["na_values"]) if "na_values" in attributes else []
            texts = ["" if text in gone else text for text in cells.texts.to_pylist()]
            return [StoredColumn(name, Cells(cells.codes, pa.array(texts, pa.large_string())))]
        if kind not in _NUMBERS:  # a list, say, which a model can't use
            return [StoredColumn(name, pd.Series([b""] * rows))]
        labels = {}
        if (stated := attributes.get("labels")) and "names" in _attributes(stated):
            names = self.texts(_attributes(stated)["names"])
            labels = dict(zip(stated.value.tolist(), names, strict=True))
        parts = self._numbers(item).reshape(-1, rows)
        names = [name] if len(parts) == 1 else [f"{name}.{i + 1}" for i in range(len(parts))]
        return [
            StoredColumn(n, pd.Series(part), labels) for n, part in zip(names, parts, strict=True)
        ]


def _parsed(content: bytes) -> Any:
    from rdata import parser  # slow to import, and seldom needed

    def with_size_check(expand: Any) -> Any:
        def checked(state: Any) -> Any:  # R saves 1:n as three numbers, whatever n
            limits.check_shape(int(state.value[0]), 0)
            return expand(state)

        return checked

    if start := _FRAME_START.search(content, 0, 200):
        limits.check_shape(int.from_bytes(start[1]), 0)
    strings = sum(map(content.count, _STRING_STARTS))
    limits.check_memory(3 * len(content) + _BYTES_A_STRING * strings)
    expanders = {
        name: with_size_check(expand) if name.startswith(b"compact") else expand
        for name, expand in parser.DEFAULT_ALTREP_MAP.items()
    }
    return parser.parse_data(content, altrep_constructor_dict=expanders)


def read_r(content: bytes, stated: str | None, selection: limits.Selection) -> Stored:
    parsed = _parsed(content)
    top = parsed.object
    saved = [item for _, item in _pairs(top)] or [top]
    if top.info.type.name == "VEC" and not _is_a(top, b"data.frame"):
        saved = top.value
    frames = [item for item in saved if _is_a(item, b"data.frame")]
    if len(frames) != 1:
        raise InputError(
            f"The R file holds {len(frames)} data frames. Save just one, with saveRDS(frame, file)."
        )
    attributes, reader = _attributes(frames[0]), _ColumnReader(stated or parsed.extra.encoding)
    row_names = attributes["row.names"].value
    # Rows with no names of their own are saved as NA and their number.
    rows = abs(int(row_names[1])) if np.ma.is_masked(row_names) else len(row_names)
    names = reader.texts(attributes["names"]) if rows else []
    places = selection.places([clean_name(name) for name in names], rows, len(content))
    items = frames[0].value
    return Stored([c for p in places for c in reader.columns(names[p], items[p], rows)])
