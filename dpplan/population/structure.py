"""What a model asks of its rows besides their values: weights, units, clusters, fixed effects."""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from dpplan.data.formula.method import Method
from dpplan.population.freedom import Freedom
from dpplan.support.types import Floats


class Feature(StrEnum):
    """What a mechanism must allow for, in the words of "it can't fit a model with ..."."""

    WEIGHTS = "weights"
    ABSORBED = "absorbed effects"
    NO_INTERCEPT = "no intercept"
    ERRORS = "robust or clustered errors"
    UNIT = "a privacy unit of several rows"
    FOLLOW_UPS = "lincom, test or margins"


@dataclass(frozen=True, eq=False)
class Structure:
    """By default, that of ordinary least squares on independent rows."""

    method: Method = field(default_factory=Method)
    is_weighted: bool = False
    repeats_rows: bool = False  # by frequency weights
    unit: str = ""  # the privacy unit's column, unless it is the row
    unit_is_stated: bool = False
    unit_rows: int = 1  # the most that a unit counts for
    group: str = ""  # the column whose rows are drawn together
    group_rows: float = 1.0  # on average
    group_is_unit: bool = True
    nested: str = ""  # an absorbed effect within the groups
    nested_per_group: float = 0.0
    shared: tuple[str, ...] = ()  # absorbed effects that keep their levels as n grows
    shared_shares: tuple[Floats, ...] = ()  # of the rows, at each level
    shared_rank: int = 0  # the degrees of freedom that those take
    cluster: str = ""
    clusters_per_group: float = 1.0
    cluster_shares: Floats | None = None  # of the rows, if clusters keep their number as n grows
    cluster_variance: float | None = None  # their share of the error's, where it is given
    notes: tuple[str, ...] = ()  # on the choices that were made

    @classmethod
    def of_scenario(cls, method: Method, clusters: int, variance: float) -> "Structure":
        if method.errors != "clustered" and not variance:
            return cls(method)
        shares = np.full(clusters, 1 / clusters)
        return cls(method, cluster_shares=shares, cluster_variance=variance)

    @property
    def absorbs(self) -> bool:
        return bool(self.nested or self.shared)

    @property
    def has_large_clusters(self) -> bool:
        """Whether its errors are clustered by groups that keep their number as n grows."""
        return self.method.errors == "clustered" and self.cluster_shares is not None

    @property
    def has_group_errors(self) -> bool:
        """Whether its errors allow for any likeness within a drawn group, or a large cluster."""
        if self.method.errors == "clustered":
            return self.clusters_per_group == 1
        return self.method.errors == "robust" and not self.group

    def with_group_errors(self) -> "Structure":
        """The same model with robust errors, clustered by any groups that are drawn whole."""
        if self.has_group_errors:
            return self
        method = replace(self.method, errors="clustered" if self.group else "robust")
        if method.correction in ("hc2", "hc3"):
            method = replace(method, correction="terms")
        return replace(self, method=method, cluster=self.group, clusters_per_group=1.0)

    @property
    def takes_rows_as_they_are(self) -> bool:
        """Whether sums of the rows' own products are what the fit needs, one row at a time."""
        is_linear = self.method.family == "linear"
        return is_linear and not (self.is_weighted or self.absorbs or self.group)

    @property
    def is_plain(self) -> bool:
        method = self.method
        is_ols = method.errors == "classical" and method.has_intercept and not method.instruments
        return is_ols and self.takes_rows_as_they_are and self.cluster_shares is None

    @property
    def features(self) -> list[Feature]:
        present = {
            Feature.WEIGHTS: self.is_weighted,
            Feature.ABSORBED: self.absorbs,
            Feature.NO_INTERCEPT: not (self.method.has_intercept or self.absorbs),
            Feature.UNIT: self.unit_is_stated,
            Feature.ERRORS: self.method.errors != "classical" or self.cluster_shares is not None,
        }
        return [feature for feature, is_present in present.items() if is_present]

    @property
    def fewest_rows(self) -> int:
        """That give each cluster one group, where their number is fixed."""
        shares = self.cluster_shares
        return 0 if shares is None else math.ceil(len(shares) * self.group_rows)

    def groups_in(self, n: int) -> int:
        """With no groups, each row is one."""
        return max(round(n / self.group_rows), 2)

    def shared_levels_in(self, n: int) -> float:
        """The degrees of freedom that shared levels take. In a small sample some have no row."""
        empty = sum(np.exp(-n * shares).sum() for shares in self.shared_shares)
        return max(self.shared_rank - float(empty), 0.0)

    def freedom(self, n: int, terms: int) -> Freedom:
        """In a typical sample."""
        groups = self.groups_in(n)
        rows, nested = groups * self.group_rows, groups * self.nested_per_group
        absorbed = nested + self.shared_levels_in(n)
        if self.method.errors != "clustered":
            return Freedom(self.method, rows, terms, rows, absorbed)
        clusters = groups * self.clusters_per_group
        if self.cluster_shares is not None:
            clusters = len(self.cluster_shares)
        return Freedom(self.method, rows, terms, clusters, absorbed, nested)
