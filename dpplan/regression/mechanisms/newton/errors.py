"""The release behind the standard errors, and the intervals that result.

It is the sum of squares and products of the clipped scores. For large clusters it is each one's
total of them, which is then squared, less the variance of its noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpplan.population.estimands import Estimands
from dpplan.population.freedom import Freedom
from dpplan.privacy.margins import normal_multiplier
from dpplan.privacy.noise import GAUSSIAN
from dpplan.regression.mechanisms.newton.budget import NewtonBudget
from dpplan.regression.mechanisms.newton.steps import Correction, Stepped
from dpplan.regression.mechanisms.parts.noisy_variances import noisy_cluster_squares, widening
from dpplan.regression.mechanisms.release import Release
from dpplan.support.types import Floats

_FLOOR = 1.5  # standard deviations of its noise, below which a variance is taken to be lost in it


class Sampling(NamedTuple):
    """The estimands' sampling variances, as released. One row a run."""

    entries: Floats
    noise: Floats  # the variance that the noise gives each variance, were that 0
    per_variance: Floats  # and how much more for each unit of the variance


class NewtonErrors:
    def __init__(
        self, estimands: Estimands, budget: NewtonBudget, freedom: Freedom, confidence: float
    ) -> None:
        self._estimands, self._budget, self._confidence = estimands, budget, confidence
        self.freedom = freedom
        self._is_favoured = np.isin(estimands.first, budget.favoured)

    def _noise_on(self, correction: Correction, response: Floats) -> Floats:
        """The SD on each variance; or with large clusters, the variance on each one's total."""
        budget, clip, share = self._budget, correction.errors_clip, correction.errors_share
        sd = budget.sd(clip, share) ** 2 if budget.clusters else budget.sd(clip**2, share)
        return np.asarray(sd[:, None] * self._estimands.entries(response, response))

    def _sampling(self, entries: Floats, noise: Floats, clusters: int) -> Sampling:
        own = noise[:, : self._estimands.count]
        if clusters:
            return Sampling(entries, 2 * clusters * own**2, 4 * own)
        return Sampling(entries, own**2, np.zeros_like(own))

    def carried(self, squares: Floats, response: Floats) -> Floats:
        symmetric = (squares + squares.swapaxes(1, 2)) / 2
        return self._estimands.entries(response @ symmetric, response)

    def of_rows(
        self, correction: Correction, response: Floats, cluster_pulls: Floats | None
    ) -> Sampling:
        """One run's. `cluster_pulls` are those of simulated clusters' own effects."""
        budget, noise = self._budget, self._noise_on(correction, response)
        (scores,), rngs = correction.scores.parts, correction.scores.batches.rngs
        clip, share = correction.errors_clip, correction.errors_share
        if not budget.clusters:
            noisy = budget.noised(scores.squares(clip), clip**2, share, rngs)
            return self._sampling(self.carried(noisy, response), noise, 0)
        totals = scores.cluster_totals(float(clip[0]), budget.clusters)
        pulls = response @ budget.noised(totals[None], clip, share, rngs).swapaxes(1, 2)
        pulls += 0.0 if cluster_pulls is None else cluster_pulls
        entries = self._estimands.entries(pulls, pulls) - len(totals) * noise
        return self._sampling(entries, noise, len(totals))

    def of_entries(self, correction: Correction, response: Floats, exact: Floats) -> Sampling:
        """As `of_rows`, for the fast engine: from each run's entries without the noise."""
        budget, estimands, batches = self._budget, self._estimands, correction.scores.batches
        noise = self._noise_on(correction, response)
        if not budget.clusters:
            none = np.zeros((len(exact), *2 * response.shape[-1:]))
            sensitivity = correction.errors_clip**2
            added = budget.noised(none, sensitivity, correction.errors_share, batches.rngs)
            return self._sampling(exact + self.carried(added, response), noise, 0)
        units = estimands.outer(np.sqrt(noise[:, : estimands.count]))
        noisy = [
            noisy_cluster_squares(own, estimands, budget.clusters, 1.0, GAUSSIAN, rng)
            for own, rng in zip(batches.split(exact / units), batches.rngs, strict=True)
        ]
        return self._sampling(np.concatenate(noisy) * units, noise, budget.clusters)

    def in_focus(self, others: Floats, own: Floats) -> Floats:
        """Of two arrays by estimand or by entry, the second for the favoured estimands."""
        return np.where(self._is_favoured[: own.shape[1]], own, others)

    def intervals(self, values: Floats, released: Sequence[Sampling], stepped: Stepped) -> Release:
        count, factor, confidence = self._estimands.count, self.freedom.correction, self._confidence
        noise, failed = stepped.noise, stepped.failed
        entries, doubt, per_variance = map(self.in_focus, released[0], released[-1])
        sampling = factor * np.maximum(entries[:, :count], _FLOOR * np.sqrt(doubt))
        doubt = factor * (factor * doubt + per_variance * sampling)
        se = np.where(failed[:, None], np.nan, np.sqrt(sampling + noise[:, :count]))
        margin = se * normal_multiplier(confidence)
        margin *= widening(se**2, sampling, doubt, self.freedom.of_tests, confidence)
        values = np.where(failed[:, None], np.nan, values)
        covariances = (factor * entries + noise)[:, count:]
        return Release(values, se, values - margin, values + margin, se, failed, None, covariances)
