"""The links that the steward declares in a column named "link"."""

import numpy as np
import pandas as pd

from dpplan.stewardship.suppression.equations import Equations
from dpplan.stewardship.suppression.links.relation import Relation
from dpplan.stewardship.suppression.structure.axes import ROUNDING
from dpplan.stewardship.suppression.structure.layout import Layout, in_full
from dpplan.support.errors import InputError


def _sums(label: str, rows: pd.Index, layout: Layout) -> list[Equations]:
    """In each table, the cells with one label sum to the same figure."""
    by_table = pd.Series(rows).groupby(layout.table_of[rows])
    whole, *others = sorted((cells.to_numpy() for _, cells in by_table), key=len)
    if not others or len(whole) > 1:
        raise InputError(
            f'The link "{label}" must be on one cell of one table, and in another table on the '
            "same figure or on the cells that sum to it."
        )
    for cells in others:
        total, figure = layout.values[cells].sum(), layout.values[whole[0]]
        if not np.isclose(total, figure, rtol=ROUNDING, atol=0):
            raise InputError(
                f'The cells with the link "{label}" should come to one figure in each table, but '
                f"give {in_full(figure)} and {in_full(total)}. Correct them, or the link."
            )
    return [Equations.of_lines(np.append(cells, whole)[None]) for cells in others]


def declared_links(layout: Layout) -> list[Relation]:
    columns = layout.sheet.rest
    if columns is None or "link" not in columns:
        return []
    link, sums = columns.labels("link", blanks=True), []
    for label, own in link[link != ""].groupby(link):
        try:
            sums += _sums(str(label), own.index, layout)
        except InputError:
            # R writes NA in place of every empty cell.
            if label != "NA" or (link == "").any():
                raise
    return [Relation("the link column ties cells together", Equations.joined(sums))] * bool(sums)
