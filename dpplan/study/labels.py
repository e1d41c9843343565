"""A study's settings and metrics in words."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import pandas as pd

from dpplan.display.formatting import MISSING, number, one_line
from dpplan.population.scenario import ESTIMATOR_LABELS
from dpplan.regression.mechanisms.base import MECHANISMS
from dpplan.regression.mechanisms.plugins.loading import PLUGINS_OWN
from dpplan.study.grid import CASE

_METRICS = {
    "ess": "Effective sample size (ESS)",
    "ess_share": "ESS as a share of n",
    "ci_ratio": "CI ratio",
    "coverage": "Coverage",
    "ols_coverage": "Coverage without privacy",
    "prediction_coverage": "Prediction coverage",
    "ols_prediction_coverage": "Prediction coverage without privacy",
    "power": "Power",
    "bias": "Bias",
    "relative_bias": "Relative bias",
    "sign_match": "Same sign as {model}",
    "significance_match": "Same significance as {model}",
    "meets_error": "Error within tolerance",
    "meets_ci_ratio": "CI ratio within tolerance",
    "meets_all": "All tolerances met",
    "escaped": "Runs with an escaped bound",
    "repaired": "Runs repaired",
    "failed": "Runs failed",
}
_SETTINGS = {
    "epsilon": "ε",
    "bounds_epsilon": "ε for bounds",
    "total_epsilon": "total ε",
    "delta": "δ",
    "snr": "SNR",
    "share_d": "share with x5 = 1",
    "skew": "skew α",
    "heteroscedasticity": "heteroscedasticity τ",
    "omit_x2": "x2 omitted",
    "extra_predictors": "extra predictors",
    "nonlinearity": "non-linearity κ",
    "variance_growth": "variance growth γ",
    "instrument": "instrument strength",
    "cluster_share": "cluster share",
    "data.formula": "model",
    "data.unit": "privacy unit",
    "data.unit_rows": "most rows a unit",
    "data.clusters": "clusters",
}
_CHOICES = {
    "bounds": {"dp-range": "DP range", "dp-adaptive": "adaptive"},
    "estimator": ESTIMATOR_LABELS,
}
_NOUNS = {
    "bounds": "bounds",
    "calibration": "calibration",
    "interval": "intervals",
    "errors": "errors",
}


def capitalised(text: str) -> str:
    """Symbols and terms keep their case: ε, n and x1 are not Ε, N and X1."""
    word = text.partition(" ")[0].rstrip(",:").replace("-", "")
    return text[0].upper() + text[1:] if len(word) > 1 and word.isalpha() else text


def metric_name(metric: str, models: Iterable[str]) -> str:
    """`models` names the fit without privacy in each of the cells shown."""
    first, *others = set(models)
    return _METRICS[metric].format(model="the fit without privacy" if others else first)


def setting_name(name: str) -> str:
    return _SETTINGS.get(name, name)


def setting_value(name: str, value: Any) -> str:
    if name == "mechanism" and value in MECHANISMS:
        return MECHANISMS[value].label
    if name == "data.formula":
        return one_line(value)
    if isinstance(value, str):
        return _CHOICES.get(name, {}).get(value, value)
    if pd.isna(value):
        return MISSING
    if isinstance(value, Real) and not isinstance(value, bool):
        return number(float(value), 15)
    return "yes" if value else "no"


def described(settings: Mapping[str, Any]) -> str:
    """As in "Laplace, ε = 5, local bounds"."""
    parts = []
    for name, value in settings.items():
        spelt = setting_value(name, value)
        if name in ("mechanism", "estimator", "term", CASE):
            parts.append(spelt)
        elif name not in _NOUNS:
            parts.append(f"{setting_name(name)} = {spelt}")
        elif value != PLUGINS_OWN:
            parts.append(f"{spelt} {_NOUNS[name]}")
    return ", ".join(parts)
