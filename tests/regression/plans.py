"""Plans and tables that several tests share."""

from functools import cache

import numpy as np
import pandas as pd

import dpplan
from dpplan.regression.presets import changes_for_example
from dpplan.sampling.probe import Probe

AUTHORS_LIMITS = {"x1": [-3, 4], "x2": [-3.5, 3.25], "y": [-4, 7]}


def plan_of(**settings):
    """A regression plan. A key that belongs to one section needs no section."""
    homes = {
        "scenario": "snr correlation share_d heteroscedasticity skew omit_x2 extra_predictors",
        "data": "example formula where treat_as",
        "privacy": "mechanism epsilon delta calibration bounds bounds_epsilon interval confidence "
        "limits mos_fraction",
        "simulation": "runs seed engine",
    }
    values = {}
    for key, value in settings.items():
        home = next((name for name, keys in homes.items() if key in keys.split()), None)
        (values.setdefault(home, {}) if home else values)[key] = value
    return dpplan.Plan.from_dict(values)


def example_plan():
    return dpplan.RegressionPlan().with_changes(changes_for_example())


def run(data=None, **settings):
    return dpplan.simulate(plan_of(**settings), data=data)


def summary(data=None, **settings):
    return run(data, **settings).summary.set_index("term")


class Rows(Probe):
    """Reads the rows themselves."""

    def reader(self, population, spec):
        return lambda rows, bounds: {"rows": rows}


@cache
def real_table(name):
    """Public data with heavy tails and ties, from statsmodels and causaldata."""
    if name == "few visits":
        return real_table("visits").sample(300, random_state=0)
    if name == "visits":  # the RAND Health Insurance Experiment: counts with a long tail
        from statsmodels.datasets import randhie

        return randhie.load_pandas().data
    from causaldata import cps_mixtape

    return cps_mixtape.load_pandas().data.drop(columns="data_id").astype(float)


@cache
def awkward_table():
    """A year with its square, a Pareto income and a category of 0.3%."""
    rng = np.random.default_rng(5)
    year, rare = rng.integers(1990, 2021, 6000), rng.random(6000) < 0.003
    income = 20 * (1 + rng.pareto(2.2, 6000)) + 0.4 * (year - 1990) + 9 * rare
    group = np.where(rare, "rare", rng.choice(["a", "b"], 6000))
    return pd.DataFrame({"income": income, "year": year, "group": group})
