"""What the visitor assumes of their file, and how the verdict depends on it."""

from typing import Any

import streamlit as st

from dpplan.regression.solving.assumption import dependence
from dpplan.server.jobs import Priority
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.runner import Runner
from dpplan.ui.shared.display import caption, literal, show_table
from dpplan.ui.shared.inputs import number_box


def assumption_input(draft: RegressionDraft, **options: Any) -> None:
    privacy = draft.last_valid.privacy
    with st.container():  # a place of its own, so that no box moves when it comes or goes
        if privacy.assumption is not None:
            key = privacy.assumption.key
            options["disabled"] = draft.is_fixed(("privacy", key))
            field = draft.bind(("privacy", key), getattr(privacy, key))
            about = type(privacy).model_fields[key].description
            number_box(privacy.title_of(key), field, scale=100, step=10, help=about, **options)


def show_dependence(runner: Runner, place: st.delta_generator.DeltaGenerator) -> None:
    """Call this after the verdict is drawn. `place` is an empty slot, and fills in later."""
    if runner.plan.privacy.assumption is None:
        return
    with place:
        found = runner.compute("dependence", dependence, "Trying other assumptions", Priority.CURVE)
    if found is not None:
        with place.container():
            st.header(found.heading)
            st.markdown(literal(found.sentence))
            show_table(found.table())
            caption(found.caption)
