"""The talk's joint Fay-Herriot model, fitted and summed up."""

import numpy as np
import pandas as pd

from dpplan.stewardship.variance.areas import PreparedAreas
from dpplan.stewardship.variance.fit import ESTIMATES, AreaFit
from dpplan.stewardship.variance.sampler import sample
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress

# With φ² under this share of σ², overstating σ² by a tenth takes about half of φ² away.
_FRAGILE_SHARE = 0.2
_FRAGILE = (
    "The noise is far larger than what the covariates leave unexplained, so initial variances "
    "that are even a little too high make the intervals much too narrow."
)


def fit_fay_herriot(
    prepared: PreparedAreas, level: float, progress: Progress, *, chains: int, draws: int, seed: int
) -> AreaFit:
    try:
        posterior = sample(
            prepared.areas, chains=chains, draws=draws, seed=seed, level=level, progress=progress
        )
    except np.linalg.LinAlgError:
        raise InputError(
            "The figures and their variances are too far apart in size to be fitted. Check that "
            "they are in the same units."
        ) from None
    areas = pd.DataFrame({name: getattr(posterior, name) for name in ESTIMATES})
    if "demonstration" in prepared.table:  # these are counts, so none can be negative
        ends = ["estimate", "lower", "upper"]
        areas[ends] = areas[ends].clip(lower=0)
    mean_terms, variance_terms = prepared.terms
    names = [
        *(("mean", term) for term in mean_terms),
        *(("log variance", term) for term in variance_terms),
        ("mean", "φ² (unexplained variance)"),
        ("log variance", "τ² (unexplained variance)"),
    ]
    pooled = posterior.parameters.reshape(len(names), -1)
    parameters = pd.DataFrame(names, columns=["part", "term"]).assign(
        mean=pooled.mean(axis=1),
        sd=pooled.std(axis=1),
        rhat=posterior.rhat,
        effective_draws=posterior.effective_draws.astype(int),
    )
    account = (
        f"A joint Fay-Herriot model of figures and variances (Irimata 2024). {chains} chains of "
        f"{posterior.parameters.shape[2]:,} draws converged. R-hat is at most "
        f"{posterior.rhat.max():.3f} for the parameters and {posterior.area_rhat.max():.3f} for "
        f"the areas, and every parameter has at least {parameters['effective_draws'].min():,} "
        "effective draws."
    )
    is_fragile = pooled[-2].mean() < _FRAGILE_SHARE * areas["variance"].median()
    cautions = (_FRAGILE,) if is_fragile else ()
    return AreaFit(areas.assign(rhat=posterior.area_rhat), parameters, account, cautions)
