"""The model for counts: each area's posterior, summed over the true counts that it may have."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from dpplan.stewardship.variance.counts.expected import ExpectedCounts
from dpplan.stewardship.variance.counts.intervals import Bands, Cutoffs, middles_of
from dpplan.stewardship.variance.counts.noise import AreaNoise
from dpplan.stewardship.variance.counts.prior import PriorParts, part_weights
from dpplan.stewardship.variance.fit import ESTIMATES
from dpplan.support.progress import Progress, portion
from dpplan.support.types import Floats

_BLOCK = 250  # areas at a time
# Bands start this many noise scales from the published count: closely at first, and out to 12.
_SCALES = 1.5 * np.sinh(np.linspace(0, 2.8, 25))[1:]
_RUNGS = 24  # further starts, evenly spaced in logs from 1 to the largest count
_FURTHEST = 5.0  # in standard deviations: the bands say little of tails beyond


def _starts(rows: slice, published: Floats, noise: AreaNoise, largest: float) -> Floats:
    """Bands that are fine near each published count and near 0, and between them cover all."""
    seen = np.maximum(published[rows, None], 0)
    bias, scale = noise.bias_and_scale(rows, seen)
    centre = np.rint(np.maximum(seen - bias, 0))
    # The mixture's SD, in scales of its narrow part.
    spread = np.sqrt(1 + noise.wide_share * (noise.wide_ratio**2 - 1))
    steps = np.maximum(np.rint(scale * min(spread, 2) * _SCALES), 1 + np.arange(len(_SCALES)))
    ladder = np.r_[0, np.maximum(np.geomspace(1, largest, _RUNGS) // 1, 1 + np.arange(_RUNGS))]
    starts = np.hstack([centre - steps, centre, centre + steps, np.tile(ladder, (len(seen), 1))])
    return np.sort(np.maximum(starts, 0))


def _moments(bands: Bands, values: Floats, spread: Floats | float = 0.0) -> tuple[Floats, Floats]:
    mean = (bands.chances * values).sum(axis=1)
    return mean, (bands.chances * ((values - mean[:, None]) ** 2 + spread)).sum(axis=1)


def _allowing_for(noise: AreaNoise, level: float) -> float:
    """A higher level, which widens an interval as Student's t does for an estimated scale."""
    # With ν degrees of freedom, the log of an estimated SD has a variance of about 1 / 2ν.
    degrees = max(1 / (2 * np.mean(noise.log_scale_sd**2)), 1)
    return float(2 * ndtr(min(stdtrit(degrees, (1 + level) / 2), _FURTHEST)) - 1)


def true_counts(
    published: Floats, expected: ExpectedCounts, noise: AreaNoise, level: float, progress: Progress
) -> pd.DataFrame:
    """Each area's estimate, its interval and the variance of its published count."""
    largest = 2 * max(published.max(), 0) + 30
    parts = PriorParts(largest)
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(published), _BLOCK)]

    def joint(rows: slice) -> tuple[Floats, Floats]:
        """The bands, and the chance of each and of the published count under each part."""
        starts = _starts(rows, published, noise, largest)
        logs = noise.log_likelihood(rows, middles_of(starts), published[rows])
        logs[np.diff(starts) == 0] = -np.inf
        likelihood = np.exp(logs - logs.max(axis=1, keepdims=True))
        masses = parts.masses(starts, expected.from_others[rows], expected.root_sd[rows])
        return starts, masses * likelihood

    likelihoods = np.empty((len(published), len(parts)))
    for done, rows in enumerate(blocks):
        progress(0.3 * done / len(blocks))
        likelihoods[rows] = joint(rows)[1].sum(axis=2).T
    weights = part_weights(
        likelihoods, expected.counts, published <= 0, portion(progress, 0.3, 0.5)
    )

    posteriors = []
    for done, rows in enumerate(blocks):
        progress(0.5 + 0.3 * done / len(blocks))
        starts, by_part = joint(rows)
        chances = np.einsum("pab,ap->ab", by_part, weights[rows])
        posteriors.append(Bands(starts, chances / chances.sum(axis=1, keepdims=True)))
    cutoffs = Cutoffs.of(posteriors, _allowing_for(noise, level))

    found = []
    for done, (rows, bands) in enumerate(zip(blocks, posteriors, strict=True)):
        progress(0.8 + 0.2 * done / len(blocks))
        # An even spread over w whole numbers has the variance (w² − 1) / 12.
        estimate, spread = _moments(bands, bands.middles, (bands.widths**2 - 1) / 12)
        variance, uncertainty = _moments(bands, noise.mean_square(rows, bands.middles))
        uncertainty += (2 * noise.log_scale_sd[rows] * variance) ** 2  # by the delta method
        lower, upper = cutoffs.ends(bands)
        # A count that is almost surely 0 has an estimate just above 0.
        ends = np.minimum(lower, estimate), np.maximum(upper, estimate)
        sd, variance_sd = np.sqrt(spread), np.sqrt(uncertainty)
        found.append(np.column_stack([estimate, sd, variance, variance_sd, *ends]))
    return pd.DataFrame(np.vstack(found), columns=list(ESTIMATES))
