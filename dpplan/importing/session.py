"""What Stata would hold at one line of a do-file, and the record of the lines so far."""

import re
from collections.abc import Iterable
from itertools import count

import pandas as pd

from dpplan.data.formula.values import VALUE_LABELS, names_of
from dpplan.display.formatting import shorten
from dpplan.importing.dataset import Dataset, TracedColumn, TracedStep
from dpplan.importing.doubts import Doubt
from dpplan.importing.limits import Allowance
from dpplan.importing.statements import Statement

_LONGEST_SHOWN = 200


def _doubt(line: int, text: str, reason: str) -> Doubt:
    return Doubt(line, shorten(" ".join(text.split()), _LONGEST_SHOWN), reason)


def dataset_of(table: pd.DataFrame) -> Dataset:
    labelled = table.attrs.get(VALUE_LABELS, {})
    return Dataset(
        {
            name: TracedColumn(is_number=True, labels="kept")
            if name in labelled
            else TracedColumn(is_number=kind.kind in "biuf")
            for name, kind in zip(names_of(table), table.dtypes, strict=True)
        }
    )


def words_of_varlist(text: str) -> list[str]:
    return re.sub(r" ?- ?", "-", " ".join(text.split())).split()


class StataSession:
    def __init__(self, table: pd.DataFrame, allowance: Allowance, lists_levels: bool) -> None:
        self.table, self.allowance = table, allowance
        self.lists_levels, self.has_listed_levels = lists_levels, False
        self.data = dataset_of(table)
        self.statement = Statement(1, "")  # the one in hand, as typed
        self.is_captured = False
        self.unsure: Doubt | None = None  # while it isn't known whether that one runs
        self.abbreviates = True
        self.scalars: dict[str, float | Doubt] = {}
        self.scalar_doubt: Doubt | None = None  # a line that may have set any scalar
        self.value_labels: set[str] = set()  # the names of those that the file defines
        self.has_used_data = False
        self.passed_over: dict[tuple[int, str], Doubt] = {}
        self._serial = count(1)

    def note(self, line: int, text: str, reason: str, outranks: bool = True) -> Doubt:
        """Lists a line once, however many passes of a loop meet it."""
        doubt = _doubt(line, text, reason)
        if outranks or (line, doubt.text) not in self.passed_over:
            self.passed_over[line, doubt.text] = doubt
        return doubt

    def pass_over(self, reason: str, outranks: bool = True) -> Doubt:
        return self.note(*self.statement, reason, outranks)

    def doubt_here(self, reason: str) -> Doubt:
        """About a side effect of the line in hand, which isn't listed for it."""
        return _doubt(*self.statement, reason)

    def forget_scalars(self, doubt: Doubt, start: str = "") -> None:
        self.scalars |= {name: doubt for name in self.scalars if name.startswith(start)}
        self.scalar_doubt = doubt

    def temporary_name(self) -> str:
        return f"__{next(self._serial):06}"

    def columns(self, varlist: str) -> list[str]:
        words = words_of_varlist(varlist)
        return [name for word in words for name in self.data.meant(word, self.abbreviates)]

    def step(
        self, text: str, needs: Iterable[TracedStep | None], creates: str = "", removes: str = ""
    ) -> TracedStep:
        self.has_used_data = True
        order, line = next(self._serial), self.statement.line
        return TracedStep(order, line, text, tuple(filter(None, needs)), creates, removes)
