"""Which columns each term gives: factors' dummies, and their products with numbers."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Literal

import numpy as np

from dpplan.data.formula.cells import Term, in_r_order
from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.evaluate import evaluate
from dpplan.data.formula.intervals import arithmetic_names
from dpplan.data.formula.method import Family
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.terms import Model
from dpplan.data.formula.values import Labels, Value, as_numbers
from dpplan.data.formula.variables import MAX_TERMS, TOO_MANY_INTERACTIONS
from dpplan.support.errors import InputError
from dpplan.support.types import Floats

# Columns before the empty and collinear ones are left out.
_MOST_CANDIDATES = 2 * MAX_TERMS
_MOST_CELLS_IN_A_TERM = 100_000

Role = Literal["exogenous", "endogenous", "instrument"]


@dataclass(frozen=True)
class Recipe:
    """One column of the design: a product of numeric expressions and of factors' dummies."""

    name: str
    numeric: tuple[Node, ...]
    dummies: tuple[tuple[Node, int], ...]
    sort_key: tuple[int, ...] = ()  # of collinear columns, the one that sorts last is left out
    role: Role = "exogenous"

    @property
    def factor(self) -> Node | None:
        """The factor whose plain dummy this is."""
        return self.dummies[0][0] if len(self.dummies) == 1 and not self.numeric else None

    @property
    def term(self) -> frozenset[Node]:
        return frozenset((*self.numeric, *(node for node, _ in self.dummies)))

    @property
    def arithmetic_names(self) -> list[str]:
        return list(dict.fromkeys(name for node in self.numeric for name in arithmetic_names(node)))

    def column(self, values: Mapping[Node, Value]) -> Floats:
        parts = [as_numbers(values[node], node.label) for node in self.numeric]
        for node, level in self.dummies:
            labels = values[node]
            assert isinstance(labels, Labels)
            parts.append((labels.codes == level).astype(float))
        with np.errstate(over="ignore", invalid="ignore"):
            return reduce(np.multiply, parts)


def is_binary(column: Floats) -> bool:
    return bool(((column == 0) | (column == 1)).all())


def _summands(node: Node) -> Iterator[tuple[float, Node]]:
    """The parts of a + 2*b + 3*c."""
    if node.calls("+"):
        for side in node.args:
            yield from _summands(side)
    elif node.calls("*") and (multiple := node.args[0].constant) is not None:
        yield multiple, node.args[1]
    else:
        yield 1.0, node


def _dummies_by_level(node: Node, columns: Mapping[str, Value]) -> dict[float, str]:
    """For factor(a + 2*b + 3*c) of exclusive 0/1 columns, the column behind each level."""
    if not node.calls("factor") or len(node.args) > 1 or not node.args[0].calls("+"):
        return {}
    parts = list(_summands(node.args[0]))
    names = {multiple: part.label for multiple, part in parts}
    if len(names) < len(parts) or not all(
        multiple >= 1
        and multiple.is_integer()
        and (part.kind == "name" or part.calls("as.numeric", "as.integer"))
        for multiple, part in parts
    ):
        return {}
    dummies = [as_numbers(evaluate(part, columns), part.label) for _, part in parts]
    return names if all(map(is_binary, [*dummies, reduce(np.add, dummies)])) else {}


def _level_names(node: Node, labels: Labels, columns: Mapping[str, Value]) -> list[str]:
    names = [f"{node.label}[{level}]" for level in labels.levels]
    if (own := _dummies_by_level(node, columns)) and labels.numbers is not None:
        return [own.get(number, name) for number, name in zip(labels.numbers, names, strict=True)]
    return names


def _cells(
    term: Term, references: set[frozenset[Node]], factors: Mapping[Node, Labels]
) -> list[dict[Node, int]]:
    """The combinations of levels that get a column. Level 0 is the reference."""
    own = [node for node in term if node in factors]
    if math.prod(len(factors[node].levels) for node in own) > _MOST_CELLS_IN_A_TERM:
        raise InputError(TOO_MANY_INTERACTIONS)
    every = product(*(range(len(factors[node].levels)) for node in own))
    sets = [[own.index(node) for node in some] for some in references]
    return [
        dict(zip(own, cell, strict=True))
        for cell in every
        if all(any(cell[place] for place in some) for some in sets)
    ]


def _sort_key(
    model: Model, term: Term, cell: Mapping[Node, int], factors: Mapping[Node, Labels]
) -> tuple[int, ...]:
    """R runs through a term's first factor fastest. Stata runs through its last, by their codes."""
    terms = model.every_term
    if model.dialect is Dialect.R:
        slowest_first = sorted(cell, key=model.nodes.index, reverse=True)
        return in_r_order(terms).index(term), *(cell[node] for node in slowest_first)
    return terms.index(term), *(factors[node].by_code().index(cell[node]) for node in cell)


def check_count(sizes: Mapping[Term, int], most: int = MAX_TERMS) -> None:
    if (total := 1 + sum(sizes.values())) > most:
        largest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"The model has {total:,} terms, and at most {MAX_TERMS} are allowed. "
            f'"{":".join(node.label for node in largest)}" gives {sizes[largest]:,}. Remove '
            "predictors, or group their levels."
        )


def recipes(
    model: Model,
    factors: Mapping[Node, Labels],
    logicals: Collection[Node],
    columns: Mapping[str, Value],
) -> list[Recipe]:
    """The columns after the intercept, in the formula's order. Some may be empty or collinear.

    `logicals` are among the factors, but the dummy of TRUE alone keeps its plain name.
    """
    references = model.references(factors)
    cells, count = {}, 0
    for term in model.every_term:
        cells[term] = _cells(term, references[term], factors)
        if (count := count + len(cells[term])) > _MOST_CELLS_IN_A_TERM:
            break
    check_count({term: len(each) for term, each in cells.items()}, _MOST_CANDIDATES)
    names = {node: _level_names(node, labels, columns) for node, labels in factors.items()}
    found = []
    roles: dict[Term, Role] = dict.fromkeys(model.endogenous, "endogenous")
    roles |= dict.fromkeys(model.instruments, "instrument")
    for term in model.every_term:
        numeric = tuple(node for node in term if node not in factors)
        plain = [*numeric, *(node for node in logicals if frozenset([node]) in references[term])]
        omitted = model.stata.omitted.get(term[0], ()) if len(term) == 1 else ()
        for cell in cells[term]:
            if omitted and factors[term[0]].levels[cell[term[0]]] in omitted:
                continue
            name = ":".join(
                node.label if node in plain else names[node][cell[node]] for node in term
            )
            sort_key = _sort_key(model, term, cell, factors)
            role = roles.get(term, "exogenous")
            found.append(Recipe(name, numeric, tuple(cell.items()), sort_key, role))
    return found


def outcome_recipe(node: Node, factors: Mapping[Node, Labels]) -> Recipe:
    if node not in factors:
        return Recipe(node.label, (node,), ())
    levels = factors[node].levels
    if len(levels) == 1:
        raise InputError(
            f'"{node.label}" is constant: it is "{levels[0]}" in every row used. Choose another '
            "outcome, or loosen the filter."
        )
    if len(levels) > 2:
        remedy = f"as.numeric({node.spelling})" if factors[node].numbers else "a numeric column"
        raise InputError(
            f'The outcome "{node.label}" has {len(levels)} categories. Use {remedy}, or one '
            f'category, as in I({node.spelling} == "{levels[-1]}").'
        )
    return Recipe(f"{node.label}[{levels[1]}]", (), ((node, 1),))


def check_outcome(family: Family, name: str, outcome: Floats) -> None:
    if family in ("logit", "probit") and not is_binary(outcome):
        other = outcome[(outcome != 0) & (outcome != 1)][0]
        raise InputError(
            f'The outcome of a {family} model must be 0 or 1, and "{name}" has values such as '
            f"{other:g}. Make it a condition, as in I(y > 0), or plan a linear model."
        )
    if family == "poisson" and outcome.min() < 0:
        raise InputError(
            f'The outcome of a Poisson model can\'t be negative, and "{name}" goes down to '
            f"{outcome.min():g}. Declare such values as missing codes, or plan a linear model."
        )
