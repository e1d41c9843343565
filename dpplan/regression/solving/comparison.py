"""Several plans side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpplan.display.charts.spec import Axis, Chart, Rule, Series
from dpplan.display.formatting import MISSING, listing, percent
from dpplan.plan.base import flattened
from dpplan.population.scenario import ESTIMATOR_LABELS
from dpplan.privacy.bounds.rules import BOUNDS_LABELS
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.registry import label_of
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.views.tables import key_figures

MOST_PLANS = 4
DIFFERS = "≠"

# In the editor's words. A label that ends in (%) is of a share.
_LABELS = {
    "n": "Sample size n",
    "focus": "Terms you care about",
    "scenario.snr": "Signal-to-noise ratio (SNR)",
    "scenario.correlation": "Correlation of x1 and x2",
    "scenario.share_d": "Share with x5 = 1",
    "scenario.skew": "Skew of the errors",
    "scenario.omit_x2": "Omit x2 from the model",
    "scenario.nonlinearity": "Non-linearity",
    "scenario.instrument": "Strength of the instrument",
    "scenario.errors": "Standard errors",
    "data.example": "Example table",
    "data.fingerprint": "The file's SHA-256 fingerprint",
    "data.where": "Keep only rows where",
    "data.treat_as": "The file is taken as",
    "data.unit": "Privacy unit",
    "data.unit_rows": "Most rows that a unit counts for",
    "data.clusters": "Clusters in the confidential data",
    "data.confidential_rows": "Rows in the confidential data",
    "data.steps": "Steps that prepare the table",
    "data.decimal": "Decimal mark",
    "data.keep_summary_rows": "Read rows such as Total as data",
    "data.missing": "Missing codes of every column",
    "tolerances.ci_ratio": "Widest CI ratio",
    "tolerances.relative_error": "Largest error from privacy (%)",
    "tolerances.sign_mismatch": "Runs with the wrong sign (%)",
    "tolerances.significance_mismatch": "Runs with changed significance (%)",
    "tolerances.assurance": "Assurance (%)",
    "simulation.runs": "Simulated runs",
}
_CHOICES = {
    "scenario.estimator": ESTIMATOR_LABELS,
    "privacy.bounds": BOUNDS_LABELS,
    "data.example": {"cps": "CPS", "nsw": "NSW", "nsw-panel": "NSW panel", "card": "Card"},
    "data.treat_as": {"sample": "a sample", "population": "the whole population"},
}
_PREFIXES = {
    "effects.": "Effect of ",
    "privacy.limits.": "Limits of ",
    "data.references.": "Reference level of ",
    "data.types.": "Type of ",
    "data.column_missing.": "Missing codes of ",
}


def plan_letter(index: int) -> str:
    return f"Plan {'ABCDE'[index]}"


def _label(key: str, privacy: Mechanism) -> str:
    for prefix, words in _PREFIXES.items():
        if key.startswith(prefix):
            return words + key.removeprefix(prefix)
    if key.startswith("privacy."):
        return privacy.title_of(key.removeprefix("privacy."))
    return _LABELS.get(key, key.rpartition(".")[2].replace("_", " ").capitalize())


def _spell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_spell, value)) or MISSING
    return f"{value:,.12g}" if isinstance(value, int | float) else str(value) or MISSING


def _words(key: str, label: str, value: Any) -> str:
    if key == "privacy.mechanism":
        return label_of(value)
    if key in _CHOICES:
        return _CHOICES[key][value]
    if key.startswith("privacy.limits."):
        return " to ".join(map(_spell, value))
    if key == "focus" and not value:
        return "All predictors"
    if key == "data.fingerprint":
        return f"{value[:12]}…"
    return _spell(100 * value if label.endswith("(%)") else value)


def inputs_in_use(plan: RegressionPlan) -> dict[str, str]:
    """Each setting that bears on the result, by its name in words."""
    values, used = plan.to_dict(), plan.privacy.keys_in_use
    values["privacy"] = {key: value for key, value in values["privacy"].items() if key in used}
    values["server"] = plan.server.name if plan.server else ""
    if plan.data is not None and not plan.privacy.caps_units:
        values["data"].pop("unit_rows", None)
    for key in plan.scenario.idle_keys if plan.scenario else ():
        del values["scenario"][key]
    return {
        (label := _label(key, plan.privacy)): _words(key, label, value)
        for key, value in flattened(values).items()
        if key.partition(".")[0] not in ("format", "kind", "title", "solve")
    }


def inputs_table(results: Sequence[Result]) -> pd.DataFrame:
    """Differing inputs first. `DIFFERS` marks each value that is not the first plan's."""
    # A request spells out the defaults, so that they are shown, and equal the same values typed.
    inputs = [inputs_in_use(result.request) for result in results]
    rows = []
    for label in dict.fromkeys(label for each in inputs for label in each):
        first, *others = (each.get(label, "not used") for each in inputs)
        if {first, *others} == {MISSING, "not used"}:  # set in none of them
            continue
        marked = [value if value == first else f"{DIFFERS} {value}" for value in others]
        rows.append([label, first, *marked, any(value != first for value in others)])
    names = ["Input", *map(plan_letter, range(len(results))), "differs"]
    table = pd.DataFrame(rows, columns=names)
    return table.sort_values("differs", ascending=False, kind="stable", ignore_index=True)


def results_table(results: Sequence[Result]) -> pd.DataFrame:
    """Each plan's verdict, and the figures of its worst focus term."""
    columns = {
        "Result": [
            "Verdict",
            "Total ε",
            "Formally private",
            "Worst focus term",
            "Effective sample size",
            "CI ratio",
            "Runs meeting all tolerances",
            "Coverage",
            "Power",
        ]
    }
    for index, result in enumerate(results):
        verdict, cause, privacy = result.verdict, result.verdict.cause, result.plan.privacy
        row = result.summary.iloc[result.terms.index(verdict.term)]
        columns[plan_letter(index)] = [
            verdict.label + (f": {cause.brief}" if cause and cause.name != "noise" else ""),
            privacy.budget_line,
            "yes" if privacy.is_formally_private else "no",
            verdict.term,
            *(figure.value for figure in key_figures(result)),
            percent(row["coverage"]),
            percent(row["power"]),
        ]
    table = pd.DataFrame(columns)
    benchmarks = [each.plan.privacy.benchmark(each.setting.model) for each in results]
    if benchmarks != [each.setting.model.name for each in results]:
        table.loc[len(table)] = ["Judged against", *benchmarks]
    if any(statuses := [result.verdict.status for result in results]):
        table.loc[len(table)] = ["Caution", *(status or MISSING for status in statuses)]
    return table


def comparison_chart(results: Sequence[Result]) -> Chart:
    """The CI ratio of each focus term, over the middle 80% of runs."""
    terms = list(dict.fromkeys(r.terms[i] for r in results for i in r.focus))[:10]
    series = []
    for index, result in enumerate(results):
        spread = np.full((3, len(terms)), np.nan)
        ratios = result.run_columns()["ci_ratio"]
        for place, term in enumerate(result.terms):
            if term in terms and result.metrics.valid[place]:
                spread[:, terms.index(term)] = np.nanquantile(ratios[:, place], [0.1, 0.5, 0.9])
        name = plan_letter(index) + (" (invalid)" if np.isnan(spread).all() else "")
        series.append(Series(name, terms, spread[1], "points", spread[0], spread[2]))
    tolerances = sorted({result.plan.tolerances.ci_ratio for result in results})
    # One label for all the lines, which may lie too close to have one each.
    label = f"tolerance{'s' * (len(tolerances) > 1)} {listing([f'{t:g}' for t in tolerances], 5)}"
    return Chart(
        "CI ratio by term: the median, and the middle 80% of runs",
        Axis("Term"),
        Axis("CI ratio", log=True),
        tuple(series),
        tuple(Rule("y", value, label * (value == tolerances[-1])) for value in tolerances),
    )
