"""From a do-file to a project, with one item for each estimation."""

import streamlit as st

from dpplan.ui.budget import do_file
from dpplan.ui.budget.project import project_draft
from dpplan.ui.shared.display import caption
from dpplan.ui.shared.pages import go_to_plan

st.title("Plan every model in a do-file")
caption(
    "Get each model's verdict, the privacy budget ε that it needs, and a request to submit. "
    "Nothing in the do-file is run, and no file that it names is opened."
)
left, right = st.columns(2, gap="large")
with left:
    st.subheader("1. The synthetic table")
    table = do_file.choose_table()
with right:
    st.subheader("2. The do-file")
    lines = do_file.choose_do_file()

st.subheader("3. The confidential data")
left, right = st.columns(2, gap="large")
with left:
    server = do_file.choose_server()
with right, st.container():
    rows = do_file.choose_rows(server)
with right, st.container(horizontal=True, vertical_alignment="center"):
    # Never disabled: pasted lines that are not yet sent may be all that is missing.
    is_asked = st.button("Plan its models", type="primary", icon=":material/arrow_forward:")
    if project_draft().last_valid.all_items:
        caption("This replaces your project. You can undo that.")
if is_asked:
    go_to_plan(do_file.import_project(table, lines, server, rows))
