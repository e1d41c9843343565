"""Figures that are worked out from counts, and so would give hidden ones away.

A total that adds up shows that its labels are separate parts. These checks are for the rest.
"""

import re
from collections.abc import Iterable, Mapping

from dpplan.stewardship.columns import plain_name
from dpplan.support.errors import InputError
from dpplan.support.types import Floats

GIVES_AWAY = "They would give hidden cells away. Remove them, and give the counts alone."
_DERIVED = re.compile(
    r"%|\b(?:per ?cent(?:age)?s?|pct|shares?|rates?|ratios?|proportions?|mean|average|avg|median"
    r"|cum(?:ulative)?|incidence|prevalence|per (?:capita|head|10*))\b"
)
_SIZE = re.compile(r"\bn ?= ?\d", re.IGNORECASE)
# Whole figures are counts, and not amounts that happen to be round, if there are this many of
# them, in at least this share of the labels.
_FEWEST_COUNTS, _SHARE_OF_LABELS = 4, 0.25


def refuse_by_name(labels: Iterable[str], otherwise: str) -> None:
    for label in labels:
        if _DERIVED.search(plain_name(label).replace("_", " ")):
            raise InputError(
                f'"{label}" seems to hold averages, running totals, percentages or rates. '
                f"{GIVES_AWAY} If it is a category like the others, {otherwise}."
            )


def refuse_sizes_in(labels: Iterable[str]) -> None:
    for label in filter(_SIZE.search, labels):
        raise InputError(
            f'The label "{label}" states a count, which would be published even if its cell were '
            "hidden. Take the count out of the label."
        )


def _refuse_fractions_among_counts(slices: Mapping[str, Floats]) -> None:
    counts = [label for label, own in slices.items() if own.any() and not (own % 1).any()]
    many = sum(int((slices[label] > 0).sum()) for label in counts) >= _FEWEST_COUNTS
    if many and len(counts) >= _SHARE_OF_LABELS * len(slices):
        for label in (label for label, own in slices.items() if (own % 1).any()):
            raise InputError(
                f'"{label}" has fractions and "{counts[0]}" has counts, so it may hold averages, '
                f"percentages or rates. {GIVES_AWAY} If they are amounts of one kind, give their "
                "Total."
            )


def refuse_derived(dimensions: Mapping[str, Mapping[str, Floats]]) -> None:
    """For the dimensions that no total vouches for, with each label's figures."""
    for dimension, slices in dimensions.items():
        refuse_by_name(slices, "rename it, or give their Total")
        if plain_name(dimension) in ("rank", "ranking") and all(map(str.isdigit, slices)):
            raise InputError(f'"{dimension}" would bracket each hidden figure. Remove the column.')
    # Statistics come after places or groups, so this order names the likelier cause.
    for slices in reversed([*dimensions.values()]):
        _refuse_fractions_among_counts(slices)
