"""An R formula, or a whole call, as a model of a table's columns."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from dpplan.data.formula.cells import Term
from dpplan.data.formula.r_call import RCall, read_call
from dpplan.data.formula.r_terms import NO_INTERCEPT, expand, removed
from dpplan.data.formula.syntax import Node, quote_name
from dpplan.data.formula.terms import Model, not_among
from dpplan.data.formula.values import column_named, names_of, resolve
from dpplan.support.errors import InputError


def _has_gaps(frame: pd.DataFrame, name: str) -> bool:
    column = column_named(frame, name)
    return column.dtype.kind not in "mM" and column.hasnans


def _side(node: Node, dot: Sequence[Term]) -> tuple[tuple[Term, ...], bool]:
    """Its terms, and whether it has an intercept."""
    terms = expand(node, list(dot))
    return not_among(terms, [(), NO_INTERCEPT]), NO_INTERCEPT not in terms


def _with_instruments(model: Model, call: RCall) -> Model:
    if call.instruments is None:
        return model
    if call.endogenous is not None:
        endogenous, instruments = _side(call.endogenous, ())[0], _side(call.instruments, ())[0]
    else:
        instruments, has_intercept = _side(call.instruments, model.terms)
        if has_intercept != model.options.has_constant and not model.options.absorbed:
            raise InputError(
                "The intercept is removed on only one side of the |. Write 0 + on both sides, or "
                "on neither."
            )
        endogenous = not_among(model.terms, instruments)
        model = replace(model, terms=not_among(model.terms, endogenous))
    return model.instrumented(endogenous, instruments)


def read_formula(text: str, frame: pd.DataFrame) -> Model:
    """It may have no predictor yet."""
    columns = names_of(frame)
    call = read_call(text, columns)
    outcome, right, subset, options = call.outcome, call.predictors, call.subset, call.options
    if not outcome.names():
        raise InputError(f"The outcome, {outcome.spelling}, names no column. Put one before the ~.")
    sides = [side for side in (outcome, right, call.endogenous, call.instruments) if side]
    elsewhere = [*outcome.names(), *(name for each in options.absorbed for name in each)]
    if call.endogenous and call.instruments:
        elsewhere += [*call.endogenous.names(), *call.instruments.names()]
    taken = {resolve(name, columns) for name in elsewhere}
    has_dot = any(part.spelling == "." for part in right.walk())
    others = [name for name in columns if name not in taken] if has_dot else []
    dot: list[Term] = [(Node("name", name, spelling=quote_name(name)),) for name in others]
    terms, has_intercept = _side(right, dot)
    # R leaves out incomplete rows before it removes terms.
    gaps = [
        part
        for part in dict.fromkeys(removed(right, dot))
        if part.names()
        and not any(part in term for term in ((outcome,), *terms))
        and (part.kind == "call" or _has_gaps(frame, part.value))
    ]
    filters = [f"!is.na({part.spelling})" for part in gaps]
    if subset is not None:
        filters.insert(0, f"({subset.spelling})" if filters else subset.spelling)
    model = Model(
        outcome,
        terms,
        " & ".join(filters),
        notes=tuple(
            f'As in R, rows that lack "{part.label}" are left out, though the formula removes it.'
            for part in gaps
        ),
        has_pattern=has_dot,
        options=replace(options, has_constant=has_intercept).tidied(),
    )
    parts = [part for side in sides for part in side.walk()]
    written = [part.value for part in parts if part.kind == "name" and part.spelling != "."]
    written += [*options.group_columns, *(model.weight.names() if model.weight else ())]
    named = dict.fromkeys([*(resolve(name, columns) for name in written), *others])
    model = replace(model, mentioned=(*named, *(subset.names() if subset else ())))
    return _with_instruments(model, call)
