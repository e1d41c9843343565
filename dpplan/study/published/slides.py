"""The tables and charts of the 2026 talk by Williams, Barrientos, Snoke and Bowen."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from dpplan.display.formatting import ratio
from dpplan.study.exhibit import Comparison, Exhibit, Finding
from dpplan.study.grid import CASE, Grid
from dpplan.study.labels import capitalised, described
from dpplan.study.plots import Plot
from dpplan.study.published.findings import ess_scatter, keeps_more, range_of
from dpplan.study.published.paper_figures import collinearity_findings, imbalance_findings
from dpplan.study.published.paper_tables import (
    ALTERNATIVE_RUNS,
    BASELINE_RUNS,
    CORRELATIONS,
    EPSILONS,
    MECHANISMS,
    SHARES,
)
from dpplan.study.records import where

SNRS = (0, 0.01, 0.1, 0.5, 1)
ESS_TOLERANCE, CI_RATIO_TOLERANCE = 0.05, 0.08

# As published: coverage, relative CI length, bias, power and, where given, ESS.
_BY_SNR_AND_N = {
    (0.01, 1000): (0.45, 173.22, -0.0253, 0.01),
    (0.01, 10_000): (0.44, 78.94, 0.0088, 0.02),
    (0.01, 100_000): (0.97, 1.55, 0.0002, 1.0),
    (0.1, 1000): (0.45, 3498.74, -2.2945, 0.02),
    (0.1, 10_000): (0.37, 59.90, -0.2157, 0.03),
    (0.1, 100_000): (0.98, 1.99, 0.0006, 1.0),
    (0.5, 1000): (0.22, 1238.11, -1.0834, 0.02),
    (0.5, 10_000): (0.36, 166.15, -0.1068, 0.04),
    (0.5, 100_000): (0.96, 2.63, -0.0055, 0.98),
}
_BY_EPSILON = {
    0.5: (0.94, 2.61, 0.0003, 0.96, 16_483),
    1: (0.96, 1.61, 0.0007, 1.0, 41_856),
    5: (0.95, 1.05, 0.0001, 1.0, 93_107),
    10: (0.95, 1.02, 0.0001, 1.0, 97_743),
    1e6: (0.95, 1.00, 0.0002, 1.0, 100_257),
}
_OMISSIONS: dict[str, dict[str, Any]] = {
    "x2 included": {},
    **{f"x2 omitted, correlation {r}": {"omit_x2": True, "correlation": r} for r in CORRELATIONS},
}
_BY_OMISSION = (
    (0.98, 1.832, 0.0011, 0.99, 37_842),
    (1.0, 1.446, 0.0014, 1.0, 47_875),
    (0.0, 1.449, 0.0000, 1.0, 47_719),
    (0.0, 1.445, 0.0004, 1.0, 47_928),
)


def _row(
    table: pd.DataFrame, published: Sequence[float], runs: int, **cell: Any
) -> Iterator[Comparison]:
    setting, rows = capitalised(described(cell)), where(table, **cell)
    coverage, length, bias, power, *ess = published
    mean = partial(Comparison.within_error, setting, rows, runs=runs)
    yield mean("coverage", coverage, rounded_to=0.01)
    yield Comparison.within_share(setting, rows, "ci_ratio", length, CI_RATIO_TOLERANCE)
    yield mean("bias", bias, rounded_to=0.0001)
    yield mean("power", power, rounded_to=0.01)
    for value in ess:
        yield Comparison.within_share(setting, rows, "ess", value, ESS_TOLERANCE)


def _by_sample_size(table: pd.DataFrame) -> Iterator[Comparison]:
    for (snr, n), published in _BY_SNR_AND_N.items():
        yield from _row(table, published, ALTERNATIVE_RUNS, snr=snr, n=n)


def _by_epsilon(table: pd.DataFrame) -> Iterator[Comparison]:
    for epsilon, published in _BY_EPSILON.items():
        yield from _row(table, published, BASELINE_RUNS, epsilon=epsilon)


def _by_omission(table: pd.DataFrame) -> Iterator[Comparison]:
    for (case, changes), published in zip(_OMISSIONS.items(), _BY_OMISSION, strict=True):
        runs = ALTERNATIVE_RUNS if changes else BASELINE_RUNS
        yield from _row(where(table, term="x1"), published, runs, case=case)


def _omission_findings(table: pd.DataFrame) -> list[Finding]:
    x1 = where(table, term="x1")
    included, omitted = x1[~x1["omit_x2"]], x1[x1["omit_x2"]]
    correlated = omitted[omitted["correlation"] > 0]
    gain = omitted["ess"] / included["ess"].iloc[0]
    return [
        Finding(
            "Omitting x2 lowers the variance that privacy adds.",
            f"The ESS of x1 is {range_of(gain, ratio)} times as large.",
            bool((gain > 1).all()),
        ),
        Finding(
            "Omitting x2 adds no bias beyond that of OLS.",
            f"The bias against OLS is at most {omitted['bias'].abs().max():.4f}.",
            bool((omitted["bias"].abs() < 0.01 * omitted["truth"] + 3 * omitted["bias_se"]).all()),
        ),
        Finding(
            "If x2 is correlated with x1, coverage is lost.",
            f"Coverage is {range_of(correlated['coverage'])}, and OLS's own is "
            f"{range_of(correlated['ols_coverage'])}: the model is at fault, not the privacy.",
            bool((correlated["coverage"] < 0.5).all()),
        ),
    ]


def _gaussian_wins(table: pd.DataFrame) -> list[Finding]:
    claim = "Gaussian keeps more ESS than Laplace."
    return [keeps_more(claim, table, "mechanism", "gaussian", "laplace")]


def _private_bounds_win(table: pd.DataFrame) -> list[Finding]:
    return [keeps_more("DP range beats group bounds.", table, "bounds", "dp-range", "group")]


_GAUSSIAN = {"mechanism": ("gaussian",)}
_MEANS = (
    "The talk's CI lengths are means over runs, which one escaped bound can move a long way. Ours "
    "are medians. Its biases have the size of absolute ones, so we compare them as such."
)
_ASSUMED = (
    "The talk's text gives no numbers for this chart, nor all of its settings. We take ε = 5 and "
    "the Gaussian mechanism."
)

SLIDES = (
    Exhibit(
        "epsilon",
        "The privacy budget",
        "Gaussian, SNR 0.01, n = 100,000, DP range bounds. Means over the six terms.",
        Grid({**_GAUSSIAN, "snr": (0.01,), "epsilon": EPSILONS}),
        (Plot("ess", "epsilon"), Plot("ci_ratio", "epsilon")),
        _by_epsilon,
        note=f"{_MEANS} At ε = 1,000,000 the noise vanishes, and so does bias against OLS. The "
        "talk's 0.0002 there is the size of sampling error, so it may be measured from the truth.",
    ),
    Exhibit(
        "sample-size",
        "Sample size",
        "Gaussian, ε = 1, DP range bounds. Means over the six terms.",
        Grid({**_GAUSSIAN, "epsilon": (1,), "snr": SNRS[1:4], "n": (1000, 10_000, 100_000)}),
        (Plot("coverage", "n", ("snr",)), Plot("power", "n", ("snr",))),
        _by_sample_size,
        note="At n = 1,000 and 10,000 the bounds escape and nearly every run is repaired, so an "
        "interval's width means nothing and we give none. The other figures at those sizes are so "
        "erratic over 20 runs that a match says little. At n = 100,000 the talk's intervals are "
        "wider than ours for SNR 0.1 and 0.5. That gap is not explained: the talk averages 20 "
        f"runs, and varies coefficients and variances in a way that it doesn't state. {_MEANS}",
    ),
    Exhibit(
        "mechanisms",
        "Gaussian and Laplace",
        "ε = 0.5, 1, 5 and 10, SNR 0 to 1, n = 100,000, DP range bounds.",
        Grid({"mechanism": MECHANISMS, "snr": SNRS, "epsilon": EPSILONS[:-1]}),
        (
            partial(ess_scatter, setting="mechanism", base="laplace"),
            Plot("ess", "epsilon", ("mechanism",)),
        ),
        check=_gaussian_wins,
        note='This holds for these settings and not for all: see "Where Gaussian beats Laplace".',
    ),
    Exhibit(
        "bounds",
        "DP range and group bounds",
        "Gaussian, ε = 1, n = 100,000. DP range bounds cost a further ε of 1.",
        Grid({**_GAUSSIAN, "epsilon": (1,), "bounds": ("dp-range", "group"), "snr": SNRS}),
        (partial(ess_scatter, setting="bounds", base="group"), Plot("ess", "snr", ("bounds",))),
        check=_private_bounds_win,
    ),
    Exhibit(
        "omitted-variable",
        "An omitted variable",
        "The coefficient of x1. Gaussian, ε = 1, SNR 0.01, n = 100,000, DP range bounds.",
        Grid({**_GAUSSIAN, "epsilon": (1,), "snr": (0.01,)}, _OMISSIONS),
        (Plot("coverage", CASE, terms=("x1",)), Plot("ess", CASE, terms=("x1",))),
        _by_omission,
        _omission_findings,
        f"{_MEANS} With x2 included, the talk's own ESS implies a typical CI ratio of 1.63.",
    ),
    Exhibit(
        "imbalance",
        "Imbalanced categories",
        "Gaussian, ε = 5, n = 100,000, DP range bounds.",
        Grid({**_GAUSSIAN, "snr": SNRS, "share_d": SHARES}),
        (Plot("ess", "share_d", ("snr",), terms=("Intercept", "x1", "x5")),),
        check=lambda table: imbalance_findings(table)[:1],
        note=_ASSUMED,
    ),
    Exhibit(
        "collinearity",
        "Collinearity",
        "Gaussian, ε = 5, n = 100,000, DP range bounds.",
        Grid({**_GAUSSIAN, "snr": SNRS, "correlation": CORRELATIONS}),
        (Plot("ess", "correlation", ("snr",), terms=("Intercept", "x1", "x2", "x5")),),
        check=lambda table: collinearity_findings(table)[:1],
        note=_ASSUMED,
    ),
)
