"""From a table and a formula to the rows [1, X, Z, y] of a regression. Z are its instruments."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TypeVar

import numpy as np
import pandas as pd

from dpplan.data.formula import notes
from dpplan.data.formula.answering import answered
from dpplan.data.formula.categories import factors_among, logicals_among
from dpplan.data.formula.coding import Recipe, check_outcome, is_binary, outcome_recipe, recipes
from dpplan.data.formula.columns import LARGEST_VALUE, parse_condition, read_columns
from dpplan.data.formula.evaluate import evaluate
from dpplan.data.formula.factors import stated_reference
from dpplan.data.formula.follow_ups import FollowUp, JointTest, Margin
from dpplan.data.formula.grouping import Grouping, grouping
from dpplan.data.formula.intervals import Span, product, span
from dpplan.data.formula.matrix import build_matrix
from dpplan.data.formula.method import Method
from dpplan.data.formula.reading import read_model
from dpplan.data.formula.rows_used import privacy_units, rows_used
from dpplan.data.formula.spelling_out import spelt_out
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.terms import Model
from dpplan.data.formula.values import (
    Labels,
    Value,
    as_codes,
    names_of,
    quoted,
    resolve,
    respelt,
    take,
)
from dpplan.data.formula.variables import INTERCEPT, Variable
from dpplan.display.formatting import listing
from dpplan.support.errors import InputError, suggest
from dpplan.support.types import Bools, Floats, Ints

T = TypeVar("T")

# Half the step of a derivative, in standard deviations. Its error goes with the square of this.
_NUDGE = 1e-4


@dataclass(frozen=True, eq=False)
class Design:
    """`rows` is read-only, since `clipped` returns that same array when no limit bites.

    It starts with a column of 1s whatever the model, and is neither demeaned nor weighted.
    """

    terms: tuple[str, ...]  # the coefficients that are reported
    outcome: str
    rows: Floats
    variables: tuple[Variable, ...]
    sources: dict[str, Floats]
    outcome_sources: tuple[str, ...]
    incomplete_rows: int
    filtered_rows: int
    kept: Bools  # which of the table's rows these are
    copies: Ints | int  # of each of those, under frequency weights
    conditions: tuple[Node, ...]  # the filters that they meet
    notes: tuple[str, ...]  # what a reader should know about how the model was read
    levels: dict[str, tuple[str, ...]]  # of each factor that has a reference level, that first
    dropped: tuple[str, ...]  # the terms left out as constant or collinear
    spelt_out: str  # the model, in words that mean the same on another table
    method: Method
    weights: Floats | None  # positive. Frequency weights repeat the rows instead
    absorbed: tuple[Grouping, ...]
    cluster: Grouping | None
    unit: Grouping | None
    follow_ups: tuple[FollowUp, ...]
    weightless_rows: int
    singleton_rows: int
    model: Model = field(repr=False)
    weighting: Recipe | None = field(repr=False)
    recipes: tuple[Recipe, ...] = field(repr=False)  # of each column after the intercept
    factors: dict[Node, Labels] = field(repr=False)  # with the predictors that are TRUE or FALSE
    _group_columns: tuple[str, ...] = field(repr=False)
    _columns: dict[str, Value] = field(repr=False)
    _ranges: dict[str, Span] = field(repr=False)
    _table_columns: tuple[str, ...] = field(repr=False)

    @property
    def ranges(self) -> dict[str, Span]:
        """Each source's least and greatest value: its limits where none are stated."""
        return {name: self._ranges[name] for name in self.sources}

    @property
    def derived_terms(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.follow_ups if not isinstance(each, JointTest))

    @property
    def columns_used(self) -> list[str]:
        read = {resolve(name, self._table_columns) for name in self._columns}
        return [*self._columns, *(name for name in self._group_columns if name not in read)]

    @property
    def column_names(self) -> tuple[str, ...]:
        """Of every column of `rows`."""
        return INTERCEPT, *(recipe.name for recipe in self.recipes)

    @property
    def weight_name(self) -> str:
        """Empty where `weights` is None."""
        return self.weighting.name if self.weighting else ""

    @property
    def weight_sources(self) -> tuple[str, ...]:
        names = self.weighting.arithmetic_names if self.weighting else []
        return tuple(name for name in names if name in self.sources)

    @property
    def rows_line(self) -> str:
        counts = {
            "by the filter": self.filtered_rows,
            "as incomplete": self.incomplete_rows,
            "for a weight of 0": self.weightless_rows,
            "as alone in an absorbed level": self.singleton_rows,
        }
        left_out = [f"{count:,} {reason}" for reason, count in counts.items() if count]
        terms = f"{len(self.terms)} term{'s' * (len(self.terms) > 1)}"
        used = f"The model has {terms}, and uses {len(self.rows):,} rows"
        if (distinct := int(self.kept.sum())) < len(self.rows):
            used += f": {distinct:,} of the table's, repeated by their frequency weights"
        return f"{used}. Left out: {listing(left_out) or 'none'}."

    @property
    def outcome_line(self) -> str:
        """What an outcome of two categories counts. Empty for a number."""
        for node, level in self.recipes[-1].dummies:
            return f'The outcome is 1 where {node.label} is "{self.factors[node].levels[level]}".'
        return ""

    @property
    def fixed_references(self) -> set[str]:
        """The factors whose reference level the formula itself names."""
        return {node.label for node in self.factors if stated_reference(node)}

    def limits_in_force(self, limits: Mapping[str, Span]) -> dict[str, Span]:
        """For each source, the stated limits or else its range."""
        return self.ranges | self._checked(limits)

    def spans(self, limits: Mapping[str, Span]) -> dict[str, Span]:
        """The same, with the 0/1 columns that multiply a number, which take no limits."""
        return self._ranges | self._checked(limits)

    def limits_that_fit(self, limits: Mapping[str, T]) -> dict[str, T]:
        """Without those on categories, or on what is no column. The model's spelling is used."""
        return {
            name: ends
            for name, ends in respelt(limits, self._columns, self._table_columns).items()
            if name in self.sources or (not self._is_fitted(name) and name in self._table_columns)
        }

    def clipped(self, limits: Mapping[str, Span]) -> tuple[Floats, Floats, Floats]:
        """The rows after clipping the sources and then transforming, and each column's bounds.

        Dummies and conditions are bounded already, so they keep their unclipped values.
        """
        ends = self.spans(limits)
        clipped = self._clipped_sources(ends)
        rows = self.rows.copy() if clipped else self.rows
        lower, upper = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
        lower[0] = 1
        for index, recipe in _numeric_recipes(self.variables, self.recipes).items():
            lower[index], upper[index] = bounds = _bounds(recipe, ends)
            if any(name in clipped for name in recipe.arithmetic_names):
                values = {node: evaluate(node, self._columns, clipped) for node in recipe.numeric}
                # Scalar and vector arithmetic may round differently, by one digit.
                rows[:, index] = np.clip(recipe.column(values | self.factors), *bounds)
        return rows, lower, upper

    def rows_with(self, picks: Ints, values: Mapping[str, Floats]) -> Floats:
        """Copies of some rows, with other values for some sources. Dummies stay as they are."""
        rows = self.rows[picks]
        columns = {name: take(column, picks) for name, column in self._columns.items()}
        factors = {node: take(labels, picks) for node, labels in self.factors.items()}
        for index, recipe in _numeric_recipes(self.variables, self.recipes).items():
            if any(name in values for name in recipe.arithmetic_names):
                moved = {node: evaluate(node, columns, values) for node in recipe.numeric}
                rows[:, index] = recipe.column(moved | factors)
        return rows

    def rows_mixed(self, picks_for: Callable[[], Ints]) -> Floats:
        """Rows that take each of the table's columns from picks of its own. Some may be NaN.

        Transforms and interactions are worked out afresh, so a square is still a square.
        """
        picks = {name: picks_for() for name in self._columns}
        columns = {name: take(column, picks[name]) for name, column in self._columns.items()}
        values: dict[Node, Value] = {
            node: take(labels, picks[next(iter(node.names()))])
            for node, labels in self.factors.items()
        }
        numeric = {node for recipe in self.recipes for node in recipe.numeric} - values.keys()
        values |= {node: evaluate(node, columns) for node in numeric}
        mixed = [recipe.column(values) for recipe in self.recipes]
        return np.array([np.ones(len(mixed[0])), *mixed]).T

    def weights_within(self, limits: Mapping[str, Span]) -> tuple[Floats, float]:
        """The weights after clipping their sources, and the largest that one can then be."""
        if self.weighting is None or self.weights is None:
            return np.ones(len(self.rows)), 1.0
        ends, (node,) = self.spans(limits), self.weighting.numeric
        _, most = _bounds(self.weighting, ends)
        clipped = self._clipped_sources({name: ends[name] for name in self.weight_sources})
        weights = self.weighting.column({node: evaluate(node, self._columns, clipped)})
        if not weights.min() > 0:
            raise InputError(
                f'The limits on {quoted(self.weight_sources)} make the weight "{node.label}" 0 or '
                "less in some rows. Widen them, or put the weight in a column of its own."
            )
        return np.minimum(weights, most), most

    def weights_with(self, picks: Ints, values: Mapping[str, Floats]) -> Floats:
        """The weights of the rows that `rows_with` gives. They may be 0 or less."""
        if self.weighting is None:
            return np.ones(len(picks))
        (node,) = self.weighting.numeric
        columns = {name: take(self._columns[name], picks) for name in node.names()}
        return self.weighting.column({node: evaluate(node, columns, values)})

    def either_side(self, margin: Margin, picks: Ints) -> tuple[Floats, Floats, float]:
        """Some rows with the margin's column just below and above its value, and the step between.

        For a level, they are at the base and at that level, and the step is 1.
        """
        columns = {name: take(column, picks) for name, column in self._columns.items()}
        factors = {node: take(labels, picks) for node, labels in self.factors.items()}

        def rows_at(moved: Mapping[str, Floats], codes: Iterable[tuple[Node, int]]) -> Floats:
            rows, fixed = self.rows[picks], dict(factors)
            for node, code in codes:
                every, labels = np.full(len(picks), code), self.factors.get(node)
                fixed[node] = every * 1.0 if labels is None else replace(labels, codes=every)
            for index, recipe in enumerate(self.recipes[:-1], start=1):
                if any(margin.column in node.names() for node in recipe.term):
                    values = {node: evaluate(node, columns, moved) for node in recipe.numeric}
                    rows[:, index] = recipe.column(values | fixed)
            return rows

        if margin.codes:
            base = [(node, 0) for node, _ in margin.codes]
            return rows_at({}, base), rows_at({}, margin.codes), 1.0
        name = margin.column
        whole = as_codes(self._columns[name], name)
        half = _NUDGE * float(whole.std() or abs(whole[0]))
        low, high = (rows_at({name: whole[picks] + shift}, ()) for shift in (-half, half))
        return low, high, 2 * half

    def is_bounded_by(self, limits: Mapping[str, Span], source: str) -> bool:
        """Whether every transform of `source` is defined, and finite, within these limits."""
        try:
            for recipe in filter(None, (*self.recipes, self.weighting)):
                if any(node.kind == "call" and source in node.names() for node in recipe.numeric):
                    _bounds(recipe, {**self._ranges, **limits})
        except InputError:
            return False
        return True

    def _clipped_sources(self, ends: Mapping[str, Span]) -> dict[str, Floats]:
        """Only those that the limits bite."""
        return {
            name: np.clip(self.sources[name], low, high)
            for name, (low, high) in ends.items()
            if name in self.sources
            and (low > self._ranges[name][0] or high < self._ranges[name][1])
        }

    def _is_fitted(self, name: str) -> bool:
        """Whether a column of the table reaches a term that was not left out."""
        return any(name in node.names() for recipe in self.recipes for node in recipe.term)

    def _checked(self, limits: Mapping[str, Span]) -> dict[str, Span]:
        """The limits that apply. Those on a column that the model doesn't use are harmless."""
        limits = respelt(limits, self._columns, self._table_columns)
        for name, (low, high) in limits.items():
            if name in self.sources:
                least, most = self._ranges[name]
                if (low >= most or high <= least) and not low <= least <= most <= high:
                    raise InputError(
                        f'The limits [{low:g}, {high:g}] would clip all of "{name}" to one value: '
                        f"it runs from {least:g} to {most:g}. Use the column's own units."
                    )
            elif resolve(name, self._table_columns) not in self._table_columns:
                raise InputError(
                    f'There are limits for "{name}", which is not a column.'
                    f"{suggest(name, self.sources)} Limits go on the table's own columns, before "
                    f"any transform: here {quoted(list(self.sources), 12) or 'none needs them'}."
                )
            elif self._is_fitted(name) and (low > 0 or high < 1):
                raise InputError(
                    f'"{name}" enters the model as a category, so it takes no limits. Remove them.'
                )
        return {name: ends for name, ends in limits.items() if name in self.sources}


def _numeric_recipes(variables: Iterable[Variable], every: Sequence[Recipe]) -> dict[int, Recipe]:
    """By their column in [1, X, Z, y]."""
    return {each.columns[0]: every[each.columns[0] - 1] for each in variables if each.numeric}


def _bounds(recipe: Recipe, ends: Mapping[str, Span]) -> Span:
    spans = [span(node, ends) for node in recipe.numeric] + [(0.0, 1.0)] * len(recipe.dummies)
    low, high = reduce(product, spans)
    if not -LARGEST_VALUE < low <= high < LARGEST_VALUE:
        given = ", ".join(
            f'"{name}" in [{ends[name][0]:g}, {ends[name][1]:g}]'
            for name in recipe.arithmetic_names
        )
        raise InputError(
            f"{recipe.name} has no finite bound with {given}. Choose limits inside which it is "
            "always defined, such as a lower limit above 0 for a log or a divisor, or write "
            "log(pmax(x, 1))."
        )
    return low + 0.0, high + 0.0  # which turns -0.0 into 0.0


def _method(model: Model, every: Sequence[Recipe]) -> Method:
    options = model.options
    endogenous, instruments = (
        tuple(index for index, recipe in enumerate(every, start=1) if recipe.role == role)
        for role in ("endogenous", "instrument")
    )
    return Method(
        options.family,
        options.errors,
        options.correction,
        options.counts_nested_levels,
        has_intercept=options.has_constant and not options.absorbed,
        endogenous=endogenous,
        instruments=instruments,
    )


def _predictors(every: Iterable[Recipe]) -> list[Recipe]:
    return [recipe for recipe in every if recipe.role != "instrument"]


def build_design(
    frame: pd.DataFrame,
    formula: str,
    where: str = "",
    references: Mapping[str, str] = {},
    unit: str = "",
) -> Design:
    """The complete rows that meet the filter. `unit` names the column of privacy units, if any."""
    table_columns = tuple(names_of(frame))
    model = read_model(formula, frame)
    options, weight = model.options, model.weight
    whole = read_columns(frame, filter(None, [*model.nodes, weight]))
    filters = [each for each in (where, model.where) if each.strip()]
    used, values = rows_used(frame, model, whole, filters)
    columns = {name: take(column, used.picks) for name, column in whole.items()}
    values = {
        node: columns[node.value] if node.kind == "name" else take(value, used.picks)
        for node, value in values.items()
    }
    absorbed = tuple(grouping(frame, each, used.picks) for each in options.absorbed)
    cluster = grouping(frame, options.cluster, used.picks) if options.cluster else None
    units = privacy_units(frame, unit, used) if unit else None
    weighting, weights = None, None
    if weight is not None and not options.repeats_rows:
        weighting = Recipe(weight.label, (weight,), ())
        weights = weighting.column({weight: evaluate(weight, columns)})
    factors = factors_among(values, references, table_columns)
    logicals = logicals_among(model, frame, values)
    coded = factors | logicals
    every = [*recipes(model, coded, logicals, columns), outcome_recipe(model.outcome, factors)]
    check_outcome(options.family, every[-1].name, every[-1].column(values | coded))
    matrix = build_matrix(model, every, values | coded, used.count, absorbed)
    variables, method = matrix.variables, _method(model, matrix.recipes)
    *predictors, outcome = _predictors(matrix.recipes)
    numbers = {
        name: as_codes(columns[name], name)
        for recipe in filter(
            None, [*_numeric_recipes(variables, matrix.recipes).values(), weighting]
        )
        for name in recipe.arithmetic_names
    }
    sources = {name: column for name, column in numbers.items() if not is_binary(column)}
    outcome_names = outcome.arithmetic_names if variables[-1].numeric else []
    contrasted = {model.outcome}.union(
        *(some for sets in model.references(coded).values() for some in sets)
    )
    levels = {node.label: labels.levels for node, labels in factors.items() if node in contrasted}
    one_level = [name for name, each in levels.items() if len(each) == 1]
    remarks = [
        *notes.on_left_out(model, matrix, one_level),
        *notes.on_missing_values(model, frame, used.kept),
        *(notes.on_panel(absorbed[0], cluster, weights) if model.is_xt else ()),
        *notes.on_factors(model, whole),
        *notes.on_filter(model, frame, where),
        *model.notes,
    ]
    grouped = (resolve(name, table_columns) for name in (*options.group_columns, unit) if name)
    return Design(
        terms=(INTERCEPT, *(recipe.name for recipe in predictors))[method.first :],
        outcome=outcome.name,
        rows=matrix.rows,
        variables=variables,
        sources=sources,
        outcome_sources=tuple(name for name in outcome_names if name in sources),
        incomplete_rows=used.incomplete,
        filtered_rows=used.filtered,
        kept=used.kept,
        copies=np.unique(used.picks, return_counts=True)[1] if options.repeats_rows else 1,
        conditions=tuple(parse_condition(each, frame) for each in filters),
        notes=tuple(dict.fromkeys(remarks)),
        levels={name: each for name, each in levels.items() if name not in one_level},
        dropped=(*one_level, *matrix.constant, *matrix.absorbed, *matrix.collinear),
        spelt_out=spelt_out(model, formula, levels),
        method=method,
        weights=weights,
        absorbed=absorbed,
        cluster=cluster,
        unit=units,
        follow_ups=answered(
            model.questions, predictors, _predictors(matrix.dropped), coded, method.has_intercept
        ),
        weightless_rows=used.weightless,
        singleton_rows=used.singletons,
        model=model,
        weighting=weighting,
        recipes=matrix.recipes,
        factors=coded,
        _group_columns=tuple(dict.fromkeys(grouped)),
        _columns=columns,
        _ranges={
            name: (float(np.fmin.reduce(column)), float(np.fmax.reduce(column)))
            for name, column in numbers.items()
        },
        _table_columns=table_columns,
    )
