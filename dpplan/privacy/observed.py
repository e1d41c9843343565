"""The rules of the Urban Institute's version 2 server, whose noise follows observed sensitivity.

They are those of config.py and sanitizer.py in UrbanInstitute/validation-server-v2-backend.
"""

import math

SUBSETS = 10
FEWEST_IN_A_CELL = 10  # a statistic of fewer rows is dropped, and takes no share of ε
STATISTICS_A_TERM = 4  # its estimate, standard error, t and p-value
FLAW = "MOS (maximum observed sensitivity) scales its noise by the confidential data."


def subset_size(n: int, fraction: float) -> int:
    return int(n * fraction / SUBSETS + 1e-9)


def statistics_of_model(coefficients: int, is_linear: bool) -> int:
    """With the figures of the whole fit that broom's glance() gives for lm() or glm()."""
    return STATISTICS_A_TERM * coefficients + (12 if is_linear else 8)


def unit_noise(statistics: int, epsilon: float) -> float:
    """The noise's standard deviation for a count, with ε split evenly. Others get χ/n times it."""
    return math.sqrt(2) * statistics / epsilon
