"""The inner cells of a table, or of one of its slices, in a form that can be compared."""

import re
import unicodedata
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from itertools import chain, combinations

import numpy as np

from dpplan.stewardship.suppression.links.relation import surprisal
from dpplan.stewardship.suppression.structure.axes import TableAxis
from dpplan.stewardship.suppression.structure.layout import Layout
from dpplan.support.types import Floats, Ints

AxisLabels = tuple[str, ...]
_WORDS = {"row": "row", "col": "column"}


def comparable(axis: TableAxis) -> AxisLabels:
    """Labels without case, accents or punctuation, unless that would make two of them alike."""
    bare = (unicodedata.normalize("NFKD", label.casefold()) for label in axis.labels)
    unaccented = (re.sub("[\u0300-\u036f]", "", label) for label in bare)
    plain = tuple(" ".join(re.findall(r"[^\W_]+|[<>+]", label)) for label in unaccented)
    return plain if len({*plain}) == len(plain) else tuple(axis.labels)


def _weights(labels: AxisLabels) -> Floats:
    """An arbitrary number from 1 to 2 for each label, the same in every table and every run."""
    shares: Floats = np.array([zlib.crc32(label.encode()) / 2**32 for label in labels])
    return np.sqrt(1 + 3 * shares)


@dataclass(frozen=True, eq=False)
class Subtable:
    table: int
    name: str
    cells: Ints
    values: Floats
    labels: tuple[AxisLabels, ...]
    weights: tuple[Floats, ...]
    total_cell: int | None  # the cell that holds its total
    at: AxisLabels = ()  # a slice's labels in the other dimensions, less any Total
    is_slice: bool = False

    @cached_property
    def total(self) -> float:
        return float(f"{self.values.sum():.15g}")

    @cached_property
    def all_labels(self) -> frozenset[str]:
        return frozenset(chain(*self.labels))

    @cached_property
    def bits(self) -> float:
        return float(surprisal(self.values).sum())

    @cached_property
    def keys(self) -> Floats:
        """A number for each cell that depends on its labels, and not on their order."""
        return np.asarray(reduce(np.multiply.outer, self.weights), dtype=np.float32).astype(float)

    @cached_property
    def signature(self) -> float:
        """Tables that sum, label by label, have signatures that sum. An absent row adds 0."""
        return float((self.keys * self.values).sum())

    def transposed(self, order: tuple[int, ...]) -> "Subtable":
        return replace(
            self,
            cells=self.cells.transpose(order),
            values=self.values.transpose(order),
            labels=tuple(self.labels[axis] for axis in order),
            weights=tuple(self.weights[axis] for axis in order),
        )


def subtables_of(layout: Layout, index: int) -> Iterator[Subtable]:
    """The whole table first, then its slices down to single rows and columns."""
    table = layout.tables[index]
    axes, count = table.axes, len(table.axes)
    spelt = [comparable(axis) for axis in axes]
    inner = [tuple(own[at] for at in axis.leaves) for own, axis in zip(spelt, axes, strict=True)]
    weights = cache(lambda axis: _weights(inner[axis]))
    for size in range(count, 0, -1):
        for free in combinations(range(count), size):
            fixed = [axis for axis in range(count) if axis not in free]
            transposed = table.cells.transpose(*fixed, *free)
            cells = transposed
            for step, axis in enumerate(free, start=len(fixed)):
                cells = cells.take(axes[axis].leaves, step)
            values, total_cell = layout.values[cells], tuple(axes[axis].total for axis in free)
            is_filled = values.reshape(*values.shape[: len(fixed)], -1).any(axis=-1) | (not fixed)
            for place in map(tuple, np.argwhere(is_filled).tolist()):
                where = [*zip(fixed, place, strict=True)]
                said = (
                    f"{_WORDS.get(axes[axis].name, axes[axis].name)} {axes[axis].labels[at]}"
                    for axis, at in where
                )
                yield Subtable(
                    index,
                    f'{", ".join(said)}{" of " * bool(fixed)}"{table.name}"',
                    cells[place],
                    values[place],
                    tuple(inner[axis] for axis in free),
                    tuple(map(weights, free)),
                    None if None in total_cell else int(transposed[(*place, *total_cell)]),
                    tuple(spelt[axis][at] for axis, at in where if at != axes[axis].total),
                    bool(fixed),
                )
