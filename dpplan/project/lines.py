"""One item of a project, at its share of the budget."""

import re
from collections import Counter
from dataclasses import dataclass

from dpplan.display.formatting import MISSING, listing, number
from dpplan.project.appraisers import Background
from dpplan.project.items import Item
from dpplan.project.plan import Entry
from dpplan.summaries.result import BriefVerdict
from dpplan.summaries.simulator import Need

NOT_PLANNED = "not planned"


def show_epsilon(value: float) -> str:
    return number(value, 4)


@dataclass(frozen=True, eq=False)
class BudgetLine:
    """An item at its share. A rehearsed one has an `entry`, and a deleted one no `need`."""

    item: Item
    entry: Entry | None
    epsilon: float
    verdict: BriefVerdict
    need: Need | None
    background: Background

    @property
    def is_planned(self) -> bool:
        return self.verdict.outcome != NOT_PLANNED

    @property
    def status(self) -> str:
        if not self.is_planned:
            return NOT_PLANNED
        if self.entry is None:
            return "planned" if self.item.epsilon is None else "locked"
        if self.entry.released:
            return "released"
        return "deleted" if self.entry.deleted else "rehearsed"

    @property
    def key_coefficient(self) -> str:
        """With its estimate on the planning data, if there is only one."""
        terms, estimates = self.background.key_terms, self.background.estimates
        if len(terms) == 1:
            return f"{terms[0]} = {number(estimates[terms[0]])}"
        return listing(terms, 3) or ("Every slope" if estimates else MISSING)

    @property
    def simplification(self) -> str:
        """A sentence on the factor outside the focus that takes most terms, if any takes three."""
        model, keys = self.background.model, self.background.key_terms
        if model is None or not keys:
            return ""
        terms = list(self.background.estimates)[: model.coefficients]
        sizes = Counter(re.sub(r"\[[^]]*]", "", term) for term in terms if term not in keys)
        for factor, size in sizes.most_common(1):
            if size > 2:
                return f"{factor} takes {size} of its {len(terms)} terms, and fewer need less ε."
        return ""

    @property
    def protects(self) -> str:
        if not self.is_planned:
            return MISSING
        if not self.item.is_formally_private:
            return "No guarantee"
        return f"Each {self.background.unit or 'row'}"

    @property
    def bounds_epsilon(self) -> float:
        return self.item.bounds_epsilon if self.epsilon else 0.0

    @property
    def enough(self) -> float | None:
        """The ε that a waiting item needs to pass: its lock, if that passes."""
        if self.item.epsilon is not None and self.verdict.passes:
            return self.epsilon
        return self.need.epsilon if self.need else None

    @property
    def needs(self) -> str:
        if self.need is None:
            return MISSING
        return self.with_bounds(self.need.epsilon) if self.need.epsilon else "No ε is enough"

    def with_bounds(self, epsilon: float | None) -> str:
        if not epsilon:
            return MISSING
        bounds = self.item.bounds_epsilon
        return show_epsilon(epsilon) + (f" + {show_epsilon(bounds)} for bounds" if bounds else "")
