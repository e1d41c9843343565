"""Short lessons for people new to differential privacy."""

import streamlit as st

from dpplan.ui.learn import workshop
from dpplan.ui.shared.display import callout, literal, show_chart
from dpplan.ui.shared.inputs import button
from dpplan.workshop.course import LESSONS
from dpplan.workspace.address import query_for

inputs = st.sidebar.container()
# Drawn first: it is the way out of a damaged link.
with st.sidebar:
    button("Reset", workshop.go_to_lesson, 1, icon=":material/restart_alt:")

place = workshop.current_place()
lesson = place.lesson
with inputs:
    workshop.lesson_picker(place)
    for dial in lesson.dials:
        workshop.dial_slider(place, dial)

st.title(f"Lesson {place.number}: {lesson.title}", anchor=False)
words, picture = st.columns([2, 3], gap="medium")
with words:
    st.markdown(literal(lesson.setup))
    workshop.guess_picker(place)
    if place.guess is not None:
        best = lesson.best_guess(workshop.finding_for(lesson, lesson.asked))
        if place.guess == best:
            callout("Right.", f"{best}.", "good")
        else:
            callout("Not quite.", f"The answer is {best.lower()}.", "caution")

finding = workshop.finding_for(lesson, place.settings, place.draws)
with picture:
    callout("", finding.headline)
    show_chart(finding.chart, key="experiment")
with picture, st.container(horizontal=True):
    if lesson.redraws:
        button("Draw again", workshop.draw_again, type="primary", key="repeatable draw")
    link = f"./?{query_for(lesson.plan(place.settings))}"
    st.link_button("Open in the planner", link, icon=":material/open_in_new:")
    if place.number < len(LESSONS):
        button("Next lesson", workshop.go_to_lesson, place.number + 1)
with words:
    if place.guess is not None or place.settings != lesson.start:
        st.markdown(f"**Why.** {literal(finding.explanation)}")
    else:
        st.caption("Make your prediction to see the answer, and why. Then try the slider.")
