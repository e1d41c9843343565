"""The false-positive rate of a server that adds noise to its p-values."""

import streamlit as st

from dpplan.regression.solving.false_positives import (
    false_positive_rates,
    false_positive_sentence,
    false_positive_table,
)
from dpplan.ui.regression.runner import Runner
from dpplan.ui.shared.display import literal, show_table


def show_false_positives(runner: Runner) -> None:
    st.header("False positives")
    rates = runner.compute("false positives", false_positive_rates)
    st.markdown(literal(false_positive_sentence(rates, runner.plan.privacy)))
    show_table(false_positive_table(rates))
