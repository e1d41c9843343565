"""The memory that the stewards' plans ask for: generous figures, from the size of their files."""

from typing import Any

import pandas as pd

from dpplan.plan.base import Plan
from dpplan.support.memory import MB, need
from dpplan.support.progress import Progress

_EXAMPLE_ROWS = 1200


def make_room(plan: Plan, table: pd.DataFrame | None, views: pd.DataFrame | None = None) -> None:
    rows = _EXAMPLE_ROWS if table is None else len(table)
    # Bytes for a row, a chain or a draw. benchmarks/memory.py measures real peaks against them.
    size = 100 * MB + 1000 * (0 if views is None else len(views))
    if plan.kind == "variance":
        sampler = plan.to_dict()["sampler"]
        chains = sampler["chains"]
        size += rows * (5000 + 500 * chains) + 2500 * chains * sampler["draws"]
        need(size, "Use fewer chains or draws, or fit the areas in several groups.")
    else:
        a_cell = 20_000 if plan.kind == "suppression" else 2000
        need(size + a_cell * rows, "Use fewer tables at a time, or fewer rows of page views.")


def run_in_room(plan: Plan, progress: Progress, **tables: pd.DataFrame | None) -> Any:
    """Run a valuation, suppression or variance plan in a job, once it has its memory."""
    make_room(plan, tables["data"], tables.get("views"))
    return plan.run(progress=progress, **tables)
