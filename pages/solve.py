"""The smallest ε, n or effect that works, and the map of where the plan passes."""

import streamlit as st

from dpplan.regression.solving.pass_map import pass_map
from dpplan.regression.solving.solver import solve
from dpplan.server.jobs import Priority
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.editor import edit_plan
from dpplan.ui.regression.question import ask_question
from dpplan.ui.regression.runner import runner_for
from dpplan.ui.regression.server import allows
from dpplan.ui.shared.display import callout, caption, literal, show_chart
from dpplan.ui.shared.pages import go_to_plan

st.title("How much ε, how many rows, how small an effect?")
draft = RegressionDraft()
runner = edit_plan()
unasked = runner_for(runner.plan.with_changes({"solve": None}))
result = unasked.result()
behind = result.setting.model.rests_on[result.terms.index(result.verdict.term)]
ask_question(draft, list(result.terms), behind[0])

answer, overview = st.empty(), st.empty()
with answer:
    solution = runner.compute("solve", solve, "Solving")
with answer.container():
    if solution.plan is None:
        callout("Unreachable.", solution.sentence, "bad")
    else:
        callout("", solution.sentence, "caution" if solution.cautions else "good")
    for line in solution.details:
        st.markdown(literal(line))
    if solution.plan is None or runner.plan.overrun_at(solution.total_epsilon or 0):
        st.page_link("pages/advice.py", label="See what to change", icon=":material/build:")
    elif not allows(runner.plan, solution.changes):
        caption("This server's size is fixed, so that n can't go in the plan.")
    # No callback: after a pending edit, the answer to use is the one that this run has found.
    elif st.button("Use this in the planner", type="primary"):
        focus = f" {solution.terms[0]} is the only term in focus." * solution.sets_focus
        draft.replace(solution.changes, f"The solved value replaced yours.{focus}")
        go_to_plan(runner.plan)
    show_chart(solution.chart(), "solution")

with overview:
    found = unasked.compute("map", pass_map, "Drawing the map of n and ε", Priority.CURVE)
with overview.container():
    show_chart(found.chart(), "map")
    widen = " Limits that you haven't set widen as n grows." * runner.plan.privacy.uses_limits
    is_sample = result.setting.file.is_sample
    caption(
        "Each tile is the verdict at that n and ε, with the other inputs as they are."
        + widen * is_sample
    )
