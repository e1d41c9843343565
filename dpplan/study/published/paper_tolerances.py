"""Figures 9 to 12 of Williams, Barrientos, Snoke and Bowen (2024): economists' tolerances."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from dpplan.display.formatting import listing, percent
from dpplan.regression.plan import Tolerances
from dpplan.study.exhibit import Exhibit, Finding
from dpplan.study.grid import CASE, Grid
from dpplan.study.plots import Plot
from dpplan.study.published.findings import range_of
from dpplan.study.published.paper_tables import EPSILONS, SCENARIOS, SNRS
from dpplan.study.records import where

_MEDIAN = Tolerances()  # the defaults are the median economist's
_IMBALANCE, _COLLINEARITY = "imbalance 0.01", "collinearity 0.9"
EXTREMES = ("baseline", _IMBALANCE, _COLLINEARITY, "skew 50", "heteroscedasticity 2")
_GRID = Grid({"snr": SNRS, "epsilon": EPSILONS}, {name: SCENARIOS[name] for name in EXTREMES})


def _mostly_met(
    metric: str, floor: float, worst_cases: tuple[str, ...], table: pd.DataFrame
) -> list[Finding]:
    null = where(table, snr=0, epsilon=EPSILONS[:3])[metric]
    signal = where(table, snr=SNRS[1:])
    short = signal[signal[metric] < floor]
    lowest = signal.groupby(CASE)[metric].min().nsmallest(len(worst_cases))
    exceptions = listing([name.split()[0] for name in worst_cases])
    shares = listing([f"{percent(share)} under {case}" for case, share in lowest.items()])
    last = short["epsilon"].max()
    cure = f"Nothing falls short above ε = {last:g}." if len(short) else "Nothing falls short."
    return [
        Finding(
            "At SNR 0, many runs miss the tolerance.",
            f"Up to ε = 5, {range_of(1 - null)} of runs do.",
            bool(null.min() < floor),
        ),
        Finding(
            "With any signal, the great majority meet it.",
            f"{percent(signal[metric].mean(), 1)} of runs do, over all cells and terms.",
            bool(signal[metric].mean() > 0.85),
        ),
        Finding(
            f"The exception is {exceptions}, until ε is large.",
            f"The lowest shares that meet it: {shares}. {cure}",
            set(lowest.index) == set(worst_cases) and not last >= 10,
        ),
    ]


def _ci_ratio_findings(table: pd.DataFrame) -> list[Finding]:
    small = where(table, epsilon=(0.5, 1))["meets_ci_ratio"]
    x1 = where(table, case="baseline", epsilon=5, term="x1")
    baseline = x1.set_index("snr")["meets_ci_ratio"]
    at_10 = where(table, epsilon=10, case=(_IMBALANCE, _COLLINEARITY))
    fails = at_10.groupby([CASE, "snr"])["meets_ci_ratio"].min() < _MEDIAN.assurance
    return [
        Finding(
            "Below ε = 5, no run meets the tolerance.",
            f"{percent(small.mean(), 1)} of runs do, and {percent(small.max())} in the best cell.",
            bool(small.max() < 0.05),
        ),
        Finding(
            "At ε = 5 it depends on the SNR and the scenario.",
            f"For x1 in the baseline, {percent(baseline[0])} of runs meet it at SNR 0 and "
            f"{percent(baseline[6])} at SNR 6.",
            bool(baseline[0] - baseline[6] > 0.5),
        ),
        Finding(
            "Even at ε = 10, imbalance and collinearity often fail.",
            f"Some term falls short in {fails.sum()} of their {len(fails)} cells.",
            bool(fails.mean() >= 0.5),
        ),
    ]


def _figure(
    number: int, title: str, metric: str, check: Callable[[pd.DataFrame], list[Finding]]
) -> Exhibit:
    return Exhibit(
        f"figure-{number}",
        f"Figure {number}: {title}",
        "The share of runs within the median economist's tolerance, in the most extreme form of "
        "each scenario. Laplace, n = 100,000, DP range bounds, bootstrap intervals.",
        _GRID,
        (Plot(metric, "epsilon", (CASE,), ("snr",), "worst"),),
        check=check,
        note="The paper draws every term. A chart here shows the worst of x1 to x5, and "
        "summary.csv has them all. For imbalance we take a share of 0.01.",
    )


def _share_figure(number: int, title: str, metric: str, floor: float, *worst_cases: str) -> Exhibit:
    return _figure(number, title, metric, partial(_mostly_met, metric, floor, worst_cases))


TOLERANCE_FIGURES = (
    _share_figure(9, "same sign", "sign_match", 1 - _MEDIAN.sign_mismatch, _IMBALANCE),
    _share_figure(
        10, "same significance", "significance_match", 1 - _MEDIAN.significance_mismatch, _IMBALANCE
    ),
    _share_figure(
        11, "error within 10%", "meets_error", _MEDIAN.assurance, _IMBALANCE, _COLLINEARITY
    ),
    _figure(12, "CI ratio within 1.25", "meets_ci_ratio", _ci_ratio_findings),
)
