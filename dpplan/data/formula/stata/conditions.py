"""A Stata condition as R text that keeps the same rows.

In Stata a missing value is larger than every number, equal to itself and true ([U] 12.2.1 and
13.2.3). In R it makes a condition NA. So each comparison is given its answer for missing values.
"""

import math
import re
from collections.abc import Collection
from functools import reduce
from typing import NamedTuple

import pandas as pd

from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.functions import ARGUMENTS, check_arguments
from dpplan.data.formula.stata.names import column_in_expression, column_meant, refuse_macros
from dpplan.data.formula.syntax import (
    BINDING,
    COMPARISONS,
    MAX_CHARACTERS,
    MIRRORED,
    Node,
    parse,
    quote_name,
)
from dpplan.data.formula.unsupported import refuse
from dpplan.data.formula.values import MISSING_KINDS, column_named, names_of
from dpplan.support.errors import InputError, suggest

_RENAMED = {"min": "pmin", "max": "pmax", "strlower": "tolower", "ln1p": "log1p"}
_STATA_ARGUMENTS = {"ifelse": (3, 4), "log": (1, 1), "float": (1, 1), "%%": (2, 2)}
_FUNCTIONS = (
    "abs asinh ceil cond exp float floor inlist inrange int ln ln1p log log10 lower max min "
    "missing mod round sqrt"
)
_ATOM = max(BINDING.values()) + 1


class _R(NamedTuple):
    """A piece of R text."""

    text: str
    binding: int = _ATOM
    is_never_na: bool = False

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


_NA, _TRUE, _FALSE = _R("NA"), _R("TRUE", _ATOM, True), _R("FALSE", _ATOM, True)
_ZERO = _R("0", _ATOM, True)


def _capped(text: str, binding: int, is_never_na: bool) -> _R:
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"Spelt out for missing values, the condition has over {MAX_CHARACTERS:,} characters. "
            "Shorten it, as with inlist() for a list of values."
        )
    return _R(text, binding, is_never_na)


def _join(left: _R, sign: str, right: _R) -> _R:
    if sign in (*COMPARISONS, "%in%") and _NA in (left, right):
        return _FALSE if sign == "%in%" else _NA
    binding = BINDING[sign]
    first = left.within(binding + (sign == "^" or sign in COMPARISONS))
    second = right.within(binding + (sign not in "&|"))
    is_known = sign == "%in%" or (left.is_never_na and right.is_never_na and sign not in "^/%%")
    return _capped(f"{first} {sign} {second}", binding, is_known)


def _call(name: str, *args: _R, is_never_na: bool = False) -> _R:
    return _capped(f"{name}({', '.join(each.text for each in args)})", _ATOM, is_never_na)


def _not(operand: _R) -> _R:
    return _capped(f"!{operand.within(_ATOM)}", BINDING["!"], operand.is_never_na)


def _is_na(value: _R) -> _R:
    return _FALSE if value.is_never_na else _call("is.na", value, is_never_na=True)


def _join_all(sign: str, parts: list[_R]) -> _R:
    return reduce(lambda left, right: _join(left, sign, right), parts)


def _finite(value: _R) -> _R:
    """Stata has no infinity: log(0) and 1/0 are missing."""
    return _call("ifelse", _call("is.finite", value), value, _NA)


def _unbracketed(node: Node) -> Node:
    """And "Foreign":origin as its label, which a labelled column can be compared with."""
    is_label = node.calls(":") and node.args[0].kind == "text"
    return _unbracketed(node.args[0]) if node.calls("(") or is_label else node


def _is_fixed(node: Node) -> bool:
    """Quoted text, a number, or one of the missing values."""
    return node.kind in ("text", "number") or (
        node.constant is not None and node.constant < math.inf
    )


class Translator:
    """With `known_only`, a comparison with a missing value is NA, as in R, and so meets nothing.

    `complete` are the columns whose missing rows are left out whatever the condition says.
    """

    def __init__(
        self, frame: pd.DataFrame, *, known_only: bool, complete: Collection[str] = ()
    ) -> None:
        self._frame, self._known_only, self._complete = frame, known_only, complete
        self._columns = names_of(frame)
        self._values: dict[int, tuple[Node, _R]] = {}
        self.mentioned: list[str] = []
        self.notes: list[str] = []

    def condition(self, text: str) -> str:
        refuse_macros(text)
        node = parse(re.sub(r"\A\s*if\b", "", text), self._columns, Dialect.STATA)
        return self._truth(node, na_is_false=True).text

    def test(self, text: str) -> str:
        """A condition that is TRUE or FALSE in every row, as ifelse() needs."""
        refuse_macros(text)
        return self._truth(parse(text, self._columns, Dialect.STATA)).text

    def number(self, text: str) -> str:
        refuse_macros(text)
        return self._value(parse(text, self._columns, Dialect.STATA)).text

    def _truth(self, node: Node, na_is_false: bool = False) -> _R:
        """`na_is_false` where nothing negates the answer: an NA then keeps no row, and may stay."""
        node = _unbracketed(node)
        if node.calls("&", "|"):
            left, right = (self._truth(side, na_is_false) for side in node.args)
            return _join(left, node.value, right)
        if node.calls("!"):
            return _not(self._truth(node.args[0]))
        if node.calls(*COMPARISONS):
            return self._comparison(node.args[0], node.value, node.args[1], na_is_false)
        if node.calls("inrange", "inlist", "is.na"):
            check_arguments(node, *ARGUMENTS[node.value])
            if node.calls("is.na"):
                return _join_all("|", [_is_na(self._value(each)) for each in node.args])
            test = self._inrange if node.calls("inrange") else self._inlist
            return test(node, na_is_false)
        if node.calls("%in%"):
            return _join(self._value(node.args[0]), "%in%", _R(node.args[1].spelling))
        value = self._value(node)
        if self._known_only:
            return value
        return self._or_missing(value, _join(value, "!=", _ZERO), True, na_is_false)

    def _or_missing(self, value: _R, test: _R, answer: bool, na_is_false: bool) -> _R:
        """`test`, with this `answer` where `value` is missing."""
        if value.is_never_na or self._known_only or (na_is_false and not answer):
            return test
        if answer:
            return _join(_is_na(value), "|", test)._replace(is_never_na=True)
        return _join(_not(_is_na(value)), "&", test)._replace(is_never_na=True)

    def _comparison(self, left: Node, sign: str, right: Node, na_is_false: bool) -> _R:
        left, right = _unbracketed(left), _unbracketed(right)
        if _is_fixed(left) and not _is_fixed(right):
            left, sign, right = right, MIRRORED.get(sign, sign), left
        if right.is_na:
            return self._against_missing(left, sign, right.spelling.replace("NA", "."))
        a, b = self._value(left), self._value(right)
        test = _join(a, sign, b)
        if right.kind == "text" and not right.value:
            return test._replace(is_never_na=True)
        if b.is_never_na:
            return self._or_missing(a, test, sign in (">", ">=", "!="), na_is_false)
        if self._known_only:
            return test
        # Where either side is missing, the two compare as their is.na() do: missing is larger.
        gaps = [_is_na(a), _is_na(b)]
        return _call("ifelse", _join_all("|", gaps), _join_all(sign, gaps), test, is_never_na=True)

    def _against_missing(self, node: Node, sign: str, code: str) -> _R:
        """A number is below any missing value, and those are in the order . .a .b to .z."""
        is_missing = _is_na(self._value(node))
        answers = {COMPARISONS[sign](kind, code) for kind in self._kinds(node, code)}
        if len(answers) > 1:
            name = quote_name(column_meant(node.value, self._columns))
            refuse(
                f"{node.spelling} {sign} {code}",
                f"{name} has several kinds of missing value, and they are read alike. Write "
                f"missing({name}) or !missing({name}).",
            )
        for_number = sign in ("<", "<=", "!=")
        if answers == {for_number}:
            return _TRUE if for_number else _FALSE
        return _not(is_missing) if for_number else is_missing

    def _kinds(self, node: Node, code: str) -> Collection[str]:
        """The missing values that an expression takes. Arithmetic gives only the plain one."""
        if node.is_na:
            return [node.spelling]
        if node.kind != "name" or (self._known_only and code == "."):
            return ["."]
        name = column_meant(node.value, self._columns)
        if name in self._complete:
            return ["."]
        recorded = self._frame.attrs.get(MISSING_KINDS)
        if recorded is None and code != "." and column_named(self._frame, name).hasnans:
            self.notes.append(
                f'Every missing value of "{name}" is taken as the plain missing value of Stata, so '
                f"none equals {code}. To leave them all out, write !missing({name})."
            )
        return (recorded or {}).get(name) or ["."]

    def _inrange(self, node: Node, na_is_false: bool) -> _R:
        """A missing value is in no range, and a missing end is no limit."""
        value, tests = self._value(node.args[0]), []
        for sign, end in zip((">=", "<="), map(_unbracketed, node.args[1:]), strict=True):
            if not end.is_na:
                limit = self._value(end)
                test = _join(value, sign, limit)
                tests.append(test if limit.is_never_na else _join(_is_na(limit), "|", test))
        is_plain = tests and all(_is_fixed(end) for end in node.args[1:])
        if not is_plain or not (na_is_false or self._known_only):
            tests.insert(0, _not(_is_na(value)))
        return _join_all("&", tests)._replace(is_never_na=not self._known_only and not na_is_false)

    def _inlist(self, node: Node, na_is_false: bool) -> _R:
        first, *rest = node.args
        fixed = [each for each in rest if _is_fixed(each) and not each.is_na and each.value]
        tests = [
            self._comparison(first, "==", each, na_is_false) for each in rest if each not in fixed
        ]
        if fixed:
            value = self._value(first)
            test = _join(value, "%in%", _call("c", *map(self._value, fixed)))
            is_open = self._known_only and not na_is_false and not tests
            tests.insert(0, _call("ifelse", _is_na(value), _NA, test) if is_open else test)
        return _join_all("|", tests)

    def _value(self, node: Node) -> _R:
        """Remembered, or nested functions that use an argument twice would double the work."""
        if id(node) not in self._values:
            self._values[id(node)] = node, self._new_value(_unbracketed(node))
        return self._values[id(node)][1]

    def _new_value(self, node: Node) -> _R:
        if node.kind == "name":
            return _R(quote_name(self._column(node.value)))
        if node.kind != "call":
            return _NA if node.is_na else _R(node.spelling, _ATOM, True)
        if node.calls(*COMPARISONS, "&", "|", "!", "inrange", "inlist", "is.na", "%in%"):
            return self._truth(node)
        if node.calls("u-", "u+"):
            inner = self._value(node.args[0])
            text = node.value.removeprefix("u") + inner.within(_ATOM)
            return _capped(text, BINDING[node.value], inner.is_never_na)
        name = _RENAMED.get(node.value, node.value)
        if name not in (*ARGUMENTS, *_STATA_ARGUMENTS, "+", "-", "*", "/", "^"):
            hint = suggest(name, _FUNCTIONS.split()) or f" There are: {_FUNCTIONS}."
            refuse(node.spelling, f"It is not a function that a condition may use.{hint}")
        check_arguments(node, *(_STATA_ARGUMENTS.get(name) or ARGUMENTS.get(name, (2, 2))))
        if keywords := [each.keyword for each in node.args if each.keyword]:
            raise InputError(f'In "{node.spelling}", write {keywords[0]} == to compare.')
        return self._function(name, node)

    def _function(self, name: str, node: Node) -> _R:
        if name == "ifelse":
            test, (yes, no, *unknown) = node.args[0], map(self._value, node.args[1:])
            chosen = _call("ifelse", self._truth(test), yes, no)
            if unknown:  # cond() takes a fourth value, for a missing test
                return _call("ifelse", _is_na(self._value(test)), *unknown, chosen)
            return chosen
        first, *rest = values = [self._value(each) for each in node.args]
        fixed = node.args[-1].constant
        is_positive = fixed is not None and fixed > 0
        if name in ("+", "-", "*") or (name in ("/", "^", "%%") and is_positive):
            return _join(first, name, *rest)
        if name in ("/", "^"):
            return _finite(_join(first, name, *rest))
        if name == "%%":
            return _call("ifelse", _join(rest[0], ">", _ZERO), _join(first, name, *rest), _NA)
        if name == "round":
            return self._rounded(node, first, *rest)
        if name in ("pmin", "pmax"):
            return _call(name, *values, _R("na.rm = TRUE"))
        if name == "float":  # a 4-byte column is read by its digits, so nothing needs rounding
            return first
        called = _call(name, *values)
        return _finite(called) if name.startswith(("log", "exp")) else called

    @staticmethod
    def _rounded(node: Node, value: _R, unit: _R | None = None) -> _R:
        """To the nearest multiple of a unit. Stata takes a half upwards."""
        half = _R("0.5")
        if unit is None:
            return _call("floor", _join(value, "+", half))
        if (size := node.args[1].constant) is None or not size >= 0:
            refuse(node.spelling, "Give the unit as a number, as in round(age, 5).")
        count = _call("floor", _join(_join(value, "/", unit), "+", half))
        if 0 < size < 1 and (1 / size).is_integer():  # 3 / 10 is 0.3, and 3 * 0.1 is not
            return _join(count, "/", _R(f"{1 / size:.15g}"))
        return _join(count, "*", unit) if size else value

    def _column(self, name: str) -> str:
        self.mentioned.append(column := column_in_expression(name, self._columns))
        return column
