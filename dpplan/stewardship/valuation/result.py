"""The outcome of a valuation, in figures, words and charts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dpplan.display.charts.spec import Axis, Chart, Rule, Series
from dpplan.display.formatting import number, percent
from dpplan.stewardship.valuation.plan import SplitRule
from dpplan.stewardship.valuation.preferences import Preferences
from dpplan.stewardship.wording import paragraphs, shown
from dpplan.support.types import Floats

RULES: dict[SplitRule, str] = {
    "proportional": "In proportion to value",
    "least-error": "Least error, weighted by value",
}
_HEADINGS = {
    "table": "Table",
    "valuation": "Valuation",
    "valuation_se": "Its SE",
    "cells": "Noisy cells",
    "epsilon": "ε",
    "noise_sd": "Noise in a cell (SD)",
    "margin_95": "95% of cells within ±",
}
_MOST_BARS, _MOST_CELLS_SHOWN = 25, 20_000


@dataclass(frozen=True, eq=False)
class Valuation:
    tables: pd.DataFrame
    cells: pd.DataFrame
    characteristics: pd.DataFrame
    preferences: Preferences
    epsilon: float
    rule: SplitRule

    def _column(self, name: str) -> Floats:
        return self.tables[name].to_numpy(dtype=float)

    def shares(self, rule: SplitRule) -> Floats:
        """Each table's share of ε. The cube root minimises Σ v·k·Δ²/ε², by Lagrange's method."""
        weights = self._column("valuation")
        if rule == "least-error":
            weights = np.cbrt(weights * self._column("cells") * self._column("sensitivity") ** 2)
        return weights / float(weights.sum())

    def _noise(self, shares: Floats) -> Floats:
        """The SD of Laplace noise, √2·Δ/ε."""
        return np.asarray(np.sqrt(2) * self._column("sensitivity") / (self.epsilon * shares))

    def weighted_error(self, shares: Floats) -> float:
        """The root of the cells' mean noise variance, each weighted by its table's valuation."""
        weights = self._column("valuation") * self._column("cells")
        return float(np.sqrt(np.average(self._noise(shares) ** 2, weights=weights)))

    @property
    def summary(self) -> pd.DataFrame:
        shares = self.shares(self.rule)
        noise = self._noise(shares)
        margin = noise / np.sqrt(2) * np.log(20)  # Laplace noise exceeds t scales with chance e⁻ᵗ
        return self.tables.assign(
            share=shares, epsilon=self.epsilon * shares, noise_sd=noise, margin_95=margin
        )

    @property
    def headline(self) -> str:
        best = self.summary.sort_values("valuation", ascending=False, kind="stable").iloc[0]
        tied = np.isclose(self._column("valuation"), best["valuation"]).sum() > 1
        return (
            f'"{best["table"]}" is {"among those " * int(tied)}worth most, with '
            f"{percent(best['valuation'])} of the value. It gets ε = {number(best['epsilon'])} of "
            f"{number(self.epsilon, 6)}, which leaves noise of about "
            f"±{number(best['noise_sd'], 2)} in each cell."
        )

    @property
    def comparison(self) -> str:
        even = np.full(len(self.tables), 1 / len(self.tables))
        proportional, least = (self.weighted_error(self.shares(rule)) for rule in RULES)
        return (
            f"Weighted by value, a cell's noise is {number(proportional)} with ε in proportion to "
            f"value, {number(self.weighted_error(even))} with an even split, and {number(least)} "
            "with the least-error split."
        )

    @property
    def shown_tables(self) -> pd.DataFrame:
        return shown(self.summary, _HEADINGS)

    @cached_property
    def cell_grids(self) -> dict[str, pd.DataFrame]:
        """The cells' valuations, laid out as their tables if the file gave rows and columns."""
        if not {"row", "col"}.issubset(self.cells.columns):
            return {}
        return {
            str(name): own.pivot(index="row", columns="col", values="valuation")
            .reindex(index=own["row"].unique(), columns=own["col"].unique())
            .rename_axis(index=None, columns=None)
            for name, own in self.cells.groupby("table", sort=False)
            if own["row"].nunique() * own["col"].nunique() <= _MOST_CELLS_SHOWN
        }

    def project_items(self) -> list[dict[str, Any]]:
        """Items for a project that splits its budget by weight."""
        return [
            {
                "name": row["table"],
                "weight": row["share"],
                "table": {"cells": row["cells"], "sensitivity": row["sensitivity"]},
            }
            for row in self.summary.to_dict("records")
        ]

    def chart(self) -> Chart:
        top = np.sort(np.argsort(-self._column("valuation"), kind="stable")[:_MOST_BARS])
        names = self.tables["table"].to_numpy(dtype=str)[top]
        return Chart(
            "Share of ε under each rule"
            + f", for the {_MOST_BARS} most valued tables" * (len(top) < len(self.tables)),
            Axis(""),
            Axis("Share of ε", percent=True),
            tuple(Series(RULES[rule], names, self.shares(rule)[top], "bars") for rule in RULES),
        )

    def describe(self) -> str:
        terms = self.preferences.table
        used = terms[terms["term"].isin(self.characteristics.columns)]
        listed = used if self.preferences.covariance is None else terms
        return paragraphs(
            self.headline,
            self.shown_tables,
            self.comparison,
            self.preferences.origin,
            listed.to_string(index=False, float_format=lambda value: number(value, 5)),
            *self.preferences.cautions,
        )


def coefficient_chart(preferences: Preferences) -> Chart:
    terms = preferences.table[preferences.table["term"].isin(list(preferences.coefficients))]
    terms = terms.sort_values("coefficient", ascending=False)
    value, reach = terms["coefficient"].to_numpy(), 1.96 * terms["se"].to_numpy()
    names = terms["term"].to_numpy(dtype=str)
    return Chart(
        "What each characteristic adds to a table's appeal, with 95% intervals",
        Axis(""),
        Axis("Coefficient"),
        (Series("Coefficient", names, value, "points", value - reach, value + reach),),
        (Rule("y", 0, "No effect"),),
    )
