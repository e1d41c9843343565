"""The terms of a Stata varlist, with its factor-variable operators ([U] 11.4.3)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NoReturn

from dpplan.data.formula.functions import STATA_BASES
from dpplan.data.formula.stata.names import columns_meant
from dpplan.data.formula.unsupported import TIME_SERIES, refuse
from dpplan.data.formula.variables import MAX_TERMS, check_term_count
from dpplan.support.errors import InputError

_LIST = r"\d+|\([^()]*\)"
_FACTOR = re.compile(
    rf"i?(?P<levels>{_LIST})?(?:b(?P<base>n|{_LIST}))?(?:o(?P<omitted>{_LIST}))?", re.IGNORECASE
)
_TOKEN = re.compile(
    r"\s*(?:(?P<operator>\w+(?:\([^()]*\)\w*)*)\.(?=[\w*?~(])|(?P<sign>##?|[()])"
    r"|(?P<names>[\w*?~]+(?:\s*-\s*[\w*?~]+)?)(?![\w*?~(.]))"
)
# What xi expands: i.a*i.b, i.a*x and i.a|x.
_XI = re.compile(r"(?<![\w.#])[iI]\.(\w+)([*|])([iI]\.)?(\w+)(?![\w*?#])")
_MAX_DEPTH = 20

NO_BASE = "n"


@dataclass(frozen=True)
class Part:
    """One column in a term. A term is a product of these."""

    column: str
    role: Literal["number", "factor", "level", "omitted"]
    level: int = 0


Product = tuple[Part, ...]


@dataclass(frozen=True)
class _Operator:
    role: Literal["number", "factor", "omitted"]
    levels: tuple[int, ...] = ()
    base: str = ""  # a code, "#2", "first", "last", "freq", or NO_BASE
    omitted: tuple[int, ...] = ()
    interacts: bool = False


def _unreadable(text: str) -> NoReturn:
    raise InputError(
        f'Can\'t read "{text[:60]}" in the Stata line. Use column names with i., ib2., c., # and '
        "##, or write a formula such as log(y) ~ x + I(x^2)."
    )


def _numbers(text: str | None) -> tuple[int, ...]:
    """A list such as 2, (2 3) or (2/4 7)."""
    found: list[int] = []
    for word in re.sub(r"\s*/\s*", "/", text or "").strip("()").replace(",", " ").split():
        if not (match := re.fullmatch(r"(\d{1,10})(?:/(\d{1,10}))?", word)):
            _unreadable(word)
        first, last = sorted((int(match[1]), int(match[2] or match[1])))
        found += range(first, min(last, first + MAX_TERMS) + 1)
    return tuple(dict.fromkeys(found))


def _operator(text: str) -> _Operator:
    if text.lower() in ("c", "o", "co"):
        return _Operator("number" if text.lower() == "c" else "omitted")
    if re.fullmatch(r"[ic]?(?:[LFDS](?:\d*|\(.*\)))+", text, re.IGNORECASE):
        refuse(f"{text}.", TIME_SERIES)
    if not (match := _FACTOR.fullmatch(text)):
        _unreadable(f"{text}.")
    base = (match["base"] or "").strip("() ").lower()
    levels = _numbers(match["levels"])
    is_base = base in ("", NO_BASE, *STATA_BASES) or re.fullmatch(r"\d{1,10}|#[1-9]\d?", base)
    if not is_base or (match["levels"] and (not levels or match["omitted"] or base not in "n")):
        _unreadable(f"{text}.")
    base = str(int(base)) if base.isdecimal() else base
    return _Operator("factor", levels, "" if levels else base, _numbers(match["omitted"]))


def _capped(terms: list[Product]) -> list[Product]:
    check_term_count(len(terms))
    return terms


def _products(left: list[Product], right: list[Product]) -> list[Product]:
    return _capped([a + b for a in left for b in right])


def without_xi(text: str) -> str:
    """xi's interactions in today's notation."""

    def rewrite(match: re.Match[str]) -> str:
        first, second = f"i.{match[1]}", f"{'i' if match[3] else 'c'}.{match[4]}"
        if match[2] == "*":
            return f"{first}##{second}"
        return match[0] if match[3] else f"{second} {first}#{second}"

    return _XI.sub(rewrite, text)


class Varlist:
    """`##` crosses its sides, and `#`, which binds tighter, only multiplies them."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self.bases: dict[str, str] = {}
        self.omitted_levels: dict[str, set[int]] = {}

    def read(self, text: str) -> list[Product]:
        """A factor has one base in all the lists that one command holds."""
        self._tokens: list[tuple[str, str]] = []
        position, text = 0, text.strip()
        while position < len(text):
            if not (match := _TOKEN.match(text, position)):
                _unreadable(text[position:].split()[0])
            self._tokens.append((str(match.lastgroup), match[str(match.lastgroup)]))
            position = match.end()
        self._text, self._at = text, 0
        terms = self._list(None, 0)
        if self._at < len(self._tokens):
            _unreadable(text)
        return terms

    def _next(self) -> tuple[str, str]:
        return self._tokens[self._at] if self._at < len(self._tokens) else ("end", "")

    def _takes(self, sign: str) -> bool:
        found = self._next() == ("sign", sign)
        self._at += found
        return found

    def _list(self, around: _Operator | None, depth: int) -> list[Product]:
        terms: list[Product] = []
        while self._next()[0] != "end" and self._next() != ("sign", ")"):
            terms = _capped(terms + self._word(around, depth))
        return terms

    def _is_interaction_ahead(self) -> bool:
        depth = 0
        for place in range(self._at, len(self._tokens) - 1):
            kind, text = self._tokens[place]
            depth += {"(": 1, ")": -1}.get(text, 0)
            if depth <= 0 and kind != "operator":
                return self._tokens[place + 1][1] in ("#", "##")
        return False

    def _word(self, around: _Operator | None, depth: int) -> list[Product]:
        """In an interaction, a column with no operator is a factor."""
        if not self._is_interaction_ahead():
            return self._operand(around, depth)
        around = replace(around or _Operator("factor"), interacts=True)
        terms: list[Product] = []
        while not terms or self._takes("##"):
            side = self._operand(around, depth)
            while self._takes("#"):
                side = _products(side, self._operand(around, depth))
            terms = _capped(terms + side + _products(terms, side))
        return sorted(terms, key=len)

    def _operand(self, around: _Operator | None, depth: int) -> list[Product]:
        operator = around
        if self._next()[0] == "operator":
            interacts = around is not None and around.interacts
            operator = replace(_operator(self._next()[1]), interacts=interacts)
            self._at += 1
        kind, text = self._next()
        self._at += 1
        if kind == "names":
            names = columns_meant("".join(text.split()), self._columns)
            operator = operator or _Operator("number")
            return _capped([(part,) for name in names for part in self._parts(name, operator)])
        terms = self._list(operator, depth + 1) if text == "(" and depth < _MAX_DEPTH else []
        if not terms or not self._takes(")"):
            _unreadable(self._text)
        return terms

    def _parts(self, name: str, operator: _Operator) -> list[Part]:
        if operator.interacts and (operator.omitted or operator.role == "omitted"):
            refuse(f"o. on {name}", "It can't be part of an interaction. List the cells you want.")
        if operator.base and self.bases.setdefault(name, operator.base) != operator.base:
            raise InputError(f'"{name}" is given two base levels. Keep one.')
        if operator.omitted:
            self.omitted_levels.setdefault(name, set()).update(operator.omitted)
        levels = [Part(name, "level", level) for level in operator.levels]
        return levels or [Part(name, operator.role)]
