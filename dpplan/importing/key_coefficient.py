"""The coefficient that a model is most likely run for."""

from collections.abc import Sequence
from itertools import combinations, product, takewhile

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


def _leading_product(terms: Sequence[Term]) -> frozenset[Node]:
    """The first interaction of an a##(b c) or (a b)##c that the terms start with."""
    mains = [term[0] for term in takewhile(lambda term: len(term) == 1, terms)]
    for split in range(1, len(mains)):
        pairs = [frozenset(pair) for pair in product(mains[:split], mains[split:])]
        if set(pairs) == set(map(frozenset, terms[len(mains) :][: len(pairs)])):
            return pairs[0]
    return frozenset()


def key_coefficient(design: Design) -> str:
    terms = design.model.endogenous or design.model.terms
    interaction = _leading_interaction(terms) or _leading_product(terms)
    crossed = [recipe.name for recipe in design.recipes if recipe.term == interaction]
    return next(term for term in (*crossed, *design.terms) if term != INTERCEPT)
