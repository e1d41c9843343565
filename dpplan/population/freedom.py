"""Degrees of freedom, and the small-sample corrections that commands make with them."""

import math
from dataclasses import dataclass

from dpplan.data.formula.absorbing import absorbed_rank, lies_within
from dpplan.data.formula.method import Method
from dpplan.population.rows import Rows


@dataclass(frozen=True)
class Freedom:
    method: Method
    rows: float
    terms: int
    clusters: float  # under robust errors, each row is one
    absorbed: float = 0.0
    absorbed_in_clusters: float = 0.0  # those levels that lie within one

    @classmethod
    def of(cls, rows: Rows, method: Method, terms: int) -> "Freedom":
        absorbed = absorbed_rank(rows.absorbed)
        if rows.clusters is None:
            return cls(method, len(rows), terms, len(rows), absorbed)
        inside = [levels for levels in rows.absorbed if lies_within(levels, rows.clusters)]
        clusters = absorbed_rank([rows.clusters])
        return cls(method, len(rows), terms, clusters, absorbed, absorbed_rank(inside))

    @property
    def of_residuals(self) -> float:
        """What the residual sum of squares is divided by."""
        terms = 0 if self.method.correction == "none" else self.terms
        return max(self.rows - terms - self.absorbed, 1)

    @property
    def of_tests(self) -> float:
        """It is infinite for a command that prints z."""
        if self.method.family != "linear" or self.method.correction == "none":
            return math.inf
        return self.clusters - 1 if self.method.errors == "clustered" else self.of_residuals

    @property
    def correction(self) -> float:
        """The factor on a robust variance. HC2 has its mean effect, and HC3 that squared."""
        method, factor = self.method, self.clusters / max(self.clusters - 1, 1)
        if method.correction in ("none", "units"):
            return 1.0 if method.correction == "none" else factor
        # Levels within a cluster cost it no freedom, but for the one that stands for the intercept.
        free = 0.0 if method.counts_nested_levels else max(self.absorbed_in_clusters - 1, 0)
        factor *= (self.rows - 1) / (self.of_residuals + free)
        return factor**2 if method.correction == "hc3" else factor
