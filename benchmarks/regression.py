"""1,000 uncached runs of a regression plan, against drawing the rows and against diffprivlib.

    python benchmarks/regression.py [CPS1988.csv]

The file is the R package AER's CPS1988. Without it, the command is timed on the example table.
"""

import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from diffprivlib.models import LinearRegression
from timing import seconds, show, target, yardstick

import dpplan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.support.cache import ResultCache

BASELINE = dpplan.RegressionPlan()
SIZES = (50, 300, 1000, 1001, 3000, 10_000, 30_000, 70_000, 10**6, 10**9)
BOUNDS = ("dp-range", "dp-adaptive", "public", "local", "group")
PEER_FITS = 50


def answer(plan: dpplan.RegressionPlan, data: pd.DataFrame | None = None) -> str:
    result = dpplan.simulate(plan, data=data)
    return f"{result.verdict} {len(result.summary)}"


def peak_megabytes(work: Callable[[], object]) -> float:
    process, finished, peak = psutil.Process(), threading.Event(), [0]

    def watch() -> None:
        while not finished.wait(0.005):
            peak[0] = max(peak[0], process.memory_info().rss)

    threading.Thread(target=watch).start()
    try:
        work()
    finally:
        finished.set()
    return peak[0] / 1e6


def peer_fits() -> None:
    """Point estimates alone, on rows that are drawn once: less than dpplan does in a run."""
    rows = Simulator().population(BASELINE).draw(np.random.default_rng(0), 1, 100_000)[0][0]
    bounds = (np.array([-3, -3.5, 0, 0, 0]), np.array([4, 3.25, 1, 1, 1]))
    for seed in range(PEER_FITS):
        model = LinearRegression(epsilon=5, bounds_X=bounds, bounds_y=(-4, 7), random_state=seed)
        model.fit(rows[1:-1].T, rows[-1])


def new_epsilon() -> Callable[[], object]:
    simulator, epsilons = Simulator(), iter(np.linspace(2, 8, 100).tolist())
    simulator.run(BASELINE)

    def again() -> object:
        result = simulator.run(BASELINE.with_changes({"privacy.epsilon": next(epsilons)}))
        return result.verdict, result.summary

    return again


def wide_table(predictors: int = 29) -> tuple[pd.DataFrame, str]:
    """Columns of 50,000 rows: normal, long-tailed and yes-or-no in turn."""
    rng, rows = np.random.default_rng(0), 50_000
    kinds = (rng.standard_normal, lambda n: rng.lognormal(size=n), lambda n: rng.random(n) < 0.2)
    table = pd.DataFrame({f"v{k}": kinds[k % 3](rows) * 1.0 for k in range(predictors)})
    formula = "y ~ " + " + ".join(table)
    return table.assign(y=table.sum(axis=1) + 5 * rng.standard_normal(rows)), formula


def time_the_engines() -> None:
    baseline = seconds(partial(answer, BASELINE), 9)
    show("The baseline", baseline, yardstick() / 120)
    for n, times_as_fast in ((10**9, 120), (1000, 60)):
        took = seconds(partial(answer, BASELINE.with_changes({"n": n})), 9)
        show(f"The baseline at n = {n:,}", took, yardstick() / times_as_fast)
    show("A new ε for a plan already simulated", seconds(new_epsilon(), 21), yardstick() / 300)
    peer = seconds(peer_fits, repeats=1) * 1000 / PEER_FITS
    show(f"diffprivlib, 1,000 fits, scaled from {PEER_FITS}", peer)
    print(f"The baseline is {yardstick() / baseline:.0f} times as fast as drawing the rows, and")
    print(f"{peer / baseline:.0f} times as fast as diffprivlib.")
    for setting in [*({"privacy.bounds": rule} for rule in BOUNDS), {"privacy.mechanism": "mos"}]:
        times = {
            n: seconds(partial(answer, BASELINE.with_changes({"n": n} | setting)), 1) for n in SIZES
        }
        slowest = max(times, key=times.__getitem__)
        show(
            f"{next(iter(setting.values()))}: the slowest n, {slowest:,}",
            times[slowest],
            yardstick() / 30,
        )
    table, formula = wide_table()
    for n in (1000, 5000, 50_000, 10**7):
        for bounds in ("public", "dp-adaptive"):
            values = {"n": n, "data": {"formula": formula}, "privacy": {"bounds": bounds}}
            plan = dpplan.RegressionPlan.from_dict(values)
            took = seconds(partial(answer, plan, table), 1)
            show(f"30 columns, {bounds}, n = {n:,}", took, target(2))


def time_the_models() -> None:
    table, formula = wide_table(79)
    plan = dpplan.RegressionPlan.from_dict({"n": 10**6, "data": {"formula": formula}})
    show("80 terms, n = 1e6", seconds(partial(answer, plan, table), 1), target(5))
    table, predictors = wide_table(12)[0], " ".join(f"v{k}" for k in range(12))
    table["high"] = 1.0 * (table["y"] > table["y"].median())
    for label, formula, privacy in (
        ("A robust regression", f"reg y {predictors}, robust", {}),
        ("A logit, by Newton steps", f"logit high {predictors}", {}),
        ("A logit, by mos", f"logit high {predictors}", {"mechanism": "mos"}),
    ):
        values = {"n": 10**6, "data": {"formula": formula}, "privacy": privacy}
        took = seconds(partial(answer, dpplan.RegressionPlan.from_dict(values), table))
        show(f"{label}: 13 terms, n = 1e6", took, yardstick() / 5)


def time_the_tails() -> None:
    """What it costs to take a file as a sample, over taking it as the whole population."""
    table, wide = wide_table()
    for rows, formula in ((500, "y ~ v0 + v1 + v2 + v3"), (50_000, "y ~ v0 + v1"), (2000, wide)):
        plan = dpplan.RegressionPlan.from_dict({"n": 10**6, "data": {"formula": formula}})
        whole, sample = (
            seconds(partial(answer, plan.with_changes({"data.treat_as": way}), table[:rows]), 7)
            for way in ("population", "sample")
        )
        size = f"{rows:,} rows and {formula.count('+') + 2} columns"
        show(f"A sample of {size}: {sample / whole:.2f} times as long", sample, 1.3 * whole)


def time_the_cache(folder: Path) -> None:
    cache = ResultCache(folder)
    Simulator(cache=cache).run(BASELINE)

    def cached() -> object:
        result = Simulator(cache=cache).run(BASELINE)
        return result.verdict, result.summary

    show("A cached plan", seconds(cached, 21), 0.02)


def time_the_command(folder: Path, table: Path | None) -> None:
    data = {"example": "cps", "formula": "re78 ~ educ + age + I(age^2) + black"}
    if table is not None:
        formula = "log(wage) ~ education + experience + I(experience^2) + ethnicity"
        data = {"file": str(table.resolve()), "formula": formula}
    dpplan.Plan.from_dict({"n": 10**6, "data": data}).save(folder / "plan.toml")
    command = [sys.executable, "-m", "dpplan", "run", str(folder / "plan.toml")]
    took = seconds(partial(subprocess.check_output, command), 1 if table is None else 3)
    show("dpplan run on a real table, n = 1e6, start-up included", took, target(1.2))


def main() -> None:
    answer(BASELINE.with_changes({"simulation.runs": 20}))  # imports are not the engines' cost
    peak = peak_megabytes(time_the_engines)
    print(f"Peak memory: {peak:.0f} MB, target 500 MB: {'met' if peak < 500 else 'MISSED'}")
    time_the_models()
    time_the_tails()
    with tempfile.TemporaryDirectory() as folder:
        time_the_cache(Path(folder))
        time_the_command(Path(folder), Path(sys.argv[1]) if sys.argv[1:] else None)


if __name__ == "__main__":
    main()
