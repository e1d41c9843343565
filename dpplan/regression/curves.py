"""A plan's results as one input varies."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dpplan.errors import InputError
from dpplan.plan.base import Key
from dpplan.progress import silent, step
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.result import Result
from dpplan.regression.simulator import Simulator, smallest_n
from dpplan.regression.verdict import Verdict
from dpplan.types import Bools, Floats, Progress

Input = Literal["epsilon", "n", "effect"]

CURVE_EPSILONS = (0.1, 0.2, 0.5, 1, 1.5, 2, 3, 5, 7, 10, 15, 20, 50, 100)
CURVE_SIZES = (1e3, 3e3, 1e4, 3e4, 6e4, 1e5, 2e5, 5e5, 1e6, 3e6, 1e7, 1e8)


@dataclass(frozen=True)
class Point:
    """What a curve keeps of a result: each figure has one value a term."""

    value: float
    n: int
    figures: dict[str, Floats]
    valid: Bools
    verdict: Verdict

    @classmethod
    def of(cls, value: float, result: Result) -> "Point":
        return cls(value, result.n, result.metrics.figures, result.metrics.valid, result.verdict)


@dataclass(frozen=True)
class Curve:
    plan: RegressionPlan
    varies: Input
    terms: tuple[str, ...]
    points: tuple[Point, ...]  # in rising order


def key_of(varies: Input, term: str = "") -> Key:
    return ("effects", term) if varies == "effect" else "n" if varies == "n" else "privacy.epsilon"


def with_value(plan: RegressionPlan, varies: Input, value: float, term: str = "") -> RegressionPlan:
    return plan.with_changes({key_of(varies, term): value})


def by_auto_engine(plan: RegressionPlan) -> RegressionPlan:
    """For work across many sizes, most of which are beyond the rows engine."""
    return plan.with_changes({"simulation.engine": "auto"})


def curve(
    simulator: Simulator,
    plan: RegressionPlan,
    varies: Literal["epsilon", "n"],
    progress: Progress = silent,
    values: Iterable[float] | None = None,
) -> Curve:
    """By default over a standard range, with the plan's own value as one of the points."""
    own = simulator.run(plan, step(progress, 0, 20))
    own_value = plan.privacy.epsilon if varies == "epsilon" else own.n
    if values is None:
        values = [own_value, *(CURVE_EPSILONS if varies == "epsilon" else CURVE_SIZES)]
    least = smallest_n(len(own.terms)) if varies == "n" else 0
    chosen = np.unique([value for value in values if value >= least]).tolist()
    if not chosen:
        raise InputError(f"A curve over n needs a size of at least {least}.")
    base = by_auto_engine(plan) if varies == "n" else plan
    points = []
    for index, value in enumerate(chosen):
        varied = plan if value == own_value else with_value(base, varies, value)
        points.append(Point.of(value, simulator.run(varied, step(progress, index, len(chosen)))))
    return Curve(plan, varies, own.terms, tuple(points))
