"""A linear expression in coefficients, as lincom and test take it: 2*_b[x] - (a + b)/2 + 1."""

import re
from collections.abc import Callable
from typing import NoReturn

from dpplan.data.formula.questions import LinearSum, Mention
from dpplan.support.errors import InputError

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w.\#])
    | _(?:b|coef)\[\s*(?P<bracketed>[^\]]+?)\s*\]
    | (?P<bare>[\w.\#~]+)
    | (?P<sign>[-+*/()])
    )""",
    re.VERBOSE,
)
_MAX_DEPTH = 20
_LARGEST_MULTIPLE = 1e30


def _scaled(total: LinearSum, multiple: float) -> LinearSum:
    return {key: multiple * value for key, value in total.items()}


def added(left: LinearSum, right: LinearSum, sign: float) -> LinearSum:
    return {key: left.get(key, 0.0) + sign * right.get(key, 0.0) for key in (*left, *right)}


class SumReader:
    """`mention` turns a coefficient's name into the terms that it stands for."""

    def __init__(self, text: str, line: str, mention: Callable[[str], Mention]) -> None:
        self._line, self._mention = line, mention
        self._tokens: list[tuple[str, str]] = []
        position, text = 0, text.strip()
        while position < len(text):
            if not (match := _TOKEN.match(text, position)):
                self._unreadable()
            self._tokens.append((str(match.lastgroup), match[str(match.lastgroup)]))
            position = match.end()
        self._tokens.reverse()

    def whole(self) -> LinearSum:
        total = self._sum(0)
        if self._tokens:
            self._unreadable()
        if not all(abs(multiple) < _LARGEST_MULTIPLE for multiple in total.values()):
            raise InputError(f'"{self._line[:60]}" has too large a number. Scale it down.')
        return total

    def _unreadable(self) -> NoReturn:
        raise InputError(
            f'Can\'t read "{self._line[:60]}". Write a sum of coefficients, each times a number, '
            "as in educ - 2*exper or 2.region + _cons."
        )

    def _takes(self, signs: str) -> str:
        if self._tokens and self._tokens[-1][0] == "sign" and self._tokens[-1][1] in signs:
            return self._tokens.pop()[1]
        return ""

    def _sum(self, depth: int) -> LinearSum:
        total = self._product(depth)
        while sign := self._takes("+-"):
            total = added(total, self._product(depth), 1 if sign == "+" else -1)
        return total

    def _product(self, depth: int) -> LinearSum:
        total = self._operand(depth)
        while sign := self._takes("*/"):
            other = self._operand(depth)
            if sign == "*" and set(total) == {None}:
                total, other = other, total
            if set(other) != {None}:
                raise InputError(
                    f'"{self._line[:60]}" is not linear in the coefficients. Multiply or divide '
                    "them only by numbers."
                )
            if sign == "/" and not other[None]:
                raise InputError(f'"{self._line[:60]}" divides by zero. Correct it.')
            total = _scaled(total, other[None] if sign == "*" else 1 / other[None])
        return total

    def _operand(self, depth: int) -> LinearSum:
        if not self._tokens or depth > _MAX_DEPTH:
            self._unreadable()
        if sign := self._takes("+-"):
            return _scaled(self._operand(depth + 1), 1 if sign == "+" else -1)
        kind, text = self._tokens.pop()
        if kind == "number":
            return {None: float(text)}
        if kind != "sign":
            return {self._mention(text): 1.0}
        inner = self._sum(depth + 1) if text == "(" else None
        if inner is None or not self._takes(")"):
            self._unreadable()
        return inner
