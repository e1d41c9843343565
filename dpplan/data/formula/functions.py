"""R's functions that a formula or filter may call, and the arguments that each takes."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from dpplan.data.formula.syntax import BINDING, Node
from dpplan.data.formula.unsupported import refuse, refuse_function
from dpplan.support.errors import InputError, suggest

STATA_BASES = ("first", "last", "freq")
_LONGEST_RANGE = 200
_MOST_DIGITS = 15  # all that a double holds


def _round(x: Any, digits: Any = 0) -> Any:
    """R's rule since 4.0: the nearer candidate as a double, and the even one in a tie."""
    scale = 10.0**digits
    down, up = np.floor(x * scale), np.ceil(x * scale)
    below, above = x - down / scale, up / scale - x
    return np.where((below < above) | ((below == above) & (down % 2 == 0)), down, up) / scale


_OF_ONE_NUMBER: dict[str, Callable[..., Any]] = {
    **{"log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "sqrt": np.sqrt},
    **{"asinh": np.arcsinh, "floor": np.floor, "ceiling": np.ceil, "trunc": np.trunc},
    **{"as.numeric": np.positive, "as.integer": np.trunc, "abs": np.abs},
}
ARITHMETIC: dict[str, Callable[..., Any]] = {
    **_OF_ONE_NUMBER,
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide},
    **{"%%": np.mod, "%/%": np.floor_divide, "u-": np.negative, "u+": np.positive},
    "^": lambda base, power: np.where(np.isnan(base + power), np.nan, base**power),
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    "round": _round,
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
}
SKIPPING_MISSING: dict[str, Callable[..., Any]] = {
    "pmin": lambda *values: reduce(np.fmin, values),
    "pmax": lambda *values: reduce(np.fmax, values),
}

# The least and the most arguments of each named function.
ARGUMENTS = {
    **dict.fromkeys((*_OF_ONE_NUMBER, "I", "tolower", "is.finite"), (1, 1)),
    **{"log": (1, 2), "round": (1, 2), "factor": (1, 3), "relevel": (2, 2)},
    **{"ifelse": (3, 3), "inrange": (3, 3), "is.na": (1, 1000)},
    **dict.fromkeys(("pmin", "pmax", "inlist"), (2, 1000)),
}
# What may be named after the first argument.
_KEYWORDS = {
    **{"log": ("base",), "round": ("digits",), "relevel": ("ref", "base")},
    **{"factor": ("levels", "labels"), "pmin": ("na.rm",), "pmax": ("na.rm",)},
}


def members(node: Node) -> tuple[Node, ...]:
    """The values of c(1, 2, 5:9), of a range, or of one value."""
    if node.calls("c", "("):
        return tuple(member for argument in node.args for member in members(argument))
    if node.calls(":"):
        start, end = (each.constant for each in node.args)
        if start is None or end is None or not abs(end - start) <= _LONGEST_RANGE:
            raise InputError(
                f'"{node.spelling}" must span at most {_LONGEST_RANGE} numbers. Use >= and <=.'
            )
        steps = np.copysign(np.arange(int(abs(end - start)) + 1), end - start).tolist()
        return tuple(Node("number", repr(start + k), spelling=f"{start + k:.15g}") for k in steps)
    if node.kind != "text" and node.constant is None:
        raise InputError(
            f'"{node.spelling}" stands in a list of values. List numbers or quoted text, as in '
            "c(1, 2), and compare two columns with ==."
        )
    return (node,)


def check_arguments(node: Node, least: int, most: int) -> None:
    if not least <= len(node.operands) <= most:
        count = {least: f"{least}", least + 1: f"{least} or {most}"}.get(most, f"{least} or more")
        count = f"{least} to {most}" if least + 1 < most < 10 else count
        raise InputError(f'In "{node.spelling}", give {count} argument{"s" * (most > 1)}.')


def _check_keywords(node: Node) -> None:
    keywords = [argument.keyword for argument in node.args]
    for place, keyword in enumerate(keywords):
        is_known = place and keyword in _KEYWORDS.get(node.value, ())
        if keyword and (not is_known or keywords.count(keyword) > 1):
            raise InputError(
                f'In "{node.spelling}", "{keyword} =" is not understood. Remove it, or write == '
                "to compare."
            )


def _check_options(node: Node) -> None:
    """Arguments that are settings, and not numbers a row."""
    last = node.args[-1]
    if any(each.keyword == "na.rm" and each.constant not in (0, 1) for each in node.args):
        raise InputError(f'In "{node.spelling}", na.rm must be TRUE or FALSE.')
    digits = range(-_MOST_DIGITS, _MOST_DIGITS + 1)
    if node.calls("round") and len(node.args) == 2 and last.constant not in digits:
        raise InputError(
            f'In "{node.spelling}", R takes a whole number of digits. To round to a unit, as '
            "Stata does, write it as in 5 * round(x / 5)."
        )
    if node.calls("relevel") and last.keyword == "base":
        if last.value not in STATA_BASES and last.constant not in range(1, 1000):
            raise InputError(f'In "{node.spelling}", give "first", "last", "freq" or a position.')
    elif node.calls("relevel") and last.kind != "text" and last.constant is None:
        raise InputError(f'In "{node.spelling}", put the reference level in quotes.')
    if node.calls("as.numeric", "as.integer") and last.calls("factor", "relevel"):
        refuse(
            node.spelling,
            "In R it numbers the levels that happen to be in the rows 1, 2, 3 and so on. For the "
            "column's own numbers, leave out factor(). For a dummy, write I(g == 2).",
        )


def check_calls(node: Node) -> None:
    """Refuse any function that the language lacks, before a column is looked at."""
    if node.kind != "call":
        return
    if node.calls("~", ":"):
        raise InputError(f'"{node.value}" can\'t stand inside "{node.spelling}". Remove it.')
    if node.value in ARGUMENTS or node.calls("%%"):
        check_arguments(node, *ARGUMENTS.get(node.value, (2, 2)))
    elif not node.calls(*BINDING, "("):
        refuse_function(node.value)
        hint = suggest(node.value, ARGUMENTS) or f" There are: {', '.join(sorted(ARGUMENTS))}."
        raise InputError(f"There is no function {node.value}().{hint}")
    _check_keywords(node)
    _check_options(node)
    for place, argument in enumerate(node.args):
        if place and node.calls("%in%", "factor"):
            members(argument)
        else:
            check_calls(argument)
