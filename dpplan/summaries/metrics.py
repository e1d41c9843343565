"""From simulated releases to one row of figures a term."""

import numpy as np
import pandas as pd

from dpplan.privacy.margins import USUAL_POWER, normal_multiplier
from dpplan.summaries.plan import StatisticPlan
from dpplan.summaries.population import StatisticPopulation
from dpplan.summaries.releases import Releases, StatisticSamples
from dpplan.support.types import Bools, Floats

COVERAGE_ALLOWANCE = 0.05  # the loss that makes intervals invalid, as for a regression
_ROUNDING = 1e-11


def _mean(values: Floats | Bools, used: Bools) -> Floats:
    count = used.sum(axis=0)
    return np.asarray(np.where(used, values, 0).sum(axis=0) / np.where(count, count, np.nan))


def _sd(values: Floats, used: Bools) -> Floats:
    return np.sqrt(_mean((values - _mean(values, used)) ** 2, used))


def _quantile(values: Floats, share: float) -> Floats:
    """A run with no answer counts as the largest value."""
    rank = min(int(np.ceil(share * len(values))), len(values)) - 1
    return np.asarray(np.partition(np.where(np.isnan(values), np.inf, values), rank, axis=0)[rank])


def accuracy(samples: StatisticSamples, releases: Releases, confidence: float) -> Floats:
    """The distance from the non-private answer that this share of releases stay within."""
    return _quantile(abs(releases.private - samples.plain), confidence)


class Yardstick:
    """What a statistic's errors are measured against, at any ε."""

    def __init__(
        self, plan: StatisticPlan, samples: StatisticSamples, population: StatisticPopulation
    ) -> None:
        self.unit = samples.unit
        self.sampling_sd = _sd(samples.plain, np.isfinite(samples.plain))
        self.sampling_margin = normal_multiplier(plan.privacy.confidence) * self.sampling_sd
        # A mean that is 0 on paper is a sum of rounding errors.
        self.truth = np.where(abs(samples.truth) < 1e-9 * self.sampling_sd, 0.0, samples.truth)
        # A histogram's bins all get the same noise, so each is measured against the average bin.
        self.size = float(abs(self.truth).mean())
        is_estimated = (
            plan.statistic.type in ("mean", "difference") and plan.statistic.effect is None
        )
        file_margin = normal_multiplier(0.95) * population.file_se if is_estimated else 0.0
        self.is_known = not (file_margin and self.size <= file_margin)  # the file tells it from 0
        self.can_judge = not population.too_few_rows
        self.near_zero = plan.statistic.type != "histogram" and not (
            self.is_known and self.size > self.sampling_margin[0]
        )
        self.allowed = plan.tolerances.relative_error * self.size
        if plan.tolerances.error is not None:
            self.allowed = plan.tolerances.error
        elif self.near_zero:
            self.allowed = float(np.fmax(self.sampling_margin[0], samples.unit))


def summarise(
    plan: StatisticPlan,
    samples: StatisticSamples,
    yardstick: Yardstick,
    releases: Releases,
    intervals: tuple[Floats, Floats],
) -> pd.DataFrame:
    confidence, truth = plan.privacy.confidence, yardstick.truth
    private, plain, (low, high) = releases.private, samples.plain, intervals
    errors, noise = private - plain, private - samples.clipped
    used, sampled = np.isfinite(errors), np.isfinite(plain)
    answered = np.maximum(used.sum(axis=0), 1)

    def share_se(share: Floats) -> Floats:
        return np.asarray(np.sqrt(share * (1 - share) / np.minimum(answered, samples.distinct)))

    clipping_bias = samples.clipped_truth - samples.truth
    clipping_bias[abs(clipping_bias) < _ROUNDING * np.fmax(abs(truth), yardstick.sampling_sd)] = 0
    noise_sd = _sd(noise, used)
    noise_bias = np.zeros_like(truth) if samples.linear else _mean(noise, used)
    reached = accuracy(samples, releases, confidence)
    slack = _ROUNDING * abs(truth)
    coverage = _mean((low - slack <= truth) & (truth <= high + slack), used)
    plain_coverage = _mean(abs(plain - truth) <= yardstick.sampling_margin + slack, sampled)
    power = ((low > 0) | (high < 0)).mean(axis=0)  # a run with no answer finds nothing
    plain_power = (abs(plain) > yardstick.sampling_margin).mean(axis=0)
    if not yardstick.is_known:
        power = plain_power = np.full_like(power, np.nan)
    detectable = np.maximum(
        _quantile(truth - low, USUAL_POWER), _quantile(high - truth, USUAL_POWER)
    )
    meets_error = (abs(errors) <= yardstick.allowed).mean(axis=0)
    # Monte Carlo error must not make sound intervals look invalid.
    floor = np.minimum(confidence, plain_coverage) - COVERAGE_ALLOWANCE
    valid = coverage + 2 * share_se(coverage) >= floor
    reached_or_none = np.where(np.isfinite(reached), reached, np.nan)
    return pd.DataFrame(
        {
            "term": samples.terms,
            "truth": truth,
            "total_epsilon": plan.privacy.epsilon,
            "bias": clipping_bias + noise_bias,
            "noise_sd": noise_sd,
            "rmse": np.sqrt(_mean(errors**2, used)),
            "coverage": coverage,
            "clipping_bias": clipping_bias,
            "sampling_sd": yardstick.sampling_sd,
            "total_rmse": np.sqrt(_mean((private - truth) ** 2, used)),
            "accuracy": reached_or_none,
            "relative_error": reached_or_none / (yardstick.size or np.nan),
            "allowed_error": yardstick.allowed,
            "meets_error": meets_error,
            "margin": _mean((high - low) / 2, used),
            "power": power,
            "plain_power": plain_power,
            "below_zero": _mean(private < 0, used),
            "failed": 1 - used.mean(axis=0),
            "valid": valid,
            "passes": yardstick.can_judge & valid & (reached <= yardstick.allowed),
            "bias_se": 0.0 if samples.linear else noise_sd / np.sqrt(answered),
            "coverage_se": share_se(coverage),
            "power_se": share_se(power),
            "meets_error_se": share_se(meets_error),
            "runs": len(private),
            "detectable_effect": np.where(valid & np.isfinite(detectable), detectable, np.nan),
        }
    )
