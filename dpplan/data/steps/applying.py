"""A plan's `data.steps`, translated into R and applied to a table."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.evaluate import is_condition
from dpplan.data.formula.stata.conditions import Translator
from dpplan.data.formula.stata.names import column_meant
from dpplan.data.formula.syntax import Node, parse, quote_name
from dpplan.data.formula.values import VALUE_LABELS, names_of
from dpplan.data.steps.header import ResolvedStep, resolved_steps
from dpplan.data.steps.lines import StepLine, quoting
from dpplan.data.steps.working import WorkingTable

# What each of Stata's whole-number types holds. Any other number is stored as missing.
_WHOLE_RANGES = {
    "byte": (-127, 100),
    "int": (-32_767, 32_740),
    "long": (-2_147_483_647, 2_147_483_620),
}


class DataStep(NamedTuple):
    """A value that is not finite becomes missing. A filter keeps the rows where it is TRUE."""

    column: str  # empty for a filter
    value: str  # in R, with Stata's rules for missing values spelt out
    typed: str


def _stored(value: str, line: StepLine, view: pd.DataFrame) -> str:
    """What generate keeps of a value: no labels, and only what its type can hold."""
    node = parse(value, names_of(view))
    if node.kind == "name" and node.value in view.attrs.get(VALUE_LABELS, {}):
        value = f"as.numeric({value})"
    if line.storage not in _WHOLE_RANGES or is_condition(node) or node.is_na:
        return value
    least, most = _WHOLE_RANGES[line.storage]
    if node.constant is not None and node.constant.is_integer() and least <= node.constant <= most:
        return value
    return f"ifelse(trunc({value}) >= {least} & trunc({value}) <= {most}, trunc({value}), NA)"


def value_in_r(line: StepLine, column: str, view: pd.DataFrame) -> str:
    """`view` has the columns that the line reads, and `column` is the one that it writes."""
    translator = Translator(view, known_only=False)
    if line.kind == "keep if":
        return translator.condition(line.condition)
    if line.kind == "drop if":
        return f"!({translator.test(line.condition)})"
    value = translator.number(line.expression)
    if line.kind == "generate":
        value = _stored(value, line, view)
    if not line.condition:
        return value
    otherwise = quote_name(column) if line.kind == "replace" else "NA"
    return f"ifelse({translator.test(line.condition)}, {value}, {otherwise})"


def _missing_kinds(node: Node, table: WorkingTable, names: Sequence[str]) -> set[str]:
    """Copying keeps .a to .z, and arithmetic gives only the plain missing value."""
    if node.kind == "name":
        return table.missing_kinds(column_meant(node.value, names))
    if node.kind != "call":
        return {node.spelling.replace("NA", ".")} if node.is_na else set()
    if not node.calls("(", "ifelse", "min", "max", "float", "trunc", "round", "floor", "ceiling"):
        return {"."}
    passed_on = node.args[1:] if node.calls("ifelse") else node.args
    return {kind for each in passed_on for kind in _missing_kinds(each, table, names)}


def _apply(step: ResolvedStep, table: WorkingTable) -> str:
    """Gives the step's value in R."""
    line, view = step.line, table.view(step.reads)
    value = value_in_r(line, step.column, view)
    node = parse(value, step.reads)
    if not step.column:
        table.keep(node, view)
        return value
    if line.kind in ("rename", "clonevar"):
        table.copy(step.column, step.reads[0])
        if not line.condition:
            return value
    kinds = _missing_kinds(parse(line.expression, step.reads, Dialect.STATA), table, step.reads)
    if line.condition:
        kinds |= table.missing_kinds(step.column) if line.kind == "replace" else {"."}
    table.assign(step.column, node, view, kinds)
    if line.storage.startswith("str"):
        table.check_holds_text(step.column, int(line.storage[3:].removeprefix("L") or 0))
    return value


def _applied(frame: pd.DataFrame, steps: str) -> tuple[pd.DataFrame, list[DataStep]]:
    resolved, names = resolved_steps(steps, names_of(frame))
    if not resolved:
        return frame, []
    table, translated = WorkingTable(frame), []
    for step in resolved:
        if step.line.kind != "drop":
            with quoting(step.line.typed):
                translated.append(DataStep(step.column, _apply(step, table), step.line.typed))
        for name in step.removes:
            table.remove(name)
    return table.result(names), translated


def translated_steps(frame: pd.DataFrame, steps: str) -> list[DataStep]:
    """A renamed column is given as a copy, and dropping a column gives no step."""
    return _applied(frame, steps)[1]


def prepared(frame: pd.DataFrame, steps: str) -> pd.DataFrame:
    """The table after the steps. `frame` is never changed, and rows keep their index."""
    return _applied(frame, steps)[0]


def columns_read(steps: str, names: Sequence[str]) -> list[str]:
    """Of a file's columns, those that the steps need, in the file's order."""
    read, written = set(), set()
    for step in resolved_steps(steps, names)[0]:
        read |= {name for name in step.reads if name not in written}
        written.add(step.column)
    return [name for name in names if name in read]


def names_after(steps: str, names: Sequence[str]) -> list[str]:
    return resolved_steps(steps, names)[1]


def original_names(steps: str, names: Sequence[str]) -> dict[str, str]:
    """For each column that ends with a file column's values, or some of them, that one's name."""
    originals = {name: name for name in names}
    for line, column, reads, removes in resolved_steps(steps, names)[0]:
        if line.kind in ("rename", "clonevar") and reads[0] in originals:
            originals[column] = originals[reads[0]]
        elif not re.fullmatch(r"\.[a-z]?", line.expression):
            originals.pop(column, None)
        for name in removes:
            originals.pop(name, None)
    return originals
