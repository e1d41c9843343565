"""The lines after a model as they were typed, before the model's columns are known."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Piece(NamedTuple):
    """One column's part in a coefficient: a power of it, or with power 0, one of its levels."""

    column: str
    power: int = 0
    level: str | None = None  # None stands for each level


@dataclass(frozen=True)
class Mention:
    """A word that names coefficients. Each is a product of pieces, and the intercept has none."""

    typed: str
    products: tuple[frozenset[Piece], ...]


# The multiple of each coefficient. None stands for the number 1.
LinearSum = Mapping[Mention | None, float]


@dataclass(frozen=True)
class SumQuestion:
    name: str
    total: LinearSum


@dataclass(frozen=True)
class ZeroQuestion:
    """Whether these sums, and all the listed coefficients, are 0."""

    name: str
    sums: tuple[LinearSum, ...] = ()
    listed: tuple[Mention, ...] = ()
    only_equal: bool = False  # the listed ones need only equal each other


@dataclass(frozen=True)
class MarginQuestion:
    name: str
    listed: tuple[Mention, ...]  # none for every predictor


Question = SumQuestion | ZeroQuestion | MarginQuestion
