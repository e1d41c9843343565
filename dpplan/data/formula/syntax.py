"""Text to a tree, by R's precedence or Stata's. Other spellings pass where the meaning is plain."""

import math
import operator
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from dpplan.data.formula.dialect import MISSING_VALUE, Dialect, single_spaced
from dpplan.support.errors import InputError

MAX_CHARACTERS = 5000
MAX_DEPTH = 150  # trees are walked by recursion, and Python allows 1,000 frames

_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?(?![\w.])
    | (?:{_NAME}\$)?(?: (?P<word>{_NAME}) | `(?P<name>(?:[^`]|``)+)` )
    | "(?P<text>[^"]*)" | '(?P<single>[^']*)' | [“‘](?P<curly>[^”’]*)[”’]
    | (?P<sign>%in%|%%|%/%|\*\*|&&|\|\||[<>=!~]=|<>|[-+*/^:~&|!<>=(),≥≤≠−])
    )""",
    re.VERBOSE,
)
_SIGN_SPELLINGS = {
    **{"**": "^", "&&": "&", "||": "|", "~=": "!=", "<>": "!=", "−": "-"},
    **{"≥": ">=", "≤": "<=", "≠": "!=", "and": "&", "or": "|", "not": "!"},
}
_FUNCTION_SPELLINGS = {
    **{"ln": "log", "ceil": "ceiling", "int": "trunc", "arcsinh": "asinh", "cond": "ifelse"},
    **{"minimum": "pmin", "maximum": "pmax", "lower": "tolower", "as.double": "as.numeric"},
    **{"C": "factor", "as.factor": "factor", "as_factor": "factor", "between": "inrange"},
    **{"missing": "is.na", "mi": "is.na", "if_else": "ifelse", "mod": "%%"},
}
_CONSTANTS = {"TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0, "NA": math.nan}
# In R these are ordinary names, so a column of the same name hides them.
_SHORT_CONSTANTS = {"T": 1.0, "F": 0.0}

COMPARISONS = {
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt},
    **{"<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
# Each sign with its sides swapped.
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
# How tightly each operator binds in R. Unary minus and plus are "u-" and "u+".
BINDING = {
    **{"~": 1, "|": 2, "&": 3, "!": 4, "=": 5, **dict.fromkeys(COMPARISONS, 5)},
    **{"+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, "%%": 8, "%/%": 8, ":": 9},
    **{"u-": 10, "u+": 10, "^": 11},
}
# Stata applies ! before all else ([U] 13.2.5). It has no %in%, which keeps its place in R.
_STATA_BINDING = BINDING | {"!": 12, "%in%": 13, ":": 14}
_PREFIXES = {"!": "!", "~": "!", "-": "u-", "+": "u+"}


@dataclass(frozen=True)
class Node:
    """A column's name, a number, quoted text, or a call. Operators and brackets are calls.

    Nodes that differ only in spelling are equal.
    """

    kind: Literal["name", "number", "text", "call"]
    value: str
    args: tuple["Node", ...] = ()
    spelling: str = field(default="", compare=False)
    keyword: str = ""
    depth: int = field(default=0, compare=False)

    def calls(self, *names: str) -> bool:
        return self.kind == "call" and self.value in names

    def walk(self) -> Iterator["Node"]:
        """Every node, each after its arguments."""
        for argument in self.args:
            yield from argument.walk()
        yield self

    def names(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))

    @property
    def constant(self) -> float | None:
        """The number that this spells, with any sign and brackets."""
        if self.calls("u-", "u+", "(") and (inner := self.args[0].constant) is not None:
            return -inner if self.calls("u-") else inner
        return float(self.value) if self.kind == "number" else None

    @property
    def is_na(self) -> bool:
        return self.kind == "number" and self.value == "nan"

    @property
    def operands(self) -> tuple["Node", ...]:
        """The arguments, other than the option to skip missing values."""
        return tuple(argument for argument in self.args if argument.keyword != "na.rm")

    @property
    def skips_missing(self) -> bool:
        return any(each.keyword == "na.rm" and each.constant == 1 for each in self.args)

    @property
    def label(self) -> str:
        """What results call it. One level's dummy, as.integer(g == 2), is named like a factor's."""
        if self.calls("as.integer") and self.args and self.args[0].calls("=="):
            column, level = self.args[0].args
            if column.kind == "name" and level.kind in ("number", "text"):
                return f"{column.value}[{level.value if level.kind == 'text' else level.spelling}]"
        if self.calls("factor", "relevel", "as.numeric", "(") and self.args:
            return self.args[0].label
        return self.value if self.kind == "name" else self.spelling


def quote_name(name: str) -> str:
    """A column's name as a formula must spell it."""
    reserved = name in (*_CONSTANTS, *_SIGN_SPELLINGS, "if") or re.fullmatch(MISSING_VALUE, name)
    if re.fullmatch(_NAME, name) and not reserved:
        return name
    return "`{}`".format(name.replace("`", "``"))


def quote_text(text: str) -> str:
    marks = next((pair for pair in ('""', "''") if pair[0] not in text), "“”")
    return f"{marks[0]}{text}{marks[1]}"


def check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"A formula or filter may have at most {MAX_CHARACTERS:,} characters, and this has "
            f"{len(text):,}. Shorten it."
        )


class _Token(NamedTuple):
    kind: str
    value: str
    start: int
    end: int


def _tokens(text: str, names: Collection[str]) -> list[_Token]:
    """`names` are words to take as columns, whatever else they may spell."""
    tokens, position = [], 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None:
            rest = text[position:].lstrip()
            if rest[0] in "`\"'“‘":
                raise InputError(f"The quote that opens {rest[:30]} is never closed. Close it.")
            if rest.startswith(("[", "%>%")):
                raise InputError(
                    f'Can\'t read "{rest[:30]}". Give the model alone, and choose rows with the '
                    "filter, not with [ ] or a pipe."
                )
            raise InputError(
                f'Can\'t read "{rest[:30]}". Put a column name with spaces or signs in '
                "backticks, as in `hourly wage`, and text in quotes."
            )
        kind = str(match.lastgroup)
        value = match[kind]
        if kind == "word" and value in names and not text[match.end() :].startswith("("):
            kind = "name"
        elif kind in ("sign", "word") and value in _SIGN_SPELLINGS:
            kind, value = "sign", _SIGN_SPELLINGS[value]
        start = match.end() - len(match[0].lstrip())
        tokens.append(_Token(kind, value, start, match.end()))
        position = match.end()
    return [*tokens, _Token("end", "", len(text), len(text))]


class _Parser:
    """Precedence climbing."""

    def __init__(self, text: str, dialect: Dialect, columns: Collection[str] | None) -> None:
        self._text = text
        self._is_stata = dialect is Dialect.STATA
        self._binding = _STATA_BINDING if self._is_stata else BINDING
        self._constants = dict(_CONSTANTS)
        if columns is not None and not self._is_stata:
            self._constants |= {k: v for k, v in _SHORT_CONSTANTS.items() if k not in columns}
        reserved = (*_CONSTANTS, *_SIGN_SPELLINGS) if self._is_stata else ()
        self._tokens = _tokens(text, [word for word in reserved if word in (columns or ())])
        self._at = 0

    def whole(self) -> Node:
        node = self._expression(0, 0)
        if self._tokens[self._at].kind != "end":
            raise self._unexpected()
        return node

    def _sign(self, ahead: int = 0) -> str:
        token = self._tokens[min(self._at + ahead, len(self._tokens) - 1)]
        return token.value if token.kind == "sign" else ""

    def _unexpected(self) -> InputError:
        token = self._tokens[self._at]
        before = self._text[: token.start].strip()[-40:]
        if token.kind == "end":
            return InputError(f'"{before}" is unfinished. Add what is missing, such as a bracket.')
        place = f'after "{before}"' if before else "at the start"
        remedy = (
            "Remove it, or add what is missing."
            if token.kind == "sign"
            else "Join terms with +, and put a name with spaces in backticks, as in `hourly wage`."
        )
        return InputError(
            f'Didn\'t expect "{self._text[token.start : token.end]}" {place}. {remedy}'
        )

    def _call(self, name: str, args: list[Node], start: int) -> Node:
        depth = 1 + max((argument.depth for argument in args), default=0)
        _check_depth(depth)
        spelling = single_spaced(self._text[start : self._tokens[self._at - 1].end])
        return Node("call", name, tuple(args), spelling, depth=depth)

    def _expression(self, binding: int, depth: int) -> Node:
        _check_depth(depth)
        start = self._tokens[self._at].start
        left = self._operand(depth)
        while (sign := self._sign()) != "!" and self._binding.get(sign, 0) > binding:
            self._at += 1
            # 2^3^2 is 512 in R, and 64 in Stata.
            from_the_right = sign == "^" and not self._is_stata
            right = self._expression(self._binding[sign] - from_the_right, depth + 1)
            sign = "==" if sign == "=" else sign
            chained = sign in COMPARISONS and left.calls(*COMPARISONS)
            left = self._call(sign, [left, right], start)
            if chained:
                raise InputError(
                    f'"{left.spelling}" chains comparisons. Join them with &, as in '
                    "age >= 25 & age <= 54."
                )
        return left

    def _operand(self, depth: int) -> Node:
        token, sign = self._tokens[self._at], self._sign()
        if token.kind == "end" or (sign and sign != "(" and sign not in _PREFIXES):
            raise self._unexpected()
        self._at += 1
        spelling = self._text[token.start : token.end]
        if sign in _PREFIXES:
            name = _PREFIXES[sign]
            return self._call(name, [self._expression(self._binding[name], depth + 1)], token.start)
        if sign == "(":
            inner = self._expression(0, depth + 1)
            self._close()
            return self._call("(", [inner], token.start)
        if token.kind == "word" and self._sign() == "(":
            name = token.value.removeprefix("np.")
            args = self._arguments(depth + 1)
            return self._call(_FUNCTION_SPELLINGS.get(name, name), args, token.start)
        if token.kind == "word" and self._is_stata and re.fullmatch(MISSING_VALUE, token.value):
            return Node("number", repr(math.nan), spelling=spelling)
        if token.kind == "number" or (token.kind == "word" and token.value in self._constants):
            number = float(self._constants.get(token.value, token.value))
            return Node("number", repr(number), spelling=spelling)
        if token.kind in ("word", "name"):
            return Node("name", token.value.replace("``", "`"), spelling=spelling)
        return Node("text", token.value, spelling=spelling)

    def _arguments(self, depth: int) -> list[Node]:
        args: list[Node] = []
        while self._sign() == ("," if args else "("):
            self._at += 1
            if self._sign() == ")":
                break
            keyword = ""
            if self._tokens[self._at].kind == "word" and self._sign(1) == "=":
                keyword = self._tokens[self._at].value
                self._at += 2
            args.append(replace(self._expression(0, depth), keyword=keyword))
        self._close()
        return args

    def _close(self) -> None:
        if self._sign() != ")":
            raise self._unexpected()
        self._at += 1


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(
            f"This nests or chains more than {MAX_DEPTH} operations. Use fewer terms, or %in% "
            "for a long list of values."
        )


def parse(text: str, columns: Collection[str] | None = None, dialect: Dialect = Dialect.R) -> Node:
    """Without the table's `columns`, T and F are taken for names. Only R's trees are evaluated."""
    check_length(text)
    if not text.strip():
        raise InputError("Nothing is written here. Give a column's name or an expression.")
    return _Parser(unicodedata.normalize("NFC", text).strip(), dialect, columns).whole()
