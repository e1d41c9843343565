"""What the table can't say: the confidential n, the budget, and the effects that matter."""

from collections.abc import Mapping

import streamlit as st

from dpplan.data.formula.design import Design
from dpplan.display.formatting import number
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.support.progress import Progress
from dpplan.ui.regression.assumption import assumption_input
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.regression.editor import focus_help
from dpplan.ui.regression.runner import table_runner, unstated_n
from dpplan.ui.regression.server import ask_for_server
from dpplan.ui.shared.display import caption, literal
from dpplan.ui.shared.file_facts import population_toggle
from dpplan.ui.shared.inputs import multiselect, number_box


def _effect_inputs(draft: RegressionDraft, fitted: Mapping[str, float]) -> None:
    caption("An empty box takes the table's own coefficient, in the outcome's units.")
    with st.container(horizontal=True):
        for term, coefficient in fitted.items():
            field, blank = draft.bind(("effects", term)), number(coefficient, 4)
            number_box(f"Effect of {literal(term)}", field, blank=blank, step=0.01, width=250)


def _fit(simulator: Simulator, plan: RegressionPlan, progress: Progress) -> dict[str, float]:
    return simulator.population(plan).coefficients_by_name


def edit_request(draft: RegressionDraft, design: Design) -> None:
    with st.container(width=480):
        ask_for_server(draft)
    whole = draft.get("data.confidential_rows")
    unstated = f"its share of {whole:,}" if whole else "as in the table"
    focus, size, budget = st.columns([2, 1, 1])
    with focus:
        multiselect(
            "Which coefficient do you care about?",
            [*design.terms, *design.derived_terms],
            draft.bind("focus"),
            placeholder="All predictors",
            select_all=False,
            help=f"{focus_help(draft.last_valid.privacy)} Controls needn't pass.",
        )
    with size:
        number_box(
            "Confidential records, n",
            draft.bind("n", name="confidential n"),
            blank=f"{unstated_n(draft.table) if whole else len(design.rows):,}, {unstated}",
            disabled=draft.is_fixed("n"),
            step=10_000,
            help="How many confidential records the regression will use, after the filter. Runs "
            "draw that many from your table, whatever its size.",
        )
    with budget:
        charge = "What the server charges. A larger ε buys less noise, and protects people less."
        number_box("Privacy budget ε", draft.bind("privacy.epsilon"), step=0.5, help=charge)
    assumption_input(draft, width=320)
    population_toggle(draft)
    with st.expander("Assume other effects than the table's", key="assumed effects"):
        _effect_inputs(draft, table_runner(draft.table).compute("fit", _fit, "Fitting"))
    if effects := draft.get("effects"):
        sizes = (f"{term} = {size:g}" for term, size in effects.items())
        caption(f"Assumed: {', '.join(sizes)}.")
