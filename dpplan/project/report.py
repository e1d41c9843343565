"""A whole project as one report."""

import numpy as np

from dpplan.data.tables.examples import EXAMPLES
from dpplan.display.charts.spec import Axis, Chart, Series
from dpplan.display.document import (
    Block,
    Callout,
    Document,
    Facts,
    Heading,
    Paragraph,
    Picture,
    Table,
)
from dpplan.display.formatting import exact, exact_span, number, one_line, shorten
from dpplan.project.items import Item
from dpplan.project.lines import BudgetLine
from dpplan.project.plan import ProjectPlan
from dpplan.project.result import PRACTICE_NOTICE, ProjectResult
from dpplan.project.tables import answers_table, passed_over_table
from dpplan.project.workbench import run_project
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.report.methods import request_terms
from dpplan.regression.views.server import server_facts
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.result import name_of
from dpplan.support.progress import Progress, silent
from dpplan.support.version import __version__

SPLITS = {
    "even": "Evenly",
    "weight": "By weight",
    "target": "By accuracy target",
    "statistics": "Evenly over its statistics",
}
_LABEL_LENGTH = 22


def shares_chart(result: ProjectResult) -> Chart:
    lines = [line for line in result.lines if line.is_planned]
    names = [f"{at}. {shorten(line.item.name, _LABEL_LENGTH)}" for at, line in enumerate(lines, 1)]
    shares = [line.epsilon or np.nan for line in lines]
    needs = [(line.need and line.need.epsilon) or np.nan for line in lines]
    return Chart(
        "The ε that each item is given and needs, before any bounds",
        Axis("Item"),
        Axis("ε"),
        (Series("Given", names, shares, "bars"), Series("Needed", names, needs, "bars")),
    )


def settings_of(item: Item) -> list[tuple[str, str]]:
    """What an item asks for, so that a reader can tell what was judged."""
    plan, origin = item.plan, [("Line of the do-file", str(item.line))] * bool(item.line)
    if item.not_planned:
        return [*origin, *[("Regression", item.command)] * bool(item.command)]
    if plan is None:
        assert item.table is not None
        cells, sensitivity = item.table.cells, number(item.table.sensitivity)
        return [("Table of counts", f"{cells:,} cells, sensitivity {sensitivity}")]
    if isinstance(plan, StatisticPlan):
        statistic = plan.statistic
        pairs = [("Statistic", name_of(plan))]
        if statistic.type == "difference" and statistic.group:
            pairs.append(("Compares", f"{statistic.group} with the rest"))
        if statistic.range and statistic.type != "count":
            pairs.append(("Range", exact_span(statistic.range)))
        if statistic.type == "quantile" and statistic.step:
            pairs.append(("Step", exact(statistic.step)))
        if statistic.effect is not None:
            pairs.append(("Assumed effect", exact(statistic.effect)))
        if (shape := plan.distribution) and statistic.type != "count":
            spread = "" if shape.shape == "binary" else f", SD {number(shape.sd, 6)}"
            pairs.append(("Distribution", f"{shape.shape}, mean {number(shape.mean, 6)}{spread}"))
    else:
        model = one_line(plan.data.formula) if plan.data else "the simulated scenario"
        pairs = [*origin, ("Regression", model)]
        if plan.data and plan.data.steps:
            pairs.append(("Prepared by", "; ".join(plan.data.steps.strip().splitlines())))
        pairs += [("Judged on", ", ".join(plan.focus))] if plan.focus else []
        pairs += request_terms(plan)
    if plan.data:
        example = EXAMPLES[plan.data.example].title if plan.data.example else None
        pairs.append(("Table", example or plan.data.file or "given in memory"))
        pairs += [("Rows", plan.data.where)] if plan.data.where else []
    whole = plan.data.confidential_rows if plan.data else None
    unstated = f"its share of {whole:,} rows" if whole else "as in the table"
    pairs.append(("n", f"{plan.n:,}" if plan.n else unstated))
    pairs.append(("Mechanism", item.privacy.label))
    if item.subgroup:
        pairs.append(("Subgroup", f"{item.partition}: {item.subgroup}"))
    return pairs


def _item_blocks(result: ProjectResult, line: BudgetLine) -> list[Block]:
    if not line.is_planned:
        refusal = Callout(line.verdict.label, line.verdict.text, line.verdict.tone)
        return [Heading(line.item.name), refusal, Facts(tuple(settings_of(line.item)))]
    share = ("ε given", f"{line.with_bounds(line.epsilon)} ({line.status})")
    shares, count = [share], line.background.statistics
    if result.totals.first_run and result.plan.budget.split == "statistics" and line.epsilon:
        shares.append(("ε for each statistic", f"{number(line.epsilon / count, 4)}, for {count:,}"))
    request = line.background.request
    request = request and request.model_copy(update={"n": request.n or line.background.n})
    asked = line.item.model_copy(update={"plan": request or line.item.plan})
    rows = line.background.file.rows
    size = [("Rows of the table used", f"{rows:,}")] * bool(rows)
    model = line.background.model
    fit = [("Fitted by", model.description)] if model and not model.is_plain else []
    privacy = line.item.privacy
    if model and isinstance(privacy, Mechanism) and privacy.as_compared(model) != model:
        fit.append(("Judged against", privacy.benchmark(model)))
    notes = [*(model.notes if model else ())]
    if model and isinstance(privacy, Mechanism) and privacy.only_classical_errors:
        notes += filter(None, [privacy.describe_model(model)])
    blocks: list[Block] = [
        Heading(line.item.name),
        Callout(line.verdict.label, result.explanation(line), line.verdict.tone),
        Facts((*settings_of(asked), *fit, *size, *shares)),
        *(Paragraph(note, small=True) for note in notes),
    ]
    if line.entry and line.entry.answers:
        blocks.append(Table(answers_table(line.entry), f"Rehearsed in batch {line.entry.batch}"))
    return blocks


def result_document(result: ProjectResult) -> Document:
    plan, verdict = result.plan, result.verdict
    delta = f"{plan.budget.delta:g}"
    if not any(item.privacy.uses_delta for item in plan.all_items):
        delta += ", which no item uses"
    split, locked = SPLITS[plan.budget.split], [x.item.epsilon is not None for x in result.waiting]
    if any(locked):
        split = "Each item is locked" if all(locked) else f"{split}, but for locked items"
    blocks: list[Block] = [
        Callout(verdict.label, verdict.text, verdict.tone),
        Facts((*result.facts(), ("Total δ", delta), ("Split", split))),
    ]
    if (guarantee := result.guarantee).warning:
        blocks.append(Callout(guarantee.warning, guarantee.text, "caution"))
    elif guarantee.text:
        blocks.append(Paragraph(guarantee.text))
    blocks += map(Paragraph, result.notes)
    if result.lines:
        blocks += [Table(result.table())]
    if len(result.unplanned) < len(result.lines):
        blocks.append(Picture(shares_chart(result)))
    if plan.ledger:
        blocks.append(Callout("Not for publication.", PRACTICE_NOTICE))
    if plan.server is not None:
        blocks += [
            Heading("The server"),
            Facts((("Name", plan.server.name), *server_facts(plan.server))),
        ]
        blocks += [Paragraph(plan.server.source, small=True)] * bool(plan.server.source)
    for line in result.lines:
        blocks += _item_blocks(result, line)
    if plan.do_file and plan.do_file.passed_over:
        blocks += [
            Heading(f"Lines of {plan.do_file.name} that were passed over"),
            Table(passed_over_table(plan.do_file)),
        ]
    blocks.append(
        Paragraph(
            "For each item, neighbouring data sets differ by one added or removed row, or by one "
            "privacy unit if it has one. The ε of Laplace noise, the exponential mechanism and "
            "private bounds add. Gaussian releases compose exactly, by summing (Δ/σ)², and "
            "disjoint subgroups cost their maximum. Verdicts come from simulation on the planning "
            f"data, by dpplan {__version__}.",
            small=True,
        )
    )
    sources = [item.plan.data for item in plan.all_items if item.plan and item.plan.data]
    for name in dict.fromkeys(source.example for source in sources if source.example):
        blocks.append(Paragraph(f"{EXAMPLES[name].title}: {EXAMPLES[name].credit}", small=True))
    about = (
        f"A request for this server: {plan.server.name}"
        if plan.server
        else "A privacy budget and its split"
    )
    return Document(plan.title or "Project budget", about, tuple(blocks))


def project_document(plan: ProjectPlan, progress: Progress = silent) -> Document:
    return result_document(run_project(plan, progress=progress))
