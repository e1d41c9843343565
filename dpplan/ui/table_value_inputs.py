"""The inputs of the page "Value of tables"."""

from typing import Any

import pandas as pd
import streamlit as st

from dpplan.errors import InputError
from dpplan.plan.fields import MAX_EPSILON, MIN_EPSILON
from dpplan.stewardship.suppression.plan import SuppressionPlan
from dpplan.stewardship.valuation import views
from dpplan.stewardship.valuation.examples import simulated_views, talk_tables
from dpplan.stewardship.valuation.plan import ValuationPlan, Valuing
from dpplan.stewardship.valuation.preferences import PUBLISHED, Preferences
from dpplan.stewardship.valuation.result import RULES
from dpplan.stewardship.valuation.values import value_tables
from dpplan.ui.display import caption, download_csv
from dpplan.ui.draft import LINKED_KIND, Draft
from dpplan.ui.steward_files import StewardFile, file_input
from dpplan.ui.uploads import table_for
from dpplan.ui.work import compute

_TASKS = {"valuation": "Split ε between tables", "suppression": "Choose cells to hide"}
_TASK, _EDITOR, _EDITOR_START = "steward task", "typed tables", "typed tables at first"
_ESTIMATORS = {"auto": "2SLS if possible", "ols": "OLS", "2sls": "2SLS"}
_COSTS = {"valuation": "Their value to users", "count": "Their counts"}


def _draft(kind: str) -> Draft[Any]:
    return Draft(ValuationPlan() if kind == "valuation" else SuppressionPlan())


def choose_task() -> Draft[Any]:
    """The draft of the task in hand. The tables and coefficients go along to the other task."""
    if (linked := st.session_state.pop(LINKED_KIND, None)) in _TASKS:
        st.session_state[_TASK] = linked
    before = _draft(st.session_state.setdefault(_TASK, "valuation"))

    def switch() -> None:
        st.session_state[_TASK] = st.session_state["task shown"]
        shared = {key: before.get(key) for key in Valuing.model_fields}
        _draft(st.session_state[_TASK]).change(shared)

    st.session_state["task shown"] = st.session_state[_TASK]
    st.radio("Your task", _TASKS, format_func=_TASKS.get, key="task shown", on_change=switch)
    return before


def budget_inputs(draft: Draft[Any]) -> None:
    st.number_input(
        "ε for all the tables",
        MIN_EPSILON,
        MAX_EPSILON,
        step=0.1,
        format="%g",
        **draft.bind("epsilon"),
    )
    caption("The privacy budget. More ε means less noise, and less privacy.")
    st.radio("Split it", RULES, format_func=RULES.get, **draft.bind("rule"))


def suppression_inputs(draft: Draft[Any]) -> None:
    st.radio("Judge hidden cells by", _COSTS, format_func=_COSTS.get, **draft.bind("cost"))
    st.number_input("Also protect counts from 1 to", 0, 10**9, **draft.bind("sensitive_up_to"))
    caption("With 0, only cells with a protection in the file are sensitive.")
    with st.expander("Protection and search"):
        st.number_input(
            "Protection for those counts",
            1e-6,
            1e15,
            step=1.0,
            format="%g",
            **draft.bind("protection"),
        )
        caption(
            "A reader must be unable to rule out values this far above and below, or a count "
            "that is too large to be sensitive."
        )
        st.toggle("Totals may be hidden", **draft.bind("hide_totals"))
        st.toggle("Zeros may be hidden", **draft.bind("hide_zeros"))
        st.toggle("Find links between tables", **draft.bind("find_links"))
        st.number_input(
            "Time limit in seconds",
            0.001,
            86_400.0,
            step=10.0,
            format="%g",
            **draft.bind("time_limit"),
        )


def _as_candidates(rows: pd.DataFrame) -> list[dict[str, Any]]:
    candidates = []
    for _, row in rows.dropna(subset="name").iterrows():
        given = {str(name): value for name, value in row.dropna().items()}
        own = {name: given.pop(name) for name in ("name", "cells", "sensitivity") if name in given}
        candidates.append(own | {"characteristics": {k: v for k, v in given.items() if v}})
    return candidates


def _talk_candidates() -> list[dict[str, Any]]:
    tables, _, means = value_tables(talk_tables(), PUBLISHED)
    rows = tables[["table", "cells"]].join(means, on="table")
    return _as_candidates(rows.rename(columns={"table": "name"}))


def cells_input(draft: Draft[Any], splitting: bool) -> StewardFile:
    label = "Your tables"
    needs = "A cross-tab as you print it, or one row a cell: its labels, then value."
    if splitting:
        label = "Your tables, one row a cell"
        needs = "Columns: table, row, col, and 1 or 0 for each characteristic."
    file = file_input(draft, label, "cells", needs, resets={"tables": None})
    if file.upload is None:
        download_csv("The example, as a template", "cells.csv", talk_tables())
    if splitting and draft.get("file") is None:
        typed = bool(draft.get("tables"))
        binding = draft.widget("typed", typed, lambda on: {"tables": _talk_candidates() * on})
        st.toggle("Type the tables in", **binding)
    return file


def cells_table(draft: Draft[Any], file: StewardFile) -> pd.DataFrame | None:
    """Read as `dpplan run` reads it, with its rows of totals and its labels as typed."""
    if file.upload is None:
        return file.table()
    source = Valuing(file=file.upload.name, data=draft.get("data", {})).source
    return table_for(source.model_copy(update={"fingerprint": file.key}))


def describe_example(draft: Draft[Any]) -> str:
    if draft.get("kind") == "valuation" and draft.get("views.file"):
        return "These are the publications in your page views, each taken as one cell."
    return (
        "An example from Segarra (2024): two synthetic tables of work fatalities. "
        "Give your own at left."
    )


def chosen_preferences(draft: Draft[Any], file: StewardFile | None) -> Preferences:
    frame = file.table() if file else None
    keys = ("views", "coefficients")
    plan = ValuationPlan.from_dict({key: draft.get(key) for key in keys if key in draft.values})
    return compute((keys, plan, file and file.key), lambda _: plan.preferences(frame), "Estimating")


def table_editor(draft: Draft[Any], preferences: Preferences) -> None:
    # The editor keeps only its changes to the first frame, and drops them if the columns change.
    key = f"{_EDITOR} {[*preferences.coefficients]}"
    if key not in st.session_state:
        rows = pd.DataFrame(
            {"sensitivity": 1.0, **table, **table["characteristics"]}
            for table in draft.get("tables")
        )
        st.session_state[_EDITOR_START] = rows.drop(columns="characteristics")
    start = st.session_state[_EDITOR_START]
    names = list(dict.fromkeys(["name", "cells", "sensitivity", *start, *preferences.coefficients]))
    caption(
        "One row a table. Under each characteristic, give the share of its cells that have it, "
        "from 0 to 1. Sensitivity is the most that one person changes all its cells, in sum."
    )
    edited = st.data_editor(
        start.reindex(columns=names).fillna(0).astype(dict.fromkeys(names[2:], float)),
        num_rows="dynamic",
        hide_index=True,
        key=key,
    )
    if not (candidates := _as_candidates(edited)):
        raise InputError("Name at least one table.")
    draft.change({"tables": candidates})


def _column_roles(draft: Draft[Any], frame: pd.DataFrame) -> None:
    try:
        columns = views.view_columns(frame)
        chosen = views.roles(columns, views.Views(**draft.get("views")))
    except InputError:
        return
    spare = list(dict.fromkeys([*views.numeric_columns(columns), *chosen[0], *chosen[1]]))
    for name, shown in zip(("characteristics", "instruments"), chosen, strict=True):
        st.multiselect(name.capitalize(), spare, **draft.bind(("views", name), shown))
    st.multiselect("Endogenous characteristics", spare, **draft.bind("views.endogenous", []))


def preference_inputs(draft: Draft[Any]) -> StewardFile | None:
    """The file of page views, if the coefficients are estimated."""
    estimated = draft.get("views") is not None
    st.radio(
        "What users value",
        [False, True],
        format_func={False: "Published coefficients", True: "Estimate from page views"}.get,
        **draft.widget("estimated", estimated, lambda on: {"views": {} if on else None}),
    )
    if draft.get("coefficients"):  # a link's, which may not suit the tables now in use
        cleared = {"coefficients": None}
        st.button("Drop the coefficients set by hand", on_click=draft.change, args=(cleared,))
    if not estimated:
        return None
    resets = {("views", name): None for name in ("characteristics", "instruments", "endogenous")}
    needs = "Columns: market, publication, nest, views, visitors, and the characteristics."
    file = file_input(draft, "Your page views", "views", needs, ("views",), resets)
    if file.upload is None:
        download_csv("Simulated views, as a template", "views.csv", simulated_views())
    with st.expander("The estimator"):
        st.selectbox(
            "Method",
            _ESTIMATORS,
            format_func=_ESTIMATORS.__getitem__,
            **draft.bind("views.estimator", "auto"),
        )
        frame = simulated_views() if draft.get("views.file") is None else file.readable()
        if frame is not None:
            _column_roles(draft, frame)
        for name, label in {
            "nest_size_instrument": "Nest size as an instrument",
            "market_effects": "Market fixed effects",
            "constant": "A constant",
            "robust": "Robust standard errors",
        }.items():
            st.toggle(label, **draft.bind(("views", name), views.Views.model_fields[name].default))
    return file
