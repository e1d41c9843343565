"""Where ε becomes noise. Each kind has its scale, its draws, and what it costs a budget."""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.special import ndtri

from dpplan.privacy.composition import Cost
from dpplan.privacy.gaussian import gaussian_sigma
from dpplan.privacy.margins import laplace_margin, normal_margin
from dpplan.support.errors import InputError
from dpplan.support.types import Floats


class Noise(ABC):
    variance: float  # of a draw of scale 1
    kurtosis: float
    norm: int  # in which a vector's sensitivity is measured: L1 or L2

    @abstractmethod
    def scale(self, epsilon: float, delta: float, queries: float = 1) -> float:
        """For this many queries of sensitivity 1, which share the budget equally."""

    @abstractmethod
    def cost(self, epsilon: float, delta: float) -> Cost: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Draws of scale 1."""

    @abstractmethod
    def quantile(self, shares: Floats) -> Floats:
        """Of a draw of scale 1."""

    @abstractmethod
    def margin(self, sampling: Floats, noises: Floats, confidence: float) -> tuple[Floats, Floats]:
        """An estimate's SD and interval half-width, from its variances. See `power_sums`."""


class LaplaceNoise(Noise):
    """Pure ε-DP (Dwork, McSherry, Nissim and Smith 2006)."""

    variance, kurtosis, norm = 2.0, 6.0, 1
    margin = staticmethod(laplace_margin)

    def scale(self, epsilon: float, delta: float, queries: float = 1) -> float:
        return queries / epsilon

    def cost(self, epsilon: float, delta: float) -> Cost:
        return Cost(epsilon)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.laplace(size=shape)

    def quantile(self, shares: Floats) -> Floats:
        return np.asarray(np.copysign(np.log(2 * np.minimum(shares, 1 - shares)), shares - 0.5))


class GaussianNoise(Noise):
    """(ε, δ)-DP, with the least standard deviation that gives it (Balle and Wang 2018)."""

    variance, kurtosis, norm = 1.0, 3.0, 2
    margin = staticmethod(normal_margin)

    def scale(self, epsilon: float, delta: float, queries: float = 1) -> float:
        return math.sqrt(queries) * gaussian_sigma(epsilon, delta)

    def cost(self, epsilon: float, delta: float) -> Cost:
        return Cost.gaussian(epsilon, delta)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.standard_normal(shape)

    def quantile(self, shares: Floats) -> Floats:
        return np.asarray(ndtri(shares))


LAPLACE, GAUSSIAN = LaplaceNoise(), GaussianNoise()
NOISES = {"laplace": LAPLACE, "gaussian": GAUSSIAN}


def noise_scale(noise: str, epsilon: float, delta: float, queries: int = 1) -> float:
    """Laplace's scale, or Gaussian's standard deviation, for queries of sensitivity 1."""
    if noise not in NOISES:
        raise InputError(f'There is no noise "{noise}". Use "laplace" or "gaussian".')
    return NOISES[noise].scale(epsilon, delta, queries)
