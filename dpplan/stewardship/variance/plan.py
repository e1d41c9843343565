"""The plan of kind "variance"."""

from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import StrictStr, model_validator

from dpplan.plan.base import Plan, Section
from dpplan.plan.fields import Confidence, Seed, Text, at_most, whole
from dpplan.progress import silent
from dpplan.stewardship.columns import FromFile
from dpplan.stewardship.variance import example
from dpplan.stewardship.variance.areas import Model, Roles, prepare
from dpplan.stewardship.variance.counts.model import fit_counts
from dpplan.stewardship.variance.fay_herriot import fit_fay_herriot
from dpplan.stewardship.variance.result import CountNoise
from dpplan.types import Progress

Formula = Annotated[StrictStr, at_most(2000)]
MAX_CHAINS, MIN_DRAWS, MAX_DRAWS = 8, 100, 20_000


class Sampler(Section):
    chains: Annotated[int, whole(2, MAX_CHAINS)] = 4
    draws: Annotated[int, whole(MIN_DRAWS, MAX_DRAWS)] = 1000
    seed: Seed = 0


class VariancePlan(FromFile, Plan):
    kind: Literal["variance"] = "variance"
    model: Model = "auto"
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

    def run(self, *, data: pd.DataFrame | None = None, progress: Progress = silent) -> CountNoise:
        data = self.table(data, self.folder)
        frame = example.simulated_counts() if data is None else data
        prepared = prepare(frame, self.columns, self.mean, self.variance, self.degrees, self.model)
        if prepared.model == "counts":
            fit = fit_counts(prepared, self.confidence, progress)
        else:
            fit = fit_fay_herriot(prepared, self.confidence, progress, **self.sampler.model_dump())
        return CountNoise.of(prepared, fit, self.confidence, simulated=data is None)
