"""The interface of an estimator. It lies here because a population's truth is its own fit.

An estimator turns real rows into *working rows*, whose sums of products give its fit. They are
weighted and demeaned, and for a model that isn't linear, linearised about its coefficients.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from dpplan.data.formula.absorbing import demeaned
from dpplan.data.formula.method import Method
from dpplan.population.rows import Rows
from dpplan.population.whitening import whitening_for
from dpplan.support.types import Floats, Ints

WEAK_F = 10  # the rule of thumb of Staiger and Stock (1997)
WEAK_FIRST_STAGE = "the first stage is weak"


@dataclass(frozen=True)
class Fit:
    """Estimates and classical errors, in the data's own units. NaN where a run has no fit."""

    estimate: Floats
    se: Floats
    error_sd: Floats
    # In the coordinates of the sums S: a change E in them moves the estimate by
    # response·E·residual_weights. Its classical variance is error_variance·response·S·responseᵀ.
    response: Floats
    residual_weights: Floats
    error_variance: Floats

    def of(self, runs: slice | Ints) -> "Fit":
        return Fit(*(each[runs] for each in vars(self).values()))


class Estimator(ABC):
    """A model that solves Σψ(row, β) = 0, fitted to one weighted pool of working rows."""

    label: ClassVar[str]  # as in "a mechanism can't fit ..."
    name: ClassVar[str]  # as in "the same sign as ...'s"

    def __init__(self, pool: Floats, weights: Floats, whitening: Floats, method: Method) -> None:
        self.pool, self.weights, self.whitening, self.method = pool, weights, whitening, method
        # Where the terms are in a row.
        self.columns = slice(method.first, len(pool) - 1 - len(method.instruments))

    @classmethod
    def of_pool(cls, pool: Floats, method: Method) -> Self:
        weights = np.full(pool.shape[1], 1 / pool.shape[1])
        return cls(pool, weights, whitening_for(pool, weights, method), method)

    # What every estimator defines.

    @property
    @abstractmethod
    def coefficients(self) -> Floats:
        """The pool's own β."""

    @property
    @abstractmethod
    def inverse_hessian(self) -> Floats:
        """H⁻¹, where H = −E[∂ψ/∂β] in the coordinates of `scores`."""

    @abstractmethod
    def fit(self, sums: Floats, n: float) -> Fit:
        """Each run's fit from its whitened sums of products, with n − terms degrees of freedom."""

    # What an estimator may redefine.

    @property
    def residual_weights(self) -> Floats:
        """A whitened row's residual is its product with these."""
        return np.asarray(np.eye(len(self.pool))[-1])

    @property
    def error_variance(self) -> float:
        """Of that residual, as classical errors take it."""
        return 1.0

    @classmethod
    def working_rows(cls, rows: Rows, method: Method, about: Floats | None = None) -> Floats:
        """`about` is the β at which to linearise, and by default the rows' own."""
        columns = demeaned(rows.columns, rows.absorbed, rows.weights)
        if rows.absorbed:
            columns[0] = 0
        return columns if rows.weights is None else columns * np.sqrt(rows.weights)

    @classmethod
    def check_fits(cls, rows: Rows, method: Method, names: Sequence[str]) -> None:
        """Raises InputError if the file can't give the coefficients. `names` are its columns."""
        return

    @classmethod
    def intercept_for(cls, rows: Rows, own: Floats, wanted: Floats) -> float:
        """The one that goes with the slopes `wanted`, where `own` is the rows' fit."""
        return float(own[0])

    @classmethod
    def with_coefficients(cls, rows: Rows, method: Method, own: Floats, wanted: Floats) -> Rows:
        """The rows with an outcome whose fit is `wanted`, and not their `own`."""
        columns, change = rows.columns.copy(), np.zeros(len(rows.columns) - 1)
        change[method.first : method.first + len(own)] = wanted - own
        columns[-1] += change @ columns[:-1]
        return replace(rows, columns=columns)

    @staticmethod
    def mean(index: Floats) -> Floats:
        """The outcome's, at this x·β."""
        return index

    @staticmethod
    def slope(index: Floats) -> Floats:
        """Of that mean."""
        return np.ones_like(index)

    @classmethod
    def derivatives(cls, y: Floats, index: Floats) -> tuple[Floats, Floats]:
        """A row's residual r, and its curvature W = −∂r/∂(xβ). These hold for a canonical link."""
        return y - cls.mean(index), np.maximum(cls.slope(index), 1e-100)

    def doubts(self, rows: Rows, names: Sequence[str]) -> dict[str, str]:
        """What is shaky in the file's fit: a few words for a verdict's label, and a sentence."""
        return {}

    # What follows from those.

    def scores(self, rows: Floats) -> Floats:
        """Each working row's ψ at the pool's β."""
        white = self.whitening @ rows
        return np.asarray(white[:-1] * (self.residual_weights @ white))

    def pulls(self, rows: Floats) -> Floats:
        """H⁻¹ψ: how each row moves each coefficient, per share of the population."""
        return np.asarray(self.inverse_hessian @ self.scores(rows))
