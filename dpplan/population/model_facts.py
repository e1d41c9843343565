"""What must be said of a model wherever a verdict on it shows."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress

from dpplan.display.formatting import listing
from dpplan.population.base import Population


def _alike_in_clusters(population: Population) -> tuple[str, ...]:
    if population.cluster_effects is None or not population.file.is_sample:
        return ()
    spread = population.errors_of(population.cluster_effects.covariance)
    return tuple(compress(population.terms, spread == 0))


@dataclass(frozen=True)
class ModelFacts:
    name: str  # of the fit without privacy, as in "OLS"
    label: str  # in full
    is_plain: bool  # ordinary least squares on independent rows, with classical errors
    coefficients: int  # the terms after them are derived
    is_linear: bool
    has_instruments: bool
    errors: str
    cluster: str
    has_large_clusters: bool
    is_weighted: bool
    has_intercept: bool
    nested: str
    shared: tuple[str, ...]
    group: str
    unit: str
    unit_rows: int
    freedom: float  # of its t tests at n
    file_freedom: float
    rests_on: tuple[tuple[str, ...], ...]  # for each term, the coefficients that decide its sign
    alike_in_clusters: tuple[str, ...]  # terms in which a file's large clusters differ only by luck
    notes: tuple[str, ...]

    @classmethod
    def of(cls, population: Population, n: int) -> "ModelFacts":
        structure, estimands = population.structure, population.estimands
        return cls(
            population.estimator.name,
            population.estimator.label,
            structure.is_plain,
            estimands.coefficients,
            structure.method.family == "linear",
            bool(structure.method.instruments),
            structure.method.errors,
            structure.cluster,
            structure.has_large_clusters,
            structure.is_weighted,
            structure.method.has_intercept,
            structure.nested,
            structure.shared,
            structure.group,
            structure.unit,
            structure.unit_rows,
            min(population.freedom(n).of_tests, 1e15),  # which is z, and which JSON can hold
            min(population.file_freedom, 1e15),
            estimands.rests_on,
            _alike_in_clusters(population),
            structure.notes,
        )

    def behind(self, terms: Iterable[int]) -> list[str]:
        """The coefficients that these terms rest on, each once."""
        return list(dict.fromkeys(name for term in terms for name in self.rests_on[term]))

    @property
    def title(self) -> str:
        """Its name, to start a heading."""
        return self.name[0].upper() + self.name[1:]

    @property
    def full_name(self) -> str:
        return self.label + " (OLS)" * (self.name == "OLS")

    @property
    def description(self) -> str:
        """As in "logit, with weights and robust errors"."""
        absorbed = [*filter(None, [self.nested]), *self.shared]
        parts = {
            "weights": self.is_weighted,
            f"fixed effects for {listing(absorbed)}": absorbed,
            "no intercept": not (self.has_intercept or absorbed),
            "robust errors": self.errors == "robust",
            f"errors clustered by {self.cluster or 'cluster'}": self.errors == "clustered",
        }
        present = [words for words, applies in parts.items() if applies]
        return f"{self.full_name}, with {listing(present, 5)}" if present else self.full_name
