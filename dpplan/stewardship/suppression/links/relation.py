"""A link between tables, and the evidence that it is more than chance."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpplan.stewardship.suppression.equations import Equations
from dpplan.support.types import Floats

_MARGIN_BITS = 3  # chance makes a convincing match in fewer than one file in eight
_BITS_OF_AN_AMOUNT = 10  # a figure with decimals is taken to match by chance once in 1,024


@dataclass(frozen=True, eq=False)
class Relation:
    said: str
    equations: Equations
    tables: tuple[int, ...] = ()  # those that it ties together in full
    is_exact: bool = True
    remainders: Floats | None = None  # what each line lacks, if a reader knows only its sign


class Match(NamedTuple):
    """Figures that agree. `build` gives None if they don't on a closer look."""

    convincing: bool
    build: Callable[[], Relation | None]

    @classmethod
    def of(cls, convincing: bool, relation: Relation) -> "Match":
        return cls(convincing, lambda: relation)


def surprisal(values: Floats) -> Floats:
    """How unlikely each figure is to be matched, in bits. A count v varies by at least √v."""
    # A normal of variance v gives no whole number a chance above about 1/√(2πv).
    of_counts = np.log2(np.maximum(2 * math.pi * values, 1)) / 2
    return np.where(values % 1 > 0, np.maximum(of_counts, _BITS_OF_AN_AMOUNT), of_counts)


def bits_to_convince(comparisons: float) -> float:
    """Bonferroni's correction, in bits."""
    return math.log2(max(comparisons, 1)) + _MARGIN_BITS


def screen(matches: Iterable[Match], most: int) -> tuple[list[Relation], int]:
    """The relations to protect against, and how many matches are put down to chance."""
    kept, doubtful = [], 0
    for match in matches:
        doubtful += not match.convincing
        if match.convincing or doubtful <= most:
            kept.append(match)
    built = (match.build() for match in kept if match.convincing or doubtful <= most)
    return [relation for relation in built if relation], doubtful * (doubtful > most)
