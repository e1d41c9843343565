"""Does everything in a paper fit in one budget?"""

import streamlit as st

from dpplan.project import editing
from dpplan.project.workbench import Workbench
from dpplan.ui.budget.project import change_project, example_for, project_draft, work_on
from dpplan.ui.budget.project_editor import add_buttons, edit_budget
from dpplan.ui.budget.project_items import edit_items, edit_key_coefficient
from dpplan.ui.budget.project_rehearsal import offer_rehearsal, show_ledger
from dpplan.ui.budget.project_results import (
    offer_exports,
    offer_files,
    offer_smallest_total,
    show_project,
)
from dpplan.ui.shared.display import caption, refuse
from dpplan.ui.shared.inputs import button

st.title("Does the whole project fit in one budget?")
caption(
    "Every regression and statistic in a paper comes out of one privacy budget, ε. Add them here, "
    "split the budget, and rehearse the release."
)
draft = project_draft()
project = draft.last_valid
with st.sidebar:
    edit_budget(draft)
    offer_files(project)
with st.container():
    if draft.slot.conflict is not None:
        refuse(f"{draft.slot.conflict} Until then, this page uses the last budget that was valid.")
actions = st.container(horizontal=True)
# The editors are drawn first, so that an item that can't be run can still be removed.
answer, items, rehearsal, ledger = (st.container() for _ in range(4))
with actions:
    add_buttons()
with items:
    key_coefficient = edit_items(project)
with ledger:
    show_ledger(project)

with answer:
    if project.all_items:
        result = work_on(project, "assess", Workbench.assess, "Splitting the budget")
        exports = show_project(result)
        with exports:
            offer_exports(result)
        with key_coefficient:
            edit_key_coefficient(result)
        with actions:
            offer_smallest_total(result)
        with rehearsal:
            offer_rehearsal(result)
    else:
        example_items = example_for(project)
        with actions:
            button("Start from this example", change_project, editing.add, example_items)
        caption("Your project is empty, so this is an example. Add your own items to replace it.")
        example = editing.add(project, example_items)
        show_project(work_on(example, "assess", Workbench.assess, "Splitting the budget"))
