"""Which cells of each term get no column, by R's rule and by Stata's.

Both give a term some sets of its factors. A cell is left out where every factor of one set is at
its reference level. So {a} and {b} give the usual interaction, and {a, b} one base cell.
"""

from collections.abc import Collection, Sequence
from itertools import combinations

from dpplan.data.formula.syntax import Node
from dpplan.data.formula.variables import TOO_MANY_INTERACTIONS
from dpplan.support.errors import InputError

# A product of expressions. The empty one is the intercept.
Term = tuple[Node, ...]
References = dict[Term, set[frozenset[Node]]]

_MOST_FACTORS_IN_A_TERM = 6  # seven factors of two levels make 128 cells, over MAX_TERMS


def in_r_order(terms: Sequence[Term]) -> list[Term]:
    """R fits main effects first, then pairs, and so on."""
    return sorted(terms, key=len)


def references_in_r(
    terms: Sequence[Term], factors: Collection[Node], has_intercept: bool = True
) -> References:
    """A factor loses its reference level if an earlier term holds all the rest of its term.

    Without an intercept, the first factor that would lose it keeps it.
    """
    earlier: list[set[Node]] = [set()]
    found: References = {}
    for term in in_r_order(terms):
        found[term] = {
            frozenset([node])
            for node in term
            if node in factors and any(set(term) - {node} <= other for other in earlier)
        }
        earlier.append(set(term))
    if not has_intercept and (first := next(filter(None, found.values()), None)):
        as_written = (frozenset([node]) for term in terms for node in term)
        first.remove(next(each for each in as_written if each in first))
    return found


def references_in_stata(terms: Sequence[Term], factors: Collection[Node]) -> References:
    """Factors share a base cell if the term without them is in the model too."""
    present = {frozenset(term) for term in [(), *terms]}
    found: References = {}
    for term in terms:
        own = [node for node in term if node in factors]
        if len(own) > _MOST_FACTORS_IN_A_TERM:
            raise InputError(TOO_MANY_INTERACTIONS)
        found[term] = set()
        for size in range(1, len(own) + 1):
            for some in map(frozenset, combinations(own, size)):
                if frozenset(term) - some in present and not any(map(some.issuperset, found[term])):
                    found[term].add(some)
    return found
