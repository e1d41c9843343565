"""The cost of each cell: the information that hiding it would lose."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from dpplan.stewardship.columns import Columns, plain_name
from dpplan.stewardship.suppression.structure import marks
from dpplan.stewardship.suppression.structure.layout import Layout, Origin
from dpplan.stewardship.valuation.preferences import Preferences
from dpplan.stewardship.valuation.values import CELL_COLUMNS, value_cells
from dpplan.support.types import Floats

_FOR_A_TOTAL = 0.001  # of two patterns that hide as many cells, users want the totals kept


@dataclass(frozen=True, eq=False)
class CellCosts:
    cells: Floats
    measure: str  # valuation, count or cells
    preferences: Preferences | None = None


def _descriptions(columns: Columns, preferences: Preferences) -> list[str]:
    """Columns such as a year or a state's name, which are no characteristic, even misspelt."""
    known = [plain_name(name) for name in preferences.coefficients]
    return [
        name
        for name in columns.others(CELL_COLUMNS)
        if not columns.has_flags(name)
        and not (
            columns.has_numbers(name)
            and (
                get_close_matches(plain_name(name), known, cutoff=0.8)
                or columns.frame[name].dtype.kind != "i"
            )
        )
    ]


def read_costs(layout: Layout, cost: str, preferences: Callable[[], Preferences]) -> CellCosts:
    columns, is_printed = layout.sheet.rest, layout.origins != Origin.UNPUBLISHED

    def with_added(listed: Floats) -> Floats:
        """An added total is worth as much as any cell."""
        added = (layout.origins[len(listed) :] == Origin.ADDED) * listed.max()
        return np.append(listed, added)

    if cost == "count":
        return CellCosts(layout.values * is_printed, "count")
    if columns is not None and "valuation" in columns:
        return CellCosts(with_added(columns.numbers("valuation")), "valuation")
    if columns is not None:
        chosen = preferences()
        columns = columns.without(_descriptions(columns, chosen))
        traits = chosen.characteristics(
            columns, besides=(*CELL_COLUMNS, *marks.marking_columns(columns))
        )
        if not traits.empty:
            return CellCosts(with_added(value_cells(traits, chosen)), "valuation", chosen)
    return CellCosts(is_printed * (1 + _FOR_A_TOTAL * layout.is_margin), "cells")
