"""The tables that plans are made on, each read once. Of a large file, only the columns in use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dpplan.data.tables.corrections import corrected
from dpplan.data.tables.limits import Needed
from dpplan.data.tables.load import load_table
from dpplan.data.tables.source import TableSource
from dpplan.population.units import may_name_a_unit
from dpplan.support.memo import Memo

# The table in memory for a source's `reading()`, or None to load the one that it names.
Given = Callable[[TableSource], pd.DataFrame | None]


@dataclass
class _Held:
    frame: pd.DataFrame | None = None
    header: Sequence[str] = ()  # all of the file's columns, where some were left out


class PlanningTables:
    def __init__(self, given: Given = lambda source: None, size: int = 2) -> None:
        self._given = given
        self._held: Memo[_Held] = Memo(size)

    def get(self, source: TableSource, folder: Path | None, used: Needed) -> pd.DataFrame:
        """A file is read again only for a column that was left out before."""
        reading = source.reading()
        held = self._held.get((reading, folder), _Held)
        have = set() if held.frame is None else set(held.frame.columns)
        if held.frame is not None and (not held.header or have.issuperset(used(held.header))):
            return held.frame

        def needed(header: Sequence[str]) -> set[str]:
            held.header = header
            return {*have, *used(header), *filter(may_name_a_unit, header)}

        given = self._given(reading)
        held.frame = (
            load_table(reading, folder, needed) if given is None else corrected(given, reading)
        )
        return held.frame
