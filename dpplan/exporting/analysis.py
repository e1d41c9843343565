"""One analysis of a job, and the lines that bring the server's table to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dpplan.data.formula.syntax import Node
from dpplan.exporting.expressions import RWriter
from dpplan.exporting.r_code import RCode, call
from dpplan.exporting.r_text import r_comment
from dpplan.exporting.server_table import ServerTable

DECIMAL_COMMA = (
    "Your file has decimal commas. The script takes the server's file to have plain numbers, with "
    "decimal points."
)


@dataclass(frozen=True)
class Analysis:
    """`body` is that of an R function of `conf_data` and `name`."""

    name: str
    typed: str  # the command, or what the statistic is
    body: tuple[str, ...]
    notes: tuple[str, ...]


def keeping(condition: RCode) -> str:
    return f"d <- {call('keep_rows', 'd', condition).text}"


def filtering(writer: RWriter, condition: Node, comment: str) -> list[str]:
    return [*r_comment(comment), keeping(writer.truth(condition))]


def analysis_of(
    name: str,
    typed: str,
    table: ServerTable,
    writer: RWriter,
    paragraphs: Sequence[Sequence[str]],
    notes: Sequence[str],
) -> Analysis:
    """Each analysis starts from the server's own table, so none sees another's steps."""
    code = "\n".join(line for paragraph in paragraphs for line in paragraph)
    reading = [table.reading(column, column in writer.measured, code) for column in writer.read]
    body = ["d <- data.frame(row.names = seq_len(nrow(conf_data)))", *reading]
    for paragraph in filter(None, paragraphs):
        body += ["", *paragraph]
    commas = [DECIMAL_COMMA] * (table.source.decimal == ",")
    return Analysis(name, typed, tuple(body), (*notes, *table.notes, *commas))
