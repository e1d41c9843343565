"""The most memory that simulating a regression takes, known before anything is drawn.

Each term counts the arrays of one shape that are alive at once. benchmarks/memory.py checks the
total against measured peaks.
"""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace

from dpplan.data.formula.matrix import FEWER_ROWS
from dpplan.regression.plan import MIN_RUNS, RegressionPlan
from dpplan.regression.simulation.model_size import ModelSize
from dpplan.sampling.order_statistics import MOST_ORDER_STATISTICS
from dpplan.sampling.rows_engine import BATCH_VALUES, BLOCK_VALUES
from dpplan.support.memory import MB

_FLOAT = 8
# The most order statistics that a run draws for one column. A table's ties call for more.
_SCENARIO_RANKS, _TABLE_RANKS = 160, 900
_MARGIN_VALUES = 5 * 1000  # a run, in the arrays over the rows that measure a margin's bend


def population_bytes(model: ModelSize) -> float:
    """A table's pool has its design, its clipped copies and each column's sorted values too.

    Beyond OLS, the real rows and their pulls are held as well, and demeaning takes more copies.
    """
    a_row = (7 if model.is_table else 4) * model.width + 16
    if not model.structure.is_plain:
        a_row += (5 if model.structure.absorbs else 1) * model.width + 2 * model.estimands
    return _FLOAT * (model.pool_rows * a_row + 6 * model.large_clusters)


def result_bytes(runs: int, terms: int) -> float:
    """The draws, and the columns that a verdict makes of them."""
    return _FLOAT * 30 * runs * terms


@dataclass(frozen=True)
class Shape:
    """The sizes that decide a simulation's memory."""

    plan: RegressionPlan
    n: int
    runs: int
    model: ModelSize
    by_rows: bool

    def peak_bytes(self) -> float:
        """Without the rows engine it depends on no n, ε or mechanism.

        So a server that takes a plan also takes its curves and remedies.
        """
        model = self.model
        sums = _FLOAT * self.runs * model.stored_a_run
        margins = _FLOAT * self.runs * _MARGIN_VALUES * model.has_margins
        steps = [
            2 * sums + self._fast_bytes(),
            6 * sums + margins,  # fitting the raw sums and the clipped ones
            3 * sums + self._noising_bytes() + self._levels_bytes() + margins,
        ]
        if self.by_rows and model.structure.is_plain and not self.plan.privacy.only_group_errors:
            steps.append(2 * sums + self._rows_bytes())
        elif self.by_rows:
            steps.append(3 * sums + self._literal_bytes())
        results = result_bytes(self.runs, model.estimands + 1)
        results += _FLOAT * 8 * self.runs * (model.entries - model.estimands)
        return 10 * MB + population_bytes(model) + results + max(steps)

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
        is_long = self.model.is_table and population_bytes(self.model) > allowed / 2
        return FEWER_ROWS if is_long else "Use fewer terms."

    def _fast_bytes(self) -> float:
        ranks = _SCENARIO_RANKS if self.plan.data is None else _TABLE_RANKS
        bounds = 10 * min(self.runs * ranks, MOST_ORDER_STATISTICS)
        # See PoolSampler: a batch has 10 to 100 runs, each with up to 270 rows a column.
        values_a_run = 270 * self.model.width**2
        batch = min(max(3e6, 10 * values_a_run), 100 * values_a_run)
        return _FLOAT * max(bounds, 4 * batch)

    def _noising_bytes(self) -> float:
        """A batch of noisy sums. A joint test weighs every query for each of its restrictions."""
        model = self.model
        queries = model.width * (model.width + 1) / 2
        runs = min(self.runs, max(50, 1e6 / (model.estimands * queries)))
        of_tests = 4 * max(model.restrictions, default=0) * queries
        return _FLOAT * max(4e6, runs * (30 * model.stored_a_run + of_tests))

    def _levels_bytes(self) -> float:
        """The noisy means of absorbed levels, and what their errors add to each run's sums."""
        if not (a_chain := self.model.shared_levels * self.model.width):
            return 0.0
        chains = min(max(math.sqrt(2 * self.runs) + 3, 4e6 / a_chain), self.runs + 2)
        return _FLOAT * (6 * chains * a_chain + 4 * self.runs * self.model.width**2)

    def _literal_bytes(self) -> float:
        """One run's rows, as drawn, clipped, weighted and whitened, and their squared pulls."""
        model = self.model
        copies = 14 if model.shared_levels else 10  # demeaned ones too
        a_row = copies * model.width + 3.5 * model.entries + 8
        of_groups = 6 * model.width * (2 * model.shared_levels + model.large_clusters)
        return _FLOAT * (self.n * a_row + of_groups)

    def _rows_bytes(self) -> float:
        privacy, width = self.plan.privacy, self.model.width
        rows = max(self.n, BATCH_VALUES / width)
        passing = 5 * min(rows * width, BLOCK_VALUES)
        if privacy.pays_for_bounds:
            # The mechanism weighs every gap between rows, and then pairs those near its targets.
            near = min(rows, 1000 * width / privacy.bounds_epsilon)
            passing = max(passing, 13 * rows + 12 * near)
        if privacy.probe is not None:
            passing = max(passing, privacy.probe.values_held(self.n, width))
        return _FLOAT * (rows * width + passing)
