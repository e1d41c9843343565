"""Timing against a yardstick measured in the same run, so that machines can be compared."""

import statistics
import time
from collections.abc import Callable
from functools import cache

import numpy as np


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median wall time of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def draw_rows(runs: int, n: int = 100_000) -> None:
    """A plain NumPy loop that draws the baseline's rows and does nothing with them."""
    rng = np.random.default_rng(0)
    for _ in range(runs):
        x = rng.standard_normal((n, 2))
        level = rng.integers(0, 3, n)
        rows = np.column_stack([np.ones(n), x, level == 1, level == 2, rng.random(n) < 0.5])
        rows.sum(axis=1) + rng.standard_normal(n)


@cache
def yardstick() -> float:
    """Seconds to draw 1,000 baseline samples of 100,000 rows."""
    took = seconds(lambda: draw_rows(1000), repeats=1)
    print(f"{'Yardstick: drawing 1,000 × 100,000 rows':<58}{took:9.3f} s", flush=True)
    return took


def show(label: str, took: float, target: float | None = None) -> None:
    """One line: the time, its ratio to the yardstick, and whether it meets its target."""
    share = took / yardstick()
    met = (
        "" if target is None else f"  target {target:.3g} s: {'met' if took < target else 'MISSED'}"
    )
    print(f"{label:<58}{took:9.3f} s {share:8.4f} × yardstick{met}", flush=True)


def target(at_ten: float) -> float:
    """Seconds on this machine, for a target that is stated for a yardstick of 10 s."""
    return float(f"{at_ten * yardstick() / 10:.3g}")
