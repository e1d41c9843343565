"""What a row filter says about the values that a column can have."""

import math
from collections.abc import Iterable, Iterator

from dpplan.data.formula.syntax import MIRRORED, Node


def _number(node: Node) -> float:
    """NaN unless the node is a plain number. Unlike `Node.constant`, it takes no plus sign."""
    if node.calls("(", "u-"):
        return _number(node.args[0]) * (-1 if node.calls("u-") else 1)
    return float(node.value) if node.kind == "number" else math.nan


def _is_column(node: Node, name: str) -> bool:
    if node.calls("(", "as.numeric"):
        return _is_column(node.args[0], name)
    return node.kind == "name" and node.value.lower() == name.lower()


def _comparisons(node: Node, name: str) -> Iterator[tuple[str, float]]:
    """Each "name sign number" that every row with a value for `name` must meet."""
    if node.calls("(", "&"):
        for part in node.args:
            yield from _comparisons(part, name)
    elif node.calls("|"):
        for gap, other in (node.args, node.args[::-1]):
            if gap.calls("is.na") and all(_is_column(each, name) for each in gap.args):
                yield from _comparisons(other, name)
    elif node.calls("inrange") and _is_column(node.args[0], name):
        yield from ((">=", _number(node.args[1])), ("<=", _number(node.args[2])))
    elif node.calls(*MIRRORED):
        left, right = node.args
        if _is_column(left, name):
            yield node.value, _number(right)
        elif _is_column(right, name):
            yield MIRRORED[node.value], _number(left)


def possible_range(conditions: Iterable[Node], name: str) -> tuple[float, float]:
    """The ends that plain comparisons, such as `age <= 54`, put on a column."""
    found = [each for node in conditions for each in _comparisons(node, name)]
    lows = [value for sign, value in found if sign[0] == ">" and not math.isnan(value)]
    highs = [value for sign, value in found if sign[0] == "<" and not math.isnan(value)]
    return max(lows, default=-math.inf), min(highs, default=math.inf)
