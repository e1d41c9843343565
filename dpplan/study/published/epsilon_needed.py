"""The total ε that each mechanism needs on the paper's scenarios, beside Newton steps."""

import math
from collections.abc import Iterator

import pandas as pd

from dpplan.display.charts.spec import Axis, Chart, Series
from dpplan.display.formatting import exact, exact_percent, listing, number
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.newton import Newton
from dpplan.regression.mechanisms.registry import DEFAULT
from dpplan.study.exhibit import Exhibit, Finding
from dpplan.study.grid import CASE, Contest
from dpplan.study.labels import capitalised
from dpplan.study.least_epsilon import LADDER, RESOLUTION
from dpplan.study.plots import Panel
from dpplan.study.published.findings import range_of
from dpplan.study.published.paper_tables import SCENARIOS
from dpplan.study.published.paper_tolerances import EXTREMES
from dpplan.study.records import CELL, WORST

NONE_PASSES = "no ε passes"
_CONTENDERS = (
    {"mechanism": "laplace"},
    {"mechanism": "gaussian"},
    {"mechanism": "gaussian", "calibration": "tight"},
    {"mechanism": "mos"},
    {"mechanism": "newton"},
)
_CASES = {
    "baseline": {},
    "SNR 0": {"snr": 0},
    "SNR 6": {"snr": 6},
    **{name: SCENARIOS[name] for name in EXTREMES},
}


def _name(privacy: Mechanism) -> str:
    if "calibration" in privacy.options:
        return f"{privacy.label} ({'tight' if privacy.calibration == 'tight' else 'paper'})"
    return privacy.label + " (not formally private)" * bool(privacy.flaw)


def _by_contender(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """One row a scenario and one column a contender, each in the study's order."""
    cells = table[table[WORST]]
    cells = cells.assign(
        contender=[_name(cell.plan.privacy) for cell in cells[CELL]],
        needed=cells["total_epsilon"].where(cells["verdict"] == "passes"),
    )
    wide = cells.pivot(index=CASE, columns="contender", values=column)
    return wide.reindex(index=cells[CASE].unique(), columns=cells["contender"].unique())


def needed(table: pd.DataFrame) -> pd.DataFrame:
    """The least total ε that passes, or NaN where none does."""
    return _by_contender(table, "needed")


def _scenario_name(case: str, totals: "pd.Series[float]") -> str:
    """A missing bar would read as an ε of 0, so the label says what it means."""
    failing = listing(list(totals.index[totals.isna()]), len(totals))
    return capitalised(case) + f" ({NONE_PASSES}: {failing})" * bool(failing)


def _chart(table: pd.DataFrame) -> list[Panel]:
    totals, cells = needed(table), _by_contender(table, CELL)
    names = [_scenario_name(str(case), own) for case, own in totals.iterrows()]
    gaps = f", and no bar means that {NONE_PASSES}" * bool(totals.isna().any(axis=None))
    chart = Chart(
        f"The total ε needed to pass: lower is better{gaps}",
        Axis("Scenario"),
        Axis("Total ε"),
        tuple(Series(str(name), names, own.to_numpy(), "bars") for name, own in totals.items()),
    )
    return [Panel(chart, tuple(tuple((cell,) for cell in own) for _, own in cells.items()))]


def _table(table: pd.DataFrame) -> pd.DataFrame:
    spelt = needed(table).map(lambda total: NONE_PASSES if math.isnan(total) else number(total))
    spelt = spelt.mask(_by_contender(table, "epsilon") == LADDER[0], spelt + " or less")
    spelt = spelt.rename(index=capitalised).rename_axis(index="Scenario", columns=None)
    return spelt.reset_index()


def _sentences(totals: pd.DataFrame) -> Iterator[str]:
    newton, rivals = totals[Newton.label], totals.drop(columns=Newton.label)
    for name, own in rivals.items():
        if len(times := (own / newton).dropna()):
            span = range_of(times, lambda each: number(each, 2))
            scope = "" if len(times) == len(totals) else ", where both pass"
            yield f"{name} needs {span} times the total ε of {Newton.label}{scope}."
    for case, own in rivals.iterrows():
        ours = newton[str(case)]
        if len(cheaper := own[own < ours]):
            figures = listing([f"{number(total)} for {name}" for name, total in cheaper.items()])
            yield f"Under {case}, {Newton.label} need more: {number(ours)}, against {figures}."
    for name, own in totals.items():
        if len(failing := own.index[own.isna()]):
            yield f"With {name}, {NONE_PASSES} under {listing(list(failing), len(totals))}."


def _findings(table: pd.DataFrame) -> list[Finding]:
    return [Finding("", sentence) for sentence in _sentences(needed(table))]


EPSILON_NEEDED = Exhibit(
    "epsilon-needed",
    "The ε that each mechanism needs",
    f"Newton steps release only corrections to a public synthetic file's fit. {Newton.status} "
    "To pass, x1 to x5 must all meet the median economist's tolerances, with n = 100,000.",
    Contest({}, _CASES, _CONTENDERS),
    (_chart,),
    check=_findings,
    note="The scenarios are the paper's baseline at SNR 1, 0 and 6, and its extremes at SNR 1. "
    "Laplace and Gaussian add noise to sums, within DP range bounds. “Paper” has the paper's "
    "settings, and “tight” has dpplan's calibration, which gives the same guarantee with less "
    f"noise. Gaussian and Newton steps also spend δ = {DEFAULT.delta:g}, a weaker guarantee than "
    "Laplace's. Newton steps need a public synthetic file, whose own cost in privacy is not "
    f"counted. It is simulated as a small sample with {exact_percent(1 - Newton().fidelity)} of "
    "each column shuffled.",
    tabulate=_table,
    chart_key=f"Totals for Laplace and Gaussian include the paper's ε of "
    f"{exact(DEFAULT.bounds_epsilon)} for bounds. The search runs from ε = {exact(LADDER[0])} to "
    f"{exact(LADDER[-1])}, and stops within {exact_percent(RESOLUTION)} of an ε that fails. Monte "
    "Carlo error comes on top of that: solving a cell in the planner gives it.",
)
