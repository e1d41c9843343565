"""Simulated counts of a small population group, released twice with noise and post-processing."""

import numpy as np
import pandas as pd

from dpplan.support.types import Floats, Ints

MEAN = "published ~ survey + population"
VARIANCE = "s2 ~ log(population) + log(blocks)"


def discrete_gaussian(variance: float, size: int, rng: np.random.Generator) -> Ints:
    reach = int(12 * variance**0.5) + 1
    support = np.arange(-reach, reach + 1)
    weights = np.exp(-(support**2) / (2 * variance))
    return rng.choice(support, size, p=weights / weights.sum())


def post_process(noisy: Floats, total: int, rng: np.random.Generator) -> Ints:
    """The nearest whole counts that are not negative and sum to `total`."""
    largest_first = np.sort(noisy)[::-1]
    # Projection on a simplex: the shift t for which Σ max(noisy − t, 0) is the total.
    shift = ((largest_first.cumsum() - total) / np.arange(1, len(noisy) + 1)).max()
    counts, remainders = np.divmod(np.maximum(noisy - shift, 0), 1)
    order = np.lexsort((rng.random(len(noisy)), -remainders))
    counts[order[: total - int(counts.sum())]] += 1
    return np.asarray(counts, dtype=np.int64)


def simulated_counts(areas: int = 1200, seed: int = 0) -> pd.DataFrame:
    """Each area's count gets discrete Gaussian noise once a block. State totals are exact."""
    rng = np.random.default_rng(seed)
    state = np.sort(rng.integers(1, 1 + min(max(areas // 300, 1), 50), areas))
    population = rng.integers(600, 3001, areas)  # the range that block groups are drawn to
    blocks = 1 + rng.poisson(population / 50)
    reference = rng.poisson(population * rng.beta(1.5, 150, areas))
    survey = 2 * rng.binomial(reference, 0.5)

    def release() -> Ints:
        by_block = discrete_gaussian(0.5, blocks.sum(), rng)
        noisy = (reference + np.add.reduceat(by_block, blocks.cumsum() - blocks)).astype(float)
        owns = [state == code for code in np.unique(state)]
        return np.concatenate([post_process(noisy[own], reference[own].sum(), rng) for own in owns])

    return pd.DataFrame(
        {
            "area": [f"{code:02}{index:06}" for index, code in enumerate(state, start=1)],
            "state": [f"{code:02}" for code in state],
            "published": release(),
            "demonstration": release(),
            "reference": reference,
            "population": population,
            "blocks": blocks,
            "survey": survey,
        }
    )
