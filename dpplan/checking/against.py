"""Judges a request that was planned on one table against another, as the whole population."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import listing
from dpplan.plan.base import AnyResult, Plan, changed
from dpplan.population.planning_tables import PlanningTables
from dpplan.project.plan import ProjectPlan
from dpplan.project.result import ProjectResult
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.result import StatisticResult
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, portion

Planned = Result | StatisticResult | ProjectResult


def _on_the_whole_table(request: dict[str, Any], table: pd.DataFrame) -> dict[str, Any]:
    if "data" not in request:
        return request
    data = {k: value for k, value in request["data"].items() if k not in TableSource.OF_ONE_FILE}
    request = request | {"data": data | {"treat_as": "population"}}
    plan = Plan.from_dict(request)
    if not isinstance(plan, RegressionPlan) or not plan.privacy.uses_limits:
        return request
    # What has no limits was planned as 0 and 1, and must not get any from the second table.
    design = Simulator(table).design(plan)
    unlimited = design.sources.keys() - design.limits_that_fit(plan.privacy.limits).keys()
    return changed(request, {("privacy", "limits", name): [0, 1] for name in unlimited})


def _with_differences(planned: Result, judged: Result) -> Result:
    """With notes on what the second table makes of the model, and on the first one's faults."""
    first, second = planned.setting, judged.setting
    lists = {
        "The second table adds terms to the model: {}.": set(second.terms) - set(first.terms),
        "The second table leaves out terms of the model: {}.": set(first.terms) - set(second.terms),
        "The planning file has no values beyond 0 and 1 in {}, so the second table's are clipped "
        "to those. If the confidential data have others, state limits.": (
            judged.plan.privacy.limits.keys() - planned.request.privacy.limits.keys()
        ),
    }
    notes = [text.format(listing(sorted(names), 8)) for text, names in lists.items() if names]
    if first.file.suspects:
        notes.append(
            f"The planning file may hold missing codes in {listing(list(first.file.suspects))}, "
            "which would widen the request's default limits."
        )
    file = replace(second.file, repeats=first.file.repeats, remarks=(*second.file.remarks, *notes))
    return Result(judged.plan, replace(judged.draws, setting=replace(second, file=file)))


def planned_on(plan: Plan) -> TableSource:
    """The one table that a plan uses."""
    plans = [item.plan for item in plan.all_items] if isinstance(plan, ProjectPlan) else [plan]
    sources = [
        each.data
        for each in plans
        if isinstance(each, RegressionPlan | StatisticPlan) and each.data
    ]
    if not sources:
        raise InputError(
            "Only a regression, statistic or project that is planned on a table can be checked "
            "against another table."
        )
    if len({(source.file, source.example, source.sheet) for source in sources}) > 1:
        raise InputError(
            "This project's items use several tables, so one table can't stand for them all. "
            "Check each item on its own."
        )
    return sources[0]


def second_table(plan: Plan, path: Path) -> pd.DataFrame:
    """Read with the plan's own types and missing codes."""
    source = planned_on(plan).for_file(path.name)
    assert isinstance(plan, RegressionPlan | StatisticPlan | ProjectPlan)
    return PlanningTables().get(source, path.parent, plan.columns_used)


def judge_request(planned: Planned, table: pd.DataFrame, progress: Progress) -> AnyResult:
    """A result's request leaves nothing to be read off the new table."""
    try:
        values = _on_the_whole_table(planned.request.to_dict(), table)
        for item in [*values.get("items", ()), *(e["item"] for e in values.get("ledger", ()))]:
            if "plan" in item:
                item["plan"] = _on_the_whole_table(item["plan"], table)
        judged: AnyResult = Plan.from_dict(values).run(data=table, progress=progress)
    except InputError as error:
        raise InputError(f"The request can't be run on the second table. {error}") from None
    if isinstance(planned, Result) and isinstance(judged, Result):
        return _with_differences(planned, judged)
    return judged


def run_against(
    plan: Plan, data: pd.DataFrame | None, table: pd.DataFrame, progress: Progress
) -> AnyResult:
    planned_on(plan)
    assert isinstance(plan, RegressionPlan | StatisticPlan | ProjectPlan)
    planned = plan.run(data=data, progress=portion(progress, 0, 0.5))
    return judge_request(planned, table, portion(progress, 0.5, 1))
