"""What a user typed, as a model or a filter. Here its dialect is chosen, and Stata becomes R."""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.r_call import read_formula
from dpplan.data.formula.stata.conditions import Translator
from dpplan.data.formula.stata.line import read_line, read_regress
from dpplan.data.formula.syntax import check_length, parse
from dpplan.data.formula.terms import Model
from dpplan.data.formula.values import column_named, names_of
from dpplan.support.errors import InputError


def read_model(text: str, frame: pd.DataFrame) -> Model:
    check_length(text)
    read = read_regress if Dialect.of_model(text) is Dialect.STATA else read_formula
    return read(text, frame)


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


def columns_needed(formula: str, where: str, columns: Sequence[str]) -> list[str]:
    """The columns that a model and a filter name, in the table's order. Either may be empty."""
    header = pd.DataFrame(columns=list(columns), dtype=float)
    names = list(read_model(formula, header).mentioned) if formula.strip() else []
    if where.strip():
        text, mentioned = _filter_and_names(where, header)
        names += [*mentioned, *parse(text, columns).names()]
    needed = {str(column_named(header, name).name) for name in names}
    return [name for name in columns if name in needed]
