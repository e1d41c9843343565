"""First estimates of the noise, from a demonstration release and the counts behind it."""

import numpy as np
import pandas as pd

from dpplan.support.types import Floats, Ints


def deciles(population: Floats, states: Ints) -> Ints:
    """1 to 10 within each state. Equal populations stay together, so row order doesn't matter.

    A state with under 20 areas has fewer groups, which keeps about two areas in each.
    """
    by_state = pd.Series(population).groupby(states)
    size, below = by_state.transform("size").to_numpy(), by_state.rank(method="min").to_numpy() - 1
    groups = np.clip(size // 2, 1, 10)
    found: Ints = (below.astype(np.int64) * groups // size) * 10 // groups + 1
    return found


def percent_errors(counts: Floats, reference: Floats) -> Floats:
    """Absolute errors as shares of the reference count, or NaN where that is 0."""
    return np.abs(counts - reference) / np.where(reference > 0, reference, np.nan)


def initial_variances(
    demonstration: Floats, reference: Floats, population: Floats, states: Ints
) -> pd.DataFrame:
    """Each area's decile, and its group's size, mean squared error and MAPE (Esri's measure)."""
    decile = deciles(population, states)
    squares, shares = (demonstration - reference) ** 2, percent_errors(demonstration, reference)
    groups = pd.DataFrame({"s2": squares, "mape": shares}).groupby([states, decile])
    size = groups["s2"].transform("size")
    return groups.transform("mean").assign(decile=decile, group_size=size, d=size - 1)


def floored(s2: Floats, degrees: Floats) -> Floats:
    """An s² of 0 makes the posterior improper. It becomes that of one count off by one."""
    return np.where(s2 > 0, s2, 1 / (degrees + 1))
