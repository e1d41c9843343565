"""Finds the terms that the lines after a model name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dpplan.data.formula.coding import Recipe
from dpplan.data.formula.follow_ups import MAX_FOLLOW_UPS, Combination, FollowUp, JointTest, Margin
from dpplan.data.formula.questions import (
    LinearSum,
    MarginQuestion,
    Mention,
    Piece,
    Question,
    SumQuestion,
    ZeroQuestion,
)
from dpplan.data.formula.syntax import Node
from dpplan.data.formula.values import Labels, quoted
from dpplan.data.formula.variables import INTERCEPT
from dpplan.support.errors import InputError
from dpplan.support.types import Floats

_TOLERANCE = 1e-10


def _piece(node: Node) -> Piece:
    """Of the nodes that a Stata term becomes: x, I(x^2) or as.integer(g == 2)."""
    (column,) = node.names()
    if node.calls("as.integer"):
        level = node.args[0].args[1]
        return Piece(column, 0, level.value if level.kind == "text" else level.spelling)
    return Piece(column, int(float(node.args[0].args[1].value)) if node.calls("I") else 1)


def _fits(wanted: frozenset[Piece], pieces: frozenset[Piece]) -> bool:
    return len(wanted) == len(pieces) and all(
        piece in wanted or piece._replace(level=None) in wanted for piece in pieces
    )


class _Terms:
    def __init__(
        self,
        kept: Sequence[Recipe],
        dropped: Sequence[Recipe],
        factors: Mapping[Node, Labels],
        has_intercept: bool,
    ) -> None:
        self._recipes, self._factors = kept, factors
        self.names = [INTERCEPT] * has_intercept + [recipe.name for recipe in kept]
        self._kept = [frozenset[Piece]()] * has_intercept + [*map(self._pieces, kept)]
        self._dropped = [*map(self._pieces, dropped)]

    def _pieces(self, recipe: Recipe) -> frozenset[Piece]:
        levels = (
            Piece(node.names()[0], 0, self._factors[node].levels[code])
            for node, code in recipe.dummies
        )
        return frozenset((*map(_piece, recipe.numeric), *levels))

    def _unknown(self, mention: Mention, line: str) -> InputError:
        bases = [Piece(n.names()[0], 0, labels.levels[0]) for n, labels in self._factors.items()]
        why = f"is not a term of the model. Its terms are {quoted(self.names, 8)}."
        if any(_fits(each, pieces) for each in mention.products for pieces in self._dropped):
            why = "is left out of the model, as constant or collinear. Remove it from that line."
        elif any(piece in bases for each in mention.products for piece in each):
            why = "is at a base level, so it has no coefficient. Remove it from that line."
        return InputError(f'In "{line[:60]}", "{mention.typed}" {why}')

    def _places(self, mention: Mention, line: str) -> list[int]:
        found = [
            place
            for place, pieces in enumerate(self._kept)
            if any(_fits(each, pieces) for each in mention.products)
        ]
        if not found:
            raise self._unknown(mention, line)
        return found

    def _row(self, total: LinearSum, line: str) -> Floats:
        """The multiple of each term, and then the constant."""
        row = np.zeros(len(self.names) + 1)
        for mention, multiple in total.items():
            places = [-1] if mention is None else self._places(mention, line)
            if mention is not None and len(places) > 1:
                raise InputError(
                    f'In "{line[:60]}", "{mention.typed}" stands for {len(places)} terms. Name '
                    "one, as in 2.region, or test them all with testparm."
                )
            row[places[0]] += multiple
        return row

    def combination(self, question: SumQuestion) -> Iterator[Combination]:
        """Nothing for a term by its own name, which has a row already."""
        line, name = f"lincom {question.name}", question.name
        row = self._row(question.total, line)
        if not row[:-1].any():
            raise InputError(f'No coefficient is left in "{line[:60]}". Name at least one.')
        if name not in self.names:
            yield Combination(name, row[:-1], float(row[-1]))
        elif np.count_nonzero(row) > 1 or row[self.names.index(name)] != 1:
            yield Combination(line, row[:-1], float(row[-1]))

    def test(self, question: ZeroQuestion) -> JointTest:
        places = [at for mention in question.listed for at in self._places(mention, question.name)]
        listed = np.eye(len(self.names) + 1)[list(dict.fromkeys(places))]
        listed = listed[1:] - listed[0] if question.only_equal else listed
        kept = np.empty((0, len(self.names) + 1))
        basis = kept.copy()  # of the kept rows, orthonormal in their terms' part
        for row in (*(self._row(total, question.name) for total in question.sums), *listed):
            rest = row - (basis[:, :-1] @ row[:-1]) @ basis
            if (size := np.linalg.norm(rest[:-1])) > _TOLERANCE * np.linalg.norm(row[:-1]):
                kept, basis = np.vstack([kept, row]), np.vstack([basis, rest / size])
            elif abs(rest[-1]) > _TOLERANCE * max(abs(row).max(), abs(kept).max(initial=0)):
                raise InputError(
                    f'The restrictions of "{question.name[:60]}" can\'t all hold. Remove one.'
                )
        if not len(kept):
            raise InputError(f'"{question.name[:60]}" restricts nothing. Name other terms.')
        return JointTest(question.name, kept[:, :-1], 0.0 - kept[:, -1])

    def _margins_of(self, column: str, line: str) -> dict[Piece, Margin]:
        """The derivative of a number, or the change to each level of a factor."""
        nodes = [node for recipe in self._recipes for node in recipe.term if column in node.names()]
        factors = {node for node in nodes if node in self._factors}
        pieces = {node: _piece(node) for node in nodes if node not in factors}
        dummies = [node for node, piece in pieces.items() if not piece.power]
        if bool(factors) + bool(dummies) + (len(dummies) < len(pieces)) > 1:
            raise InputError(
                f'"{line[:60]}" needs "{column}" to enter the model in one way: as c.{column} '
                f"throughout, or as i.{column}."
            )
        found = {}
        for node in factors:
            for code, level in list(enumerate(self._factors[node].levels))[1:]:
                name = f"dydx({node.label}[{level}])"
                found[Piece(column, 0, level)] = Margin(name, column, ((node, code),))
        for node in dummies:
            codes = tuple((other, int(other == node)) for other in dummies)
            found[pieces[node]] = Margin(f"dydx({node.label})", column, codes)
        if pieces and not dummies:
            return {Piece(column, 1): Margin(f"dydx({column})", column)}
        # A level with a term left out has no effect that the data can tell.
        in_kept, in_dropped = (set().union(*each) for each in (self._kept, self._dropped))
        return {piece: each for piece, each in found.items() if piece in in_kept - in_dropped}

    def margins(self, question: MarginQuestion) -> Iterator[Margin]:
        if not question.listed:
            columns = (piece.column for pieces in self._kept for piece in sorted(pieces))
            for column in dict.fromkeys(columns):
                yield from self._margins_of(column, question.name).values()
        for mention in question.listed:
            found = [
                margin
                for (wanted,) in mention.products
                for piece, margin in self._margins_of(wanted.column, question.name).items()
                if wanted.level in (None, piece.level)
            ]
            if not found:
                as_levels = [frozenset([Piece(each.column)]) for (each,) in mention.products]
                products = (*mention.products, *as_levels)
                raise self._unknown(replace(mention, products=products), question.name)
            yield from found


def answered(
    questions: Sequence[Question],
    kept: Sequence[Recipe],
    dropped: Sequence[Recipe],
    factors: Mapping[Node, Labels],
    has_intercept: bool,
) -> tuple[FollowUp, ...]:
    """`kept` and `dropped` are the predictors' columns. What is asked twice is listed once."""
    if not questions:
        return ()
    terms = _Terms(kept, dropped, factors, has_intercept)
    found: list[FollowUp] = []
    for question in questions:
        if isinstance(question, SumQuestion):
            found += terms.combination(question)
        elif isinstance(question, ZeroQuestion):
            found.append(terms.test(question))
        else:
            found += terms.margins(question)
    by_name = {each.name: each for each in found}
    if clashes := [name for name in by_name if name in terms.names]:
        raise InputError(f'Two rows would be named "{clashes[0]}". Rename that column.')
    if len(by_name) > MAX_FOLLOW_UPS:
        raise InputError(
            f"The lines after the model ask for {len(by_name):,} results, and at most "
            f"{MAX_FOLLOW_UPS} are allowed. Ask for fewer."
        )
    return tuple(by_name.values())
