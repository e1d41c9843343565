"""A model: its terms, its filter and its options, whichever language it was typed in."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dpplan.data.formula.cells import References, Term, references_in_r, references_in_stata
from dpplan.data.formula.dialect import Dialect
from dpplan.data.formula.evaluate import CONDITIONS
from dpplan.data.formula.fit_options import FitOptions
from dpplan.data.formula.questions import Question
from dpplan.data.formula.r_spelling import Spelling
from dpplan.data.formula.syntax import Node, parse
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
    terms: tuple[Term, ...]  # the exogenous predictors
    where: str  # a filter that came with the model: Stata's `if`, or R's `subset`
    dialect: Dialect = Dialect.R
    confidence: float | None = None  # from Stata's level()
    notes: tuple[str, ...] = ()
    mentioned: tuple[str, ...] = ()  # every column that it names, even to leave it out
    where_known: str = ""  # Stata's `if`, were no comparison met by a missing value
    stata: StataFactors = field(default_factory=StataFactors)
    has_pattern: bool = False  # such as . or inc*, which may mean other columns of another table
    options: FitOptions = field(default_factory=FitOptions)
    endogenous: tuple[Term, ...] = ()
    instruments: tuple[Term, ...] = ()  # those that are not among the predictors
    questions: tuple[Question, ...] = ()  # from the lines after it
    is_xt: bool = False  # its absorbed effect is a Stata panel, which has rules of its own

    @property
    def every_term(self) -> tuple[Term, ...]:
        """In the order of their columns."""
        return *self.endogenous, *self.terms, *self.instruments

    @property
    def nodes(self) -> list[Node]:
        """Each expression once, the outcome first. The weight is not among them."""
        nodes = (node for term in self.every_term for node in term)
        return list(dict.fromkeys([self.outcome, *nodes]))

    @property
    def weight(self) -> Node | None:
        return parse(self.options.weights) if self.options.weights else None

    @property
    def is_plain(self) -> bool:
        """Whether it is ordinary least squares, with an intercept and nothing more."""
        return self.options == FitOptions() and not self.endogenous and not self.questions

    @property
    def can_be_centred(self) -> bool:
        """Whether `call` spells it, and shifting its outcome or `terms` leaves the fit as it is."""
        is_linear = self.options.family == "linear" and self.options.has_constant
        return is_linear and not self.endogenous and self.call is not None

    def instrumented(self, endogenous: Sequence[Term], instruments: Sequence[Term]) -> "Model":
        """An exogenous predictor is its own instrument, so it need not be listed as one."""
        if not endogenous:
            raise InputError(
                "The model has instruments, but no endogenous predictor. Name one, or remove them."
            )
        for role, others in (("exogenous", self.terms), ("an instrument", instruments)):
            if both := [term for term in endogenous if not not_among([term], others)]:
                name = ":".join(node.label for node in both[0])
                raise InputError(f'"{name}" is listed both as endogenous and as {role}. Keep one.')
        excluded = not_among(instruments, self.terms)
        return replace(self, endogenous=tuple(endogenous), instruments=excluded)

    def with_nodes(self, change: Callable[[Node], Node]) -> "Model":
        """With each expression of the predictors and the instruments changed."""
        endogenous, terms, instruments = (
            tuple(tuple(map(change, term)) for term in part)
            for part in (self.endogenous, self.terms, self.instruments)
        )
        return replace(self, endogenous=endogenous, terms=terms, instruments=instruments)

    def references(self, factors: Collection[Node]) -> References:
        """The cells of each term that get no column, by the rule of the model's own dialect."""

        def of(terms: Sequence[Term]) -> References:
            if self.dialect is Dialect.R:
                return references_in_r(terms, factors, self.options.has_constant)
            return references_in_stata(terms, set(factors) - self.stata.without_base)

        first_stage = of((*self.terms, *self.instruments)) if self.instruments else {}
        return first_stage | of((*self.endogenous, *self.terms))

    @property
    def formula(self) -> str | None:
        """The model as a bare R formula, without `where`. None unless that says it all."""
        return replace(self, where="").call if self.is_plain else None

    @property
    def call(self) -> str | None:
        """The whole model in R. None where R has no words for it, or would code it otherwise."""
        if self.questions or self.options.repeats_rows:
            return None
        if self.dialect is Dialect.STATA:
            factors, in_r = self.stata.nodes, replace(self, dialect=Dialect.R)
            omits = any((node,) in self.every_term for node in self.stata.omitted)
            if omits or self.references(factors) != in_r.references(factors):
                return None
        terms, endogenous, instruments = (
            [":".join(map(spelt_as_term, term)) for term in part]
            for part in (self.terms, self.endogenous, self.instruments)
        )
        outcome = self.outcome.spelling
        return Spelling(outcome, terms, endogenous, instruments, self.options, self.where).call


def spelt_as_term(node: Node) -> str:
    return f"({node.spelling})" if node.calls(*CONDITIONS) else node.spelling


def distinct(terms: list[Term]) -> list[Term]:
    found: dict[frozenset[Node], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    check_term_count(len(found))
    return list(found.values())


def not_among(terms: Iterable[Term], others: Iterable[Term]) -> tuple[Term, ...]:
    unwanted = set(map(frozenset, others))
    return tuple(term for term in terms if frozenset(term) not in unwanted)
