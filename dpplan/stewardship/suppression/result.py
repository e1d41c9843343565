"""A safe pattern: the tables to publish, and the steward's confidential audit."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dpplan.display.formatting import counted, listing, percent
from dpplan.stewardship.suppression.costs import CellCosts
from dpplan.stewardship.suppression.links.finding import Links
from dpplan.stewardship.suppression.plan import SuppressionPlan
from dpplan.stewardship.suppression.printing import Printer
from dpplan.stewardship.suppression.solving.pattern import Pattern
from dpplan.stewardship.suppression.solving.problem import DOWN, UP
from dpplan.stewardship.suppression.structure import marks
from dpplan.stewardship.suppression.structure.layout import Layout, in_full
from dpplan.stewardship.valuation.preferences import Preferences
from dpplan.stewardship.valuation.values import CELL_COLUMNS
from dpplan.stewardship.wording import paragraphs
from dpplan.support.types import Bools, Floats

HIDDEN = "x"
MARKS = {"primary": "●", "secondary": "○"}


@dataclass(frozen=True, eq=False)
class Suppression:
    plan: SuppressionPlan
    layout: Layout
    links: Links
    pattern: Pattern
    costs: CellCosts
    total_cost: float
    file_notes: tuple[str, ...]

    @property
    def preferences(self) -> Preferences | None:
        return self.costs.preferences

    @cached_property
    def _kinds(self) -> "pd.Series[str]":
        kinds = [self.pattern.problem.sensitive, self.pattern.hidden]
        names = np.select(kinds, ["primary", "secondary"], "published")
        return pd.Series(names[self.links.variables], dtype="str")

    @property
    def status(self) -> "pd.Series[str]":
        """For each row of the audit."""
        return self._kinds[self.layout.printed].reset_index(drop=True)

    @cached_property
    def _printer(self) -> Printer:
        return Printer(self.layout, (self._kinds != "published").to_numpy())

    def _end(self, sign: int) -> Floats:
        """Of each sensitive cell's feasible interval."""
        end = self.layout.values + sign * self.pattern.audit.reach[sign][self.links.variables]
        return np.where(self._kinds == "primary", end.clip(0), np.nan)

    @cached_property
    def _is_unsettled(self) -> Bools:
        """Where there was no time to find the whole interval. What was found is wide enough."""
        unsettled = self.pattern.problem.sensitive & ~self.pattern.audit.is_settled
        return np.asarray(unsettled[self.links.variables])

    @property
    def summary(self) -> pd.DataFrame:
        """The audit, which is confidential: each sensitive cell's feasible interval."""
        found = pd.DataFrame(
            {"status": self._kinds, "lower": self._end(DOWN), "upper": self._end(UP)}
        )
        if self._is_unsettled.any():
            found["may_be_wider"] = self._is_unsettled
        labels = self._printer.labels().rename(columns={name: f"{name}_label" for name in found})
        return labels.join(found).iloc[self.layout.printed].reset_index(drop=True)

    def _published_values(self, style: str) -> "pd.Series[str]":
        spelt = pd.Series([format(value, style) for value in self.layout.values], dtype="str")
        return spelt.where(self._kinds == "published", HIDDEN)

    @cached_property
    def publishable(self) -> pd.DataFrame:
        """No hidden value, and no sign of which hidden cells are the sensitive ones."""
        return self._printer.table(self._published_values(".15g"))

    def grids(self, *, confidential: bool = False) -> dict[str, pd.DataFrame]:
        """Each table as text. The steward's own view shows and marks the hidden values."""
        text = self._published_values(",.15g")
        if confidential:
            values = zip(self._kinds, self.layout.values, strict=True)
            text = pd.Series(
                [f"{MARKS.get(kind, '')} {in_full(value)}".strip() for kind, value in values]
            )
        return self._printer.grids(text)

    @property
    def intervals(self) -> pd.DataFrame:
        """One row a sensitive cell, as text."""
        problem, lower, upper = self.pattern.problem, self._end(DOWN), self._end(UP)
        rows, printed = [], self.layout.printed
        for cell in printed[self.status == "primary"].tolist():
            value, variable = self.layout.values[cell], self.links.variables[cell]
            low, high = f"{lower[cell]:,.12g}", f"{upper[cell]:,.12g}"
            known = f"{low} or more" if math.isinf(upper[cell]) else f"{low} to {high}"
            known += ", or wider" * bool(self._is_unsettled[cell])
            least, most = value - problem.down[variable], value + problem.up[variable]
            rows.append(
                (self.layout.names[cell], in_full(value), f"{least:,.12g} to {most:,.12g}", known)
            )
        headings = ["Sensitive cell", "Value", "Must stay possible", "A reader can narrow it to"]
        return pd.DataFrame(rows, columns=headings)

    @property
    def headline(self) -> str:
        primary, secondary = (int((self.status == name).sum()) for name in ("primary", "secondary"))
        if not primary:
            return "No cell is sensitive, so nothing needs to be hidden."
        lost = f"{percent(self.pattern.cost / (self.total_cost or 1), 1)} of the value"
        if self.costs.measure == "count":
            lost = f"counts that sum to {in_full(self.pattern.cost)}"
        cost = f", which loses {lost}" if secondary and self.costs.measure != "cells" else ""
        return (
            f"To protect {counted(primary, 'sensitive cell')}, hide "
            f"{f'{secondary:,} more' if secondary else 'no others'}{cost}."
        )

    @property
    def assurance(self) -> str:
        """What was audited, and no more."""
        known = ["the published cells", "the totals"]
        known += ["the links between the tables"] * bool(self.links.found)
        known += ["the threshold"] * bool(self.plan.sensitive_up_to)
        is_sensitive = (self._kinds == "primary").to_numpy()
        may_be_zero = self.plan.hide_zeros or (self.layout.values[is_sensitive] == 0).any()
        known.append("that no cell is negative" if may_be_zero else "that no hidden cell is 0")
        return f"The pattern passed its audit, against a reader who knows {listing(known, 6)}."

    @property
    def optimality(self) -> str:
        if not self.pattern.gap:
            return "No safe pattern loses less."
        cause = "when the solver failed," if self.pattern.solver_failed else "at its time limit"
        return (
            f"The search stopped {cause} with an optimality gap of "
            f"{percent(self.pattern.gap, 1)}: the best safe pattern may lose up to that much less."
        )

    def _link_notes(self) -> list[str]:
        notes = []
        if links := self.links.found:
            notes.append(f"The tables are audited together: {self.links.described}.")
        if self.links.by_chance:
            notes.append(
                f"{self.links.by_chance:,} matches between tables are of a kind that this many "
                "tables make by chance. They are not linked, and the audit doesn't cover them."
            )
        if len(self.layout.tables) > 1:
            notes.append(
                f"The audit covers no {'other ' * bool(links)}link between the tables. If one is "
                'a part or the sum of others, put them in one table with a column such as "sex" '
                'and its Total. Give other shared cells one label in a column named "link".'
            )
        return notes

    def _shape_notes(self) -> list[str]:
        sheet, notes = self.layout.sheet, [*self.layout.notes]
        names = [f'"{name}"' for name in sheet.labels.columns]
        if sheet.rest is None:
            labels = listing(names[:-1], 6)
            notes.insert(0, f"The file is read as a cross-tab, with labels in {labels}.")
        else:
            if names != ['"row"', '"col"']:
                notes.insert(0, f'The figures are in "{sheet.heading}", by {listing(names, 6)}.')
            traits = self.preferences.coefficients if self.preferences else ()
            used = [*CELL_COLUMNS, *marks.marking_columns(sheet.rest), *traits]
            if spare := sheet.rest.others(used):
                names = [f'"{name}"' for name in spare]
                notes.append(f"Left out of the tables to publish: {listing(names, 6)}.")
        if self._printer.is_reordered:
            notes.append(
                "The table's order followed the size of its figures, which would hint at the "
                "hidden ones. It is now sorted by label."
            )
        return notes

    @property
    def notes(self) -> list[str]:
        notes = [*self._link_notes(), *self._shape_notes()]
        if count := int(self._is_unsettled[self.layout.printed].sum()):
            notes.append(
                f"For {counted(count, 'sensitive cell')} the audit shows enough to pass, but did "
                "not find the whole range. A longer time limit gives it more time."
            )
        if self.costs.measure == "cells":
            notes.append(
                "The file has no characteristics or valuations, so all cells are worth the same, "
                "and the pattern hides the fewest."
            )
        return notes

    def describe(self) -> str:
        """The tables to publish, and nothing that is confidential."""
        tables = [f"{name}\n{grid.to_string()}" for name, grid in self.grids().items()]
        return paragraphs(*tables, f"{HIDDEN} is a hidden cell.")
