"""Figures from the authors' own R code, UrbanInstitute/formal-privacy-comp-appendix."""

from collections.abc import Iterator

import pandas as pd

from dpplan.population.scenario import CORE_TERMS
from dpplan.study.exhibit import Comparison, Exhibit
from dpplan.study.grid import CASE, Grid
from dpplan.study.labels import described
from dpplan.study.plots import Plot
from dpplan.study.records import where

TOLERANCE = 0.04

_LIMITS = {
    "privacy.limits.x1": (-3, 4),
    "privacy.limits.x2": (-3.5, 3.25),
    "privacy.limits.y": (-4, 7),
}
# Each term's bootstrap standard error, then its CI ratio: means of four fits, good to about 1.5%.
_FIGURES = {
    ("laplace", 1): (
        (0.02194, 0.01486, 0.01424, 0.02634, 0.02639, 0.01653),
        (3.515, 4.92, 4.722, 3.459, 3.491, 2.66),
    ),
    ("laplace", 5): (
        (0.00756, 0.00427, 0.0042, 0.00917, 0.00921, 0.00703),
        (1.191, 1.369, 1.338, 1.188, 1.188, 1.112),
    ),
    ("gaussian", 0.5): (
        (0.03151, 0.02139, 0.02053, 0.0373, 0.03749, 0.02342),
        (4.964, 6.774, 6.487, 4.792, 4.826, 3.685),
    ),
    ("gaussian", 5): (
        (0.00727, 0.00403, 0.00398, 0.00888, 0.00885, 0.00685),
        (1.145, 1.265, 1.259, 1.143, 1.142, 1.082),
    ),
}
_NOISES = [{"mechanism": mechanism, "epsilon": epsilon} for mechanism, epsilon in _FIGURES]


def _compare(table: pd.DataFrame) -> Iterator[Comparison]:
    for noise, figures in zip(_NOISES, _FIGURES.values(), strict=True):
        for metric, values in zip(("std_error", "ci_ratio"), figures, strict=True):
            for term, value in zip(CORE_TERMS, values, strict=True):
                setting, rows = described(noise | {"term": term}), where(table, term=term, **noise)
                yield Comparison.within_share(setting, rows, metric, value, TOLERANCE)


AUTHORS_CODE = Exhibit(
    "authors-code",
    "Standard errors from the authors' code",
    "Baseline scenario, SNR 1, n = 100,000, δ = 1e-7, with public limits: x1 from -3 to 4, x2 from "
    "-3.5 to 3.25 and y from -4 to 7.",
    Grid({"bounds": ("public",)}, {described(noise): noise | _LIMITS for noise in _NOISES}),
    (Plot("ci_ratio", CASE, terms=("x1",)),),
    _compare,
    note="These figures are not in the paper. They come from running the authors' published R "
    "code: each is the mean of four fits, good to about 1.5%.",
)
