"""The time and memory that each kind of model takes: 1,000 uncached runs, at n = 1e6 unless stated.

    python benchmarks/models.py [WORD ...]

Each case runs in a process of its own. A WORD picks the cases whose names hold it.
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from timing import seconds, show

import dpplan
from dpplan.support.memory import MB

ROWS, LEVELS = 30_000, 5000
MOST_MB = 1000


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


def measure(formula: str, mechanism: str, n: int = 10**6) -> tuple[float, float]:
    """The seconds taken, and the process's peak resident bytes, with Python and the table."""
    frame = table()
    values = {"data": {"formula": formula}, "privacy": {"mechanism": mechanism, "epsilon": 50}}
    plan = dpplan.Plan.from_dict({"n": n} | values)
    took = seconds(lambda: dpplan.simulate(plan, data=frame).verdict, repeats=1)
    unit = 1 if sys.platform == "darwin" else 1024
    return took, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def main() -> None:
    wanted, peaks = sys.argv[1:], [0.0]
    cases = [
        (f"{terms} terms: {label}", formula, mechanism, target)
        for terms, target in ((10, 3), (100, 15))
        for label, (formula, mechanism) in commands(terms).items()
    ]
    cases += [(f"Absorbing {label}", formula, "laplace", 10) for label, formula in ABSORBED.items()]
    cases += [
        (f"Newton steps, {terms} terms, n = {n:.0e}: {label}", formula, "newton", target, n)
        for terms, target in ((10, 3), (100, 20))
        for label, (formula, _) in commands(terms).items()
        for n in ([10**3, 10**4, 10**6, 10**9] if label in ("OLS", "logit") else [10**6])
        if not label.startswith("OLS, ")
    ]
    cases += [(f"Newton steps, absorbing {key}", own, "newton", 3) for key, own in ABSORBED.items()]
    for label, formula, mechanism, target, *n in cases:
        if not wanted or any(word in label for word in wanted):
            with ProcessPoolExecutor(1, get_context("fork")) as pool:
                took, peak = pool.submit(measure, formula, mechanism, *n).result()
            peaks.append(peak / MB)
            show(f"{label}, in {peak / MB:,.0f} MB", took, target)
    met = "met" if max(peaks) < MOST_MB else "MISSED"
    print(f"The largest peak is {max(peaks):,.0f} MB. Target {MOST_MB:,} MB: {met}")


if __name__ == "__main__":
    main()
