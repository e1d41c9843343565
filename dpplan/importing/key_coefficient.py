"""The coefficient that a model is most likely run for."""

from collections.abc import Sequence
from itertools import combinations

from dpplan.data.formula.cells import Term
from dpplan.data.formula.design import Design
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.variables import INTERCEPT


def _leading_interaction(terms: Sequence[Term]) -> frozenset[Node]:
    """The highest term of an a##b or a##b##c that the terms start with."""
    for count in range(len(terms).bit_length(), 1, -1):
        first = [term[0] for term in terms[:count]]
        full = {frozenset(some) for size in range(count) for some in combinations(first, size + 1)}
        if len(full) == 2**count - 1 and full == set(map(frozenset, terms[: len(full)])):
            return frozenset(first)
    return frozenset()


def key_coefficient(design: Design) -> str:
    interaction = _leading_interaction(design.model.endogenous or design.model.terms)
    crossed = [recipe.name for recipe in design.recipes if recipe.term == interaction]
    return next(term for term in (*crossed, *design.terms) if term != INTERCEPT)
