"""Tables 1 to 4 of Williams, Barrientos, Snoke and Bowen (2024)."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from dpplan.display.formatting import listing
from dpplan.study.exhibit import Comparison, Exhibit, Finding
from dpplan.study.grid import CASE, Grid
from dpplan.study.labels import capitalised, described
from dpplan.study.plots import ERRORS_SHOWN, Plot, groups
from dpplan.study.pooling import pooled
from dpplan.study.records import where

EPSILONS = (0.5, 1, 5, 10, 1e6)
SNRS = (0, 0.5, 1, 3, 6)
MECHANISMS = ("gaussian", "laplace")
SHARES = (0.01, 0.1, 0.5, 0.9, 0.99)
CORRELATIONS = (0, 0.5, 0.9)
TAUS = (0, 0.5, 1, 2)
SKEWS = (0, 1, 3, 50)
BASELINE_RUNS, ALTERNATIVE_RUNS = 100, 20

SCENARIOS: dict[str, dict[str, Any]] = {
    "baseline": {},
    **{f"heteroscedasticity {tau}": {"heteroscedasticity": tau} for tau in TAUS},
    **{f"imbalance {share}": {"share_d": share} for share in SHARES},
    **{f"collinearity {value}": {"correlation": value} for value in CORRELATIONS},
    **{f"skew {skew}": {"skew": skew} for skew in SKEWS},
}
_BASELINE_AGAIN = ("heteroscedasticity 0", "imbalance 0.5", "collinearity 0", "skew 0")

# As published, in the order of EPSILONS or of SCENARIOS.
_TABLE_1 = {
    "gaussian": (-0.0052, -0.0003, -0.0018, -0.0016, -0.0008),
    "laplace": (-0.0032, -0.0030, -0.0016, -0.0015, -0.0008),
}
_TABLE_2 = {
    "gaussian": (0.9450, 0.9542, 0.9492, 0.9429, 0.9396),
    "laplace": (0.9446, 0.9592, 0.9483, 0.9379, 0.9400),
}
_TABLE_3 = (
    {"imbalance 0.5": 0.0044, "collinearity 0.9": -0.0040, "imbalance 0.1": 0.0035},
    {"imbalance 0.01": 0.0051, "baseline": -0.0030, "skew 3": -0.0024},
    {"baseline": -0.0016, "imbalance 0.01": -0.0015, "heteroscedasticity 2": -0.0015},
    {"heteroscedasticity 2": -0.0015, "baseline": -0.0015, "skew 50": -0.0013},
    {"heteroscedasticity 2": -0.0014, "skew 50": -0.0012, "imbalance 0.99": -0.0012},
)
_TABLE_4 = (
    0.9497,
    *(0.9467, 0.9417, 0.9200, 0.9450),
    *(0.9550, 0.9567, 0.9550, 0.9633, 0.9400),
    *(0.9617, 0.9300, 0.9317),
    *(0.9367, 0.9467, 0.9467, 0.9350),
)


def _compared(table: pd.DataFrame, metric: str, published: float, **cell: Any) -> Comparison:
    return Comparison.within_error(
        capitalised(described(cell)),
        where(table, **cell),
        metric,
        published,
        runs=BASELINE_RUNS if cell.get(CASE, "baseline") == "baseline" else ALTERNATIVE_RUNS,
        rounded_to=0.0001,
        # The paper takes bias from the truth, so its figure holds sampling error as well as noise.
        varies_like="relative_miss" if metric == "relative_bias" else "",
    )


def _by_mechanism(
    metric: str, published: Mapping[str, Sequence[float]], table: pd.DataFrame
) -> list[Comparison]:
    return [
        _compared(table, metric, value, mechanism=mechanism, epsilon=epsilon)
        for mechanism, values in published.items()
        for epsilon, value in zip(EPSILONS, values, strict=True)
    ]


def _table_3(table: pd.DataFrame) -> list[Comparison]:
    return [
        _compared(table, "relative_bias", value, case=case, epsilon=epsilon)
        for epsilon, worst in zip(EPSILONS, _TABLE_3, strict=True)
        for case, value in worst.items()
    ]


def _table_4(table: pd.DataFrame) -> list[Comparison]:
    published = zip(SCENARIOS, _TABLE_4, strict=True)
    return [_compared(table, "coverage", value, case=case) for case, value in published]


def _bias_is_small(row: str, table: pd.DataFrame) -> list[Finding]:
    biases = [(pooled(rows, "relative_bias"), at) for at, rows in groups(table, [row, "epsilon"])]
    largest, at = max(biases, key=lambda each: abs(each[0].value))
    return [
        Finding(
            "Relative bias is under 0.01 throughout.",
            f"The largest is {largest.value:.4f} ± {largest.error:.4f} ({described(at)}).",
            all(abs(bias.value) - ERRORS_SHOWN * bias.error < 0.01 for bias, _ in biases),
        )
    ]


def _worst_biases(table: pd.DataFrame) -> Iterator[Finding]:
    yield from _bias_is_small(CASE, table)
    distinct = where(table, case=tuple(name for name in SCENARIOS if name not in _BASELINE_AGAIN))
    for at, own in groups(distinct, ["epsilon"]):
        biases = {case[CASE]: pooled(rows, "relative_bias") for case, rows in groups(own, [CASE])}
        three = sorted(biases, key=lambda case: -abs(biases[case].value))[:3]
        spelt = [f"{case} ({biases[case].value:.4f} ± {biases[case].error:.4f})" for case in three]
        yield Finding("", f"Our three worst at {described(at)}: {listing(spelt)}.")


_BIAS_NOTE = (
    "We take bias from OLS on the same rows, and the paper from the true coefficient. The two have "
    "the same mean, but ours has less Monte Carlo error. What remains at a large ε comes from "
    "clipping to the bounds."
)
_BASELINE = Grid({"mechanism": MECHANISMS, "epsilon": EPSILONS, "snr": SNRS[1:]})
_OVER_SNR = (
    "DP range bounds, bootstrap intervals. Means over the six terms and SNR 0.5, 1, 3 and 6."
)

TABLES = (
    Exhibit(
        "table-1",
        "Table 1: bias by mechanism and ε",
        f"Baseline scenario, n = 100,000, {_OVER_SNR}",
        _BASELINE,
        (Plot("relative_bias", "epsilon", ("mechanism",)),),
        partial(_by_mechanism, "relative_bias", _TABLE_1),
        partial(_bias_is_small, "mechanism"),
        _BIAS_NOTE,
    ),
    Exhibit(
        "table-2",
        "Table 2: coverage by mechanism and ε",
        f"Baseline scenario, n = 100,000, {_OVER_SNR}",
        _BASELINE,
        (Plot("coverage", "epsilon", ("mechanism",)),),
        partial(_by_mechanism, "coverage", _TABLE_2),
    ),
    Exhibit(
        "table-3",
        "Table 3: the worst biases of any scenario",
        f"Laplace, n = 100,000, {_OVER_SNR}",
        Grid({"epsilon": EPSILONS, "snr": SNRS[1:]}, SCENARIOS),
        (Plot("relative_bias", CASE, panels=("epsilon",)),),
        _table_3,
        _worst_biases,
        "Which scenarios come out worst is mostly chance: the paper's include imbalance 0.5, which "
        "is the baseline under another name. At a small ε the mean is driven by the few runs in "
        f"which a bound escapes. {_BIAS_NOTE}",
    ),
    Exhibit(
        "table-4",
        "Table 4: coverage in every scenario",
        "Laplace, ε = 5, n = 100,000, DP range bounds, bootstrap intervals. Means over the six "
        "terms and SNR 0, 0.5, 1, 3 and 6.",
        Grid({"snr": SNRS}, SCENARIOS),
        (Plot("coverage", CASE),),
        _table_4,
        note="Five of these rows are the baseline under different names. The paper drew fresh data "
        "for each, so their spread shows its Monte Carlo error. Ours share a seed, and are equal.",
    ),
)
