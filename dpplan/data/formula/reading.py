"""What a user typed, as a model or a filter. Here its dialect is chosen, and Stata becomes R."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.method import Family
from dpplan.data.formula.r_call import read_call
from dpplan.data.formula.r_model import read_formula
from dpplan.data.formula.stata.conditions import Translator
from dpplan.data.formula.stata.line import read_line, with_other_errors
from dpplan.data.formula.stata.model import read_estimation
from dpplan.data.formula.syntax import check_length, parse
from dpplan.data.formula.terms import Model
from dpplan.data.formula.values import column_named, names_of
from dpplan.support.errors import InputError


def read_unfinished(text: str, frame: pd.DataFrame) -> Model:
    """A model that may have no predictor yet."""
    check_length(text)
    read = read_estimation if Dialect.of_model(text) is Dialect.STATA else read_formula
    return read(text, frame)


def read_model(text: str, frame: pd.DataFrame) -> Model:
    model = read_unfinished(text, frame)
    if not model.terms and not model.endogenous:
        raise InputError("The model has no predictor. Add one after the ~.")
    if model.weight is not None and not model.weight.names():
        raise InputError(f'The weight "{model.weight.label}" names no column. Give one.')
    return model


def method_of(formula: str) -> tuple[Family, bool]:
    """The family, and whether there are instruments. Text that can't be read is taken as linear."""
    with suppress(InputError):
        check_length(formula)
        if Dialect.of_model(formula) is Dialect.STATA:
            line = read_line(formula, [])
            return line.options.family, line.instrumented is not None
        call = read_call(formula, [])
        return call.options.family, call.instruments is not None
    return "linear", False


def may_be_clustered(formula: str) -> bool:
    """Whether its errors are, as far as the text alone can tell."""
    with suppress(InputError):
        check_length(formula)
        read = read_line if Dialect.of_model(formula) is Dialect.STATA else read_call
        return read(formula, []).options.errors == "clustered"
    return True


def with_errors(formula: str, frame: pd.DataFrame, cluster: str | None) -> str:
    """The same model with errors that are clustered on a column or, given None, robust.

    Stata's xt commands take robust to mean clustered on the panel.
    """
    model = read_model(formula, frame)
    crossing = () if cluster is None else (str(column_named(frame, cluster).name),)
    if model.dialect is Dialect.STATA and re.fullmatch(r"\w*", "".join(crossing)):
        text: str | None = with_other_errors(formula, "".join(crossing))
    else:
        options = model.options.with_errors("clustered" if crossing else "robust", crossing)
        text = replace(model, options=options.tidied()).call
    if text is None:
        raise InputError(f'Stata can\'t name the column "{cluster}". Rename it in the file.')
    read_model(text, frame)
    return text


def confidence_of(formula: str) -> float | None:
    """A Stata line's level(), as a share. Text that can't be read has none."""
    with suppress(InputError):
        check_length(formula)
        if Dialect.of_model(formula) is Dialect.STATA:
            return read_line(formula, []).confidence
    return None


def _filter_and_names(text: str, frame: pd.DataFrame) -> tuple[str, list[str]]:
    check_length(text)
    if Dialect.of_filter(text, names_of(frame)) is Dialect.R:
        return text, []
    translator = Translator(frame, known_only=True)
    return translator.condition(text), translator.mentioned


def filter_in_r(text: str, frame: pd.DataFrame) -> str:
    """A filter that stands apart from the model. There a missing value meets no comparison."""
    return _filter_and_names(text, frame)[0]


def joined_filters(*filters: str, frame: pd.DataFrame) -> str:
    """One filter that keeps the rows that all of these keep."""
    parts = [text for text in filters if text.strip()]
    if len(parts) == 1:
        return parts[0]
    return " & ".join(f"({filter_in_r(text, frame)})" for text in parts)


def columns_needed(formula: str, where: str, columns: Sequence[str], unit: str = "") -> list[str]:
    """The columns that these name, in the table's order. Any of them may be empty."""
    header = pd.DataFrame(columns=list(columns), dtype=float)
    names = list(read_model(formula, header).mentioned) if formula.strip() else []
    if where.strip():
        text, mentioned = _filter_and_names(where, header)
        names += [*mentioned, *parse(text, columns).names()]
    needed = {str(column_named(header, name).name) for name in filter(None, [*names, unit])}
    return [name for name in columns if name in needed]
