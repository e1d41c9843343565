"""A project's answer, on the page."""

from functools import partial

import streamlit as st

from dpplan.display.render import render
from dpplan.project import editing
from dpplan.project.lines import show_epsilon
from dpplan.project.plan import ProjectPlan
from dpplan.project.report import result_document, shares_chart
from dpplan.project.result import ProjectResult
from dpplan.ui.budget.project import change_project, project_draft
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


def show_project(result: ProjectResult) -> None:
    callout(result.verdict.label, result.verdict.text, result.verdict.tone)
    facts = result.facts()
    for column, (label, value) in zip(st.columns(len(facts)), facts, strict=True):
        column.metric(label, value)
    show_table(result.table())
    if (guarantee := result.guarantee).warning:
        callout(guarantee.warning, guarantee.text, "caution")
    elif guarantee.text:
        caption(guarantee.text)
    for note in result.notes:
        caption(note)
    with st.expander("Each item's verdict in full"):
        for line in result.lines:
            label = f"{line.item.name}: {line.verdict.label.lower()}"
            st.markdown(f"**{literal(label)}** {literal(result.explanation(line))}")
        show_chart(shares_chart(result))


def offer_smallest_total(result: ProjectResult) -> None:
    if result.smallest_total is None or not result.can_move_to_smallest_total:
        return
    total = show_epsilon(result.smallest_total)
    # No callback: after a pending edit, the total to use is the one that this run has found.
    if st.button(
        f"Use the smallest total, {total}",
        help="Splits by accuracy target, and unlocks any locked item that fails.",
        key="smallest total",
    ):
        words = f"The total ε is now {total}, split by target."
        change = partial(change_project, undo=words)
        current_tab().act(change, lambda _: result.at_smallest_total())
        st.rerun()


def offer_exports(result: ProjectResult) -> None:
    with st.container(horizontal=True):
        download("Report (PDF)", "project.pdf", lambda: render(result_document(result), "pdf"))
        download("Report (HTML)", "project.html", lambda: render(result_document(result), "html"))
        download_csv("Shares (CSV)", "project.csv", result.summary)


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
        button("New, empty project", adopt, ProjectPlan(), words)
