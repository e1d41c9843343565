"""The memory that work asks a server for, against the peak that it then takes.

    python benchmarks/memory.py [WORD]

Each case runs in a process of its own. WORD picks the cases whose names hold it.
"""

import resource
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
import psutil
from suppression import amounts

from dpplan.plan import Plan
from dpplan.project.example import EXAMPLE_PROJECT
from dpplan.regression.report.evidence import gather
from dpplan.regression.simulation.simulator import Simulator
from dpplan.server import hosting
from dpplan.stewardship.peak_memory import make_room
from dpplan.stewardship.variance.example import simulated_counts
from dpplan.study import run_study
from dpplan.summaries.result import StatisticResult
from dpplan.summaries.simulator import StatisticSimulator
from dpplan.support import heap
from dpplan.support.memo import WORKINGS
from dpplan.support.memory import MB, granted_by

Table = Callable[[], pd.DataFrame | None]
Work = Callable[[pd.DataFrame | None], object]

MECHANISMS = {
    "dp-range": {},
    "dp-adaptive, gaussian": {"bounds": "dp-adaptive", "mechanism": "gaussian"},
    "dp-range at ε 1e-5": {"bounds_epsilon": 1e-5},
    "public, tight": {"bounds": "public", "calibration": "tight"},
    "group": {"bounds": "group"},
    "mos": {"mechanism": "mos", "mos_fraction": 1},
    "newton": {"mechanism": "newton"},
}


def skewed_table(rows: int, columns: int) -> pd.DataFrame:
    """Heavy tails and ties both cost the fast engine memory."""
    values = np.random.default_rng(0).lognormal(size=(rows, columns + 1))
    values[:, 1::2] = values[:, 1::2].round(1)
    return pd.DataFrame(values, columns=["y", *(f"x{i}" for i in range(columns))])


def regression(values: dict[str, Any], table: pd.DataFrame | None) -> object:
    return Plan.from_dict(values).run(data=table).describe()


def report(values: dict[str, Any], table: pd.DataFrame | None) -> object:
    return gather(Simulator(table), Plan.from_dict(values))


def statistic(values: dict[str, Any], table: pd.DataFrame | None) -> object:
    simulator = StatisticSimulator(Plan.from_dict({"kind": "statistic", **values}), table)
    return StatisticResult.of(simulator).describe(), simulator.epsilon_for()


def steward(values: dict[str, Any], table: pd.DataFrame | None) -> object:
    make_room(plan := Plan.from_dict(values), table)
    return plan.run(data=table)


def regressions() -> Iterator[tuple[str, Table, Work]]:
    def on_table(columns: int) -> dict[str, Any]:
        return {"data": {"formula": "y ~ " + " + ".join(f"x{i}" for i in range(columns))}}

    def with_extras(count: int) -> dict[str, Any]:
        return {"scenario": {"extra_predictors": count, "skew": 50, "omit_x2": count > 0}}

    shapes = {
        "fast, the default": (None, {}, 100_000, 1000),
        "fast, 20,000 runs": (None, {}, 100_000, 20_000),
        "fast, 55 terms": (None, with_extras(50), 8000, 200),
        "fast, 15 terms × 10,000 runs": (None, with_extras(10), 10**7, 10_000),
        "fast, table of 200,000 × 12": ((200_000, 12), on_table(12), 10**7, 200),
        "fast, table × 20,000 runs": ((20_000, 3), on_table(3), 10**8, 20_000),
        "fast, table of 30 columns": ((20_000, 30), on_table(30), 15_000, 200),
        "fast, table of 79 columns": ((20_000, 79), on_table(79), 10_000, 50),
        "rows, n = 1,000,000": (None, {}, 10**6, 20),
        "rows, 55 terms": (None, with_extras(50), 100_000, 20),
        "rows, table": ((20_000, 1), on_table(1), 10**6, 20),
    }
    for name, (size, population, n, runs) in shapes.items():
        table = partial(skewed_table, *size) if size else no_table
        simulation = {"runs": runs, "engine": "rows" if name.startswith("rows") else "auto"}
        for mechanism, privacy in MECHANISMS.items():
            values = population | {"n": n, "simulation": simulation}
            values["privacy"] = {"bounds": "dp-range"} | privacy
            yield f"{name}: {mechanism}", table, partial(regression, values)


def panel(rows: int, columns: int) -> pd.DataFrame:
    """With all that a model beyond OLS may name."""
    rng, table = np.random.default_rng(1), skewed_table(rows, columns)
    others = {
        "works": rng.integers(2, size=rows),
        "z": table["x0"] + rng.normal(size=rows),
        "w": rng.uniform(0.5, 2, rows),
        "person": np.arange(rows) // 5,
        "year": np.arange(rows) % 5,
        "county": rng.integers(rows // 6, size=rows),
        "state": rng.integers(50, size=rows),
    }
    return pd.concat([table, pd.DataFrame(others)], axis=1)


def other_models() -> Iterator[tuple[str, Table, Work]]:
    commands = {
        "weights": "reg y x0 {x} [pw = w]",
        "small clusters": "reg y x0 {x}, cluster(person)",
        "large clusters": "reg y x0 {x}, cluster(state)",
        "two effects": "reghdfe y x0 {x}, absorb(person year) cluster(person)",
        "many levels": "reghdfe y x0 {x} [aw = w], absorb(county year) vce(robust)",
        "2SLS": "ivregress 2sls y (x0 = z) {x}, robust",
        "joint test": "reg y x0 {x}, robust\ntestparm x0 {x}",
        "probit": "probit works x0 {x}",
        "margins": "logit works x0 {x}\nmargins, dydx(*)",
    }
    shapes = {
        "fast, 300,000 × 12": ((300_000, 12), 10**7, 200),
        "fast, 20,000 runs": ((6000, 3), 10**8, 20_000),
        "fast, 60 columns": ((12_000, 60), 10**6, 1000),
        "fast, 60 columns at a small n": ((12_000, 60), 5000, 50),
        "rows, n = 500,000": ((6000, 3), 500_000, 20),
        "rows, 20 columns": ((6000, 20), 40_000, 20),
    }
    for name, (size, n, runs) in shapes.items():
        simulation = {"runs": runs, "engine": "rows" if name.startswith("rows") else "auto"}
        for (model, command), is_newton in product(commands.items(), (False, True)):
            data = {"formula": command.format(x=f"x1-x{size[1] - 1}")}
            # A limit that clips, so that there are two of every sum.
            privacy = {"mechanism": "mos"} if "works" in command else {"limits": {"y": [0, 10]}}
            privacy = {"mechanism": "newton"} if is_newton else privacy
            values = {"n": n, "data": data, "simulation": simulation, "privacy": privacy}
            label = f"model: {name}: {model}{', newton' * is_newton}"
            yield label, partial(panel, *size), partial(regression, values)


def other_kinds() -> Iterator[tuple[str, Table, Work]]:
    yield "kind: report, 3,000 runs", no_table, partial(report, {"simulation": {"runs": 3000}})
    for kind in ("mean", "sd", "difference", "histogram", "quantile"):
        question = {"type": kind, "bins": 200}
        values = {"statistic": question, "simulation": {"runs": 50_000}, "n": 1000}
        yield f"kind: {kind}, 50,000 runs", no_table, partial(statistic, values)
    values = {"statistic": {"column": "y", "type": "difference", "group": "x0 > 1"}}
    yield (
        "kind: difference, 2e6 rows",
        partial(skewed_table, 2 * 10**6, 1),
        partial(statistic, values),
    )
    yield "kind: project", no_table, lambda _: EXAMPLE_PROJECT.run()
    study = Plan.from_dict({"kind": "study", "sweep": {"epsilon": [1, 5], "snr": [1, 2, 3, 4, 5]}})
    yield "kind: study", no_table, lambda _: run_study(study, workers=1)
    yield "kind: valuation", no_table, partial(steward, {"kind": "valuation"})
    cells = partial(amounts, 50, 100, 0)
    hiding = {"kind": "suppression", "cost": "count", "time_limit": 10}
    yield "kind: suppression, 50 × 50", cells, partial(steward, hiding)
    areas = partial(simulated_counts, 6000)
    yield "kind: variance, 6,000 areas", areas, partial(steward, {"kind": "variance"})


def no_table() -> None:
    return None


CASES = {
    name: (table, work) for name, table, work in (*regressions(), *other_models(), *other_kinds())
}


def measure(name: str) -> tuple[float, float]:
    """The bytes asked for, and the growth in resident memory at its peak."""
    heap.share_between_threads()
    WORKINGS.most_bytes = 1  # a server budgets for what is kept between steps separately
    make_table, work = CASES[name]
    table, asked = make_table(), [0.0]
    heap.give_back()
    before = psutil.Process().memory_info().rss
    with granted_by(lambda size, remedy: asked.append(size)):
        work(table)
    unit = 1 if sys.platform == "darwin" else 1024
    return max(asked), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit - before


def main() -> None:
    shares = []
    for name in CASES:
        if "".join(sys.argv[1:]) in name:
            with ProcessPoolExecutor(1, get_context("fork")) as pool:
                asked, peak = pool.submit(measure, name).result()
            shares.append(peak / asked)
            note = "  refused on a shared server" * (asked > hosting.ROOM_JOB_MEMORY.a_job)
            print(f"{name:<60} asks {asked / MB:5.0f} MB, takes {peak / MB:5.0f}{note}", flush=True)
    met = "met" if max(shares) <= 1 else "MISSED"
    print(f"Work takes {min(shares):.0%} to {max(shares):.0%} of what it asks. Target 100%: {met}")


if __name__ == "__main__":
    main()
