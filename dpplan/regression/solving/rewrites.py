"""Other ways to write a model, which give the same fit and need less noise.

Rescaling is not among them: each sum's noise is scaled to its own limits, so units cancel.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pandas as pd

from dpplan.data.formula.coding import is_binary
from dpplan.data.formula.columns import evaluate_column
from dpplan.data.formula.intervals import Span, span
from dpplan.data.formula.syntax import Node, parse
from dpplan.data.formula.terms import Model
from dpplan.display.formatting import round_step, tidy
from dpplan.support.errors import InputError
from dpplan.support.types import Floats

# Two 0/1 columns that would overlap in this many rows if independent, and never do, are exclusive.
_EXPECTED_OVERLAP = 5
# So are those that never do and whose names start alike, as reg1 and reg2.
_SHARED_LETTERS = 3
_MOST_COMPARED = 20

Centres = dict[Node, float]


@dataclass(frozen=True)
class _Power:
    """An expression of the model, as factor × base^exponent."""

    base: Node
    exponent: int = 1
    factor: float = 1.0

    def about(self, centre: float) -> Node:
        moved = f"{self.base.spelling} {'-' if centre > 0 else '+'} {abs(centre):.15g}"
        if self.exponent > 1:
            moved = f"({moved})^{self.exponent}"
        if self.factor != 1:
            moved += f" / {1 / self.factor:.6g}"
        return parse(f"I({moved})")


def _bare(node: Node) -> Node:
    return _bare(node.args[0]) if node.calls("I", "(") else node


def _as_power(node: Node) -> _Power:
    inner = _bare(node)
    if inner.calls("/") and inner.args[1].kind == "number":
        power = _as_power(inner.args[0])
        if power.exponent > 1 and float(inner.args[1].value):
            return replace(power, factor=power.factor / float(inner.args[1].value))
    if (
        inner.calls("^")
        and inner.args[1].kind == "number"
        and float(inner.args[1].value) in (2, 3, 4)
    ):
        return _Power(_bare(inner.args[0]), int(float(inner.args[1].value)))
    if inner.calls("*") and inner.args[0] == inner.args[1]:
        return _Power(_bare(inner.args[0]), 2)
    return _Power(inner)


class Rewriter:
    """For one model, on the rows that it uses."""

    def __init__(self, model: Model, rows: pd.DataFrame) -> None:
        self._model = model
        self._powers = {node: _as_power(node) for node in model.nodes}
        self._numbers: dict[Node, Floats] = {}
        self._dummies: dict[Node, Floats] = {}
        for base in dict.fromkeys(power.base for power in self._powers.values()):
            with suppress(InputError):
                values = evaluate_column(rows, base.spelling)
                if not isinstance(values.dtype, pd.CategoricalDtype):
                    column = values.to_numpy(float)
                    (self._dummies if is_binary(column) else self._numbers)[base] = column
        self._find_stored_powers()

    def _find_stored_powers(self) -> None:
        """A column such as expersq is centred with the column whose square it is."""
        columns = [n for n in self._model.nodes[1:] if n.kind == "name" and n in self._numbers]
        for base, other in permutations(columns[:_MOST_COMPARED], 2):
            for exponent in (2, 3, 4):
                power, stored = self._numbers[base][:500] ** exponent, self._numbers[other][:500]
                factor = float(stored @ power / (power @ power or np.inf))
                is_free = self._powers[base].exponent == self._powers[other].exponent == 1
                if is_free and factor and np.allclose(stored, factor * power, rtol=1e-6, atol=0):
                    self._powers[other] = _Power(base, exponent, float(f"{factor:.6g}"))

    def _exponents(self, term: tuple[Node, ...]) -> dict[Node, int]:
        found: dict[Node, int] = {}
        for power in map(self._powers.__getitem__, term):
            found[power.base] = found.get(power.base, 0) + power.exponent
        return found

    def movable(self, alone: bool) -> list[Node]:
        """What can be centred with no change to the fit: each lower power must be there too.

        With `alone`, only what is in no power or interaction, so that no slope changes either.
        """
        terms = [{}, *map(self._exponents, self._model.terms)]

        def is_movable(base: Node) -> bool:
            own = [term for term in terms if base in term]
            lowered = [{b: k for b, k in (t | {base: t[base] - 1}).items() if k} for t in own]
            return all(term in terms[: 1 if alone else None] for term in lowered)

        bases = dict.fromkeys(power.base for power in self._powers.values())
        outcome = self._powers[self._model.outcome]
        fixed = outcome.base if outcome.exponent > 1 else None
        return [
            base for base in bases if base in self._numbers and base != fixed and is_movable(base)
        ]

    def centres(self, bases: list[Node], limits: dict[str, Span]) -> Iterator[Centres]:
        """Round numbers near each one's mean, and then near the middle of its limits."""

        def midpoint(base: Node) -> float:
            ends = span(base, limits) if set(base.names()) <= set(limits) else (np.nan, np.nan)
            return float(np.mean(ends)) if np.isfinite(ends).all() else mean(base)

        def mean(base: Node) -> float:
            return float(self._numbers[base].mean())

        middle: Callable[[Node], float]
        for middle in (mean, midpoint):
            steps = {base: round_step(float(self._numbers[base].std()) / 2) for base in bases}
            found = {base: tidy(step * round(middle(base) / step)) for base, step in steps.items()}
            if found := {base: centre for base, centre in found.items() if centre}:
                yield found

    def centred(self, centres: Centres) -> Model:
        """Its terms are in the same order."""

        def moved(node: Node) -> Node:
            power = self._powers[node]
            return power.about(centres[power.base]) if power.base in centres else node

        terms = tuple(tuple(map(moved, term)) for term in self._model.terms)
        return replace(self._model, outcome=moved(self._model.outcome), terms=terms)

    def exclusive_sets(self, without: Collection[str]) -> list[list[Node]]:
        """Sets of 0/1 columns, entered only as main effects, of which no row has two."""
        terms = self._model.terms
        tied = {node for term in terms for node in term if len(term) > 1 or node.label in without}
        free = [t[0] for t in terms if t[0].kind == "name" and t[0] in self._dummies.keys() - tied]
        sets: list[list[Node]] = []
        for node in sorted(free, key=lambda node: -self._dummies[node].sum()):
            column = self._dummies[node]
            for members in sets:
                taken = np.sum([self._dummies[each] for each in members], axis=0)
                alike = len({each.value[:_SHARED_LETTERS] for each in (node, *members)}) == 1
                is_sure = taken.mean() * column.sum() >= _EXPECTED_OVERLAP or alike
                if is_sure and not taken @ column:
                    members.append(node)
                    break
            else:
                sets.append([node])
        return [sorted(members, key=free.index) for members in sets if len(members) > 1]


def with_factors(model: Model, sets: list[list[Node]]) -> Model:
    """Each set as factor(a + 2*b + 3*c), whose dummies keep the columns' names."""
    terms = list(model.terms)
    for first, *others in sets:
        coded = [first.spelling, *(f"{k}*{node.spelling}" for k, node in enumerate(others, 2))]
        terms[terms.index((first,))] = (parse(f"factor({' + '.join(coded)})"),)
        terms = [term for term in terms if term[0] not in others]
    return replace(model, terms=tuple(terms))
