"""Makes noisy sums of products positive definite, as Barrientos et al. (2024) do."""

import numpy as np

from dpplan.privacy.noise import Noise
from dpplan.regression.estimators.least_squares import sweep
from dpplan.regression.mechanisms.noisy_sums.queries import Queries
from dpplan.support.types import Floats

_NOISE_DRAWS = 100  # for the quantile q below
_RUNS_SHARING_DRAWS = 50  # to save time


def _smallest_eigenvalue(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.eigvalsh(matrices)[..., 0])


def _low_eigenvalue(scales: Floats, draws: Floats, norms: Floats, queries: Queries) -> Floats:
    """|q| for each run: q is the 1% quantile of the noise matrix's smallest eigenvalue.

    Of 100 draws that is the second lowest. No eigenvalue exceeds the Frobenius norm in size, so
    draws are tried in falling order of norm, until the rest can't matter.
    """
    order = np.argsort(-norms, axis=1)
    lowest = np.zeros((len(scales), 2))
    for tried in range(0, _NOISE_DRAWS, 4):
        next_norm = np.take_along_axis(norms, order[:, tried, None], axis=1)[:, 0]
        open_ = np.flatnonzero(next_norm > -lowest[:, 1])
        if not len(open_):
            break
        noise = queries.as_matrix(scales[open_, None] * draws[order[open_, tried : tried + 4]])
        lowest[open_] = np.sort(np.hstack([lowest[open_], _smallest_eigenvalue(noise)]))[:, :2]
    return -lowest[:, 1]


def repair(
    sums: Floats,
    sensitivities: Floats,
    scale: float,
    queries: Queries,
    noise: Noise,
    rng: np.random.Generator,
) -> Floats:
    """`sums`, none of them positive definite, each with a diagonal added.

    The first try adds |q| in all, in proportion to the diagonal's sensitivities. Where that is not
    enough, three times the size of the least eigenvalue is added to every entry of the diagonal.
    """
    identity = np.eye(queries.width)
    diagonal = np.einsum("rii->ri", queries.as_matrix(sensitivities))
    trace = diagonal.sum(axis=1)
    root = np.sqrt(np.maximum(diagonal, 1e-300))
    needed_trace = -_smallest_eigenvalue(sums / root[:, :, None] / root[:, None]) * trace
    entries_a_query = np.where(queries.first == queries.second, 1.0, 2.0)
    entries_a_query[queries.counts] = 3.0

    added_trace = np.zeros(len(sums))
    for start in range(0, len(sums), _RUNS_SHARING_DRAWS):
        runs = np.arange(start, min(start + _RUNS_SHARING_DRAWS, len(sums)))
        draws = noise.draw(rng, (_NOISE_DRAWS, len(queries)))
        scales = scale * sensitivities[runs]
        norms = np.sqrt((scales**2 * entries_a_query) @ (draws**2).T)
        # q is costly, so it is found only where its bound, the second largest norm, would suffice.
        mendable = np.flatnonzero(needed_trace[runs] < np.sort(norms, axis=1)[:, -2])
        _, first, copies = np.unique(
            norms[mendable, 0], return_index=True, return_inverse=True
        )  # runs with the same bounds have the same q
        distinct = mendable[first]
        found = _low_eigenvalue(scales[distinct], draws, norms[distinct], queries)
        added_trace[runs[mendable]] = found[copies]

    repaired = sums + (added_trace / trace)[:, None, None] * diagonal[:, None] * identity
    indefinite = np.flatnonzero(~sweep(repaired)[1])
    # LAPACK keeps the small eigenvalues of a badly scaled matrix if its large rows come first.
    order = np.argsort(-np.median(diagonal, axis=0), kind="stable")
    lowest = _smallest_eigenvalue(sums[np.ix_(indefinite, order, order)])
    repaired[indefinite] = sums[indefinite] + 3 * np.abs(lowest)[:, None, None] * identity
    return np.asarray(repaired)
