"""The figures that verdicts rest on, each with an error that allows for runs that share draws.

Runs under one seed may share a guide, subsets or the levels' means, but seeds share nothing. So a
figure's error is the larger of two: that of independent runs, and that seen between the seeds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpplan.regression.assessment.joint_tests import TEST_FIGURES
from dpplan.regression.simulation.result import Result
from dpplan.support.types import Floats

SHARES = ("coverage", "power", "failed", "repaired", "escaped", "joint power", "joint size")
# Each is this quantile over the runs. The noise's is the one that best shows a change of scale.
QUANTILES = {"CI ratio": 0.5, "ESS": 0.5, "error": 0.5, "OLS error": 0.5}
QUANTILES |= {"spread": 0.5, "noise": 0.85, "bias": 0.5}
_FEWEST_USABLE = 50  # runs, below which a quantile's error can't be told
_ROUNDING = 1e-9

# For each figure and term, its value in every run: (seeds, runs), and NaN where it has none.
Readings = dict[tuple[str, str], Floats]


class Estimate(NamedTuple):
    value: float
    error: float


class Comparison(NamedTuple):
    figure: str
    term: str
    fast: float
    rows: float
    z: float
    size: float  # of the difference: in points for a share, and else relative

    def __str__(self) -> str:
        unit = " points" if self.figure in SHARES else "%"
        return (
            f"{self.figure} of {self.term}: fast {self.fast:.5g}, rows {self.rows:.5g}, "
            f"{100 * self.size:+.3g}{unit}, z = {self.z:+.1f}"
        )


def _of_one_seed(result: Result) -> Readings:
    runs = result.run_columns()
    usable = np.where(runs["failed"], np.nan, 1.0)
    noise = runs["estimate"] - runs["ols_estimate"]
    by_term = {
        "coverage": runs["covers"] * usable,
        "power": runs["significant"],
        "failed": runs["failed"],
        "CI ratio": runs["ci_ratio"],
        "ESS": runs["ess"],
        "error": runs["se"],
        "OLS error": runs["ols_se"],
        "spread": runs["estimate"],
        "noise": np.abs(noise),
        "bias": noise,
    }
    readings = {
        (figure, term): 1.0 * values[:, place]
        for figure, values in by_term.items()
        for place, term in enumerate(result.terms)
    }
    readings |= {(figure, "the model"): 1.0 * runs[figure][:, 0] for figure in SHARES[3:5]}
    level = 1 - result.plan.privacy.confidence
    for place, test in enumerate(result.setting.tests):
        p = dict(zip(TEST_FIGURES, result.draws.test_p_values[:, place].T, strict=True))
        readings["joint power", test.name] = 1.0 * (p["power"] < level)
        readings["joint size", test.name] = np.where(np.isnan(p["size"]), np.nan, p["size"] < level)
    return readings


def readings_of(results: Sequence[Result]) -> Readings:
    """From one result a seed."""
    seeds = [_of_one_seed(result) for result in results]
    return {key: np.array([each[key] for each in seeds]) for key in seeds[0]}


def _share(events: Floats, rate: float) -> Estimate:
    """`rate` gives the error of independent runs, as a share of 0 or 1 would give none."""
    counts, totals = np.isfinite(events).sum(axis=1), np.nansum(events, axis=1)
    share, seeds = totals.sum() / counts.sum(), len(events)
    between = ((totals - share * counts) ** 2).sum() * seeds / (seeds - 1) / counts.sum() ** 2
    return Estimate(share, np.sqrt(max(between, rate * (1 - rate) / counts.sum())))


def _quantile(values: Floats, level: float) -> Estimate:
    """Its error is that of the share of runs below it, carried back through the quantiles."""
    usable = np.isfinite(values)
    value = np.quantile(values[usable], level)
    reach = 2 * _share(np.where(usable, values <= value, np.nan), level).error
    low, high = np.quantile(values[usable], np.clip([level - reach, level + reach], 0, 1))
    return Estimate(value, max((high - low) / 4, _ROUNDING * abs(value)))


def _compare(figure: str, term: str, both: list[Floats], ols_error: float) -> Comparison | None:
    if min(np.isfinite(each).sum() for each in both) < _FEWEST_USABLE:
        return None  # any difference is then in the share that failed
    if figure in SHARES:
        rate = float(np.nanmean(np.concatenate(both, axis=None)))
        (fast, rows), unit = (_share(each, rate) for each in both), 1.0
    else:
        if figure == "spread":
            both = [np.abs(each - np.nanmedian(each)) for each in both]
        fast, rows = (_quantile(each, QUANTILES[figure]) for each in both)
        unit = ols_error if figure == "bias" else rows.value
    if not (error := np.hypot(fast.error, rows.error)):
        return None  # it never varies
    gap = fast.value - rows.value
    return Comparison(figure, term, fast.value, rows.value, gap / error, gap / unit)


def compare(fast: Readings, rows: Readings) -> list[Comparison]:
    """A bias is sized against the standard error without privacy."""
    found = []
    for figure, term in rows:
        ols_error = np.nanmedian(rows["OLS error", term]) if figure == "bias" else np.nan
        found.append(_compare(figure, term, [fast[figure, term], rows[figure, term]], ols_error))
    return [each for each in found if each is not None]
