"""Runs a plan at many values of one input."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from dpplan.plan.base import Key
from dpplan.plan.fields import MAX_N
from dpplan.regression.assessment.curve import Curve, Input, Point
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator, smallest_n
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, silent, step

CURVE_EPSILONS = (0.1, 0.2, 0.5, 1, 1.5, 2, 3, 5, 7, 10, 15, 20, 50, 100)
CURVE_SIZES = (1e3, 3e3, 1e4, 3e4, 6e4, 1e5, 2e5, 5e5, 1e6, 3e6, 1e7, 1e8)


def key_of(varies: Input, term: str = "") -> Key:
    return ("effects", term) if varies == "effect" else "n" if varies == "n" else "privacy.epsilon"


def with_value(plan: RegressionPlan, varies: Input, value: float, term: str = "") -> RegressionPlan:
    return plan.what_if({key_of(varies, term): value})


def by_auto_engine(plan: RegressionPlan) -> RegressionPlan:
    """For work across many sizes, most of which are beyond the rows engine."""
    return plan.with_changes({"simulation.engine": "auto"})


def sizes_for(simulator: Simulator, plan: RegressionPlan) -> list[float]:
    """The standard sizes, as far as the plan's mechanism can go."""
    if (most := simulator.largest_n(plan)) < MAX_N:  # it draws every row, so its time grows with n
        most = min(most, max(10 * simulator.sample_size(plan), 10_000))
    least = smallest_n(simulator.population(plan))
    return [size for size in CURVE_SIZES if least <= size <= most]


def _own_and_standard(
    simulator: Simulator, plan: RegressionPlan, varies: Literal["epsilon", "n"]
) -> tuple[float, Sequence[float]]:
    if varies == "epsilon":
        return plan.privacy.epsilon, CURVE_EPSILONS
    return simulator.sample_size(plan), sizes_for(simulator, plan)


def rough_values(
    simulator: Simulator, plan: RegressionPlan, varies: Literal["epsilon", "n"]
) -> list[float]:
    """Half of those that a curve has by default."""
    own, standard = _own_and_standard(simulator, plan, varies)
    return [own, *standard[1::2]]


def curve(
    simulator: Simulator,
    plan: RegressionPlan,
    varies: Literal["epsilon", "n"],
    progress: Progress = silent,
    values: Iterable[float] | None = None,
) -> Curve:
    """By default over a standard range, with the plan's own value as one of the points."""
    own = simulator.run(plan, step(progress, 0, 20))
    own_value, standard = _own_and_standard(simulator, plan, varies)
    values = [own_value, *standard] if values is None else values
    least = smallest_n(simulator.population(plan)) if varies == "n" else 0
    chosen = np.unique([value for value in values if value >= least]).tolist()
    if not chosen:
        raise InputError(f"A curve over n needs a size of at least {least}.")
    base = by_auto_engine(plan) if varies == "n" else plan
    points = []
    for index, value in enumerate(chosen):
        result = own
        if value != own_value:
            result = simulator.run(
                with_value(base, varies, value), step(progress, index, len(chosen))
            )
        points.append(Point.of(value, result))
    return Curve(plan, varies, own.terms, tuple(points))
