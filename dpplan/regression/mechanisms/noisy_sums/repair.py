"""Makes noisy sums of products positive definite, as Barrientos et al. (2024) do."""

import numpy as np

from dpplan.privacy.noise import Noise
from dpplan.regression.estimators.least_squares import sweep
from dpplan.regression.mechanisms.noisy_sums.queries import Queries
from dpplan.support.types import Floats, Ints

_NOISE_DRAWS = 100  # for the quantile q below
_RUNS_SHARING_DRAWS = 50  # to save time


def _smallest_eigenvalue(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.eigvalsh(matrices)[..., 0])


def _reaches(scales: Floats, draws: Floats, queries: Queries) -> Floats:
    """For each run and draw, a bound on how far below 0 the noise's eigenvalues go.

    It is the lesser of the Frobenius norm and Gershgorin's bound, which is close where one query's
    noise dwarfs the rest.
    """
    entries = queries.as_matrix(np.arange(1.0, len(queries) + 1)).astype(np.intp) - 1
    norms = np.sqrt((scales**2 * np.bincount(entries[entries >= 0])) @ (draws**2).T)
    discs = np.full_like(norms, -np.inf)
    for column, row in enumerate(entries):
        sizes = np.where(np.arange(len(row)) == column, -draws[:, row], np.abs(draws[:, row]))
        np.maximum(discs, (scales[:, row] * (row >= 0)) @ sizes.T, out=discs)
    return np.asarray(np.minimum(norms, discs))


def _low_eigenvalue(scales: Floats, draws: Floats, reaches: Floats, queries: Queries) -> Floats:
    """|q| for each run: q is the 1% quantile of the noise matrix's smallest eigenvalue.

    Of 100 draws that is the second lowest. Draws are tried in falling order of their
    `reaches`, until the rest can't matter.
    """
    order = np.argsort(-reaches, axis=1)
    lowest = np.zeros((len(scales), 2))
    for tried in range(0, _NOISE_DRAWS, 2):
        next_reach = reaches[np.arange(len(order)), order[:, tried]]
        open_ = np.flatnonzero(next_reach > -lowest[:, 1])
        if not len(open_):
            break
        noise = queries.as_matrix(scales[open_, None] * draws[order[open_, tried : tried + 2]])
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

    def with_trace(runs: Ints | slice, added: Floats) -> Floats:
        return np.asarray(
            sums[runs] + (added / trace[runs])[:, None, None] * diagonal[runs, None] * identity
        )

    added_trace = np.zeros(len(sums))
    for start in range(0, len(sums), _RUNS_SHARING_DRAWS):
        runs = np.arange(start, min(start + _RUNS_SHARING_DRAWS, len(sums)))
        draws = noise.draw(rng, (_NOISE_DRAWS, len(queries)))
        scales = scale * sensitivities[runs]
        reaches = _reaches(scales, draws, queries)
        # q is costly, so it is found only where its bound, the second largest reach, would suffice.
        mendable = np.flatnonzero(sweep(with_trace(runs, np.sort(reaches, axis=1)[:, -2]))[1])
        _, first, copies = np.unique(
            scales[mendable].sum(axis=1), return_index=True, return_inverse=True
        )  # runs with the same bounds have the same q
        distinct = mendable[first]
        found = _low_eigenvalue(scales[distinct], draws, reaches[distinct], queries)
        added_trace[runs[mendable]] = found[copies]

    repaired = with_trace(slice(None), added_trace)
    indefinite = np.flatnonzero(~sweep(repaired)[1])
    # LAPACK keeps the small eigenvalues of a badly scaled matrix if its large rows come first.
    order = np.argsort(-np.median(diagonal, axis=0), kind="stable")
    lowest = _smallest_eigenvalue(sums[np.ix_(indefinite, order, order)])
    repaired[indefinite] = sums[indefinite] + 3 * np.abs(lowest)[:, None, None] * identity
    return np.asarray(repaired)
