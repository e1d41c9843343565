"""How accurate is a private mean, difference, count or quantile?"""

import streamlit as st

from dpplan.summaries.plan import StatisticPlan
from dpplan.ui.budget.statistic_editor import edit_statistic
from dpplan.ui.budget.statistic_results import show_statistic
from dpplan.ui.shared.display import caption
from dpplan.ui.shared.saved_plans import open_plan_box

st.title("How accurate is a private statistic?")
caption(
    "Choose a statistic and its privacy budget, ε, on the left. See the error that ε buys, and "
    "the ε that your target needs."
)
answer = st.container()
with st.expander("Open a saved plan"):
    open_plan_box("A statistic's plan file", StatisticPlan)
with answer:
    show_statistic(*edit_statistic())
