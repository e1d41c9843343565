"""A finished study: its table, its words and its files."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from dpplan.display.formatting import MISSING, counted, listing, number, percent, ratio
from dpplan.regression.assessment.metrics import PREDICTION_FIGURES
from dpplan.regression.mechanisms.base import MECHANISMS
from dpplan.regression.mechanisms.plugins.fitting import UNCHECKED
from dpplan.study.catalogue import TITLES
from dpplan.study.exhibit import ExhibitResult
from dpplan.study.labels import capitalised, setting_name, setting_value
from dpplan.study.plan import StudyPlan
from dpplan.study.plots import groups
from dpplan.study.records import CELL, FAILED_RUNS, PLUGIN, WORST, varying

_MOST_ROWS_PRINTED = 100
_RUNS_TO_COMPARE = 1000


def _spelt(setting: str, row: "pd.Series[Any]") -> str:
    is_idle = setting == "calibration" and setting not in row[CELL].plan.privacy.options
    return MISSING if is_idle and not row[PLUGIN] else setting_value(setting, row[setting])


def cell_table(table: pd.DataFrame) -> pd.DataFrame:
    """One formatted row a cell, for the term that its verdict names. Its index is the cells."""
    settings = varying(table)
    if "case" in settings:  # a case's name stands for what it sets
        by_case = table.groupby("case")
        settings = [s for s in settings if s == "case" or by_case[s].nunique().max() > 1]
    rows = {}
    for _, row in table[table[WORST]].iterrows():
        spelt = {capitalised(setting_name(name)): _spelt(name, row) for name in settings}
        rows[row[CELL]] = spelt | {
            "Privacy unit": row["privacy_unit"],
            "Total ε": number(row["total_epsilon"], 7),
            "Verdict": row["verdict"],
            "Worst term": row["term"],
            "ESS": number(row["ess"]),
            "CI ratio": ratio(row["ci_ratio"]),
            "Coverage": percent(row["coverage"]),
            "Power": percent(row["power"]),
            "Failed runs": percent(row["failed"]),
        }
    cells = pd.DataFrame(list(rows.values()), index=list(rows))
    return cells.drop(columns="Privacy unit") if set(table["privacy_unit"]) == {"row"} else cells


def _in_brief(shown: ExhibitResult) -> str:
    exhibit = shown.exhibit
    line = textwrap.fill(f"{exhibit.title}. {shown.headline}", 100, subsequent_indent="    ")
    if exhibit.tabulate is None:
        return line
    figures = exhibit.tabulate(shown.table).to_string(index=False)
    return "\n\n".join([line, figures, textwrap.fill(exhibit.chart_key, 100)])


@dataclass(frozen=True, eq=False)
class StudyResult:
    plan: StudyPlan
    table: pd.DataFrame  # every setting and figure, with columns for the study's own use
    exhibits: tuple[ExhibitResult, ...]
    resumed: int  # cells that an earlier run had finished
    skipped: int  # cells of a built-in study with too many rows for a plug-in
    unfit: Mapping[str, int]  # each reason why a mechanism can't fit a model, with its cells' count

    @property
    def title(self) -> str:
        return self.plan.title or TITLES.get(self.plan.builtin or "", "Study")

    @property
    def cell_count(self) -> int:
        return int(self.table[CELL].nunique())

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row a cell and term: the settings that are swept, and then the figures."""
        table = self.table
        settings = {name for cell in table[CELL].unique() for name in cell.settings}
        swept = [name for name in self.plan.dimensions if name in table] + varying(table)
        swept = [name for name in swept if name != "case" or self.plan.builtin is None]
        figures = [name for name in table.columns if name not in settings and name[0] != "_"]
        return table[list(dict.fromkeys([*swept, *figures]))].reset_index(drop=True)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """One row for each published figure, beside ours. Empty for a study of your own."""
        rows = [
            (shown.exhibit.name, c.setting, c.metric, c.published, *c.ours, c.allowance, c.agrees)
            for shown in self.exhibits
            for c in shown.comparisons
        ]
        names = "exhibit setting metric published ours ours_se allowance agrees"
        return pd.DataFrame(rows, columns=names.split())

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """What a reader must know: failed runs, skipped cells, and guarantees that don't hold."""
        cells = self.table.drop_duplicates(CELL)
        messages = []
        for at, own in groups(cells[cells[PLUGIN]], ["mechanism"]):
            if failed := own[FAILED_RUNS].sum():
                faults = [cause for cause in own["cause"] if cause]
                why = faults[0] if faults else "the model had no fit, as with an empty category"
                messages.append(
                    f'The plug-in "{at["mechanism"]}" failed in {failed:,} of '
                    f"{own['runs'].sum():,} runs. The first time, {why}. A failed run meets no "
                    "tolerance, and stays out of medians and coverage."
                )
        if self.plan.builtin and (runs := self.plan.base.simulation.runs) < _RUNS_TO_COMPARE:
            messages.append(
                f"With only {runs} runs a cell, rare escaped bounds may be missed, so take the "
                f"comparisons as rough. They are meant for {_RUNS_TO_COMPARE:,} runs or more."
            )
        if self.skipped:
            messages.append(
                f"{self.skipped:,} cells of plug-ins were left out, as their n is too large to "
                "draw every row. With fewer runs, a larger n fits."
            )
        messages += [f"Left out: {counted(n, 'cell')}. {why}" for why, n in self.unfit.items()]
        if len(units := list(cells["privacy_unit"].unique())) > 1:
            messages.append(
                f"The cells protect different units ({listing(units)}), so the same ε is not the "
                "same guarantee in each."
            )
        for metric in dict.fromkeys(c.y for c in self.plan.charts if c.y in PREDICTION_FIGURES):
            if empty := int(cells[metric].isna().sum()):
                messages.append(
                    f"{metric} is empty in {counted(empty, 'cell')}, for lack of a prediction "
                    "interval in the model or its release."
                )
        if cells[PLUGIN].any():
            messages.append(UNCHECKED)
        mechanisms = [cell.plan.privacy for cell in cells[CELL]]
        if any(each.flaw or each.bounds_rule.range_of_samples for each in mechanisms):
            known = [*MECHANISMS.values(), *mechanisms]
            flawed = " or ".join(dict.fromkeys(each.label for each in known if each.flaw))
            messages.append(
                f"Cells with local or group bounds, or with {flawed}, are not formally private."
            )
        messages += dict.fromkeys(each.status for each in mechanisms if each.status)
        if robust := list(dict.fromkeys(e.label for e in mechanisms if e.only_group_errors)):
            messages.append(
                f"With {listing(robust)}, errors are always robust or clustered, and so are those "
                "without privacy that ESS and CI ratio compare with."
            )
        return tuple(messages)

    def describe(self) -> str:
        paragraphs = [f"{self.title}: {self.cell_count:,} cells.", *self.warnings]
        if self.plan.builtin:
            body = "\n".join(map(_in_brief, self.exhibits))
        else:
            shown = self.table[CELL].unique()[:_MOST_ROWS_PRINTED]
            body = cell_table(self.table).head(len(shown)).to_string(index=False)
            if len(shown) < self.cell_count:
                body += f"\nThese are the first {len(shown)} cells. The CSV table has them all."
        return "\n\n".join([*(textwrap.fill(each, 100) for each in paragraphs), body])
