"""Judges a request that was planned on one table against another, as the whole population."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpplan.data.formula.reading import may_be_clustered
from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import counted, listing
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


def _units(result: AnyResult) -> list[str]:
    """The privacy unit of a plan, or of each of a project's items. The row's is empty."""
    if isinstance(result, ProjectResult):
        return [line.background.unit for line in result.lines]
    return [result.unit if isinstance(result, Result) else ""]


def _on_the_whole_table(request: dict[str, Any], unit: str, table: pd.DataFrame) -> dict[str, Any]:
    if "data" not in request:
        return request
    data = {k: value for k, value in request["data"].items() if k not in TableSource.OF_ONE_FILE}
    if not unit and "formula" in data and may_be_clustered(data["formula"]):
        data["unit"] = "row"  # or else the second table's clusters, if small, would become it
    request = request | {"data": data | {"treat_as": "population"}}
    plan = Plan.from_dict(request)
    if not isinstance(plan, RegressionPlan) or not plan.privacy.uses_limits:
        return request
    # What has no limits was planned as 0 and 1, and must not get any from the second table.
    design = Simulator(table).design(plan)
    unlimited = design.sources.keys() - design.limits_that_fit(plan.privacy.limits).keys()
    return changed(request, {("privacy", "limits", name): [0, 1] for name in unlimited})


def _oversized_units(judged: Result, table: pd.DataFrame) -> list[str]:
    if not (judged.unit and judged.plan.privacy.caps_units):
        return []
    design, most = Simulator(table).design(judged.plan), judged.setting.model.unit_rows
    units = design.unit or design.cluster
    assert units is not None
    if not (over := int((np.bincount(units.codes) > most).sum())):
        return []
    return [
        f'In the second table, the rows of {counted(over, "value")} of "{judged.unit}" pass the '
        f"request's limit of {most:,}, and are weighted down to it. If the confidential data are "
        "alike, raise unit_rows."
    ]


def _with_differences(planned: Result, judged: Result, table: pd.DataFrame) -> Result:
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
    notes += _oversized_units(judged, table)
    if assumed := judged.plan.privacy.assumed:
        notes.append(
            f"This check assumes that {assumed}, and doesn't measure it. To try the planning file "
            "itself on the second table's rows, use dpplan.rehearse."
        )
    if first.file.suspects and judged.plan.privacy.takes_bounds:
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
    values, units = planned.request.to_dict(), _units(planned)
    try:
        if isinstance(planned, ProjectResult):
            items = [*(entry["item"] for entry in values["ledger"]), *values["items"]]
            for item, unit in zip(items, units, strict=True):
                if "plan" in item:
                    item["plan"] = _on_the_whole_table(item["plan"], unit, table)
        else:
            values = _on_the_whole_table(values, units[0], table)
        judged: AnyResult = Plan.from_dict(values).run(data=table, progress=progress)
    except InputError as error:
        raise InputError(f"The request can't be run on the second table. {error}") from None
    if lost := [unit for unit, kept in zip(units, _units(judged), strict=True) if unit != kept]:
        raise InputError(
            f'The request protects each "{lost[0]}", but those clusters are too large in the '
            "second table to become the privacy unit. Give both tables one column that names "
            "them, and make it the unit."
        )
    if isinstance(planned, Result) and isinstance(judged, Result):
        return _with_differences(planned, judged, table)
    return judged


def run_against(
    plan: Plan, data: pd.DataFrame | None, table: pd.DataFrame, progress: Progress
) -> AnyResult:
    planned_on(plan)
    assert isinstance(plan, RegressionPlan | StatisticPlan | ProjectPlan)
    planned = plan.run(data=data, progress=portion(progress, 0, 0.5))
    return judge_request(planned, table, portion(progress, 0.5, 1))
