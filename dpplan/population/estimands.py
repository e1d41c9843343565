"""What a plan reports: its coefficients, and the functions of them that follow its command.

They are held in one list: the coefficients, the derived terms, and then each joint test's
restrictions. Their covariance is held as *entries*: every variance in turn, and then the
covariances within each test.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from dpplan.data.formula.design import Design
from dpplan.data.formula.follow_ups import Combination, JointTest, Margin
from dpplan.population.estimator import Estimator
from dpplan.support.types import Bools, Floats

# A margin's bend is measured on this many rows, and its value and slope on all of them.
_ROWS_FOR_THE_BEND = 500
_BLOCK_ROWS = 20_000


class _Linear(NamedTuple):
    weights: Floats
    constant: float

    def at(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Each run's value, and its gradient."""
        gradient = np.broadcast_to(self.weights, coefficients.shape)
        return coefficients @ self.weights + self.constant, gradient

    @property
    def involved(self) -> Bools:
        return np.asarray(self.weights != 0)


class _AverageEffect:
    """It is averaged over the planning file's rows, which are public and so cost no ε."""

    def __init__(self, design: Design, margin: Margin, estimator: Estimator) -> None:
        self._estimator, self._about = estimator, estimator.coefficients
        count = len(design.rows)
        weights = np.ones(count) if design.weights is None else design.weights

        def sides(picks: np.ndarray, total: float) -> tuple[Floats, Floats]:
            low, high, step = design.either_side(margin, picks)
            shares = weights[picks] / (total * step)
            return np.vstack([low, high])[:, estimator.columns], np.r_[-shares, shares]

        blocks = np.array_split(np.arange(count), 1 + count // _BLOCK_ROWS)
        parts = [self._mean(self._about[None], *sides(each, weights.sum())) for each in blocks]
        value, gradient = (sum(each) for each in zip(*parts, strict=True))
        few = np.unique(np.linspace(0, count - 1, _ROWS_FOR_THE_BEND).astype(int))
        self._few = sides(few, weights[few].sum())
        low, high = np.split(self._few[0], 2)
        self.involved: Bools = (low != high).any(axis=0)
        own_value, own_gradient = self._mean(self._about[None], *self._few)
        self._rest = _Linear((gradient - own_gradient)[0], (value - own_value)[0])

    def _mean(self, coefficients: Floats, x: Floats, signed: Floats) -> tuple[Floats, Floats]:
        index, estimator = coefficients @ x.T, self._estimator
        return estimator.mean(index) @ signed, (estimator.slope(index) * signed) @ x

    def at(self, coefficients: Floats) -> tuple[Floats, Floats]:
        value, gradient = self._mean(coefficients, *self._few)
        rest, slope = self._rest.at(coefficients - self._about)
        return value + rest, gradient + slope


@dataclass(frozen=True)
class Restrictions:
    """One joint test. Its hypothesis is that the estimands from `start` to `stop` are 0."""

    name: str
    start: int
    stop: int


class Estimands:
    def __init__(
        self,
        terms: tuple[str, ...],
        derived: Sequence[_Linear | _AverageEffect] = (),
        tests: tuple[Restrictions, ...] = (),
        coefficients: int | None = None,
    ) -> None:
        self.terms, self.tests, self._derived = terms, tests, derived
        self.coefficients = coefficients or len(terms)
        self.count = self.coefficients + len(derived)
        pairs = [np.add(np.triu_indices(t.stop - t.start, 1), t.start) for t in tests]
        self.first, self.second = np.hstack([np.diag_indices(self.count), *pairs])

    @classmethod
    def of(cls, design: Design, estimator: Estimator) -> "Estimands":
        names = list(design.terms)
        derived: list[_Linear | _AverageEffect] = []
        for each in design.follow_ups:
            if isinstance(each, Combination):
                derived.append(_Linear(each.weights, each.constant))
            elif isinstance(each, Margin):
                derived.append(_AverageEffect(design, each, estimator))
            names += [each.name] * (not isinstance(each, JointTest))
        tests = []
        for each in design.follow_ups:
            if isinstance(each, JointTest):
                # Any mix of the restrictions is the same test. Uncorrelated ones suffer least from
                # noise in their covariance.
                root = np.linalg.qr((each.weights @ estimator.inverse_hessian).T).R.T
                mixed = np.linalg.solve(root, np.column_stack([each.weights, -each.values]))
                start = len(design.terms) + len(derived)
                derived += [_Linear(row[:-1], row[-1]) for row in mixed]
                tests.append(Restrictions(each.name, start, start + len(mixed)))
        return cls(tuple(names), derived, tuple(tests), len(design.terms))

    @property
    def rests_on(self) -> tuple[tuple[str, ...], ...]:
        """For each term, the coefficients behind it. A margin's are those that it moves."""
        names = self.terms[: self.coefficients]
        derived = [tuple(compress(names, each.involved)) for each in self._derived]
        return (*((name,) for name in names), *derived)[: len(self.terms)]

    def at(self, coefficients: Floats) -> "Linearised":
        """For each run's coefficients."""
        if not self._derived:
            return Linearised(coefficients, None)
        values, gradients = zip(*(each.at(coefficients) for each in self._derived), strict=True)
        return Linearised(np.column_stack([coefficients, *values]), np.stack(gradients, axis=1))

    def entries(self, left: Floats, right: Floats) -> Floats:
        """Those of left·rightᵀ, where each is (..., estimands, anything)."""
        parts = [np.einsum("...ka,...ka->...k", left, right)]
        for test in self.tests:
            own = slice(test.start, test.stop)
            block = left[..., own, :] @ right[..., own, :].swapaxes(-1, -2)
            parts.append(block[..., *np.triu_indices(test.stop - test.start, 1)])
        return np.concatenate(parts, axis=-1)

    def outer(self, values: Floats) -> Floats:
        """The entries of values·valuesᵀ, where `values` is (..., estimands)."""
        return np.asarray(values[..., self.first] * values[..., self.second])

    def covariance_of(self, test: Restrictions, entries: Floats) -> Floats:
        own = (self.first >= test.start) & (self.first < test.stop)
        i, j = self.first[own] - test.start, self.second[own] - test.start
        matrix = np.empty((len(entries), test.stop - test.start, test.stop - test.start))
        matrix[:, i, j] = matrix[:, j, i] = entries[:, own]
        return matrix


class Linearised(NamedTuple):
    values: Floats  # (runs, estimands)
    gradients: Floats | None  # (runs, those after the coefficients, coefficients)

    def carry(self, changes: Floats) -> Floats:
        """From changes in the coefficients, (runs, coefficients, anything), to the estimands'."""
        if self.gradients is None:
            return changes
        derived = self.gradients @ changes
        own = np.broadcast_to(changes, (len(derived), *changes.shape[-2:]))
        return np.concatenate([own, derived], axis=1)
