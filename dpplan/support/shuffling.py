"""A random order that neighbouring tables share."""

import numpy as np

from dpplan.support.types import Ints


def shuffled(count: int, rng: np.random.Generator) -> Ints:
    """Unlike `rng.permutation`, one more row at the end leaves the others' order as it was."""
    return np.argsort(rng.random(count))
