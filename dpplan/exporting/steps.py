"""A plan's `data.steps` in R: its derived variables and the rows that it keeps."""

from dpplan.data.formula.columns import read_columns
from dpplan.data.formula.evaluate import is_condition
from dpplan.data.formula.syntax import Node, parse
from dpplan.data.formula.values import names_of
from dpplan.data.steps.applying import prepared, translated_steps
from dpplan.data.steps.header import resolved_steps
from dpplan.data.steps.working import WorkingTable, is_text
from dpplan.exporting.analysis import filtering
from dpplan.exporting.expressions import RWriter, only_finite
from dpplan.exporting.r_code import RCode, call, operation
from dpplan.exporting.r_text import r_column, r_comment


def _text(writer: RWriter, node: Node) -> RCode:
    """Unlike a formula's, a step's ifelse() may choose between texts. Empty text is missing."""
    if node.is_na or (node.kind == "text" and not node.value):
        return RCode("NA")
    if not node.calls("ifelse"):
        return writer.value(node)
    test, *branches = node.args
    is_true = operation("%in%", writer.in_every_row(test, writer.truth(test)), RCode("TRUE"))
    return call("ifelse", is_true, *(_text(writer, each) for each in branches))


def _stored(writer: RWriter, node: Node) -> RCode:
    if is_text(node, read_columns(writer.frame, [node])):
        code = call("as.character", _text(writer, node))
    elif is_condition(node) or node.constant is not None:
        code = call("as.numeric", writer.value(node))
    elif only_finite(node):
        code = writer.value(node)
    else:
        code = call("finite_or_missing", writer.number(node))
    return writer.in_every_row(node, code)


def steps_in_r(writer: RWriter, steps: str) -> list[str]:
    """Leaves `writer` on the prepared table.

    The steps are applied again here, since each is written by its columns' types at that point.
    """
    frame, lines = writer.frame, []
    translated, table = iter(translated_steps(frame, steps)), WorkingTable(frame)
    for resolved in resolved_steps(steps, names_of(frame))[0]:
        if resolved.line.kind != "drop":
            step, writer.frame = next(translated), table.view(resolved.reads)
            node = parse(step.value, resolved.reads)
            if is_copy := resolved.line.kind in ("rename", "clonevar"):
                table.copy(step.column, resolved.reads[0])
            if not step.column:
                lines += filtering(writer, node, step.typed)
            elif is_copy and node.kind == "name":
                lines += [*r_comment(step.typed), writer.copying(step.column, node.value)]
            else:
                stored = f"{r_column(step.column)} <- {_stored(writer, node).text}"
                lines += [*r_comment(step.typed), stored]
                table.assign(step.column, node, writer.frame, set())
                writer.made[step.column] = ""
        for name in resolved.removes:
            table.remove(name)
    writer.frame = prepared(frame, steps)
    return lines
