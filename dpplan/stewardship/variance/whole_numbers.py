"""Whether figures can be counts."""

import numpy as np

from dpplan.support.types import Floats

LARGEST_COUNT = 1e12  # whole steps are still far larger than a double's error


def are_whole(figures: Floats) -> bool:
    return bool(((figures == np.rint(figures)) & (np.abs(figures) < LARGEST_COUNT)).all())
