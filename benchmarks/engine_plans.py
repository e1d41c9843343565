"""Seeded random plans over every model and mechanism, at sizes where rows can still be drawn."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import models
import numpy as np
import pandas as pd

from dpplan import InputError, RegressionPlan
from dpplan.regression.simulation.simulator import Simulator

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.models.plans import panel, real
from tests.regression.plans import awkward_table, real_table

Option = TypeVar("Option")
Values = dict[str, Any]

TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    **{name: partial(real, name) for name in ("thornton_hiv", "castle", "close_college")},
    **{name: partial(real_table, name) for name in ("earnings", "visits", "few visits")},
    "awkward": awkward_table,
    "panel": partial(panel, 1500),
    "wide": cache(models.table),
}
# Limits that clip a few rows in a hundred.
TIGHT = {
    "": {"x1": [-2, 2], "y": [-1.5, 4.5]},
    "earnings": {"age": [18, 52]},
    "visits": {"mdvis": [0, 15]},
    "panel": {"x": [-2, 2.5]},
    "close_college": {"exper": [2, 16]},
}
HIV, SHOOTINGS = "got any distvct", "l_homicide post unemployrt"
CARD, VISITS = "ivregress 2sls lwage (educ = nearc4) exper black south", "mdvis lncoins disea hlthp"
# For each kind of model, tables and commands. A kind with none is of the scenario.
KINDS: dict[str, list[tuple[str, str]]] = {
    "scenario": [],
    "OLS": [
        ("earnings", "re78 ~ educ + age + I(age^2) + black"),
        ("visits", f"reg {VISITS}"),
        ("few visits", f"reg {VISITS}"),
        ("awkward", "income ~ year + I(year^2) + group"),
        ("panel", "reg y x d i.job"),
    ],
    "weights": [
        ("castle", f"reg {SHOOTINGS} [pw=popwt]"),
        ("panel", "reg y x d [aw=w]"),
        ("panel", "reg y x member [pw=w]"),
    ],
    "robust": [
        ("thornton_hiv", f"reg {HIV}, robust"),
        ("earnings", "reg re78 re75 educ, vce(hc3)"),
        ("visits", f"reg {VISITS}, robust"),
        ("panel", "reg y x d, nocons robust"),
    ],
    "small clusters": [
        ("castle", f"reg {SHOOTINGS}, cluster(sid)"),
        ("panel", "reg y x d, cluster(person)"),
    ],
    "large clusters": [
        ("thornton_hiv", f"reg {HIV}, cluster(villnum)"),
        ("wide", "reg y x1-x3, cluster(state)"),
    ],
    "absorbed effects": [
        ("castle", f"areg {SHOOTINGS}, a(year)"),
        ("castle", "reghdfe l_homicide post, a(sid year) cl(sid)"),
        ("panel", "xtreg y x d, fe i(person) robust"),
        ("thornton_hiv", f"areg {HIV}, a(villnum) robust"),
    ],
    "2SLS": [
        ("close_college", CARD),
        ("close_college", f"{CARD}, robust"),
        ("panel", "ivregress 2sls y (d = z q) x, cluster(person)"),
    ],
    "scenario beyond OLS": [],
    "logit": [("thornton_hiv", f"logit {HIV}"), ("panel", "logit won x member, cluster(person)")],
    "probit": [("thornton_hiv", f"probit {HIV}, robust"), ("panel", "probit won x d")],
    "Poisson": [("visits", f"poisson {VISITS}, robust"), ("panel", "poisson visits x member")],
    "derived terms": [
        ("thornton_hiv", f"reg {HIV}, robust\nlincom any + distvct\ntest (any = 0.44) (distvct=0)"),
        ("thornton_hiv", f"logit {HIV}\nmargins, dydx(distvct)\ntest any = 2"),
        ("panel", "reg y c.x##c.d\nmargins, dydx(x)\nlincom x - d"),
    ],
    "wide": [("wide", "reg y x1-x29"), ("wide", "reg y x1-x32, robust")],
}
# Plain OLS has the most settings, and is the most used.
ROTATION = [*KINDS, "scenario", "OLS", "scenario", "OLS", *[*KINDS][2:-1], "scenario", "OLS"]
MECHANISMS: list[Values] = [
    *[{"mechanism": name} for name in ("laplace", "gaussian")] * 3,
    *[{"mechanism": "mos", "noisy_errors": noisy} for noisy in (False, True)],
    *[{"mechanism": "newton"}] * 2,
]
BOUNDS = ("public", "dp-range", "dp-adaptive", "local", "group")
VIOLATIONS: dict[str, Sequence[Any]] = {
    "snr": (0.01, 0.1, 10),
    "correlation": (-0.5, 0.9),
    "share_d": (0.01, 0.1),
    "heteroscedasticity": (1, 2),
    "skew": (-5, 20),
    "omit_x2": (True,),
    "extra_predictors": (2, 5),
    "nonlinearity": (0.5, 1),
    "variance_growth": (0.5,),
}
BEYOND_OLS: list[Values] = [
    {"errors": "robust"},
    {"errors": "clustered", "cluster_share": 0.05, "clusters": 50},
    {"estimator": "2sls", "endogeneity": 0.5, "instrument": 0.3},
]
_MOST_TRIES, _TRIES_A_MECHANISM = 400, 10


class Case(NamedTuple):
    number: int
    kind: str
    table: str  # empty for the scenario
    values: Values

    @property
    def mechanism(self) -> str:
        privacy = self.values["privacy"]
        return str(privacy["mechanism"]) + ", noisy errors" * bool(privacy.get("noisy_errors"))

    def simulator(self) -> Simulator:
        return Simulator(TABLES[self.table]() if self.table else None)

    def plan(self, engine: str, runs: int, seed: int) -> RegressionPlan:
        simulation = {"engine": engine, "runs": runs, "seed": seed}
        return RegressionPlan.from_dict(self.values | {"simulation": simulation})

    def rows_work(self, terms: int) -> int:
        """About what one run of the rows engine costs. It is not timed, so that results repeat."""
        is_newton = self.mechanism == "newton"
        is_literal = is_newton or self.kind not in ("scenario", "OLS")
        is_refitted = self.kind in ("logit", "probit", "Poisson", "derived terms")
        return int(
            (self.values["n"] * terms + 10_000) * 3 ** (is_literal + is_newton + is_refitted)
        )

    def __str__(self) -> str:
        return f"Plan {self.number}, {self.kind}, on {self.table or 'the scenario'}: {self.values}"


def _pick(rng: np.random.Generator, options: Sequence[Option]) -> Option:
    return options[int(rng.integers(len(options)))]


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(f"{low * (high / low) ** rng.random():.2g}")


def _population(rng: np.random.Generator, kind: str) -> tuple[str, Values]:
    if KINDS[kind]:
        table, formula = _pick(rng, KINDS[kind])
        treat_as = _pick(rng, ["sample", "population"])
        return table, {"data": {"formula": formula, "treat_as": treat_as}}
    scenario = {key: _pick(rng, each) for key, each in VIOLATIONS.items() if rng.random() < 0.25}
    return "", {"scenario": scenario | ({} if kind == "scenario" else _pick(rng, BEYOND_OLS))}


def _privacy(rng: np.random.Generator, mechanism: Values, kind: str, table: str, n: int) -> Values:
    privacy = dict(mechanism)
    # The n·ε at which the noise about equals the sampling error.
    even = {"mos": 1e4, "newton": 2e3}.get(privacy["mechanism"], 5e4)
    even *= 30 if kind == "wide" else 1
    privacy["epsilon"] = _log_uniform(rng, even / n / 10, even / n * 300)
    if privacy["mechanism"] == "newton":
        return privacy | {"fidelity": _pick(rng, [0, 0.7, 0.7, 1])}
    privacy["interval"] = _pick(rng, ["bootstrap", "bootstrap", "asymptotic"])
    if privacy["mechanism"] == "mos":
        return privacy | {"mos_fraction": _pick(rng, [0.05, 0.1])}
    privacy |= {"calibration": _pick(rng, ["range", "tight"]), "bounds": _pick(rng, BOUNDS)}
    if privacy["bounds"].startswith("dp"):
        privacy["bounds_epsilon"] = _log_uniform(rng, 0.5, 100)
    if privacy["bounds"] == "public" and table in TIGHT and rng.random() < 0.5:
        privacy["limits"] = TIGHT[table]
    return privacy


def _takes_the_fast_path(case: Case) -> bool:
    """Where "auto" draws every row, it gives just what "rows" does from the same seed."""
    simulator = case.simulator()
    try:
        fast = simulator.run(case.plan("auto", 20, 0))
    except InputError:  # such as a mechanism that can't release this model
        return False
    rows = simulator.run(case.plan("rows", 20, 0))
    return not np.allclose(fast.draws.ols_estimate, rows.draws.ols_estimate, 1e-12, 0, True)


def random_case(seed: int, index: int) -> Case:
    rng, kind = np.random.default_rng([seed, index]), ROTATION[index % len(ROTATION)]
    for attempt in range(_MOST_TRIES):
        if attempt % _TRIES_A_MECHANISM == 0:  # or those with the fewest refusals would crowd in
            mechanism = _pick(rng, MECHANISMS)
        table, population = _population(rng, kind)
        is_cheap = kind in ("scenario", "OLS") and rng.random() < 0.25
        n = int(_log_uniform(rng, *((20_000, 300_000) if is_cheap else (1100, 12_000))))
        values = {"n": n, **population, "privacy": _privacy(rng, mechanism, kind, table, n)}
        if _takes_the_fast_path(case := Case(index, kind, table, values)):
            return case
    raise RuntimeError(f"No plan of the kind {kind} takes the fast path.")
