"""The interface of an estimator. It lies here because a population's truth is its own fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dpplan.support.types import Floats


@dataclass(frozen=True)
class Fit:
    """Estimates in the data's own units. They are NaN where a run has no usable fit."""

    estimate: Floats
    se: Floats
    # How the estimate answers a change in the normal equations, in the coordinates of the sums.
    response: Floats
    residual_weights: Floats


class Estimator(ABC):
    """A model that solves Σψ(row, β) = 0, fitted to one weighted pool of rows."""

    label: ClassVar[str]  # as in "a mechanism can't fit ..."

    def __init__(self, pool: Floats, weights: Floats, whitening: Floats) -> None:
        self.pool, self.weights, self.whitening = pool, weights, whitening

    @property
    @abstractmethod
    def coefficients(self) -> Floats:
        """The pool's own β."""

    @abstractmethod
    def scores(self, rows: Floats) -> Floats:
        """Each row's ψ at that β, in any fixed coordinates."""

    @property
    @abstractmethod
    def inverse_hessian(self) -> Floats:
        """H⁻¹, where H = −E[∂ψ/∂β] in the same coordinates."""

    @abstractmethod
    def standard_errors(self, n: int) -> Floats:
        """Those that the model reports in a typical sample of n."""

    @abstractmethod
    def fit(self, sums: Floats, n: int) -> Fit:
        """Each run's fit without privacy, from its whitened sums of products."""

    def pulls(self, rows: Floats) -> Floats:
        """H⁻¹ψ: how each row moves each coefficient, per share of the population."""
        return np.asarray(self.inverse_hessian @ self.scores(rows))
