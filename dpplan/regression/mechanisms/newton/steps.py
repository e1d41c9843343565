"""The releases that give the estimate, in order. docs/newton.md has the argument for their privacy.

1. Rounds of noisy sums of products correct the guide: its coefficients, and its sense of scale.
2. One more such release gives the Hessian, and a step.
3. A total of scores gives a step for every term.
4. Most of the budget goes on a last total of scores, in only the directions that move the focus.

Totals are divided by the published count of groups, which cancels in every step.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population
from dpplan.population.estimands import Linearised
from dpplan.regression.mechanisms.newton.batches import Batches, BatchScores
from dpplan.regression.mechanisms.newton.budget import NewtonBudget, Shares
from dpplan.regression.mechanisms.newton.clip_rules import ClipRules
from dpplan.regression.mechanisms.newton.clipping import BINS, Sizes, read_histogram, shrinking
from dpplan.regression.mechanisms.newton.coordinates import Coordinates, Linearisation
from dpplan.regression.mechanisms.newton.guide import StackedGuides
from dpplan.regression.mechanisms.newton.records import Products, Records
from dpplan.support.types import Bools, Floats

# The clips on the scores and on the residuals in the sums, as shares of the design's.
_SCORE_PART, _RESIDUAL_PART = 0.35, 0.5
_HISTOGRAMS = np.array([0.7, 0.3])  # of their share: the design's, and the scores'
_MOST_ZOOM = 1e3  # in a variance, in one round
# The Hessian's noise, as a share of it. Beyond this a step may be off by more than its own length.
_SWAMPED = 0.35
# Times as much leverage as the Hessian's clip allows a group, that it may have in the last step.
# With more, a step could overshoot by over its own length.
_LAST_LEVERAGE = 2.0
_FOR_CLIPPING_BIAS = 1.15  # on the noise's variance, since the clip is chosen to balance the two


class _Sums(NamedTuple):
    """All but the means have one value a batch."""

    means: Floats  # each run's noisy mean products
    guides: StackedGuides  # in whose whitening they are
    sd: Floats  # of the noise on their diagonal
    clip: Floats  # on a group's design
    leverage: list[Floats]  # confidential: each group's, over the most that the clip allowed


class Correction(NamedTuple):
    """One total of scores. Arrays have the run as their first axis."""

    scores: BatchScores
    clip: Floats
    mean: Floats  # as released
    variance: Floats  # of its noise
    errors_clip: Floats  # for the release of its sampling variance
    errors_share: float


class Stepped(NamedTuple):
    coefficients: Floats  # γ
    response: Floats  # of each estimand, to a total of design·residual
    noise: Floats  # the entries (population/estimands.py) that the releases add
    failed: Bools
    # Each with the estimands' response to it. The last is for the focus, and any other the rest.
    corrections: list[tuple[Correction, Floats]]


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray((matrices @ vectors[..., None])[..., 0])


def _squared(values: Floats) -> Floats:
    return np.asarray((values**2).reshape(len(values), -1).sum(axis=1))


class Steps:
    def __init__(
        self, population: Population, coordinates: Coordinates, budget: NewtonBudget
    ) -> None:
        self._coordinates, self._estimands = coordinates, population.estimands
        self._budget, self._clips = budget, ClipRules(population, coordinates, budget)

    def sizes(
        self, exact: Floats, share: float, usual: float, rngs: Sequence[np.random.Generator]
    ) -> Sizes:
        """From a histogram for each run."""
        budget = self._budget
        noisy, sd = budget.noised(exact, 1.0, share, rngs), float(budget.sd(1.0, share))
        return read_histogram(noisy, sd, budget.groups, 2 * math.sqrt(usual))

    def _sums(self, batches: Batches, guides: StackedGuides, shares: Shares) -> _Sums:
        budget, width = self._budget, self._coordinates.width
        products = list(map(Records.products, batches.records, *guides))
        histograms = np.stack([each.histograms() for each in products], axis=1)
        of_design, of_scores = (
            self.sizes(exact, share, width, batches.rngs)
            for exact, share in zip(histograms, shares.clip * _HISTOGRAMS, strict=True)
        )
        clip = self._clips.for_designs(of_design, shares.total)
        least = self._clips.of_an_event(width) * guides.whitening[:, -1, -1]
        for_scores = np.max([of_scores.tight_clip, least, _SCORE_PART * clip**2], axis=0)
        # The residual is scaled down, so that its long tail costs the step and not the Hessian.
        scales = np.ones((len(clip), width, 1))
        scales[:, -1, 0] = _SCORE_PART * clip**2 / for_scores
        for_residuals = _RESIDUAL_PART * clip / scales[:, -1, 0]
        exact = np.array(list(map(Products.total, products, clip, for_scores, for_residuals)))
        exact = (exact * scales * scales.swapaxes(1, 2)).repeat(batches.runs, axis=0)
        sensitivity = clip**2 * math.sqrt(1 + 2 * _SCORE_PART**2 + _RESIDUAL_PART**4)
        noisy = budget.noised(exact, batches.for_runs(sensitivity), shares.total, batches.rngs)
        return _Sums(
            (noisy + noisy.swapaxes(1, 2)) / (2 * budget.groups),
            guides._replace(whitening=guides.whitening * scales),
            budget.sd(sensitivity, shares.total) / budget.groups,
            clip,
            [(each.design_sizes / own) ** 2 for each, own in zip(products, clip, strict=True)],
        )

    def corrected(self, batches: Batches, guides: StackedGuides) -> StackedGuides:
        """For batches of one run each."""
        width = self._coordinates.width
        for _ in range(self._budget.rounds):
            sums, guides, sd, clip, _ = self._sums(batches, guides, self._budget.round)
            # Or else each round would magnify a rare category further, and clip it all the more.
            sums += self._coordinates.lost_to(clip, guides.whitening)
            # The noise's largest eigenvalue, against the size of the sums themselves.
            noise = sd * math.sqrt(2 * width)
            size = np.maximum(np.einsum("bkk->b", sums) / width, noise).clip(min=1 / _MOST_ZOOM)
            blur = noise / size
            sums += np.multiply.outer(blur**2 * size, np.eye(width))
            sums /= (1 + blur**2)[:, None, None]
            floors = size * np.maximum(blur / (1 + blur**2), 1 / _MOST_ZOOM)
            guides = guides.stepped(self._coordinates, sums, floors)
        return guides

    def _correction(self, scores: BatchScores, units: Floats, shares: Shares) -> Correction:
        """Each batch's unit is about a score's SD."""
        budget, batches, directions = self._budget, scores.batches, scores.directions
        sizes = self.sizes(scores.histogram(units), shares.clip, directions, batches.rngs)
        units = batches.for_runs(units)
        clip, for_errors = self._clips.for_scores(sizes, units, directions, shares)
        noisy = budget.noised(scores.total(clip), clip, shares.total, batches.rngs) / budget.groups
        variance = _FOR_CLIPPING_BIAS * (budget.sd(clip, shares.total) / budget.groups) ** 2
        return Correction(scores, clip, noisy, variance, for_errors, shares.errors)

    def _focus_basis(self, response: Floats) -> Floats:
        """Orthonormal rows that span the favoured estimands' responses."""
        own = response[:, self._budget.favoured]
        own = own / np.maximum(np.linalg.norm(own, axis=2, keepdims=True), 1e-300)
        return np.asarray(np.linalg.svd(own, full_matrices=False)[2][:, : self._budget.directions])

    def _misfit(
        self, model: Linearisation, mean: Floats, to_scores: Floats
    ) -> tuple[Floats, Floats]:
        """With spare instruments, an error in the first stage moves the estimate by their misfit.

        This further part of a score cancels that: (x − x̂)·(the residual's fit on the instruments).
        """
        unexplained = self._coordinates.predictors - model.first_stage.swapaxes(1, 2) @ to_scores
        fitted = np.linalg.solve(model.instruments, model.left_of(mean)[..., None]).swapaxes(1, 2)
        return model.slopes @ model.inverse_hessian @ unexplained, fitted @ to_scores

    def _noise(
        self,
        model: Linearisation,
        at_present: Linearised,
        basis: Floats,
        corrections: tuple[Correction, Correction],
        hessian_errors: tuple[Floats, Floats],
    ) -> Floats:
        """The entries that the releases add to the estimands' variances.

        A step errs by its own noise, and by its length times the Hessian's error. That error is
        given as the variance of an entry, from noise alone and with the model's bend.
        """
        estimands, to_own_units = self._estimands, self._coordinates.to_own_units
        (first, last), (of_sums, of_hessian) = corrections, hessian_errors
        across, spill = basis.swapaxes(1, 2), model.reach @ model.response
        of_first = first.variance + of_hessian * _squared(_times(spill, first.mean))
        # What the last step corrects, and what it leaves as it is outside the focus.
        off_by = _squared(_times(spill @ across, last.mean))
        off_by += np.maximum(_squared(spill) - _squared(spill @ across), 0) * of_first
        of_last = last.variance + of_hessian * off_by
        response = at_present.carry(to_own_units @ model.response)
        whole, focused = (estimands.entries(each, each) for each in (response, response @ across))
        noise = of_first[:, None] * (whole - focused) + of_last[:, None] * focused
        if spare := self._coordinates.instruments - len(to_own_units):
            # The first stage's noise meets the error in the misfit, or outside the focus all of it.
            reach = model.reach.swapaxes(1, 2)
            moved = at_present.carry(to_own_units @ model.inverse_hessian @ reach)
            misfit = spare * of_first[:, None]
            if not self._budget.favours_all:
                outside = ~np.isin(estimands.first, self._budget.favoured)
                misfit = misfit + np.outer(_squared(model.left_of(first.mean)), outside)
            noise += of_sums[:, None] * misfit * estimands.entries(moved, moved)
        return np.asarray(noise)

    def values_held(self, records: Records, runs: int) -> float:
        """About how many a batch has in all its arrays, by the end of `take`."""
        budget, (width, rows) = self._budget, records.left.shape
        vectors = 0 if budget.favours_all else budget.directions  # those that runs can't share
        if records.groups is not None or self._coordinates.instruments > len(self._coordinates.fit):
            vectors = 4 * width
        return float(4 * width * rows + runs * ((4 + vectors) * rows + 12 * width**2 + 4 * BINS))

    def take(self, batches: Batches, guides: StackedGuides) -> Stepped:
        """For each run, from its batch's corrected guide."""
        coordinates, budget, count = self._coordinates, self._budget, self._coordinates.instruments
        units = np.linalg.norm(guides.back[:, -1], axis=1)
        sums, guides, sd, _, leverage = self._sums(batches, guides, budget.sums)
        model, sd = (
            coordinates.linearised(sums, batches.for_runs(guides.back)),
            batches.for_runs(sd),
        )
        failed = sd**2 * _squared(model.reach @ model.response) > _SWAMPED**2
        coefficients = guides.coefficients.repeat(batches.runs, axis=0)

        def move(steps: Floats) -> None:
            """By now, a step that isn't safe means that the rounds didn't converge."""
            failed[coordinates.excess(coefficients, steps) > 1] = True
            coefficients[~failed] += steps[~failed]

        move(model.step)

        maps = guides.whitening[:, :count, :-1]
        to_scores = batches.for_runs(maps)
        # A group counts for what it did in the Hessian, or a rare category's step would overshoot.
        scores = batches.scores(coefficients, maps, [shrinking(each, 1) for each in leverage])
        first = self._correction(scores, units, budget.step)
        move(_times(model.response, first.mean))

        at_present = self._estimands.at(coefficients @ coordinates.to_own_units.T)
        response = at_present.carry(coordinates.to_own_units @ model.response) / budget.groups
        basis, more = np.eye(count)[None], None
        if not budget.favours_all:
            basis = self._focus_basis(response)
            maps = basis @ to_scores
        if count > coefficients.shape[1]:
            unexplained, fitted = self._misfit(model, first.mean, to_scores)
            more = basis @ unexplained, fitted
        factors = [shrinking(each, _LAST_LEVERAGE) for each in leverage]
        scores = batches.scores(coefficients, maps, factors, more)
        last, across = self._correction(scores, units, budget.last_step), basis.swapaxes(1, 2)
        move(_times(model.response @ across, last.mean))

        bend = coordinates.bend(coefficients - batches.for_runs(guides.coefficients))
        noise = self._noise(
            model, at_present, basis, (first, last), (sd**2, sd**2 + bend**2 / count)
        )
        corrections = [(first, response), (last, response @ across)][budget.favours_all :]
        return Stepped(coefficients, response @ to_scores, noise, failed, corrections)
