"""The pickers that go beyond ordinary least squares, and the privacy unit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import streamlit as st

from dpplan.data.formula.fit_options import MOST_ABSORBED, Crossing
from dpplan.data.formula.picks import ModelPicks
from dpplan.data.formula.syntax import quote_name
from dpplan.data.formula.values import resolve
from dpplan.data.tables.profile import ColumnProfile
from dpplan.ui.regression.draft import RegressionDraft
from dpplan.ui.shared.draft import Field
from dpplan.ui.shared.inputs import multiselect, number_box, select, toggle

# From a pick's name and the value to show, to the input that edits it.
Pick = Callable[[str, Any], Field]

_FAMILIES = {"linear": "Linear", "logit": "Logit", "probit": "Probit", "poisson": "Poisson"}


def _words(crossing: Crossing) -> str:
    return " × ".join(crossing)


def _fit_pickers(picks: ModelPicks, pick: Pick, profiles: list[ColumnProfile]) -> None:
    options, waits = picks.options, picks.outcome is None
    groups = [(each.name,) for each in profiles]
    errors = {("classical", ()): "Classical", ("robust", ()): "Robust"} | {
        ("clustered", each): f"Clustered by {_words(each)}"
        for each in (*groups, options.cluster)
        if each
    }
    weights = {quote_name(each.name): each.name for each in profiles if each.kind == "number"}
    weights |= {each: weights.get(each, each) for each in [options.weights] if each}
    weighting = pick("weights", options.weights or None)
    first, second, third = st.columns(3)
    with first:
        select(
            "Kind of model",
            _FAMILIES,
            pick("family", options.family),
            disabled=waits or bool(options.absorbed or picks.endogenous),
            help="Logit and probit take a 0/1 outcome, and Poisson a count. A model with absorbed "
            "effects or instruments is linear.",
        )
    with second:
        stated = pick("errors", (options.errors, options.cluster))
        select("Standard errors", errors, stated, disabled=waits)
    with third:
        select(
            "Weights",
            weights,
            replace(weighting, edit=lambda column: weighting.edit(column or "")),
            blank="No weights",
            disabled=waits,
            help="For sampling weights, choose robust or clustered errors too.",
        )


def _linear_pickers(picks: ModelPicks, pick: Pick, profiles: list[ColumnProfile]) -> None:
    names = {quote_name(each.name): each.name for each in profiles if each.kind != "unusable"}
    is_off = picks.outcome is None or picks.options.family != "linear"
    shared: dict[str, Any] = {"placeholder": "None", "select_all": False}
    terms = shared | {"format_func": lambda term: names.get(term, term)}
    first, second, third = st.columns(3)
    with first:
        multiselect(
            "Absorbed effects",
            [(each.name,) for each in profiles],
            pick("absorbed", picks.options.absorbed),
            format_func=_words,
            max_selections=MOST_ABSORBED,
            disabled=is_off,
            help="Fixed effects for up to two columns, such as the person and the year, in a "
            "linear model. They may have thousands of levels, and are not reported.",
            **shared,
        )
    with second:
        multiselect(
            "Endogenous predictors",
            picks.predictors,
            pick("endogenous", picks.endogenous),
            disabled=is_off,
            help="The model is then fitted by two-stage least squares, and needs at least one "
            "instrument for each.",
            **terms,
        )
    with third:
        multiselect(
            "Instruments",
            [name for name in names if name not in (picks.outcome, *picks.predictors)],
            pick("instruments", picks.instruments),
            disabled=not picks.endogenous,
            **terms,
        )


def _unit_inputs(draft: RegressionDraft, profiles: list[ColumnProfile]) -> None:
    names, unit = [each.name for each in profiles], draft.bind("data.unit")
    if unit.shown not in (None, "row"):
        unit = replace(unit, shown=resolve(unit.shown, names))
    columns = [name for name in (*names, unit.shown) if name not in (None, "row")]
    units = {"row": "Each row"} | {name: f"All rows with one {name}" for name in columns}
    first, second, third = st.columns(3)
    with first:
        select(
            "Privacy unit",
            units,
            unit,
            blank="Each row, or each small cluster",
            help="What the guarantee protects. In a panel, choose the column that identifies a "
            "person, so that all of their rows are protected together.",
        )
    with second:
        if draft.last_valid.privacy.caps_units:
            number_box(
                "Most rows that a unit counts for",
                draft.bind("data.unit_rows"),
                blank="As in the file",
                step=1,
                help="A unit with more rows counts for only this many. A lower number needs less "
                "noise, and uses less of the data.",
            )
    with third:
        number_box(
            "Clusters in the confidential data",
            draft.bind("data.clusters"),
            blank="Chosen by their size",
            step=1,
            help="More data means more small clusters, such as households, or larger big ones, "
            "such as states. Give a number if it is fixed.",
        )


def model_options(
    draft: RegressionDraft, picks: ModelPicks | None, pick: Pick, profiles: list[ColumnProfile]
) -> None:
    """None is a model that the pickers can't spell, so only its privacy unit is offered."""
    title = "Kind of model, errors, weights, fixed effects, instruments and privacy unit"
    with st.expander(title, key="model options"):
        if picks is not None:
            _fit_pickers(picks, pick, profiles)
            _linear_pickers(picks, pick, profiles)
            intercept = pick("has_constant", not picks.options.has_constant)
            toggle(
                "No intercept",
                replace(intercept, edit=lambda is_on: intercept.edit(not is_on)),
                disabled=picks.outcome is None or bool(picks.options.absorbed),
            )
        _unit_inputs(draft, profiles)
