"""The queries behind a private regression: the distinct entries of AᵀA, and their Δ."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from dpplan.data.formula.variables import Variable
from dpplan.privacy.margins import power_sums
from dpplan.support.types import Floats

_WIDEST_WITH_WEIGHTS = 9  # so few that a weight for every query and estimand is quickest


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("...k,...k->...", first, second))


def _scaled(values: Floats) -> tuple[Floats, Floats]:
    """The values over their largest size on the last axis, and that size."""
    size = np.abs(values).max(axis=-1, keepdims=True)
    return values / np.maximum(size, 1e-300), size


def _powers_off_diagonal(left: Floats, right: Floats, variances: Floats) -> Floats:
    """Σ (vᵢⱼ·(lᵢrⱼ + lⱼrᵢ)²)ᵖ over i < j, for p = 1, 2 and 3. `variances` has a diagonal of 0.

    Each term of the binomial expansion is a product of matrices. Swapping i and j pairs them off,
    so only half are needed.
    """
    lefts, rights = (
        list(accumulate([each] * 6, np.multiply, initial=np.ones_like(each)))
        for each in (left, right)
    )
    sums = np.zeros((3, *left.shape[:-1]))
    for p, powered in enumerate(accumulate([variances] * 3, np.multiply), start=1):
        for k in range(p + 1):
            terms = _dot((lefts[k] * rights[2 * p - k]) @ powered, lefts[2 * p - k] * rights[k])
            sums[p - 1] += math.comb(2 * p, k) / (1 + (k == p)) * terms
    return sums


class Queries:
    """Entry (first[k], second[k]) of the upper triangle gets the k-th draw of noise.

    A dummy's diagonal entry is the same count as its intercept entry, and shares that draw.
    Two dummies of one factor are never both 1, so their entry gets none.
    """

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.width = 1 + sum(len(variable.columns) for variable in variables)
        owner = np.zeros(self.width, dtype=np.int64)
        is_dummy = np.zeros(self.width, dtype=bool)
        for number, variable in enumerate(variables, start=1):
            owner[list(variable.columns)] = number
            is_dummy[list(variable.columns)] = not variable.numeric
        first, second = np.triu_indices(self.width)
        asked = ~(is_dummy[first] & (owner[first] == owner[second]))
        self.first, self.second = first[asked], second[asked]
        self.counts = np.flatnonzero((self.first == 0) & is_dummy[self.second])
        self.dummies = self.second[self.counts]
        # A row touches at most one entry for each pair of variables, so each pair is one group.
        self.groups = len(set(zip(owner[self.first], owner[self.second], strict=True)))

    def __len__(self) -> int:
        return len(self.first)

    def sensitivities(self, lower: Floats, upper: Floats) -> Floats:
        """The width of the interval that holds 0 and all that one row can add to each query."""
        lefts, rights = ((lower[..., at], upper[..., at]) for at in (self.first, self.second))
        corners = [left * right for left in lefts for right in rights]
        zeros = np.zeros_like(corners[0])
        least = np.where(self.first == self.second, 0, reduce(np.minimum, corners, zeros))
        return np.asarray(reduce(np.maximum, corners, zeros) - least)

    def as_matrix(self, values: Floats) -> Floats:
        """One value a query, laid out as the symmetric matrix."""
        matrix = np.zeros((*values.shape[:-1], self.width, self.width))
        matrix[..., self.first, self.second] = matrix[..., self.second, self.first] = values
        matrix[..., self.dummies, self.dummies] = values[..., self.counts]
        return matrix

    def weights_in(self, left: Floats, right: Floats) -> Floats:
        """Each query's weight in left·E·right, where E is the matrix of their noises."""
        off_diagonal = right[:, self.first] * (self.first != self.second)
        weights = left[:, :, self.first] * right[:, None, self.second]
        weights += left[:, :, self.second] * off_diagonal[:, None]
        weights[:, :, self.counts] += left[:, :, self.dummies] * right[:, None, self.dummies]
        return np.asarray(weights)

    def power_sums(self, left: Floats, right: Floats, sds: Floats) -> Floats:
        """Of the variances that noises of these SDs give left·E·right.

        That is `margins.power_sums` of (weight·SD)², which a wide model finds without the weights.
        """
        if self.width <= _WIDEST_WITH_WEIGHTS:
            return power_sums(np.square(self.weights_in(left, right) * sds[:, None]))
        matrix, diagonal, dummies = self.as_matrix(sds), np.arange(self.width), self.dummies
        own_sds, right = matrix[:, None, diagonal, diagonal], right[:, None]
        on_diagonal = left * right
        on_diagonal[..., dummies] += left[..., :1] * right[..., dummies]
        on_diagonal[..., dummies] += left[..., dummies] * right[..., :1]
        on_diagonal *= own_sds
        matrix[:, diagonal, diagonal] = matrix[:, 0, dummies] = matrix[:, dummies, 0] = 0
        # Every factor is brought to a size of about 1, so that its sixth power can't overflow.
        units = np.sqrt(np.where(own_sds > 0, own_sds, 1.0))
        matrix /= units * units.swapaxes(1, 2)
        (left, left_size), (right, right_size) = _scaled(left * units), _scaled(right * units)
        size = left_size * right_size
        on_diagonal /= np.maximum(size, 1e-300)
        squares = on_diagonal * on_diagonal
        own = np.array([each.sum(axis=-1) for each in accumulate([squares] * 3, np.multiply)])
        first, second, third = own + _powers_off_diagonal(left, right, matrix * matrix)
        total = np.maximum(first, 1e-100)
        return np.array([first * size[..., 0] ** 2, second / total**2, third / total**3])


class WithinQueries(Queries):
    """The entries for demeaned rows. These have no 1, and their dummies are no longer 0 or 1.

    In units of half its range, a column's variance is at most 1 (Popoviciu), and so is each
    covariance. With `keeps_factors`, a factor's dummies stay in their own units. Their covariances
    with any one column then sum to at most 1 in size, and those with a factor's to at most 2.
    """

    def __init__(self, variables: Sequence[Variable], keeps_factors: bool) -> None:
        super().__init__(variables)
        self.first, self.second = np.add(np.triu_indices(self.width - 1), 1)
        self.counts = self.dummies = np.empty(0, dtype=np.int64)
        factors = [each.columns for each in variables if keeps_factors and len(each.columns) > 1]
        self.in_a_factor = np.isin(np.arange(self.width), [c for each in factors for c in each])
        parts = self.width - 1 - int(self.in_a_factor.sum()) + len(factors)
        self.groups = (parts * (parts + 1) + len(factors) * (len(factors) + 1)) // 2
