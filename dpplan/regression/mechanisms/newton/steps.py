"""The releases that give the estimate, in order. docs/newton.md has the argument for their privacy.

1. Rounds of noisy sums of products correct the guide: its coefficients, and its sense of scale.
2. One more such release gives the Hessian, and a step.
3. A total of scores gives a step for every term.
4. Most of the budget goes on a last total of scores, in only the directions that move the focus.

Totals are divided by the published count of groups, which cancels in every step.
"""

import math
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population
from dpplan.population.estimands import Linearised
from dpplan.regression.mechanisms.newton.budget import NewtonBudget, Shares
from dpplan.regression.mechanisms.newton.clip_rules import ClipRules
from dpplan.regression.mechanisms.newton.clipping import Sizes, read_histogram, shrinking
from dpplan.regression.mechanisms.newton.coordinates import Coordinates, Linearisation
from dpplan.regression.mechanisms.newton.guide import Guide
from dpplan.regression.mechanisms.newton.records import Records, Scores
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
    means: Floats  # each run's noisy mean products
    guide: Guide  # in whose whitening they are
    sd: float  # of the noise on their diagonal
    clip: float  # on a group's design
    leverage: Floats  # confidential: each group's, over the most that the clip allowed


class Correction(NamedTuple):
    """One total of scores. Arrays have the run as their first axis."""

    scores: Scores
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

    def sizes(self, exact: Floats, share: float, usual: float, rng: np.random.Generator) -> Sizes:
        """From a histogram for each run."""
        budget = self._budget
        noisy, sd = budget.noised(exact, 1.0, share, rng), float(budget.sd(1.0, share))
        return read_histogram(noisy, sd, budget.groups, 2 * math.sqrt(usual))

    def _sums(
        self, records: Records, guide: Guide, shares: Shares, runs: int, rng: np.random.Generator
    ) -> _Sums:
        budget, width = self._budget, self._coordinates.width
        products = records.products(guide.coefficients, guide.whitening)
        of_design, of_scores = (
            self.sizes(exact[None], share, width, rng)
            for exact, share in zip(products.histograms(), shares.clip * _HISTOGRAMS, strict=True)
        )
        clip = self._clips.for_designs(of_design, shares.total)
        least = self._clips.of_an_event(width) * guide.whitening[-1, -1]
        for_scores = max(float(of_scores.tight_clip[0]), least, _SCORE_PART * clip**2)
        # The residual is scaled down, so that its long tail costs the step and not the Hessian.
        scales = np.append(np.ones(width - 1), _SCORE_PART * clip**2 / for_scores)
        exact = products.total(clip, for_scores, _RESIDUAL_PART * clip / scales[-1])
        exact = np.broadcast_to(exact * np.outer(scales, scales), (runs, width, width))
        sensitivity = clip**2 * math.sqrt(1 + 2 * _SCORE_PART**2 + _RESIDUAL_PART**4)
        noisy = budget.noised(exact, sensitivity, shares.total, rng) / budget.groups
        return _Sums(
            (noisy + noisy.swapaxes(1, 2)) / 2,
            guide._replace(whitening=guide.whitening * scales[:, None]),
            float(budget.sd(sensitivity, shares.total)) / budget.groups,
            clip,
            (products.design_sizes / clip) ** 2,
        )

    def corrected(self, records: Records, guide: Guide, rng: np.random.Generator) -> Guide:
        width = self._coordinates.width
        for _ in range(self._budget.rounds):
            (sums,), guide, sd, clip, _ = self._sums(records, guide, self._budget.round, 1, rng)
            # Or else each round would magnify a rare category further, and clip it all the more.
            sums = sums + self._coordinates.lost_to(clip, guide.whitening)
            # The noise's largest eigenvalue, against the size of the sums themselves.
            size = max(np.trace(sums) / width, sd * math.sqrt(2 * width), 1 / _MOST_ZOOM)
            blur = sd * math.sqrt(2 * width) / size
            sums = (sums + blur**2 * size * np.eye(width)) / (1 + blur**2)
            floor = size * max(blur / (1 + blur**2), 1 / _MOST_ZOOM)
            guide = guide.stepped(self._coordinates, sums, floor)
        return guide

    def _correction(
        self, scores: Scores, unit: float, shares: Shares, rng: np.random.Generator
    ) -> Correction:
        """`unit` is about a score's SD."""
        budget, directions = self._budget, scores.of_groups.shape[1]
        sizes = self.sizes(scores.histogram(unit), shares.clip, directions, rng)
        clip, for_errors = self._clips.for_scores(sizes, unit, directions, shares)
        noisy = budget.noised(scores.total(clip), clip, shares.total, rng) / budget.groups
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
        hessian_errors: tuple[float, Floats],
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
            moved = at_present.carry(to_own_units @ model.inverse_hessian @ model.reach.T)
            misfit = spare * of_first[:, None]
            if not self._budget.favours_all:
                outside = ~np.isin(estimands.first, self._budget.favoured)
                misfit = misfit + np.outer(_squared(model.left_of(first.mean)), outside)
            noise += of_sums * misfit * estimands.entries(moved, moved)
        return np.asarray(noise)

    def take(self, records: Records, guide: Guide, runs: int, rng: np.random.Generator) -> Stepped:
        """For each of some runs that share a corrected guide."""
        coordinates, budget, unit = self._coordinates, self._budget, guide.residual_sd
        sums, guide, sd, _, leverage = self._sums(records, guide, budget.sums, runs, rng)
        model, count = coordinates.linearised(sums, guide.whitening), coordinates.instruments
        failed = sd**2 * _squared(model.reach @ model.response) > _SWAMPED**2
        coefficients = np.tile(guide.coefficients, (runs, 1))

        def move(steps: Floats) -> None:
            """By now, a step that isn't safe means that the rounds didn't converge."""
            failed[coordinates.excess(coefficients, steps) > 1] = True
            coefficients[~failed] += steps[~failed]

        move(model.step)

        to_scores = guide.whitening[None, :count, :-1]
        # A group counts for what it did in the Hessian, or a rare category's step would overshoot.
        scores = records.scores(coefficients, to_scores, shrinking(leverage, 1))
        first = self._correction(scores, unit, budget.step, rng)
        move(_times(model.response, first.mean))

        at_present = self._estimands.at(coefficients @ coordinates.to_own_units.T)
        response = at_present.carry(coordinates.to_own_units @ model.response) / budget.groups
        basis = np.eye(count)[None] if budget.favours_all else self._focus_basis(response)
        more = None
        if count > len(guide.coefficients):
            unexplained, fitted = self._misfit(model, first.mean, to_scores)
            more = basis @ unexplained, fitted
        scores = records.scores(
            coefficients, basis @ to_scores, shrinking(leverage, _LAST_LEVERAGE), more
        )
        last, across = self._correction(scores, unit, budget.last_step, rng), basis.swapaxes(1, 2)
        move(_times(model.response @ across, last.mean))

        bend = coordinates.bend(coefficients - guide.coefficients)
        noise = self._noise(
            model, at_present, basis, (first, last), (sd**2, sd**2 + bend**2 / count)
        )
        corrections = [(first, response), (last, response @ across)][budget.favours_all :]
        return Stepped(coefficients, response @ to_scores, noise, failed, corrections)
