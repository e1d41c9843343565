"""Analyses, with what a reader should know of them, as one R script."""

import textwrap
from collections.abc import Sequence

from dpplan.exporting.analysis import Analysis
from dpplan.exporting.r_helpers import helpers_for
from dpplan.exporting.r_text import WIDTH, r_comment, r_string

_ABOUT = (
    "A job for the Urban Institute's validation server, version 2, written by dpplan. The server "
    "calls run_analysis() on the confidential data, and supplies get_model_output(), "
    "get_table_output() and submit_output(). All else is base R."
)
_RULE = "# " + "-" * (WIDTH - 2)


def _listed(heading: str, entries: Sequence[str]) -> list[str]:
    lines = [line for entry in entries for line in r_comment("- " + " ".join(entry.split()))]
    return ["#", f"# {heading}", *lines] if entries else []


def _function(number: int, analysis: Analysis) -> list[str]:
    heading = [*r_comment(f"{number}. {analysis.name}"), "#", *r_comment(analysis.typed, "  ")]
    body = textwrap.indent("\n".join(analysis.body), "  ")
    return ["", _RULE, *heading, f"analysis_{number} <- function(conf_data, name) {{", body, "}"]


def write_script(
    title: str,
    analyses: Sequence[Analysis],
    left_out: Sequence[tuple[str, str]],
    notes: Sequence[str],
) -> str:
    lines = [*r_comment(title), "#"] if title.strip() else []
    lines += r_comment(_ABOUT, hanging="")
    lines += _listed("Left out of this job:", [f"{name}: {reason}" for name, reason in left_out])
    lines += _listed("Before you submit it:", notes)
    numbered = list(enumerate(analyses, start=1))
    calls = [f"    analysis_{at}(conf_data, {r_string(each.name)})" for at, each in numbered]
    lines += ["", "run_analysis <- function(conf_data) {", "  submit_output(", ",\n".join(calls)]
    lines += ["  )", "}"]
    for number, analysis in numbered:
        lines += _function(number, analysis)
    helpers = helpers_for("\n".join(line for each in analyses for line in each.body))
    lines += ["", _RULE, "# What the analyses share", "", "\n\n".join(helpers)]
    return "\n".join(lines) + "\n"
