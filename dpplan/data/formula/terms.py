"""A model's terms, and what + - * : and ^ mean to the right of an R formula's ~."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from dpplan.data.formula import unsupported
from dpplan.data.formula.cells import Term, in_r_order, references_in_r, references_in_stata
from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.evaluate import CONDITIONS
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.unsupported import refuse
from dpplan.data.formula.variables import check_term_count
from dpplan.support.errors import InputError


@dataclass(frozen=True)
class StataFactors:
    """What a Stata line says of its factors that their nodes don't."""

    nodes: frozenset[Node] = frozenset()
    without_base: frozenset[Node] = frozenset()  # ibn.
    omitted: Mapping[Node, frozenset[str]] = field(default_factory=dict)  # o2., in a main effect


@dataclass(frozen=True)
class Model:
    """Its nodes and its filter are R, whichever language it was typed in."""

    outcome: Node
    terms: tuple[Term, ...]
    where: str  # a filter that came with the model: Stata's `if`, or R's `subset`
    dialect: Dialect = Dialect.R
    confidence: float | None = None  # from Stata's level()
    notes: tuple[str, ...] = ()
    mentioned: tuple[str, ...] = ()  # every column that it names, even to leave it out
    where_known: str = ""  # Stata's `if`, were no comparison met by a missing value
    stata: StataFactors = field(default_factory=StataFactors)
    has_pattern: bool = False  # such as . or inc*, which may mean other columns of another table

    @property
    def nodes(self) -> list[Node]:
        """Each expression once, the outcome first."""
        return list(dict.fromkeys([self.outcome, *(node for term in self.terms for node in term)]))

    def references(self, factors: Collection[Node]) -> dict[Term, set[frozenset[Node]]]:
        """The cells of each term that get no column, by the rule of the model's own dialect."""
        if self.dialect is Dialect.R:
            return references_in_r(self.terms, factors)
        return references_in_stata(self.terms, set(factors) - self.stata.without_base)

    @property
    def formula(self) -> str | None:
        """The model in R, without `where`. None where R would code Stata's terms otherwise."""
        if self.dialect is Dialect.STATA:
            factors = self.stata.nodes
            omits = any((node,) in self.terms for node in self.stata.omitted)
            if omits or self.references(factors) != references_in_r(self.terms, factors):
                return None
        terms = " + ".join(":".join(map(spelt_as_term, term)) for term in self.terms)
        return f"{self.outcome.spelling} ~ {terms}"

    @property
    def call(self) -> str | None:
        """`formula`, with `where` too."""
        if self.formula and self.where:
            return f"lm({self.formula}, subset = {self.where})"
        return self.formula


def spelt_as_term(node: Node) -> str:
    return f"({node.spelling})" if node.calls(*CONDITIONS) else node.spelling


def distinct(terms: list[Term]) -> list[Term]:
    found: dict[frozenset[Node], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    check_term_count(len(found))
    return list(found.values())


def _not_a_term(node: Node) -> InputError:
    return InputError(f'To use "{node.spelling}" as a term, write I({node.spelling}).')


def _products(left: list[Term], right: list[Term]) -> list[Term]:
    return [tuple(dict.fromkeys(a + b)) for a in left for b in right]


def expand(node: Node, others: list[Term]) -> list[Term]:
    """`others` is what a dot stands for."""
    if node.calls("|"):
        has_instruments = any(part.calls("~") for part in node.walk())
        absorbed = f"{unsupported.ABSORBED} Nor are instrumental variables (IV) or clustering."
        reason = unsupported.INSTRUMENTS if has_instruments else absorbed
        refuse(f"| {node.args[1].spelling}", reason)
    if node.kind == "number" and node.spelling in ("T", "F"):
        raise InputError(f'The table has no column "{node.spelling}". Mind its letter case.')
    if node.kind == "number" and float(node.value) == 1:
        return [()]
    if (node.kind == "number" and float(node.value) == 0) or node.calls("u-"):
        if node.names():
            raise _not_a_term(node)
        refuse(node.spelling, unsupported.NO_INTERCEPT)
    if node.spelling == ".":
        return distinct(others)
    is_bracketed = node.calls("(") and node.args[0].calls(*CONDITIONS) and node.names()
    if is_bracketed and not node.args[0].calls("|"):
        return [(node.args[0],)]
    if node.calls("(", "u+"):
        return expand(node.args[0], others)
    if node.calls("^"):
        return _power(node, others)
    if node.calls("+", "-", "*", ":"):
        left, right = (expand(side, others) for side in node.args)
        if node.calls("+"):
            return distinct(left + right)
        if node.calls("-"):
            return _without(left, right, node)
        if () in left + right:
            raise _not_a_term(node)
        return distinct((left + right if node.calls("*") else []) + _products(left, right))
    if node.kind == "call" and not node.value[0].isalpha():
        raise _not_a_term(node)
    if not node.names():
        raise InputError(
            f"{node.spelling} is not a column. Put a name with spaces or signs in backticks, and "
            "arithmetic inside I(), as in I(2 * x)."
        )
    return [(node,)]


def removed(node: Node, others: list[Term]) -> list[Node]:
    """The expressions that stand after a minus. `node` is one that `expand` has accepted."""
    if not node.calls("+", "-", "*", ":", "^", "(", "u+"):
        return []
    inner = [each for side in node.args for each in removed(side, others)]
    own = expand(node.args[1], others) if node.calls("-") else []
    return [*inner, *(each for term in own for each in term)]


def _without(terms: list[Term], unwanted: list[Term], node: Node) -> list[Term]:
    if () in unwanted:
        refuse("- 1", unsupported.NO_INTERCEPT)
    gone = set(map(frozenset, unwanted))
    if not gone & set(map(frozenset, terms)):
        raise InputError(
            f'"- {node.args[1].spelling}" removes a term that the model doesn\'t have. To '
            "subtract, write I(a - b). Put a name with a hyphen in backticks."
        )
    return [term for term in terms if frozenset(term) not in gone]


def _power(node: Node, others: list[Term]) -> list[Term]:
    base, power = expand(node.args[0], others), node.args[1]
    # R reads a bare x^2 as x, in silence.
    if len(base) < 2 or power.kind != "number" or float(power.value) not in range(1, 10):
        raise _not_a_term(node)
    terms = base
    for _ in range(int(float(power.value)) - 1):
        terms = distinct(_products(base, terms))
    return in_r_order(terms)
