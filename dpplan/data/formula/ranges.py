"""What a row filter says about the values that a column can have."""

import math
from collections.abc import Iterable, Iterator

from dpplan.data.formula.syntax import MIRRORED, Node


def _is_column(node: Node, name: str) -> bool:
    if node.calls("(", "as.numeric"):
        return _is_column(node.args[0], name)
    return node.kind == "name" and node.value.lower() == name.lower()


def _comparisons(node: Node, name: str) -> Iterator[tuple[str, float | None]]:
    """Each "name sign number" that every row with a value for `name` must meet."""
    if node.calls("(", "&"):
        for part in node.args:
            yield from _comparisons(part, name)
    elif node.calls("|"):
        for gap, other in (node.args, node.args[::-1]):
            if gap.calls("is.na") and all(_is_column(each, name) for each in gap.args):
                yield from _comparisons(other, name)
    elif node.calls("inrange") and _is_column(node.args[0], name):
        yield from ((">=", node.args[1].constant), ("<=", node.args[2].constant))
    elif node.calls(*MIRRORED):
        left, right = node.args
        if _is_column(left, name):
            yield node.value, right.constant
        elif _is_column(right, name):
            yield MIRRORED[node.value], left.constant


def possible_range(conditions: Iterable[Node], name: str) -> tuple[float, float]:
    """The ends that plain comparisons, such as `age <= 54`, put on a column."""
    found = [
        (sign, value)
        for node in conditions
        for sign, value in _comparisons(node, name)
        if value is not None and not math.isnan(value)
    ]
    lows, highs = ([value for sign, value in found if sign[0] == side] for side in "><")
    return max(lows, default=-math.inf), min(highs, default=math.inf)
