"""The simulated population of Williams, Barrientos, Snoke and Bowen (2024), section 2."""

import itertools
import math
from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from scipy.special import expit, ndtr, ndtri

from dpplan.data.formula.intervals import Span
from dpplan.data.formula.method import Errors, Method
from dpplan.data.formula.variables import INTERCEPT, Variable
from dpplan.plan.base import Section
from dpplan.plan.fields import Flag, between, whole
from dpplan.population.base import Population, PublicLimits, term_index, whitening_of
from dpplan.population.estimator import Estimator
from dpplan.population.marginal import Continuous, Marginal
from dpplan.population.skew_normal import SkewNormal
from dpplan.support.errors import InputError, suggest
from dpplan.support.memo import WORKINGS, Memo
from dpplan.support.types import Floats

CORE_TERMS = (INTERCEPT, "x1", "x2", "x3", "x4", "x5")
DEFAULT_LIMIT_SDS = 4.0  # which clips 6 in 100,000 normal values
MAX_SNR = 1000
MAX_EXTRA_PREDICTORS = 50

# The six groups: the three-level factor as (x3, x4), by x5.
_CELLS = np.array([(*f, d) for f, d in itertools.product([(0, 0), (1, 0), (0, 1)], [0, 1])], float)
_POINTS_PER_CELL = 8192
POOL_ROWS = len(_CELLS) * _POINTS_PER_CELL
_TAIL_STRETCH = 2.2  # the points' SD over the population's, so that its far tails hold many
_REACH = 7.5  # in SDs: beyond it lies under 1e-13 of a normal
_PANELS = [np.polynomial.legendre.leggauss(count) for count in (16, 44, 16)]

_recent_points: Memo[tuple[Floats, Floats]] = Memo(2, pool=WORKINGS)


class Scenario(Section):
    snr: Annotated[float, between(0, MAX_SNR)] = 1.0
    correlation: Annotated[float, between(-0.999, 0.999)] = 0.0
    share_d: Annotated[float, between(0.0001, 0.9999)] = 0.5
    heteroscedasticity: Annotated[float, between(0, 2)] = 0.0
    skew: Annotated[float, between(-100, 100)] = 0.0
    omit_x2: Flag = False
    extra_predictors: Annotated[int, whole(0, MAX_EXTRA_PREDICTORS)] = 0
    nonlinearity: Annotated[float, between(0, 2)] = 0.0
    variance_growth: Annotated[float, between(0, 1)] = 0.0
    endogeneity: Annotated[float, between(-0.95, 0.95)] = 0.0
    instrument: Annotated[float, between(0.001, 0.99)] = 0.5
    cluster_share: Annotated[float, between(0, 0.5)] = 0.0
    clusters: Annotated[int, whole(10, 100_000)] = 50
    estimator: Literal["ols", "2sls"] = "ols"
    errors: Errors = "classical"

    @property
    def fits_2sls(self) -> bool:
        return self.estimator == "2sls"

    @property
    def method(self) -> Method:
        if not self.fits_2sls:
            return Method(errors=self.errors)
        terms = scenario_terms(self)
        return Method(
            errors=self.errors,
            correction="none",
            endogenous=(terms.index("x1"),),
            instruments=(len(terms),),
        )


def scenario_terms(scenario: Scenario) -> tuple[str, ...]:
    core = [term for term in CORE_TERMS if not (scenario.omit_x2 and term == "x2")]
    return (*core, *(f"x{6 + index}" for index in range(scenario.extra_predictors)))


def scenario_width(scenario: Scenario) -> int:
    """The columns of a row: [1, X, y], or [1, X, z, y] for 2SLS."""
    return len(scenario_terms(scenario)) + scenario.fits_2sls + 1


def _error_sd(x1: Floats, heteroscedasticity: float) -> Floats:
    return np.asarray(np.sqrt(1 - heteroscedasticity / 2 + heteroscedasticity * expit(x1)))


def _standard_points(skew: float, heteroscedasticity: float, extras: int) -> tuple[Floats, Floats]:
    """Weighted points (x1, an independent normal, the error, extras) for each cell in turn.

    They are quasi-random, with the tails oversampled, and have exact means and covariances.
    """
    count = POOL_ROWS
    steps = 1.2207440846057596 ** -np.arange(1.0, 4.0)  # the golden ratio's kin in 3 dimensions
    scores = _TAIL_STRETCH * ndtri((0.5 + steps[:, None] * np.arange(1, count + 1)) % 1)
    # Importance weights: the standard normal's density over that of the stretched one.
    weights = np.exp(-(scores**2).sum(axis=0) * (1 - _TAIL_STRETCH**-2) / 2)
    error = SkewNormal(skew).at_normal_score(scores[2]) * _error_sd(scores[0], heteroscedasticity)
    by_cell = weights.reshape(len(_CELLS), -1)
    by_cell /= by_cell.sum(axis=1, keepdims=True)
    rng = np.random.default_rng(0)
    others = np.empty((extras, count))
    for other in others:  # normal quantiles in a random order, so that their tails are right
        order = rng.permutation(count)
        other[order] = ndtri((weights[order].cumsum() - weights[order] / 2) / len(_CELLS))
    points = np.vstack([np.ones(count), scores[:2], error, others])
    for start in range(0, count, _POINTS_PER_CELL):
        cell = slice(start, start + _POINTS_PER_CELL)
        points[:, cell] = whitening_of(points[:, cell], weights[cell]) @ points[:, cell]
    return points[1:], weights


def _normal_nodes(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Quadrature for a standard normal, along a new last axis, that is exact for these kinks."""
    edges = [np.clip(edge, -_REACH, _REACH) for edge in (-_REACH, lower, upper, _REACH)]
    nodes, weights = [], []
    for (start, end), (places, shares) in zip(itertools.pairwise(edges), _PANELS, strict=True):
        half = (end - start)[..., None] / 2
        nodes.append(start[..., None] + half * (1 + places))
        weights.append(half * shares * np.exp(-(nodes[-1] ** 2) / 2) / math.sqrt(2 * math.pi))
    return np.concatenate(nodes, axis=-1), np.concatenate(weights, axis=-1)


def _clipped_normal(lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """E[c], E[c²] and the share left alone, where c is a clipped standard normal."""
    ends = np.array([lower, upper])
    density = np.exp(-(ends**2) / 2) / math.sqrt(2 * math.pi)
    below, above = ndtr(lower), ndtr(-upper)
    inside = 1 - below - above
    mean = lower * below + upper * above + density[0] - density[1]
    square = lower**2 * below + upper**2 * above + inside + lower * density[0] - upper * density[1]
    return mean, square, inside


class ScenarioPopulation(Population):
    pool_is_exact = False

    def __init__(
        self, scenario: Scenario, effects: Mapping[str, float], estimator: type[Estimator]
    ) -> None:
        self._scenario = scenario
        self._errors = SkewNormal(scenario.skew)
        share = scenario.share_d
        terms = scenario_terms(scenario)
        # Var(x1 + x2 + x3 + x4 + x5), where x3 + x4 is 1 for two rows in three.
        signal = 2 + 2 * scenario.correlation + 2 / 9 + share * (1 - share)
        # These cover x2 even when the fitted model omits it.
        self._coefficients = np.zeros(len(CORE_TERMS) + scenario.extra_predictors)
        self._coefficients[: len(CORE_TERMS)] = math.sqrt(scenario.snr / signal)
        self._fitted = [
            i for i in range(len(self._coefficients)) if not (scenario.omit_x2 and i == 2)
        ]
        for term, effect in effects.items():
            self._coefficients[self._fitted[term_index(terms, term, "effects")]] = effect
        self._cell_shares = np.where(_CELLS[:, 2], share, 1 - share) / 3

        shape = scenario.skew, scenario.heteroscedasticity, scenario.extra_predictors
        points, weights = _recent_points.get(shape, lambda: _standard_points(*shape))
        dummies = _CELLS.T.repeat(_POINTS_PER_CELL, axis=1)
        pool = self._rows(points[0], points[1], dummies, points[3:], points[2])
        weights = weights * self._cell_shares.repeat(_POINTS_PER_CELL)
        variables = [
            Variable(name, (column,), numeric=name != "x5")
            for column, name in enumerate((*terms, "y"))
            if name not in (INTERCEPT, "x3", "x4")
        ]
        factor = Variable("x3 and x4", (terms.index("x3"), terms.index("x4")), numeric=False)
        ordered = tuple(sorted([*variables, factor], key=lambda variable: variable.columns))
        super().__init__(terms, ordered, self._coefficients[self._fitted], pool, weights, estimator)

    def _rows(
        self, x1: Floats, other: Floats, dummies: Floats, extras: Floats, error: Floats | float
    ) -> Floats:
        correlation = self._scenario.correlation
        x2 = correlation * x1 + math.sqrt(1 - correlation**2) * other
        rows = np.array([np.ones_like(x1), x1, x2, *dummies, *extras, np.zeros_like(x1)])
        rows[-1] = np.tensordot(self._coefficients[: len(rows) - 1], rows[:-1], axes=1) + error
        return np.delete(rows, 2, axis=0) if self._scenario.omit_x2 else rows

    def draw(
        self, rng: np.random.Generator, runs: int, n: int, limits: PublicLimits | None = None
    ) -> tuple[Floats, Floats]:
        scenario, shape = self._scenario, (runs, n)
        normals = rng.standard_normal((2 + scenario.extra_predictors, *shape))
        level = rng.integers(3, size=shape, dtype=np.int8)
        dummies = np.array([level == 1, level == 2, rng.random(shape) < scenario.share_d])
        error = self._errors.draw(rng, shape)
        if scenario.heteroscedasticity:
            error *= _error_sd(normals[0], scenario.heteroscedasticity)
        rows = self._rows(normals[0], normals[1], dummies, normals[2:], error).swapaxes(0, 1)
        if limits is None:
            return rows, rows
        return rows, rows.clip(limits.lower[:, None], limits.upper[:, None])

    def default_limits(self, sds: float = DEFAULT_LIMIT_SDS) -> dict[str, tuple[float, float]]:
        """For each numeric variable, its mean ± `sds` standard deviations, to one decimal."""
        limits = {}
        for variable in self.variables:
            if variable.numeric:
                values = self.pool[variable.columns[0]]
                mean = float(values @ self.weights)
                reach = sds * math.sqrt((values - mean) ** 2 @ self.weights)
                limits[variable.name] = round(mean - reach, 1), round(mean + reach, 1)
        return limits

    def limits_in_force(self, limits: Mapping[str, Span], n: int) -> dict[str, Span]:
        defaults = self.default_limits()
        for name in limits:
            if name not in defaults and name != "x2":
                raise InputError(
                    f'privacy.limits names "{name}", which is not a numeric variable of the '
                    f"scenario.{suggest(name, defaults)} Use {', '.join(defaults)}."
                )
        return {name: limits.get(name, default) for name, default in defaults.items()}

    def public_limits(self, limits: Mapping[str, Span], n: int) -> PublicLimits:
        lower, upper = np.zeros(self.width), np.ones(self.width)
        lower[0] = 1
        for column, ends in zip(
            self.numeric, self.limits_in_force(limits, n).values(), strict=True
        ):
            lower[column], upper[column] = ends
        return PublicLimits(lower, upper, self.pool.clip(lower[:, None], upper[:, None]))

    def _find_marginal(self, column: int) -> Marginal:
        if column < self.width - 1:
            return Continuous.standard_normal()
        return Continuous.smoothing(self.pool[column], self.weights)

    def _quadrature(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Weighted rows of the core predictors and y's mean, split at x1's and x2's bounds."""
        correlation = self._scenario.correlation
        x1, x1_weights = _normal_nodes(lower[1], upper[1])
        ends = (-3.0, 3.0) if self._scenario.omit_x2 else (lower[2], upper[2])
        other, other_weights = _normal_nodes(
            *((end - correlation * x1) / math.sqrt(1 - correlation**2) for end in ends)
        )
        cell, first, second = np.indices((len(_CELLS), *other.shape)).reshape(3, -1)
        weights = self._cell_shares[cell] * x1_weights[first] * other_weights[first, second]
        no_extras = np.empty((0, len(cell)))
        return self._rows(
            x1[first], other[first, second], _CELLS.T[:, cell], no_extras, 0.0
        ), weights

    def exact_clipping_shift(self, lower: Floats, upper: Floats) -> Floats | None:
        """By quadrature, since at n = 1e9 even the pool's small errors would pass for bias."""
        core = self.width - 1 - self._scenario.extra_predictors
        extra_effects = self.truth[core:]
        if extra_effects @ extra_effects > 0.01:  # too large for the first-order rule below
            return None
        rows, weights = self._quadrature(lower, upper)
        sd = _error_sd(rows[1], self._scenario.heteroscedasticity)
        over, over_square = self._errors.excess((upper[-1] - rows[-1]) / sd, 1)
        under, under_square = self._errors.excess((rows[-1] - lower[-1]) / sd, -1)
        # Given the predictors, the last row is the mean of y: before clipping, and then after.
        clipped = np.vstack(
            [rows[:-1].clip(lower[:core, None], upper[:core, None]), rows[-1] + sd * (under - over)]
        )
        own = [*range(core), self.width - 1]
        shift = np.zeros((self.width, self.width))
        shift[np.ix_(own, own)] = (clipped * weights) @ clipped.T - (rows * weights) @ rows.T
        # Clipping y at u takes 2u·(y − u) + (y − u)² from y², and likewise at the lower limit.
        shift[-1, -1] = weights @ (
            2 * sd * (lower[-1] * under - upper[-1] * over) - sd**2 * (under_square + over_square)
        )
        extra = slice(core, -1)
        mean, square, inside = _clipped_normal(lower[extra], upper[extra])
        means = np.insert(clipped @ weights, core, mean)
        shift[extra] = np.outer(mean, means)
        y_inside = self.weights @ ((self.pool[-1] > lower[-1]) & (self.pool[-1] < upper[-1]))
        shift[extra, -1] += extra_effects * (inside * y_inside - 1)  # Stein's lemma
        shift[:, extra] = shift[extra].T
        shift[extra, extra] += np.diag(square - mean**2 - 1)
        return np.asarray(self.whitening @ shift @ self.whitening.T)
