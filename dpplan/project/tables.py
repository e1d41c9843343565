"""A project's tables: of its items, a rehearsal's answers, and a do-file's lines."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from dpplan.display.formatting import MISSING, number
from dpplan.project.lines import BudgetLine
from dpplan.project.plan import Answer, DoFileRecord, Entry, ProjectPlan


def _figures(line: BudgetLine, cuts: Sequence[BudgetLine]) -> dict[str, object]:
    item, known = line.item, line.background
    key = known.key_terms[0] if len(known.key_terms) == 1 else None
    return {
        "name": item.name,
        "kind": item.kind,
        "mechanism": item.privacy.mechanism if line.is_planned else "",
        "status": line.status,
        "partition": item.partition,
        "subgroup": item.subgroup,
        "weight": item.weight,
        "epsilon": line.epsilon,
        "bounds_epsilon": line.bounds_epsilon,
        "total_epsilon": line.epsilon + line.bounds_epsilon,
        "needs_epsilon": line.need.epsilon if line.need else None,
        "verdict": line.verdict.outcome,
        "passes": line.verdict.passes,
        "caveats": "; ".join(line.verdict.caveats),
        "unit": known.unit or "row",
        "line": item.line,
        "n": known.n or None,
        "term": "; ".join(known.key_terms),
        "truth": known.estimates[key] if key else None,
        "cut": cuts.index(line) + 1 if line in cuts else None,
        "reason": "" if line.is_planned else line.verdict.text,
    }


_COLUMNS = (
    *("name", "kind", "mechanism", "status", "partition", "subgroup", "weight", "epsilon"),
    *("bounds_epsilon", "total_epsilon", "needs_epsilon", "verdict", "passes", "caveats"),
    *("unit", "line", "n", "term", "truth", "cut", "reason"),
)
_TYPES: dict[str, Any] = {
    "needs_epsilon": float,
    "truth": float,
    "line": "Int64",
    "n": "Int64",
    "cut": "Int64",
}


def summary_of(lines: Sequence[BudgetLine], cuts: Sequence[BudgetLine]) -> pd.DataFrame:
    rows = [_figures(line, cuts) for line in lines]
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_TYPES)


def _to_fit(line: BudgetLine, cuts: Sequence[BudgetLine]) -> str:
    if line in cuts:
        return f"{cuts.index(line) + 1}. Drop or simplify"
    return "Keep" if line.is_planned and line.entry is None else MISSING


def items_table(
    plan: ProjectPlan, lines: Sequence[BudgetLine], cuts: Sequence[BudgetLine]
) -> pd.DataFrame:
    """A column that says nothing of these items is left out."""
    columns = {
        "Item": [line.item.name for line in lines],
        "Key coefficient": [line.key_coefficient for line in lines],
        "Subgroup": [line.item.subgroup or MISSING for line in lines],
        "Protects": [line.protects for line in lines],
        "Status": [line.status.capitalize() for line in lines],
        "Weight": [number(x.item.weight) if x.status == "planned" else MISSING for x in lines],
        "ε given": [line.with_bounds(line.epsilon) for line in lines],
        "ε needed": [line.needs for line in lines],
        "Verdict": [line.verdict.label.rstrip(".") for line in lines],
        "To fit the budget": [_to_fit(line, cuts) for line in lines],
    }
    is_used = {
        "Key coefficient": any(line.background.key_terms for line in lines),
        "Subgroup": any(line.item.subgroup for line in lines),
        "Protects": any(line.background.unit for line in lines),
        "Status": plan.do_file is None or any(x.entry or x.item.epsilon for x in lines),
        "Weight": plan.budget.split == "weight",
        "To fit the budget": bool(cuts) and len(lines) > 1,
    }
    return pd.DataFrame({name: cells for name, cells in columns.items() if is_used.get(name, True)})


def passed_over_table(do_file: DoFileRecord) -> pd.DataFrame:
    rows = [(str(each.line), each.text, each.reason) for each in do_file.passed_over]
    return pd.DataFrame(rows, columns=["Line", "Command", "Why it was passed over"])


def _answer_cells(answer: Answer) -> tuple[str, str]:
    """The estimate and its interval, to the decimal place of the width's third figure."""
    if answer.estimate is None:
        return "No answer", MISSING
    if answer.low is None or answer.high is None:
        return number(answer.estimate, 6), MISSING
    width = answer.high - answer.low
    decimals = max(2 - math.floor(math.log10(width)), 0) if 1e-6 < width < 1e12 else None
    estimate, low, high = (
        number(value, 12) if decimals is None else f"{value:z,.{decimals}f}"
        for value in (answer.estimate, answer.low, answer.high)
    )
    return estimate, f"{low} to {high}"


def answers_table(entry: Entry) -> pd.DataFrame:
    rows = [(answer.term, *_answer_cells(answer)) for answer in entry.answers]
    return pd.DataFrame(rows, columns=["Term", "Private estimate", "Interval"])
