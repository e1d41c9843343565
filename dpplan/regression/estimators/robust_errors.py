"""Sums of squared pulls are found at the population's fit. This moves them to each run's own."""

import numpy as np

from dpplan.population.base import Population
from dpplan.population.estimator import Fit
from dpplan.sampling.own_pulls import OwnFits, OwnPulls, Shrinking
from dpplan.sampling.samples import Squares
from dpplan.support.types import Floats


def _ratios(own: Floats, usual: Floats) -> Floats:
    return np.divide(own, usual, out=np.full_like(own, np.nan), where=(own > 0) & (usual > 0))


class RobustErrors:
    def __init__(
        self, population: Population, n: int, squares: Squares, pool: Floats, by_group: bool = False
    ) -> None:
        """`squares` are those of this pool."""
        self._estimands, self._squares = population.estimands, squares
        self._pulls = OwnPulls(population, n, squares.replay, pool, by_group)

    def entries(
        self,
        runs: slice,
        fit: Fit,
        sums: Floats,
        power: float = 0.0,
        shrinking: Shrinking | None = None,
    ) -> Floats:
        """`fit` and `sums` are those runs' own. `power` is that of `OwnFits`."""
        estimands, squares, count = self._estimands, self._squares, self._estimands.count
        response = estimands.at(fit.estimate).carry(fit.response)
        fits = OwnFits(response, fit.residual_weights)
        if power:
            spread = np.vecdot(response @ sums[:, :-1, :-1], response)
            fits = fits._replace(power=power, spread=np.where(spread > 0, spread, np.nan))
        ratios = _ratios(self._pulls.variances(runs, fits, shrinking), squares.of_picks[runs])
        ratios[np.isnan(fit.estimate[:, 0])] = np.nan
        entries = squares.entries[runs]
        if (clusters := squares.clusters) is not None:
            # The groups' own squares set the size of the clusters' luck, but not of their effects.
            scale = np.sqrt(_ratios(ratios * entries[:, :count], clusters.usual_luck))
            (effects, across, luck), entries = clusters.parts[:, runs], clusters.entries[runs]
            ratios = _ratios(effects + 2 * scale * across + scale**2 * luck, entries[:, :count])
        return np.asarray(entries * estimands.outer(np.sqrt(ratios)))
