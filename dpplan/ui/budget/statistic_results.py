"""A summary statistic's answer, on the page."""

from collections.abc import Hashable
from dataclasses import dataclass

import pandas as pd
import streamlit as st

from dpplan.display.charts.spec import Chart
from dpplan.display.formatting import MISSING, number, percent
from dpplan.server.jobs import Priority
from dpplan.summaries import charts
from dpplan.summaries.clipping import best_range
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.result import BriefVerdict, plus_minus, run_statistic, span
from dpplan.summaries.simulator import Need, StatisticSimulator
from dpplan.support.progress import Progress
from dpplan.ui.budget.project import add_to_project_button
from dpplan.ui.budget.statistic_editor import servers_range, statistic_draft
from dpplan.ui.shared.display import (
    callout,
    caption,
    download,
    download_csv,
    show_chart,
    show_table,
)
from dpplan.ui.shared.file_facts import declare_buttons
from dpplan.ui.shared.inputs import button
from dpplan.ui.shared.uploads import find_upload
from dpplan.ui.shared.work import compute


@dataclass(frozen=True)
class _Answer:
    """All that the page shows of a result. A session keeps many, so it holds no rows or runs."""

    verdict: BriefVerdict
    figures: dict[str, str]
    notes: list[str]
    assumptions: str
    pictures: list[Chart]
    table: pd.DataFrame
    summary: pd.DataFrame
    suspects: dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class _Options:
    need: Need
    curves: Chart
    best_range: tuple[float, float] | None
    ranges: Chart | None


def _answer(plan: StatisticPlan, table: pd.DataFrame | None) -> _Answer:
    result = run_statistic(plan, data=table)
    kind, summary = plan.statistic.type, result.summary
    truth = result.yardstick.size if kind == "histogram" else summary["truth"][0]
    figures = {
        "Average bin" if kind == "histogram" else "True value": number(truth, 4),
        "Accuracy": plus_minus(result.accuracy),
        "Interval coverage": percent(summary["coverage"].mean(), 1),
    }
    pictures = [charts.interval_chart(result)]
    if kind != "histogram":
        pictures.insert(0, charts.spread_chart(result))
    notes = result.notes
    if kind == "difference":
        notes.insert(0, result.test_sentence)
        figures["Power" if truth else "False positives"] = percent(summary["power"][0], 1)
    table, suspects = result.table(), result.population.file.suspects
    return _Answer(
        result.verdict, figures, notes, result.assumptions, pictures, table, summary, suspects
    )


def _options(plan: StatisticPlan, table: pd.DataFrame | None, progress: Progress) -> _Options:
    simulator = StatisticSimulator(plan, table)
    population = simulator.population
    best = best_range(plan, population) if plan.is_clipped and not servers_range(plan) else None
    return _Options(
        simulator.epsilon_for(),
        charts.error_chart(plan, population, simulator.yardstick, progress),
        best,
        charts.range_chart(plan, population, best) if best else None,
    )


def _key(plan: StatisticPlan) -> Hashable:
    upload = find_upload(plan.data) if plan.data and plan.uses_own_table else None
    return plan.model_dump_json(), upload and upload.fingerprint


def _show_options(options: _Options) -> None:
    left, right = st.columns(2) if options.ranges else (st.container(), st.container())
    with left:
        show_chart(options.curves)
    if options.ranges and options.best_range:
        with right:
            show_chart(options.ranges)
            button(
                f"Use the range with the least error: {span(options.best_range)}",
                statistic_draft().replace,
                {"statistic.range": list(options.best_range)},
                "The range with the least error is now in use.",
            )
            caption(
                "Intervals can't count clipping bias, so check the verdict afterwards. Choose a "
                "range from synthetic or public data only."
            )


def show_statistic(plan: StatisticPlan, table: pd.DataFrame | None) -> None:
    key = _key(plan)
    answer = compute(("statistic", key), lambda progress: _answer(plan, table))
    callout(answer.verdict.label, answer.verdict.text, answer.verdict.tone)
    *columns, needed = st.columns(len(answer.figures) + 1)
    for column, (label, value) in zip(columns, answer.figures.items(), strict=True):
        column.metric(label, value)
    for note in answer.notes:
        caption(note)
    actions = st.container(horizontal=True, vertical_alignment="center")
    with actions:
        declare_buttons(statistic_draft(), answer.suspects)
    for column, picture in zip(st.columns(len(answer.pictures)), answer.pictures, strict=True):
        with column:
            show_chart(picture)
    show_table(answer.table)
    caption(
        "Bias, noise and RMSE compare the private answer with the non-private one from the same "
        f"rows. Coverage is the share of intervals that hold the true value. {answer.assumptions}"
    )

    options = compute(
        ("statistic options", key),
        lambda progress: _options(plan, table, progress),
        "Trying other settings",
        Priority.CURVE,
    )
    epsilon = options.need.epsilon
    needed.metric("ε for the target", number(epsilon) if epsilon else MISSING)
    with actions:
        if epsilon is None:
            caption(options.need.reason)
        elif overrun := plan.overrun_at(epsilon):
            caption(overrun)
        elif epsilon != plan.privacy.epsilon:
            changes = {"privacy.epsilon": epsilon}
            button(f"Use ε = {number(epsilon)}", statistic_draft().change, changes, key="use ε")
        add_to_project_button(statistic_draft())
    _show_options(options)
    with st.container(horizontal=True):
        download("Save the plan", "statistic.toml", plan.to_toml)
        download_csv("Save the figures", "statistic.csv", answer.summary)
