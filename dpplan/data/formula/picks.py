"""A model as the choices in a page's pickers, and back."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import pandas as pd

from dpplan.data.formula.cells import Term
from dpplan.data.formula.fit_options import Crossing, FitOptions
from dpplan.data.formula.r_spelling import Spelling
from dpplan.data.formula.reading import read_unfinished
from dpplan.data.formula.syntax import Node, quote_name
from dpplan.data.formula.terms import Model, spelt_as_term
from dpplan.data.formula.values import names_of, resolve
from dpplan.support.errors import InputError


class BeyondPickers(InputError):
    """The model can be read, but the pickers would lose a part of it."""


def _check_can_be_picked(model: Model) -> None:
    if model.call is None:
        part = "these Stata terms"
        if model.questions or model.options.repeats_rows:
            part = "the lines after this model" if model.questions else "frequency weights"
        raise BeyondPickers(f"The pickers are off, since no R formula has {part}. Edit the text.")


def _column_inside(node: Node, function: str) -> Node | None:
    is_plain = node.calls(function) and [each.kind for each in node.args] == ["name"]
    return node.args[0] if is_plain else None


@dataclass(frozen=True)
class ModelPicks:
    """Each choice is spelt as in a formula: a column's name, or any other term."""

    outcome: str | None = None
    takes_log: bool = False
    predictors: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()  # the predictors and instruments that stand inside factor()
    where: str = ""  # a filter that came with the model, and that `formula` leaves out
    confidence: float | None = None  # likewise
    endogenous: tuple[str, ...] = ()  # among the predictors
    instruments: tuple[str, ...] = ()
    options: FitOptions = field(default_factory=FitOptions)

    @classmethod
    def of(cls, frame: pd.DataFrame, formula: str) -> "ModelPicks":
        """Raises InputError for text that no R call spells, unless it only lacks predictors."""
        if not formula.strip():
            return cls()
        model = read_unfinished(formula + " 1" * formula.rstrip().endswith("~"), frame)
        _check_can_be_picked(model)
        columns = names_of(frame)
        categories: list[str] = []

        def spell(node: Node) -> str:
            if node.kind == "name":
                return quote_name(resolve(node.value, columns))
            return spelt_as_term(node)

        def picked(terms: Iterable[Term]) -> tuple[str, ...]:
            found = []
            for term in terms:
                column = _column_inside(term[0], "factor") if len(term) == 1 else None
                found.append(spell(column) if column else ":".join(map(spell, term)))
                categories.extend(found[-1:] if column else ())
            return tuple(dict.fromkeys(found))

        def in_full(crossing: Crossing) -> Crossing:
            return tuple(resolve(name, columns) for name in crossing)

        parts = (model.endogenous, model.terms, model.instruments)
        endogenous, exogenous, instruments = map(picked, parts)
        logged, options, weight = _column_inside(model.outcome, "log"), model.options, model.weight
        picks = cls(
            spell(logged or model.outcome),
            logged is not None,
            (*endogenous, *exogenous),
            tuple(dict.fromkeys(categories)),
            model.where,
            model.confidence,
            endogenous,
            instruments,
            replace(
                options,
                cluster=in_full(options.cluster),
                absorbed=tuple(map(in_full, options.absorbed)),
                weights=spell(weight) if weight and weight.kind == "name" else options.weights,
            ),
        )
        # A column has one place in the pickers, as a number or as a category.
        if len({*picks.predictors, *instruments}) < sum(map(len, parts)) and endogenous:
            raise BeyondPickers("The pickers are off, since a column has two roles. Edit the text.")
        return picks

    def picking(self, name: str, value: Any) -> "ModelPicks":
        """With one field changed, of these or of their options. `errors` takes its cluster too."""
        if name in (each.name for each in fields(self)):
            return replace(self, **{name: value})
        value = tuple(value) if isinstance(value, list) else value
        if name == "errors":
            options = self.options.with_errors(*value)
        else:
            options = replace(self.options, **{name: value})
        if name == "family":
            options = options.with_errors(options.errors, options.cluster)
        return replace(self, options=options.tidied())

    @property
    def formula(self) -> str:
        if self.outcome is None:
            return ""

        def spelt(terms: Iterable[str]) -> list[str]:
            others = (term for term in terms if term != self.outcome)
            return [f"factor({term})" if term in self.categories else term for term in others]

        outcome = f"log({self.outcome})" if self.takes_log else self.outcome
        exogenous = spelt(term for term in self.predictors if term not in self.endogenous)
        endogenous = spelt(term for term in self.predictors if term in self.endogenous)
        call = Spelling(outcome, exogenous, endogenous, spelt(self.instruments), self.options).call
        return f"{outcome} ~" if call == f"{outcome} ~ 1" else call
