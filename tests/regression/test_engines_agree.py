"""The fast engine against the rows engine, which is the definition."""

import numpy as np
import pytest
from scipy.stats import norm

from tests.regression.plans import awkward_table, real_table, run

pytestmark = pytest.mark.slow

SHARES = [
    "coverage",
    "ols_coverage",
    "power",
    "ols_power",
    "sign_match",
    "significance_match",
    "meets_error",
    "meets_ci_ratio",
    "meets_all",
    "escaped",
    "repaired",
    "failed",
]
# The noise costs here what it does in the default plan, at a size that rows can be drawn at.
SMALL = {"n": 4000, "epsilon": 25, "bounds_epsilon": 40}
RARE = SMALL | {"share_d": 0.0006, "epsilon": 300}
EARNINGS = {"formula": "re78 ~ educ + age + I(age^2) + black", "n": 4000, "epsilon": 400}
VISITS = {"formula": "mdvis ~ lncoins + disea + hlthp", "n": 4000, "epsilon": 100}

CASES = {
    "baseline": SMALL,
    "gaussian, tight": SMALL | {"mechanism": "gaussian", "calibration": "tight", "epsilon": 10},
    "asymptotic": SMALL | {"interval": "asymptotic", "snr": 0.01, "epsilon": 10},
    "collinear, omitted": SMALL | {"correlation": 0.9, "omit_x2": True},
    "skewed, heteroscedastic": SMALL | {"skew": 20, "heteroscedasticity": 2, "snr": 0.02},
    "extra predictors": SMALL | {"extra_predictors": 4, "epsilon": 60, "bounds_epsilon": 90},
    "rare category": RARE | {"bounds": "local"},
    "rare category, private bounds": RARE,
    "bounds near their cliff": SMALL | {"bounds_epsilon": 18},
    "repaired": {"n": 2000, "snr": 0.01, "mechanism": "gaussian", "epsilon": 1},
    "next to no noise": SMALL | {"epsilon": 1e6},
    "adaptive": SMALL | {"bounds": "dp-adaptive", "bounds_epsilon": 1},
    "local": SMALL | {"bounds": "local"},
    "group": SMALL | {"bounds": "group", "skew": 5},
    "tight limits": SMALL | {"bounds": "public", "limits": {"x1": [-1, 2], "y": [-1.5, 3.5]}},
    "mos": {"n": 5000, "mechanism": "mos", "epsilon": 3, "mos_fraction": 0.1},
    "ties, public": EARNINGS | {"table": "earnings"},
    "ties, tight limits": EARNINGS | {"table": "earnings", "limits": {"age": [20, 50]}},
    "ties, dp-range": EARNINGS | {"table": "earnings", "bounds": "dp-range", "bounds_epsilon": 40},
    "ties, adaptive": EARNINGS | {"table": "earnings", "bounds": "dp-adaptive"},
    "heavy tail, unseen": VISITS | {"table": "few visits", "limits": {"mdvis": [0, 70]}},
    "heavy tail, unseen, adaptive": VISITS | {"table": "few visits", "bounds": "dp-adaptive"},
    "heavy tail, local": VISITS | {"table": "visits", "bounds": "local"},
    "heavy tail, clipped": VISITS | {"table": "visits", "limits": {"mdvis": [0, 30]}},
    "heavy tail, mos": VISITS
    | {"table": "visits", "mechanism": "mos", "mos_fraction": 0.1, "n": 25_000},
    "pareto, rare, squared year": {
        "table": "awkward",
        "formula": "income ~ year + I(year^2) + group",
        "n": 2000,
        "epsilon": 3e4,
        "calibration": "tight",
        "bounds": "local",
    },
}


def z_scores(settings, runs):
    """Each figure's difference between the engines, in Monte Carlo errors."""
    settings = dict(settings, runs=runs)
    table = settings.pop("table", None)
    data = table and (awkward_table() if table == "awkward" else real_table(table))
    fast, rows = (
        run(data, **settings, engine=engine, seed=seed).metrics.figures
        for seed, engine in enumerate(["auto", "rows"])
    )
    scores = {}
    for name in (*SHARES, "ess", "ci_ratio"):
        error = np.hypot(fast[f"{name}_se"], rows[f"{name}_se"])
        if name in SHARES:  # a share of 0 or 1 has an estimated error of 0
            error = np.hypot(error, 1 / runs)
        # Neither engine gives a power for an effect that the file can't tell from 0.
        is_blank = np.isnan(fast[name]) & np.isnan(rows[name]) & name.endswith("power")
        scores[name] = np.where(is_blank, 0, (fast[name] - rows[name]) / error)
    return scores


def disagreements(settings):
    scores = z_scores(settings, runs=1500)
    # Sound engines pass all the cases together 99 times in 100, by Bonferroni's bound.
    limit = norm.isf(0.005 / (len(CASES) * sum(map(len, scores.values()))))
    return {name: z for name, z in scores.items() if not (np.abs(z) < limit).all()}


@pytest.mark.parametrize("case", CASES)
def test_engines_agree_within_monte_carlo_error(case):
    assert disagreements(CASES[case]) == {}
