"""A Stata estimation command, with the lines round it, as a model of a table's columns."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dpplan.data.formula.coding import is_binary
from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.fit_options import Crossing, FitOptions
from dpplan.data.formula.stata.conditions import Translator
from dpplan.data.formula.stata.follow_up_lines import FollowUpReader
from dpplan.data.formula.stata.line import StataLine, read_line
from dpplan.data.formula.stata.names import columns_meant
from dpplan.data.formula.stata.translation import TermTranslator
from dpplan.data.formula.stata.varlist import Varlist
from dpplan.data.formula.syntax import Node, parse, quote_name
from dpplan.data.formula.terms import Model, distinct
from dpplan.data.formula.values import Labels, as_numbers, names_of, read_column
from dpplan.support.errors import InputError


def _with_columns(options: FitOptions, columns: list[str], weights: Translator) -> FitOptions:
    """With the table's own names, and the weights in R."""

    def in_full(crossing: Crossing) -> Crossing:
        return tuple(dict.fromkeys(columns_meant(name, columns)[0] for name in crossing))

    return replace(
        options,
        cluster=in_full(options.cluster),
        absorbed=tuple(map(in_full, options.absorbed)),
        weights=weights.number(options.weights) if options.weights else "",
    ).tidied()


def _outcome(node: Node, line: StataLine, frame: pd.DataFrame) -> tuple[Node, list[str]]:
    """logit and probit take any number but 0 as a success. glm doesn't."""
    if line.command.family not in ("logit", "probit") or node.calls("as.integer", "factor"):
        return node, []
    (name,) = node.names()
    value = read_column(frame, name)
    if isinstance(value, Labels) and value.numbers is None:
        return node, []
    numbers = as_numbers(value, name)
    if is_binary(numbers[~np.isnan(numbers)]):
        return node, []
    note = f'As in Stata, the outcome is 1 wherever "{name}" is not 0.'
    return parse(f"I({quote_name(name)} != 0)"), [note]


def read_estimation(text: str, frame: pd.DataFrame) -> Model:
    columns = names_of(frame)
    line, varlist = read_line(text, columns), Varlist(columns)
    texts = [line.variables, *(line.instrumented or ("", ""))]
    lists = [varlist.read(each) for each in texts]
    products, translator = [each for part in lists for each in part], TermTranslator(frame, varlist)
    # o.x has no coefficient, but its missing rows are left out all the same.
    omitted = [term[0].column for term in products if term[0].role == "omitted"]
    terms, endogenous, instruments = (
        [translator.term(term) for term in part if term[0].role != "omitted"] for part in lists
    )
    if not terms or len(terms) + len(endogenous) < 2:
        raise InputError("Name an outcome and at least one predictor, as in reg wage age.")
    if len(products[0]) > 1 or products[0][0].role == "omitted":
        raise InputError("Start with the outcome, as a plain column's name, as in reg wage age.")
    outcome, outcome_notes = _outcome(terms[0][0], line, frame)
    weights = Translator(frame, known_only=False)
    options = _with_columns(line.options, columns, weights)
    listed = [*(part.column for term in products for part in term), *options.group_columns]
    conditions = [f"({line.condition})" if omitted else line.condition] * bool(line.condition)
    condition = " & ".join([*conditions, *(f"!missing({quote_name(name)})" for name in omitted)])
    exact, known = (
        Translator(frame, known_only=known_only, complete=listed) for known_only in (False, True)
    )
    where, where_known = (each.condition(condition) if condition else "" for each in (exact, known))
    asking = FollowUpReader(columns, translator, options.family, products[0][0].column)
    questions = asking.questions(line.follow_ups)
    model = Model(
        outcome,
        tuple(distinct(terms[1:])),
        where,
        Dialect.STATA,
        line.confidence,
        tuple(dict.fromkeys([*exact.notes, *outcome_notes, *line.notes, *asking.notes])),
        tuple(dict.fromkeys([*listed, *weights.mentioned, *exact.mentioned, *asking.mentioned])),
        where_known,
        translator.stata_factors(),
        has_pattern=bool(set("".join(texts)) & set("-*?~")),
        options=options,
        questions=questions,
        is_xt=line.command.is_xt,
    )
    if line.instrumented is None:
        return model
    return model.instrumented(distinct(endogenous), distinct(instruments))
