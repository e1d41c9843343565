"""A regression's result on a page."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from dpplan.regression.assessment.model_miss import miss_among
from dpplan.regression.simulation.result import Result
from dpplan.regression.solving.goal import check_target
from dpplan.regression.views import tables
from dpplan.regression.views.charts import (
    estimates_chart,
    ratio_spread_chart,
)
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.runner import table_runner
from dpplan.ui.regression.server import allows
from dpplan.ui.shared.display import callout, caption, literal, show_chart, show_table
from dpplan.ui.shared.file_facts import declare_buttons
from dpplan.ui.shared.inputs import button, number_box

_MOST_EFFECTS_ASKED = 3
_ONE_CLICK_FIXES = {
    "escaped": ("Use public limits", {"privacy.bounds": "public"}),
    "ties": ("Use public limits", {"privacy.bounds": "public"}),
    "naive": ("Use bootstrap intervals", {"privacy.interval": "bootstrap"}),
}


def _one_click_fix(result: Result) -> tuple[str, Mapping[str, Any]] | None:
    cause, plan = result.verdict.cause, result.plan
    if cause and cause.name == "clipping" and plan.data and plan.privacy.limits:
        return "Use the default limits", {"privacy.limits": {}, "privacy.bounds": "public"}
    if cause and cause.name in _ONE_CLICK_FIXES:
        return _ONE_CLICK_FIXES[cause.name]
    miss = miss_among(plan, result.setting, result.metrics, result.focus)
    return (miss.title, miss.scenario_changes) if miss and miss.scenario_changes else None


def show_verdict(result: Result) -> None:
    """The verdict, its cause with any one-click fix, and the three key figures."""
    verdict, draft = result.verdict, RegressionDraft()
    callout(f"{verdict.label}.", verdict.headline, verdict.tone)
    with st.container():
        if (target := check_target(result)) is not None:
            callout(target.label, target.sentence, "good" if target.met else "caution")
        if verdict.cause is not None:
            st.markdown(f"**Why:** {literal(verdict.explanation)}")
            with st.container(horizontal=True, vertical_alignment="center"):
                if (fix := _one_click_fix(result)) and allows(result.plan, fix[1]):
                    button(fix[0], draft.replace, fix[1], f"Done: {fix[0]}.", type="primary")
                st.page_link("pages/advice.py", label="See what to change", icon=":material/build:")
    if result.metrics.can_judge:
        _show_key_figures(result)
    with st.container():
        for note in verdict.notes:
            st.markdown(f":material/info: {literal(note)}")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            declare_buttons(draft, _suspects_in_the_file(result))
            _ask_for_effects(result)


def _suspects_in_the_file(result: Result) -> Mapping[str, tuple[str, ...]]:
    """A column that a step makes can't have missing codes declared."""
    suspects, data = result.setting.file.suspects, result.plan.data
    if not (suspects and data and data.steps):
        return suspects
    runner = table_runner(result.plan.to_dict()["data"] | {"steps": ""})
    file = runner.simulator.table(runner.plan)
    return {name: codes for name, codes in suspects.items() if name in file}


def _ask_for_effects(result: Result) -> None:
    known = result.metrics.effect_is_known | (not result.metrics.can_judge)
    asked = result.setting.model.behind(i for i in result.focus if not known[i])
    for term in asked[:_MOST_EFFECTS_ASKED]:
        field = RegressionDraft().bind(("effects", term), name=f"asked effect of {literal(term)}")
        number_box(
            f"Assume an effect of {literal(term)}", field, blank="None", step=0.01, width=240
        )


def _show_key_figures(result: Result) -> None:
    for column, figure in zip(st.columns(3), tables.key_figures(result), strict=True):
        column.metric(
            literal(figure.label),
            figure.value,
            figure.detail,
            delta_color="off",
            delta_arrow="off",
            help=figure.meaning,
            border=True,
        )


def show_terms(result: Result) -> None:
    st.header("Term by term")
    errors = st.session_state.get("show simulation errors", False)
    last = "Bounds and failures" if result.plan.privacy.takes_bounds else "Failures"
    tabs = st.tabs(["Summary", "Each tolerance", "Coverage and power", last])
    with tabs[0]:
        show_table(tables.key_table(result, errors))
        caption(tables.model_line(result))
        if result.setting.tests and result.metrics.can_judge:
            show_table(tables.joint_test_table(result, errors))
            caption(tables.JOINT_TESTS_CAPTION)
    with tabs[1]:
        show_table(tables.tolerance_table(result, errors))
        own = result.plan.privacy.benchmark(result.setting.model)
        caption(f"Each figure is a share of runs, judged against {own} on the same rows.")
    with tabs[2]:
        show_table(tables.inference_table(result, errors))
        caption(
            "Coverage is the share of intervals that hold the true value, and should be near "
            f"{100 * result.plan.privacy.confidence:g}%. Power is the share that exclude 0: where "
            "the true value is 0, it is the false-positive rate. It is left out where the file "
            "can't tell the effect from 0, and you have assumed none. "
            + tables.inference_line(result)
        )
    with tabs[3]:
        if result.setting.bounds:
            show_table(tables.bounds_table(result))
        caption(tables.failures_line(result))
    st.toggle("Show simulation error (± one standard error)", key="show simulation errors")


def show_spread(result: Result) -> None:
    st.header("Spread over runs")
    caption("Your request will be one such run.")
    term = st.selectbox(
        "Term", result.terms, index=result.terms.index(result.verdict.term), width=320
    )
    left, right = st.columns(2)
    with left:
        show_chart(estimates_chart(result, term), "estimates")
    with right:
        if result.metrics.valid[result.terms.index(term)]:
            show_chart(ratio_spread_chart(result, term), "ratios")
        else:
            callout(
                "No CI ratio.", f"The intervals for {term} are invalid, so their width misleads."
            )
