"""The report, the link, and saved plans."""

import streamlit as st

from dpplan.display.render import render
from dpplan.plan import Plan
from dpplan.regression.report.evidence import curves_table
from dpplan.regression.report.methods import methods_paragraph, references_in
from dpplan.regression.report.script import reproduction_script
from dpplan.regression.report.sections import evidence_document
from dpplan.regression.simulation.result import Result
from dpplan.support.errors import InputError
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.editor import edit_plan
from dpplan.ui.regression.pins import pinned_plans
from dpplan.ui.regression.r_script import offer_r_script
from dpplan.ui.regression.runner import tied_to_upload
from dpplan.ui.regression.sharing import evidence_for, show_link
from dpplan.ui.shared.display import callout, caption, download, download_csv, refuse
from dpplan.ui.shared.inputs import text_box
from dpplan.ui.shared.pages import go_to_plan
from dpplan.ui.shared.saved_plans import open_plan_box
from dpplan.ui.shared.uploads import table_for

st.title("Report and share")
answer, report, share, saved, methods = (st.container() for _ in range(5))

# Drawn first, so that a saved plan can replace one that is invalid or lacks its table.
with saved:
    st.header("Open a saved plan")
    if opened := open_plan_box("A plan file (TOML)", Plan):
        go_to_plan(opened)

with report:
    text_box("Title of the report", RegressionDraft().bind("title"), width=560)
    downloads = st.empty()  # emptied, so that an earlier plan's report is never on offer

with answer:
    try:
        runner = edit_plan()
        pins = pinned_plans()
        result = runner.result()
    except InputError as error:
        refuse(error)
        st.stop()
    callout(f"{result.verdict.label}.", result.verdict.headline, result.verdict.tone)
    for note in result.file_notes:
        caption(note)
plan = tied_to_upload(runner.plan)

with share:
    st.header("Share or save the plan")
    show_link(plan, pins)
    with (files := st.container(horizontal=True)):
        download("Plan (TOML)", "plan.toml", plan.to_toml)
        download(
            "Request (TOML)", "request.toml", lambda: Result(plan, result.draws).request.to_toml()
        )
        download("Python script", "reproduce.py", lambda: reproduction_script(plan, pins))
        download_csv("Results (CSV)", "results.csv", result.summary)
        download_csv("Every run (CSV)", "runs.csv", result.runs)
    if plan.data is not None:
        table = table_for(plan.data)
        offer_r_script(plan, lambda source: table, runner.table_key, files)

with methods:
    st.header("Methods paragraph")
    paragraph = methods_paragraph(result)
    st.code(
        "\n\n".join([paragraph, *references_in(paragraph, runner.plan.privacy)]),
        language=None,
        wrap_lines=True,
    )

with downloads.container():
    evidence = evidence_for(runner, pins)
    with st.container(horizontal=True):
        download("Report (PDF)", "report.pdf", lambda: render(evidence_document(evidence), "pdf"))
        download(
            "Report (HTML)", "report.html", lambda: render(evidence_document(evidence), "html")
        )
        curves = curves_table([evidence.over_epsilon, evidence.over_n])
        download_csv("Curves (CSV)", "curves.csv", curves)
    caption(
        "The report is for a reviewer who has never seen dpplan. It includes any value that you "
        "have solved for, and any plans that you have pinned."
    )
