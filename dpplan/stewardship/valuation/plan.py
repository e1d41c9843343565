"""The plan of kind "valuation"."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

import pandas as pd
from pydantic import model_validator

from dpplan.data.tables.source import TableSource
from dpplan.plan.base import Plan, Section
from dpplan.plan.fields import Epsilon, Finite, Named, Text, between, whole
from dpplan.stewardship.columns import FromFile, plain_name
from dpplan.stewardship.valuation.examples import simulated_views
from dpplan.stewardship.valuation.preferences import PUBLISHED, Preferences
from dpplan.stewardship.valuation.views import Views, estimate_preferences

SplitRule = Literal["proportional", "least-error"]


class Valuing(FromFile):
    """A file of cells, and where the coefficients that value them come from."""

    views: Views | None = None
    coefficients: Named[Finite] = {}

    @property
    def source(self) -> TableSource:
        """A row named Total is a cell like any other, and labels stay as they were typed."""
        return super().source.model_copy(update={"keep_summary_rows": True})

    def page_views(self, given: pd.DataFrame | None, folder: Path | None) -> pd.DataFrame | None:
        """The user's own, if there are any."""
        return (self.views or Views()).table(given, folder)

    def preferences(self, page_views: pd.DataFrame | None) -> Preferences:
        if page_views is not None:
            found = estimate_preferences(page_views, self.views or Views())
        elif self.views is not None:
            found = estimate_preferences(simulated_views(), self.views)
            found = replace(found, origin=f"The page views are simulated. {found.origin}")
        else:
            found = PUBLISHED
        return found.with_coefficients(self.coefficients)


class Candidate(Section):
    """A table by the share of its cells that has each characteristic."""

    name: Text
    cells: Annotated[int, whole(1, 10**9)] = 1
    sensitivity: Annotated[float, between(1e-9, 1e12)] = 1.0
    characteristics: Named[Finite] = {}


class ValuationPlan(Valuing, Plan):
    kind: Literal["valuation"] = "valuation"
    epsilon: Epsilon = 1.0
    rule: SplitRule = "proportional"
    tables: tuple[Candidate, ...] = ()

    @model_validator(mode="after")
    def _one_list_of_tables(self) -> Self:
        if self.tables and self.file:
            raise ValueError("Give the candidates in a file or as [[tables]], not both.")
        names = [plain_name(table.name) for table in self.tables]
        if "" in names or len(set(names)) < len(names):
            raise ValueError("Every table needs a name of its own.")
        return self
