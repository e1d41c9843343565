"""Clusters that keep their number as n grows, each with coefficients of its own.

A file's clusters also differ by the luck of their few rows, and more rows would wash that out. So
rows are drawn from the whole file, and only the differences that luck can't explain are added.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from dpplan.data.formula.absorbing import crossed, level_sums
from dpplan.population.estimator import Estimator
from dpplan.population.rows import Rows
from dpplan.support.types import Floats

# That luck passes for a real difference in one term. It would then never shrink with n, and so
# flatter the CI ratio.
_FALSE_ALARM = 0.01


def square_root(covariance: Floats) -> Floats:
    """R with R·Rᵀ = covariance. It goes by the correlations, since terms differ in scale."""
    sd = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.maximum(np.outer(sd, sd), 1e-300))
    return np.asarray(sd[:, None] * vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T)


@dataclass(frozen=True)
class ClusterEffects:
    shares: Floats  # of the rows, in each cluster
    covariance: Floats  # of one cluster's coefficients

    @classmethod
    def of_share(cls, estimator: Estimator, shares: Floats, variance: float) -> "ClusterEffects":
        """Shifts δ, alike in every direction, for which x·δ has this share of σ².

        The rows' errors keep their whole variance, since within a cluster x·δ is part of them.
        """
        whitening, x = estimator.whitening, estimator.columns
        root = whitening[x, x].T / whitening[-1, -1]  # of E[xxᵀ]⁻¹, in units of the residual's
        return cls(shares, variance * estimator.error_variance / len(root) * root @ root.T)

    @classmethod
    def of_file(
        cls, estimator: Estimator, rows: Rows, clustered: Floats, shares: Floats
    ) -> "ClusterEffects":
        """The file's `clustered` covariance, less what its rows would give on their own."""
        assert rows.clusters is not None
        pulls, clusters = estimator.pulls(estimator.pool) / len(rows), rows.clusters
        if rows.groups is not None:  # a group's rows go together in any case
            cells = crossed(rows.groups, clusters)
            pulls, clusters = level_sums(pulls, cells), clusters[np.unique(cells, True)[1]]
        by_luck = level_sums(pulls**2, clusters)
        luck, seen = by_luck.sum(axis=1), np.maximum(np.diag(clustered), 1e-300)
        # By luck alone, seen/luck is about χ²/df, with Satterthwaite's df.
        freedom = luck**2 / np.maximum((by_luck**2).sum(axis=1), 1e-300)
        is_real = seen * freedom > luck * chdtri(freedom, _FALSE_ALARM)
        kept = np.sqrt(np.where(is_real, 1 - luck / seen, 0))
        # The fit's variance from these effects is their own times Σshare².
        own_shares = np.bincount(rows.clusters) / len(rows)
        return cls(shares, np.outer(kept, kept) * clustered / (own_shares @ own_shares))

    def draw(self, rng: np.random.Generator, runs: int, shares: Floats) -> Floats:
        """(runs, terms, clusters): how far each cluster's own coefficients move the fit."""
        root = square_root(self.covariance)
        return np.asarray(root @ rng.standard_normal((runs, len(root), len(shares))) * shares)


def about_the_fit(pulls: Floats, shares: Floats) -> Floats:
    """Clusters' pulls as a sample shows them: at its own estimate, where they sum to 0."""
    return np.asarray(pulls - pulls.sum(axis=-1, keepdims=True) * shares)
