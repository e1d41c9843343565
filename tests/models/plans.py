"""Plans and tables for the models beyond OLS."""

from functools import cache
from importlib import import_module

import numpy as np
import pandas as pd

import dpplan
from dpplan.regression.simulation.simulator import Simulator

_HOMES = {
    "data": "formula where treat_as unit unit_rows clusters",
    "privacy": "mechanism epsilon delta fidelity calibration bounds interval limits mos_fraction",
    "simulation": "runs seed engine",
}


def plan_of(formula=None, **settings):
    """A key that belongs to one section needs no section."""
    values = {"data": {"formula": formula}} if formula else {}
    for key, value in settings.items():
        home = next((name for name, keys in _HOMES.items() if key in keys.split()), None)
        (values.setdefault(home, {}) if home else values)[key] = value
    return dpplan.Plan.from_dict(values)


def run(table, formula=None, **settings):
    return dpplan.simulate(plan_of(formula, **settings), data=table)


def summary(table, formula=None, **settings):
    return run(table, formula, **settings).summary.set_index("term")


def on_file(table, formula, **settings):
    """Each term's coefficient and standard error on the table itself."""
    return summary(table, formula, runs=20, **settings)[["truth", "file_se"]]


def population_of(table, formula=None, **settings):
    return Simulator(table).population(plan_of(formula, **settings))


@cache
def real(name):
    """One of causaldata's tables."""
    return import_module(f"causaldata.{name}").load_pandas().data


@cache
def panel(people=150):
    """Unbalanced. People lie within firms, and firms within states. `z` and `q` instrument `d`."""
    rng = np.random.default_rng(11)
    person = np.arange(people).repeat(rng.integers(2, 6, people))
    count = len(person)
    x, z, q, shock = rng.normal(size=(4, count))
    own = rng.normal(size=people)[person]
    d, year = z + q / 2 + shock + rng.normal(size=count), rng.integers(2001, 2007, count)
    error = own + np.sin(year) + shock + rng.normal(size=count) * (1 + abs(x))
    return pd.DataFrame(
        {
            "y": 3 + x + d + error,
            "won": (x + own / 2 + rng.logistic(size=count) > 0).astype(int),
            "visits": rng.poisson(np.exp(x / 2 + own / 3)),
            **{"x": x + own / 2, "d": d, "z": z, "q": q, "year": year},
            **{"person": person, "firm": person // 3, "state": person // 3 % 12},
            "job": rng.integers(1, 4, count),
            "grade": rng.integers(1, 4, count),
            "member": rng.integers(0, 2, count),
            "w": rng.uniform(0.5, 3, count),
            "copies": rng.integers(1, 4, count),
        }
    )
