"""What the engines need from a population.

Rows are held as columns: an array of them has the shape (..., 1 + terms, rows), in the order
[1, X, y]. Sums of products are kept in *whitened* coordinates, where the population's are the
identity, so that a year and its square, or n = 1e9, cost no precision.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from dpplan.data.formula.intervals import Span
from dpplan.data.formula.variables import Variable
from dpplan.population.estimator import Estimator
from dpplan.population.file_facts import FileFacts
from dpplan.population.marginal import Marginal
from dpplan.support.errors import InputError, suggest
from dpplan.support.types import Bools, Floats, Ints

_BLOCK_ROWS = 50_000  # bounds the copies made of a large table
_TAIL_SHARE = 0.003  # three times what dp-range aims to clip, since its bounds scatter


@dataclass(frozen=True)
class PublicLimits:
    lower: Floats
    upper: Floats
    pool: Floats  # the population's pool after clipping
    of_sources: Mapping[str, Span] = field(default_factory=dict)  # of a table, before transforms


def term_index(terms: tuple[str, ...], name: str, key: str) -> int:
    if name not in terms:
        shown = ", ".join(terms[:12]) + (", ..." if len(terms) > 12 else "")
        raise InputError(
            f'{key} names "{name}", which is not a term of the model.{suggest(name, terms)} '
            f"The terms are {shown}."
        )
    return terms.index(name)


def whitening_of(pool: Floats, weights: Floats) -> Floats:
    """The lower-triangular W that gives W·row the identity as its second moments."""
    triangle = np.empty((0, len(pool)))
    for start in range(0, len(weights), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        stacked = np.vstack([triangle, (pool[:, block] * np.sqrt(weights[block])).T])
        triangle = np.asarray(np.linalg.qr(stacked, mode="r"))
    triangle *= np.sign(np.diag(triangle))[:, None]
    return np.asarray(solve_triangular(triangle.T, np.eye(len(pool)), lower=True))


class Population(ABC):
    """A weighted pool of rows that stands for the population, and a way to draw real rows."""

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
    ) -> None:
        self.terms = terms
        self.variables = variables
        self.truth = truth
        self.pool = pool
        self.weights = weights
        self.whitening = whitening_of(pool, weights)
        self.estimator = estimator(pool, weights, self.whitening)
        self.width = len(pool)
        self.numeric = [variable.columns[0] for variable in variables if variable.numeric]
        self.file = FileFacts()
        self.file_se = np.full(len(terms), np.nan)  # as the fit on the file prints them
        self._marginals: dict[int, Marginal] = {}

    @abstractmethod
    def draw(
        self, rng: np.random.Generator, runs: int, n: int, limits: PublicLimits | None = None
    ) -> tuple[Floats, Floats]:
        """Real rows for each run, and the same rows within the public limits."""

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

    def unseen_bias(self, n: int, limits: PublicLimits) -> Floats:
        """How clipping the unseen rows shifts each coefficient."""
        return np.zeros(len(self.terms))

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
        for start in range(0, len(which), _BLOCK_ROWS):
            block = which[start : start + _BLOCK_ROWS]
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
            flags |= (self.pool[column] < low) | (self.pool[column] > high)
        return flags

    @cached_property
    def rarest_category(self) -> tuple[str, float]:
        """The name and share of the smallest group that the fit needs; a share of 1 if none."""
        groups = [("", 1.0)]
        for variable in self.variables:
            if not variable.numeric:
                shares = {c: float(self.pool[c] @ self.weights) for c in variable.columns}
                names = (*self.terms, variable.name)
                groups += [(names[column], share) for column, share in shares.items()]
                groups.append((f"the reference level of {variable.name}", 1 - sum(shares.values())))
        return min(groups, key=lambda group: group[1])
