"""What data steps read and write, as far as a table's header tells."""

from collections.abc import Sequence
from typing import NamedTuple

from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.stata.names import column_in_expression, column_meant
from dpplan.data.formula.syntax import Node, parse
from dpplan.data.steps.lines import StepLine, quoting, step_lines
from dpplan.support.errors import InputError


class ResolvedStep(NamedTuple):
    """A step with the whole names of its columns."""

    line: StepLine
    column: str  # that it writes
    reads: list[str]
    removes: list[str]


def _names(node: Node) -> list[str]:
    """Less the set of labels in "Foreign":origin."""
    parts = node.args[:1] if node.calls(":") else node.args
    return (
        [node.value] if node.kind == "name" else [name for each in parts for name in _names(each)]
    )


def _resolved(line: StepLine, names: Sequence[str]) -> ResolvedStep:
    trees = [
        parse(text, names, Dialect.STATA) for text in (line.expression, line.condition) if text
    ]
    reads = [column_in_expression(name, names) for tree in trees for name in _names(tree)]
    if line.kind == "drop":
        dropped = list(dict.fromkeys(column_meant(name, names) for name in line.name.split()))
        return ResolvedStep(line, "", dropped, dropped)
    if line.kind == "replace":
        column = column_meant(line.name, names)
        return ResolvedStep(line, column, list(dict.fromkeys([*reads, column])), [])
    if line.name and line.name in names:
        raise InputError(
            f'The table has a column "{line.name}" already. Choose another name, or use replace.'
        )
    if line.kind in ("rename", "clonevar") and trees[0].kind != "name":
        raise InputError(f'The table has no column "{line.expression}".')
    reads = list(dict.fromkeys(reads))
    return ResolvedStep(line, line.name, reads, reads if line.kind == "rename" else [])


def resolved_steps(steps: str, names: Sequence[str]) -> tuple[list[ResolvedStep], list[str]]:
    """And the header that they leave."""
    found, header = [], list(names)
    for line in step_lines(steps):
        with quoting(line.typed):
            found.append(step := _resolved(line, header))
        if line.kind == "rename":
            header[header.index(step.removes[0])] = step.column
        elif line.kind == "drop":
            header = [name for name in header if name not in step.removes]
        elif line.kind in ("generate", "clonevar"):
            header.append(step.column)
    return found, header
