"""Clusters that keep their number as n grows, each with coefficients of its own.

A file's clusters also differ by the luck of their few rows, and more rows would wash that out. So
rows are drawn from the whole file, and only the differences that luck can't explain are added.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from dpplan.data.formula.absorbing import crossed, level_sums, lies_within
from dpplan.population.estimator import Estimator
from dpplan.population.freedom import Freedom
from dpplan.population.rows import Rows, share_of_level
from dpplan.support.types import Floats

# That luck passes for a real difference in one term. It would then never shrink with n, and so
# flatter the CI ratio.
_FALSE_ALARM = 0.01


def square_root(covariance: Floats) -> Floats:
    """R with R·Rᵀ = covariance. It goes by the correlations, since terms differ in scale."""
    sd = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.maximum(np.outer(sd, sd), 1e-300))
    return np.asarray(sd[:, None] * vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T)


def _luck_by_cluster(pulls: Floats, rows: Rows) -> Floats:
    """(terms, clusters): the variance of each total pull, if its groups were independent."""
    assert rows.clusters is not None
    cells = np.arange(len(rows)) if rows.groups is None else crossed(rows.groups, rows.clusters)
    firsts, weights = np.unique(cells, return_index=True)[1], rows.weights_or_ones
    # Demeaning within a cluster shrinks each residual, but leaves the cluster's total as it was.
    left = np.ones(len(firsts))
    for levels in rows.shared:
        if lies_within(levels, rows.clusters):
            own = np.bincount(cells, share_of_level(levels, weights))
            of_level = np.bincount(levels[firsts], own**2)[levels[firsts]]
            # The first holds if weights are precisions, and the second if they are of sampling.
            left = np.minimum(left, np.minimum(1 - own, 1 - 2 * own + of_level))
    squares = level_sums(pulls, cells) ** 2 / np.maximum(left, 1e-9)
    return level_sums(squares, rows.clusters[firsts])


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
    def of_file(cls, estimator: Estimator, rows: Rows, shares: Floats) -> "ClusterEffects":
        """The file's clustered covariance, less what its rows would give on their own."""
        assert rows.clusters is not None
        # A command's own correction may be too large or too small, and would pass for an effect.
        fair = replace(estimator.method, correction="terms", counts_nested_levels=False)
        counts = Freedom.of(rows, fair, len(estimator.coefficients))
        pulls = estimator.pulls(estimator.pool) * np.sqrt(counts.correction) / len(rows)
        totals = level_sums(pulls, rows.clusters)
        clustered = totals @ totals.T
        by_luck = _luck_by_cluster(pulls, rows) * (1 - 1 / counts.clusters)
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
