"""Fits the noise, then the expected counts, then each area's true count."""

import pandas as pd

from dpplan.stewardship.variance.areas import Prepared
from dpplan.stewardship.variance.counts.expected import expected_counts
from dpplan.stewardship.variance.counts.given_noise import given_noise
from dpplan.stewardship.variance.counts.learnt_noise import learn_noise
from dpplan.stewardship.variance.counts.noise import AreaNoise
from dpplan.stewardship.variance.counts.posterior import true_counts
from dpplan.stewardship.variance.fit import AreaFit
from dpplan.support.blas import one_thread
from dpplan.support.progress import portion
from dpplan.support.types import Progress

_ACCOUNT = (
    "The model for counts. The noise {}. How far true counts stray from what their covariates "
    "predict is learnt from the published counts."
)
_GIVEN = (
    "Given variances can't show a bias from post-processing, or how noise grows with the true "
    "count, so the largest areas' intervals may be much too narrow. A demonstration release and "
    "its reference counts show both."
)


def _noise(prepared: Prepared, progress: Progress) -> tuple[AreaNoise, pd.DataFrame]:
    areas, terms = prepared.areas, prepared.terms[1]
    if prepared.noise_groups is None:
        return given_noise(areas, terms)
    released, truth = (prepared.table[name].to_numpy() for name in ("demonstration", "reference"))
    groups, population = prepared.noise_groups, prepared.population
    return learn_noise(released, truth, areas.y, areas.z, terms, groups, progress, population)


@one_thread()
def fit_counts(prepared: Prepared, level: float, progress: Progress) -> AreaFit:
    areas = prepared.areas
    noise, of_noise = _noise(prepared, portion(progress, 0, 0.2))
    expected = expected_counts(areas.y, areas.x, prepared.terms[0], noise)
    found = true_counts(areas.y, expected, noise, level, portion(progress, 0.2, 1))
    parameters = pd.concat([expected.parameters, of_noise], ignore_index=True)
    if prepared.noise_groups is None:
        return AreaFit(found, parameters, _ACCOUNT.format("has the given variances"), (_GIVEN,))
    return AreaFit(found, parameters, _ACCOUNT.format("is learnt from the demonstration release"))
