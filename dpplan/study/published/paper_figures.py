"""Figures 1 to 8 of Williams, Barrientos, Snoke and Bowen (2024)."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from dpplan.display.charts.spec import Axis, Chart, Series
from dpplan.display.formatting import percent, ratio
from dpplan.study.exhibit import Exhibit, Finding
from dpplan.study.grid import Grid
from dpplan.study.labels import described
from dpplan.study.plots import Panel, Plot, groups
from dpplan.study.pooling import pooled
from dpplan.study.published.findings import (
    BARELY,
    cuts_ess,
    ess_ratios,
    ess_scatter,
    keeps_more,
    range_of,
    spares_ess,
)
from dpplan.study.published.paper_tables import (
    CORRELATIONS,
    EPSILONS,
    MECHANISMS,
    SCENARIOS,
    SHARES,
    SKEWS,
    SNRS,
    TAUS,
)
from dpplan.study.records import where

BOUNDS = ("dp-range", "local", "group")
_INTERVALS = ("bootstrap", "asymptotic")
_THREE_TERMS = ("Intercept", "x1", "x5")


def _error_density(errors: np.ndarray, skew: float) -> np.ndarray:
    """The skew-normal density 2·φ(z)·Φ(αz), moved and scaled to mean 0 and variance 1."""
    mean = np.sqrt(2 / np.pi) * skew / np.hypot(1, skew)
    sd = np.sqrt(1 - mean**2)
    z = mean + sd * errors
    return np.asarray(sd * np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2) * ndtr(skew * z))


def _error_shapes(table: pd.DataFrame) -> list[Panel]:
    x, errors = np.linspace(-4, 4, 33), np.linspace(-4, 4, 321)
    variances = (Series(f"τ = {tau}", x, 1 - tau / 2 + tau * expit(x)) for tau in TAUS)
    densities = (Series(f"α = {skew}", errors, _error_density(errors, skew)) for skew in SKEWS)
    return [
        Panel(Chart("Heteroscedasticity", Axis("x1"), Axis("Error variance"), tuple(variances))),
        Panel(Chart("Skew", Axis("Error"), Axis("Density"), tuple(densities))),
    ]


def _error_shapes_finding(table: pd.DataFrame) -> list[Finding]:
    ours = (
        "These are the errors of the heteroscedastic and skewed scenarios. All have mean 0 and "
        f"variance 1, and OLS's own intervals cover in {range_of(table['ols_coverage'])} of runs."
    )
    return [Finding("", ours)]


def _drops(claim: str, table: pd.DataFrame, bounds: str, *, intercept: float, x1: float) -> Finding:
    """The paper's fractions are read off a chart, so a drop within 10 points confirms one."""
    cell = where(table, mechanism="laplace", bounds=bounds, epsilon=5, snr=3)
    drops = [1 - pooled(where(cell, term=term), "ess_share").value for term in ("Intercept", "x1")]
    return Finding(
        claim,
        f"It drops by {percent(drops[0])} for the intercept and by {percent(drops[1])} for x1.",
        abs(drops[0] - intercept) < 0.1 and abs(drops[1] - x1) < 0.1,
    )


def _figure_2(table: pd.DataFrame) -> list[Finding]:
    by_snr = ess_ratios(where(table, epsilon=EPSILONS[:-1]), "snr", 6, 0)
    large, small = (
        ess_ratios(where(table, epsilon=epsilons), "mechanism", "gaussian", "laplace")
        for epsilons in ((5, 10, 1e6), (0.5, 1))
    )
    drop = "At ε = 5 and SNR 3, ESS drops by about a third for the intercept and a half for x1."
    return [
        _drops(drop, table, "dp-range", intercept=1 / 3, x1=1 / 2),
        Finding(
            "A higher SNR loses more ESS.",
            f"Up to ε = 10, ESS at SNR 6 is {range_of(by_snr)} of that at SNR 0.",
            bool((by_snr < 1).all()),
        ),
        Finding(
            "The two mechanisms are comparable.",
            f"From ε = 5 up, Gaussian's ESS is {range_of(large, ratio)} times Laplace's. "
            f"At ε = 0.5 and 1 it is {range_of(small, ratio)} times.",
            bool(pd.concat([large, small]).sub(1).abs().max() < 2 * BARELY),
        ),
    ]


def _figure_3(table: pd.DataFrame) -> list[Finding]:
    drop = (
        "With local bounds at ε = 5 and SNR 3, ESS drops by a half for the intercept and two "
        "thirds for x1."
    )
    return [
        keeps_more("DP range beats local bounds.", table, "bounds", "dp-range", "local"),
        keeps_more("Local beats group bounds.", table, "bounds", "local", "group"),
        _drops(drop, table, "local", intercept=1 / 2, x1=2 / 3),
    ]


def _figure_4(table: pd.DataFrame) -> list[Finding]:
    def coverages(rows: pd.DataFrame) -> "pd.Series[float]":
        points = groups(rows, ["bounds", "epsilon"])
        return pd.Series([pooled(own, "coverage").value for _, own in points])

    bootstrap = coverages(where(table, interval="bootstrap"))
    asymptotic = where(table, interval="asymptotic")
    low, high = (coverages(where(asymptotic, epsilon=each)) for each in ((0.5, 1, 5), 10))
    return [
        Finding(
            "Bootstrap intervals cover reliably, with all three kinds of bounds.",
            f"They cover in {range_of(bootstrap)} of runs.",
            bool(bootstrap.between(0.92, 0.98).all()),
        ),
        Finding(
            "Asymptotic intervals cover poorly at most values of ε.",
            f"They cover in {range_of(low)} of runs up to ε = 5, and in {range_of(high)} at "
            "ε = 10.",
            bool((low < 0.92).all()),
        ),
    ]


def imbalance_findings(table: pd.DataFrame) -> list[Finding]:
    x5, intercept = where(table, term="x5"), where(table, term="Intercept")
    others = where(table, term=("x1", "x2", "x3", "x4"))
    rare_reference = "At 99% the reference group is rare, so the intercept loses ESS too."
    return [
        cuts_ess("With 1% or 99% of rows at x5 = 1, x5 loses ESS.", x5, share_d=(0.01, 0.99)),
        cuts_ess(rare_reference, intercept, share_d=0.99),
        spares_ess("The other terms' ESS hardly changes.", others, share_d=(0.01, 0.1, 0.9, 0.99)),
    ]


def collinearity_findings(table: pd.DataFrame) -> list[Finding]:
    pair = where(table, term=("x1", "x2"))
    others = where(table, term=("Intercept", "x3", "x4", "x5"))
    return [
        cuts_ess("At a correlation of 0.9, x1 and x2 lose ESS.", pair, correlation=0.9),
        spares_ess("The other terms' ESS hardly changes.", others, correlation=CORRELATIONS[1:]),
    ]


def _error_findings(setting: str, values: tuple[float, ...], table: pd.DataFrame) -> list[Finding]:
    findings = []
    for bounds, rows in groups(table, ["bounds"]):
        claim = f"{setting.capitalize()} hardly changes ESS with {described(bounds)}."
        findings.append(spares_ess(claim, rows, **{setting: values[1:]}))
    claim = "Local beats group bounds here too."
    return [*findings, keeps_more(claim, table, "bounds", "local", "group")]


_AT_5 = "Laplace, ε = 5, n = 100,000, bootstrap intervals"

FIGURES = (
    Exhibit(
        "figure-1",
        "Figure 1: the errors' shapes",
        f"The curves are exact. The cells are these scenarios at SNR 1: {_AT_5}, DP range bounds.",
        Grid({}, {name: each for name, each in SCENARIOS.items() if name.startswith(("he", "sk"))}),
        (_error_shapes,),
        check=_error_shapes_finding,
    ),
    Exhibit(
        "figure-2",
        "Figure 2: ESS by mechanism, ε and SNR",
        "Baseline scenario, n = 100,000, DP range bounds, bootstrap intervals.",
        Grid({"mechanism": MECHANISMS, "snr": SNRS, "epsilon": EPSILONS}),
        (Plot("ess", "epsilon", ("snr",), ("mechanism",), _THREE_TERMS),),
        check=_figure_2,
        note="At a small ε both mechanisms keep so little that they look alike on this scale. The "
        "authors' 2026 talk finds Gaussian ahead, as we do. The paper's text gives this figure "
        "local bounds, and its caption DP range bounds. We follow the caption.",
    ),
    Exhibit(
        "figure-3",
        "Figure 3: ESS by kind of bounds",
        "Baseline scenario, Laplace, ε = 1, 5 and 10, n = 100,000, bootstrap intervals.",
        Grid({"bounds": BOUNDS, "snr": SNRS, "epsilon": (1, 5, 10)}),
        (partial(ess_scatter, setting="bounds", base="local"),),
        check=_figure_3,
        note="The paper's points are single runs, and a few fall far below the line when a bound "
        "escapes. Ours are medians over runs. The escaped column of summary.csv gives that share. "
        "With local bounds x1 loses more than the paper's two thirds. That fraction is a round "
        "figure for a chart, and the gap is otherwise not explained: a separate implementation of "
        "the method agrees with ours.",
    ),
    Exhibit(
        "figure-4",
        "Figure 4: bootstrap and asymptotic intervals",
        "Baseline scenario, Laplace, n = 100,000. Means over the six terms and five SNRs.",
        Grid({"bounds": BOUNDS, "interval": _INTERVALS, "snr": SNRS, "epsilon": EPSILONS}),
        (Plot("coverage", "epsilon", ("interval",), ("bounds",)),),
        check=_figure_4,
    ),
    Exhibit(
        "figure-5",
        "Figure 5: imbalanced categories",
        f"{_AT_5}, DP range bounds.",
        Grid({"snr": SNRS, "share_d": SHARES}),
        (Plot("ess", "share_d", ("snr",), terms=_THREE_TERMS),),
        check=imbalance_findings,
    ),
    Exhibit(
        "figure-6",
        "Figure 6: collinearity",
        f"{_AT_5}, DP range bounds.",
        Grid({"snr": SNRS, "correlation": CORRELATIONS}),
        (Plot("ess", "correlation", ("snr",), terms=("Intercept", "x1", "x2", "x5")),),
        check=collinearity_findings,
    ),
    *(
        Exhibit(
            f"figure-{number}",
            f"Figure {number}: {title}",
            f"{_AT_5}.",
            Grid({"bounds": BOUNDS, "snr": SNRS, setting: values}),
            (Plot("ess", setting, ("snr",), ("bounds",), _THREE_TERMS),),
            check=partial(_error_findings, setting, values),
            note="The typical cell is unchanged, as the paper says. We differ in the most extreme "
            "scenario at a low SNR, where y is mostly error: its tail is longer, which widens "
            "bounds taken from a minimum and maximum, and so adds noise. DP range bounds clip "
            "that tail.",
        )
        for number, title, setting, values in (
            (7, "skewed errors", "skew", SKEWS),
            (8, "heteroscedasticity", "heteroscedasticity", TAUS),
        )
    ),
)
