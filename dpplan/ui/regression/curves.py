"""The planner's curves over ε and n."""

from collections.abc import Callable
from functools import cache
from typing import Literal

import streamlit as st

from dpplan.regression.assessment.curve import Curve
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.curves import curve, rough_values
from dpplan.regression.views.charts import MEASURE_NAMES, curve_chart, drawn_terms, plan_mark
from dpplan.regression.views.first_look import FEW_RUNS, has_many_runs
from dpplan.server.jobs import Priority
from dpplan.support.progress import Progress
from dpplan.ui.regression.runner import Runner
from dpplan.ui.shared.display import caption, show_chart

Varies = Literal["epsilon", "n"]

_INPUTS: dict[Varies, str] = {"epsilon": "ε", "n": "n"}
_FIRST_LOOK = (
    f"A first look, from {FEW_RUNS} runs at half the points, while the server is busy. The grey "
    "stretches may move when the rest are in."
)


def _curve(
    runner: Runner,
    varies: Varies,
    first_look: Callable[[], None] | None = None,
    is_rough: bool = False,
) -> Curve:
    def work(simulator: Simulator, plan: RegressionPlan, progress: Progress) -> Curve:
        values = rough_values(simulator, plan, varies) if is_rough else None
        return curve(simulator, plan, varies, progress, values)

    label = f"Drawing the curve over {_INPUTS[varies]}"
    key = ("curve", varies, is_rough)
    return runner.compute(key, work, label, Priority.CURVE, first_look=first_look)


def show_curves(runner: Runner, result: Result, place: st.delta_generator.DeltaGenerator) -> None:
    """Call this last: the curves take a few seconds, and `place` fills in as they arrive."""
    with place:
        st.header("What if ε or n were different?")
        measure = st.segmented_control(
            "Show",
            list(MEASURE_NAMES),
            default="ci_ratio",
            required=True,
            format_func=MEASURE_NAMES.__getitem__,
            label_visibility="collapsed",
            key="curve measure",
        )
        columns = dict(zip(_INPUTS, st.columns(2), strict=True))
        # Emptied first, so that an earlier plan's curves never sit beside this plan's answer.
        slots = {varies: column.empty() for varies, column in columns.items()}
        statuses = {varies: column.empty() for varies, column in columns.items()}
        note = st.empty()
        caption("Shading around a line is its simulation error. Grey stretches are invalid.")

    def show(found: Curve, varies: Varies, key: str) -> None:
        chart = curve_chart(found, measure, drawn_terms(result), (plan_mark(found, result),))
        with slots[varies].container():
            show_chart(chart, f"{key} over {varies}")

    @cache  # once, though each curve may meet a long queue
    def look_first() -> None:
        with note:
            caption(_FIRST_LOOK)
        for varies, status in statuses.items():
            with status:
                rough = _curve(runner.with_few_runs(), varies, is_rough=True)
            show(rough, varies, "rough curve")

    for varies in _INPUTS:
        with statuses[varies]:
            found = _curve(runner, varies, look_first if has_many_runs(runner.plan) else None)
        del statuses[varies]  # so that no rough curve replaces it
        show(found, varies, "curve")
    note.empty()
