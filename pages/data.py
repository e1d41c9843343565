"""From the visitor's own synthetic file to a verdict."""

import streamlit as st

from dpplan.display.formatting import listing
from dpplan.support.errors import InputError
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.own_data.limits import edit_limits, show_trade
from dpplan.ui.regression.own_data.model import edit_model
from dpplan.ui.regression.own_data.preview import show_preview
from dpplan.ui.regression.own_data.request import edit_request
from dpplan.ui.regression.own_data.second_file import check_on_second_file
from dpplan.ui.regression.own_data.table import choose_table
from dpplan.ui.regression.results import show_terms, show_verdict
from dpplan.ui.regression.runner import runner_for
from dpplan.ui.shared.display import callout, caption, refuse

st.title("Plan on your own synthetic file")
caption(
    "Use a synthetic or public file that looks like the confidential data. It stays in memory, "
    "for you alone. It is taken as a sample, so the verdict allows for values that it lacks. The "
    "privacy guarantee is per row, unless you choose a person as the privacy unit with the model."
)
st.page_link("pages/do_file.py", label="Many models? Import a do-file", icon=":material/code:")
draft = RegressionDraft()

st.header("1. The table")
with st.container():
    upload = choose_table(draft)
frame, profiles = show_preview(draft, upload)

st.header("2. The model")
design = edit_model(draft, frame, profiles)

st.header("3. The request")
with st.container():
    edit_request(draft, design)

st.header("4. Limits")
with st.container():
    editor = edit_limits(draft, design)

st.header("5. The verdict")
footer = st.bottom.empty()  # in view wherever the page is scrolled to
st.html("<style>[data-testid=stBottomBlockContainer] { padding: 0.4rem 2.5rem; }</style>")
try:
    runner = runner_for(draft.plan())
    result = runner.result()
except InputError as error:
    with footer:
        refuse(error)
    caption("There is none until the fault shown below is mended.")
    st.stop()
verdict = result.verdict
with footer:
    about = listing(runner.plan.focus) or "all predictors"
    callout(f"Verdict for {about}:", f"{verdict.label}. {verdict.status}", verdict.tone)
show_verdict(result)
with st.container(horizontal=True):
    label = "Open the planner" if runner.plan.server else "Change the mechanism"
    st.page_link("pages/planner.py", label=label, icon=":material/tune:")
    st.page_link("pages/solve.py", label="Find the smallest ε or n", icon=":material/search:")
    st.page_link("pages/report.py", label="Get a report", icon=":material/description:")
show_terms(result)
with st.expander("Check this request on a second file", key="second file"):
    check_on_second_file(result)
if editor is not None:
    show_trade(draft, editor, runner, verdict.term)
