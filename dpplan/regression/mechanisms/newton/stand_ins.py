"""For the fast engine: a thousand or so weighted groups that stand for the whole population.

Those that a clip could bite are all kept, each for its own share. The rest are sampled.
"""

from dataclasses import replace

import numpy as np

from dpplan.population.base import Population
from dpplan.population.rows import Rows, summed_by
from dpplan.regression.mechanisms.newton.coordinates import Coordinates, Linearisation
from dpplan.regression.mechanisms.newton.records import Records, in_coordinates
from dpplan.support.types import Floats, Ints

_ROWS, _ROWS_A_COLUMN, _FEWEST_GROUPS = 1000, 15, 300
_UNSEEN_ROWS = 200


def _chances(masses: Floats, count: int) -> Floats:
    """In proportion to the masses, but none above 1, and summing to `count`."""
    falling = np.sort(masses)[::-1] + 1e-300
    scales = (count - np.arange(count)) / falling[::-1].cumsum()[::-1][:count]
    return np.asarray(
        np.minimum((masses + 1e-300) * scales[(scales * falling[:count] <= 1).argmax()], 1)
    )


class WeightedSample:
    """Systematic samples of a fixed size, in which each of some `sizes` has an equal say."""

    def __init__(self, shares: Floats, sizes: list[Floats], count: int) -> None:
        self._shares, self._count = shares, min(count, len(shares))
        part = max(self._count // len(sizes), 1)
        mixed = sum(_chances(shares * each, part) for each in sizes)
        self._chances = _chances(np.asarray(mixed), self._count)
        self._order = np.argsort(sizes[-1])

    def draw(self, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """The picks, and the share of the population that each stands for."""
        totals = self._chances[self._order].cumsum()
        places = (np.arange(self._count) + rng.random()) * (totals[-1] / self._count)
        picks = self._order[np.searchsorted(totals[:-1], places)]
        return picks, self._shares[picks] / self._chances[picks]


def _focus_sizes(pulls: Floats, variances: Floats) -> Floats:
    return np.asarray((1 / np.maximum(variances, 1e-300)) @ pulls**2)


class StandIns:
    def __init__(self, population: Population, favoured: list[int], n: int) -> None:
        groups, shares, rows = (
            population.rows.groups,
            population.group_shares,
            population.structure.group_rows,
        )
        pulls = summed_by(groups, population.carry(population.estimator.pulls(population.pool)))
        squares = np.einsum("kg,kg,g->k", pulls, pulls, shares)
        self.variances = squares / (rows**2 * population.structure.groups_in(n))
        influence = summed_by(groups, population.influence[None])[0]
        focus = _focus_sizes(pulls[favoured], squares[favoured])
        count = max(int(max(_ROWS, _ROWS_A_COLUMN * population.width) / rows), _FEWEST_GROUPS)
        sizes = [np.ones(len(shares)), influence, influence**2, focus, focus**2]
        self.groups = WeightedSample(shares, sizes, count)

        self._unseen, unseen_shares = population.unseen_pool(n)
        self.unseen, self._n = None, n
        if len(unseen_shares):
            pulls = population.carry(population.estimator.pulls(self._unseen))
            whole, focus = (
                _focus_sizes(pulls, squares),
                _focus_sizes(pulls[favoured], squares[favoured]),
            )
            sizes = [np.ones(len(focus)), np.sqrt(whole), np.sqrt(focus)]
            self.unseen = WeightedSample(unseen_shares * n, sizes, _UNSEEN_ROWS)

    def unseen_scores(
        self, coordinates: Coordinates, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Those of some rows beyond the file's, and how many of n each stands for."""
        if self.unseen is None:
            return np.empty((coordinates.width - 1, 0)), np.empty(0)
        picks, counts = self.unseen.draw(rng)
        working = self._unseen[:, picks]
        design = coordinates.to_design @ working[coordinates.columns]
        residuals = working[-1] - coordinates.fit @ coordinates.predictors @ design
        # Rows can pull a fit no further than to themselves.
        return design * residuals / (1 + counts / self._n * (design**2).sum(axis=0)), counts


def rows_of(population: Population, picks: Ints) -> tuple[Ints, Ints | None]:
    """The rows of the picked groups, and which pick each belongs to."""
    if (members := population.group_members) is None:
        return picks, None
    return members.of(picks)[0], np.arange(len(picks)).repeat(members.sizes[picks])


def pinned(
    rows: Rows, coordinates: Coordinates, chains: list[Floats], counts: Floats
) -> tuple[Records, Linearisation]:
    """Their outcomes are moved a little, so that their fit is exactly the population's."""
    fit, same = coordinates.fit, np.eye(coordinates.width)
    products = replace(Records.of(rows, coordinates, chains), counts=counts).products(fit, same)
    model = coordinates.linearised(products.total(1 + products.sizes.max(axis=1)), same)
    for columns in chains:
        index, change = np.array([fit, model.step]) @ coordinates.predictors @ columns[:-1]
        curvature = coordinates.estimator.derivatives(columns[-1], index)[1]
        # The residual is linear in the outcome, and but for a probit its slope is 1.
        ends = [coordinates.estimator.derivatives(np.full_like(index, y), index)[0] for y in (0, 1)]
        columns[-1] -= change * curvature / np.where(abs(ends[0]) < 1e6, ends[1] - ends[0], 1)
    return replace(Records.of(rows, coordinates, chains), counts=counts), model


def exact_records(
    population: Population,
    coordinates: Coordinates,
    picks: Ints,
    groups: Ints | None,
    counts: Floats,
) -> tuple[Records, Floats]:
    """With any fixed effects taken out exactly, and the variance that each estimand has in them."""
    own = population.rows
    columns, weights = own.columns[:, picks], None if own.weights is None else own.weights[picks]
    if own.absorbed:
        columns = population.pool[:, picks] / (1.0 if weights is None else np.sqrt(weights))
    rows = in_coordinates(Rows(columns, weights, groups), coordinates)
    records, model = pinned(rows, coordinates, [rows.columns], counts)
    instruments = np.eye(coordinates.instruments, coordinates.width - 1)
    (scores,) = records.scores(coordinates.fit[None], instruments[None]).of_groups
    pulls = population.carry(coordinates.to_own_units @ model.response) @ scores
    return records, np.maximum(pulls**2 @ counts, 1e-300)
