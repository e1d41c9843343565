"""A model as the choices in a page's pickers, and back."""

from dataclasses import dataclass

import pandas as pd

from dpplan.data.formula.reading import read_model
from dpplan.data.formula.syntax import Node, quote_name
from dpplan.data.formula.terms import spelt_as_term
from dpplan.data.formula.values import names_of, resolve
from dpplan.support.errors import InputError


@dataclass(frozen=True)
class ModelPicks:
    """Each choice is spelt as in a formula: a column's name, or any other term."""

    outcome: str | None = None
    takes_log: bool = False
    predictors: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()  # the predictors that stand inside factor()
    where: str = ""  # a filter that came with the model, and that `formula` leaves out
    confidence: float | None = None  # likewise

    @classmethod
    def of(cls, frame: pd.DataFrame, formula: str) -> "ModelPicks":
        """Raises InputError for text that no R formula spells, unless it only lacks predictors."""
        if not formula.strip():
            return cls()
        has_predictors = not formula.rstrip().endswith("~")
        model = read_model(formula if has_predictors else f"{formula} placeholder", frame)
        if model.formula is None:
            raise InputError("R would code these Stata terms otherwise. Edit the line itself.")
        columns = names_of(frame)

        def spell(node: Node) -> str:
            if node.kind == "name":
                return quote_name(resolve(node.value, columns))
            return spelt_as_term(node)

        def inside(node: Node, function: str) -> Node | None:
            is_plain = node.calls(function) and [each.kind for each in node.args] == ["name"]
            return node.args[0] if is_plain else None

        predictors, categories = [], []
        for term in model.terms if has_predictors else ():
            column = inside(term[0], "factor") if len(term) == 1 else None
            predictors.append(spell(column) if column else ":".join(map(spell, term)))
            categories += predictors[-1:] if column else []
        logged = inside(model.outcome, "log")
        return cls(
            spell(logged or model.outcome),
            logged is not None,
            tuple(dict.fromkeys(predictors)),
            tuple(dict.fromkeys(categories)),
            model.where,
            model.confidence,
        )

    @property
    def formula(self) -> str:
        if self.outcome is None:
            return ""
        terms = [
            f"factor({term})" if term in self.categories else term
            for term in self.predictors
            if term != self.outcome
        ]
        outcome = f"log({self.outcome})" if self.takes_log else self.outcome
        return f"{outcome} ~ {' + '.join(terms)}".rstrip()
