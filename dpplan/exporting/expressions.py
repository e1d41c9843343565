"""dpplan's expressions as base R with the same values. It mirrors data/formula/evaluate.py.

In R a column is numbers or text. A labelled column is its codes, and no column is a factor, so
nothing depends on which levels the rows at hand happen to have.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from dpplan.data.formula.columns import read_columns
from dpplan.data.formula.evaluate import CONDITIONS, evaluate, is_condition
from dpplan.data.formula.functions import members
from dpplan.data.formula.syntax import BINDING, Node
from dpplan.data.formula.values import Labels, as_labels, names_of, resolve
from dpplan.exporting.r_code import RCode, among, call, joined, literal, operation, prefixed
from dpplan.exporting.r_text import r_column, r_vector

_SAME_VALUES = ("(", "I", "relevel", "factor", "as.numeric")


def level_values(labels: Labels) -> Sequence[str | float]:
    """What stands for each level in R."""
    return labels.levels if labels.numbers is None else labels.numbers


def only_finite(node: Node) -> bool:
    """ifelse(is.finite(x), x, NA), which is how Stata's logs and divisions are spelt out."""
    if not node.calls("ifelse") or not node.args[0].calls("is.finite"):
        return False
    return node.args[0].args[0] == node.args[1] and node.args[2].is_na


@dataclass
class RWriter:
    """Writes expressions on a table, and keeps track of the server's columns that they read."""

    frame: pd.DataFrame
    # The columns that steps have written, each with the server's column that it copies, if any.
    made: dict[str, str] = field(default_factory=dict)
    read: dict[str, None] = field(default_factory=dict)
    measured: set[str] = field(default_factory=set)  # whose codes count as quantities

    def column(self, name: str) -> RCode:
        name = resolve(name, names_of(self.frame))
        if name not in self.made:
            self.read[name] = None
        return RCode(r_column(name))

    def copying(self, name: str, source: str) -> str:
        line = f"{r_column(name)} <- {self.column(source).text}"
        self.made[name] = self.made.get(source, source)
        return line

    def labels(self, node: Node) -> Labels | None:
        """None for numbers."""
        if node.kind == "call" and not node.calls("(", "I", "factor", "relevel", "tolower"):
            return None
        value = evaluate(node, read_columns(self.frame, [node]))
        return value if isinstance(value, Labels) else None

    def value(self, node: Node) -> RCode:
        """Numbers, TRUE and FALSE, or text. Labels that have codes are their codes."""
        if node.kind == "name":
            return self.column(node.value)
        if node.kind != "call":
            return literal(node.value if node.kind == "text" else float(node.value))
        if node.calls(*CONDITIONS):
            return self._condition(node)
        if node.calls("(", "I", "relevel"):
            return self.value(node.args[0])
        if node.calls("factor"):
            return self._factor(node)
        if node.calls("tolower"):
            return call("tolower", self.text(node.args[0]))
        if node.calls("as.numeric", "as.integer"):
            return self._codes(node)
        return self._arithmetic(node)

    def number(self, node: Node) -> RCode:
        """The value, where its size matters and not only which category it is."""
        source = node
        while source.calls(*_SAME_VALUES):
            source = source.args[0]
        if source.kind == "name":
            name = resolve(source.value, names_of(self.frame))
            self.measured.add(self.made.get(name, name))
        return self.value(node)

    def truth(self, node: Node) -> RCode:
        if is_condition(node):
            return self.value(node)
        return operation("!=", self.number(node), literal(0))

    def in_every_row(self, node: Node, code: RCode) -> RCode:
        return code if node.names() else call("rep_len", code, "nrow(d)")

    def text(self, node: Node) -> RCode:
        labels = self.labels(node)
        if labels is None:
            return call("label_of", self.value(node))
        if labels.numbers is None:
            return self.value(node)
        return call("label_of", self.value(node), r_vector(labels.numbers), r_vector(labels.levels))

    def _codes(self, node: Node) -> RCode:
        inner = node.args[0]
        labels = self.labels(inner)
        if labels is not None and labels.numbers is None:
            return call("position_of", self.value(inner), r_vector(labels.levels))
        if is_condition(inner):
            return call("as.numeric", self.value(inner))
        return call("trunc", self.number(inner)) if node.calls("as.integer") else self.value(inner)

    def _factor(self, node: Node) -> RCode:
        inner, code = node.args[0], self.value(node.args[0])
        options = {each.keyword: members(each) for each in node.args[1:] if each.keyword}
        free = [name for name in ("levels", "labels") if name not in options]
        unnamed = [members(each) for each in node.args[1:] if not each.keyword]
        options |= dict(zip(free, unnamed, strict=False))
        if not options:
            return code
        labels = as_labels(evaluate(inner, read_columns(self.frame, [inner]))).without_unused()
        levels = level_values(labels)
        if "levels" in options:
            levels = [_level_listed(member, labels) for member in options["levels"]]
        if "labels" not in options:
            return call("ifelse", among(code, levels), code, "NA")
        names = [_spelt(member) for member in options["labels"]]
        return call("relabelled", code, r_vector(levels), r_vector(names))

    def _arithmetic(self, node: Node) -> RCode:
        if only_finite(node):
            return call("finite_or_missing", self.number(node.args[1]))
        if node.calls("ifelse"):
            test, *branches = node.args  # R's answer is as long as the test
            code = self.in_every_row(test, self.truth(test))
            return call("ifelse", code, *map(self.number, branches))
        codes = [self.number(each) for each in node.operands]
        if node.calls("u-", "u+"):
            return prefixed(node.value, codes[0])
        if node.calls("^"):
            base, power = (each.constant for each in node.args)
            is_plain = abs(power or 0) > 0 or (base is not None and abs(base - 1) > 0)
            return operation("^", *codes) if is_plain else call("raised_to", *codes)
        if node.calls("%/%"):
            return call("quotient_of", *codes)
        if node.value in BINDING:
            return operation(node.value, *codes)
        if node.calls("log") and len(codes) == 2:  # R rounds log(x, 10) otherwise
            return operation("/", call("log", codes[0]), call("log", codes[1]))
        return call(node.value, *codes, *["na.rm = TRUE"] * node.skips_missing)

    def _condition(self, node: Node) -> RCode:
        first, *rest = node.args
        if node.calls("!"):
            return prefixed("!", self.truth(first))
        if node.calls("&", "|"):
            least = BINDING["&"] + node.calls("|")  # a reader needn't know that & comes first
            left = self.truth(first)
            left = left if left.binding == BINDING[node.value] else left.within(least)
            return operation(node.value, left, self.truth(rest[0]).within(least))
        if node.calls("is.na"):
            return joined("|", [call("is.na", self.value(each)) for each in node.args])
        if node.calls("is.finite"):
            return call("is.finite", self.number(first))
        if node.calls("inrange"):
            ends = zip((">=", "<="), rest, strict=True)
            return joined("&", [self._comparison(sign, first, end) for sign, end in ends])
        if node.calls("%in%", "inlist"):
            return self._membership(first, members(rest[0]) if node.calls("%in%") else rest)
        return self._comparison(node.value, first, rest[0])

    def _membership(self, node: Node, listed: Sequence[Node]) -> RCode:
        code, labels = self.value(node), self.labels(node)
        tests: list[RCode] = []
        values: list[str | float] = []
        for member in listed:
            if member.is_na:
                tests.append(call("is.na", code))
            elif member.kind == "text" and member.value and labels and node.kind != "text":
                values.append(level_values(labels)[labels.levels.index(member.value)])
            elif member.constant is not None and not math.isnan(member.constant):
                values.append(member.constant)
            else:
                tests.append(operation("%in%", self._comparison("==", node, member), RCode("TRUE")))
        tests += [among(code, values)] if values else []
        return joined("|", tests) if tests else operation("%in%", code, RCode("NULL"))

    def _comparison(self, sign: str, left: Node, right: Node) -> RCode:
        if sign not in ("==", "!="):
            return operation(sign, self.number(left), self.number(right))
        if left.kind == "text" and right.kind != "text":
            left, right = right, left
        labels = self.labels(left)
        if labels is not None and right.kind == "text" and not right.value:
            code = self.value(left)
            empty = among(code, [math.nan, ""]) if "" in labels.levels else call("is.na", code)
            return empty if sign == "==" else prefixed("!", empty)
        if labels is not None and right.kind == "text":
            level = level_values(labels)[labels.levels.index(right.value)]
            return operation(sign, self.value(left), literal(level))
        if labels is not None and self.labels(right) is not None:
            return operation(sign, self.text(left), self.text(right))
        side = self.number if left.names() and right.names() else self.value
        return operation(sign, side(left), side(right))


def _spelt(member: Node) -> str:
    return member.value if member.constant is None else f"{member.constant + 0:.15g}"


def _level_listed(member: Node, labels: Labels) -> str | float:
    """A level in factor(x, levels), which the planning table may lack."""
    if labels.numbers is None:
        return _spelt(member)
    if member.constant is not None:
        return member.constant
    place = labels.place_of(member.value)
    assert place is not None
    return labels.numbers[place]
