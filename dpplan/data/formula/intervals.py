"""Interval arithmetic: the values an expression can take when its columns keep to limits."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from dpplan.data.formula.evaluate import CONDITIONS, quantities
from dpplan.data.formula.functions import ARITHMETIC
from dpplan.data.formula.syntax import Node

Span = tuple[float, float]

_UNBOUNDED = (-math.inf, math.inf)
_NEVER_CLIPPED = (*CONDITIONS, "factor", "relevel")


def _hull(values: Iterable[float]) -> Span:
    found = [float(value) for value in values]
    return _UNBOUNDED if any(map(math.isnan, found)) else (min(found), max(found))


def product(left: Span, right: Span) -> Span:
    return _hull(a * b for a in left for b in right)


def arithmetic_names(node: Node) -> list[str]:
    """The columns whose size, and not just whose category, reaches the expression's value."""
    if node.calls(*_NEVER_CLIPPED):
        return []
    inner = [name for argument in quantities(node) for name in arithmetic_names(argument)]
    return [node.value] if node.kind == "name" else inner


def span(node: Node, limits: Mapping[str, Span]) -> Span:
    """Ends that hold every value. They are infinite where the expression can be undefined."""
    if node.kind == "name":
        return limits[node.value]
    if node.kind == "number":
        return _hull([float(node.value)])
    if node.calls(*CONDITIONS):
        return 0.0, 1.0
    if node.calls(*_NEVER_CLIPPED):
        return _UNBOUNDED
    spans = [span(argument, limits) for argument in quantities(node)]
    first, last = spans[0], spans[-1]
    if node.calls("(", "I"):
        return first
    if node.calls("ifelse"):
        # A branch that is NA gives no value: its rows are dropped.
        branches = zip(node.args[1:], spans, strict=True)
        return _hull([end for n, ends in branches if not n.is_na for end in ends] or [0])
    if not np.isfinite(spans).all() or _has_singularity(node, first, last):
        return _UNBOUNDED
    if node.skips_missing:  # any one of them may be the only one that is known
        return _hull(end for ends in spans for end in ends)
    if node.calls("%%"):  # a remainder lies between 0 and its divisor
        return _hull([0, *last])
    # Every function left is monotone in each argument on either side of 0.
    if node.calls("pmin", "pmax"):
        points = list(np.array(spans))
    else:
        crosses_zero = node.calls("abs", "^") and first[0] < 0 < first[1]
        points = list(np.meshgrid([*first, 0.0] if crosses_zero else first, *spans[1:]))
    with np.errstate(all="ignore"):
        low, high = _hull(np.ravel(ARITHMETIC[node.value](*points)))
    squares = node.calls("*") and node.args[0] == node.args[1]  # x * x is never negative
    return max(low, 0.0) if squares else low, high


def _has_singularity(node: Node, first: Span, last: Span) -> bool:
    """Whether the function is undefined somewhere between ends at which it is defined."""
    if node.calls("/", "%%", "%/%"):
        return last[0] <= 0 <= last[1]
    if node.calls("log") and len(node.args) == 2:
        return last[0] <= 1 <= last[1]
    crosses_zero = first[0] <= 0 <= first[1]
    return node.calls("^") and (
        (first[0] < 0 and last[0] != last[1]) or (crosses_zero and last[0] < 0)
    )
