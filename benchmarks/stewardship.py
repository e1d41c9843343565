"""Cell suppression: time and optimality.

python benchmarks/stewardship.py
"""

import time

import numpy as np
import pandas as pd
from timing import show

from dpplan.stewardship.suppression.plan import SuppressionPlan

TARGET_SECONDS = 30


def random_table(size: int, sensitive: int, seed: int, small: bool) -> pd.DataFrame:
    """Sensitive cells are counts of 1 to 3 with protection 1, or else any count, with 40% of it."""
    rng = np.random.default_rng(seed)
    values, protection = np.zeros((2, size + 1, size + 1))
    values[:-1, :-1] = rng.integers(4 if small else 1, 100, (size, size))
    chosen = np.divmod(rng.choice(size * size, sensitive, replace=False), size)
    if small:
        values[chosen] = rng.integers(1, 4, sensitive)
    protection[chosen] = 1 if small else np.ceil(0.4 * values[chosen])
    values[:, -1] = values.sum(axis=1)
    values[-1] = values.sum(axis=0)
    labels = pd.MultiIndex.from_product(
        [[*map(str, range(size)), "Total"]] * 2, names=["row", "col"]
    )
    cells = {"value": values.ravel(), "protection": protection.ravel()}
    return pd.DataFrame(cells | {"valuation": 0.2 + rng.random(len(labels))}, labels).reset_index()


def time_suppression(label: str, plan: SuppressionPlan, tables: list[pd.DataFrame]) -> None:
    times, gaps = [], []
    for table in tables:
        start = time.perf_counter()
        gaps.append(plan.run(data=table).pattern.gap)
        times.append(time.perf_counter() - start)
    show(label, max(times), TARGET_SECONDS)
    print(f"    audited; the largest optimality gap is {max(gaps):.1%}")


def main() -> None:
    for name, small in (("counts of 1 to 3", True), ("40% protection", False)):
        tables = [random_table(20, 20, seed, small) for seed in range(5)]
        for cost in ("count", "valuation"):
            label = f"20 × 20, 20 {name}, {cost}, worst of 5"
            time_suppression(label, SuppressionPlan(cost=cost), tables)
    limited = SuppressionPlan(cost="count", time_limit=10)
    time_suppression(
        "50 × 50, 100 sensitive, 10 s limit", limited, [random_table(50, 100, 0, False)]
    )


if __name__ == "__main__":
    main()
