"""The array [1, X, Z, y] of a model's columns, without those that are constant or collinear."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dpplan.data.formula.absorbing import absorbed_rank
from dpplan.data.formula.coding import Recipe, check_count, is_binary
from dpplan.data.formula.columns import LARGEST_VALUE
from dpplan.data.formula.grouping import Grouping
from dpplan.data.formula.rank import collinear, within
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.terms import Model
from dpplan.data.formula.values import Value, quoted
from dpplan.data.formula.variables import INTERCEPT, Variable
from dpplan.support.errors import InputError
from dpplan.support.memory import need
from dpplan.support.types import Floats

# Rows times columns of [1, X, Z, y]: 800 MB.
MAX_CELLS = 100_000_000
FEWER_ROWS = "Use a random sample of the file: n is set apart from its size."
UNREPEATED = (
    "Write aweight in place of fweight, which gives the same coefficients, and set n to the "
    "number of rows that the confidential data have."
)


@dataclass(frozen=True, eq=False)
class Matrix:
    rows: Floats
    recipes: tuple[Recipe, ...]  # of each column after the intercept
    dropped: tuple[Recipe, ...]
    constant: tuple[str, ...]  # the names of those dropped, by their reason
    absorbed: tuple[str, ...]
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


def _check_size(count: int, terms: int, remedy: str) -> None:
    if count * (terms + 1) > MAX_CELLS:
        raise InputError(
            f"With {terms} terms, a model may use {MAX_CELLS // (terms + 1):,} rows, and this has "
            f"{count:,}. {remedy}"
        )
    need(8 * count * (3 * terms + 10), remedy)  # the columns' values, the array, and a copy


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


def _check_constants(model: Model, names: list[str], varying: list[int], first_row: Floats) -> None:
    if len(names) - 1 not in varying:
        raise InputError(
            f'"{names[-1]}" is constant: it is {first_row[-1] + 0:g} in every row used. Choose '
            "another outcome, or loosen the filter."
        )
    for index, name in enumerate(names):
        if not model.options.has_constant and index not in varying and first_row[index + 1]:
            raise InputError(
                f'"{name}" is constant in the rows used, so it stands for the intercept that the '
                "model leaves out. Remove it, and keep the intercept."
            )
    if len(varying) == 1:
        raise InputError(
            f'"{names[0] if names[1:] else model.every_term[0][0].label}" is constant in the rows '
            "used, and no predictor is left. Add one that varies, or loosen the filter."
        )


def _check_enough_rows(count: int, terms: int, absorbed: Sequence[Grouping]) -> None:
    levels = absorbed_rank([each.codes for each in absorbed])
    if count <= terms + max(levels, 1):
        needs = f"{terms} terms and {levels:,} absorbed levels" if levels else f"{terms + 1} terms"
        raise InputError(
            f"Only {count:,} complete rows are left, too few for {needs}. Loosen the filter, or "
            "use fewer predictors."
        )


def _fitted_perfectly(outcome: str, causes: Sequence[str]) -> InputError:
    return InputError(
        f'The outcome "{outcome}" is fitted perfectly by {quoted(causes)}, so there is no sampling '
        "error to compare the noise with. Remove what defines the outcome."
    )


def _causes(
    model: Model, recipes: list[Recipe], columns: Floats, left: list[int]
) -> dict[int, list[int]]:
    """The collinear columns among those `left`, of which the outcome is the last.

    Each stage is judged alone, as instruments may add up to a sum of endogenous predictors.
    """
    *others, last = left
    order = sorted(others, key=lambda index: recipes[index].sort_key)
    causes: dict[int, list[int]] = {}
    for role in ("endogenous", "instrument") if model.instruments else ("endogenous",):
        stage = [i for each in ("exogenous", role) for i in order if recipes[i].role == each]
        causes |= collinear(columns, [*stage, last], model.options.has_constant)
        if last in causes:
            names = [recipes[each].name for each in causes[last]]
            raise _fitted_perfectly(recipes[last].name, names)
    return causes


def _check_identified(model: Model, kept: Sequence[Recipe], dropped: Sequence[Recipe]) -> None:
    endogenous, instruments, lost, lost_instruments = (
        [recipe.name for recipe in recipes if recipe.role == role]
        for recipes in (kept, dropped)
        for role in ("endogenous", "instrument")
    )
    if model.endogenous and not endogenous:
        raise InputError(
            f"No endogenous predictor is left: {quoted(lost or [model.endogenous[0][0].label])} "
            "is constant in the rows used, or collinear with the rest of the model. Choose another."
        )
    if len(instruments) < len(endogenous):
        why = f", once {quoted(lost_instruments)} is left out as constant or collinear"
        raise InputError(
            f"The model is unidentified: it has {len(instruments) or 'no'} "
            f"instrument{'s' * (len(instruments) != 1)} for {quoted(endogenous)}"
            f"{why * bool(lost_instruments)}. Give at least one instrument for each endogenous "
            "predictor."
        )


def build_matrix(
    model: Model,
    recipes: list[Recipe],
    values: Mapping[Node, Value],
    count: int,
    absorbed: Sequence[Grouping] = (),
) -> Matrix:
    """`recipes` ends with the outcome."""
    names, last = [recipe.name for recipe in recipes], len(recipes) - 1
    _check_size(count, len(recipes), UNREPEATED if model.options.repeats_rows else FEWER_ROWS)
    rows = np.ones((count, len(recipes) + 1))
    varying = _fill(recipes, values, rows)
    _check_constants(model, names, varying, rows[0])
    columns, explained = rows[:, 1:], set[int]()
    if absorbed:
        columns, explained = within(columns, [each.codes for each in absorbed])
    left, groups = [i for i in varying if i not in explained], [each.name for each in absorbed]
    if last in explained:
        raise _fitted_perfectly(names[last], groups)
    if left == [last]:
        raise InputError(
            f'"{names[varying[0]]}" is collinear with the absorbed effects of {quoted(groups)}, '
            "and no predictor is left. Add one that varies within their levels, or absorb less."
        )
    _check_enough_rows(count, len(left) - 1, absorbed)
    causes = _causes(model, recipes, columns, left)
    del columns
    kept = [index for index in left if index not in causes]
    dropped = tuple(recipe for index, recipe in enumerate(recipes) if index not in kept)
    _check_identified(model, [recipes[index] for index in kept], dropped)
    _check_names([names[index] for index in kept[:-1]])
    sizes = Counter(recipes[index].term for index in kept[:-1])
    check_count({term: sizes[frozenset(term)] for term in model.every_term})
    if len(kept) < len(recipes):
        rows = rows.take([0, *(index + 1 for index in kept)], axis=1)
    rows.flags.writeable = False
    return Matrix(
        rows,
        tuple(recipes[index] for index in kept),
        dropped,
        tuple(name for index, name in enumerate(names) if index not in varying),
        tuple(names[index] for index in varying if index in explained),
        {names[index]: [names[each] for each in causes[index]] for index in sorted(causes)},
    )
