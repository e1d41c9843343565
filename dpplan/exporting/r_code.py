"""Pieces of R, put together with only the brackets that they need."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from dpplan.data.formula.syntax import BINDING, COMPARISONS
from dpplan.exporting.r_text import r_literal, r_vector
from dpplan.support.errors import InputError

_WHOLE = 99  # the binding of a name or a call, which never needs brackets
_MOST_BRACKETS = 40  # R's parser stops at 50


class RCode(NamedTuple):
    text: str
    binding: int = _WHOLE
    brackets: int = 0  # how deeply they nest

    def within(self, binding: int) -> "RCode":
        return self if self.binding >= binding else call("", self)


def call(name: str, *arguments: RCode | str) -> RCode:
    codes = [RCode(each) if isinstance(each, str) else each for each in arguments]
    brackets = 1 + max(code.brackets for code in codes)
    if brackets > _MOST_BRACKETS:
        raise InputError(
            f"An expression nests more than {_MOST_BRACKETS} brackets, which is more than R reads. "
            "Build it in several steps."
        )
    return RCode(f"{name}({', '.join(code.text for code in codes)})", _WHOLE, brackets)


def operation(sign: str, left: RCode, right: RCode) -> RCode:
    binding = BINDING[sign]
    left = left.within(binding + (sign == "^" or sign in COMPARISONS))
    right = right.within(binding + 1)
    text = f"{left.text}^{right.text}" if sign == "^" else f"{left.text} {sign} {right.text}"
    return RCode(text, binding, max(left.brackets, right.brackets))


def joined(sign: str, codes: Sequence[RCode]) -> RCode:
    return reduce(lambda left, right: operation(sign, left, right), codes)


def prefixed(sign: str, code: RCode) -> RCode:
    code = code.within(_WHOLE)
    return RCode(sign[-1] + code.text, BINDING[sign], code.brackets)


def literal(value: str | float) -> RCode:
    text = r_literal(value)
    return RCode(text, BINDING["u-"] if text.startswith("-") else _WHOLE)


def among(code: RCode, values: Sequence[str | float]) -> RCode:
    return operation("%in%", code, RCode(r_vector(values)))
