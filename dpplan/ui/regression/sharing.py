"""Getting a plan and its report out of the dashboard."""

from dataclasses import replace
from urllib.parse import urlsplit

import streamlit as st

from dpplan.regression.plan import RegressionPlan
from dpplan.regression.report.evidence import Evidence, gather
from dpplan.regression.simulation.result import Result
from dpplan.server.hosting import is_loopback
from dpplan.server.jobs import Priority
from dpplan.ui.regression.pins import result_of_pin
from dpplan.ui.regression.runner import Runner, tied_to_upload
from dpplan.ui.shared.display import caption
from dpplan.ui.shared.uploads import find_upload, hosted_file
from dpplan.workspace.address import pins_fit, query_for, why_no_link


def evidence_for(runner: Runner, pins: tuple[RegressionPlan, ...]) -> Evidence:
    """The title takes no part in the work, so changing it costs nothing."""
    plan = tied_to_upload(runner.plan)
    untitled = replace(runner, plan=plan.with_changes({"title": ""}))
    found = untitled.compute("evidence", gather, "Preparing the report", Priority.CURVE)
    pinned = tuple(result_of_pin(index, pin) for index, pin in enumerate(pins))
    return replace(found, result=Result(plan, found.result.draws), pinned=pinned)


def show_link(plan: RegressionPlan, pins: tuple[RegressionPlan, ...]) -> None:
    if why := why_no_link(plan):
        caption(f"{why} Save it as a file to share it.")
        return
    here, query = urlsplit(st.context.url or ""), query_for(plan, pins)
    has_pins = bool(pins) and pins_fit(pins)
    root = here.path.rstrip("/").rpartition("/")[0]
    page = "compare" if has_pins else ""
    st.code(here._replace(path=f"{root}/{page}", query=query).geturl(), language=None)
    opens = "beside your pinned plans" if has_pins else "in the planner"
    notes = [f"The link holds the whole plan, and opens it {opens}."]
    if pins and not has_pins:
        notes.append("Your pinned plans are too large to go with it.")
    if plan.data and plan.uses_own_table and find_upload(plan.data) != hosted_file():
        notes.append("It holds none of your table's rows: whoever opens it is asked for the file.")
    if is_loopback(here.hostname):
        notes.append("It works on any computer where dpplan runs at this same address.")
    caption(" ".join(notes))
