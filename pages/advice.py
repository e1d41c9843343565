"""Remedies for a plan that fails or overspends, ranked by what they gain."""

import streamlit as st

from dpplan.display.formatting import number
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.solving.advice import Suggestion, advise
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.editor import edit_plan
from dpplan.ui.shared.display import callout, caption, literal
from dpplan.ui.shared.inputs import button

GROUPS = {"analyst": "What you can change", "operator": "What the server's operator must change"}


def apply(wanted: RegressionPlan, keeps_total: bool, words: str) -> None:
    draft = RegressionDraft()
    draft.replace(advice.changes_to(wanted, draft.last_valid, keeps_total), words)


def can_be_had(plan: RegressionPlan) -> bool:
    return not plan.overrun_at(plan.privacy.total_epsilon)


def show(rank: int, suggestion: Suggestion) -> None:
    remedy, standing = suggestion.remedy, suggestion.standing
    with st.container(border=True, key=f"remedy-{rank}", gap="xsmall"):
        st.markdown(f"**{literal(f'{rank}. {remedy.title}')}**: {literal(suggestion.gain)}")
        st.markdown(literal(standing.describe()))
        caption(remedy.how)
        if suggestion.formula:
            st.code(suggestion.formula, language=None, wrap_lines=True)
        if remedy.caution:
            st.markdown(f":material/warning: {literal(remedy.caution)}")
        with st.container(horizontal=True):
            words, key = f"Applied: {remedy.title}.", f"apply {remedy.title}"
            button("Apply", apply, standing.plan, True, words, key=key, type="primary")
            cheapest = standing.cheapest
            if cheapest is not None and cheapest != standing.plan and can_be_had(cheapest):
                label = f"Apply at a total ε of {number(standing.needed_epsilon)}"
                button(label, apply, cheapest, False, words, key=f"{key}, cheapest")


st.title("What should I change?")
runner = edit_plan()
verdict = runner.result().verdict
callout(f"{verdict.label}.", verdict.headline, verdict.tone)
place = st.empty()  # emptied first, so that an earlier plan's remedies can't be applied
with place:
    advice = runner.compute("advice", advise, "Simulating each remedy")
with place.container():
    current = advice.current
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(literal(advice.sentence))
        should_move = advice.overspends or not current.verdict.passes
        if current.cheapest is not None and should_move and can_be_had(current.cheapest):
            total = number(current.needed_epsilon)
            words = f"The total ε was set to {total}."
            button(f"Set the total ε to {total}", apply, current.cheapest, False, words, key="ε")
    for note in verdict.notes:
        caption(note)
    for column, (actor, heading) in zip(st.columns(2), GROUPS.items(), strict=True):
        with column:
            st.subheader(heading)
            ranked = enumerate(advice.suggestions, start=1)
            own = [(rank, each) for rank, each in ranked if each.remedy.actor == actor]
            for rank, suggestion in own:
                show(rank, suggestion)
            if actor == "operator" and verdict.status:
                st.markdown(literal(verdict.status))
            elif actor == "operator" and runner.plan.server and not own:
                caption("No change was tried to what this server fixes.")
            elif not own:
                caption("None of the changes tried gains anything.")
    caption(
        "Remedies that mend the model's own intervals come first. The others are ranked by the "
        "least total ε at which they pass, then by ESS."
    )
    if advice.no_gain:
        caption(f"Tried, with no gain: {'; '.join(advice.no_gain)}.")
    if not runner.plan.focus:
        caption("Choose the terms you care about, on the left, to also try dropping controls.")
    if advice.fallbacks:
        st.subheader(advice.fallbacks_heading)
    for fallback in advice.fallbacks:
        st.markdown(literal(fallback.sentence))
        wanted = fallback.standing.cheapest or fallback.standing.plan
        name, total = wanted.privacy.long_label, number(wanted.privacy.total_epsilon)
        words = f"The plan is now for {name}, at a total ε of {total}."
        button(f"Plan for {name}", apply, wanted, False, words)
