"""Charts from a study's table. Each point remembers the cell that it came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from dpplan.display.charts.spec import Axis, Chart, Rule, Series
from dpplan.regression.assessment.metrics import PREDICTION_FIGURES
from dpplan.study.grid import Cell
from dpplan.study.labels import capitalised, described, metric_name, setting_name, setting_value
from dpplan.study.pooling import Estimate, pooled, worst
from dpplan.study.records import CELL, MODEL, PLUGIN, where

ERRORS_SHOWN = 2
_NOT_SHARES = ("ess", "ci_ratio", "bias")
# The label of the mark that a metric should reach, and the column that holds it.
_MARKS = {
    "ess": ("no privacy noise", "n"),
    **dict.fromkeys(
        ("coverage", "ols_coverage", *PREDICTION_FIGURES), ("nominal level", "confidence")
    ),
    "ci_ratio": ("tolerance", "tolerances.ci_ratio"),
    "sign_match": ("tolerance", "tolerances.sign_mismatch"),
    "significance_match": ("tolerance", "tolerances.significance_mismatch"),
    "meets_error": ("assurance", "tolerances.assurance"),
    "meets_ci_ratio": ("assurance", "tolerances.assurance"),
}

# For each point of a series, the cells that it is the mean of.
Sources = tuple[tuple[Cell, ...], ...]


@dataclass(frozen=True)
class Panel:
    """A chart, with the sources of its first series. A guide, such as a diagonal, has none."""

    chart: Chart
    sources: tuple[Sources, ...] = ()

    def cells_at(self, series: int, point: int) -> tuple[Cell, ...]:
        return self.sources[series][point] if series < len(self.sources) else ()


def one_cell_a_point(rows: pd.DataFrame) -> Sources:
    return tuple((cell,) for cell in rows[CELL])


def groups(
    table: pd.DataFrame, names: Sequence[str]
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each combination of these columns' values, in the table's order, with its rows."""
    if not names:
        yield {}, table
        return
    for values, rows in table.groupby(list(names), sort=False, dropna=False):
        yield dict(zip(names, values, strict=True)), rows


def _rules(table: pd.DataFrame, metric: str) -> tuple[Rule, ...]:
    """The mark to reach, where all cells have the same one."""
    if metric in ("bias", "relative_bias"):
        return (Rule("y", 0, "no bias"),)
    if metric not in _MARKS:
        return ()
    label, column = _MARKS[metric]
    if table[column].nunique() > 1:
        return ()
    value = float(table[column].iloc[0])
    return (Rule("y", 1 - value if column.endswith("_mismatch") else value, label),)


def _y_axis(metric: str, label: str, lines: Sequence[Series], rules: Sequence[Rule]) -> Axis:
    """One scale for all of a plot's panels, so that they can be compared by eye."""
    ends = [np.ravel([line.low, line.y, line.high]) for line in lines]
    values = np.concatenate([*ends, [rule.value for rule in rules]])
    values = values[np.isfinite(values)]
    percent = metric not in _NOT_SHARES
    if metric == "ci_ratio" or not len(values):
        return Axis(label, log=metric == "ci_ratio", percent=percent)
    low, high = (0.0 if metric.startswith("ess") else values.min()), values.max()
    margin = 0.08 * (high - low) or 0.05
    return Axis(label, percent=percent, span=(float(low - margin / 2), float(high + margin)))


@dataclass(frozen=True)
class Plot:
    """`y` against `x`: a line for each combination of `lines`, a chart for each of `panels`."""

    y: str
    x: str
    lines: tuple[str, ...] = ()
    panels: tuple[str, ...] = ()
    # The terms that get a panel each; or else the mean over all terms, or the worst focus term.
    terms: tuple[str, ...] | Literal["mean", "worst"] = "mean"
    evenly_spaced: bool = True

    def __call__(self, table: pd.DataFrame) -> list[Panel]:
        lines, panels = self.lines, self.panels
        if table[PLUGIN].any() and "mechanism" not in (self.x, *lines, *panels):
            if not lines or {"calibration", "interval"} & set(lines):
                lines = ("mechanism", *lines)
            else:
                panels = (*panels, "mechanism")
        if isinstance(self.terms, tuple):
            table = pd.concat([where(table, term=term) for term in self.terms])
            panels = ("term", *panels)
        drawn = [
            (panel, [self._line(line, own) for line, own in groups(rows, lines)], rows)
            for panel, rows in groups(table, panels)
        ]
        every = [line for _, own, _ in drawn for line, _ in own]
        rules = [rule for *_, rows in drawn for rule in _rules(rows, self.y)]
        y_axis = _y_axis(self.y, self._y_name(table), every, rules)
        x_axis, charts = self._x_axis(table), []
        for panel, own, rows in drawn:
            series, sources = zip(*own, strict=True)
            chart = Chart(self._title(panel, rows), x_axis, y_axis, series, _rules(rows, self.y))
            charts.append(Panel(chart, sources))
        return charts

    def _y_name(self, table: pd.DataFrame) -> str:
        return metric_name(self.y, table[MODEL])

    def _title(self, panel: dict[str, Any], table: pd.DataFrame) -> str:
        terms = {"mean": "all terms", "worst": "worst term"}.get(str(self.terms), "")
        parts = filter(None, [terms * (self.y not in PREDICTION_FIGURES), described(panel)])
        return ": ".join(filter(None, [self._y_name(table), ", ".join(parts)]))

    def _is_numeric(self, table: pd.DataFrame) -> bool:
        return not self.evenly_spaced and table[self.x].dtype.kind in "if"

    def _x_axis(self, table: pd.DataFrame) -> Axis:
        values = table[self.x]
        wide = self._is_numeric(table) and 0 < 20 * values.min() <= values.max()
        return Axis(capitalised(setting_name(self.x)), log=bool(wide))

    def _point(self, rows: pd.DataFrame) -> Estimate:
        return pooled(worst(rows, self.y) if self.terms == "worst" else rows, self.y)

    def _line(self, settings: dict[str, Any], table: pd.DataFrame) -> tuple[Series, Sources]:
        ordered = table[self.x].dtype.kind in "if"
        table = table.sort_values(self.x, kind="stable") if ordered else table
        points = [(at[self.x], rows) for at, rows in groups(table, [self.x])]
        x = [at if self._is_numeric(table) else setting_value(self.x, at) for at, _ in points]
        y, error = np.array([self._point(rows) for _, rows in points]).T
        series = Series(
            described(settings) or self._y_name(table),
            x,
            y,
            "line" if ordered else "points",
            low=y - ERRORS_SHOWN * error,
            high=y + ERRORS_SHOWN * error,
        )
        return series, tuple(tuple(rows[CELL].unique()) for _, rows in points)
