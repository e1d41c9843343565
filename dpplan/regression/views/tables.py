"""A result as formatted text and tables, the same on the page, in reports and in the terminal."""

import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from dpplan.display.formatting import (
    MISSING,
    exact_percent,
    number,
    one_line,
    percent,
    plus_or_minus,
    ratio,
)
from dpplan.regression.assessment.assessment import Assessment
from dpplan.regression.assessment.causes import Diagnosis
from dpplan.regression.assessment.metrics import PREDICTION_FIGURES
from dpplan.regression.mechanisms.base import errors_in_words

JOINT_TESTS_CAPTION = (
    "Size is the share of runs that reject a true hypothesis. Power is the share that reject the "
    "stated one, and is left out where the file itself can't reject it."
)


@dataclass(frozen=True)
class KeyFigure:
    label: str
    value: str
    detail: str
    meaning: str


def model_line(result: Assessment) -> str:
    """What the terms are."""
    data, scenario = result.plan.data, result.plan.scenario
    model = result.setting.model
    fitted = f" It is fitted by {model.description}." * (not model.is_plain)
    if data is not None:
        taken = "a sample" if data.is_sample else "the whole population"
        rows = f"{result.setting.file.rows:,} rows"
        formula = one_line(data.formula)
        return f"{formula}, resampled from a table of {rows}, which is taken as {taken}.{fitted}"
    line = (
        "y is regressed on x1 and x2 (normal), x3 and x4 (dummies of one factor) and x5 (0 or 1)."
    )
    if scenario is not None and scenario.omit_x2:
        line += " x2 is left out of the fit."
    if scenario is not None and scenario.extra_predictors:
        line += " Terms from x6 on are normal controls with no effect."
    return line + fitted


def failures_line(result: Assessment) -> str:
    figures = result.metrics.figures
    failed, repaired = percent(figures["failed"].max(), 1), figures["repaired"][0]
    if not (repaired and result.setting.model.is_plain and result.plan.privacy.repairs_sums):
        return f"{failed} of runs gave no answer."
    return (
        f"In {percent(repaired, 1)} of runs the noise made the sums impossible for any data, so "
        f"that they had to be repaired, and {failed} of runs gave no answer."
    )


def prediction_line(result: Assessment) -> str:
    """Empty for a release with no prediction interval, or with invalid intervals."""
    private, own = (result.metrics.figures[name][0] for name in PREDICTION_FIGURES)
    if np.isnan(private) or not result.metrics.valid.all():
        return ""
    return (
        f"A {exact_percent(result.plan.privacy.confidence)} prediction interval holds a new "
        f"outcome {percent(private, 1)} of the time, against {percent(own, 1)} without privacy."
    )


def _typed_errors_line(result: Assessment) -> str:
    model = result.setting.model
    if (compared := result.plan.privacy.as_compared(model)) == model:
        return ""
    return (
        f"{model.title}'s coverage and power are with the model's {errors_in_words(model)}. The "
        f"release has {errors_in_words(compared)}."
    )


def inference_line(result: Assessment) -> str:
    """What goes with the table of coverage and power, if anything."""
    return f"{_typed_errors_line(result)} {prediction_line(result)}".strip()


def _diagnosis(result: Assessment, term: int) -> Diagnosis:
    return Diagnosis(result.plan, result.setting, result.metrics, term)


def key_figures(result: Assessment) -> tuple[KeyFigure, KeyFigure, KeyFigure]:
    """ESS, CI ratio and the share of runs that meet every tolerance, for the verdict's term."""
    term, model = result.verdict.term, result.setting.model
    row = result.summary.iloc[result.terms.index(term)]
    benchmark = result.plan.privacy.benchmark(model).replace(model.name, model.full_name, 1)
    if row["valid"]:
        ess = number(min(row["ess"], result.n))
        ess_detail = f"{percent(min(row['ess'] / result.n, 1))} of {result.n:,} records"
        width, width_detail = (
            ratio(row["ci_ratio"]),
            f"tolerance {result.plan.tolerances.ci_ratio:g}",
        )
    else:
        ess = width = "Invalid"
        ess_detail = width_detail = (
            _diagnosis(result, result.terms.index(term)).of_invalid_intervals().brief
        )
    return (
        KeyFigure(
            f"Effective sample size (ESS), {term}",
            ess,
            ess_detail,
            "The number of records that would give the same precision with no privacy noise.",
        ),
        KeyFigure(
            f"CI ratio, {term}",
            width,
            width_detail,
            f"The private confidence interval's width over that of {benchmark}.",
        ),
        KeyFigure(
            f"Runs meeting all tolerances, {term}",
            percent(row["meets_all"]),
            f"of {result.plan.simulation.runs:,} simulated requests"
            if row["valid"]
            else "but the intervals are invalid",
            f"Runs with {model.name}'s sign and significance, and an error and CI ratio within "
            "tolerance.",
        ),
    )


def term_status(result: Assessment, term: int) -> str:
    metrics, own = result.metrics, result.setting.model.name
    if not metrics.can_judge:
        return "? too few rows"
    if not metrics.valid[term]:
        return f"✗ invalid: {_diagnosis(result, term).of_invalid_intervals().brief}"
    if not metrics.passes[term]:
        return "△ too noisy"
    if not metrics.model_covers.holds[term]:
        return f"△ {own} itself misses"
    if not metrics.model_covers_well.holds[term]:
        return f"✓ passes; {own} covers {percent(metrics.like_coverage[term])}"
    return "✓ passes"


def _cells(
    summary: pd.DataFrame, name: str, spell: Callable[[float], str], errors: bool
) -> list[str]:
    values = summary[name]
    if not errors:
        return [spell(value) for value in values]

    def spell_error(se: float) -> str:
        if spell is ratio:
            return f"{se:.3f}" if se >= 0.0005 else "<0.001"
        return percent(se, 1) if spell is percent else number(se, 2)

    return [
        MISSING if pd.isna(value) else f"{spell(value)} ± {spell_error(se)}"
        for value, se in zip(values, summary[f"{name}_se"], strict=True)
    ]


def _answers(result: Assessment) -> dict[str, list[str]]:
    """What the researcher would see. An invalid interval's width would mislead."""
    metrics = result.metrics
    margins = np.where(metrics.valid, metrics.margin, np.nan)
    values = [
        value if known else None
        for value, known in zip(result.setting.ols_target, metrics.effect_is_known, strict=True)
    ]
    return {
        "You would see": list(map(plus_or_minus, values, margins)),
        "Without privacy": [plus_or_minus(None, margin) for margin in metrics.ols_margin],
    }


def key_table(result: Assessment, errors: bool = False) -> pd.DataFrame:
    """Each term's standing. With `errors`, figures carry their Monte Carlo standard error."""
    return pd.DataFrame(
        {
            "Term": result.terms,
            "In focus": ["yes" if i in result.focus else "no" for i in range(len(result.terms))],
            "Verdict": [term_status(result, i) for i in range(len(result.terms))],
            **({} if errors else _answers(result)),
            "ESS": _cells(result.term_summary, "ess", number, errors),
            "CI ratio": _cells(result.term_summary, "ci_ratio", ratio, errors),
            "Meets all": _cells(result.term_summary, "meets_all", percent, errors),
        }
    )


def tolerance_table(result: Assessment, errors: bool = False) -> pd.DataFrame:
    """The share of runs that meet each tolerance, marked where it falls short or doesn't count."""
    tolerances = result.plan.tolerances
    labels = {
        "sign_match": "Same sign",
        "significance_match": "Same significance",
        "meets_error": f"Error ≤ {100 * tolerances.relative_error:g}%",
        "meets_ci_ratio": f"CI ratio ≤ {tolerances.ci_ratio:g}",
    }
    table = {"Term": list(result.terms)}
    for name, label in labels.items():
        check = result.metrics.tolerances[name]
        marks = np.where(check.counts, np.where(check.holds, "", " ✗"), " (not counted)")
        if name == "meets_ci_ratio":  # a wrong interval is often a narrow one
            marks = np.where(result.metrics.valid, marks, " (invalid)")
        shares = _cells(result.term_summary, name, percent, errors)
        heading = f"{label} (need {100 * float(check.floor):g}%)"
        table[heading] = [f"{share}{mark}" for share, mark in zip(shares, marks, strict=True)]
    return pd.DataFrame(table)


def inference_table(result: Assessment, errors: bool = False) -> pd.DataFrame:
    """Coverage and power beside those without privacy."""
    summary, model = result.term_summary, result.setting.model
    shares = {
        "Coverage": "coverage",
        f"{model.title} coverage": "ols_coverage",
        "Power": "power",
        f"{model.title} power": "ols_power",
    }
    return pd.DataFrame(
        {"Term": result.terms, "True value": [number(value) for value in result.setting.truth]}
        | {label: _cells(summary, name, percent, errors) for label, name in shares.items()}
        | {f"Bias against {model.name}": _cells(summary, "bias", partial(number, digits=2), errors)}
    )


def joint_test_table(result: Assessment, errors: bool = False) -> pd.DataFrame:
    summary, own = result.test_summary, result.setting.model.title
    status = np.select(
        [~summary["valid"], ~summary["passes"]], ["✗ invalid", "△ loses power"], "✓ passes"
    )
    shares = {"Size": "size", f"{own} size": "ols_size", "Power": "power"}
    shares[f"{own} power"] = "ols_power"
    return pd.DataFrame(
        {"Joint test": summary["term"], "Verdict": status}
        | {label: _cells(summary, name, percent, errors) for label, name in shares.items()}
    )


def _spelt_apart(lower: float, upper: float) -> tuple[str, str]:
    """To four figures of the distance between them, so that 2016 to 2019 keeps its years."""
    size = max(abs(lower), abs(upper))
    shared = math.ceil(math.log10(size / (upper - lower))) if upper > lower else 0
    digits = min(max(4 + shared, 4, len(f"{size:.0f}")), 15)
    return f"{lower:.{digits}g}", f"{upper:.{digits}g}"


def bounds_table(result: Assessment) -> pd.DataFrame:
    """Each numeric variable's bounds in the median run."""
    return pd.DataFrame(
        [
            (
                each.name,
                *_spelt_apart(each.lower, each.upper),
                percent(each.clipped_share, 2),
                percent(each.escaped_share, 1),
            )
            for each in result.setting.bounds
        ],
        columns=["Variable", "Lower", "Upper", "Rows clipped", "Runs with an escaped bound"],
    )


def describe(result: Assessment) -> str:
    """The verdict and tables, for a terminal."""
    paragraphs = [result.plan.title, str(result.verdict), *result.verdict.notes]
    paragraphs.append(f"Total ε: {result.plan.privacy.budget_line}")
    tables = [key_table(result), tolerance_table(result), inference_table(result)]
    if result.setting.tests:
        tables.append(joint_test_table(result))
    if not result.metrics.can_judge:
        tables = []
    return "\n\n".join(
        [textwrap.fill(paragraph, 100) for paragraph in paragraphs if paragraph]
        + [table.to_string(index=False) for table in tables]
    )
