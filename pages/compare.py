"""Up to four plans side by side."""

import streamlit as st

from dpplan.regression.solving.comparison import (
    DIFFERS,
    MOST_PLANS,
    comparison_chart,
    inputs_table,
    plan_letter,
    results_table,
)
from dpplan.ui.regression.editor import edit_plan
from dpplan.ui.regression.pins import (
    edit_pin,
    pin_button,
    pinned_plans,
    plan_to_pin,
    result_of_pin,
    unpin_button,
)
from dpplan.ui.regression.runner import runner_for
from dpplan.ui.shared.display import caption, show_chart, show_table
from dpplan.ui.shared.inputs import button

st.title("Compare plans")
edit_plan()
pins, current = pinned_plans(), plan_to_pin()

with st.container(horizontal=True, vertical_alignment="center"):
    pin_button()
    st.markdown(f"Pin a plan, then change the inputs on the left. You can pin up to {MOST_PLANS}.")

results = [result_of_pin(index, plan) for index, plan in enumerate(pins)]
if current not in pins:
    results.append(runner_for(current).result())
show_table(results_table(results))
with st.container(horizontal=True, vertical_alignment="center"):
    for index, plan in enumerate(pins):
        button(f"Edit {plan_letter(index)}", edit_pin, plan, type="tertiary")
        unpin_button(index, plan)
    if current in pins:
        caption(f"{plan_letter(pins.index(current))} is the plan on the left.")
    else:
        caption(f"{plan_letter(len(pins))} is the plan on the left, and is not pinned.")

inputs = inputs_table(results)
differs = inputs.pop("differs")
if differs.any():
    st.header("Inputs that differ")
    show_table(inputs[differs])
    caption(f"{DIFFERS} marks a value that is not {plan_letter(0)}'s.")
with st.expander("Inputs that they share" if len(results) > 1 else "Inputs"):
    show_table(inputs[~differs].iloc[:, :2].set_axis(["Input", "Value"], axis=1))
show_chart(comparison_chart(results), "comparison")
