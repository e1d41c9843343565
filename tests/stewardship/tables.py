"""Tables for the tests, and a reader of published tables that shares no code with the audit."""

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from dpplan.stewardship.suppression.plan import SuppressionPlan


def cells_of(inner, rows=None, cols=None, **constants):
    """One row a cell, margins included."""
    inner = np.asarray(inner)
    rows = rows or [f"r{index}" for index in range(inner.shape[0])]
    cols = cols or [f"c{index}" for index in range(inner.shape[1])]
    grid = pd.DataFrame(inner, list(rows), list(cols))
    grid["Total"] = grid.sum(axis=1)
    grid.loc["Total"] = grid.sum()
    cells = grid.rename_axis(index="row", columns="col").stack().rename("value")
    return cells.reset_index().assign(**constants)


def joined(*tables):
    return pd.concat(tables, ignore_index=True)


def at(cells, row, col, table=None):
    found = (cells["row"] == row) & (cells["col"] == col)
    return (found if table is None else found & (cells["table"] == table)).to_numpy()


def margin_sums(cells):
    """One row of weights for each margin, which comes to 0 on the true values."""
    row, col = np.asarray(cells["row"]), np.asarray(cells["col"])
    table = np.asarray(cells["table"]) if "table" in cells else np.zeros(len(row))
    return np.array(
        [
            np.where(along == "Total", -1.0, 1.0) * ((table == name) & (fixed == line))
            for fixed, along in ((row, col), (col, row))
            for name, line in dict.fromkeys(zip(table, fixed, strict=True))
        ]
    )


def feasible_interval(published, cell, more_sums=(), least=1):
    """The least and the most that a hidden cell can be, from the publishable table alone."""
    bounds = [(least, None) if text == "x" else (float(text),) * 2 for text in published["value"]]
    sums = np.array([*margin_sums(published), *more_sums])
    low, high = (
        linprog(sign * cell, A_eq=sums, b_eq=np.zeros(len(sums)), bounds=bounds) for sign in (1, -1)
    )
    return low.fun, -high.fun if high.success else np.inf


def suppress(cells, **options):
    return SuppressionPlan(**{"cost": "count", **options}).run(data=cells)
