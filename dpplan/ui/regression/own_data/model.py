"""Stating the model: by pickers, as a formula, or as a Stata line."""

from dataclasses import replace
from typing import Any, NoReturn

import pandas as pd
import streamlit as st

from dpplan.data.formula.design import Design
from dpplan.data.formula.picks import BeyondPickers, ModelPicks
from dpplan.data.formula.reading import joined_filters
from dpplan.data.formula.syntax import quote_name
from dpplan.data.tables.profile import ColumnProfile
from dpplan.support.errors import InputError
from dpplan.ui.regression.draft import RegressionDraft, design_of
from dpplan.ui.regression.editor import show_what_is_set_aside
from dpplan.ui.regression.own_data.model_options import model_options
from dpplan.ui.shared.display import callout, caption, literal, refuse
from dpplan.ui.shared.draft import Field
from dpplan.ui.shared.inputs import button, multiselect, select, text_box, toggle

_FORMULA_HELP = (
    "R's habits work: `log(wage) ~ age + I(age^2) + factor(year) + sex * union`, with backticks "
    "round a name that has spaces. So does a pasted Stata line: "
    "`reg y x i.region c.age##c.age if age>=25`. So do `feols()`, `glm()`, `reghdfe`, "
    "`ivregress` and `logit`, with `xtset` on a line before and `lincom`, `test` or `margins` on "
    "lines after."
)


def _stated(draft: RegressionDraft) -> dict[str, Any]:
    """The [data] section as the boxes show it."""
    return {**draft.table, **draft.typed_model}


def _pickers(
    draft: RegressionDraft,
    frame: pd.DataFrame,
    picks: ModelPicks | None,
    profiles: list[ColumnProfile],
) -> None:
    """Each edit rewrites the formula. None is a model that they can't spell, and isn't touched."""
    shown = picks or ModelPicks()
    names = {quote_name(each.name): each.name for each in profiles if each.kind != "unusable"}
    numeric = {quote_name(each.name) for each in profiles if each.kind == "number"}

    def pick(name: str, chosen: Any) -> Field:
        def edit(value: Any) -> None:
            data = _stated(draft)
            try:
                now = ModelPicks.of(frame, data["formula"])
            except InputError:  # the text changed in the same run, to what the pickers can't hold
                return
            where = joined_filters(data["where"], now.where, frame=frame)
            draft.state_model(formula=now.picking(name, value).formula, where=where)
            if now.confidence is not None:
                draft.change({"privacy.confidence": now.confidence})

        return Field(f"pick {name}", chosen, edit)

    def field(name: str) -> Field:
        return pick(name, getattr(shown, name))

    def name_of(term: str) -> str:
        return names.get(term, term)

    waits = shown.outcome is None
    options: dict[str, Any] = {"format_func": name_of, "select_all": False, "disabled": waits}
    left, right = st.columns([1, 2])
    with left:
        outcomes = {term: name_of(term) for term in (*names, shown.outcome) if term}
        select("Outcome", outcomes, field("outcome"), disabled=picks is None)
        toggle("Take its log", field("takes_log"), disabled=waits)
    with right:
        others = [name for name in names if name != shown.outcome]
        multiselect("Predictors", others, field("predictors"), **options)
        multiselect(
            "Numbers that are really categories",
            [term for term in (*shown.predictors, *shown.instruments) if term in numeric],
            field("categories"),
            placeholder="None",
            help="A code such as a region's number gets one dummy for each value, as with "
            "`factor()`.",
            **options,
        )
    model_options(draft, picks, pick, profiles)


def _reference_inputs(draft: RegressionDraft, design: Design) -> None:
    with st.container(horizontal=True):
        for name, levels in design.levels.items():
            # The level in force comes first. The plan may give it by its label's number.
            field = replace(draft.bind(("data", "references", name)), shown=levels[0])
            is_fixed = name in design.fixed_references
            label = f"Reference level of {literal(name)}"
            select(label, levels, field, width=260, disabled=is_fixed)


def _refuse_model(draft: RegressionDraft, error: InputError) -> NoReturn:
    refuse(error)
    if draft.get("data.references") and not draft.typed_model:
        changes, words = {"data.references": None}, "The reference levels were reset."
        button("Use the default reference levels", draft.replace, changes, words)
    st.stop()


def edit_model(draft: RegressionDraft, frame: pd.DataFrame, found: list[ColumnProfile]) -> Design:
    """The model's design. Until there is one, the page says what is needed and stops."""

    def text_of(key: str) -> Field:
        return Field(f"model {key}", data[key], lambda text: draft.state_model(**{key: text}))

    data, picks, why_off = _stated(draft), None, ""
    try:
        picks = ModelPicks.of(frame, data["formula"])
    except InputError as error:  # of a model that can't be read, its design says what is wrong
        why_off = str(error) if isinstance(error, BeyondPickers) else ""
    _pickers(draft, frame, picks, found)
    wide, narrow = st.columns([2, 1])
    with wide:
        text_box(
            "Or write a formula, or paste a Stata line",
            text_of("formula"),
            lines=True,
            placeholder="log(wage) ~ education + age + I(age^2) + region",
            help=_FORMULA_HELP,
        )
    with narrow:
        text_box(
            "Keep only rows where",
            text_of("where"),
            placeholder="age >= 25 & age <= 54",
            help='Join conditions with `&` and `|`, and put text in quotes: `region == "south"`. '
            "A row with a missing value meets no comparison here.",
        )
    if picks is not None and not picks.predictors:
        callout("", "Choose an outcome and at least one predictor.")
        st.stop()
    with st.container():
        try:
            with st.spinner("Building the model…"):
                design = design_of(data | ({"references": {}} if draft.typed_model else {}))
        except InputError as error:
            _refuse_model(draft, error)
    show_what_is_set_aside()
    if why_off:
        caption(why_off)
    _reference_inputs(draft, design)
    caption(f"{design.rows_line} {design.outcome_line}")
    return design
