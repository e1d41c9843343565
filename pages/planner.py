"""Will this regression's private answer be usable?"""

import streamlit as st

from dpplan.ui.budget.project import add_to_project_button
from dpplan.ui.regression.assumption import show_dependence
from dpplan.ui.regression.curves import show_curves
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.editor import edit_and_answer
from dpplan.ui.regression.false_positives import show_false_positives
from dpplan.ui.regression.pins import pin_button
from dpplan.ui.regression.results import show_spread, show_terms, show_verdict
from dpplan.ui.shared.display import caption, literal

st.title("Will the private answer be usable?")
caption(
    "A validation server adds noise to your regression and charges a privacy budget, ε. "
    "Describe your request on the left, and see what you would get before you spend it."
)
runner, result = edit_and_answer(show_verdict)
with st.container(horizontal=True, vertical_alignment="center"):
    st.markdown(f"**Total ε:** {literal(runner.plan.privacy.budget_line)}")
    st.page_link("pages/data.py", label="Use your own data", icon=":material/upload:")
    st.page_link("pages/do_file.py", label="Import a do-file", icon=":material/code:")
    st.page_link("pages/solve.py", label="Find the smallest ε or n", icon=":material/search:")
    st.page_link("pages/report.py", label="Get a report", icon=":material/description:")
    pin_button()
    add_to_project_button(RegressionDraft())
show_terms(result)
dependence, false_positives, curves = st.empty(), st.container(), st.container()
show_spread(result)
show_dependence(runner, dependence)
if runner.plan.privacy.noises_p_values:
    with false_positives:
        show_false_positives(runner)
show_curves(runner, result, curves)
