"""A plan's figures and verdicts as one input varies."""

from dataclasses import dataclass
from typing import Literal

from dpplan.regression.assessment.assessment import Assessment
from dpplan.regression.assessment.verdict import Verdict
from dpplan.regression.plan import RegressionPlan
from dpplan.support.types import Bools, Floats

Input = Literal["epsilon", "n", "effect"]


@dataclass(frozen=True)
class Point:
    """What a curve keeps of a result: each figure has one value a term."""

    value: float
    n: int
    figures: dict[str, Floats]
    valid: Bools
    verdict: Verdict

    @classmethod
    def of(cls, value: float, result: Assessment) -> "Point":
        return cls(value, result.n, result.metrics.figures, result.metrics.valid, result.verdict)


@dataclass(frozen=True)
class Curve:
    plan: RegressionPlan
    varies: Input
    terms: tuple[str, ...]
    points: tuple[Point, ...]  # in rising order
