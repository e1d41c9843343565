"""Cells in the shape that the file had, in an order that gives nothing away."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import factorial

from dpplan.stewardship.suppression.structure.axes import label_order
from dpplan.stewardship.suppression.structure.layout import UNNAMED, Layout
from dpplan.support.types import Bools, Ints

_SORTED_TOTALS = 3  # a reader takes this many totals in order of size for a sorted table
_BY_CHANCE = 0.1  # and other figures, if chance would put some in order less often than this
_MOST_TRAILING = 2  # rows such as Other and Unknown, which come last whatever their size


def _parents(layout: Layout, dimension: str) -> dict[str, str]:
    return {
        axis.labels[part]: axis.labels[whole]
        for table in layout.tables
        for axis in table.axes
        if axis.name == dimension
        for whole, parts in axis.parts.items()
        for part in parts
    }


def _totals(layout: Layout, dimension: str) -> set[str]:
    axes = (axis for table in layout.tables for axis in table.axes if axis.name == dimension)
    return {axis.labels[axis.total] for axis in axes if axis.total is not None}


def _by_label(layout: Layout, dimension: str) -> Ints:
    """Each cell's place along a dimension: sorted by label, with any sum after its parts."""
    above, totals = _parents(layout, dimension), _totals(layout, dimension)

    def place(label: str) -> list[tuple[bool, list[float], str]]:
        path = [label]
        while (parent := above.get(path[0])) and parent not in (*path, *totals):
            path.insert(0, parent)
        return [*((each in totals, *label_order(each)) for each in path), (True, [np.inf], "")]

    labels = pd.Index(layout.labels[dimension])
    return np.asarray(pd.Index(sorted(labels.unique(), key=place)).get_indexer(labels))


def _follows_size(layout: Layout, dimension: str, hidden: Bools) -> bool:
    """Whether a dimension's labels are in the order of some figures, one of which is hidden."""
    cells = layout.labels[: len(layout.sheet.values)]
    others = cells.columns.drop(dimension)
    siblings = cells[dimension].map(defaultdict(str, _parents(layout, dimension)))
    line = cells.groupby([layout.sources[: len(cells)], siblings, *others], sort=False).ngroup()
    is_total = pd.Series(True, cells.index)
    for name in others:
        if totals := _totals(layout, name):
            is_total &= cells[name].isin(totals)
    from_end = line.groupby(line).cumcount(ascending=False)
    for trailing in range(_MOST_TRAILING + 1):
        kept = line[from_end >= trailing]
        values = pd.Series(layout.sheet.values)[kept.index].groupby(kept)
        steps = values.diff().groupby(kept)
        is_sorted = (steps.min() >= 0) | (steps.max() <= 0)
        distinct = values.nunique()
        # By chance, 2 of the k! orders of k different figures are sorted.
        is_telling = 2 * len(distinct) < _BY_CHANCE * factorial(distinct.clip(upper=20))
        is_telling |= is_total.groupby(kept).all() & (distinct >= _SORTED_TOTALS + (trailing > 0))
        if (is_sorted & is_telling & pd.Series(hidden[: len(cells)]).groupby(kept).any()).any():
            return True
    return False


class Printer:
    """A list of cells is sorted by label, since in order of size it would bracket each hidden one.

    A cross-tab keeps its printed order, unless that order follows size.
    """

    def __init__(self, layout: Layout, hidden: Bools) -> None:
        self._layout, self._sheet = layout, layout.sheet
        self._dimensions = [*layout.sheet.labels.columns]
        self._several = layout.sources.nunique() > 1
        self._rank_of = {name: _by_label(layout, name) for name in self._dimensions}
        self.is_reordered = False
        for name in self._dimensions if self._sheet.is_crosstab else ():
            if _follows_size(layout, name, hidden):
                places = pd.unique(self._rank_of[name][layout.printed])
                self.is_reordered |= bool((np.diff(places) < 0).any())
            else:
                self._rank_of[name] = np.asarray(pd.factorize(layout.labels[name])[0])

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
                columns[str(stated.name)] = columns[name].map(defaultdict(str, given.to_dict()))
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
