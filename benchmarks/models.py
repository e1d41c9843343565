"""The time and memory that each kind of model takes: 1,000 runs at n = 1,000,000, uncached.

python benchmarks/models.py
"""

import sys
import tracemalloc

import numpy as np
import pandas as pd
from timing import seconds, show

import dpplan

ROWS, LEVELS = 30_000, 5000


def table() -> pd.DataFrame:
    """Half of its predictors are skewed numbers, and half are 0 or 1."""
    rng = np.random.default_rng(0)
    x = rng.gamma(4, 0.5, (ROWS, 99))
    x[:, 1::2] = x[:, 1::2] > 2.5
    frame = pd.DataFrame(x, columns=[f"x{index}" for index in range(1, 100)])
    groups = {
        "person": np.arange(ROWS) // (ROWS // LEVELS),
        "county": rng.integers(LEVELS, size=ROWS),
        "state": rng.integers(50, size=ROWS),
        "year": np.arange(ROWS) % (ROWS // LEVELS),
    }
    index = 0.2 * (x[:, :9] - x[:, :9].mean(axis=0)).sum(axis=1)
    others = {
        "y": index + rng.normal(size=LEVELS)[groups["person"]] + rng.normal(size=ROWS),
        "works": (index + rng.logistic(size=ROWS) > 0).astype(int),
        "visits": rng.poisson(np.exp(index)),
        "z": x[:, 0] + rng.normal(size=ROWS),
        "w": rng.uniform(0.5, 2, ROWS),
    }
    return pd.concat([frame, pd.DataFrame(groups | others)], axis=1)


def commands(terms: int) -> dict[str, tuple[str, str]]:
    x = f"x2-x{terms - 1}"
    return {
        "OLS": (f"reg y x1 {x}", "laplace"),
        "OLS, Gaussian noise": (f"reg y x1 {x}", "gaussian"),
        "OLS, MOS": (f"reg y x1 {x}", "mos"),
        "pweights": (f"reg y x1 {x} [pw = w]", "laplace"),
        "clustered by person": (f"reg y x1 {x}, cluster(person)", "laplace"),
        "clustered by state": (f"reg y x1 {x}, cluster(state)", "laplace"),
        "2SLS, robust": (f"ivregress 2sls y (x1 = z) {x}, robust", "laplace"),
        "logit": (f"logit works x1 {x}", "mos"),
        "probit": (f"probit works x1 {x}", "mos"),
        "Poisson": (f"poisson visits x1 {x}", "mos"),
    }


ABSORBED = {
    "5,000 people": "reghdfe y x1-x9, absorb(person) cluster(person)",
    "5,000 people and 6 years": "reghdfe y x1-x9, absorb(person year) cluster(person)",
    "5,000 counties": "areg y x1-x9, absorb(county)",
    "5,000 counties and 6 years": "reghdfe y x1-x9, absorb(county year) vce(robust)",
}


def measure(frame: pd.DataFrame, label: str, formula: str, mechanism: str, target: float) -> None:
    values = {"data": {"formula": formula}, "privacy": {"mechanism": mechanism, "epsilon": 50}}
    plan = dpplan.Plan.from_dict({"n": 10**6} | values)

    def work() -> object:
        return dpplan.simulate(plan, data=frame).verdict

    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    show(f"{label}, in {peak:,.0f} MB", seconds(work, repeats=1), target)


def main() -> None:
    frame, wanted = table(), sys.argv[1:]
    cases = [
        (f"{terms} terms: {label}", formula, mechanism, target)
        for terms, target in ((10, 3), (100, 15))
        for label, (formula, mechanism) in commands(terms).items()
    ]
    cases += [(f"Absorbing {label}", formula, "laplace", 10) for label, formula in ABSORBED.items()]
    for case in cases:
        if not wanted or any(word in case[0] for word in wanted):
            measure(frame, *case)


if __name__ == "__main__":
    main()
