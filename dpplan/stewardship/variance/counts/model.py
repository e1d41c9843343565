"""Fits the noise, then the expected counts, then each area's true count.

No theory fixes this folder's priors and grids. The model was developed with them on the tuning
cases of benchmarks/count_noise.py, so judge a change there, and then on the held-out cases.
"""

import pandas as pd

from dpplan.stewardship.variance.areas import PreparedAreas
from dpplan.stewardship.variance.counts.expected import expected_counts
from dpplan.stewardship.variance.counts.given_noise import given_noise
from dpplan.stewardship.variance.counts.learnt_noise import learn_noise
from dpplan.stewardship.variance.counts.posterior import true_counts
from dpplan.stewardship.variance.fit import AreaFit
from dpplan.support.blas import one_thread
from dpplan.support.progress import Progress, portion

_ACCOUNT = (
    "The model for counts. The noise {}. How far true counts stray from what their covariates "
    "predict is learnt from the published counts."
)
_GIVEN = (
    "Given variances can't show a bias from post-processing, or how noise grows with the true "
    "count, so the largest areas' intervals may be much too narrow. A demonstration release and "
    "its reference counts show both."
)


@one_thread()
def fit_counts(prepared: PreparedAreas, level: float, progress: Progress) -> AreaFit:
    areas, (mean_terms, terms) = prepared.areas, prepared.terms
    if (groups := prepared.noise_groups) is None:
        noise, of_noise = given_noise(areas, terms)
    else:
        released, truth = (prepared.table[own].to_numpy() for own in ("demonstration", "reference"))
        part = portion(progress, 0, 0.2)
        noise, of_noise = learn_noise(
            released, truth, areas.y, areas.z, terms, groups, part, prepared.population
        )
    expected = expected_counts(areas.y, areas.x, mean_terms, noise)
    found = true_counts(areas.y, expected, noise, level, portion(progress, 0.2, 1))
    parameters = pd.concat([expected.parameters, of_noise], ignore_index=True)
    if groups is None:
        return AreaFit(found, parameters, _ACCOUNT.format("has the given variances"), (_GIVEN,))
    return AreaFit(found, parameters, _ACCOUNT.format("is learnt from the demonstration release"))
