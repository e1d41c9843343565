"""The array [1, X, y] of a model's columns, without those that are constant or collinear."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dpplan.data.formula.coding import Recipe, check_count, is_binary
from dpplan.data.formula.columns import LARGEST_VALUE
from dpplan.data.formula.rank import collinear
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.terms import Model
from dpplan.data.formula.values import Value, quoted
from dpplan.data.formula.variables import INTERCEPT, Variable
from dpplan.support.errors import InputError
from dpplan.support.memory import need
from dpplan.support.types import Floats

# Rows times columns of [1, X, y]: 800 MB.
MAX_CELLS = 100_000_000
FEWER_ROWS = "Use a random sample of the file: n is set apart from its size."


@dataclass(frozen=True, eq=False)
class Matrix:
    rows: Floats
    recipes: tuple[Recipe, ...]  # of each column after the intercept
    constant: tuple[str, ...]  # the columns left out, by their reason
    collinear: dict[str, list[str]]  # each with the columns that explain it

    @property
    def variables(self) -> tuple[Variable, ...]:
        members: dict[Node | int, list[int]] = {}
        for index, recipe in enumerate(self.recipes, start=1):
            is_predictor = index < len(self.recipes)
            members.setdefault((is_predictor and recipe.factor) or index, []).append(index)
        return tuple(
            Variable(key.label, tuple(indices), False)
            if isinstance(key, Node)
            else Variable(self.recipes[key - 1].name, (key,), not is_binary(self.rows[:, key]))
            for key, indices in members.items()
        )


def _check_names(names: list[str]) -> None:
    if repeated := [name for name, uses in Counter([INTERCEPT, *names]).items() if uses > 1]:
        raise InputError(f'Two terms would be named "{repeated[0]}". Remove or rename one.')


def _check_size(count: int, terms: int) -> None:
    if count * (terms + 1) > MAX_CELLS:
        raise InputError(
            f"With {terms} terms, a model may use {MAX_CELLS // (terms + 1):,} rows, and this has "
            f"{count:,}. {FEWER_ROWS}"
        )
    need(8 * count * (3 * terms + 10), FEWER_ROWS)  # the columns' values, the array, and a copy


def _fill(recipes: list[Recipe], values: Mapping[Node, Value], rows: Floats) -> list[int]:
    """Writes each column after the intercept, and says which of them vary."""
    varying = []
    for index, recipe in enumerate(recipes):
        rows[:, index + 1] = column = recipe.column(values)
        least, most = column.min(), column.max()
        if not -LARGEST_VALUE < least <= most < LARGEST_VALUE:
            raise InputError(f'"{recipe.name}" goes beyond {LARGEST_VALUE:g}. Use larger units.')
        # A column that varies only by rounding error counts as constant.
        if not math.isclose(least, most, rel_tol=1e-12, abs_tol=1 / LARGEST_VALUE):
            varying.append(index)
    return varying


def build_matrix(
    model: Model, recipes: list[Recipe], values: Mapping[Node, Value], count: int
) -> Matrix:
    """`recipes` ends with the outcome."""
    names, last = [recipe.name for recipe in recipes], len(recipes) - 1
    _check_size(count, len(recipes))
    rows = np.ones((count, len(recipes) + 1))
    varying = _fill(recipes, values, rows)
    if last not in varying:
        raise InputError(
            f'"{names[last]}" is constant: it is {rows[0, -1] + 0:g} in every row used. Choose '
            "another outcome, or loosen the filter."
        )
    if varying == [last]:
        raise InputError(
            f'"{names[0] if last else model.terms[0][0].label}" is constant in the rows used, and '
            "no predictor is left. Add one that varies, or loosen the filter."
        )
    if count <= len(varying):
        raise InputError(
            f"Only {count:,} complete rows are left, too few for {len(varying)} terms. Loosen the "
            "filter, or use fewer predictors."
        )
    order = sorted(varying[:-1], key=lambda index: recipes[index].sort_key)
    causes = collinear(rows[:, 1:], [*order, last])
    if last in causes:
        raise InputError(
            f'The outcome "{names[last]}" is fitted perfectly by '
            f"{quoted([names[each] for each in causes[last]])}, so there is no sampling error to "
            "compare the noise with. Remove what defines the outcome."
        )
    kept = [index for index in varying if index not in causes]
    _check_names([names[index] for index in kept[:-1]])
    sizes = Counter(recipes[index].term for index in kept[:-1])
    check_count({term: sizes[frozenset(term)] for term in model.terms})
    if len(kept) < len(recipes):
        rows = rows.take([0, *(index + 1 for index in kept)], axis=1)
    rows.flags.writeable = False
    return Matrix(
        rows,
        tuple(recipes[index] for index in kept),
        tuple(name for index, name in enumerate(names) if index not in varying),
        {names[index]: [names[each] for each in causes[index]] for index in sorted(causes)},
    )
