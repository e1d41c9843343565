"""The inputs of the page "Value of tables"."""

from typing import Any

import pandas as pd
import streamlit as st

from dpplan.stewardship.suppression.plan import SuppressionPlan
from dpplan.stewardship.valuation import views
from dpplan.stewardship.valuation.examples import simulated_views, talk_tables
from dpplan.stewardship.valuation.plan import ValuationPlan, Valuing
from dpplan.stewardship.valuation.preferences import Preferences
from dpplan.stewardship.valuation.result import RULES
from dpplan.support.errors import InputError
from dpplan.ui.shared.display import caption, download_csv
from dpplan.ui.shared.draft import Draft, Field
from dpplan.ui.shared.inputs import button, multiselect, number_box, radio, select, toggle
from dpplan.ui.shared.tab import current_tab
from dpplan.ui.shared.work import compute
from dpplan.ui.stewards.files import StewardFile, file_input
from dpplan.ui.stewards.typed_tables import talk_candidates

_TASKS = {"valuation": "Split ε between tables", "suppression": "Choose cells to hide"}
_ESTIMATORS = {"auto": "2SLS if possible", "ols": "OLS", "2sls": "2SLS"}
_COSTS = {"valuation": "Their value to users", "count": "Their counts"}


def _draft(kind: str) -> Draft[Any]:
    return Draft(ValuationPlan() if kind == "valuation" else SuppressionPlan())


def choose_task() -> Draft[Any]:
    """The draft of the task in hand. The tables and coefficients go along to the other task."""
    task = current_tab().workspace.latest_kind(_TASKS)
    draft = _draft(task)

    def switch(other: str) -> None:
        _draft(other).change({key: draft.get(key) for key in Valuing.model_fields})

    radio("Your task", _TASKS, Field("steward task", task, switch))
    return draft


def budget_inputs(draft: Draft[Any]) -> None:
    number_box("ε for all the tables", draft.bind("epsilon"))
    caption("The privacy budget. More ε means less noise, and less privacy.")
    radio("Split it", RULES, draft.bind("rule"))


def suppression_inputs(draft: Draft[Any]) -> None:
    radio("Judge hidden cells by", _COSTS, draft.bind("cost"))
    number_box("Also protect counts from 1 to", draft.bind("sensitive_up_to"), step=1)
    caption("With 0, only cells with a protection in the file are sensitive.")
    toggle("Add the missing totals", draft.bind("add_totals"))
    caption("Only if everyone is counted in just one cell: no subtotals, averages or rates.")
    with st.expander("Protection and search", key="protection"):
        number_box("Protection for those counts", draft.bind("protection"), step=1)
        caption(
            "A reader must be unable to rule out values this far above and below, or a count "
            "that is too large to be sensitive."
        )
        toggle("Totals may be hidden", draft.bind("hide_totals"))
        toggle("Zeros may be hidden", draft.bind("hide_zeros"))
        toggle("Find links between tables", draft.bind("find_links"))
        number_box("Time limit in seconds", draft.bind("time_limit"), step=10)


def cells_input(draft: Draft[Any], splitting: bool) -> StewardFile:
    label = "Your tables"
    needs = "A cross-tab as you print it, or one row a cell: its labels, then value."
    if splitting:
        label = "Your tables, one row a cell"
        needs = "Columns: table, row, col, and 1 or 0 for each characteristic."
    file = file_input(draft, label, "cells", needs, resets={"tables": None}, model=Valuing)
    if file.upload is None:
        download_csv("The example, as a template", "cells.csv", talk_tables())
    if splitting and draft.get("file") is None:
        typed = bool(draft.get("tables"))
        undo = "The tables that you typed were cleared." * typed
        field = draft.field(
            "typed", typed, lambda on: {"tables": talk_candidates() * on}, undo=undo
        )
        toggle("Type the tables in", field)
    return file


def describe_example(draft: Draft[Any]) -> str:
    if draft.get("kind") == "valuation" and draft.get("views.file"):
        return "These are the publications in your page views, each taken as one cell."
    return (
        "An example from Segarra (2024): two synthetic tables of work fatalities. "
        "Give your own at left."
    )


def chosen_preferences(draft: Draft[Any], file: StewardFile | None) -> Preferences:
    frame = file.table() if file else None
    keys, values = ("views", "coefficients"), draft.last_valid.to_dict()
    plan = ValuationPlan.from_dict({key: values[key] for key in keys if key in values})
    return compute((keys, plan, file and file.key), lambda _: plan.preferences(frame), "Estimating")


def _column_roles(draft: Draft[Any], frame: pd.DataFrame) -> None:
    try:
        columns = views.view_columns(frame)
        chosen = views.roles(columns, draft.last_valid.views)
    except InputError:
        return
    spare = list(dict.fromkeys([*views.numeric_columns(columns), *chosen[0], *chosen[1]]))
    for name, shown in zip(("characteristics", "instruments"), chosen, strict=True):
        multiselect(name.capitalize(), spare, draft.bind(("views", name), shown))
    multiselect("Endogenous characteristics", spare, draft.bind("views.endogenous"))


def preference_inputs(draft: Draft[Any]) -> StewardFile | None:
    """The file of page views, if the coefficients are estimated."""
    estimated = draft.get("views") is not None
    undo = "Your page views' settings were cleared." * bool(draft.get("views.file"))
    radio(
        "What users value",
        {False: "Published coefficients", True: "Estimate from page views"},
        draft.field("estimated", estimated, lambda on: {"views": {} if on else None}, undo=undo),
    )
    if draft.get("coefficients"):  # a link's, which may not suit the tables now in use
        cleared, words = {"coefficients": None}, "The coefficients set by hand were dropped."
        button("Drop the coefficients set by hand", draft.replace, cleared, words)
    if not estimated:
        return None
    resets = {("views", name): None for name in ("characteristics", "instruments", "endogenous")}
    needs = "Columns: market, publication, nest, views, visitors, and the characteristics."
    file = file_input(draft, "Your page views", "views", needs, ("views",), resets)
    if file.upload is None:
        download_csv("Simulated views, as a template", "views.csv", simulated_views())
    with st.expander("The estimator", key="estimator"):
        select("Method", _ESTIMATORS, draft.bind("views.estimator"))
        frame = simulated_views() if draft.get("views.file") is None else file.readable()
        if frame is not None:
            _column_roles(draft, frame)
        for name, label in {
            "nest_size_instrument": "Nest size as an instrument",
            "market_effects": "Market fixed effects",
            "constant": "A constant",
            "robust": "Robust standard errors",
        }.items():
            toggle(label, draft.bind(("views", name)))
    return file
