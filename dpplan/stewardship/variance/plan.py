"""The plan of kind "variance"."""

from typing import Annotated, Any, Literal

from pydantic import StrictStr, model_validator

from dpplan.plan.base import Plan, Section
from dpplan.plan.fields import Confidence, Seed, Text, at_most, whole
from dpplan.stewardship.columns import FromFile
from dpplan.stewardship.variance import example

ModelName = Literal["auto", "counts", "fay-herriot"]
Formula = Annotated[StrictStr, at_most(2000)]
MAX_CHAINS, MIN_DRAWS, MAX_DRAWS = 8, 100, 20_000


class Roles(Section):
    """The columns that play each part. One left out is the column of that name, if there is one."""

    area: Text | None = None
    state: Text | None = None
    demonstration: Text | None = None
    reference: Text | None = None
    population: Text | None = None


class Sampler(Section):
    chains: Annotated[int, whole(2, MAX_CHAINS)] = 4
    draws: Annotated[int, whole(MIN_DRAWS, MAX_DRAWS)] = 1000
    seed: Seed = 0


class VariancePlan(FromFile, Plan):
    kind: Literal["variance"] = "variance"
    model: ModelName = "auto"
    mean: Formula = "published ~ 1"
    variance: Formula = "s2 ~ 1"
    degrees: Text = "d"
    confidence: Confidence = 0.95
    columns: Roles = Roles()
    sampler: Sampler = Sampler()

    @model_validator(mode="before")
    @classmethod
    def _example_formulas(cls, values: Any) -> Any:
        if isinstance(values, dict) and not values.keys() & {"file", "mean", "variance"}:
            return {"mean": example.MEAN, "variance": example.VARIANCE, **values}
        return values
