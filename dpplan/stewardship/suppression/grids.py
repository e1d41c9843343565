"""Tables as the grids in which the first safe pattern looks for its quick moves."""

import numpy as np

from dpplan.stewardship.suppression.links.finding import Links
from dpplan.stewardship.suppression.links.subtables import comparable
from dpplan.stewardship.suppression.solving.hypercubes import CellGrid
from dpplan.stewardship.suppression.structure.axes import TableAxis
from dpplan.stewardship.suppression.structure.layout import NO_CELL, Layout, PublishedTable
from dpplan.support.types import Ints


def _chains(axis: TableAxis) -> Ints:
    above = np.full(len(axis.labels) + 1, -1)
    for whole, parts in axis.parts.items():
        above[parts] = whole
    steps = [axis.leaves]
    while (higher := above[steps[-1]]).max() >= 0:
        steps.append(higher)
    return np.column_stack(steps)


def _laid_over(part: PublishedTable, whole: PublishedTable) -> Ints:
    """The part's cells where the whole has their labels, or else in their own order."""
    places = []
    for own, axis in zip(part.axes, whole.axes, strict=True):
        at = {label: index for index, label in enumerate(comparable(own))}
        found = np.array([at.get(label, -1) for label in comparable(axis)])
        if len(own.labels) == len(axis.labels) and (found < 0).any():
            found = np.arange(len(own.labels))
        places.append(found)
    padded = np.pad(part.cells, (0, 1), constant_values=NO_CELL)
    return np.asarray(padded[np.ix_(*places)])


def grids_of(layout: Layout, links: Links) -> list[CellGrid]:
    """Tables that sum to another are stacked into one more grid. A wrong guess only wastes time."""
    grids = []
    for members in links.stacks:
        whole, *parts = (layout.tables[index] for index in members)
        if all(len(part.axes) == len(whole.axes) for part in parts):
            cells = np.stack([*(_laid_over(part, whole) for part in parts), whole.cells])
            across = np.column_stack([np.arange(len(parts)), np.full(len(parts), len(parts))])
            grids.append(CellGrid(cells, [across, *map(_chains, whole.axes)]))
    grids += [CellGrid(table.cells, [*map(_chains, table.axes)]) for table in layout.tables]
    return [grid.renumbered(links.variables) for grid in grids]
