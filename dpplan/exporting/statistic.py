"""A statistic plan as one of the server's tables."""

import re
from itertools import pairwise

import numpy as np

from dpplan.data.formula.columns import parse_condition, select_rows
from dpplan.data.formula.syntax import Node, parse
from dpplan.data.formula.values import names_of
from dpplan.display.formatting import tidy
from dpplan.exporting.analysis import Analysis, analysis_of, filtering
from dpplan.exporting.expressions import RWriter
from dpplan.exporting.r_code import RCode, call, operation
from dpplan.exporting.r_text import r_number, r_string, r_vector
from dpplan.exporting.server_table import ServerTable
from dpplan.summaries.plan import Statistic, StatisticPlan
from dpplan.summaries.population import StatisticPopulation, population_of

# get_table_output() would take a column of such a name for one of its own variables.
_SERVERS_OWN = re.compile(
    r"n|by|var|varstat|stat|statistic|value|group|data|output|(?:stat|table|analysis|my|na|to)_.*"
    r"|.*quant.*",
    re.IGNORECASE,
)
_NOTES = {
    "sd": "The server's standard deviation divides by n - 1, and the plan's by n.",
    "quantile": "The server's quantile lies between the two nearest values, as R's does by "
    "default. The plan's is one of the values.",
    "difference": "The server returns the mean in the group and the mean of the rest, with noise "
    "on each. Subtract one from the other.",
    "count": "The server drops a count of under 10 rows.",
    "histogram": "The server drops a bin of under 10 rows. The bins share the job's ε.",
}
_UNCLIPPED = "The server clips nothing, so the plan's range is not in the script."


def _variable(statistic: Statistic) -> str:
    """What the server's output calls the column."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", statistic.column).strip("_")[:60]
    return name if name[:1].isalpha() and not _SERVERS_OWN.fullmatch(name) else "x"


def describe(statistic: Statistic) -> str:
    column, group = statistic.column, statistic.group
    return {
        "mean": f"Mean of {column}",
        "sd": f"Standard deviation of {column}",
        "difference": f"Mean of {column} where {group}, and elsewhere",
        "count": f"Count of the rows where {group}" if group.strip() else "Count of the rows",
        "histogram": f"Histogram of {column}",
        "quantile": f"Quantile {statistic.quantile:g} of {column}",
    }[statistic.type]


def _bins(
    writer: RWriter, node: Node, statistic: Statistic, population: StatisticPopulation
) -> list[str]:
    """A bin holds its left edge, and the end bins hold what lies beyond."""
    if population.categories:
        text = writer.text(node).text
        return [f"level <- {text}", 'group <- ifelse(is.na(level), NA, paste0("[", level, "]"))']
    edges = statistic.edges or np.linspace(*population.limits, statistic.bins + 1)
    inner = [tidy(edge) for edge in edges[1:-1]]
    shown = list(map(r_number, inner))
    if not inner:
        return [f'group <- ifelse(is.finite({writer.number(node).text}), "all", NA)']
    names = [f"under {shown[0]}", *map(" to ".join, pairwise(shown)), f"{shown[-1]} and over"]
    place = operation("+", call("findInterval", writer.number(node), "edges"), RCode("1"))
    return [
        f"edges <- {r_vector(inner)}",
        f"bins <- {r_vector(names)}",
        f"group <- bins[{place.text}]",
    ]


def _table(writer: RWriter, statistic: Statistic, population: StatisticPopulation) -> list[str]:
    frame, lines = writer.frame, []
    group = parse_condition(statistic.group, frame) if statistic.group.strip() else None
    if statistic.type == "count":
        lines = filtering(writer, group, "The rows to count") if group else []
        return [*lines, 'table_output(name, "n", "rows", rep(1, nrow(d)))']
    known, column = names_of(frame), statistic.column
    node = Node("name", column, spelling=column) if column in known else parse(column, known)
    variable = r_string(_variable(statistic))
    if statistic.type == "histogram":
        lines = _bins(writer, node, statistic, population)
        return [*lines, f'table_output(name, "n", {variable}, rep(1, nrow(d)), group)']
    stat = {"sd": "sd", "quantile": f"quantile({r_number(statistic.quantile)})"}
    arguments = ["name", r_string(stat.get(statistic.type, "mean")), variable]
    arguments.append(writer.number(node).text)
    if group:
        sides = call("ifelse", writer.truth(group), '"in the group"', '"the rest"')
        lines, arguments = [f"group <- {sides.text}"], [*arguments, "group"]
    return [*lines, call("table_output", *arguments).text]


def statistic_analysis(name: str, plan: StatisticPlan, table: ServerTable) -> Analysis:
    statistic, where = plan.statistic, table.source.where
    population = population_of(plan, table.frame)
    writer, filters = RWriter(table.frame), []
    if where.strip():
        condition = parse_condition(where, table.frame)
        filters = filtering(writer, condition, f"The plan's filter: {where}")
        writer.frame = table.frame[select_rows(table.frame, where)]
    notes = [_NOTES[statistic.type]] if statistic.type in _NOTES else []
    notes += [_UNCLIPPED] * bool(statistic.range and statistic.type not in ("histogram", "count"))
    paragraphs = [filters, _table(writer, statistic, population)]
    return analysis_of(name, describe(statistic), table, writer, paragraphs, notes)
