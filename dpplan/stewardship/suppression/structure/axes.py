"""One dimension of a table: its labels, and which of them sum to which."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from dpplan.stewardship.valuation.values import means_total
from dpplan.support.errors import InputError
from dpplan.support.types import Floats, Ints

_OTHER_TOTALS = "all", "sum", "overall"  # as pandas and R name their margins
DEEPEST = 20  # levels of a hierarchy
ROUNDING = 1e-12  # of a sum: thousands of times a double's rounding error

Parents = dict[str, str]
Texts = NDArray[np.object_]


def named_total(labels: Sequence[str]) -> str | None:
    others = (label for label in labels if label.casefold() in _OTHER_TOTALS)
    return next(chain(filter(means_total, labels), others), None)


def label_order(label: str) -> tuple[list[float], str]:
    """A sort key: by the numbers in a label, then by its text."""
    return [float(digits) for digits in re.findall(r"\d+", label)], label.casefold()


def _agree(first: Floats, second: Floats) -> bool:
    return bool((np.abs(first - second) <= ROUNDING * second).all())


def adds_up(slices: Mapping[str, Floats], total: str) -> bool:
    others = sum(figures for label, figures in slices.items() if label != total)
    return _agree(np.asarray(others), slices[total])


def subtotals(slices: Mapping[str, Floats], *, fewest: int = 1) -> Iterator[Parents]:
    """Labels that are the sum of those just before them; and then of those just after."""
    for labels in ([*slices], [*slices][::-1]):
        parents: Parents = {}
        free: list[str] = []
        for label in labels:
            own, running = slices[label], np.zeros_like(slices[label])
            for count, other in enumerate(reversed(free) if own.any() else (), start=1):
                running += slices[other]
                if count >= fewest and _agree(running, own):
                    parents |= dict.fromkeys(free[-count:], label)
                    del free[-count:]
                    break
                if (running > own).any():
                    break
            free.append(label)
        yield parents


def stated_parents(labels: Iterable[str], parents: Iterable[str]) -> Parents:
    """A parent needs to be given on only one of a label's rows."""
    found: Parents = {}
    for label, parent in dict.fromkeys(zip(labels, parents, strict=True)):
        if parent and found.setdefault(label, parent) != parent:
            raise InputError(
                f'"{label}" has two parents, "{found[label]}" and "{parent}". If these are '
                "different places or groups, give each a label of its own."
            )
    for label in found:
        above = label
        for _ in range(DEEPEST):
            above = found.get(above, "")
        if above:
            raise InputError(
                f'The parents of "{label}" go round in a circle, or more than {DEEPEST} levels up. '
                "A part needs another label than its whole, and the top label has no parent."
            )
    return found


@dataclass(frozen=True, eq=False)
class TableAxis:
    name: str
    labels: list[str]  # each after its parts, and otherwise in the file's order
    parts: dict[int, Ints]  # of each total and subtotal, in that order
    total: int | None

    @classmethod
    def of(
        cls, name: str, present: Sequence[str], parents: Parents, total: str | None
    ) -> "TableAxis":
        below: dict[str | None, dict[str, None]] = defaultdict(dict)
        for label in present:
            while label != total and label in parents:
                below[parents[label]][label], label = None, parents[label]
            if label != total:
                below[total][label] = None

        def upwards(label: str | None) -> Iterator[str]:
            for part in below.get(label, ()):
                yield from upwards(part)
            yield from [] if label is None else [label]

        place = {label: index for index, label in enumerate(upwards(total))}
        parts = {
            index: np.array([place[part] for part in below[label]])
            for label, index in place.items()
            if label in below
        }
        return cls(name, [*place], parts, None if total is None else place[total])

    @cached_property
    def leaves(self) -> Ints:
        return np.setdiff1d(np.arange(len(self.labels)), [*self.parts])

    @property
    def levels(self) -> Ints:
        """0 for a label with no parts, 1 for the top sums, 2 for those under them, and so on."""
        levels = np.ones(len(self.labels), dtype=int)
        for whole, parts in reversed(self.parts.items()):
            levels[parts] = levels[whole] + 1
        levels[self.leaves] = 0
        return levels
