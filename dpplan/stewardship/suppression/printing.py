"""Cells in the shape that the file had, in an order that gives nothing away."""

from functools import cached_property

import numpy as np
import pandas as pd

from dpplan.stewardship.suppression.structure.axes import label_order
from dpplan.stewardship.suppression.structure.layout import UNNAMED, Layout, Table
from dpplan.types import Bools, Ints

# A reader takes this many figures in order of size for a sorted table: totals, and other cells.
_SORTED_TOTALS, _SORTED_CELLS = 3, 4


def _follows_size(layout: Layout, table: Table, index: int, hidden: Bools) -> bool:
    """Whether the labels of an axis are in the order of some figures, one of which is hidden."""
    for parts in table.axes[index].parts.values():
        lines = np.moveaxis(table.cells, index, -1)[..., parts].reshape(-1, len(parts))
        steps = np.diff(layout.values[lines])
        is_sorted = ((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)) & steps.any(axis=1)
        fewest = np.full(len(lines), _SORTED_CELLS)
        fewest[-1] = _SORTED_TOTALS  # totals come last on every axis
        if (is_sorted & (len(parts) >= fewest) & hidden[lines].any(axis=1)).any():
            return True
    return False


class Printer:
    """A list of cells is sorted by label, since in order of size it would bracket each hidden one.

    A cross-tab keeps its printed order, unless that order follows size.
    """

    def __init__(self, layout: Layout, hidden: Bools) -> None:
        self._layout, self._sheet = layout, layout.sheet
        self._dimensions = [*layout.sheet.labels.columns]
        self.by_size = {
            axis.name
            for table in layout.tables
            for index, axis in enumerate(table.axes)
            if self._sheet.is_crosstab and _follows_size(layout, table, index, hidden)
        }
        self._several = layout.sources.nunique() > 1

    def _ranks(self, dimension: str) -> Ints:
        """Each cell's place along a dimension."""
        layout = self._layout
        labels = layout.labels[dimension]
        if self._sheet.is_crosstab and dimension not in self.by_size:
            return np.asarray(pd.factorize(labels)[0])
        axes = [axis for table in layout.tables for axis in table.axes if axis.name == dimension]
        # Each label has one place in all tables: under its parents, and with any total last.
        above: dict[str, str] = {}
        totals = {axis.labels[axis.total] for axis in axes if axis.total is not None}
        for axis in axes:
            for whole, parts in axis.parts.items():
                if whole != axis.total:
                    above |= dict.fromkeys((axis.labels[at] for at in parts), axis.labels[whole])

        def place(label: str) -> list[tuple[bool, list[float], str]]:
            path = [label]
            while path[0] in above and above[path[0]] not in path:
                path.insert(0, above[path[0]])
            return [*((each in totals, *label_order(each)) for each in path), (True, [np.inf], "")]

        order = sorted(labels.unique(), key=place)
        return np.asarray(pd.Index(order).get_indexer(pd.Index(labels)))

    @cached_property
    def _rank_of(self) -> dict[str, Ints]:
        return {name: self._ranks(name) for name in self._dimensions}

    @cached_property
    def _order(self) -> Ints:
        sources = self._layout.sources
        names = [*sources.unique()]
        if not self._sheet.is_crosstab:
            names.sort(key=label_order)
        ranks = [pd.Index(names).get_indexer(pd.Index(sources))]
        ranks += self._rank_of.values()
        printed = self._layout.printed
        return printed[np.lexsort([rank[printed] for rank in reversed(ranks)])]

    def labels(self, *, parents: bool = False) -> pd.DataFrame:
        """For every cell of the layout."""
        columns = {"table": self._layout.sources} if self._several else {}
        for name in self._dimensions:
            columns[name] = self._layout.labels[name]
            if parents and (stated := self._sheet.parents.get(name)) is not None:
                given = stated[stated != ""].groupby(self._sheet.labels[name]).first()
                columns[str(stated.name)] = columns[name].map(given).fillna("").astype("str")
        return pd.DataFrame(columns)

    def _across(self, cells: pd.DataFrame, stub: list[str], name: str) -> pd.DataFrame:
        """With the labels of one dimension as columns. `cells` ends with its text."""
        line = cells.groupby(stub, sort=False).ngroup().to_numpy()
        rank = self._rank_of[name][cells.index]
        first, column = np.unique(rank, return_index=True, return_inverse=True)[1:]
        body = np.full((line.max() + 1, len(first)), "", dtype=object)
        body[line, column] = cells.iloc[:, -1]
        figures = pd.DataFrame(body, columns=cells[name].to_numpy()[first], dtype="str")
        return pd.concat([cells[stub].drop_duplicates().reset_index(drop=True), figures], axis=1)

    def table(self, text: "pd.Series[str]") -> pd.DataFrame:
        cells = self.labels(parents=True).assign(**{self._sheet.heading: text}).iloc[self._order]
        if not self._sheet.is_crosstab:
            return cells.reset_index(drop=True)
        return self._across(cells, [name for name in cells.columns[:-1] if name != "col"], "col")

    def grids(self, text: "pd.Series[str]") -> dict[str, pd.DataFrame]:
        """Two dimensions at a time: a grid for each table, and each label of any further ones."""
        layout, grids = self._layout, {}
        cells = layout.labels.assign(**{self._sheet.heading: text}).iloc[self._order]
        for source, own in cells.groupby(layout.sources, sort=False):
            used = [name for name in self._dimensions if (own[name] != "").any()]
            outer, inner = used[:-2], used[-2:]
            for labels, sheet in own.groupby(outer, sort=False) if outer else [((), own)]:
                if len(inner) == 2:
                    sheet = self._across(sheet, inner[:1], inner[1])
                else:
                    sheet = sheet[[*inner, self._sheet.heading]]
                said = [f"{name}: {label}" for name, label in zip(outer, labels, strict=True)]
                title = ", ".join([str(source)] * (source != UNNAMED or not said) + said)
                grids[title] = pd.DataFrame(
                    sheet.to_numpy()[:, 1:], sheet.iloc[:, 0].tolist(), sheet.columns[1:].tolist()
                )
        return grids
