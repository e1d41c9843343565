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

from dpplan.population.estimands import Estimands
from dpplan.regression.mechanisms.newton.budget import Budget, Shares
from dpplan.regression.mechanisms.newton.clipping import read_histogram
from dpplan.regression.mechanisms.newton.coordinates import Coordinates, Linearisation
from dpplan.regression.mechanisms.newton.guide import Guide
from dpplan.regression.mechanisms.newton.records import Records, Scores
from dpplan.support.types import Bools, Floats

_MOST_ZOOM = 1e3  # in a variance, in one round
# The Hessian's noise, as a share of it. Beyond this a step may be off by more than its own length.
_SWAMPED = 0.35
_FOR_CLIPPING_BIAS = 1.15  # on the noise's variance, since the clip is chosen to balance the two


class Correction(NamedTuple):
    """One total of scores. Arrays have the run as their first axis."""

    scores: Scores
    shares: Shares
    clip: Floats
    response: Floats  # of each estimand, to that total


class Answer(NamedTuple):
    coefficients: Floats  # γ
    response: Floats  # of each estimand, to a total of design·residual
    noise: Floats  # the entries (population/estimands.py) that the releases add
    failed: Bools
    corrections: list[Correction]  # the last is for the focus, and any before it for the rest


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray((matrices @ vectors[..., None])[..., 0])


def _squared(values: Floats) -> Floats:
    return np.asarray((values**2).reshape(len(values), -1).sum(axis=1))


class NewtonServer:
    def __init__(self, coordinates: Coordinates, estimands: Estimands, budget: Budget) -> None:
        self._coordinates, self._estimands, self._budget = coordinates, estimands, budget

    def clip_for(
        self, exact: Floats, share: float, directions: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        budget = self._budget
        noisy, sd = budget.noised(exact, 1.0, share, rng), float(budget.sd(1.0, share))
        return read_histogram(noisy, sd, budget.groups, 2 * math.sqrt(directions))

    def _sums(
        self, records: Records, guide: Guide, shares: Shares, runs: int, rng: np.random.Generator
    ) -> tuple[Floats, float]:
        """Each run's noisy mean products, and the SD of the noise on their diagonal."""
        budget, width = self._budget, self._coordinates.width
        products = records.products(guide.coefficients, guide.whitening)
        clip = float(self.clip_for(products.histogram(), shares.clip, width, rng)[0][0])
        exact = np.broadcast_to(products.total(clip), (runs, width, width))
        noisy = budget.noised(exact, clip**2, shares.total, rng) / budget.groups
        sd = float(budget.sd(clip**2, shares.total)) / budget.groups
        return (noisy + noisy.swapaxes(1, 2)) / 2, sd

    def corrected(self, records: Records, guide: Guide, rng: np.random.Generator) -> Guide:
        width = self._coordinates.width
        for _ in range(self._budget.rounds):
            (sums,), sd = self._sums(records, guide, self._budget.round, 1, rng)
            # The noise's largest eigenvalue, against the size of the sums themselves.
            size = max(np.trace(sums) / width, sd * math.sqrt(2 * width), 1 / _MOST_ZOOM)
            blur = sd * math.sqrt(2 * width) / size
            sums = (sums + blur**2 * size * np.eye(width)) / (1 + blur**2)
            floor = size * max(blur / (1 + blur**2), 1 / _MOST_ZOOM)
            guide = guide.stepped(self._coordinates, sums, floor)
        return guide

    def _total(
        self, scores: Scores, shares: Shares, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Each run's noisy mean score, the variance of that noise, and the clip."""
        budget, directions = self._budget, scores.of_groups.shape[1]
        clip, typical = self.clip_for(scores.histogram(), shares.clip, directions, rng)
        clip = budget.widened(clip, typical / math.sqrt(directions), shares)
        noisy = budget.noised(scores.total(clip), clip, shares.total, rng) / budget.groups
        variance = (budget.sd(clip, shares.total) / budget.groups) ** 2
        return noisy, _FOR_CLIPPING_BIAS * variance, clip

    def _focus_basis(self, response: Floats) -> Floats:
        """Orthonormal rows that span the favoured estimands' responses."""
        own = response[:, self._budget.favoured]
        own = own / np.maximum(np.linalg.norm(own, axis=2, keepdims=True), 1e-300)
        return np.asarray(np.linalg.svd(own, full_matrices=False)[2][:, : self._budget.directions])

    def _misfit(
        self, model: Linearisation, left_over: Floats, to_scores: Floats
    ) -> tuple[Floats, Floats]:
        """With spare instruments, an error in the first stage moves the estimate by their misfit.

        This further part of a score cancels that: (x − x̂)·(the residual's fit on the instruments).
        """
        across = model.first_stage.swapaxes(1, 2)
        unexplained = self._coordinates.predictors - across @ to_scores
        fitted = np.linalg.solve(model.instruments, left_over[..., None]).swapaxes(1, 2)
        inverse = np.linalg.inv(across @ model.slopes)
        return model.slopes @ inverse @ unexplained, fitted @ to_scores

    def answer(self, records: Records, guide: Guide, runs: int, rng: np.random.Generator) -> Answer:
        """For each of some runs that share a corrected guide."""
        coordinates, budget, estimands = self._coordinates, self._budget, self._estimands
        count, terms = coordinates.instruments, len(guide.coefficients)
        sums, sd = self._sums(records, guide, budget.sums, runs, rng)
        model = coordinates.linearised(sums, guide.whitening)
        spill = model.reach @ model.response
        failed = sd**2 * _squared(spill) > _SWAMPED**2
        coefficients = guide.coefficients + model.step * ~failed[:, None]

        to_scores = guide.whitening[None, :count, :-1]
        first = records.scores(coefficients, to_scores)
        total, first_variance, first_clip = self._total(first, budget.step, rng)
        first_step = _times(model.response, total) * ~failed[:, None]
        coefficients = coefficients + first_step
        left_over = total - _times(model.slopes, first_step)

        at_present = estimands.at(coefficients @ coordinates.to_own_units.T)
        response = at_present.carry(coordinates.to_own_units @ model.response)
        basis = np.eye(count)[None] if budget.favours_all else self._focus_basis(response)
        more = None
        if count > terms:
            unexplained, fitted = self._misfit(model, left_over, to_scores)
            more = basis @ unexplained, fitted
        last = records.scores(coefficients, basis @ to_scores, more)
        total, last_variance, last_clip = self._total(last, budget.last_step, rng)
        across = basis.swapaxes(1, 2)
        last_step = _times(model.response, _times(across, total))
        coefficients = coefficients + last_step

        # A step errs by its length times the Hessian's error: its noise, and the model's bend.
        of_hessian = sd**2 + coordinates.bend(coefficients - guide.coefficients) ** 2 / count
        first_variance += of_hessian * _squared(first_step @ model.reach.T)
        uncorrected = np.maximum(_squared(spill) - _squared(spill @ across), 0) * first_variance
        last_variance += of_hessian * (_squared(last_step @ model.reach.T) + uncorrected)
        in_focus = response @ across
        whole, focused = (
            estimands.entries(response, response),
            estimands.entries(in_focus, in_focus),
        )
        noise = first_variance[:, None] * (whole - focused) + last_variance[:, None] * focused
        if count > terms:
            # The first stage's noise meets the error in the misfit, or outside the focus all of it.
            inverse = np.linalg.inv(model.first_stage.swapaxes(1, 2) @ model.slopes)
            moved = at_present.carry(coordinates.to_own_units @ inverse @ model.reach.T)
            outside = np.maximum(1 - focused / np.where(whole, whole, 1), 0) > 1e-9
            misfit = (count - terms) * first_variance[:, None] + outside * _squared(left_over)[
                :, None
            ]
            noise += sd**2 * misfit * estimands.entries(moved, moved)
        corrections = [
            Correction(first, budget.step, first_clip, response / budget.groups),
            Correction(last, budget.last_step, last_clip, in_focus / budget.groups),
        ]
        return Answer(
            coefficients,
            response @ to_scores / budget.groups,
            noise,
            failed,
            corrections[budget.favours_all :],
        )
