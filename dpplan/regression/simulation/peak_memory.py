"""The most memory that simulating a regression takes, known before anything is drawn.

Each term counts the arrays of one shape that are alive at once. benchmarks/memory.py checks the
total against measured peaks.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace

from dpplan.data.formula.matrix import FEWER_ROWS
from dpplan.regression.plan import MIN_RUNS, RegressionPlan
from dpplan.sampling.order_statistics import MOST_ORDER_STATISTICS
from dpplan.sampling.rows_engine import BATCH_VALUES, BLOCK_VALUES
from dpplan.support.memory import MB

_FLOAT = 8
# The most order statistics that a run draws for one column. A table's ties call for more.
_SCENARIO_RANKS, _TABLE_RANKS = 160, 900


def population_bytes(rows: int, width: int, is_table: bool) -> float:
    """A table's pool has its design, its clipped copies and each column's sorted values too."""
    return _FLOAT * rows * ((7 if is_table else 4) * width + 16)


def result_bytes(runs: int, terms: int) -> float:
    """The draws, and the columns that a verdict makes of them."""
    return _FLOAT * 30 * runs * terms


@dataclass(frozen=True)
class Shape:
    """The sizes that decide a simulation's memory. `width` counts the columns of [1, X, y]."""

    plan: RegressionPlan
    n: int
    runs: int
    width: int
    pool_rows: int
    by_rows: bool

    def peak_bytes(self) -> float:
        """Without the rows engine it depends on no n, ε or mechanism.

        So a server that takes a plan also takes its curves and remedies.
        """
        sums = _FLOAT * self.runs * self.width**2
        sampling = max(self._fast_bytes(), self._rows_bytes() if self.by_rows else 0)
        noising = _FLOAT * 4 * max(1e6, 25 * self.width**3)
        steps = (
            2 * sums + sampling,
            6 * sums,  # fitting the raw sums and the clipped ones
            3 * sums + noising,
        )
        population = population_bytes(self.pool_rows, self.width, self.plan.data is not None)
        return 5 * MB + population + result_bytes(self.runs, self.width) + max(steps)

    def remedy(self, allowed: float) -> str:
        """The change that brings the peak within `allowed`."""

        def most(sizes: range, changed: Callable[[int], Shape]) -> int:
            """Rounded down to two digits, or 0 if none fits."""
            fitting = bisect_right(sizes, allowed, key=lambda size: changed(size).peak_bytes())
            size = sizes[fitting - 1] if fitting else 0
            return int(size - size % 10 ** max(len(str(size)) - 2, 0))

        if self.plan.simulation.engine == "rows" and (
            n := most(range(1000, self.n), lambda n: replace(self, n=n))
        ):
            return f'Use the fast engine (engine = "auto"), or lower n to {n:,}.'
        if runs := most(range(MIN_RUNS, self.runs), lambda runs: replace(self, runs=runs)):
            return f"Use at most {runs:,} runs, or fewer terms."
        is_long = population_bytes(self.pool_rows, self.width, is_table=True) > allowed / 2
        return FEWER_ROWS if is_long else "Use fewer terms."

    def _fast_bytes(self) -> float:
        ranks = _SCENARIO_RANKS if self.plan.data is None else _TABLE_RANKS
        bounds = 10 * min(self.runs * ranks, MOST_ORDER_STATISTICS)
        # See PoolSampler: a batch has 10 to 100 runs, each with up to 270 rows a column.
        values_a_run = 270 * self.width**2
        batch = min(max(3e6, 10 * values_a_run), 100 * values_a_run)
        return _FLOAT * max(bounds, 4 * batch)

    def _rows_bytes(self) -> float:
        privacy, rows = self.plan.privacy, max(self.n, BATCH_VALUES / self.width)
        passing = 5 * min(rows * self.width, BLOCK_VALUES)
        if privacy.pays_for_bounds:
            # The mechanism weighs every gap between rows, and then pairs those near its targets.
            near = min(rows, 1000 * self.width / privacy.bounds_epsilon)
            passing = max(passing, 13 * rows + 12 * near)
        if privacy.probe is not None:
            passing = max(passing, privacy.probe.values_held(self.n, self.width))
        return _FLOAT * (rows * self.width + passing)
