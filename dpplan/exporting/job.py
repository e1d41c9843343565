"""A regression plan, a statistic plan or a project, as the job to submit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dpplan.data.formula.values import quoted
from dpplan.exporting.analysis import Analysis
from dpplan.exporting.regression import regression_analysis
from dpplan.exporting.script import write_script
from dpplan.exporting.server_table import ServerTables
from dpplan.exporting.statistic import describe, statistic_analysis
from dpplan.plan import Plan
from dpplan.population.planning_tables import Given
from dpplan.project.items import Item
from dpplan.project.plan import ProjectPlan
from dpplan.regression.mechanisms.mos import MaximumObservedSensitivity
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.simulator import StatisticSimulator
from dpplan.support.errors import InputError
from dpplan.support.memory import in_a_job

_MOS = MaximumObservedSensitivity().mechanism
_NOT_MOS = (
    "This was not planned with MOS, which is the server's mechanism. The plan's verdict and its ε "
    "don't hold there. To see what will, plan it for the server urban-v2."
)
_NO_COLUMNS = "It is a table of counts, which names no columns. Plan a histogram in its place."


@dataclass(frozen=True)
class ExportedJob:
    script: str
    exported: tuple[str, ...]
    left_out: tuple[tuple[str, str], ...]  # each name, with the reason
    notes: tuple[str, ...]


def _analysis(name: str, plan: RegressionPlan | StatisticPlan, tables: ServerTables) -> Analysis:
    if plan.data is None:
        basis = (
            "simulated scenario" if isinstance(plan, RegressionPlan) else "described distribution"
        )
        raise InputError(
            f"The plan is on a {basis}, so it names none of the server's columns. Plan it on the "
            "server's synthetic file."
        )
    table = tables.get(plan.data, plan.columns_used)
    if isinstance(plan, RegressionPlan):
        analysis = regression_analysis(name, plan.data, table)
    else:
        analysis = statistic_analysis(name, plan, table)
    is_mos = plan.privacy.mechanism == _MOS
    return analysis if is_mos else replace(analysis, notes=(_NOT_MOS, *analysis.notes))


def _notes(analyses: Sequence[Analysis]) -> list[str]:
    """Each once. One that holds for only some of the analyses names them."""
    holders: dict[str, list[str]] = {}
    for analysis in analyses:
        for note in dict.fromkeys(analysis.notes):
            holders.setdefault(note, []).append(analysis.name)
    return [
        note if len(names) == len(analyses) else f"{quoted(names, len(names))}: {note}"
        for note, names in holders.items()
    ]


def _check_taken(plan: RegressionPlan | StatisticPlan, tables: ServerTables) -> None:
    """The project gives no share to what it can't plan. In the job it would take one."""
    assert plan.data is not None
    frame = tables.get(plan.data, plan.columns_used).frame
    try:
        if isinstance(plan, RegressionPlan):
            in_a_job(lambda: Simulator(frame).check_releasable(plan))
        else:
            in_a_job(lambda: StatisticSimulator(plan, frame))
    except InputError as refusal:
        raise InputError(f"It was not planned. {refusal}") from None


def _of_item(item: Item, project: ProjectPlan, tables: ServerTables) -> Analysis:
    if item.not_planned:
        raise InputError(f"It was not planned. {item.not_planned}")
    if item.plan is None:
        raise InputError(_NO_COLUMNS)
    if any(entry.deleted and entry.item.name == item.name for entry in project.ledger):
        raise InputError("Its rehearsal was deleted.")
    analysis = _analysis(item.name, item.plan, tables)
    if project.server is not None or item.line is not None:
        _check_taken(item.plan, tables)
    return analysis


def _of_project(project: ProjectPlan, tables: ServerTables) -> ExportedJob:
    analyses: list[Analysis] = []
    left_out: list[tuple[str, str]] = []
    files: dict[str, None] = {}
    for item in project.all_items:
        try:
            analysis = _of_item(item, project, tables)
        except InputError as error:
            left_out.append((item.name, str(error)))
            continue
        if item.rerun_of and (same := [a.name for a in analyses if a.body == analysis.body]):
            left_out.append((item.name, f'It repeats "{same[0]}", which is in the job.'))
            continue
        analyses.append(analysis)
        assert item.plan is not None and item.plan.data is not None
        files[item.plan.data.file or item.plan.data.example or "the table in memory"] = None
    if not analyses:
        why = f'"{left_out[0][0]}": {left_out[0][1]}' if left_out else "Add an item."
        raise InputError(f"The project has no item that the server takes. {why}")
    notes = _notes(analyses)
    if len(files) > 1:
        notes.append(
            f"The items were planned on {quoted(list(files))}, but a job runs on one table, and "
            "stops if that lacks a column. Export one project for each of the server's tables."
        )
    return _job(project, analyses, left_out, notes)


def _job(
    plan: Plan, analyses: list[Analysis], left_out: list[tuple[str, str]], notes: list[str]
) -> ExportedJob:
    script = write_script(plan.title, analyses, left_out, notes)
    return ExportedJob(script, tuple(each.name for each in analyses), tuple(left_out), tuple(notes))


def export_job(plan: Plan, tables: Given = lambda source: None) -> ExportedJob:
    """A single plan that the server can't take is refused. A project leaves such items out."""
    if isinstance(plan, ProjectPlan):
        return _of_project(plan, ServerTables(tables, plan.folder, plan.columns_used))
    if not isinstance(plan, RegressionPlan | StatisticPlan):
        raise InputError(
            f"A job is made of a regression, statistic or project plan, and this is a {plan.kind} "
            "plan. Use dpplan run for its results."
        )
    usual = "Regression" if isinstance(plan, RegressionPlan) else describe(plan.statistic)
    name = " ".join((plan.title.strip() or usual).split())
    analyses = [_analysis(name, plan, ServerTables(tables, plan.folder, plan.columns_used))]
    return _job(plan, analyses, [], _notes(analyses))
