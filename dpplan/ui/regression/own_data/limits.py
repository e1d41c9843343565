"""The limits editor."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import streamlit as st

from dpplan.data.formula.design import Design
from dpplan.display.formatting import percent
from dpplan.plan.fields import MIN_N
from dpplan.population.table import TablePopulation
from dpplan.regression.solving.limit_trade import (
    End,
    Limits,
    clipped_shares,
    histogram,
    limit_trade,
    with_end,
)
from dpplan.server.jobs import Priority
from dpplan.support.errors import InputError
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.runner import Runner, servers_limits, table_runner, unstated_n
from dpplan.ui.shared.display import caption, literal, show_chart, show_table
from dpplan.ui.shared.inputs import button, limit_boxes

_ENDS: tuple[End, End] = ("lower", "upper")


@dataclass(frozen=True)
class Editor:
    """The column being edited, and the place kept for its trade of bias against noise."""

    column: str
    end: End
    limits: Limits
    place: st.delta_generator.DeltaGenerator


def _key(column: str) -> tuple[str, ...]:
    return ("privacy", "limits", column)


def _overview(
    population: TablePopulation, limits: dict[str, Limits], givers: Mapping[str, str], n: int
) -> pd.DataFrame:
    design, rows = population.design, []
    for name, ends in limits.items():
        seen = clipped_shares(design.sources[name], ends)
        unseen = population.tails.shares_beyond(name, ends, n)
        default = "the table's range" + ", stretched" * (ends != design.ranges[name])
        rows.append(
            {
                "Variable": name,
                "In the table": "{:.8g} to {:.8g}".format(*design.ranges[name]),
                "Limits": f"{ends[0]:.8g} to {ends[1]:.8g}",
                "From": givers.get(name, default),
                "Clipped below": percent(seen[0] + unseen[0], 2),
                "Clipped above": percent(seen[1] + unseen[1], 2),
            }
        )
    return pd.DataFrame(rows)


def _use_default(draft: RegressionDraft, design: Design, column: str) -> None:
    others = design.limits_that_fit(draft.get("privacy.limits"))
    others.pop(column, None)
    draft.replace({"privacy.limits": others}, f"The limits of {column} were reset.")


def _move_end(draft: RegressionDraft, editor: Editor, value: float) -> None:
    key = _key(editor.column)
    ends = with_end(tuple(draft.get(key, editor.limits)), editor.end, value)
    draft.change({key: list(ends)})


def edit_limits(draft: RegressionDraft, design: Design) -> Editor | None:
    """None if the plan has no use for limits."""
    if not (privacy := draft.last_valid.privacy).takes_bounds:
        caption(f"The plan's mechanism, {privacy.label}, needs no limits from you.")
        return None
    if not design.sources:
        caption("Every variable in this model is a category or 0/1, so none needs limits.")
        return None
    if draft.get("privacy.bounds") != "public":
        caption("In this plan the server finds its own bounds, so it takes no limits from you.")
        if not draft.is_fixed("privacy.bounds"):
            button("Set public limits", draft.change, {"privacy.bounds": "public"})
        return None
    caption(
        "The server clips each numeric variable to its limits. Tighter limits need less noise, but "
        "bias the fit. Limits read off a synthetic file are public, and cost no ε. Limits read off "
        "confidential data are not, and would break the guarantee."
    )
    runner = table_runner(draft.table)
    population = runner.simulator.population(runner.plan)
    assert isinstance(population, TablePopulation)
    plan = draft.last_valid
    n = max(plan.n or unstated_n(draft.table), MIN_N)
    defaults = population.limits_in_force({}, n)
    own, fixed = design.limits_that_fit(plan.privacy.limits), servers_limits(plan)
    stated, givers = (
        {**own, **fixed},
        dict.fromkeys(own, "you") | dict.fromkeys(fixed, "the server"),
    )
    limits = {name: stated.get(name, ends) for name, ends in defaults.items()}
    show_table(_overview(population, limits, givers, n))
    if defaults != design.ranges:
        caption(
            f"{n:,} records will hold values beyond any in your {len(design.rows):,} rows. The "
            "default limits are stretched to allow for them, and the shares clipped count them."
        )
    if draft.get("effects") and design.outcome_sources:
        caption(
            "The shares and histograms are the table's. An assumed effect is added to the outcome "
            "after clipping, and the outcome's bounds stretch to hold it."
        )
    names = [
        name for name in dict.fromkeys([*design.outcome_sources, *limits]) if name not in fixed
    ]
    if not names:
        caption("The server fixes all of these limits.")
        return None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        column = st.selectbox("Variable", names, width=260, key="limited", persist_state="session")
        labels = ("Lower limit", "Upper limit")
        limit_boxes(draft, _key(column), labels, limits[column], step=1, width=396)
        button("Use the default limits", _use_default, draft, design, column)
        end: End = st.segmented_control(
            "Try other values of the",
            _ENDS,
            default="upper",
            required=True,
            format_func=lambda end: f"{end} limit",
            key="varied end",
        )
    left, right = st.columns(2)
    with left:
        show_chart(histogram(column, design.sources[column], limits[column]), "histogram")
    place = right.empty()  # emptied, so that an earlier plan's trade is never in view
    return Editor(column, end, limits[column], place)


def show_trade(draft: RegressionDraft, editor: Editor, runner: Runner, term: str) -> None:
    """Call this last: it takes longer than the verdict."""
    column, end = editor.column, editor.end
    try:
        with editor.place:
            trade = runner.compute(
                ("limit trade", column, end),
                lambda simulator, plan, step: limit_trade(simulator, plan, column, end, step),
                "Trying other limits",
                Priority.CURVE,
            )
    except InputError as error:
        editor.place.caption(literal(str(error)))
        return
    with editor.place.container():
        show_chart(trade.chart(term), "trade")
        if trade.is_swamped:
            caption("Where the noise's line is missing, the noise swamps the data.")
        if (better := trade.better_limit(term)) is not None:
            with st.container(horizontal=True, vertical_alignment="center"):
                button(f"Set the {end} limit to {better:.8g}", _move_end, draft, editor, better)
                caption("Near the least error, with a harmless bias.")
