"""A plain model to open a table with, until the applicant states their own."""

import re
from collections.abc import Container
from contextlib import suppress

import pandas as pd

from dpplan.data.formula.design import build_design
from dpplan.data.formula.syntax import quote_name
from dpplan.data.tables.profile import ColumnProfile, profile
from dpplan.population.units import may_name_a_unit
from dpplan.support.errors import InputError

_USUAL_OUTCOME = re.compile(r"wage|earn|income|salary", re.IGNORECASE)
_WEIGHT = re.compile(r"weight|wgt|wt$", re.IGNORECASE)
_MOST_PREDICTORS, _MOST_LEVELS, _MOST_TRIED = 3, 6, 20
_MOST_MISSING = 0.2
_ROWS_EXAMINED = 20_000


def _is_measured(column: ColumnProfile, rows: int) -> bool:
    is_bookkeeping = may_name_a_unit(column.name) or _WEIGHT.search(column.name)
    return not (is_bookkeeping or column.doubt) and column.missing <= _MOST_MISSING * rows


def first_model(table: pd.DataFrame, limited: Container[str] = ()) -> tuple[str, str]:
    """Its outcome and its formula. Each is empty if the table has no columns for it.

    Columns whose limits the operator has set, the `limited` ones, are likely to matter.
    """
    rows = table.iloc[:: max(len(table) // _ROWS_EXAMINED, 1)]
    columns = [each for each in profile(rows) if _is_measured(each, len(rows))]
    values = {each.name: rows[each.name].nunique() for each in columns if each.kind != "unusable"}
    numbers = [each.name for each in columns if each.kind == "number"]
    if not numbers:
        return "", ""
    measures = [name for name in numbers if values[name] > _MOST_LEVELS] or numbers
    outcome = max(measures, key=lambda n: (bool(_USUAL_OUTCOME.search(n)), n in limited, values[n]))
    others = [
        name
        for name, count in values.items()
        if not (name == outcome or _USUAL_OUTCOME.search(name))
        and count > 1
        and (name in numbers or count <= _MOST_LEVELS)
    ]
    formula, predictors = "", list[str]()
    for name in map(quote_name, others[:_MOST_TRIED]):
        wider = f"{quote_name(outcome)} ~ {' + '.join([*predictors, name])}"
        with suppress(InputError):
            build_design(rows, wider)
            formula, predictors = wider, [*predictors, name]
        if len(predictors) == _MOST_PREDICTORS:
            break
    return outcome, formula
