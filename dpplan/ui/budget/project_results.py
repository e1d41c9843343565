"""A project's answer, on the page."""

from functools import partial

import streamlit as st

from dpplan.display.formatting import counted
from dpplan.display.render import render
from dpplan.project import editing
from dpplan.project.lines import show_epsilon
from dpplan.project.plan import ProjectPlan
from dpplan.project.report import result_document, shares_chart
from dpplan.project.result import ProjectResult
from dpplan.project.tables import passed_over_table
from dpplan.ui.budget.project import change_project, project_draft, tables_of
from dpplan.ui.regression.r_script import offer_r_script
from dpplan.ui.shared.display import (
    callout,
    caption,
    download,
    download_csv,
    literal,
    show_chart,
    show_table,
)
from dpplan.ui.shared.draft import adopt
from dpplan.ui.shared.inputs import button
from dpplan.ui.shared.saved_plans import open_plan_box
from dpplan.ui.shared.tab import current_tab
from dpplan.workspace.address import why_no_link

_MOST_WRAPPED_LINES = 100  # beyond which a table that wraps is slow to draw


def _show_unplanned(result: ProjectResult) -> None:
    if not result.unplanned:
        return
    with st.container(border=True, gap="xsmall", key="not-planned"):
        st.markdown("**Not planned, and not in the budget**")
        for line in result.unplanned:
            st.markdown(f"**{literal(f'{line.item.name}.')}** {literal(line.verdict.text)}")


def _show_passed_over(project: ProjectPlan) -> None:
    if (do_file := project.do_file) is None or not do_file.passed_over:
        return
    title = f"Passed over in {do_file.name}: {counted(len(do_file.passed_over), 'line')}"
    with st.expander(literal(title), key="passed over"):
        if len(do_file.passed_over) <= _MOST_WRAPPED_LINES:
            show_table(passed_over_table(do_file))
        else:
            st.dataframe(passed_over_table(do_file), hide_index=True)


def show_project(result: ProjectResult) -> st.delta_generator.DeltaGenerator:
    """Returns the place for its downloads. A do-file's table is long, so they go above it."""
    callout(result.verdict.label, result.verdict.text, result.verdict.tone)
    above = st.container() if result.plan.do_file else None
    facts = result.facts()
    for column, (label, value) in zip(st.columns(len(facts)), facts, strict=True):
        column.metric(label, value)
    show_table(result.table())
    _show_unplanned(result)
    if (guarantee := result.guarantee).warning:
        callout(guarantee.warning, guarantee.text, "caution")
    elif guarantee.text:
        caption(guarantee.text)
    for note in result.notes:
        caption(note)
    with st.expander("Each item's verdict in full"):
        for line in result.lines:
            label = f"{line.item.name}: {line.verdict.label}"
            st.markdown(f"**{literal(label)}** {literal(result.explanation(line))}")
        if len(result.unplanned) < len(result.lines):
            show_chart(shares_chart(result))
    _show_passed_over(result.plan)
    return above or st.container()


def offer_smallest_total(result: ProjectResult) -> None:
    if result.smallest_total is None or not result.can_move_to_smallest_total:
        return
    total = show_epsilon(result.smallest_total)
    about, how = "Splits by accuracy target, and unlocks any locked item that fails.", "by target"
    if project_draft().is_fixed("budget.split"):
        about, how = "Gives every item enough, in the way that the server allows.", "as shown"
    # No callback: after a pending edit, the total to use is the one that this run has found.
    if st.button(
        f"Use the smallest total, {total}",
        help=about,
        key="smallest total",
    ):
        words = f"The total ε is now {total}, split {how}."
        change = partial(change_project, undo=words)
        current_tab().act(change, lambda _: result.at_smallest_total())
        st.rerun()


def offer_exports(result: ProjectResult) -> None:
    project = result.plan
    what = "Request" if project.server or project.do_file else "Report"
    with (row := st.container(horizontal=True)):
        download(f"{what} (PDF)", "project.pdf", lambda: render(result_document(result), "pdf"))
        download(f"{what} (HTML)", "project.html", lambda: render(result_document(result), "html"))
        download_csv("Shares (CSV)", "project.csv", result.summary)
    if any(item.plan and item.plan.data for item in project.all_items):
        offer_r_script(project, *tables_of(project), row)


def offer_files(project: ProjectPlan) -> None:
    download("Save the project", "project.toml", project.to_toml)
    caption(f"The project lives in this browser tab until you save it. {why_no_link(project)}")
    with st.expander("Open or start a project", key="project files"):
        open_plan_box("A project file", ProjectPlan)
        words = "A new project replaced yours."
        if project.ledger:
            button(
                "New project from these items",
                lambda: adopt(editing.start_again(project_draft().last_valid), words),
            )
        button("New, empty project", project_draft().reset, words)
