"""What a study keeps of each cell, and the table that those records make."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpplan.regression.assessment.metrics import RunColumns, median_with_error
from dpplan.regression.mechanisms.plugins.loading import PLUGINS_OWN
from dpplan.regression.simulation.result import Result
from dpplan.study.grid import Cell

BLOCKS = 20
# Columns for the study's own use, which stay out of summary.csv.
CELL, PLUGIN, FOCUS, FAILED_RUNS = "_cell", "_plugin", "_focus", "_failed_runs"
MODEL, WORST = "_model", "_worst"  # the fit's name, and whether the verdict names this term
_EPSILON = "_epsilon"  # at which the cell ran


def blocks_column(metric: str) -> str:
    return f"_blocks_{metric}"


def _is_blocks(column: str) -> bool:
    return column.startswith(blocks_column(""))


def _block_figures(result: Result, columns: RunColumns) -> dict[str, np.ndarray]:
    """Figures from each twentieth of the runs, with one row a term.

    Terms of one run, and cells of one seed, err together. The spread over these blocks gives an
    average over them its right Monte Carlo error.
    """
    truth = np.array(result.setting.truth)
    scale = np.where(truth == 0, np.nan, truth)
    bias = columns["estimate"] - columns["ols_estimate"]
    means = {
        "coverage": np.where(columns["failed"], np.nan, columns["covers"]),
        "power": columns["significant"],
        "bias": bias,
        "relative_bias": bias / scale,
        "relative_miss": (columns["estimate"] - truth) / scale,
    }
    figures = {name: _mean(_in_blocks(values)) for name, values in means.items()}
    for name in ("ess", "ci_ratio"):
        figures[name] = median_with_error(_in_blocks(columns[name]))[0]
    return {name: values.reshape(len(truth), BLOCKS) for name, values in figures.items()}


def _in_blocks(values: np.ndarray) -> np.ndarray:
    """One column for each term and block, padded with NaN."""
    runs, terms = values.shape
    padded = np.vstack([values, np.full((-runs % BLOCKS, terms), np.nan)])
    return padded.T.reshape(terms * BLOCKS, -1).T


def _mean(values: np.ndarray) -> np.ndarray:
    count = np.isfinite(values).sum(axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.where(count > 0, count, np.nan))


def record(result: Result) -> bytes:
    """One cell's rows, as JSON columns: those of its terms, and then of its joint tests."""
    verdict, summary, runs = result.verdict, result.summary, result.run_columns()
    rows = range(len(summary))

    def of_terms(values: np.ndarray) -> list[Any]:
        blank = np.full((len(rows) - len(values), *values.shape[1:]), np.nan)
        return list(np.concatenate([values, blank]).tolist())

    std_error, its_error = np.where(result.metrics.valid, median_with_error(runs["se"]), np.nan)
    own_cause = verdict.cause.brief if verdict.cause else "; ".join(verdict.caveats)
    for_all_terms = {
        "n": result.n,
        _EPSILON: result.plan.privacy.epsilon,
        "privacy_unit": result.unit or "row",
        "verdict": str(verdict.outcome),
        # Our causes speak of a mechanism's workings, and a method `fit` keeps those to itself.
        "cause": own_cause if result.metrics.fault is None else result.metrics.fault,
        FAILED_RUNS: int(runs["failed"].any(axis=1).sum()),
        MODEL: result.setting.model.name,
    }
    columns = (
        {str(name): values.tolist() for name, values in summary.items()}
        | {f"ess_share{end}": (summary[f"ess{end}"] / result.n).tolist() for end in ("", "_se")}
        | {"std_error": of_terms(std_error), "std_error_se": of_terms(its_error)}
        | {name: [value for _ in rows] for name, value in for_all_terms.items()}
        | {FOCUS: [row in result.focus for row in rows]}
        | {WORST: (summary["term"] == verdict.term).tolist()}
        | {
            blocks_column(name): of_terms(each)
            for name, each in _block_figures(result, runs).items()
        }
    )
    return json.dumps(columns).encode()


def table_of(cells: Sequence[Cell], records: Mapping[str, bytes]) -> pd.DataFrame:
    """One row a cell and term, with every setting and every figure."""
    rows = []
    for cell in cells:
        columns = json.loads(records[cell.key])
        for name in filter(_is_blocks, columns):
            columns[name] = np.array(columns[name])  # a quarter of the memory that lists take
        ran = cell.at(columns[_EPSILON][0]) if cell.seeks_epsilon else cell
        shared = ran.settings | {CELL: ran, PLUGIN: bool(cell.plugin)}
        for values in zip(*columns.values(), strict=True):
            rows.append(shared | dict(zip(columns, values, strict=True)))
    return pd.DataFrame(rows)


def where(table: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    """The rows whose columns have the wanted value, or one of a tuple of them."""
    keep = np.ones(len(table), dtype=bool)
    for name, value in wanted.items():
        keep &= table[name].isin(value if isinstance(value, tuple) else (value,)).to_numpy()
    return table[keep]


def varying(table: pd.DataFrame) -> list[str]:
    """The settings that differ between the table's cells, besides those that a plug-in lacks."""
    names = dict.fromkeys(name for cell in table[CELL].unique() for name in cell.settings)
    return [
        name
        for name in names
        if table[name][~table[name].isin([PLUGINS_OWN])].nunique(dropna=False) > 1
    ]
