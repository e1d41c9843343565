"""One figure from several rows of a study's table, with its Monte Carlo error."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from dpplan.study.records import CELL, FOCUS, blocks_column

_HIGH_IS_BAD = ("ci_ratio", "bias", "relative_bias", "escaped", "repaired", "failed")


class Estimate(NamedTuple):
    value: float
    error: float


def _error_of_mean(rows: pd.DataFrame, metric: str) -> float:
    """By batch means: the standard deviation of the blocks' own means, over √(their number)."""
    blocks = np.mean(rows[blocks_column(metric)].tolist(), axis=0)
    blocks = blocks[np.isfinite(blocks)]
    return float(blocks.std(ddof=1) / math.sqrt(len(blocks))) if len(blocks) > 1 else math.nan


def pooled(rows: pd.DataFrame, metric: str) -> Estimate:
    """The mean over terms and cells. It is missing if any row's figure is."""
    value = float(rows[metric].to_numpy().mean())
    if len(rows) == 1 or math.isnan(value):
        return Estimate(value, float(rows[f"{metric}_se"].to_numpy().mean()))
    return Estimate(value, _error_of_mean(rows, metric))


def error_with_fewer_runs(rows: pd.DataFrame, metric: str, runs: int) -> float:
    """The error of `pooled` in a study with `runs` a cell, and fresh data for each cell."""
    cells = [own for _, own in rows.groupby(CELL, sort=False)]
    # The mean of k independent cells has the variance Σ seᵢ² / k², which goes as 1 / runs.
    variance = sum(_error_of_mean(own, metric) ** 2 for own in cells) / len(cells) ** 2
    return math.sqrt(variance * int(rows["runs"].iloc[0]) / runs)


def worst(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The one row of a focus term that fares worst. Invalid intervals are worst of all."""
    rows = rows[rows[FOCUS]]
    values = rows[metric].to_numpy()
    badness = np.abs(values) if metric in _HIGH_IS_BAD else -values
    # A true coefficient of 0 has no relative bias, which is no fault.
    missing = -np.inf if metric == "relative_bias" else np.inf
    return rows.iloc[[int(np.where(np.isnan(badness), missing, badness).argmax())]]
