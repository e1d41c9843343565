"""On a busy server, something to read while a plan waits for its verdict."""

from collections.abc import Callable

import streamlit as st

from dpplan.regression.views.first_look import FEW_RUNS, first_look, has_many_runs
from dpplan.ui.regression.runner import Runner
from dpplan.ui.shared.display import callout


def first_look_in(
    place: st.delta_generator.DeltaGenerator, runner: Runner
) -> Callable[[], None] | None:
    """What shows it, unless the plan has few runs already."""

    def show() -> None:
        with place:
            said = first_look(runner.with_few_runs().result())
            label = f"A first look, from {FEW_RUNS} runs."
            callout(label, f"{said} The server is busy, and the verdict follows.")

    return show if has_many_runs(runner.plan) else None
