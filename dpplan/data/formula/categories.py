"""Which of a model's expressions are coded as dummies, each with its reference level first."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from dpplan.data.formula.evaluate import is_condition
from dpplan.data.formula.factors import prepare_factor
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.terms import Model
from dpplan.data.formula.values import Labels, Value, is_logical, resolve, respelt
from dpplan.support.errors import InputError, suggest


def factors_among(
    values: Mapping[Node, Value], references: Mapping[str, str], table_columns: tuple[str, ...]
) -> dict[Node, Labels]:
    references = respelt(references, [node.label for node in values], table_columns)
    factors = {
        node: prepare_factor(node, value, references.get(node.label))
        for node, value in values.items()
        if isinstance(value, Labels)
    }
    known = [node.label for node in factors]
    for name in references:
        if name not in known and any(node.label == name for node in values):
            raise InputError(
                f'"{name}" has a reference level, but enters the model as a number. Write '
                f"factor({name}), or remove the reference level."
            )
        if resolve(name, table_columns) not in (*known, *table_columns):
            raise InputError(
                f'There is a reference level for "{name}", which is not a column.'
                f"{suggest(name, known) or ' Remove it.'}"
            )
    return factors


def logicals_among(
    model: Model, frame: pd.DataFrame, values: Mapping[Node, Value]
) -> dict[Node, Labels]:
    """R codes a predictor of TRUE and FALSE as a factor, so `(x > 0):z` has two slopes."""
    return {
        node: Labels(np.asarray(value, dtype=np.int8), ("FALSE", "TRUE"))
        for node, value in values.items()
        if node != model.outcome
        and (is_condition(node) or (node.kind == "name" and is_logical(frame, node.value)))
    }
