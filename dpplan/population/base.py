"""What the engines need from a population.

Rows are held as columns: an array of them has the shape (..., width, rows), in the order
[1, X, Z, y], where Z holds any further instruments. Sums of products are kept in *whitened*
coordinates, where the population's are the identity, so that a year and its square, or n = 1e9,
cost no precision.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dpplan.data.formula.intervals import Span
from dpplan.data.formula.variables import INTERCEPT, Variable
from dpplan.population.cluster_effects import ClusterEffects
from dpplan.population.covariance import classical_covariance
from dpplan.population.estimands import Estimands
from dpplan.population.estimator import Estimator
from dpplan.population.file_facts import FileFacts
from dpplan.population.freedom import Freedom
from dpplan.population.marginal import Marginal
from dpplan.population.rows import Members, Rows, summed_by
from dpplan.population.structure import Feature, Structure
from dpplan.population.whitening import BLOCK_ROWS, whitening_for
from dpplan.support.errors import InputError, suggest
from dpplan.support.types import Bools, Floats, Ints

_TAIL_SHARE = 0.003  # three times what dp-range aims to clip, since its bounds scatter
_OF_OLS = Structure()


@dataclass(frozen=True)
class PublicLimits:
    lower: Floats
    upper: Floats
    pool: Floats  # the population's pool after clipping
    of_sources: Mapping[str, Span] = field(default_factory=dict)  # of a table, before transforms
    largest_weight: float = 1.0
    real_rows: Rows | None = None  # those behind the pool, unless they are the pool

    @property
    def rows(self) -> Rows:
        return Rows(self.pool) if self.real_rows is None else self.real_rows


def term_index(terms: tuple[str, ...], name: str, key: str) -> int:
    if name not in terms:
        shown = ", ".join(terms[:12]) + (", ..." if len(terms) > 12 else "")
        raise InputError(
            f'{key} names "{name}", which is not a term of the model.{suggest(name, terms)} '
            f"The terms are {shown}."
        )
    return terms.index(name)


class Population(ABC):
    """A weighted pool of working rows that stands for the population, and a way to draw rows."""

    # True where the pool is the population itself, and not a stand-in for a continuous one.
    pool_is_exact: bool

    def __init__(
        self,
        terms: tuple[str, ...],
        variables: tuple[Variable, ...],
        truth: Floats,
        pool: Floats,
        weights: Floats,
        estimator: type[Estimator],
        structure: Structure = _OF_OLS,
    ) -> None:
        """`weights` are the rows' shares of the population, and not those that a model states."""
        self.variables = variables
        self.pool = pool
        self.rows = Rows(pool)  # the real ones behind the pool
        self.weights = weights
        self.structure = structure
        self.whitening = whitening_for(pool, weights, structure.method)
        self.estimator = estimator(pool, weights, self.whitening, structure.method)
        self.estimands = Estimands(terms)
        self.true_coefficients = truth
        self.width = len(pool)
        self.numeric = [variable.columns[0] for variable in variables if variable.numeric]
        names = {0: INTERCEPT} | {each.columns[0]: each.name for each in variables}
        names |= dict(enumerate(terms, structure.method.first))
        self.column_names = tuple(names.get(column, "") for column in range(self.width))
        self.cluster_effects: ClusterEffects | None = None
        if structure.cluster_shares is not None and structure.cluster_variance is not None:
            shares, variance = structure.cluster_shares, structure.cluster_variance
            self.cluster_effects = ClusterEffects.of_share(self.estimator, shares, variance)
        self.file = FileFacts()
        self.file_se = np.full(len(terms), np.nan)  # as the fit on the file prints them
        self.file_freedom = np.inf
        self._marginals: dict[int, Marginal] = {}

    @property
    def terms(self) -> tuple[str, ...]:
        """The coefficients, and then any derived terms."""
        return self.estimands.terms

    @cached_property
    def truth(self) -> Floats:
        return self.terms_at(self.true_coefficients)

    @property
    def coefficients_by_name(self) -> dict[str, float]:
        """The true ones, without the derived terms."""
        names = self.terms[: self.estimands.coefficients]
        return dict(zip(names, self.true_coefficients.tolist(), strict=True))

    @property
    def features(self) -> list[Feature]:
        has_follow_ups = self.estimands.count > self.estimands.coefficients
        return [*self.structure.features, *[Feature.FOLLOW_UPS] * has_follow_ups]

    def terms_at(self, coefficients: Floats) -> Floats:
        return np.asarray(self.estimands.at(coefficients[None]).values[0, : len(self.terms)])

    def carry(self, changes: Floats) -> Floats:
        """From changes in the coefficients, as (coefficients, anything), to each estimand's."""
        return np.asarray(
            self.estimands.at(self.estimator.coefficients[None]).carry(changes[None])[0]
        )

    def facts_at(self, n: int) -> FileFacts:
        """What must be said beside a verdict on n records."""
        return self.file

    def freedom(self, n: int) -> Freedom:
        return self.structure.freedom(n, self.estimands.coefficients)

    def errors_of(self, covariance: Floats) -> Floats:
        """Each term's standard error, given the coefficients' covariance."""
        variances = np.diag(self.carry(self.carry(covariance).T))
        return np.asarray(np.sqrt(variances[: len(self.terms)]))

    def standard_errors(self, n: int) -> Floats:
        """Those that the command prints in a typical sample of n."""
        freedom, errors = self.freedom(n), self.structure.method.errors
        if errors == "classical":
            return self.errors_of(classical_covariance(self.estimator, freedom))
        covariance = self.spread_of_pulls(errors == "clustered", self.pool) / freedom.rows
        if errors == "clustered" and (effects := self.cluster_effects):
            covariance += effects.covariance * (effects.shares @ effects.shares)
        return self.errors_of(covariance)

    def spread_of_pulls(self, by_group: bool, pool: Floats) -> Floats:
        """The coefficients' robust covariance, times n."""
        pulls = self.estimator.pulls(pool) * np.sqrt(self.weights)
        pulls = summed_by(self.rows.groups if by_group else None, pulls)
        return np.asarray(pulls @ pulls.T)

    @cached_property
    def residual_sizes(self) -> Marginal | None:
        """In SDs, for a model that has a prediction interval: least squares on rows as they are."""
        if not self.structure.takes_rows_as_they_are or self.structure.method.instruments:
            return None
        sizes = np.abs(self.whitening[-1] @ self.pool)
        order = np.argsort(sizes)
        return Marginal(sizes[order], self.weights[order])

    @cached_property
    def group_members(self) -> Members | None:
        return None if self.rows.groups is None else Members(self.rows.groups)

    @cached_property
    def group_shares(self) -> Floats:
        """Each group's chance of being drawn. With no groups, each row is one."""
        members = self.group_members
        return (
            self.weights if members is None else np.full(len(members.sizes), 1 / len(members.sizes))
        )

    def rows_of(self, groups: Ints) -> tuple[Ints, Ints | None]:
        """Their rows, and which of them each row came from. With no groups, each row is one."""
        if (members := self.group_members) is None:
            return groups, None
        return members.of(groups)[0], np.arange(len(groups)).repeat(members.sizes[groups])

    def sample(
        self, rng: np.random.Generator, n: int, limits: PublicLimits | None
    ) -> tuple[Rows, Rows]:
        """One run's real rows, and the same rows within the public limits."""
        (rows,), (within,) = self.draw(rng, 1, n, limits)
        return Rows(rows), Rows(within)

    @abstractmethod
    def draw(
        self, rng: np.random.Generator, runs: int, n: int, limits: PublicLimits | None = None
    ) -> tuple[Floats, Floats]:
        """Working rows for each run, and the same rows within the public limits."""

    @abstractmethod
    def limits_in_force(self, limits: Mapping[str, Span], n: int) -> dict[str, Span]:
        """For each variable that takes limits, the stated ones or else its defaults at this n."""

    @abstractmethod
    def public_limits(self, limits: Mapping[str, Span], n: int) -> PublicLimits: ...

    @abstractmethod
    def _find_marginal(self, column: int) -> Marginal: ...

    def exact_clipping_shift(self, lower: Floats, upper: Floats) -> Floats | None:
        """How clipping moves the mean products, where that is known better than the pool knows."""
        return None

    def marginal(self, column: int) -> Marginal:
        if column not in self._marginals:
            self._marginals[column] = self._find_marginal(column)
        return self._marginals[column]

    def unseen(self, n: int) -> tuple[Floats, Floats]:
        """Rows beyond the pool's that n records would hold, and their shares. See unseen.py."""
        return np.empty((self.width, 0)), np.empty(0)

    def unseen_pool(self, n: int) -> tuple[Floats, Floats]:
        """The same, as working rows."""
        return self.unseen(n)

    def unseen_bias(self, n: int, limits: PublicLimits) -> Floats:
        """How clipping the unseen rows shifts each estimand."""
        return np.zeros(self.estimands.count)

    def unseen_values(self, column: int, n: int) -> tuple[Floats, Floats]:
        """The unseen values of a column that lie outside the pool's range, and their shares."""
        rows, shares = self.unseen(n)
        if not len(shares):
            return shares, shares
        least, most = self.marginal(column).values[[0, -1]]
        outside = (rows[column] < least) | (rows[column] > most)
        return rows[column, outside], shares[outside]

    def marginal_with_tails(self, column: int, n: int) -> Marginal:
        """What bounds that are read off n records would see."""
        marginal, (values, shares) = self.marginal(column), self.unseen_values(column, n)
        return marginal.mixed_with(values, shares) if len(values) else marginal

    def pool_sums(self, which: Ints, pool: Floats | None = None) -> Floats:
        """Weighted, whitened sums of products over some of the pool's rows."""
        rows = self.pool if pool is None else pool
        total = np.zeros((self.width, self.width))
        for start in range(0, len(which), BLOCK_ROWS):
            block = which[start : start + BLOCK_ROWS]
            white = self.whitening @ rows[:, block]
            total += (white * self.weights[block]) @ white.T
        return total

    @cached_property
    def mean_products(self) -> Floats:
        return self.pool_sums(np.arange(len(self.weights)))

    @cached_property
    def influence(self) -> Floats:
        """Each pool row's pull on a fit: over n, it is the row's leverage in a sample of n.

        It is the larger of the leverage on the sums of squares and on the coefficients, and its
        mean is at most twice the number of columns.
        """
        squares = self.whitening @ self.pool
        squares *= squares
        leverage = squares.sum(axis=0)
        squares[:-1] *= squares[-1]
        spread = np.maximum(squares[:-1] @ self.weights, 1e-12)
        return np.asarray(np.maximum(leverage, (1 / spread) @ squares[:-1]))

    @cached_property
    def in_a_tail(self) -> Bools:
        """The pool rows that private bounds are likely to clip."""
        flags = np.zeros(len(self.weights), dtype=bool)
        for column in self.numeric:
            low, high = self.marginal(column).quantile(np.array([_TAIL_SHARE, 1 - _TAIL_SHARE]))
            flags |= (self.rows.columns[column] < low) | (self.rows.columns[column] > high)
        return flags

    @cached_property
    def rarest_category(self) -> tuple[str, float]:
        """The name and share of the smallest group that the fit needs; a share of 1 if none."""
        groups, values = [("", 1.0)], self.rows.columns
        for variable in self.variables:
            if not variable.numeric:
                shares = {c: float(values[c] @ self.weights) for c in variable.columns}
                groups += [(self.column_names[column], share) for column, share in shares.items()]
                # With no intercept, every level may have a dummy.
                if (rest := 1 - sum(shares.values())) > 1e-12:
                    groups.append((f"the reference level of {variable.name}", rest))
        return min(groups, key=lambda group: group[1])
