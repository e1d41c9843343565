"""The formulas for the mean and the variance, read against the areas' columns."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from dpplan.data.formula.cells import Term
from dpplan.data.formula.columns import evaluate_column
from dpplan.data.formula.design import build_design
from dpplan.data.formula.reading import read_model, read_unfinished
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.values import column_named
from dpplan.display.formatting import counted
from dpplan.stewardship.columns import EMPTY, Columns
from dpplan.support.errors import InputError
from dpplan.support.types import Floats

MAX_TERMS = 100
_STAND_IN = "stand_in_outcome"


def _covariates(columns: pd.DataFrame, right: str) -> tuple[Floats, tuple[str, ...]]:
    # A regression refuses an outcome that is constant or fitted exactly. Here that is fine.
    noise = np.random.default_rng(0).random(len(columns))
    design = build_design(columns.assign(**{_STAND_IN: noise}), f"{_STAND_IN} ~ {right}")
    if design.incomplete_rows:
        raise InputError(f"It is undefined for {counted(design.incomplete_rows, 'area')}.")
    if design.dropped:
        raise InputError(design.notes[0])
    if len(design.terms) > MAX_TERMS:
        raise InputError(f"It has {len(design.terms):,} terms. Use at most {MAX_TERMS}.")
    return design.rows[:, :-1], design.terms


def _parsed(frame: pd.DataFrame, formula: str) -> tuple[Node, tuple[Term, ...]]:
    read = read_unfinished if formula.partition("~")[2].strip() == "1" else read_model
    if not (model := read(formula, frame)).is_plain:
        raise InputError(
            "It takes only an outcome and covariates, and always has an intercept. Remove any 0, "
            "- 1 or | part."
        )
    return model.outcome, model.terms


def _columns_in(frame: pd.DataFrame, nodes: Iterable[Node]) -> set[str]:
    return {str(column_named(frame, name).name) for node in nodes for name in node.names()}


def read_area_formula(
    frame: pd.DataFrame, formula: str, which: str, reference: str | None = None
) -> tuple[Floats, Floats, tuple[str, ...]]:
    """The outcome, the covariates and their names. `reference` is what judges the fit."""
    _, tilde, right = formula.partition("~")
    try:
        if not tilde:
            raise InputError("Write it as outcome ~ covariates, or outcome ~ 1 for none.")
        left, terms = _parsed(frame, formula)
        if which == "variance" and left.calls("log", "log2", "log10", "sqrt"):
            raise InputError("Put the variance itself on the left: the model takes its log.")
        if reference and left.kind != "name":
            raise InputError("Put the count itself on the left: the reference is on that scale.")
        outcomes, used = _columns_in(frame, [left]), _columns_in(frame, sum(terms, ()))
        if both := sorted(used & outcomes):
            raise InputError(f'"{both[0]}" is on both sides. Remove it from the right.')
        if reference in used | outcomes:
            raise InputError(
                f'Leave out "{reference}": the estimates are judged against it, and would give it '
                "away."
            )
        columns = Columns(frame, "the areas", len(frame))
        for name in sorted(used):
            columns.refuse_rows(frame[name].isna(), name, EMPTY, "Fill it in, or drop the area.")
        frame = frame.assign(**{name: columns.numbers(name, signed=True) for name in outcomes})
        outcome = evaluate_column(frame, left.spelling).to_numpy(dtype=float)
        if undefined := int((~np.isfinite(outcome)).sum()):
            raise InputError(f"Its left side is undefined for {counted(undefined, 'area')}.")
        if not terms:
            return outcome, np.ones((len(frame), 1)), ("Intercept",)
        return outcome, *_covariates(frame[sorted(used)], right)
    except InputError as error:
        raise InputError(f'In the {which} formula, "{formula[:200]}": {error}') from None


def formula_without(frame: pd.DataFrame, formula: str, names: set[str]) -> tuple[str, list[str]]:
    """The formula less the terms that use any of those columns, and those terms."""
    left, terms = _parsed(frame, formula)
    kept: list[str] = []
    dropped: list[str] = []
    for term in terms:
        spelt = ":".join(node.spelling for node in term)
        (dropped if _columns_in(frame, term) & names else kept).append(spelt)
    return f"{left.spelling} ~ {' + '.join(kept) or 1}", dropped


def outcome_columns(frame: pd.DataFrame, formula: str) -> set[str]:
    return _columns_in(frame, [_parsed(frame, formula)[0]])
