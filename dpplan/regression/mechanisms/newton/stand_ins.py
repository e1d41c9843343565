"""For the fast engine: a thousand or so weighted groups that stand for the whole population.

Those that a clip could bite are all kept, each for its own share. The rest are sampled.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population
from dpplan.population.rows import Rows, summed_by
from dpplan.population.tails import UnseenTail, unseen_tails
from dpplan.population.unseen import KINDS_OF_ROW
from dpplan.regression.mechanisms.newton.coordinates import Coordinates, Linearisation
from dpplan.regression.mechanisms.newton.records import Records, Unseen, in_coordinates
from dpplan.support.types import Floats, Ints

_ROWS, _ROWS_A_COLUMN, _FEWEST_GROUPS = 1000, 15, 150
_STRIDE = 6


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


class Chosen(NamedTuple):
    """One batch's stand-ins."""

    groups: Ints
    weights: Floats  # how many of the sample's groups each stands for
    step: Floats  # from the population's fit to theirs
    own_variances: Floats  # that each estimand has in them


class StandIns:
    def __init__(self, population: Population, favoured: list[int], n: int) -> None:
        self._population, structure = population, population.structure
        groups, shares = population.rows.groups, population.group_shares
        pulls = summed_by(groups, population.carry(population.estimator.pulls(population.pool)))
        squares = np.einsum("kg,kg,g->k", pulls, pulls, shares)
        self._count = structure.groups_in(n)
        self.variances = squares / (structure.group_rows**2 * self._count)
        influence = summed_by(groups, population.influence[None])[0]
        focus = (1 / np.maximum(squares[favoured], 1e-300)) @ pulls[favoured] ** 2
        rows = max(_ROWS, _ROWS_A_COLUMN * population.width)
        sizes = [np.ones(len(shares)), influence, influence**2, focus, focus**2]
        self._groups = WeightedSample(
            shares, sizes, max(int(rows / structure.group_rows), _FEWEST_GROUPS)
        )

        # What a clip bites is the size of a score: in the focus, and in all directions.
        self._tails: list[tuple[UnseenTail, Floats]] = []
        if population.file.is_sample:
            scores = summed_by(groups, population.estimator.scores(population.pool))
            for own in np.sqrt(focus), np.linalg.norm(scores, axis=0):
                self._tails += [(tail, own) for tail in unseen_tails(own) if tail.side > 0]

    def draw(self, coordinates: Coordinates, rng: np.random.Generator) -> Chosen:
        groups, shares = self._groups.draw(rng)
        rows, counts = exact_rows(self._population, coordinates, groups), shares * self._count
        model = own_model(rows, coordinates, [rows.columns], counts)
        records = pinned(rows, coordinates, [rows.columns], counts, model.step)
        instruments = np.eye(coordinates.instruments, coordinates.width - 1)
        scores = records.scores(coordinates.fit[None], instruments[None])
        response = self._population.carry(coordinates.to_own_units @ model.response)
        pulls = response @ scores.of_groups[0] * scores.scales
        return Chosen(groups, counts, model.step, np.maximum(pulls**2 @ counts, 1e-300))

    def unseen(self, coordinates: Coordinates, batch: int) -> Unseen:
        """Larger copies of only a few of the file's extreme groups, as the unseen may be alike."""
        scores, counts = [np.empty((coordinates.width - 1, 0))], [np.empty(0)]
        for tail, seen in self._tails:
            sizes, shares = tail.values(self._count)
            # In turn, and at a stride that changes with each lap, so all are used about as often.
            lap, first = divmod(batch, len(tail.extreme_rows))
            places = first + np.arange(KINDS_OF_ROW) * (_STRIDE + lap)
            for lender in tail.extreme_rows.take(places, mode="wrap"):
                picks = self._population.rows_of(np.array([lender]))[0]
                working = self._population.pool[:, picks]
                design = coordinates.to_design @ working[coordinates.columns]
                own = design @ (working[-1] - coordinates.fit @ coordinates.predictors @ design)
                scores.append(np.outer(own, sizes / np.maximum(seen[lender], 1e-300)))
                counts.append(shares * self._count / (KINDS_OF_ROW * len(self._tails)))
        return Unseen(np.hstack(scores), np.concatenate(counts))


def own_model(
    rows: Rows, coordinates: Coordinates, chains: list[Floats], counts: Floats
) -> Linearisation:
    """The stand-ins', at the population's fit."""
    records, same = Records.of(rows, coordinates, chains), np.eye(coordinates.width)
    products = replace(records, counts=counts).products(coordinates.fit, same)
    return coordinates.linearised(products.total(), same)


def pinned(
    rows: Rows, coordinates: Coordinates, chains: list[Floats], counts: Floats, step: Floats
) -> Records:
    """Their outcomes are moved by their own model's step, to give them the population's fit."""
    for columns in chains:
        index, change = np.array([coordinates.fit, step]) @ coordinates.predictors @ columns[:-1]
        curvature = coordinates.estimator.derivatives(columns[-1], index)[1]
        # The residual is linear in the outcome, and but for a probit its slope is 1.
        ends = [coordinates.estimator.derivatives(np.full_like(index, y), index)[0] for y in (0, 1)]
        columns[-1] -= change * curvature / np.where(abs(ends[0]) < 1e6, ends[1] - ends[0], 1)
    return replace(Records.of(rows, coordinates, chains), counts=counts)


def exact_rows(population: Population, coordinates: Coordinates, chosen: Ints) -> Rows:
    """Of these groups, with any fixed effects taken out exactly."""
    (picks, groups), own = population.rows_of(chosen), population.rows
    weights = None if own.weights is None else own.weights[picks]
    columns = (population.pool if own.absorbed else own.columns)[:, picks]
    if own.absorbed and weights is not None:
        columns /= np.sqrt(weights)
    return in_coordinates(Rows(columns, weights, groups), coordinates)
