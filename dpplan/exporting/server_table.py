"""The planning table, and the R that reads the same columns from the server's CSV file."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from dpplan.data.formula.values import (
    MISSING_KINDS,
    VALUE_LABELS,
    Labels,
    column_named,
    names_of,
    read_column,
)
from dpplan.data.tables.cells import MISSING_ANYWHERE, numeric_codes
from dpplan.data.tables.limits import Needed
from dpplan.data.tables.load import NOTES
from dpplan.data.tables.source import TableSource
from dpplan.exporting.r_text import WIDTH, is_plain_name, r_column, r_string, r_vector
from dpplan.population.planning_tables import Given, PlanningTables
from dpplan.support.errors import InputError

_MOST_LABELS = 1000
_MOST_SPELT = 200
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_TRUTHS = {"T", "F", "TRUE", "FALSE", "True", "False", "true", "false"}
_PACKAGES = (".dta", ".sav", ".zsav", ".por")


def _as_r_names_it(name: str) -> str:
    """Near enough to make.names() to tell which names it would confuse."""
    dotted = re.sub(r"[^\w.]", ".", name)
    return dotted if re.match(r"[^\W\d_]|\.(?!\d)", name) else f"X{dotted}"


def _is_misread(level: str) -> bool:
    """Whether read.csv() or the script's own cleaning could change it."""
    if _NUMBER.fullmatch(level):
        return level != f"{float(level):.15g}"
    return level in _TRUTHS or level in MISSING_ANYWHERE or level != level.strip()


@dataclass
class ServerTable:
    frame: pd.DataFrame
    source: TableSource
    header: Sequence[str]  # of a large file, `frame` has only some of these
    labels: dict[str, dict[str, float]]  # with those of missing codes, where they are known
    notes: list[str] = field(default_factory=list)

    def reading(self, name: str, is_measured: bool, code: str) -> str:
        """The line that reads a column for `code`."""
        options = {}
        if missing := self._missing(name):
            options["missing"] = r_vector(missing)
        held = self._held(name)
        if isinstance(held, Labels) and held.numbers is None:
            function = "read_text"
            if spelt := _spelt(name, held.levels, code):
                options["spelt"] = r_vector(spelt)
        else:
            function = "read_numbers"
            if labels := self._labels(name):
                options |= {"codes": r_vector(labels.values()), "labels": r_vector(labels)}
                if isinstance(held, Labels) and not is_measured:
                    options["unseen"] = "Inf"
        alike = [each for each in self.header if _as_r_names_it(each) == _as_r_names_it(name)]
        if len(alike) > 1 and not is_plain_name(name):
            options["alike"] = r_vector(alike)
        start = f"{r_column(name)} <- {function}(conf_data, {r_string(name)}"
        parts = [start, *(f"{key} = {value}" for key, value in options.items())]
        if sum(len(part) + 2 for part in parts) < WIDTH - 2:
            return f"{', '.join(parts)})"
        return ",\n".join(parts).replace("\n", "\n  ") + ")"

    def _held(self, name: str) -> object:
        try:
            return read_column(self.frame, name)
        except InputError:  # dates, of which a cluster asks only whether they are missing
            return Labels(np.array(0), ())

    def _missing(self, name: str) -> list[str | float]:
        codes = self.source.missing_codes(name)
        numbers = numeric_codes(codes).tolist() if codes else []
        found: list[str | float] = []
        for text, number in zip(codes, numbers, strict=True):
            number = self.labels.get(name, {}).get(text, number)
            found += [] if _NUMBER.fullmatch(text) and float(text) == number else [text]
            found += [] if np.isnan(number) else [number]
            is_own = text in self.source.column_missing.get(name, ())
            if np.isnan(number) and is_own and name in self.frame.attrs.get(VALUE_LABELS, {}):
                self.notes.append(
                    f'The code behind the missing label "{text}" of "{name}" is not known. Declare '
                    "that code missing too, in case the server's file holds codes."
                )
        return list(dict.fromkeys(found))

    def _labels(self, name: str) -> dict[str, float]:
        every = self.labels.get(name, {})
        labels = {
            label: code
            for label, code in every.items()
            if not (_NUMBER.fullmatch(label) and math.isclose(float(label), code, rel_tol=1e-14))
        }
        if any(_NUMBER.fullmatch(label) and float(label) in every.values() for label in labels):
            self.notes.append(
                f'Some labels of "{name}" are the codes of its other values, so the script can\'t '
                "tell the two apart. It takes the server's file to hold the codes. Check that it "
                "does."
            )
            return {}
        return labels


def _spelt(name: str, levels: Sequence[str], code: str) -> list[str]:
    """Of the many levels of an id, only those that `code` names."""
    spelt = [level for level in levels if _is_misread(level)]
    named = [level for level in spelt if r_string(level) in code]
    if all(map(_NUMBER.fullmatch, levels)) and len(set(map(float, levels))) < len(levels) and named:
        raise InputError(
            f'The server would read "{name}" as numbers, and some of its values, such as 07 and 7, '
            "would then be the same. Use a column whose codes differ as numbers."
        )
    return spelt if len(spelt) <= _MOST_SPELT else named


class ServerTables:
    """`used` picks the columns of the whole job, so that a large file isn't read for each item."""

    def __init__(self, given: Given, folder: Path | None, used: Needed) -> None:
        self._tables, self._labelled = PlanningTables(given), PlanningTables(given)
        self._folder, self._used = folder, used
        self._headers: dict[TableSource, Sequence[str]] = {}

    def get(self, source: TableSource, own: Needed) -> ServerTable:
        """`own` picks one analysis's columns, and says what is wrong if it can't."""
        key = source.reading()

        def needed(header: Sequence[str]) -> Collection[str]:
            self._headers[key] = header
            return {*own(header), *self._used(header)}

        frame = self._tables.get(source, self._folder, needed)
        labels = dict(frame.attrs.get(VALUE_LABELS, {}))
        is_package = any(ending in (source.file or "").lower() for ending in _PACKAGES)
        if is_package or labels or MISSING_KINDS in frame.attrs:
            with suppress(InputError):
                labels |= self._all_labels(frame, source)
        return ServerTable(frame, source, self._headers.get(key, names_of(frame)), labels)

    def _all_labels(self, frame: pd.DataFrame, source: TableSource) -> dict[str, dict[str, float]]:
        """Reading drops the labels of missing codes, and those of a column that is a number."""
        remarks = "".join(frame.attrs.get(NOTES, ()))
        names = [
            name
            for name in sorted(self._used(names_of(frame)))
            if name in source.column_missing
            or name in source.types
            or f'"{name}"' in remarks
            or column_named(frame, name).iloc[:100_000].nunique() <= _MOST_LABELS
        ]
        whole = {"missing": (), "column_missing": {}, "types": dict.fromkeys(names, "category")}
        plain = TableSource(**dict(source.reading()) | whole)
        found = self._labelled.get(plain, self._folder, self._used).attrs.get(VALUE_LABELS, {})
        return {name: found[name] for name in names if name in found}
