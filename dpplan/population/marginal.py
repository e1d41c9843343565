"""The distribution of one numeric column, accurate far into both tails."""

from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, ndtr, ndtri

from dpplan.support.types import Floats

_SCORES = np.linspace(-8, 8, 321)  # Φ(−8) is 6e-16, beyond the extreme of any sample
_WIDEST_LOG_ODDS, _STEPS = 45.0, 16_384


def normal_scores(below: Floats, above: Floats) -> Floats:
    """Φ⁻¹ of a probability, taken from whichever tail holds it more precisely."""
    score: Floats = ndtri(np.clip(np.minimum(below, above), 1e-300, 0.5))
    return np.maximum.accumulate(np.where(below < above, score, -score))


@cache
def _score_table() -> tuple[Floats, Floats]:
    """Φ⁻¹ at even steps of the log odds, and its rise over each."""
    log_odds = np.linspace(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS, _STEPS + 1)
    scores = normal_scores(expit(log_odds), expit(-log_odds))
    return scores, np.diff(scores, append=scores[-1])


def _tabulated_scores(shares: Floats) -> Floats:
    """Φ⁻¹ to within 1e-6, in a third of the time."""
    with np.errstate(divide="ignore"):
        places = np.log(shares / (1 - shares)).clip(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS)
    places += _WIDEST_LOG_ODDS
    places *= _STEPS / (2 * _WIDEST_LOG_ODDS)
    (scores, rises), steps = _score_table(), places.astype(np.intp)
    return np.asarray(scores.take(steps) + (places - steps) * rises.take(steps))


class Marginal:
    """Rising values, each with a weight in proportion to its count."""

    def __init__(self, values: Floats, counts: ArrayLike) -> None:
        self.values = values
        self._counts = np.asarray(counts)

    @staticmethod
    def of(column: Floats) -> "Marginal":
        return Marginal(*np.unique(column, return_counts=True))

    @cached_property
    def weights(self) -> Floats:
        return np.asarray(self._counts / self._counts.sum())

    @cached_property
    def _shares_below(self) -> Floats:
        """For each value, and then 1."""
        return np.asarray(np.r_[0.0, self._counts.cumsum()[:-1] / self._counts.sum(), 1.0])

    @cached_property
    def mean(self) -> float:
        return float(self.weights @ self.values)

    @cached_property
    def variance(self) -> float:
        return self.central_moment(2)

    def central_moment(self, order: int) -> float:
        return float(self.weights @ (self.values - self.mean) ** order)

    def clipped(self, lower: float, upper: float) -> "Marginal":
        return Marginal(np.clip(self.values, lower, upper), self.weights)

    def mixed_with(self, values: Floats, shares: Floats) -> "Marginal":
        """With further values, which take these shares of the whole."""
        own = np.diff(self._shares_below) * (1 - shares.sum())
        merged, places = np.unique(np.r_[self.values, values], return_inverse=True)
        mixed = Marginal(merged, np.bincount(places, np.r_[own, shares]))
        running = np.r_[0.0, mixed._counts.cumsum()]
        mixed._shares_below = running / running[-1]  # so that rounding takes no tail share past 1
        return mixed

    def quantile(self, shares: ArrayLike) -> Floats:
        """The least values that have these shares of the rows at or below them."""
        return np.asarray(
            self.values[np.searchsorted(self._shares_below[1:-1], np.asarray(shares))]
        )

    def drawn_at(self, shares: Floats) -> Floats:
        """As `quantile`, for many random shares, which need it to only six decimals."""
        return self.quantile(shares)

    def share_below(self, points: Floats) -> Floats:
        return self._shares_below[np.searchsorted(self.values, points, side="left")]

    def share_through(self, points: Floats) -> Floats:
        """The share of rows at or below each point."""
        return self._shares_below[np.searchsorted(self.values, points, side="right")]

    def tie_at(self, share: float) -> tuple[float, float]:
        """The shares between which the quantile keeps the value that it has at `share`."""
        index = int(np.searchsorted(self._shares_below[1:-1], share))
        return float(self._shares_below[index]), float(self._shares_below[index + 1])

    def atoms(self) -> tuple[Floats, Floats]:
        """A few hundred rising values that stand for it, with their shares. Ties stay whole."""
        cut = np.searchsorted(self._shares_below[1:-1], ndtr(_SCORES))
        ends = self._shares_below[np.unique(np.r_[0, cut, cut + 1, len(self.values)])]
        return self.quantile((ends[1:] + ends[:-1]) / 2), np.diff(ends)


class Continuous(Marginal):
    """Values at normal scores, interpolated between them. Moments need close, even scores."""

    def __init__(self, scores: Floats, values: Floats) -> None:
        super().__init__(values, np.exp(-(scores**2) / 2))
        self.scores = scores

    @classmethod
    def standard_normal(cls) -> "Continuous":
        return cls(np.array([-9.0, 9.0]), np.array([-9.0, 9.0]))

    @classmethod
    def smoothing(cls, values: Floats, weights: Floats) -> "Continuous":
        """From weighted points. The 20 at each end are too sparse to trust, so each tail goes
        straight on for 5 more normal scores, at the slope of the last 10 steps."""
        order = np.argsort(values)
        mass = weights[order]
        scores = normal_scores(mass.cumsum() - mass / 2, mass[::-1].cumsum()[::-1] - mass / 2)
        grid = np.linspace(scores[20], scores[-21], 120)
        inner = np.interp(grid, scores, values[order])
        reach = 5 / (grid[10] - grid[0])
        return cls(
            np.r_[grid[0] - 5, grid, grid[-1] + 5],
            np.r_[
                inner[0] - reach * (inner[10] - inner[0]),
                inner,
                inner[-1] + reach * (inner[-1] - inner[-11]),
            ],
        )

    def quantile(self, shares: ArrayLike) -> Floats:
        return np.asarray(np.interp(ndtri(shares), self.scores, self.values))

    def drawn_at(self, shares: Floats) -> Floats:
        return np.asarray(np.interp(_tabulated_scores(shares), self.scores, self.values))

    def share_through(self, points: Floats) -> Floats:
        return np.asarray(ndtr(np.interp(points, self.values, self.scores)))

    share_below = share_through

    def share_outside(self, lower: float, upper: float) -> float:
        below, above = np.interp([lower, upper], self.values, self.scores)
        return float(ndtr(below) + ndtr(-above))

    def tie_at(self, share: float) -> tuple[float, float]:
        return share, share

    def atoms(self) -> tuple[Floats, Floats]:
        middles = np.interp((_SCORES[1:] + _SCORES[:-1]) / 2, self.scores, self.values)
        return middles, np.abs(np.diff(ndtr(-np.abs(_SCORES))))


def with_jitter(marginal: Marginal, scale: float) -> Continuous:
    """The distribution after Laplace noise of this scale is added."""
    atoms, mass = marginal.atoms()
    grid = np.union1d(atoms, np.linspace(atoms[0] - 30 * scale, atoms[-1] + 30 * scale, 400))
    distance = (grid[:, None] - atoms) / scale
    tail = np.exp(-np.abs(distance)) / 2
    below = np.where(distance < 0, tail, 1 - tail) @ mass
    above = np.where(distance < 0, 1 - tail, tail) @ mass
    return Continuous(normal_scores(below, above), grid)


def draw_extremes(
    marginal: Marginal, sizes: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The minimum and maximum of samples of these sizes, without drawing the samples."""
    # The least of n uniforms is 1 − U^(1/n), and −log U is exponential.
    from_end = -np.expm1(-rng.exponential(size=(2, len(sizes))) / sizes)
    return marginal.quantile(from_end[0]), marginal.quantile(1 - from_end[1])
