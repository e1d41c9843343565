"""The rows at the ends of each numeric column, which private bounds fall among and then clip.

Where those are few, how far they are clipped depends on just where each lies. So they are drawn
one by one, and each run's bounds are read off its own.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population
from dpplan.privacy.bounds.quantiles import QuantileRule
from dpplan.support.types import Bools, Floats, Ints

_MOST_AT_AN_END, _MOST_IN_ALL = 60, 600  # in a run. Beyond them, the normal limit is good
_FEWEST_DECAYS = 4  # from the aim to the end. With fewer, most bounds escape, and clip nothing


def outer_share(population: Population, n: int, rule: QuantileRule | None) -> float:
    """Of each end, that holds nearly every run's bound. It is 0 where there is no need."""
    if rule is None or population.structure.group:
        return 0.0
    # A gap's weight falls by a factor of e at least every 2/ε rows from the mechanism's aim.
    decay_rows = 2 / rule.epsilon
    if rule.rank < _FEWEST_DECAYS * decay_rows:
        return 0.0
    reach = rule.rank + 3 * decay_rows + 1
    rows = reach + 3 * math.sqrt(reach)
    most = min(_MOST_AT_AN_END, _MOST_IN_ALL / (2 * len(population.numeric)), n / 10)
    copies = n / len(population.weights)  # of a pool row, which an end takes whole
    return rows / n if rows + copies <= most else 0.0


class Outermost(NamedTuple):
    """One end of one column, in each run. Its rows are given as shares, counted from that end."""

    shares: Floats  # (runs, most in any run): rising, and then `edge` as padding
    edge: float  # the share of the population that the end holds


class End:
    """The pool's rows at one end of one column, from the outermost in."""

    def __init__(self, population: Population, column: int, side: int, share: float) -> None:
        self._population, self._column, self._side = population, column, side
        inwards = -side * population.pool[column]
        edge = -side * population.marginal(column).quantile(0.5 + side * (0.5 - 2 * share))
        near = np.flatnonzero(inwards <= edge)
        near = near[np.argsort(inwards[near], kind="stable")]
        through = population.weights[near].cumsum()
        self.rows: Ints = near[: np.searchsorted(through, share) + 1]
        self._through = np.r_[0.0, through[: len(self.rows)]]
        self._places = np.full(len(inwards), -1, dtype=np.int32)
        self._places[self.rows] = np.arange(len(self.rows))

    def places_of(self, single: Ints, is_drawn: Bools) -> Ints:
        """Each run's rows of this end, by their places in it, and then −1 as padding."""
        places = -np.sort(np.where(is_drawn, -self._places[single], 1), axis=1)
        return np.asarray(places[:, : (places >= 0).sum(axis=1).max(initial=0)])

    def outermost(self, places: Ints, n: int, rng: np.random.Generator) -> Outermost:
        """Unseen values lie further out still. They move the bounds, but are in no run's sums."""
        population = self._population
        values, unseen = population.unseen_values(self._column, n)
        middle = population.marginal(self._column).quantile(0.5)
        beyond, seen = float(unseen[self._side * (values - middle) > 0].sum()), 1 - unseen.sum()
        edge = float(beyond + seen * self._through[-1])
        own = rng.uniform(self._through[np.maximum(places, 0)], self._through[places + 1])
        counts = rng.binomial(n, beyond, len(places))[:, None]
        further = rng.uniform(0, beyond, (len(places), counts.max()))
        shares = [
            np.where(places >= 0, beyond + seen * own, edge),
            np.where(np.arange(counts.max()) < counts, further, edge),
        ]
        return Outermost(np.sort(np.hstack(shares), axis=1), edge)


def ends_of(population: Population, share: float) -> list[End]:
    """The lower and then the upper, for each numeric column in turn."""
    columns = population.numeric if share else []
    return [End(population, column, side, share) for column in columns for side in (-1, 1)]


def stacked(parts: Sequence[Ints]) -> Ints:
    """Batches of runs' rows as one array, with −1 as padding."""
    most = max(part.shape[1] for part in parts)
    return np.vstack(
        [np.pad(part, ((0, 0), (0, most - part.shape[1])), constant_values=-1) for part in parts]
    )
