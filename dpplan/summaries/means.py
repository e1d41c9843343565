"""Means, their difference and the standard deviation, from noisy sums of clipped values."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dpplan.privacy.margins import normal_multiplier
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.population import StatisticPopulation
from dpplan.summaries.releases import Releases, StatisticSamples, margin, stratified_noise
from dpplan.summaries.sums import Moments, draw_moments
from dpplan.support.types import Floats


@dataclass(frozen=True)
class Scales:
    """The noise on a group's count, its sum about `origin` and its squares about the midpoint."""

    count: float
    total: Floats
    squares: Floats
    origin: Floats


def scales(plan: StatisticPlan, epsilon: float, lower: Floats, upper: Floats) -> Scales:
    """Laplace scales or Gaussian standard deviations. The queries share ε equally."""
    statistic = plan.statistic
    known = statistic.n_is_public
    queries = 1 + (not known) + (statistic.type == "sd" or statistic.variance == "private")
    if statistic.type == "difference" and (known or statistic.split_groups):
        queries *= 2
    unit = plan.privacy.noise.scale(epsilon, plan.privacy.delta, queries)
    about_zero = statistic.method == "noisy-n" and statistic.type != "sd"
    origin = (lower + upper) / 2 * (not about_zero)
    reach = upper - lower if known else np.maximum(abs(lower - origin), abs(upper - origin))
    return Scales(0.0 if known else unit, unit * reach, unit * ((upper - lower) / 2) ** 2, origin)


@dataclass(frozen=True)
class _NoisyGroup:
    count: Floats  # NaN where the noisy count is under one row
    mean: Floats
    mean_square: Floats  # about the midpoint


class _FromSums:
    def __init__(
        self, plan: StatisticPlan, population: StatisticPopulation, rng: np.random.Generator
    ):
        self.plan = plan
        self.lower, self.upper = limits = population.limits
        self.middle, self.half = (self.lower + self.upper) / 2, (self.upper - self.lower) / 2
        self.runs = runs = plan.simulation.runs
        sizes = population.draw_counts(rng, population.shares, runs).T
        drawn = [
            draw_moments(column, limits, size, rng, population.exact_first_run)
            for column, size in zip(population.columns, sizes, strict=True)
        ]
        self.plain, self.clipped = zip(*drawn, strict=True)
        self.clipped_columns = [column.clipped(*limits) for column in population.columns]
        self.noise = [stratified_noise(plan.privacy.noise, rng, runs, 3).T for _ in drawn]

    def noisy_groups(self, epsilon: float) -> tuple[Scales, list[_NoisyGroup]]:
        scale = scales(self.plan, epsilon, np.array(self.lower), np.array(self.upper))

        def noisy(rows: Moments, noise: Floats) -> _NoisyGroup:
            count = rows.count + scale.count * noise[0]
            count = np.where(count >= 1, count, np.nan)
            total = rows.count * (rows.mean - scale.origin) + scale.total * noise[1]
            squares = rows.count * (rows.variance + (rows.mean - self.middle) ** 2)
            squares = squares + scale.squares * noise[2]
            return _NoisyGroup(count, scale.origin + total / count, squares / count)

        return scale, list(map(noisy, self.clipped, self.noise))

    def in_range(self, mean: Floats) -> Floats:
        return np.clip(mean, self.lower, self.upper)


def contrast(groups: list[Floats] | list[float]) -> Floats:
    """The one group's value, or the first's less the second's, as a single term."""
    return np.asarray(groups[0] if len(groups) == 1 else groups[0] - groups[1])[..., None]


def _unseen_bias(population: StatisticPopulation, bias: float) -> float:
    """As in a regression, unseen tails cancel neither each other nor the file's own `bias`."""
    losses = population.unseen_losses(power=1)
    size = math.hypot(*(loss for column in losses for loss in column))
    return math.copysign(size, bias or -float(contrast([sum(each) for each in losses])[0]))


class MeanEstimator(_FromSums):
    """The mean of one group, or the difference of two (Gooden 2015, M1 and M2)."""

    def __init__(
        self, plan: StatisticPlan, population: StatisticPopulation, rng: np.random.Generator
    ):
        super().__init__(plan, population, rng)
        truth = contrast([column.mean for column in population.columns])
        clipped_truth = contrast([column.mean for column in self.clipped_columns])
        drift = _unseen_bias(population, float(clipped_truth[0] - truth[0]))
        first = replace(self.clipped[0], mean=self.clipped[0].mean + drift)
        self.clipped = (first, *self.clipped[1:])
        effect = plan.statistic.effect
        self._assumed = 0.0 if effect is None else effect - float(truth[0])
        self.samples = StatisticSamples(
            terms=(plan.statistic.type,),
            truth=truth + self._assumed,
            clipped_truth=clipped_truth + drift + self._assumed,
            plain=contrast([rows.mean for rows in self.plain]) + self._assumed,
            clipped=contrast([rows.mean for rows in self.clipped]) + self._assumed,
            distinct=self.runs,
            unit=2 * self.half / population.n,
            linear=plan.statistic.n_is_public,
        )

    def release(self, epsilon: float) -> Releases:
        scale, groups = self.noisy_groups(epsilon)
        raw = contrast([group.mean for group in groups])

        def intervals() -> tuple[Floats, Floats]:
            sampling, noises = np.zeros(self.runs), []
            for group, column in zip(groups, self.clipped_columns, strict=True):
                variance = self._variance(group, scale, column.variance)
                sampling = sampling + variance / group.count
                # The delta method: total/count moves by (Δtotal − mean·Δcount)/count.
                slope = self.in_range(group.mean) - scale.origin
                noises += [scale.total / group.count, scale.count * slope / group.count]
            width = margin(self.plan.privacy, sampling, noises)[:, None]
            possible = (self.lower, self.upper)
            if len(groups) == 2:
                possible = (-2 * self.half, 2 * self.half)
            low, high = np.clip(raw - width, *possible), np.clip(raw + width, *possible)
            return low + self._assumed, high + self._assumed

        if self.samples.linear:
            return Releases(raw + self._assumed, intervals)
        # A ratio of noisy numbers has no finite variance until it is held to the range.
        held = contrast([self.in_range(group.mean) for group in groups])
        return Releases(held + self._assumed, intervals)

    def _variance(self, group: _NoisyGroup, scale: Scales, assumed: float) -> Floats | float:
        """The variance of one row, as the analyst can know it."""
        if self.plan.statistic.variance == "assumed":
            return assumed
        noise_sd = np.sqrt(self.plan.privacy.noise.variance) / group.count
        offset = abs(self.in_range(group.mean) - self.middle)
        if self.plan.statistic.variance == "private":
            # One standard deviation is added, since too small a variance is the worse error.
            doubt = noise_sd * np.hypot(scale.squares, 2 * offset * scale.total)
            return np.asarray(np.clip(group.mean_square - offset**2 + doubt, 0, self.half**2))
        # The Bhatia–Davis bound, at the plausible mean that is nearest the midpoint.
        doubt = np.hypot(noise_sd * scale.total, self.half / np.sqrt(group.count))
        nearest = np.maximum(offset - normal_multiplier(self.plan.privacy.confidence) * doubt, 0)
        return np.asarray(self.half**2 - nearest**2)


class SpreadEstimator(_FromSums):
    """The standard deviation, with divisor n. Its interval is the root of the variance's."""

    def __init__(
        self, plan: StatisticPlan, population: StatisticPopulation, rng: np.random.Generator
    ):
        super().__init__(plan, population, rng)
        clipped = self.clipped_columns[0]
        self._variance_of_squares = max(clipped.central_moment(4) - clipped.variance**2, 0)
        # The share of the variance that is left once unseen values are clipped too.
        lost, whole = sum(population.unseen_losses(power=2)[0]), population.columns[0].variance
        left = whole / (whole + lost) if lost else 1.0
        self.clipped = (replace(self.clipped[0], variance=left * self.clipped[0].variance),)
        self.samples = StatisticSamples(
            terms=("sd",),
            truth=np.sqrt([population.columns[0].variance]),
            clipped_truth=np.sqrt([left * clipped.variance]),
            plain=np.sqrt(self.plain[0].variance)[:, None],
            clipped=np.sqrt(self.clipped[0].variance)[:, None],
            distinct=self.runs,
            unit=self.half / np.sqrt(population.n),
            linear=False,
        )

    def release(self, epsilon: float) -> Releases:
        scale, (group,) = self.noisy_groups(epsilon)
        offset = self.in_range(group.mean) - self.middle
        variance = group.mean_square - offset**2

        def root(variance: Floats) -> Floats:
            return np.sqrt(np.clip(variance, 0, self.half**2))[:, None]

        def intervals() -> tuple[Floats, Floats]:
            slope = offset**2 - np.clip(variance, 0, self.half**2 - offset**2)
            noises = [scale.squares, 2 * offset * scale.total, slope * scale.count]
            # The squared error of the sample's mean, which is all there is for an even 0/1 split.
            second_order = 2 * (self.clipped_columns[0].variance / group.count) ** 2
            sampling = self._variance_of_squares / group.count + 2 * second_order
            width = margin(self.plan.privacy, sampling, [each / group.count for each in noises])
            return root(variance - width), root(variance + width)

        return Releases(root(variance), intervals)
