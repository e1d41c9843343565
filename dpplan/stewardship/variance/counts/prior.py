"""How true counts are spread, given the counts that their covariates predict.

The prior is a mixture of fixed parts, whose weights are learnt from the published counts:

- exactly 0;
- near the predicted count, from almost exactly to very loosely. These parts are normal on the
  square-root or the log scale, so their variance grows with the prediction or with its square;
- of any size, whatever was predicted. These parts are normal on the log scale, and give the
  heavy tails that leave a surprising count where it was published.
"""

import numpy as np
from scipy.special import ndtr

from dpplan.stewardship.variance.counts.noise import hat_basis
from dpplan.support.progress import Progress
from dpplan.support.types import Bools, Floats

_ROOT_SDS = 2.0 ** np.arange(-6, 2)  # a Poisson count's square root has 1/2
_LOG_SDS = 2.0 ** np.arange(-6, 2)
_SIZE_STEP = 0.5  # on the log scale
_SIZE_SD = 0.4  # over half a step, so that neighbours blend with no dip between them
_KNOT_GAP, _AREAS_A_KNOT = 0.5, 50
_PRIOR_AREAS = 10  # the weight of an even prior on the parts, at each knot
_MOST_ROUNDS, _SETTLED = 300, 1e-4  # EM stops when the tallies move by this much for each area


class PriorParts:
    def __init__(self, largest: float) -> None:
        # The centres of those of any size.
        self.sizes = np.arange(_SIZE_STEP, np.log1p(largest) + _SIZE_STEP, _SIZE_STEP)

    def __len__(self) -> int:
        return 1 + len(_ROOT_SDS) + len(_LOG_SDS) + len(self.sizes)

    def masses(self, starts: Floats, predicted: Floats, root_sd: Floats) -> Floats:
        """Parts × areas × bands. Each band of counts runs from one of `starts` up to the next."""
        edges = np.maximum(starts - 0.5, 0)
        predicted, root_sd = predicted[:, None], root_sd[:, None]
        # The prediction's own error widens each part. On the log scale it is about 2·root_sd / √m.
        scores = (
            (np.sqrt(edges) - np.sqrt(predicted)) / np.hypot(_ROOT_SDS[:, None, None], root_sd),
            (np.log1p(edges) - np.log1p(predicted))
            / np.hypot(_LOG_SDS[:, None, None], 2 * root_sd / np.sqrt(1 + predicted)),
            (np.log1p(edges) - self.sizes[:, None, None]) / _SIZE_SD,
        )
        below = np.concatenate([np.ones((1, *starts.shape)), *map(ndtr, scores)])
        return np.maximum(np.diff(below * (starts > 0)), 0)


def _neighbourhoods(predicted: Floats) -> Floats:
    """Each area's shares of a few knots, which are never close together or near few areas."""
    places = np.log(predicted + 0.25)
    ordered = np.sort(places)
    at = min(_AREAS_A_KNOT, len(ordered)) // 2
    knots: list[float] = []
    while not knots or at < len(ordered) - _AREAS_A_KNOT // 2:
        knots.append(ordered[at])
        at = max(at + _AREAS_A_KNOT, int(np.searchsorted(ordered, ordered[at] + _KNOT_GAP)))
    return hat_basis(places, np.array(knots))


def part_weights(
    likelihoods: Floats, predicted: Floats, is_zero: Bools, progress: Progress
) -> Floats:
    """Areas × parts. An area's weights come from the others with like predictions.

    This is the EM algorithm with each area's own responsibilities taken out, so that an odd area
    can't make a prior that fits only itself.
    """
    shares = _neighbourhoods(predicted)
    own = (shares**2).sum(axis=1, keepdims=True)
    prior = np.full((shares.shape[1], likelihoods.shape[1]), _PRIOR_AREAS / likelihoods.shape[1])
    # Post-processing can make 0 and 1 look alike. Then 1 would win by having more parts.
    prior[:, 0] += _PRIOR_AREAS * (is_zero @ shares) / shares.sum(axis=0)
    weights, before = shares @ prior, np.zeros_like(prior)
    for done in range(_MOST_ROUNDS):
        progress(done / _MOST_ROUNDS)
        responsibilities = weights * likelihoods
        responsibilities /= responsibilities.sum(axis=1, keepdims=True)
        tally = shares.T @ responsibilities
        weights = shares @ (tally + prior) - own * responsibilities
        if np.abs(tally - before).sum() < _SETTLED * len(shares):
            break
        before = tally
    scaled: Floats = weights / weights.sum(axis=1, keepdims=True)
    return scaled
