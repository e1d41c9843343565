"""The false-positive rate of a MOS server's own standard errors."""

import streamlit as st

from dpplan.regression.false_positives import (
    false_positive_rates,
    false_positive_sentence,
    false_positive_table,
)
from dpplan.ui.display import literal, show_table
from dpplan.ui.regression import Runner


def show_false_positives(runner: Runner) -> None:
    st.header("False positives")
    rates = runner.compute("false positives", false_positive_rates)
    st.markdown(literal(false_positive_sentence(rates, runner.plan.privacy.confidence)))
    show_table(false_positive_table(rates))
