"""What either model hands back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpplan.support.types import Floats

ESTIMATES = ("estimate", "sd", "variance", "variance_sd", "lower", "upper")


@dataclass(frozen=True, eq=False)
class AreaFit:
    areas: pd.DataFrame  # the ESTIMATES, and with a sampler, rhat
    parameters: pd.DataFrame  # part, term, mean, sd, and with a sampler, rhat and effective_draws
    account: str  # which model it is, and how it was fitted
    cautions: tuple[str, ...] = ()


def coefficient_table(
    part: str, terms: Sequence[str], values: Floats, covariance: Floats
) -> pd.DataFrame:
    sd = np.sqrt(np.maximum(np.diag(covariance), 0))
    return pd.DataFrame({"part": part, "term": terms, "mean": values, "sd": sd})
