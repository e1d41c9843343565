"""A regression plan as a report that can go with an access request."""

from collections.abc import Sequence

import numpy as np

from dpplan.data.tables.examples import EXAMPLES
from dpplan.display.charts.spec import Chart
from dpplan.display.document import (
    Block,
    Callout,
    Code,
    Document,
    Facts,
    Heading,
    Paragraph,
    Picture,
    Table,
)
from dpplan.display.formatting import exact, listing, one_line, percent
from dpplan.regression.assessment.curve import Curve
from dpplan.regression.assessment.verdict import Outcome
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.registry import label_of
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.report import methods
from dpplan.regression.report.evidence import Evidence, gather, with_fingerprint
from dpplan.regression.report.script import libraries
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving import comparison
from dpplan.regression.solving.advice import ACTORS, Advice
from dpplan.regression.solving.false_positives import false_positive_sentence, false_positive_table
from dpplan.regression.views import tables
from dpplan.regression.views.charts import (
    Measure,
    curve_chart,
    drawn_terms,
    estimates_chart,
    plan_mark,
)
from dpplan.support.progress import Progress, silent
from dpplan.support.version import __version__

# What leaves room for the request on page one.
_FIRST_PAGE_LINES = 7
_TERM_LINE = 45
_REMEDIES_EACH = 2

_CURVE_CAPTION = (
    "Each line is a term, shaded by two simulation errors. In any grey stretch, the intervals "
    "for a term in focus are invalid."
)


def _total(privacy: Mechanism) -> str:
    parts = "all for the regression"
    if privacy.pays_for_bounds:
        parts = (
            f"{exact(privacy.epsilon)} for the regression, and {exact(privacy.bounds_epsilon)} "
            "to estimate the variables' bounds"
        )
    delta = f" and δ = {privacy.delta:g}" if privacy.uses_delta else ""
    return f"ε = {exact(privacy.total_epsilon)}{delta}: {parts}"


def _to_ask_for(advice: Advice) -> str:
    if advice.current.verdict.outcome is Outcome.CANT_TELL:
        return "Unknown: the planning file is too small"
    if advice.current.cheapest is None:
        return "None: no ε up to 1,000 passes with these settings"
    least = "It is the least that passes, with room for simulation error"
    if advice.current.passes_at_the_least_tried:
        least = "It passes, and no smaller one was tried"
    privacy = advice.current.cheapest.privacy
    only = f"Only for a server that adopts {privacy.label}: " * bool(privacy.status)
    return f"{only}{'total' if only else 'Total'} {_total(privacy)}. {least}"


def _request(evidence: Evidence) -> Facts:
    result, plan = evidence.result, evidence.plan
    privacy, data, model = plan.privacy, plan.data, result.setting.model
    scenario = f"y on {listing(result.terms[1:], 8)}, in a simulated scenario"
    scenario += f", by {model.description}" * (not model.is_plain)
    pairs = [("Regression", one_line(data.formula) if data else scenario)]
    if data is not None:
        name = EXAMPLES[data.example].title if data.example else data.file or "Given in memory"
        size = f"{evidence.table_rows:,} rows, of which the model uses {result.setting.file.rows:,}"
        taken = "a sample" if data.is_sample else "the whole population"
        pairs += [("Rows kept where", data.where)] * bool(data.where.strip())
        pairs.append(("Planning file", f"{name}: {size}, taken as {taken}"))
    mechanism = label_of(privacy.mechanism)
    pairs += [
        *methods.request_terms(result.request),
        ("Budget to request", _to_ask_for(evidence.advice)),
        (
            "Simulated here",
            f"{result.n:,} records. Mechanism: {mechanism}. Total {_total(privacy)}",
        ),
        ("Guarantee", privacy.guarantee_for(result.unit)),
        ("Tolerances", f"Against {privacy.benchmark(model)}, {methods.tolerances_in_words(plan)}"),
        ("The verdict can't see", methods.blind_spots(result)),
    ]
    if evidence.solution is not None:
        pairs.append(("Solved", evidence.solution.sentence))
    return Facts(tuple(pairs))


def _first_page_terms(result: Result) -> list[str]:
    """Every term if they fit, or else the verdict's own and the others that fare worst."""

    def lines(terms: list[str]) -> int:
        return sum(1 + len(term) // _TERM_LINE for term in terms)

    if lines(list(result.terms)) <= _FIRST_PAGE_LINES:
        return list(result.terms)
    ranked = result.summary.iloc[result.focus].sort_values(["passes", "ess"], na_position="first")
    terms = sorted(ranked["term"], key=lambda term: term != result.verdict.term)
    while len(terms) > 1 and lines(terms) > _FIRST_PAGE_LINES - 1:
        terms.pop()
    return terms


def _curve(result: Result, found: Curve, measure: Measure, among: Sequence[str] = ()) -> Chart:
    terms = [term for term in drawn_terms(result) if term in (among or result.terms)]
    return curve_chart(found, measure, terms, (plan_mark(found, result),))


def _leads_with_curve(result: Result) -> bool:
    return result.verdict.outcome in (Outcome.PASSES, Outcome.TOO_NOISY)


def _first_page(evidence: Evidence) -> list[Block]:
    result, verdict = evidence.result, evidence.result.verdict
    table, terms = tables.key_table(result), _first_page_terms(result)
    benchmark = result.plan.privacy.benchmark(result.setting.model)
    some = f"{len(terms)} of {len(table)} terms: all are given later. "
    return [
        Callout(verdict.label, verdict.text, verdict.tone),
        _request(evidence),
        *(Paragraph(note, small=True) for note in verdict.notes),
        Table(
            table[table["Term"].isin(terms)],
            (some if len(terms) < len(table) else "")
            + "The verdict is about the terms in focus. Each ± is half a typical confidence "
            "interval. ESS, the effective sample size, is the "
            "number of records that would be as precise with no noise. The CI ratio is the private "
            f"confidence interval's width over that of {benchmark}. “Meets all” "
            "is the share of simulated runs that meet every tolerance.",
        ),
    ]


def _main_chart(evidence: Evidence) -> list[Block]:
    result = evidence.result
    if _leads_with_curve(result):
        chart = _curve(result, evidence.over_epsilon, "ci_ratio", _first_page_terms(result))
        return [Picture(chart, _CURVE_CAPTION)]
    return [
        Picture(estimates_chart(result, result.verdict.term), "A real request is one such run.")
    ]


def _remedies(evidence: Evidence) -> list[Block]:
    advice = evidence.advice
    # A table's request is longer, and may have moved the chart to the second page already.
    mends = any(each.remedy.mends_the_model for each in advice.suggestions)
    title = "What to change" if mends else "What would lower the ε needed"
    heading = Heading(title, new_page=evidence.plan.data is None)
    blocks: list[Block] = [heading, Paragraph(advice.sentence)]
    # What the applicant can change comes first, and a remedy that gives up privacy is left out.
    private = [
        each for each in advice.suggestions if each.standing.plan.privacy.is_formally_private
    ]
    for actor in ACTORS:
        for each in [each for each in private if each.remedy.actor == actor][:_REMEDIES_EACH]:
            remedy = each.remedy
            who = "The applicant" if actor == "analyst" else "The server's operator"
            facts = {
                "Remedy": f"{remedy.title}: {each.gain}",
                "Up to": who,
                "How": remedy.how,
                "Model": one_line(each.formula),
                "Caution": remedy.caution,
            }
            blocks.append(Facts(tuple((name, text) for name, text in facts.items() if text)))
    if advice.fallbacks:
        blocks.append(Heading(advice.fallbacks_heading))
        blocks += [Paragraph(each.sentence) for each in advice.fallbacks]
    return blocks


def _dependence(evidence: Evidence) -> list[Block]:
    if (found := evidence.dependence) is None:
        return []
    table = Table(found.table(), found.caption)
    return [Heading(found.heading), Paragraph(found.sentence), table]


def _model(evidence: Evidence) -> list[Block]:
    result, plan = evidence.result, evidence.plan
    blocks: list[Block] = [
        Heading("Model and assumptions"),
        Facts(methods.assumptions(result)),
        *(Paragraph(note, small=True) for note in evidence.design_notes),
    ]
    if result.setting.bounds:
        caption = "The bounds to which values are clipped. Wider bounds need more noise."
        if not plan.privacy.uses_limits:
            caption += " These are the median run's. An escaped bound lies far outside the data."
        elif plan.data is not None:
            caption += " These follow from the limits on page one, through any transform."
        table = tables.bounds_table(result)
        blocks.append(Table(table if plan.privacy.pays_for_bounds else table.iloc[:, :4], caption))
    return blocks


def _details(evidence: Evidence) -> list[Block]:
    result = evidence.result
    blocks: list[Block] = [
        Heading("Results for each term"),
        Paragraph(
            "Each ± is one Monte Carlo standard error: how far a figure would move with another "
            f"seed. {tables.failures_line(result)} Where intervals are invalid their width "
            "misleads, so no ESS or CI ratio is given."
        ),
        Table(tables.key_table(result, errors=True), "ESS and CI ratio are medians."),
        Table(
            tables.tolerance_table(result, errors=True),
            "The share of runs that meet each tolerance. ✗ marks a share that falls short.",
        ),
        Table(
            tables.inference_table(result, errors=True),
            "Coverage is the share of intervals that hold the true value. Power is the share that "
            "exclude 0: where the true value is 0, it is the false-positive rate. "
            + tables.inference_line(result),
        ),
    ]
    if result.setting.tests:
        table = tables.joint_test_table(result, errors=True)
        blocks.append(Table(table, tables.JOINT_TESTS_CAPTION))
    if (rates := evidence.false_positives) is not None:
        blocks += [
            Heading("False positives"),
            Paragraph(false_positive_sentence(rates, evidence.plan.privacy)),
            Table(false_positive_table(rates)),
        ]
    return blocks


def _curves(evidence: Evidence) -> list[Block]:
    result = evidence.result
    first: Measure = "meets_all" if _leads_with_curve(result) else "ci_ratio"
    charts = [
        _curve(result, evidence.over_epsilon, first),
        _curve(result, evidence.over_n, "ci_ratio"),
        _curve(result, evidence.over_n, "coverage"),
    ]
    drawn = [c for c in charts if any(np.isfinite(np.asarray(s.y)).any() for s in c.series)]
    return [
        Heading("If ε or n were different"),
        *(Picture(chart, _CURVE_CAPTION if chart is drawn[0] else "") for chart in drawn),
    ]


def _solution(evidence: Evidence) -> list[Block]:
    solution = evidence.solution
    if solution is None:
        return []
    return [
        Heading("Solved value"),
        Paragraph(" ".join([solution.sentence, *solution.details])),
        Picture(solution.chart()),
    ]


def _comparison(evidence: Evidence) -> list[Block]:
    if not evidence.pinned:
        return []
    # Pins keep the letters that they have on the dashboard.
    results = list(evidence.pinned)
    plans = [each.plan.with_changes({"title": "", "solve": None}) for each in results]
    own = evidence.plan.with_changes({"title": "", "solve": None})
    if own not in plans:
        plans.append(own)
        results.append(evidence.result)
    if len(plans) < 2:
        return []
    inputs = comparison.inputs_table(results)
    differs = inputs.pop("differs")
    which = f"{comparison.plan_letter(plans.index(own))} is the plan of this report."
    marks = f"Inputs that differ. {comparison.DIFFERS} marks a value that is not Plan A's."
    return [
        Heading("Plans compared"),
        Table(comparison.results_table(results), which),
        Table(inputs[differs], marks),
        Picture(comparison.comparison_chart(results)),
    ]


def _record(evidence: Evidence) -> list[Block]:
    plan = evidence.result.request
    paragraph = methods.methods_paragraph(evidence.result)
    runs = plan.simulation.runs
    facts = [
        ("Software", f"dpplan {__version__}, with {listing(libraries())}"),
        ("Runs and seed", f"{runs:,} runs, from seed {plan.simulation.seed}"),
        ("Monte Carlo error", f"At most {percent(0.5 / runs**0.5, 1)} on a share of all runs"),
    ]
    if plan.data is not None:
        facts.append(("Data fingerprint", evidence.fingerprint))
    facts.append(("Command", "dpplan report plan.toml -o report.pdf"))
    beside = " Put its table beside it." if plan.uses_own_table else ""
    return [
        Heading("Methods"),
        Paragraph(paragraph),
        Heading("References"),
        *(Paragraph(entry, small=True) for entry in methods.references_in(paragraph, plan.privacy)),
        Heading("Reproducing this report"),
        Facts(tuple(facts)),
        Paragraph(f"The plan below is also attached to this report, as plan.toml.{beside}"),
        Code(plan.to_toml(), "plan.toml"),
    ]


def evidence_document(evidence: Evidence) -> Document:
    summary = (_first_page, _main_chart, _remedies, _dependence)
    sections = (*summary, _model, _details, _curves, _solution, _comparison, _record)
    return Document(
        evidence.plan.title or "Plan for a private regression",
        "A validation server runs a regression on confidential data, and adds noise to protect "
        "the people in it. It charges a privacy budget, ε: more ε means less noise and less "
        "protection. This report simulates one request before any budget is spent, and compares "
        f"it with {evidence.result.setting.model.full_name} on the same records.",
        tuple(block for section in sections for block in section(evidence)),
    )


def regression_document(
    plan: RegressionPlan, progress: Progress = silent, simulator: Simulator | None = None
) -> Document:
    return evidence_document(gather(simulator or Simulator(), with_fingerprint(plan), progress))
