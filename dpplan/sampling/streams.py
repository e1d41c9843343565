"""Seeded random numbers."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """Each stage has its own random numbers, so that changing one leaves the others alone."""

    ROWS = 0
    BOUNDS = 1
    NOISE = 2
    REPAIR = 3
    SUBSETS = 4
    UNSEEN = 5
    CLUSTERS = 6
    GUIDES = 7
    STAND_INS = 8
    ERROR_SUBSETS = 9

    def generator(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, int(self)])
