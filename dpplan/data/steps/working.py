"""A table while data steps change it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dpplan.data.formula.columns import read_columns
from dpplan.data.formula.evaluate import evaluate, truth
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.values import (
    MISSING_KINDS,
    VALUE_LABELS,
    Labels,
    Value,
    as_numbers,
    column_named,
    names_of,
)
from dpplan.data.tables import limits
from dpplan.data.tables.corrections import ByColumn, labelled
from dpplan.support.errors import InputError
from dpplan.support.types import Bools


def is_text(node: Node, columns: Mapping[str, Value]) -> bool:
    if node.calls("ifelse"):
        return any(is_text(branch, columns) for branch in node.args[1:])
    if node.kind == "name":
        return isinstance(value := columns[node.value], Labels) and value.numbers is None
    return node.kind == "text" or node.calls("tolower")


def _texts(node: Node, columns: Mapping[str, Value]) -> np.ndarray:
    """A formula's ifelse() takes only numbers. Empty text is missing."""
    if node.is_na:
        return np.array(None)
    if node.calls("ifelse"):
        yes, no = (_texts(branch, columns) for branch in node.args[1:])
        return np.where(truth(node.args[0], columns) == 1, yes, no)
    if not is_text(node, columns) or not isinstance(labels := evaluate(node, columns), Labels):
        raise InputError(f'"{node.label}" is a number, and can\'t share a column with text.')
    return np.asarray(np.array([*(level or None for level in labels.levels), None])[labels.codes])


class WorkingTable:
    """Rows leave only at the end, so that a later step may name a level that a filter removed."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame, self._rows = frame, pd.RangeIndex(len(frame))
        self._changed: dict[str, pd.Series] = {}
        self._labels = dict(frame.attrs.get(VALUE_LABELS, {}))
        self._kinds = dict(frame.attrs.get(MISSING_KINDS, {}))
        self._kept: Bools = np.ones(len(frame), dtype=bool)

    def _column(self, name: str) -> pd.Series:
        if name in self._changed:
            return self._changed[name]
        return pd.Series(column_named(self._frame, name).array, copy=False)

    def view(self, names: Sequence[str]) -> pd.DataFrame:
        """Some columns as they now are, in every row."""
        frame = pd.DataFrame({name: self._column(name) for name in names}, self._rows, copy=False)
        frame.attrs = dict(self._frame.attrs)
        for key, by_column in ((VALUE_LABELS, self._labels), (MISSING_KINDS, self._kinds)):
            if by_column or key in frame.attrs:
                frame.attrs[key] = ByColumn({n: by_column[n] for n in names if n in by_column})
        return frame

    def result(self, names: Sequence[str]) -> pd.DataFrame:
        frame = self.view(names).set_axis(self._frame.index)
        return frame if self._kept.all() else frame.loc[self._kept]

    def keep(self, condition: Node, view: pd.DataFrame) -> None:
        self._kept &= truth(condition, read_columns(view, [condition])) == 1
        if len(self._kept) and not self._kept.any():
            raise InputError("No rows are left after it. Loosen it.")

    def remove(self, name: str) -> None:
        for by_column in (self._changed, self._labels, self._kinds):
            by_column.pop(name, None)

    def copy(self, name: str, source: str) -> None:
        self._changed[name] = self._column(source)
        for by_column in (self._labels, self._kinds):
            if source in by_column:
                by_column[name] = by_column[source]

    def missing_kinds(self, name: str) -> set[str]:
        return set(self._kinds.get(name) or ".") if self._column(name).hasnans else set()

    def assign(self, name: str, value: Node, view: pd.DataFrame, kinds: set[str]) -> None:
        """`kinds` are the missing values that it may hold. Any value labels stay with the name."""
        limits.check_shape(len(self._rows), len(self._changed) + 1)
        columns = read_columns(view, [value])
        holds_text = is_text(value, columns)
        if name in names_of(view):
            old = Node("name", name)
            if is_text(old, read_columns(view, [old])) != holds_text:
                raise InputError(f'"{name}" can\'t hold both text and numbers. Generate another.')
        if holds_text:
            texts = np.broadcast_to(_texts(value, columns), len(self._rows))
            self._changed[name] = pd.Series(texts, dtype="str")
            return
        numbers = np.broadcast_to(as_numbers(evaluate(value, columns), name), len(self._rows))
        column = pd.Series(np.where(np.isfinite(numbers), numbers, np.nan))
        self._changed[name] = self._relabelled(name, column)
        self._kinds.pop(name, None)
        if kinds - {"."} and column.hasnans:
            self._kinds[name] = tuple(sorted(kinds))

    def check_holds_text(self, name: str, width: int) -> None:
        """Stata cuts text to the bytes that its type holds. A width of 0 is no limit."""
        texts = self._changed[name].dropna().unique().tolist()
        if not all(isinstance(text, str) for text in texts):
            raise InputError("Its type is for text, and its value is a number. Remove the type.")
        if width and any(len(text.encode()) > width for text in texts):
            raise InputError(f"Stata would cut its text to {width} bytes. Remove the type.")

    def _relabelled(self, name: str, column: pd.Series) -> pd.Series:
        if not (by_label := self._labels.pop(name, None)):
            return column
        labels = {number: label for label, number in by_label.items()}
        # Once arithmetic has moved most values off their labels, the column is a plain number.
        present = column.dropna().drop_duplicates()
        if 2 * present.isin(list(labels)).sum() <= len(present):
            return column
        column, self._labels[name] = labelled(column, labels)
        return column
