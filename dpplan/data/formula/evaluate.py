"""Works out an R expression on columns. A condition is 1, 0, or NaN where it can't be told."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from dpplan.data.formula.factors import check_level, factor, releveled
from dpplan.data.formula.functions import ARITHMETIC, SKIPPING_MISSING, members
from dpplan.data.formula.syntax import COMPARISONS, Node
from dpplan.data.formula.values import (
    Labels,
    Value,
    as_codes,
    as_labels,
    as_numbers,
    from_texts,
    is_missing,
)
from dpplan.support.errors import InputError
from dpplan.support.types import Floats

CONDITIONS = (*COMPARISONS, "&", "|", "!", "%in%", "inlist", "inrange", "is.na", "is.finite")


def evaluate(
    node: Node, columns: Mapping[str, Value], clipped: Mapping[str, Floats] | None = None
) -> Value:
    """`clipped` stands in for columns in arithmetic. Conditions always see the raw values."""
    if node.kind == "name":
        return (clipped or {}).get(node.value, columns[node.value])
    if node.kind == "number":
        return np.array(float(node.value))
    if node.kind == "text":
        return Labels(np.array(0), (node.value,))
    if node.calls(*CONDITIONS):
        return _condition(node, columns)
    if node.calls("(", "I"):
        return evaluate(node.args[0], columns, clipped)
    if node.calls("factor", "relevel", "tolower"):
        labels = as_labels(evaluate(node.args[0], columns))
        if node.calls("tolower"):
            return from_texts(labels.codes, [level.lower() for level in labels.levels])
        return factor(node, labels) if node.calls("factor") else releveled(node, labels)
    convert = as_codes if node.calls("as.numeric", "as.integer") else as_numbers
    numbers = [convert(evaluate(each, columns, clipped), each.label) for each in quantities(node)]
    if node.calls("ifelse"):
        test = truth(node.args[0], columns)
        return np.where(np.isnan(test), np.nan, np.where(test == 1, numbers[0], numbers[1]))
    functions = SKIPPING_MISSING if node.skips_missing else ARITHMETIC
    with np.errstate(all="ignore"):
        return np.asarray(functions[node.value](*numbers), dtype=float)


def quantities(node: Node) -> tuple[Node, ...]:
    """The arguments that a call takes as numbers: not an option, nor the test of ifelse()."""
    return node.args[1:] if node.calls("ifelse") else node.operands


def is_condition(node: Node) -> bool:
    return node.calls(*CONDITIONS) or (node.calls("(", "I") and is_condition(node.args[0]))


def truth(node: Node, columns: Mapping[str, Value]) -> Floats:
    """Any number but 0 is true."""
    value = evaluate(node, columns)
    if isinstance(value, Labels) and value.numbers is None:
        raise InputError(
            f'"{node.label}" is text, not a condition. Compare a column with a value, as in '
            'region == "south".'
        )
    return np.sign(np.abs(as_numbers(value, node.label)))


def both(left: Floats, right: Floats) -> Floats:
    """R's &, where FALSE & NA is FALSE."""
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def _condition(node: Node, columns: Mapping[str, Value]) -> Floats:
    first, *rest = node.args
    if node.calls("!"):
        return np.asarray(1 - truth(first, columns))
    if node.calls("&"):
        return both(truth(first, columns), truth(rest[0], columns))
    if node.calls("|"):  # a | b is !(!a & !b)
        return np.asarray(1 - both(1 - truth(first, columns), 1 - truth(rest[0], columns)))
    if node.calls("is.na"):
        gaps = (is_missing(evaluate(argument, columns)) for argument in node.args)
        return np.asarray(reduce(np.logical_or, gaps), dtype=float)
    if node.calls("is.finite"):
        return np.asarray(np.isfinite(as_numbers(evaluate(first, columns), first.label)), float)
    if node.calls("inrange"):
        low, high = rest
        return both(_compare(">=", first, low, columns), _compare("<=", first, high, columns))
    if node.calls("%in%", "inlist"):
        missing = is_missing(evaluate(first, columns))
        matches = [
            missing if member.is_na else _compare("==", first, member, columns) == 1
            for member in (members(rest[0]) if node.calls("%in%") else rest)
        ]
        return np.asarray(reduce(np.logical_or, matches, np.zeros_like(missing)), dtype=float)
    return _compare(node.value, first, rest[0], columns)


def _compare(sign: str, left: Node, right: Node, columns: Mapping[str, Value]) -> Floats:
    if left.kind == "text" and right.kind != "text" and sign in ("==", "!="):
        left, right = right, left
    if left.is_na or right.is_na:
        raise InputError(f"Nothing compares with NA. Write is.na({left.spelling}).")
    a, b = evaluate(left, columns), evaluate(right, columns)
    if isinstance(a, Labels) and isinstance(b, Labels) and sign in ("==", "!="):
        if right.kind == "text" and not right.value:  # an empty cell is read as missing
            is_empty = a.by_row([not level for level in a.levels]) != 0
            return np.asarray(is_empty == (sign == "=="), dtype=float)
        if right.kind == "text":
            check_level(right.value, a, left)
        place = {level: index for index, level in enumerate(a.levels)}
        x = a.by_row(range(len(a.levels)))
        y = b.by_row([place.get(level, -1) for level in b.levels])
    elif isinstance(a, Labels) and a.numbers is None and not a.stray_text() and a.levels:
        raise InputError(
            f'"{left.label}" holds text, so compare it by == or != with text in quotes, as in '
            f'{left.spelling} == "{a.levels[0][:60]}". If it is a number, set its type to number.'
        )
    else:
        x, y = as_numbers(a, left.label), as_numbers(b, right.label)
    return np.where(np.isnan(x) | np.isnan(y), np.nan, COMPARISONS[sign](x, y))
