"""HC2, HC3 and CR2: residuals times (I − hat matrix)^(−power).

They follow MacKinnon and White (1985), and Bell and McCaffrey (2002). The hat matrix counts any
absorbed effects. Under 2SLS it is that of the second stage, as in iv_robust().
"""

import numpy as np

from dpplan.data.formula.absorbing import demeaned, lies_within
from dpplan.data.formula.method import Method
from dpplan.population.estimator import Estimator
from dpplan.population.rows import Members, Rows, share_of_level
from dpplan.support.errors import InputError
from dpplan.support.types import Floats, Ints

POWERS = {"hc2": 0.5, "hc3": 1.0}
_LEAST_SLACK = 1e-9  # a row or cluster of full leverage has no residual to inflate
_MOST_DUMMY_VALUES = 10_000_000  # 80 MB an array
_INSTEAD = 'In R, write se_type = "stata". In Stata, write vce(robust) or vce(cluster ...).'


def check_leverage(rows: Rows, method: Method) -> None:
    """Refuses what differs between commands, or what no one factor on a variance stands for."""
    if method.errors == "classical" or method.correction not in POWERS:
        return
    if rows.clusters is not None and rows.weights is not None:
        raise InputError(f"CR2 errors can't be planned with weights. {_INSTEAD}")
    if rows.clusters is None and rows.nested is not None:
        shares = share_of_level(rows.nested, rows.weights_or_ones)
        if not np.allclose(shares, shares[0]):
            raise InputError(
                f"{method.correction.upper()} errors can't be planned with an absorbed effect of "
                "small groups, unless those are of one size and unweighted. Cluster on that "
                f"effect, or use plain robust errors. {_INSTEAD}"
            )


def _dummy_basis(rows: Rows, factors: list[Ints], taken_out: list[Ints]) -> Floats:
    """(directions, rows): orthonormal, for what these factors add to those taken out."""
    if not factors:
        return np.empty((0, len(rows)))
    if (count := sum(int(each.max()) + 1 for each in factors)) * len(rows) > _MOST_DUMMY_VALUES:
        raise InputError(
            f"HC2, HC3 and CR2 errors need a dummy for each of {count:,} absorbed levels, which is "
            f"too many for {len(rows):,} rows. {_INSTEAD}"
        )
    dummies = np.vstack([np.arange(each.max() + 1)[:, None] == each for each in factors]) * 1.0
    dummies = demeaned(dummies, taken_out, rows.weights) * np.sqrt(rows.weights_or_ones)
    values, vectors = np.linalg.eigh(dummies @ dummies.T)
    kept = values > 1e-10 * rows.weights_or_ones.sum()
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T @ dummies)


def _inflation(slack: Floats, power: float) -> Floats:
    return np.asarray((slack > _LEAST_SLACK) / np.maximum(slack, _LEAST_SLACK) ** power)


def inflated_scores(estimator: Estimator, rows: Rows, power: float) -> Floats:
    """Each row's ψ, with its residual inflated. `estimator` is fitted to these rows."""
    white, clusters = estimator.whitening @ estimator.pool, rows.clusters
    residuals = estimator.residual_weights @ white
    x = np.linalg.qr(estimator.inverse_hessian.T)[0].T @ white[:-1] / np.sqrt(len(rows))
    factors = sorted(rows.absorbed, key=lambda levels: -int(levels.max()))
    if clusters is None:
        hat = np.vstack([x, _dummy_basis(rows, factors[1:], factors[:1])])
        slack = 1 - (hat**2).sum(axis=0)
        for levels in factors[:1]:
            slack -= share_of_level(levels, rows.weights_or_ones)
        return np.asarray(white[:-1] * residuals * _inflation(slack, power))
    # Effects within a cluster are at right angles to its residuals and predictors, and drop out.
    inside = [levels for levels in factors if lies_within(levels, clusters)]
    across = [levels for levels in factors if not lies_within(levels, clusters)]
    hat, members = np.vstack([x, _dummy_basis(rows, across, inside)]), Members(clusters)
    for size in np.unique(members.sizes[members.sizes > 0]):  # those of one size make one array
        own = members.of(np.flatnonzero(members.sizes == size))[0].reshape(-1, size)
        _, lengths, axes = np.linalg.svd(hat[:, own].swapaxes(0, 1), full_matrices=False)
        added = (axes @ residuals[own, None])[..., 0] * (_inflation(1 - lengths**2, power) - 1)
        residuals[own] += (added[:, None] @ axes)[:, 0]
    return np.asarray(white[:-1] * residuals)
