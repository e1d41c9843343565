"""The rows that sway a run's sample, as they fall into its subsets.

The subsets are part of the sample. A rare category's term gets an answer only if they hold one of
its rows, and that favours the samples that have more of them.
"""

from dataclasses import replace

import numpy as np

from dpplan.population.base import Population
from dpplan.privacy.observed import SUBSETS
from dpplan.sampling.fast_engine import picks_of_runs
from dpplan.sampling.outer_rows import stacked
from dpplan.sampling.pool_sampler import Picks, PoolSampler, sampler_of_runs
from dpplan.sampling.samples import SampleSpec
from dpplan.sampling.weighted_choice import WeightedChoice
from dpplan.support.types import Ints

_NEGLIGIBLE = 0.01  # of a row, in all of a run's subsets
_MOST_ROWS = 10**9 - 1  # that NumPy's hypergeometric takes


def _in_subsets(picks: Picks, n: int, size: int, rng: np.random.Generator) -> Ints:
    """The single rows in each subset of each run in turn, with −1 as padding."""
    left, counts = picks.is_drawn.sum(axis=1), np.empty((len(picks.single), SUBSETS), int)
    for subset in range(SUBSETS):
        others = np.minimum(n - subset * size - left, _MOST_ROWS)
        counts[:, subset] = rng.hypergeometric(left, others, size)
        left = left - counts[:, subset]
    # A run's single rows are in random order, so each subset takes the next few.
    rows = np.full((counts.size, counts.max()), -1)
    is_taken = np.arange(picks.single.shape[1]) < counts.sum(axis=1, keepdims=True)
    rows[np.arange(rows.shape[1]) < counts.reshape(-1, 1)] = picks.single[is_taken]
    return rows


class SampledRows:
    """Each call takes the next subsets, those of one run after another."""

    def __init__(
        self, sampler: PoolSampler, spec: SampleSpec, size: int, rng: np.random.Generator
    ) -> None:
        self._population, self._size, self._rng = sampler.population, size, rng
        self._is_single, self._bulk = sampler.is_single, np.flatnonzero(~sampler.is_single)
        self._bulk_choice = WeightedChoice(sampler.population.weights[self._bulk])
        self._batches = (
            _in_subsets(picks, spec.n, size, rng) for _, picks in picks_of_runs(sampler, spec)
        )
        self._waiting: Ints = np.empty((0, 0), dtype=np.int64)

    @classmethod
    def of(
        cls, population: Population, spec: SampleSpec, size: int, rng: np.random.Generator
    ) -> "SampledRows | None":
        """None where whole groups are drawn, or where single rows are too rare to count."""
        if population.structure.group:
            return None
        sampler = sampler_of_runs(population, spec.n)
        matter = SUBSETS * size * (1 - sampler.bulk_share) > _NEGLIGIBLE
        return cls(sampler, spec, size, rng) if matter else None

    def _next(self, subsets: int) -> Ints:
        while len(self._waiting) < subsets:
            self._waiting = stacked([self._waiting, next(self._batches)])
        own, self._waiting = self._waiting[:subsets], self._waiting[subsets:]
        return own

    def subsets(self, count: int) -> Ints:
        """The pool rows in each, filled up from the bulk."""
        own, rng = self._next(count), self._rng
        rows = np.pad(own, ((0, 0), (0, self._size - own.shape[1])), constant_values=-1)
        if missing := int((rows < 0).sum()):
            if self._population.pool_is_exact:  # equal weights
                chosen = rng.integers(len(self._bulk), size=missing)
            else:
                chosen = self._bulk_choice.draw(rng, (missing,))
            rows[rows < 0] = self._bulk[chosen]
        return rows

    def put_into(self, picks: Picks) -> Picks:
        """A large subset's own draws of such rows give way to the sample's."""
        own = self._next(len(picks.single))
        is_kept = picks.is_drawn & ~self._is_single[picks.single]
        is_drawn = np.hstack([is_kept, own >= 0])
        single, rest = np.hstack([picks.single, own]), self._size - is_drawn.sum(axis=1)
        return replace(picks, single=single, is_drawn=is_drawn, bulk_count=np.maximum(rest, 0.0))
