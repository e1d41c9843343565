"""The noise in a release, learnt from a demonstration release and the counts behind it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_expit

from dpplan.stewardship.variance.counts.noise import (
    AreaNoise,
    NoiseCurve,
    Rounding,
    hat_basis,
    log_between,
)
from dpplan.stewardship.variance.fit import coefficient_table
from dpplan.support.progress import Progress, portion, step
from dpplan.support.types import Floats, Ints

# Normal priors, as standard deviations. They matter only where areas are few.
_LEVEL_SD, _TERM_SD = 2.0, 0.5  # of the log scale: overall, and for one SD of a covariate
_SLOPE_SD, _BEND_SD, _ZERO_SD = 0.4, 0.15, 0.7  # of its curve: a true 0 may be a case apart
_BIAS_SD, _RISE_SD = 1.0, 3.0  # in units of the noise
_BIAS_SLOPE_SD = 0.25  # or a few areas could make a count of 1 look more like 0 than 0 does
# The wide share's logit and the log of the wide ratio less 1: 15% of areas, 2.5 times as wide.
_TAIL_CENTRE, _TAIL_SD = np.array([-1.75, 0.4]), np.array([1.0, 0.7])
_BIAS_PENALTY = 0.5  # the prior's log odds against each further term
_KNOT_GAP = 0.5  # in log(1 + count)
_FEWEST_UNSEEN = 10  # counts in a gap of the published figures; fewer may miss it by chance
_GROUP_ROUNDS = 3  # of fitting the groups' effects and the rest in turn
_MOST_STEPS = 200  # of BFGS


def _knots(reference: Floats, shares: tuple[float, ...]) -> Floats:
    """The least count, and quantiles of the counts above 0 that are far enough apart."""
    knots = [reference.min()]
    if reference.any():
        for count in np.quantile(reference[reference > 0], shares, method="nearest"):
            if np.log1p(count) - np.log1p(knots[-1]) >= _KNOT_GAP:
                knots.append(count)
    return np.array(knots)


def _growth_precision(knots: Floats) -> Floats:
    """Of the heights at the later knots, given that each slope is near the one before."""
    gaps = np.diff(np.log1p(knots))
    rises = np.diff(np.eye(len(knots)), axis=0)[:, 1:]
    order = np.arange(len(gaps))
    # The slopes are a random walk: Cov(sᵢ, sⱼ) = slope SD² + bend SD²·min(i, j).
    slopes = _SLOPE_SD**2 + _BEND_SD**2 * np.minimum.outer(order, order)
    covariance = np.outer(gaps, gaps) * slopes + np.diag((knots[:-1] == 0) * _ZERO_SD**2)
    precision: Floats = rises.T @ np.linalg.solve(covariance, rises)
    return precision


@dataclass(frozen=True)
class _NoiseModel:
    """Its parameters are the log scale's coefficients, the tail's two, and the bias's if any."""

    low: Floats  # the span of each area's error before rounding, in units of a rough noise
    high: Floats
    scale_terms: Floats
    scale_precision: Floats
    bias_terms: Floats  # a constant, a curve in the count, and a line in the population
    biases: int  # how many of those are in use
    offset: Floats

    @cached_property
    def prior(self) -> tuple[Floats, Floats]:
        centre = np.r_[np.zeros(len(self.scale_precision)), _TAIL_CENTRE, np.zeros(self.biases)]
        others = np.r_[_TAIL_SD, np.full(self.biases, _BIAS_SD)]
        return centre, block_diag(self.scale_precision, np.diag(others**-2))

    def split(self, values: Floats) -> list[Floats]:
        """The scale's, the tail's and the bias's. A bias that is left out is 0."""
        count = len(self.scale_precision)
        whole = np.pad(values, (0, self.bias_terms.shape[1] - self.biases))
        return np.split(whole, [count, count + 2])

    def likelihood_and_scores(self, values: Floats) -> tuple[float, Floats]:
        """The log likelihood, and its gradient for each area.

        An area's likelihood is Σ share·(Φ(high) − Φ(low)) over the narrow and the wide normal. Each
        term's slope is φ(low) − φ(high) in its standardised mean, and low·φ(low) − high·φ(high) in
        its log scale.
        """
        of_scale, (logit, log_extra), of_bias = self.split(values)
        scale = np.exp(np.clip(self.scale_terms @ of_scale + self.offset, -20, 20))
        bias, ratios = self.bias_terms @ of_bias, np.array([[1], [1 + np.exp(min(log_extra, 20))]])
        low, high = ((end - bias) / scale / ratios for end in (self.low, self.high))
        shares = log_expit(np.array([[-logit], [logit]]))
        parts = shares + log_between(low, high)
        total = np.logaddexp(*parts)
        at_low, at_high = (
            np.exp(np.minimum(shares - end**2 / 2 - total, 50)) / np.sqrt(2 * np.pi)
            for end in (low, high)
        )
        by_bias = ((at_low - at_high) / ratios).sum(axis=0) / scale
        by_width = np.where(np.isfinite(low), low, 0) * at_low - high * at_high
        scores = np.column_stack(
            [
                self.scale_terms * by_width.sum(axis=0)[:, None],
                np.exp(parts[1] - total) - expit(logit),
                by_width[1] * expit(log_extra),
                self.bias_terms * by_bias[:, None],
            ]
        )
        return float(total.sum()), scores[:, : len(values)]


@dataclass(frozen=True)
class _Mode:
    model: _NoiseModel
    values: Floats
    scores: Floats
    loss: float  # minus the log posterior

    @cached_property
    def covariance(self) -> Floats:
        """The scores' outer product stands in for the likelihood's Hessian."""
        return np.asarray(np.linalg.inv(self.scores.T @ self.scores + self.model.prior[1]), float)

    @property
    def evidence(self) -> float:
        """The log marginal likelihood, by Laplace's method."""
        volume = np.linalg.slogdet(self.covariance @ self.model.prior[1]).logabsdet
        return float(volume / 2 - self.loss)


def _mode(model: _NoiseModel, start: Floats, progress: Progress) -> _Mode:
    centre, precision = model.prior

    def at(values: Floats) -> _Mode:
        likelihood, scores = model.likelihood_and_scores(values)
        penalty = (values - centre) @ precision @ (values - centre) / 2
        return _Mode(model, values, scores, float(penalty - likelihood))

    first = at(np.pad(start, (0, len(centre) - len(start))))
    # In units of rough standard errors, the search takes few steps and one tolerance serves all.
    units, steps = np.linalg.cholesky(first.covariance), iter(range(1, 10**6))

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        progress(1 - 0.9 ** next(steps))
        here = at(first.values + units @ point)
        return here.loss, (precision @ (here.values - centre) - here.scores.sum(axis=0)) @ units

    options = {"gtol": 0.01, "maxiter": _MOST_STEPS}
    found = minimize(loss_and_gradient, 0 * centre, jac=True, method="BFGS", options=options)
    return at(first.values + units @ found.x)


def _group_effects(mode: _Mode, groups: Ints, before: Floats) -> tuple[Floats, Floats]:
    """Each group's own part of the log scale, shrunk towards 0, and its variance."""
    score = mode.scores[:, 0]  # the intercept's, and so the log scale's
    # A group's own squared scores are too erratic a measure of what it can tell.
    information = np.bincount(groups) * max(float(np.mean(score**2)), 1e-6)
    # One scoring step, and then a normal random effect whose variance is by maximum likelihood.
    raw = before + np.clip(np.bincount(groups, score) / information, -1, 1)

    def loss(spread: float) -> float:
        total = spread + 1 / information
        return float((np.log(total) + raw**2 / total).sum())

    spread = minimize_scalar(loss, bounds=(0, 4), method="bounded").x
    variance = spread / (1 + spread * information)
    return raw * information * variance, variance


def _parameters(
    terms: tuple[str, ...], knots: Floats, values: Floats, covariance: Floats
) -> pd.DataFrame:
    """The growth is shown at round counts: the knots are reference counts, which may be secret."""
    counts = np.array([10.0**power for power in range(12) if knots[0] < 10**power <= knots[-1]])
    shown = block_diag(np.eye(len(terms)), hat_basis(np.log1p(counts), np.log1p(knots))[:, 1:])
    names = [*terms, *(f"A count of {count:,.0f}, against the least" for count in counts)]
    return coefficient_table("log variance", names, shown @ values, shown @ covariance @ shown.T)


def _rounding(figures: Floats, reference: Floats, unit: float) -> Rounding:
    rounding = Rounding.of(figures, unit)
    if rounding.step > 1 and not (reference % rounding.step).any():  # so nothing was rounded
        rounding = replace(rounding, step=1.0)
    # A threshold shows as small figures that are never published, though many counts are such.
    gap = figures.min(where=figures > 0, initial=figures.max()) - rounding.step
    unseen = np.count_nonzero((reference >= rounding.step) & (reference <= gap))
    has_threshold = figures.min() == 0 and unseen >= _FEWEST_UNSEEN
    return replace(rounding, withheld=float(gap)) if has_threshold else rounding


def learn_noise(
    demonstration: Floats,
    reference: Floats,
    published: Floats,
    z: Floats,
    terms: tuple[str, ...],
    groups: Ints,
    progress: Progress,
    population: Floats | None = None,
) -> tuple[AreaNoise, pd.DataFrame]:
    """The noise and its parameters. `z` starts with an intercept; `groups` count from 0."""
    unit = np.sqrt(np.mean((demonstration - reference) ** 2) or 1 / len(reference))
    rounding = _rounding(np.r_[demonstration, published], reference, unit)
    low, high = ((end - reference) / unit for end in rounding.span(demonstration))
    growth_knots = _knots(reference, (0, 0.25, 0.5, 0.75, 0.95, 1))
    bias_knots = _knots(reference, (0, 0.4, 0.8, 1))
    growth = hat_basis(np.log1p(reference), np.log1p(growth_knots))
    bias = hat_basis(reference, bias_knots)
    # The first term is the bias at the least count, and each other a rise to the next knot.
    rises = np.r_[1, np.minimum(_BIAS_SLOPE_SD * np.diff(bias_knots) / unit, _RISE_SD)]
    heights = np.tril(np.ones((len(rises),) * 2)) * rises

    design, count = np.column_stack([z, growth[:, 1:]]), z.shape[1]
    standardise = np.diag(1 / np.r_[1, z[:, 1:].std(axis=0), np.ones(len(growth_knots) - 1)])
    standardise[0, 1:] = -(design.mean(axis=0) @ standardise)[1:]
    sds = np.r_[_LEVEL_SD, np.full(count - 1, _TERM_SD)]
    precision = block_diag(np.diag(sds**-2), _growth_precision(growth_knots))
    # Counts that are lost elsewhere tend to land where people live.
    population_term = np.zeros((len(z), 0))
    if population is not None and population.std():
        population_term = (population[:, None] - population.mean()) / population.std()
    bias_terms = np.column_stack([bias @ heights, population_term])
    model = _NoiseModel(low, high, design @ standardise, precision, bias_terms, 0, np.zeros(len(z)))

    # An estimated bias adds its own error to every estimate, so it must earn its place. So must
    # its last rise, which a few large areas would decide.
    modes = [_mode(model, model.prior[0], portion(progress, 0, 0.3))]
    sizes = sorted({1, len(bias_knots) - 1, len(bias_knots), bias_terms.shape[1]} - {0})
    for done, size in enumerate(sizes):
        part = step(portion(progress, 0.3, 0.7), done, len(sizes))
        modes.append(_mode(replace(model, biases=size), modes[-1].values, part))
    mode = max(modes, key=lambda each: each.evidence - _BIAS_PENALTY * each.model.biases)
    effects = np.zeros(groups.max() + 1)
    for done in range(_GROUP_ROUNDS):
        effects, effect_variance = _group_effects(mode, groups, effects)
        part = step(portion(progress, 0.7, 1), done, _GROUP_ROUNDS)
        mode = _mode(replace(mode.model, offset=effects[groups]), mode.values, part)

    of_scale, (logit, log_extra), of_bias = mode.model.split(mode.values)
    of_design = standardise @ of_scale + np.log(unit) * np.eye(len(of_scale))[0]
    covariance = standardise @ mode.covariance[: len(of_scale), : len(of_scale)] @ standardise.T
    # At a typical count, since an area's own reference count must not show in its result.
    typical = np.column_stack([z, np.tile(growth[:, 1:].mean(axis=0), (len(z), 1))])
    noise = AreaNoise(
        rounding,
        z @ of_design[:count] + effects[groups],
        np.sqrt(((typical @ covariance) * typical).sum(axis=1) + effect_variance[groups]),
        float(expit(logit)),
        float(1 + np.exp(log_extra)),
        NoiseCurve(growth_knots, np.r_[0, of_design[count:]], logged=True),
        NoiseCurve(bias_knots, unit * heights @ of_bias[: len(heights)]),
        unit * population_term @ of_bias[len(heights) :],
    )
    # A log variance is twice a log scale.
    return noise, _parameters(terms, growth_knots, 2 * of_design, 4 * covariance)
