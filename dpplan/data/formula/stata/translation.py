"""A Stata term as the R that means the same on one table."""

from collections import Counter

import pandas as pd

from dpplan.data.formula.cells import Term
from dpplan.data.formula.stata.varlist import NO_BASE, Part, Product, Varlist
from dpplan.data.formula.syntax import Node, parse, quote_name, quote_text
from dpplan.data.formula.terms import StataFactors
from dpplan.data.formula.values import Labels, column_named, is_logical, quoted, read_column
from dpplan.support.errors import InputError


class TermTranslator:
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
