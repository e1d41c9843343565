"""Fits the model that suits a plan's areas."""

import pandas as pd

from dpplan.stewardship.variance import example
from dpplan.stewardship.variance.areas import prepare
from dpplan.stewardship.variance.counts.model import fit_counts
from dpplan.stewardship.variance.fay_herriot import fit_fay_herriot
from dpplan.stewardship.variance.plan import VariancePlan
from dpplan.stewardship.variance.result import CountNoise
from dpplan.support.progress import Progress, silent


def run_variance(
    plan: VariancePlan, *, data: pd.DataFrame | None = None, progress: Progress = silent
) -> CountNoise:
    data = plan.table(data, plan.folder)
    frame = example.simulated_counts() if data is None else data
    prepared = prepare(frame, plan)
    if prepared.model == "counts":
        fit = fit_counts(prepared, plan.confidence, progress)
    else:
        fit = fit_fay_herriot(prepared, plan.confidence, progress, **plan.sampler.model_dump())
    return CountNoise.of(prepared, fit, plan.confidence, simulated=data is None)
