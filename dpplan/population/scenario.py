"""The simulated population of Williams, Barrientos, Snoke and Bowen (2024), section 2.

It adds the violations that they leave as future work, each of which is off by default.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from scipy.special import ndtr

from dpplan.data.formula.intervals import Span
from dpplan.data.formula.method import Errors, Method
from dpplan.data.formula.variables import INTERCEPT, Variable
from dpplan.display.formatting import number
from dpplan.plan.base import Section
from dpplan.plan.fields import Flag, between, whole
from dpplan.population.base import Population, PublicLimits, term_index
from dpplan.population.estimator import WEAK_F, WEAK_FIRST_STAGE, Estimator
from dpplan.population.file_facts import FileFacts
from dpplan.population.marginal import Continuous, Marginal
from dpplan.population.normal_quadrature import clipped_normal, normal_nodes
from dpplan.population.shocks import Shocks, ShockShape, standard_square
from dpplan.population.skew_normal import SkewNormal
from dpplan.population.structure import Structure
from dpplan.support.errors import InputError, suggest
from dpplan.support.memo import WORKINGS, Memo
from dpplan.support.types import Floats

CORE_TERMS = (INTERCEPT, "x1", "x2", "x3", "x4", "x5")
INSTRUMENT = "z"
DEFAULT_LIMIT_SDS = 4.0  # which clips 6 in 100,000 normal values
MAX_SNR = 1000
MAX_EXTRA_PREDICTORS = 50
ESTIMATOR_LABELS = {"ols": "OLS", "2sls": "2SLS"}

# The six groups: the three-level factor as (x3, x4), by x5.
_CELLS = np.array([(*f, d) for f, d in itertools.product([(0, 0), (1, 0), (0, 1)], [0, 1])], float)
_POINTS_PER_CELL = 8192
POOL_ROWS = len(_CELLS) * _POINTS_PER_CELL
_NEGLIGIBLE_WEIGHT = 1e-13  # of a node in three dimensions, where most weigh less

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
    def has_first_stage(self) -> bool:
        """Whether the instrument bears on a row: as a column, or through the error."""
        return self.fits_2sls or bool(self.endogeneity)

    @property
    def has_clusters(self) -> bool:
        return bool(self.cluster_share) or self.errors == "clustered"

    @property
    def idle_keys(self) -> set[str]:
        """Those that have no bearing on the result, given the others."""
        bears = {"instrument": self.has_first_stage, "clusters": self.has_clusters}
        return {key for key, matters in bears.items() if not matters}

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


def scenario_columns(scenario: Scenario) -> tuple[str, ...]:
    """The names in a row: [1, X, y], or [1, X, z, y] for 2SLS."""
    return (*scenario_terms(scenario), *[INSTRUMENT] * scenario.fits_2sls, "y")


def scenario_width(scenario: Scenario) -> int:
    return len(scenario_columns(scenario))


class ScenarioPopulation(Population):
    pool_is_exact = False

    def __init__(
        self, scenario: Scenario, effects: Mapping[str, float], estimator: type[Estimator]
    ) -> None:
        self._scenario = scenario
        self._errors = SkewNormal(scenario.skew)
        self.has_long_tails = bool(scenario.nonlinearity or scenario.variance_growth)  # in y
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
        self._last_shift: Memo[Floats] = Memo(1)

        self._shape = shape = ShockShape(
            scenario.skew,
            scenario.heteroscedasticity,
            scenario.variance_growth,
            scenario.extra_predictors,
            has_instrument=scenario.has_first_stage,
            has_square=bool(scenario.nonlinearity),
        )
        points, weights = _recent_points.get(
            shape, lambda: shape.points(len(_CELLS), _POINTS_PER_CELL)
        )
        pool = self._rows(shape.shocks_at(points), _CELLS.T.repeat(_POINTS_PER_CELL, axis=1))
        weights = weights * self._cell_shares.repeat(_POINTS_PER_CELL)
        variables = [
            Variable(name, (column,), numeric=name != "x5")
            for column, name in enumerate(scenario_columns(scenario))
            if name not in (INTERCEPT, "x3", "x4")
        ]
        factor = Variable("x3 and x4", (terms.index("x3"), terms.index("x4")), numeric=False)
        ordered = tuple(sorted([*variables, factor], key=lambda variable: variable.columns))
        structure = Structure.of_scenario(
            scenario.method, scenario.clusters, scenario.cluster_share
        )
        truth = self._coefficients[self._fitted]
        super().__init__(terms, ordered, truth, pool, weights, estimator, structure)

    def facts_at(self, n: int) -> FileFacts:
        scenario = self._scenario
        # An omitted x2 leaves its part of x1 in the first stage's error.
        explained = scenario.instrument**2 * (1 - scenario.omit_x2 * scenario.correlation**2)
        f = 1 + n * explained / (1 - explained)
        if not scenario.fits_2sls or f >= WEAK_F:
            return self.file
        words = (
            f"The first stage is weak: with {n:,} records, F for x1 is about {number(f, 2)}, under "
            f"the usual {WEAK_F}. 2SLS is then biased towards OLS, and its intervals may miss."
        )
        return replace(self.file, shaky={WEAK_FIRST_STAGE: words})

    def _x1_given_x2(self, x1: Floats, own_x2: Floats) -> Floats:
        """The part of x1 that x2 doesn't predict, with variance 1."""
        correlation = self._scenario.correlation
        return math.sqrt(1 - correlation**2) * x1 - correlation * own_x2

    def _first_stage(self, shocks: Shocks) -> tuple[Floats, Floats]:
        """z, and x1's residual v on z and x2. Both are standard normal, and independent of x2."""
        # A rotation of two independent normals, such that x1 given x2 is π·z + √(1 − π²)·v.
        given_x2 = self._x1_given_x2(shocks.x1, shocks.own_x2)
        strength = self._scenario.instrument
        rest = math.sqrt(1 - strength**2)
        return strength * given_x2 + rest * shocks.own_z, rest * given_x2 - strength * shocks.own_z

    @property
    def _exogenous_scale(self) -> float:
        """The error is η·v + √(1 − η²)·e. Were v scaled by x1 as e is, z would be endogenous."""
        return math.sqrt(1 - self._scenario.endogeneity**2)

    def _rows(self, shocks: Shocks, dummies: Floats) -> Floats:
        scenario, x1, error = self._scenario, shocks.x1, shocks.error
        x2 = scenario.correlation * x1 + math.sqrt(1 - scenario.correlation**2) * shocks.own_x2
        predictors = [np.ones_like(x1), x1, x2, *dummies, *shocks.extras]
        instruments = []
        if scenario.has_first_stage:
            z, residual = self._first_stage(shocks)
            error = scenario.endogeneity * residual + self._exogenous_scale * error
            instruments = [z] * scenario.fits_2sls
        rows, count = np.array([*predictors, *instruments, np.zeros_like(x1)]), len(predictors)
        rows[-1] = np.tensordot(self._coefficients[:count], rows[:count], axes=1) + error
        rows[-1] += scenario.nonlinearity * shocks.square
        return np.delete(rows, 2, axis=0) if scenario.omit_x2 else rows

    def draw(
        self, rng: np.random.Generator, runs: int, n: int, limits: PublicLimits | None = None
    ) -> tuple[Floats, Floats]:
        scenario, shape = self._scenario, (runs, n)
        normals = rng.standard_normal((2 + scenario.extra_predictors, *shape))
        level = rng.integers(3, size=shape, dtype=np.int8)
        dummies = np.array([level == 1, level == 2, rng.random(shape) < scenario.share_d])
        error = self._errors.draw(rng, shape)
        if scenario.heteroscedasticity or scenario.variance_growth:
            error *= self._shape.error_sd(normals[0])
        own_z = rng.standard_normal(shape) if scenario.has_first_stage else 0.0
        square = standard_square(normals[0]) if scenario.nonlinearity else 0.0
        shocks = Shocks(normals[0], normals[1], own_z, square, error, normals[2:])
        rows = self._rows(shocks, dummies).swapaxes(0, 1)
        if limits is None:
            return rows, rows
        return rows, rows.clip(limits.lower[:, None], limits.upper[:, None])

    def default_limits(self, sds: float = DEFAULT_LIMIT_SDS) -> dict[str, tuple[float, float]]:
        """For each numeric variable, its mean ± `sds` standard deviations, to one decimal.

        Long tails take y's further, until they clip no more than they would of a normal.
        """
        limits = {}
        for variable in self.variables:
            if variable.numeric:
                values = self.pool[variable.columns[0]]
                mean = float(values @ self.weights)
                reach = sds * math.sqrt((values - mean) ** 2 @ self.weights)
                lower, upper = mean - reach, mean + reach
                if variable.name == "y" and self.has_long_tails:
                    ends = self.marginal(self.width - 1).quantile(ndtr([-sds, sds])).tolist()
                    lower, upper = min(lower, ends[0]), max(upper, ends[1])
                limits[variable.name] = round(lower, 1), round(upper, 1)
        return limits

    def limits_in_force(self, limits: Mapping[str, Span], n: int) -> dict[str, Span]:
        defaults = self.default_limits()
        for name in limits:
            # A study may give one set of limits to models with and without these two.
            if name not in (*defaults, "x2", INSTRUMENT):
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

    def _quadrature(self, lower: Floats, upper: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Blocks of weighted rows, without the extra predictors or the error's exogenous part.

        The nodes are split at the bounds of x1, x2 and z.
        """
        scenario, unbounded = self._scenario, (-3.0, 3.0)

        def own_nodes(ends: tuple[float, float], slope: float, on: Floats) -> tuple[Floats, Floats]:
            """For the normal w in a column slope·on + √(1 − slope²)·w that has these bounds."""
            return normal_nodes(*((end - slope * on) / math.sqrt(1 - slope**2) for end in ends))

        def rows_at(x1: Floats, own_x2: Floats, own_z: Floats | float, dummies: Floats) -> Floats:
            no_extras = np.empty((0, len(x1)))
            return self._rows(
                Shocks(x1, own_x2, own_z, standard_square(x1), 0.0, no_extras), dummies
            )

        x1, x1_weights = normal_nodes(lower[1], upper[1])
        ends = unbounded if scenario.omit_x2 else (lower[2], upper[2])
        own_x2, x2_weights = own_nodes(ends, scenario.correlation, x1)
        if not scenario.has_first_stage:
            cell, first, second = np.indices((len(_CELLS), *own_x2.shape)).reshape(3, -1)
            weights = self._cell_shares[cell] * x1_weights[first] * x2_weights[first, second]
            yield rows_at(x1[first], own_x2[first, second], 0.0, _CELLS.T[:, cell]), weights
            return
        ends = (lower[-2], upper[-2]) if scenario.fits_2sls else unbounded
        given_x2 = self._x1_given_x2(x1[:, None], own_x2)
        own_z, z_weights = own_nodes(ends, scenario.instrument, given_x2)
        weights = x1_weights[:, None, None] * x2_weights[..., None] * z_weights
        kept = np.nonzero(np.abs(weights) > _NEGLIGIBLE_WEIGHT)
        nodes = x1[kept[0]], own_x2[kept[:2]], own_z[kept]
        for dummies, share in zip(_CELLS, self._cell_shares, strict=True):
            repeated = np.broadcast_to(dummies[:, None], (len(dummies), len(kept[0])))
            yield rows_at(*nodes, repeated), share * weights[kept]

    def _clipping_of(
        self, rows: Floats, weights: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats]:
        """A block's part of the shift in the mean products, and of the clipped means."""
        sd = self._exogenous_scale * self._shape.error_sd(rows[1])
        over, over_square = self._errors.excess((upper[-1] - rows[-1]) / sd, 1)
        under, under_square = self._errors.excess((rows[-1] - lower[-1]) / sd, -1)
        # Given the predictors, the last row is the mean of y: before clipping, and then after.
        clipped = np.vstack(
            [rows[:-1].clip(lower[:-1, None], upper[:-1, None]), rows[-1] + sd * (under - over)]
        )
        shift = (clipped * weights) @ clipped.T - (rows * weights) @ rows.T
        # Clipping y at u takes 2u·(y − u) + (y − u)² from y², and likewise at the lower limit.
        shift[-1, -1] = weights @ (
            2 * sd * (lower[-1] * under - upper[-1] * over) - sd**2 * (under_square + over_square)
        )
        return shift, clipped @ weights

    def _clipping_shift(self, lower: Floats, upper: Floats, extra: slice) -> Floats:
        own = np.delete(np.arange(self.width), extra)
        shift, means = np.zeros((self.width, self.width)), np.zeros(self.width)
        for rows, weights in self._quadrature(lower, upper):
            block_shift, block_means = self._clipping_of(rows, weights, lower[own], upper[own])
            shift[np.ix_(own, own)] += block_shift
            means[own] += block_means
        means[extra], square, inside = clipped_normal(lower[extra], upper[extra])
        shift[extra] = np.outer(means[extra], means)
        y_inside = self.weights @ ((self.pool[-1] > lower[-1]) & (self.pool[-1] < upper[-1]))
        shift[extra, -1] += self.truth[extra] * (inside * y_inside - 1)  # Stein's lemma
        shift[:, extra] = shift[extra].T
        shift[extra, extra] += np.diag(square - means[extra] ** 2 - 1)
        return np.asarray(self.whitening @ shift @ self.whitening.T)

    def exact_clipping_shift(self, lower: Floats, upper: Floats) -> Floats | None:
        """By quadrature, since at n = 1e9 even the pool's small errors would pass for bias."""
        extra = slice(len(self.terms) - self._scenario.extra_predictors, len(self.terms))
        if self.truth[extra] @ self.truth[extra] > 0.01:  # too large for Stein's first-order rule
            return None
        return self._last_shift.get(
            (*lower, *upper), lambda: self._clipping_shift(lower, upper, extra)
        )
