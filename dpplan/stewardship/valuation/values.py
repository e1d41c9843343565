"""Valuations of tables and cells."""

import re
import unicodedata

import numpy as np
import pandas as pd
from scipy.special import softmax

from dpplan.stewardship.columns import Columns
from dpplan.stewardship.valuation.preferences import Preferences
from dpplan.support.errors import InputError
from dpplan.support.types import Floats

TOTAL = "Total"
_TOTAL_SPELLINGS = re.compile(r"(?:grand )?totals?[.:]?", re.IGNORECASE)
MAX_CELLS, MAX_TABLES = 200_000, 500
# The columns of a file of cells that are not characteristics.
CELL_COLUMNS = (
    *("table", "row", "col", "value", "protection", "public", "link"),
    *("valuation", "cells", "sensitivity"),
)
# Below this a table's ε is no use, and the project budget takes no smaller weight.
_LEAST_VALUATION = 1e-12


def means_total(label: str) -> bool:
    return bool(_TOTAL_SPELLINGS.fullmatch(unicodedata.normalize("NFKC", label)))


def is_total(labels: "pd.Series[str]") -> "pd.Series[bool]":
    return labels.isin([*filter(means_total, labels.unique())])


def _cell_labels(columns: Columns) -> pd.DataFrame:
    """The table, row and col of each cell, as far as the file has them."""
    labels = pd.DataFrame({"table": "Table"}, index=columns.frame.index)
    for name in ("table", "row", "col"):
        if name in columns:
            text = columns.labels(name)
            labels[name] = text if name == "table" else text.mask(is_total(text), TOTAL)
    if labels.shape[1] == 3 and (again := labels[labels.duplicated()]).size:
        table, row, col = again.iloc[0]
        raise InputError(
            f'The cell {row} / {col} appears twice in "{table}". Give each cell one row, and tell '
            'tables apart in a column named "table".'
        )
    return labels


def value_cells(
    characteristics: pd.DataFrame, preferences: Preferences, counts: Floats | float = 1.0
) -> Floats:
    """The chance that a user who wants one cell picks this one. A row may stand for several."""
    valuations: Floats = softmax(preferences.utility(characteristics) + np.log(counts)) / counts
    return valuations


def _valuation_errors(x: Floats, values: Floats, covariance: Floats) -> Floats:
    """By the delta method, with ∂vᵢ/∂β = vᵢ·(xᵢ − Σ vⱼxⱼ)."""
    slopes = values[:, None] * (x - values @ x)
    errors: Floats = np.sqrt(((slopes @ covariance) * slopes).sum(axis=1))
    return errors


def value_tables(
    frame: pd.DataFrame, preferences: Preferences
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """One row a table, one row a cell, and the tables' mean characteristics."""
    columns = Columns(frame, "the candidate tables", MAX_CELLS)
    columns.need("table")
    labels = _cell_labels(columns)
    traits = preferences.characteristics(columns, besides=CELL_COLUMNS)
    if traits.empty:
        raise InputError(
            "The candidate tables have no characteristics to value. Add columns of 1 or 0 from "
            f"among: {', '.join(preferences.coefficients)}."
        )
    sizes = pd.DataFrame(1.0, labels.index, ["cells", "sensitivity"])
    for name in filter(columns.__contains__, sizes.columns):
        sizes[name] = columns.numbers(name, blank=1)
        columns.refuse_rows(sizes[name] == 0, name, "0", "It must be above 0.")
    counts, table = sizes["cells"], labels["table"]
    columns.refuse_rows(counts % 1 != 0, "cells", "not a whole number", "Give a count of cells.")

    all_cells = counts.groupby(table, sort=False).sum()
    if len(all_cells) > MAX_TABLES:
        raise InputError(
            f"There are {len(all_cells):,} tables. Value at most {MAX_TABLES} at once."
        )
    means = traits.mul(counts, axis=0).groupby(table, sort=False).sum().div(all_cells, axis=0)
    values = softmax(preferences.utility(means))
    if values.min() < _LEAST_VALUATION:
        raise InputError(
            f'"{means.index[values.argmin()]}" comes out as worth nothing. Check the units of its '
            "characteristics against those of their coefficients."
        )
    # Margins are sums of the noisy cells, so they get no noise of their own.
    is_margin = (labels.drop(columns="table") == TOTAL).any(axis=1)
    inner = counts.mask(is_margin, 0).groupby(table, sort=False).sum()
    tables = pd.DataFrame({"valuation": values}, means.index)
    if preferences.covariance is not None:
        x = means.reindex(columns=preferences.table["term"], fill_value=0).to_numpy(dtype=float)
        tables["valuation_se"] = _valuation_errors(x, values, preferences.covariance)
    tables["cells"] = inner.where(inner > 0, all_cells).astype(int)
    tables["sensitivity"] = sizes["sensitivity"].groupby(table, sort=False).max()
    cells = labels.assign(valuation=value_cells(traits, preferences, counts.to_numpy()))
    return tables.reset_index(), cells, means
