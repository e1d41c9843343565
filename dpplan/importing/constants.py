"""Stata expressions and lists of numbers that need no table, as in `local` and `forvalues`."""

import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.syntax import COMPARISONS, Node, parse
from dpplan.importing.doubts import UnfollowedError
from dpplan.importing.limits import MAX_PASSES, check_limit

Constant = float | str
_MISSING = math.inf  # as in Stata, it is above every number and equal to itself

_NUMBER = r"-?(?:\d{1,15}(?:\.\d{0,15})?|\.\d{1,15})"
_RANGE = re.compile(
    rf"({_NUMBER})(?:(/)({_NUMBER})|[(\[]({_NUMBER})[)\]]({_NUMBER})"
    rf"| ({_NUMBER}):({_NUMBER}))?(?: |\Z)"
)
_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"^": math.pow, "u-": operator.neg, "u+": operator.pos, "abs": abs, "sqrt": math.sqrt},
    **{"log": math.log, "log10": math.log10, "exp": math.exp, "trunc": math.trunc},
    **{"floor": math.floor, "ceiling": math.ceil},
    "%%": lambda x, y: x % y if y > 0 else _MISSING,
    "round": lambda x, unit=1: math.floor(x / unit + 0.5) * unit,
}
_OF_TEXT: dict[str, Callable[..., Any]] = {
    **{"+": operator.add, "tolower": str.lower, "strlower": str.lower},
    **{"upper": str.upper, "strupper": str.upper},
    **dict.fromkeys(("trim", "strtrim"), lambda text: text.strip(" ")),
    **dict.fromkeys(("length", "strlen"), lambda text: len(text.encode())),
    "wordcount": lambda text: len(text.split()),
    "word": lambda text, n: dict(enumerate(text.split(), start=1)).get(n, "") if n > 0 else None,
    "strpos": lambda text, part: text.encode().find(part.encode()) + 1 if part else None,
}


def _call(name: str, values: list[Constant]) -> Any:
    """None for what isn't worked out."""
    first, *rest = values
    texts = [isinstance(value, str) for value in values]
    if name in (*COMPARISONS, "inlist") and len(set(texts)) == 1:
        return first in rest if name == "inlist" else COMPARISONS[name](first, *rest)
    if name == "is.na":
        return any(value in ("", _MISSING) for value in values)
    if name == "(":
        return first
    if texts[0]:
        return _OF_TEXT[name](*values) if name in _OF_TEXT else None
    if name == "ifelse" and len(rest) == 2:
        return rest[0] if first else rest[1]
    if any(texts):
        return None
    if name in ("&", "|", "!"):
        return {"&": all(values), "|": any(values), "!": not first}[name]
    if name in ("min", "max"):
        known = [float(value) for value in values if value != _MISSING] or [_MISSING]
        return min(known) if name == "min" else max(known)
    if _MISSING in values:
        return _MISSING if name in ("+", "-", "*", "/") else None
    if name == "inrange" and len(rest) == 2:
        return float(rest[0]) <= float(first) <= float(rest[1])
    return _OF_NUMBERS[name](*values) if name in _OF_NUMBERS else None


def _value(node: Node) -> Constant:
    if node.kind == "text":
        return node.value
    if node.kind == "number" and (not node.is_na or node.spelling == "."):
        return _MISSING if node.is_na else float(node.value)
    values = [_value(each) for each in node.args]
    try:
        result = _call(node.value, values) if values else None
    except (ArithmeticError, AttributeError, TypeError, ValueError):
        result = None
    if result is None:
        raise UnfollowedError(f'"{node.spelling[:60]}" is not worked out.')
    if isinstance(result, str):
        return result
    return float(result) if math.isfinite(result) else _MISSING


def constant(text: str) -> Constant:
    return _value(parse(text, (), Dialect.STATA))


def as_macro(value: Constant) -> str:
    """Stata writes .5 for 0.5."""
    if isinstance(value, str):
        return value
    return "." if value == _MISSING else re.sub(r"\A(-?)0\.", r"\1.", f"{value + 0.0:.16g}")


def numbers_in(text: str, *, may_descend: bool) -> list[str]:
    """A numlist ([U] 11.1.8). 3/1 counts down in foreach, and is empty in forvalues."""
    tidy = re.sub(
        r" ?([/()\[\]:]) ?", r"\1", " ".join(re.sub(r"\bto\b", ":", text).replace(",", " ").split())
    )
    found: list[str] = []
    at = 0
    while at < len(tidy):
        if not (match := _RANGE.match(tidy, at)):
            raise UnfollowedError(f'"{text.strip()[:60]}" is not read as a list of numbers.')
        first, at = Decimal(match[1]), match.end()
        last = Decimal(match[3] or match[5] or match[7] or match[1])
        stride = Decimal(match[4] or (-1 if may_descend and last < first else 1))
        stride = Decimal(match[6]) - first if match[6] else stride
        count = math.floor((last - first) / stride) + 1 if stride else MAX_PASSES + 1
        check_limit(len(found) + count, MAX_PASSES, "passes in one loop")
        found += [as_macro(float(first + place * stride)) for place in range(count)]
    return found
