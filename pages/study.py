"""The published benchmarks beside our own figures, one table or figure at a time."""

import streamlit as st

from dpplan.study.catalogue import SOURCES, exhibits_of
from dpplan.ui.learn.study import choose_study, follows_another_study, result_of
from dpplan.ui.learn.study_views import follow_click, show_cells, show_exhibit
from dpplan.ui.shared.display import caption, download, download_csv, literal

plan = choose_study()
if plan.builtin:
    st.title(literal(exhibits_of(plan)[0].title), anchor=False)
    caption(f"Our figures are simulated afresh, after {SOURCES[plan.builtin]}.")
else:
    st.title(literal(plan.title or "Your study"), anchor=False)

waiting, cleared = st.container(), st.empty() if follows_another_study(plan) else None
with waiting:
    result = result_of(plan)
(shown,) = result.exhibits
with (cleared or st).container(key=f"exhibit-{shown.exhibit.name}"):
    show_exhibit(shown)
    show_cells(shown)
    for warning in result.warnings:
        caption(warning)
    with st.container(horizontal=True):
        name = shown.exhibit.name if plan.builtin else "study"
        if shown.comparisons:
            download_csv("Published and ours (CSV)", f"{name}-published.csv", result.comparisons)
        download_csv("Every figure (CSV)", f"{name}-figures.csv", result.summary)
        download("This study's file", f"{name}.toml", plan.to_toml)
    st.caption(
        f"`dpplan study {plan.builtin or 'study.toml'} -o results` runs the whole study and writes "
        "a report. That command, or Python, also tests a mechanism of your own."
    )
follow_click()
