"""A study's settings and metrics in words."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import pandas as pd

from dpplan.display.formatting import MISSING, number
from dpplan.population.scenario import ESTIMATOR_LABELS
from dpplan.regression.mechanisms.base import MECHANISMS
from dpplan.regression.mechanisms.plugins.loading import PLUGINS_OWN
from dpplan.study.grid import CASE

METRICS = {
    "ess": "Effective sample size (ESS)",
    "ess_share": "ESS as a share of n",
    "ci_ratio": "CI ratio",
    "coverage": "Coverage",
    "power": "Power",
    "bias": "Bias",
    "relative_bias": "Relative bias",
    "sign_match": "Same sign as OLS",
    "significance_match": "Same significance as OLS",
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
    word = text.partition(" ")[0].rstrip(",:")
    return text[0].upper() + text[1:] if len(word) > 1 and word.isalpha() else text


def setting_name(name: str) -> str:
    return _SETTINGS.get(name, name)


def setting_value(name: str, value: Any) -> str:
    if name == "mechanism" and value in MECHANISMS:
        return MECHANISMS[value].label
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
