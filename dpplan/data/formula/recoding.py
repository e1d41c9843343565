"""Other rows, coded as a design codes its own table. No row's coding depends on another row."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from dpplan.data.formula.columns import LARGEST_VALUE
from dpplan.data.formula.design import Design
from dpplan.data.formula.evaluate import evaluate, truth
from dpplan.data.formula.intervals import Span
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.values import Labels, Value, as_codes, as_labels, as_numbers
from dpplan.data.formula.variables import Variable
from dpplan.support.types import Bools, Floats

# A larger frequency weight is taken for a mistake, since its copies could fill the memory.
MOST_COPIES = 1_000_000


def expressions_of(design: Design) -> list[Node]:
    """Those of its terms, its weight and its filters."""
    return list(filter(None, [*design.model.nodes, design.model.weight, *design.conditions]))


def can_be_fitted(columns: Floats, variables: tuple[Variable, ...]) -> Bools:
    """The rows whose numbers are in range, and whose dummies are 0 but for one 1 in a factor.

    A release's sensitivity rests on that of dummies, so clipping 0.5 or 7 would not do.
    """
    fits = np.ones(columns.shape[1], dtype=bool)
    for variable in variables:
        own = [columns[index] for index in variable.columns]
        for column in own:
            fits &= _is_in_range(column) if variable.numeric else (column == 0) | (column == 1)
        if len(own) > 1:
            fits &= sum(column == 1 for column in own) <= 1
    return fits


def _is_in_range(values: Floats) -> Bools:
    return np.abs(values) < LARGEST_VALUE


def _with_levels_of(known: Labels, value: Value) -> Labels:
    """What isn't among the `known` levels is missing."""
    if isinstance(value, Labels):
        place = {level: index for index, level in enumerate(known.levels)}
        places = np.array([*(place.get(level, -1) for level in value.levels), -1])
        return replace(known, codes=places[value.codes], declared=True)
    # Only FALSE and TRUE stand for numbers without listing them.
    numbers = pd.Index(known.numbers or (0.0, 1.0), dtype=float)
    return replace(known, codes=numbers.get_indexer(pd.Index(value)), declared=True)


class Recoded:
    """`columns` is [1, X, Z, y], with one record in each column. Only the `usable` ones count."""

    def __init__(
        self, design: Design, own: Mapping[str, Value], given: Mapping[str, Value], count: int
    ) -> None:
        """The columns that the design names: its `own` whole table's, and `count` other rows'."""
        self._design, self._own, self._given = design, own, dict(given)
        self._pinned = {node: self._pin(node) for node in expressions_of(design)}
        self._values = {node: self._evaluate(node) for node in design.model.nodes}
        self._values |= {
            node: _with_levels_of(labels, self._values[node])
            for node, labels in design.factors.items()
        }
        self.columns = np.ones((len(design.recipes) + 1, count))
        for index, recipe in enumerate(design.recipes, start=1):
            self.columns[index] = recipe.column(self._values)
        weight = design.model.weight
        self.weights = as_numbers(self._evaluate(weight), weight.label) if weight else None
        self.usable = self._find_usable()

    def clipped(self, limits: Mapping[str, Span]) -> tuple[Floats, Floats | None]:
        """The columns and the weights, after clipping the sources and then transforming."""
        design, columns = self._design, self.columns.copy()
        sources = {
            name: np.clip(as_codes(self._given[name], name), *ends)
            for name, ends in design.spans(limits).items()
        }
        for index in (variable.columns[0] for variable in design.variables if variable.numeric):
            recipe = design.recipes[index - 1]
            moved = {node: self._evaluate(node, sources) for node in recipe.numeric}
            columns[index] = recipe.column(self._values | moved)
        if design.weighting is None:
            return columns, None
        (weight,) = design.weighting.numeric
        return columns, design.weighting.column({weight: self._evaluate(weight, sources)})

    def _evaluate(self, node: Node, clipped: Mapping[str, Floats] | None = None) -> Value:
        return evaluate(self._pinned[node], self._given, clipped)

    def _pin(self, node: Node) -> Node:
        """With a ready column for each call that would read its levels off the rows."""
        if node.kind != "call" or not node.names():
            return node
        pinned = replace(node, args=tuple(map(self._pin, node.args)))
        if not node.calls("factor", "relevel", "tolower"):
            return pinned
        argument = evaluate(pinned.args[0], self._given)
        if node.calls("tolower") and isinstance(argument, Labels):
            return pinned
        before, after = (as_labels(evaluate(each, self._own)) for each in (node.args[0], node))
        becomes = np.full(len(before.levels) + 1, -1)
        becomes[before.codes] = after.codes
        codes = becomes[_with_levels_of(before, argument).codes]
        name = f"\0{len(self._given)}"  # which no column has
        self._given[name] = replace(after, codes=codes, declared=True)
        return Node("name", name)

    def _find_usable(self) -> Bools:
        design = self._design
        usable = can_be_fitted(self.columns, design.variables)
        for condition in design.conditions:
            usable &= truth(self._pinned[condition], self._given) == 1
        for value in self._values.values():
            usable &= value.codes >= 0 if isinstance(value, Labels) else _is_in_range(value)
        if design.method.family == "poisson":
            usable &= self.columns[-1] >= 0
        if (weights := self.weights) is not None:
            usable &= (weights > 0) & _is_in_range(weights)
            if design.model.options.repeats_rows:
                usable &= (weights == np.floor(weights)) & (weights <= MOST_COPIES)
        return usable
