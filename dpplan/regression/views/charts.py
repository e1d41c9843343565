"""The charts of a regression's results."""

import itertools
import math
from typing import Literal

import numpy as np

from dpplan.display.charts.spec import Axis, Band, Chart, Rule, Series
from dpplan.display.formatting import percent
from dpplan.regression.assessment.assessment import Assessment
from dpplan.regression.assessment.curve import Curve
from dpplan.regression.assessment.verdict import Outcome

Measure = Literal["ci_ratio", "ess_share", "meets_all", "power", "coverage"]

MEASURE_NAMES: dict[Measure, str] = {
    "ci_ratio": "CI ratio",
    "ess_share": "ESS as a share of n",
    "meets_all": "Runs meeting all tolerances",
    "power": "Power",
    "coverage": "Coverage",
}
INPUT_NAMES = {
    "epsilon": "ε for the regression",
    "n": "Sample size n",
    "effect": "Size of the effect",
}
MOST_TERMS_DRAWN = 6
_HIGHEST_RATIO_DRAWN = 30.0


def drawn_terms(result: Assessment) -> list[str]:
    """The focus terms, or of many those that fare worst."""
    ranked = sorted(result.focus, key=lambda i: result.terms[i] != result.verdict.term)
    ess = np.nan_to_num(result.metrics.figures["ess"])
    kept = [ranked[0], *sorted(ranked[1:], key=lambda i: ess[i])[: MOST_TERMS_DRAWN - 1]]
    return [result.terms[i] for i in sorted(kept)]


def _invalid_bands(curve: Curve) -> tuple[Band, ...]:
    values = [abs(point.value) for point in curve.points]
    edges = [values[0], *(math.sqrt(a * b) for a, b in itertools.pairwise(values)), values[-1]]
    invalid = [point.verdict.outcome is Outcome.INVALID for point in curve.points]
    bands = []
    for is_invalid, group in itertools.groupby(range(len(values)), key=invalid.__getitem__):
        if is_invalid:
            members = list(group)
            bands.append(Band(edges[members[0]], edges[members[-1] + 1], "invalid"))
    return tuple(bands)


def _default_level(curve: Curve, measure: Measure) -> Rule:
    plan = curve.plan
    widest = plan.tolerances.ci_ratio
    if measure == "ci_ratio":
        return Rule("y", widest, f"tolerance {widest:g}")
    if measure == "ess_share":
        return Rule("y", widest**-2, f"CI ratio of {widest:g}")
    if measure == "coverage":
        return Rule("y", plan.privacy.confidence, f"nominal {100 * plan.privacy.confidence:g}%")
    level = 0.8 if measure == "power" else plan.tolerances.assurance
    return Rule("y", level, percent(level))


def curve_chart(
    curve: Curve,
    measure: Measure,
    terms: list[str],
    marks: tuple[Rule, ...] = (),
    level: Rule | None = None,
) -> Chart:
    """One line a term, within two Monte Carlo errors. Only coverage is drawn where invalid."""
    points = curve.points
    column = "ess" if measure == "ess_share" else measure
    scale = np.array([[1 / point.n if measure == "ess_share" else 1.0] for point in points])
    if measure != "coverage":
        scale = np.where([point.valid for point in points], scale, np.nan)
    values, errors = (
        scale * [point.figures[name] for point in points] for name in (column, f"{column}_se")
    )
    x = [abs(point.value) for point in points]
    series = []
    for term in terms:
        y, error = values[:, curve.terms.index(term)], 2 * errors[:, curve.terms.index(term)]
        series.append(Series(term, x, y, low=y - error, high=y + error))
    level = level or _default_level(curve, measure)
    if measure == "ci_ratio":
        drawn = np.nan_to_num([each.y for each in series], nan=1.0)
        top = max(min(float(drawn.max()), _HIGHEST_RATIO_DRAWN), 1.3 * level.value)
        # Whatever else is cut off, a marked plan's own point is in view.
        marked = drawn[:, np.isin(x, [mark.value for mark in marks])]
        ends = 0.92 * marked.min(initial=1.0), 1.08 * marked.max(initial=top)
        y_axis = Axis("CI ratio", log=True, span=(float(ends[0]), float(ends[1])))
    else:
        y_axis = Axis(MEASURE_NAMES[measure], percent=True, span=(-0.03, 1.13))
    over = {"epsilon": "ε", "n": "n", "effect": "the effect's size"}[curve.varies]
    only = f", {terms[0]}" if len(terms) == 1 else ""
    return Chart(
        f"{MEASURE_NAMES[measure]} over {over}{only}",
        Axis(INPUT_NAMES[curve.varies], log=True, span=(x[0] / 1.15, x[-1] * 1.15)),
        y_axis,
        tuple(series),
        (level, *marks),
        _invalid_bands(curve),
    )


def plan_mark(curve: Curve, result: Assessment) -> Rule:
    value = result.n if curve.varies == "n" else result.plan.privacy.epsilon
    return Rule("x", value, "your plan")


def _histograms(named: dict[str, np.ndarray], include: list[float]) -> tuple[Series, ...]:
    """Shares of all runs, over a range that leaves out the wildest few."""
    finite = {name: values[np.isfinite(values)] for name, values in named.items()}
    ends = list(include)
    for values in finite.values():
        if len(values):
            low, lower, upper, high = np.quantile(values, [0.002, 0.25, 0.75, 0.998])
            ends += [max(low, lower - 3 * (upper - lower)), min(high, upper + 3 * (upper - lower))]
    pad = 0.04 * (max(ends) - min(ends)) or 0.01
    edges = np.linspace(min(ends) - pad, max(ends) + pad, 41)
    centres = (edges[1:] + edges[:-1]) / 2
    return tuple(
        Series(name, centres, np.histogram(values, edges)[0] / len(named[name]), "bars")
        for name, values in finite.items()
    )


def _share_axis(series: tuple[Series, ...]) -> Axis:
    """With room above the bars for a rule's label."""
    tallest = max(float(np.max(each.y)) for each in series)
    return Axis("Share of runs", percent=True, span=(0, 1.12 * tallest or 1))


def _off_chart(series: Series) -> str:
    hidden = 1 - float(np.sum(np.asarray(series.y)))
    return f" ({percent(hidden)} of runs fail or lie off the chart)" if hidden >= 0.005 else ""


def estimates_chart(result: Assessment, term: str) -> Chart:
    index = result.terms.index(term)
    truth, columns = result.setting.truth[index], result.run_columns()
    named = {"Private": "estimate", result.setting.model.title: "ols_estimate"}
    series = _histograms({label: columns[name][:, index] for label, name in named.items()}, [truth])
    return Chart(
        f"Estimates of {term} over runs{_off_chart(series[0])}",
        Axis("Estimate"),
        _share_axis(series),
        series,
        (Rule("x", truth, "truth"),),
    )


def ratio_spread_chart(result: Assessment, term: str) -> Chart:
    tolerance = result.plan.tolerances.ci_ratio
    ratios = result.run_columns()["ci_ratio"][:, result.terms.index(term)]
    series = _histograms({"CI ratio": ratios}, [tolerance])
    return Chart(
        f"CI ratio of {term} over runs{_off_chart(series[0])}",
        Axis(f"Private interval's width over {result.setting.model.name}'s"),
        _share_axis(series),
        series,
        (Rule("x", tolerance, f"tolerance {tolerance:g}"),),
    )
