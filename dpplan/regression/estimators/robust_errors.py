"""Sums of squared pulls are found at the population's fit. This moves them to each run's own."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from dpplan.population.base import Population
from dpplan.population.estimator import Fit
from dpplan.sampling.own_pulls import OwnFits, OwnPulls
from dpplan.sampling.samples import ClusterSquares, Squares
from dpplan.support.types import Floats

# From some runs, with their fits and sums, to their entries.
RobustErrors = Callable[[slice, Fit, Floats], Floats]


class Clipping(Protocol):
    """How a private release scales down each group's pulls."""

    def shrinking_of(self, squares: Floats) -> Floats: ...

    def kept_by_clipping(self, pool: Floats) -> Floats: ...


def _ratios(own: Floats, usual: Floats) -> Floats:
    return np.divide(own, usual, out=np.full_like(own, np.nan), where=(own > 0) & (usual > 0))


def _spread(directions: Floats, sums: Floats) -> Floats:
    """Each run's sum of squares along each direction."""
    return np.asarray(((directions @ sums) * directions).sum(axis=-1))


def robust_errors(
    population: Population,
    n: int,
    squares: Squares,
    pool: Floats,
    by_group: bool = False,
    power: float = 0.0,
    clipping: Clipping | None = None,
) -> RobustErrors:
    """`squares` are those of this pool. `power` is that of `OwnFits`."""
    estimands, estimator = population.estimands, population.estimator
    if isinstance(squares, ClusterSquares):
        kept = 1.0 if clipping is None else clipping.kept_by_clipping(pool)
        usual = population.carry(estimator.inverse_hessian)

        def ratios(runs: slice, fit: Fit, response: Floats, sums: Floats) -> Floats:
            """Luck is scaled as a classical error is, and the clusters' own effects not at all."""
            own, usually = (
                _spread(x, sums[:, :-1, :-1]) * _spread(weights[..., None, :], sums)
                for x, weights in (
                    (response, fit.residual_weights),
                    (usual, estimator.residual_weights),
                )
            )
            scale = squares.rows * np.sqrt(kept * _ratios(own, usually))
            effects, across, luck = squares.parts[:, runs]
            variances = effects + 2 * scale * across + scale**2 * luck
            return _ratios(variances, squares.entries[runs, : estimands.count])

    else:
        pulls = OwnPulls(population, n, squares.replay, pool, by_group)
        shrinking = None if clipping is None else clipping.shrinking_of

        def ratios(runs: slice, fit: Fit, response: Floats, sums: Floats) -> Floats:
            fits = OwnFits(response, fit.residual_weights)
            if power:
                spread = _spread(response, sums[:, :-1, :-1])
                fits = fits._replace(power=power, spread=np.where(spread > 0, spread, np.nan))
            return _ratios(pulls.variances(runs, fits, shrinking), squares.of_picks[runs])

    def entries(runs: slice, fit: Fit, sums: Floats) -> Floats:
        own = ratios(runs, fit, estimands.at(fit.estimate).carry(fit.response), sums)
        own[np.isnan(fit.estimate[:, 0])] = np.nan
        return np.asarray(squares.entries[runs] * estimands.outer(np.sqrt(own)))

    return entries
