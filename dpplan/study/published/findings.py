"""Checks that both sources' findings share."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from dpplan.display.charts.spec import Axis, Chart, Series
from dpplan.display.formatting import percent, ratio
from dpplan.population.scenario import Scenario
from dpplan.study.exhibit import Finding
from dpplan.study.labels import described
from dpplan.study.plots import Panel, groups, one_cell_a_point
from dpplan.study.records import PLUGIN, varying, where

# Our reading of "barely changes" and "is cut", as shares of the ESS that they are compared with.
BARELY = 0.15
CUT = 0.75


def _paired(table: pd.DataFrame, setting: str, value: Any, base: Any) -> pd.DataFrame:
    """The rows with `value`, each with the ESS of its twin that has `base`, in `base_ess`."""
    same = [name for name in varying(table) if name != setting] + ["term"]
    twins = where(table, **{setting: base})[[*same, "ess"]].rename(columns={"ess": "base_ess"})
    return where(table, **{setting: value}).merge(twins, on=same)


def ess_ratios(table: pd.DataFrame, setting: str, value: Any, base: Any) -> "pd.Series[float]":
    pairs = _paired(table, setting, value, base)
    return pairs["ess"] / pairs["base_ess"]


def range_of(values: "pd.Series[float]", spell: Callable[[float], str] = percent) -> str:
    low, high = spell(values.min()), spell(values.max())
    return low if low == high else f"{low} to {high}"


def keeps_more(claim: str, table: pd.DataFrame, setting: str, better: str, worse: str) -> Finding:
    ratios = ess_ratios(table, setting, better, worse)
    return Finding(
        claim,
        f"Its ESS is higher in {(ratios > 1).sum()} of {len(ratios)} comparisons, by a factor of "
        f"{range_of(ratios, ratio)}.",
        bool((ratios > 1).all()),
    )


def _against_baseline(table: pd.DataFrame, changed: Mapping[str, Any]) -> "pd.Series[float]":
    ((setting, values),) = changed.items()
    return ess_ratios(table, setting, values, getattr(Scenario(), setting))


def cuts_ess(claim: str, table: pd.DataFrame, **changed: Any) -> Finding:
    """`changed` names one setting of the scenario, with the values that the claim is about."""
    ratios = _against_baseline(table, changed)
    ours = f"It falls to {range_of(ratios)} of the baseline's."
    return Finding(claim, ours, bool((ratios < CUT).all()))


def spares_ess(claim: str, table: pd.DataFrame, **changed: Any) -> Finding:
    ratios = _against_baseline(table, changed)
    median = percent(ratios.median())
    ours = f"It is {range_of(ratios)} of the baseline's, and {median} at the median."
    return Finding(claim, ours, bool(((ratios - 1).abs() < BARELY).all()))


def ess_scatter(table: pd.DataFrame, setting: str, base: str) -> list[Panel]:
    """Each cell and term's ESS against that of its twin with `base`."""
    others = tuple(value for value in table[setting].unique() if value != base)
    by_mechanism = setting != "mechanism" and table[PLUGIN].any()
    most, panels = float(table["n"].max()), []
    baseline = described({setting: base})
    diagonal = Series("equal ESS", [0, most], [0, most])
    for panel, rows in groups(table, ["mechanism"] if by_mechanism else []):
        lines = list(groups(_paired(rows, setting, others, base), [setting]))
        points = [
            Series(described(line), own["base_ess"], own["ess"], "points") for line, own in lines
        ]
        chart = Chart(
            f"ESS against that with {baseline}: each term and cell"
            + (f", {described(panel)}" if panel else ""),
            Axis(f"ESS with {baseline}"),
            Axis("ESS"),
            (*points, diagonal),
        )
        panels.append(Panel(chart, tuple(one_cell_a_point(own) for _, own in lines)))
    return panels
