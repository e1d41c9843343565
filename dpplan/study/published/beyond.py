"""What the sources didn't run: other sample sizes, better settings, and a wider range of ε."""

import math
from collections.abc import Iterator

import pandas as pd
from scipy.optimize import brentq

from dpplan.display.charts.spec import Axis, Chart, Rule, Series
from dpplan.display.formatting import listing, number
from dpplan.privacy.noise import noise_scale
from dpplan.study.exhibit import Exhibit, Finding
from dpplan.study.grid import Grid
from dpplan.study.labels import described
from dpplan.study.plots import Panel, Plot, groups, one_cell_a_point
from dpplan.study.records import FOCUS, where

_SETTINGS = {"bounds": ("dp-range", "dp-adaptive"), "calibration": ("range", "tight")}
_LINES = tuple(_SETTINGS)
_SIZES = (1e3, 3e3, 1e4, 3e4, 7e4, 1e5, 3e5, 1e6, 1e7, 1e8)
_BASELINE_GROUPS = 19  # of sums that share the budget


def _valid_sizes(table: pd.DataFrame) -> Iterator[Finding]:
    for settings, rows in groups(table, _LINES):
        valid = rows.groupby("n")["valid"].all()
        sizes = [f"{n:,}" for n in valid.index[valid]]
        stretch = valid[valid.cummax() & valid[::-1].cummax()[::-1]]  # first to last valid size
        if len(sizes) > 2 and stretch.all():
            reach = f"from n = {sizes[0]} to {sizes[-1]}"
        else:
            reach = f"at n = {listing(sizes, len(_SIZES))}" if sizes else "at none of these sizes"
        yield Finding("", f"With {_named(settings)}, every term's intervals are valid {reach}.")


def _named(settings: dict[str, str]) -> str:
    if tuple(settings.values()) == ("dp-range", "range"):
        return "the paper's settings (DP range bounds, range calibration)"
    return " and ".join(described({name: value}) for name, value in settings.items())


def _passing_budgets(table: pd.DataFrame) -> Iterator[Finding]:
    for settings, rows in groups(table[table[FOCUS]], _LINES):
        least = where(rows, verdict="passes")["epsilon"].min()
        passing = f"the least of these ε that passes is {least:g}"
        outcome = "none of these ε passes" if math.isnan(least) else passing
        yield Finding("", f"With {_named(settings)}, {outcome}.")


def added_variance_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """For x1 in each Gaussian cell: the variance that its noise adds, over Laplace's."""
    # ESS / n is Var(OLS) / Var(private), so noise adds n / ESS − 1 times the variance of OLS.
    x1 = where(table, term="x1").assign(added=lambda rows: 1 / rows["ess_share"] - 1)
    laplace = where(x1, mechanism="laplace").groupby("epsilon")["added"].first()
    gaussian = where(x1, mechanism="gaussian")
    return gaussian.assign(ratio=gaussian["added"] / gaussian["epsilon"].map(laplace))


def break_even_epsilon(delta: float) -> float:
    """Where the two noises have the same variance. Below it, Gaussian's is less."""

    def excess(epsilon: float) -> float:
        # Laplace noise of scale b has the variance 2b².
        laplace_sd = math.sqrt(2) * noise_scale("laplace", epsilon, delta, _BASELINE_GROUPS)
        return noise_scale("gaussian", epsilon, delta, _BASELINE_GROUPS) - laplace_sd

    return float(brentq(excess, 0.01, 1000))


def _variance_chart(table: pd.DataFrame) -> list[Panel]:
    lines = list(groups(added_variance_ratios(table), ["delta"]))
    chart = Chart(
        "Variance added to x1: Gaussian over Laplace",
        Axis("ε", log=True),
        Axis("Ratio: below 1, Gaussian is better"),
        tuple(Series(described(line), rows["epsilon"], rows["ratio"]) for line, rows in lines),
        (Rule("y", 1, "equal"),),
    )
    return [Panel(chart, tuple(one_cell_a_point(rows) for _, rows in lines))]


def _ess_chart(table: pd.DataFrame) -> list[Panel]:
    plot = Plot("ess", "epsilon", ("mechanism",), terms=("x1",), evenly_spaced=False)
    return plot(where(table, delta=1e-7))


def _break_even(table: pd.DataFrame) -> list[Finding]:
    ratios = where(added_variance_ratios(table), delta=1e-7).set_index("epsilon")["ratio"]
    others = [f"{number(break_even_epsilon(delta), 2)} at δ = {delta:g}" for delta in (1e-5, 1e-9)]
    return [
        Finding(
            "",
            f"At the paper's δ of 1e-7, Gaussian beats Laplace below ε = "
            f"{number(break_even_epsilon(1e-7), 2)}. It adds {ratios[0.5]:.2f} times Laplace's "
            f"variance at ε = 0.5, {ratios[5]:.2f} times at 5 and {ratios[50]:.2f} times at 50.",
        ),
        Finding("", f"The ε at which they are equal is {listing(others)}."),
    ]


GAUSSIAN_OR_LAPLACE = Exhibit(
    "gaussian-or-laplace",
    "Where Gaussian beats Laplace",
    "Baseline scenario, SNR 1, n = 100,000. Local bounds clip nothing, so only noise differs.",
    Grid(
        {
            "bounds": ("local",),
            "mechanism": ("gaussian", "laplace"),
            "delta": (1e-5, 1e-7, 1e-9),
            "epsilon": (0.5, 1, 2, 5, 10, 20, 50),
        }
    ),
    (_variance_chart, _ess_chart),
    check=_break_even,
    note="The talk has Gaussian ahead throughout, and the paper has them comparable. Both stop "
    "at ε = 10, bar one value at which noise vanishes. Laplace's noise grows with the number of "
    "sums that share the budget, and Gaussian's with its square root, so larger models favour "
    "Gaussian. Its guarantee is the weaker one, as it needs a δ.",
)

BEYOND = (
    Exhibit(
        "any-n",
        "From 1,000 to 100 million records",
        "Baseline scenario, SNR 1, Laplace, ε = 5 + 1 for bounds, at ten sample sizes.",
        Grid({**_SETTINGS, "n": _SIZES}),
        tuple(
            Plot(metric, "n", _LINES, terms=(term,), evenly_spaced=False)
            for metric, term in (("ess_share", "x1"), ("coverage", "x1"), ("coverage", "Intercept"))
        ),
        check=_valid_sizes,
        note="DP range bounds fail at both ends. Just under the paper's n they escape the data. At "
        "a large n, the bias from clipping 0.2% of each variable outgrows the interval. Adaptive "
        "bounds and tight calibration are dpplan's, and give the same privacy guarantee.",
    ),
    Exhibit(
        "better-settings",
        "Tight calibration and adaptive bounds",
        "Baseline scenario, SNR 1, Laplace, n = 100,000. Bounds cost a further ε of 1.",
        Grid({**_SETTINGS, "epsilon": (0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10)}),
        tuple(
            Plot(metric, "epsilon", _LINES, terms="worst", evenly_spaced=False)
            for metric in ("ess", "meets_all")
        ),
        check=_passing_budgets,
        note="Tight calibration scales each variable to [-1, 1] before adding noise. Adaptive "
        "bounds are wider than DP range bounds, so they cost ESS at this n, and stay valid at "
        "others.",
    ),
    GAUSSIAN_OR_LAPLACE,
)
