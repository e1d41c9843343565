"""The coordinates that the server works in, and a Newton step from sums of products.

A row's *design* is its instruments and then any endogenous predictors, whitened. For all but 2SLS,
the instruments are the predictors. No release depends on this choice, which only saves precision.
The public file's extreme rows are held here too, since they say how long a step is safe.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from dpplan.population.base import Population
from dpplan.population.rows import summed_by
from dpplan.support.types import Floats

_EXTREME_ROWS = 200
_BEYOND_THE_FILE = 1.2
_LONGEST_STEP = 3.0  # in xβ. A longer one can send exp(xβ) far past the outcome


class Linearisation(NamedTuple):
    """A model near its present coefficients. Each array may have the run as a first axis."""

    response: Floats  # R, by which a total of scores g moves the coefficients
    slopes: Floats  # J = −∂g/∂γ, with R·J = I
    first_stage: Floats  # Π, of the predictors on the instruments
    instruments: Floats  # their sums of products
    reach: Floats  # Λ: noise E in the sums puts an error E·Λ in J
    score: Floats  # g

    @property
    def step(self) -> Floats:
        return np.asarray((self.response @ self.score[..., None])[..., 0])

    @property
    def inverse_hessian(self) -> Floats:
        return np.asarray(np.linalg.inv(self.first_stage.swapaxes(-1, -2) @ self.slopes))

    def left_of(self, score: Floats) -> Floats:
        """What a step can't remove, where there are more instruments than predictors."""
        return np.asarray(score - (self.slopes @ (self.response @ score[..., None]))[..., 0])


class Coordinates:
    def __init__(self, population: Population) -> None:
        self._population, method = population, population.structure.method
        self.estimator, self.columns = type(population.estimator), slice(method.first, -1)
        self.is_linear = method.family == "linear"
        block, terms = (
            population.whitening[self.columns, self.columns],
            population.estimands.coefficients,
        )
        order = sorted(range(len(block)), key=lambda c: c + method.first in method.endogenous)
        rotation = np.linalg.qr(solve_triangular(block, np.eye(len(block)), lower=True)[order].T)[0]
        self.to_design = rotation.T @ block
        self.predictors = rotation[:terms]  # from a design. Their coefficients are called γ
        self.to_own_units = block[:terms, :terms].T  # from γ to β
        self.instruments, self.width = len(block) - len(method.endogenous), len(block) + 1
        self.fit = solve_triangular(self.to_own_units, population.estimator.coefficients)

    def linearised(self, sums: Floats, back: Floats) -> Linearisation:
        """`sums` are the mean products of whitened rows. `back` makes those [design, residual]."""
        count = self.instruments
        reach = (self.predictors @ back[..., :-1, :]).swapaxes(-1, -2)
        own = sums[..., :count, :]
        slopes, instruments = own @ reach, own[..., :count]
        if count == len(self.predictors) and count == self.width - 1:
            first_stage = np.broadcast_to(reach[..., :count, :], slopes.shape)
        else:
            first_stage = np.linalg.solve(instruments, slopes)
        across = first_stage.swapaxes(-1, -2)
        if count == len(self.predictors):
            response = np.linalg.inv(slopes)
        else:
            response = np.linalg.solve(across @ slopes, across)
        score = (own @ back[..., -1, :, None])[..., 0]
        return Linearisation(response, slopes, first_stage, instruments, reach, score)

    @cached_property
    def _extreme_rows(self) -> Floats:
        """The predictors of the public rows that a step is likely to move the most."""
        population = self._population
        x = self.predictors @ self.to_design @ population.rows.columns[self.columns]
        order = np.argsort(-(x**2).sum(axis=0))
        return np.asarray(
            x[:, np.r_[order[:_EXTREME_ROWS], order[:: 1 + len(order) // _EXTREME_ROWS]]]
        )

    @cached_property
    def largest_design(self) -> float:
        """Just over any group's in the public file. The scenario's rarest points don't count."""
        population = self._population
        squares = ((self.to_design @ population.pool[self.columns]) ** 2).sum(axis=0)
        (sizes,) = (
            summed_by(population.rows.groups, squares[None]) / population.structure.group_rows
        )
        falling = np.argsort(-sizes)
        reached = population.group_shares[falling].cumsum() > 0.5 / len(sizes)
        return _BEYOND_THE_FILE * float(np.sqrt(sizes[falling[reached.argmax()]]))

    @cached_property
    def _rare_rows(self) -> tuple[Floats, Floats]:
        """The public file's largest working designs, and how many of each there are to a group."""
        population = self._population
        design = self.to_design @ population.pool[self.columns]
        largest = np.argsort(-(design**2).sum(axis=0))[:_EXTREME_ROWS]
        return design[:, largest], population.weights[largest] * population.structure.group_rows

    def lost_to(self, clips: Floats, whitenings: Floats) -> Floats:
        """What each clip takes from the mean products of the public file's rare rows."""
        (design, counts), rows = self._rare_rows, self._population.structure.group_rows
        white, most = whitenings[:, :-1, :-1] @ design, clips[:, None] ** 2
        lost = 1 - most / np.maximum((white**2).sum(axis=1), most)
        is_rare = (design**2).sum(axis=0) > rows * most
        sums = np.zeros(whitenings.shape)
        sums[:, :-1, :-1] = (white * (counts * lost * is_rare)[:, None]) @ white.swapaxes(1, 2)
        return sums

    def excess(self, coefficients: Floats, steps: Floats) -> Floats:
        """How many times as long as is safe each step is.

        A row that is far out may go twice as far, if that lowers its curvature.
        """
        if self.is_linear:
            return np.zeros(steps.shape[:-1])
        change = steps @ self._extreme_rows
        lengths = np.asarray(np.abs(change).max(axis=-1) / _LONGEST_STEP)
        if (long := lengths > 1).any():  # the others are safe, and by how much doesn't matter
            index, change = coefficients[long] @ self._extreme_rows, change[long]
            flattens = self.estimator.slope(index + change) < self.estimator.slope(index)
            far_out = np.abs(index - np.median(index, axis=-1, keepdims=True))
            lengths[long] = (np.abs(change) / (_LONGEST_STEP + flattens * far_out)).max(axis=-1)
        return lengths

    def damped(self, coefficients: Floats, steps: Floats) -> Floats:
        return np.asarray(steps / np.fmax(self.excess(coefficients, steps), 1)[..., None])

    def bend(self, steps: Floats) -> Floats:
        """For each run: about how far a step of this length changes the Hessian, as a share."""
        if self.is_linear:
            return np.zeros(len(steps))
        return np.asarray(np.linalg.norm(steps, axis=1) * self._index_per_step)

    @cached_property
    def _index_per_step(self) -> float:
        """The predictors are whitened with their curvature, so this is 1/√(mean curvature)."""
        rows = self._population.rows
        index = self._population.estimator.coefficients @ rows.columns[self.columns]
        curvature = self.estimator.derivatives(rows.columns[-1], index)[1]
        return float((self._population.weights @ (rows.weights_or_ones * curvature)) ** -0.5)
