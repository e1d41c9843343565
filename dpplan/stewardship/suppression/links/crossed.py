"""Two tables of the same people, each with wider groups than the other in some dimension.

Narrow ages by wide regions, and wide ages by narrow regions, share the table of wide by wide.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

import numpy as np
from scipy import sparse

from dpplan.stewardship.suppression.equations import Equations
from dpplan.stewardship.suppression.links import alignment
from dpplan.stewardship.suppression.links.subtables import Subtable
from dpplan.stewardship.suppression.solving.clock import Clock
from dpplan.support.types import Ints

_MERGED = 2**40  # the first number of a merged cell, beyond those of any layout


def _margin(table: Subtable, axis: int) -> Subtable:
    values = np.moveaxis(table.values, axis, 0).reshape(table.values.shape[axis], -1).sum(axis=1)
    return replace(table, values=values, labels=(table.labels[axis],))


def _merged(
    table: Subtable, axis: int, into: Ints, labels: tuple[str, ...]
) -> tuple[Subtable, Ints]:
    """With a last, empty group for zeros that go nowhere; and where each of its cells goes."""
    shape = (*table.values.shape[:axis], len(labels) + 1, *table.values.shape[axis + 1 :])
    places = np.arange(np.prod(shape)).reshape(shape)
    goes_to = places.take(into, axis).ravel()
    merged = replace(
        table,
        cells=_MERGED + places,
        values=np.bincount(goes_to, table.values.ravel(), places.size).astype(float).reshape(shape),
        labels=(*table.labels[:axis], (*labels, ""), *table.labels[axis + 1 :]),
    )
    return merged, goes_to


def _in_own_cells(sums: Equations, table: Subtable, goes_to: Ints, size: int) -> Equations:
    is_merged = sums.cell >= _MERGED
    places = sums.line[is_merged], sums.cell[is_merged] - _MERGED
    of_merged = sparse.csc_array((sums.weight[is_merged], places), shape=(sums.lines, size))
    own = of_merged[:, goes_to].tocoo()
    return Equations(
        np.append(sums.line[~is_merged], own.row),
        np.append(sums.cell[~is_merged], table.cells.ravel()[own.col]),
        np.append(sums.weight[~is_merged], own.data),
    )


def common_tables(
    first: Subtable, second: Subtable, clock: Clock
) -> Iterator[tuple[Subtable, Equations]]:
    """One is merged along an axis to match the other's margin. The other must then make it."""
    for table, other in permutations((first, second), 2):
        for axis, along in np.ndindex(table.values.ndim, other.values.ndim):
            wider, narrower = _margin(other, along), _margin(table, axis)
            if not 1 < np.count_nonzero(wider.values) < np.count_nonzero(narrower.values):
                continue
            is_found = False
            with suppress(alignment.Undecided):
                for into in alignment.groupings(wider, narrower):
                    clock.tick()
                    merged, goes_to = _merged(table, axis, into, other.labels[along])
                    if sums := alignment.by_figures(merged, [other]):
                        is_found = True
                        yield merged, _in_own_cells(sums, table, goes_to, merged.values.size)
            if is_found:
                return
