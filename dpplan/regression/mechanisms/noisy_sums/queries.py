"""The queries behind a private regression: the distinct entries of AᵀA, and their Δ."""

from collections.abc import Sequence

import numpy as np

from dpplan.data.formula.variables import Variable
from dpplan.privacy.margins import power_sums
from dpplan.support.types import Floats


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
        corners = [
            left[..., self.first] * right[..., self.second]
            for left in (lower, upper)
            for right in (lower, upper)
        ]
        least = np.where(self.first == self.second, 0, np.minimum(np.minimum.reduce(corners), 0))
        return np.asarray(np.maximum(np.maximum.reduce(corners), 0) - least)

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
        """Of the variances that noises of these SDs give left·E·right."""
        variances = self.weights_in(left, right)
        variances *= sds[:, None]
        variances *= variances
        return power_sums(variances)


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
