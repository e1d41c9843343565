"""What several releases cost together, when neighbouring data sets differ by one added row.

Pure ε adds. Gaussian releases compose exactly: together they are one Gaussian release whose
(Δ/σ)² is the sum of theirs (Dong, Roth and Su 2022, Corollary 3.3).
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from dpplan.privacy.gaussian import gaussian_epsilon, gaussian_sigma

# Shares that sum to the total on paper may exceed it by a rounding error.
_ROUNDING = 1e-9


@dataclass(frozen=True, order=True)
class Cost:
    pure: float = 0.0  # the ε of Laplace noise, the exponential mechanism and private bounds
    precision: float = 0.0  # (Δ/σ)² of Gaussian noise

    @classmethod
    def gaussian(cls, epsilon: float, delta: float) -> "Cost":
        """A Gaussian release that is (ε, δ)-DP on its own."""
        return cls(precision=gaussian_sigma(epsilon, delta) ** -2 if epsilon else 0.0)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.pure + other.pure, self.precision + other.precision)

    def epsilon(self, delta: float) -> float:
        return self.pure + gaussian_epsilon(self.precision, delta)


@dataclass(frozen=True)
class Charge:
    """A cost to everyone, or to one subgroup. Nobody is in two subgroups of one partition."""

    cost: Cost
    partition: str = ""
    subgroup: str = ""


def _undominated(costs: Iterable[Cost]) -> list[Cost]:
    kept: list[Cost] = []
    for cost in sorted(costs, reverse=True):
        if not kept or cost.precision > kept[-1].precision:
            kept.append(cost)
    return kept


def _exposures(charges: Iterable[Charge]) -> list[Cost]:
    """The costs that the most exposed person may bear, being in one subgroup of each partition."""
    partitions: dict[str, dict[str, Cost]] = defaultdict(lambda: defaultdict(Cost))
    for charge in charges:
        subgroup = charge.subgroup if charge.partition else ""
        partitions[charge.partition][subgroup] += charge.cost
    exposures = [Cost()]
    for subgroups in partitions.values():
        exposures = _undominated(a + b for a in exposures for b in subgroups.values())
    return exposures


def unit_in_words(column: str) -> str:
    """What a guarantee protects. Nothing in a table says that a column's values are people."""
    return f'all the rows with one value of "{column}" (one person, if it identifies people)'


def total_epsilon(charges: Iterable[Charge], delta: float) -> float:
    return max(cost.epsilon(delta) for cost in _exposures(charges))


def fits(epsilon: float, limit: float) -> bool:
    return epsilon <= limit * (1 + _ROUNDING)


def remaining(charges: Iterable[Charge], limit: float, delta: float) -> float:
    """The ε of the largest further Laplace release, on everyone, that fits."""
    left = limit - total_epsilon(charges, delta)
    return left if left > limit * _ROUNDING else 0.0


def remaining_gaussian(charges: Iterable[Charge], limit: float, delta: float) -> float:
    """The ε, on its own at `delta`, of the largest further Gaussian release that fits."""
    charges = list(charges)
    if not remaining(charges, limit, delta):
        return 0.0
    room = min(
        Cost.gaussian(limit - cost.pure, delta).precision - cost.precision
        for cost in _exposures(charges)
    )
    return gaussian_epsilon(max(room, 0.0), delta)
