"""Cell suppression: time against the plan's limit, and how good the pattern is.

    python benchmarks/suppression.py [WORD ...]

With words, only the cases whose names hold one of them are run.
"""

import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from timing import show

from dpplan.stewardship.suppression.plan import SuppressionPlan

TARGET_SECONDS, MOST_OVERRUN = 30, 0.25
THRESHOLD = 3


def with_totals(inner: np.ndarray) -> pd.DataFrame:
    for axis in range(inner.ndim):
        inner = np.concatenate([inner, inner.sum(axis=axis, keepdims=True)], axis=axis)
    names = ["layer", "row", "col"][-inner.ndim :]
    labels = [
        [*(f"{name} {index}" for index in range(length - 1)), "Total"]
        for name, length in zip(names, inner.shape, strict=True)
    ]
    index = pd.MultiIndex.from_product(labels, names=names)
    return pd.DataFrame({"value": inner.ravel()}, index).reset_index()


def counts(shape: tuple[int, ...], top: int, seed: int = 0) -> np.ndarray:
    """From 0 to `top`, so about 3 in `top` are sensitive."""
    return np.random.default_rng(seed).integers(0, top + 1, shape)


def tables(inners: np.ndarray | list[np.ndarray]) -> pd.DataFrame:
    named = (with_totals(inner).assign(table=f"t{index}") for index, inner in enumerate(inners))
    return pd.concat(named, ignore_index=True)


def places_of_any_size() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    sizes, shares = rng.lognormal(3, 0.8, (200, 1, 1)), rng.lognormal(0, 0.5, (8, 8))
    return tables(rng.poisson(sizes * shares))


def parts_and_whole(parts: int) -> pd.DataFrame:
    inners = counts((parts, 8, 8), 40)
    return tables([*inners, inners.sum(axis=0)])


def counties_in_states() -> pd.DataFrame:
    cells = with_totals(counts((300, 8), 60))
    inner = cells[(cells[["row", "col"]] != "Total").all(axis=1)]
    return inner.assign(parent="state " + (inner["row"].str[4:].astype(int) // 15).astype(str))


def amounts(size: int, sensitive: int, seed: int) -> pd.DataFrame:
    """Any cell may be sensitive, with a protection of 40%."""
    rng = np.random.default_rng(seed)
    cells = with_totals(rng.integers(1, 100, (size, size)))
    inner = np.flatnonzero((cells[["row", "col"]] != "Total").all(axis=1))
    chosen = cells.index.isin(rng.choice(inner, sensitive, replace=False))
    return cells.assign(protection=np.where(chosen, "40%", ""))


def cases() -> Iterator[tuple[str, Callable[[], pd.DataFrame], float]]:
    yield "200 unlinked tables of 8 × 8", lambda: tables(counts((200, 8, 8), 40)), 20
    yield "200 unlinked tables of 8 × 8, of any size", places_of_any_size, 20
    yield "140 × 140", lambda: with_totals(counts((140, 140), 40)), 20
    yield "140 × 140, few sensitive", lambda: with_totals(counts((140, 140), 400)), 10
    yield "140 × 140, mostly small counts", lambda: with_totals(counts((140, 140), 6)), 20
    yield "Three-way, 20 × 20 × 20", lambda: with_totals(counts((20, 20, 20), 40)), 20
    yield "Three-way, 10 × 10 × 10", lambda: with_totals(counts((10, 10, 10), 40)), 10
    yield "20 tables of 8 × 8 and their sum", lambda: parts_and_whole(20), 10
    yield "300 counties in 20 states × 8", counties_in_states, 10
    yield "50 × 50, 100 protected by 40%", lambda: amounts(50, 100, 0), 10
    for seed in range(3):
        yield (
            f"20 × 20, 20 protected by 40%, table {seed + 1}",
            lambda s=seed: amounts(20, 20, s),
            20,
        )


def measure(name: str, cells: pd.DataFrame, limit: float) -> None:
    threshold = 0 if "protection" in cells else THRESHOLD
    plan = SuppressionPlan(
        cost="count", sensitive_up_to=threshold, add_totals=True, time_limit=limit
    )
    start, cpu = time.perf_counter(), time.process_time()
    result = plan.run(data=cells)
    audit, _ = result.summary, result.publishable
    took, cpu = time.perf_counter() - start, time.process_time() - cpu
    show(name, took, TARGET_SECONDS)
    kinds = audit["status"].value_counts()
    unsettled = audit["may_be_wider"].sum() if "may_be_wider" in audit else 0
    print(
        f"    {took / limit:.0%} of its {limit:g} s limit, at most {1 + MOST_OVERRUN:.0%}: "
        f"{'met' if took <= limit * (1 + MOST_OVERRUN) else 'MISSED'}; CPU {cpu:.1f} s; "
        f"{kinds['primary']:,} sensitive, {kinds.get('secondary', 0):,} more hidden; gap "
        f"{result.pattern.gap:.1%}; {unsettled:,} ranges not found in full; "
        f"{len(result.links.found)} links",
        flush=True,
    )


if __name__ == "__main__":
    for name, make, limit in cases():
        if any(word in name for word in sys.argv[1:] or [""]):
            measure(name, make(), limit)
