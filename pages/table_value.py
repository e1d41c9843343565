import streamlit as st

from dpplan.stewardship.peak_memory import run_in_room
from dpplan.support.errors import InputError
from dpplan.ui.shared.display import caption, refuse
from dpplan.ui.shared.work import compute
from dpplan.ui.stewards import table_value_inputs as inputs
from dpplan.ui.stewards.files import download_plan
from dpplan.ui.stewards.table_value_results import (
    show_headline,
    show_preferences,
    show_suppression,
    show_valuation,
)
from dpplan.ui.stewards.typed_tables import table_editor

st.title("Value of tables")

with st.sidebar:
    draft = inputs.choose_task()
    splitting = draft.get("kind") == "valuation"
    (inputs.budget_inputs if splitting else inputs.suppression_inputs)(draft)
    cells_file = inputs.cells_input(draft, splitting)
    valued = splitting or draft.get("cost") == "valuation"
    views_file = inputs.preference_inputs(draft) if valued else None

cells, views = cells_file.table(), views_file.table() if views_file else None
preferences = inputs.chosen_preferences(draft, views_file) if valued else None
top = st.container()
try:
    if preferences and draft.get("tables"):
        table_editor(draft, preferences)
    plan = draft.plan()
    with top:
        result = compute(
            (plan, cells_file.key, views_file and views_file.key),
            lambda progress: run_in_room(plan, progress, data=cells, views=views),
            "Valuing the tables" if splitting else "Searching for the best safe pattern",
        )
except InputError as error:  # the coefficients still show, since they may explain it
    with top:
        refuse(error)
        if splitting and cells is not None:
            caption('To protect this file\'s sensitive cells, pick "Choose cells to hide" at left.')
else:
    preferences = result.preferences
    with top:
        show_headline(result)
        if cells is None and not draft.get("tables"):
            caption(inputs.describe_example(draft))
    (show_valuation if splitting else show_suppression)(result)
    with st.sidebar:
        download_plan(plan)

for file in filter(None, (cells_file, views_file)):
    file.show_notes()
if preferences:
    show_preferences(preferences)
