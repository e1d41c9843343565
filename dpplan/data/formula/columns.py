"""A transformed column, or a row filter, on a table."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from dpplan.data.formula.evaluate import evaluate, truth
from dpplan.data.formula.functions import check_calls
from dpplan.data.formula.reading import filter_in_r
from dpplan.data.formula.syntax import COMPARISONS, Node, parse
from dpplan.data.formula.values import Labels, Value, is_missing, names_of, read_column, take
from dpplan.support.errors import InputError
from dpplan.support.types import Bools, Floats

# Sums of squares and their products stay far from overflow below this.
LARGEST_VALUE = 1e30


def read_columns(frame: pd.DataFrame, nodes: Iterable[Node]) -> dict[str, Value]:
    """The columns that `nodes` name, once their functions are known to exist."""
    names: dict[str, None] = {}
    for node in nodes:
        check_calls(node)
        names |= dict.fromkeys(node.names())
    return {name: read_column(frame, name) for name in names}


def parse_condition(text: str, frame: pd.DataFrame) -> Node:
    """A filter as an R tree. Only the table can tell T and F, or abbreviations, from columns."""
    return parse(filter_in_r(text, frame), names_of(frame))


def condition_values(frame: pd.DataFrame, where: str) -> Floats:
    """1 for a row that meets the filter, 0 for one that doesn't, NaN where it can't be told."""
    if not where.strip():
        return np.broadcast_to(1.0, len(frame))
    node = parse_condition(where, frame)
    for part in node.walk():
        if part.calls(*COMPARISONS) and part.args[0].spelling in ("T", "F") and not part.names():
            raise InputError(f'The table has no column "{part.args[0].spelling}". Mind its case.')
    return np.broadcast_to(truth(node, read_columns(frame, [node])), len(frame))


def check_any_selected(selected: Bools, where: str) -> None:
    if where.strip() and not selected.any():
        raise InputError(f'No rows are left after the filter "{where}". Loosen it.')


def select_rows(frame: pd.DataFrame, where: str) -> Bools:
    """The rows that meet the filter. An empty filter keeps all; one that keeps none is refused."""
    selected: Bools = condition_values(frame, where) == 1
    check_any_selected(selected, where)
    return selected


def gaps(node: Node, value: Value, columns: Mapping[str, Value]) -> Bools:
    """Where the value is missing by its inputs or on purpose, and not by being undefined."""
    missing = is_missing(value)
    if not missing.any() or any(
        part.is_na or (part.calls("factor") and part.args[1:]) for part in node.walk()
    ):
        return missing
    explained: Bools = np.any([is_missing(columns[name]) for name in node.names()], axis=0)
    return missing & explained


def _first_undefined(node: Node, columns: Mapping[str, Value]) -> Node:
    """The innermost step that is infinite or undefined in any row."""
    for part in node.walk():
        if part.names() and not part.calls("c", ":", "factor", "relevel"):
            value = evaluate(part, columns)
            if not isinstance(value, Labels) and not np.all(abs(value) < LARGEST_VALUE):
                return part
    return node


def check_defined(node: Node, value: Value, columns: Mapping[str, Value], rows: Bools) -> None:
    """Refuse infinite or undefined values in `rows`, naming the step that made them."""
    bad = rows & (is_missing(value) if isinstance(value, Labels) else ~(abs(value) < LARGEST_VALUE))
    if not bad.any():
        return
    count = f"{bad.sum():,} row{'s' * int(bad.sum() > 1)}"
    step = _first_undefined(node, {name: take(columns[name], bad) for name in node.names()})
    if step.calls("log", "log2", "log10", "sqrt"):
        inner = step.args[0].spelling
        cause, keep = ("negative", ">=") if step.calls("sqrt") else ("zero or negative", ">")
        raise InputError(
            f"{step.spelling} is undefined in {count}, where {inner} is {cause}. Add the filter "
            f"{inner} {keep} 0, or use asinh({inner})."
        )
    if step.calls("/"):
        raise InputError(
            f"{step.spelling} divides by zero in {count}. Add the filter "
            f"{step.args[1].spelling} != 0."
        )
    raise InputError(
        f'"{step.label}" is infinite, undefined or beyond {LARGEST_VALUE:g} in {count}. Leave '
        "them out with a filter, or declare the value a missing code."
    )


def evaluate_column(frame: pd.DataFrame, expression: str) -> pd.Series:
    """A column by its name, or a transform such as `log(income)`: numbers, or categories.

    Missing inputs give NaN. An infinite or undefined value is refused, so filter the frame first.
    """
    known = names_of(frame)
    is_name = expression in known
    node = Node("name", expression, spelling=expression) if is_name else parse(expression, known)
    if not node.names():
        raise InputError(f'"{expression}" names no column. Give a column, as in log(income).')
    columns = read_columns(frame, [node])
    value = evaluate(node, columns)
    check_defined(node, value, columns, ~gaps(node, value, columns))
    if isinstance(value, Labels):
        categories = pd.Categorical.from_codes(value.codes, pd.Index(value.levels, dtype="str"))
        return pd.Series(categories, frame.index, name=expression)
    return pd.Series(value, frame.index, name=expression)
