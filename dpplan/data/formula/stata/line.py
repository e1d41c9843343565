"""A `regress` line as a model."""

import re
from collections import Counter
from dataclasses import dataclass

import pandas as pd

from dpplan.data.formula import unsupported
from dpplan.data.formula.cells import Term
from dpplan.data.formula.commands import stata_command, without_prefixes
from dpplan.data.formula.dialect import QUOTED, REGRESS, Dialect
from dpplan.data.formula.stata.conditions import Translator
from dpplan.data.formula.stata.names import refuse_macros
from dpplan.data.formula.stata.varlist import NO_BASE, Part, Product, Varlist, without_xi
from dpplan.data.formula.syntax import Node, parse, quote_name, quote_text
from dpplan.data.formula.terms import Model, StataFactors, distinct
from dpplan.data.formula.unsupported import REASONS, refuse
from dpplan.data.formula.values import (
    Labels,
    column_named,
    is_logical,
    names_of,
    quoted,
    read_column,
)
from dpplan.support.errors import InputError

_ONLY_DISPLAY = re.compile(
    r"b(?:e|et|eta)?|nohe\w*|notab\w*|(?:all|no)?base\w*|vsquish|vce\( ?ols ?\)|noci|nopv\w*"
    r"|noomit\w*|noempty\w*|nofvlab\w*|nolstretch|coefl\w*|(?:[cps]format|fvwrap\w*)\(.*\)"
)
_LEVEL = re.compile(r"l(?:e|ev|eve|evel)? ?\((.*)\)")
_LEAST_LEVEL, _MOST_LEVEL = 50, 99.9


@dataclass(frozen=True)
class StataLine:
    """The parts of the command, before any column is looked at."""

    variables: str
    condition: str
    confidence: float | None


def _split_options(line: str) -> tuple[str, str]:
    depth = 0
    for match in re.finditer(rf"{QUOTED}|[(),]", line):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if match[0] == "," and depth == 0:
            return line[: match.start()], line[match.end() :]
    return line, ""


def _confidence(options: str) -> float | None:
    """Any option that would change the model is refused."""
    found = None
    for option in re.findall(r"\w+(?:\s*\([^)]*\)?)?", options):
        if level := _LEVEL.fullmatch(option):
            is_number = re.fullmatch(r" ?[0-9]+(?:\.[0-9]*)? ?", level[1])
            if not is_number or not _LEAST_LEVEL <= float(level[1]) <= _MOST_LEVEL:
                refuse(option, f"Give a level from {_LEAST_LEVEL} to {_MOST_LEVEL}.")
            found = round(float(level[1]) / 100, 12)
        elif not _ONLY_DISPLAY.fullmatch(option):
            words = re.findall(r"\w+", option)
            word = words[1] if words[0] == "vce" and words[1:] and words[1] in REASONS else words[0]
            refuse(option, REASONS.get(word, "This option is not supported. Remove it."))
    return found


def read_line(text: str, columns: list[str]) -> StataLine:
    line, has_xi = without_prefixes(stata_command(text))
    command, _, rest = line.partition(" ")
    if not re.fullmatch(REGRESS, command):
        if (word := re.split("[:,]", command)[0]) in REASONS and word not in columns:
            refuse(word, REASONS[word])
        raise InputError(
            "Write the model as a formula, such as wage ~ age + region, or as a Stata line, such "
            "as reg wage age i.region."
        )
    refuse_macros(rest)
    rest, options = _split_options(rest)
    bare = re.sub(QUOTED, "", rest)
    if subscript := re.search(r"\w+\[ ?(?:_n|_N|\d)[^\]]*\]?", bare):
        refuse(subscript[0], unsupported.TIME_SERIES)
    if weights := re.search(r"\[[^\]]*\]?", bare):
        refuse(weights[0], unsupported.WEIGHTS)
    confidence = _confidence(options)
    variables, *condition = re.split(r"\sif\b", rest, maxsplit=1)
    if instruments := re.search(r"\([^()]*=[^()]*\)", variables):
        refuse(instruments[0], unsupported.INSTRUMENTS)
    if rows := re.search(r"\sin\s+-?\w+(?: ?/ ?-?\w+)?", bare):
        refuse(rows[0].strip(), "Choose rows with if, not by their position.")
    if condition and not condition[0].strip():
        raise InputError("Nothing follows if. Give a condition, or remove it.")
    variables = without_xi(variables) if has_xi else variables
    return StataLine(variables, "".join(condition).strip(), confidence)


class _TermTranslator:
    """Each part of a term as the R that means the same on this table."""

    def __init__(self, frame: pd.DataFrame, varlist: Varlist) -> None:
        self._frame, self._varlist = frame, varlist
        self._labels: dict[str, Labels | None] = {}
        self.factors: dict[Node, str] = {}

    def labels(self, name: str) -> Labels | None:
        """None for a column of plain numbers."""
        if name not in self._labels:
            is_numeric = column_named(self._frame, name).dtype.kind in "biuf"
            value = None if is_numeric else read_column(self._frame, name)
            self._labels[name] = value if isinstance(value, Labels) else None
        return self._labels[name]

    def level_of(self, name: str, code: int) -> str:
        """What R calls the level with this code. A label may spell some other number."""
        if (labels := self.labels(name)) is None:
            return str(code)
        codes = labels.numbers or [
            int(each) if each.isdecimal() else None for each in labels.levels
        ]
        if code not in codes:
            known = [f"{each:.15g}" for each in codes if each is not None]
            hint = f"Its codes are {quoted(known, 8)}" if known else "It holds text, with no codes"
            raise InputError(f'"{name}" has no level with the code {code}. {hint}.')
        return labels.levels[codes.index(code)]

    def _factor(self, name: str) -> str:
        base, labels = self._varlist.bases.get(name, ""), self.labels(name)
        text = f"factor({quote_name(name)})"
        if base.isdecimal():
            return f"relevel({text}, ref = {quote_text(self.level_of(name, int(base)))})"
        if base in ("", "first", NO_BASE):
            if labels is None or labels.by_code() == [*range(len(labels.levels))]:
                return text
            base = "first"
        return f"relevel({text}, base = {base[1:] if base[0] == '#' else quote_text(base)})"

    def _number(self, name: str, power: int) -> str:
        """Without i., Stata uses the numbers behind labels. Text has none, and gives dummies."""
        text, labels = quote_name(name), self.labels(name)
        if labels is not None and labels.numbers is None:
            if all(map(str.isdigit, labels.levels)):
                raise InputError(
                    f'"{name}" was read as codes, such as {quoted(labels.levels[:3])}. For one '
                    f"slope, set its type to number. For dummies, write i.{name}."
                )
        elif power == 1 and (labels is not None or is_logical(self._frame, name)):
            return f"as.numeric({text})"
        return text if power == 1 else f"I({text}^{power})"

    def _node(self, part: Part, power: int) -> Node:
        name, labels = part.column, self.labels(part.column)
        if part.role == "level":
            level = self.level_of(name, part.level)
            value = quote_text(level) if labels else level
            return parse(f"as.integer({quote_name(name)} == {value})")
        node = parse(self._factor(name) if part.role == "factor" else self._number(name, power))
        if part.role == "factor" or (node.kind == "name" and labels is not None):
            self.factors[node] = name
        return node

    def term(self, product: Product) -> Term:
        return tuple(self._node(part, power) for part, power in Counter(product).items())

    def stata_factors(self) -> StataFactors:
        bases, omitted = self._varlist.bases, self._varlist.omitted_levels
        return StataFactors(
            frozenset(self.factors),
            frozenset(node for node, name in self.factors.items() if bases.get(name) == NO_BASE),
            {
                node: frozenset(self.level_of(name, code) for code in omitted[name])
                for node, name in self.factors.items()
                if name in omitted
            },
        )


def read_regress(text: str, frame: pd.DataFrame) -> Model:
    line = read_line(text, names_of(frame))
    varlist = Varlist(line.variables, names_of(frame))
    translator = _TermTranslator(frame, varlist)
    # o.x has no coefficient, but its missing rows are left out all the same.
    omitted = [term[0].column for term in varlist.terms if term[0].role == "omitted"]
    terms = [translator.term(term) for term in varlist.terms if term[0].role != "omitted"]
    if len(terms) < 2:
        raise InputError("Name an outcome and at least one predictor, as in reg wage age.")
    if len(varlist.terms[0]) > 1 or varlist.terms[0][0].role == "omitted":
        raise InputError("Start with the outcome, as a plain column's name, as in reg wage age.")
    listed = [part.column for term in varlist.terms for part in term]
    conditions = [f"({line.condition})" if omitted else line.condition] * bool(line.condition)
    condition = " & ".join([*conditions, *(f"!missing({quote_name(name)})" for name in omitted)])
    exact, known = (
        Translator(frame, known_only=known_only, complete=listed) for known_only in (False, True)
    )
    where, where_known = (each.condition(condition) if condition else "" for each in (exact, known))
    return Model(
        terms[0][0],
        tuple(distinct(terms[1:])),
        where,
        Dialect.STATA,
        line.confidence,
        tuple(dict.fromkeys(exact.notes)),
        tuple(dict.fromkeys([*listed, *exact.mentioned])),
        where_known,
        translator.stata_factors(),
        has_pattern=bool(set(line.variables) & set("-*?~")),
    )
