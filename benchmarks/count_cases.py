"""Simulated true and noisy counts, none of them drawn from the model that is fitted to them.

A case is a kind of true count, a kind of noise and a formula. The model was developed on TUNING.
HELD_OUT has other kinds of noise, and the model was not changed to suit it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from dpplan.stewardship.variance.example import discrete_gaussian, post_process

Rng = np.random.Generator
Counts = Callable[[pd.DataFrame, Rng], np.ndarray]


def lognormal_share(areas: pd.DataFrame, rng: Rng, median: float, spread: float) -> np.ndarray:
    share = median * rng.lognormal(0, spread, len(areas))
    return rng.binomial(areas["population"], np.minimum(share, 1))


def negative_binomial(areas: pd.DataFrame, rng: Rng, share: float, size: float) -> np.ndarray:
    return rng.negative_binomial(size, size / (size + share * areas["population"]))


def zero_inflated(areas: pd.DataFrame, rng: Rng, zeros: float, share: float) -> np.ndarray:
    return (rng.random(len(areas)) > zeros) * (1 + rng.poisson(share * areas["population"]))


def clustered(areas: pd.DataFrame, rng: Rng, share: float) -> np.ndarray:
    """Neighbours have like shares, and in a few districts the group is the majority."""
    district = np.arange(len(areas)) // 20
    local = share * rng.gamma(1, 1, district[-1] + 1)[district]
    is_home = rng.random(district[-1] + 1)[district] < 0.03
    return rng.binomial(areas["population"], np.where(is_home, rng.beta(4, 2, len(areas)), local))


def pareto(areas: pd.DataFrame, rng: Rng, scale: float) -> np.ndarray:
    return np.minimum(scale * rng.pareto(1.2, len(areas)), areas["population"]).astype(int)


def institutions(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """A few areas have a home for a handful, and fewer a prison or a college."""
    size = rng.choice([0, 6, 400], len(areas), p=[0.9, 0.07, 0.03])
    return np.ceil(size * rng.weibull(1, len(areas))).astype(int)


def poisson(areas: pd.DataFrame, rng: Rng, share: float) -> np.ndarray:
    return rng.poisson(share * areas["population"])


def segregated(areas: pd.DataFrame, rng: Rng, low: float) -> np.ndarray:
    """Shares are mostly near 0 or near 1."""
    return rng.binomial(areas["population"], rng.beta(low, 0.6, len(areas)))


def growing(areas: pd.DataFrame, rng: Rng, power: float = 0.3) -> np.ndarray:
    """Normal noise that grows with the count, rounded and cut off at 0."""
    truth = areas["reference"]
    return np.maximum(np.rint(rng.normal(truth, 1.5 * (1 + truth) ** power)), 0)


def _to_state_totals(noisy: np.ndarray, areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    counts = np.empty(len(areas))
    for rows in areas.groupby("state").indices.values():
        counts[rows] = post_process(noisy[rows], areas["reference"].iloc[rows].sum(), rng)
    return counts


def exact_totals(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """Discrete Gaussian noise, then no negative counts and exact state totals."""
    noisy = areas["reference"].to_numpy(float) + discrete_gaussian(16, len(areas), rng)
    return _to_state_totals(noisy, areas, rng)


def unclipped(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """Logistic noise that grows with the population, with fractions and negative counts."""
    return rng.logistic(areas["reference"], np.sqrt(areas["population"]) / 20)


def geometric(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """Discrete Laplace noise, cut off at 0."""
    one, other = rng.geometric(0.3, (2, len(areas)))
    return np.maximum(areas["reference"] + one - other, 0)


def detailed_cells(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """As in the TopDown algorithm, the count is a sum of cells that are post-processed apart."""
    cells = rng.multinomial(areas["reference"], [0.5, 0.2, 0.1, 0.1, 0.05, 0.03, 0.01, 0.01]).T
    return sum(
        _to_state_totals(rng.laplace(cell, 2), areas.assign(reference=cell), rng) for cell in cells
    )


def uneven(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """Student's t noise that differs between states and grows with the count's square root."""
    truth = areas["reference"]
    scale = (0.5 + areas["state"] % 3) * np.sqrt(1 + truth / 8)
    return np.maximum(np.rint(truth + scale * rng.standard_t(5, len(areas))), 0)


def laplace(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """The plain Laplace mechanism, with fractions and negative counts."""
    return rng.laplace(areas["reference"], 2)


def nested(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """Districts get noisy totals first, and their areas are made to add up to those."""
    district = np.arange(len(areas)) // 10
    totals = np.bincount(district, areas["reference"]).astype(int)
    totals = post_process(rng.normal(totals, 3), totals.sum(), rng)
    noisy = rng.normal(areas["reference"], 3)
    return np.concatenate(
        [post_process(noisy[district == d], n, rng) for d, n in enumerate(totals)]
    )


def randomised(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """Some members are lost and some others are counted, as in randomised response."""
    truth = areas["reference"]
    return rng.binomial(truth, 0.95) + rng.binomial((areas["population"] - truth).clip(0), 0.002)


def thresholded(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """Laplace noise, after which a count under 5 is published as 0."""
    noisy = np.rint(rng.laplace(areas["reference"], 2))
    return np.where(noisy < 5, 0, noisy)


def in_threes(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """Uniform noise that grows with the count, rounded to a multiple of 3."""
    reach = 3 + np.sqrt(areas["reference"])
    return 3 * np.maximum(np.rint((areas["reference"] + rng.uniform(-reach, reach)) / 3), 0)


def swapped(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """A twentieth of the members move to another area in the state, chosen by its population."""
    truth = areas["reference"].to_numpy()
    counts = truth - rng.binomial(truth, 0.05)
    for rows in areas.groupby("state").indices.values():
        people = areas["population"].iloc[rows]
        counts[rows] += rng.multinomial((truth - counts)[rows].sum(), people / people.sum())
    return counts


def cell_key(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """Most counts are left alone, and all zeros. The others move by 1 or 2."""
    moves = rng.choice([-2, -1, 0, 1, 2], len(areas), p=[0.05, 0.15, 0.6, 0.15, 0.05])
    return np.maximum(areas["reference"] + moves * (areas["reference"] > 0), 0)


def in_fives(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """Random rounding to a multiple of 5, with no bias."""
    return 5 * np.floor(areas["reference"] / 5 + rng.random(len(areas)))


def infused(areas: pd.DataFrame, rng: Rng) -> np.ndarray:
    """Each count is multiplied by a factor that is 10% to 25% from 1."""
    factors = 1 + rng.choice([-1, 1], len(areas)) * rng.triangular(0.1, 0.1, 0.25, len(areas))
    return np.rint(areas["reference"] * factors)


@dataclass(frozen=True)
class Case:
    name: str
    truth: Counts
    noise: Counts
    mean: str

    def draw(self, seed: int, size: int = 2500) -> pd.DataFrame:
        rng = np.random.default_rng([seed, *self.name.encode()])
        population = np.ceil(rng.lognormal(7.1, 0.6, size)).astype(int)
        areas = pd.DataFrame({"state": np.arange(size) // 300, "population": population})
        areas["reference"] = truth = self.truth(areas, rng)
        return areas.assign(
            published=self.noise(areas, rng),
            demonstration=self.noise(areas, rng),
            survey=2 * rng.binomial(truth, 0.5),
            earlier=rng.poisson(0.2 + truth * rng.lognormal(0, 0.3, size)),
            useless=rng.normal(size=size),
        )


def _cases(truths: dict[str, Counts], noises: list[Counts], means: list[str]) -> dict[str, Case]:
    cases = (
        Case(f"{name} | {noise.__name__} | {mean}", truths[name], noise, f"published ~ {mean}")
        for name, noise, mean in product(truths, noises, means)
    )
    return {case.name: case for case in cases}


TUNING = _cases(
    {
        "lognormal, dense": partial(lognormal_share, median=0.03, spread=1.5),
        "lognormal, 40% zeros": partial(lognormal_share, median=0.001, spread=2),
        "lognormal, 90% zeros": partial(lognormal_share, median=0.000012, spread=2.5),
        "negative binomial, dense": partial(negative_binomial, share=0.05, size=20),
        "negative binomial, 90% zeros": partial(negative_binomial, share=0.0002, size=0.08),
    },
    [growing, exact_totals, unclipped],
    ["survey + population", "useless"],
) | _cases(
    {
        "zero-inflated, dense": partial(zero_inflated, zeros=0.02, share=0.1),
        "zero-inflated, 50% zeros": partial(zero_inflated, zeros=0.5, share=0.01),
        "zero-inflated, 90% zeros": partial(zero_inflated, zeros=0.9, share=0.004),
        "clustered, 15% zeros": partial(clustered, share=0.005),
        "clustered, 85% zeros": partial(clustered, share=0.0001),
        "Pareto, 10% zeros": partial(pareto, scale=11),
        "Pareto, 90% zeros": partial(pareto, scale=0.17),
    },
    [geometric, detailed_cells, uneven, laplace],
    ["earlier + population", "log(population)", "useless"],
)
_LATER_TRUTHS: dict[str, Counts] = {
    "institutions, 90% zeros": institutions,
    "Poisson, dense": partial(poisson, share=0.02),
    "Poisson, 60% zeros": partial(poisson, share=0.0004),
    "segregated, dense": partial(segregated, low=0.6),
    "segregated, 50% zeros": partial(segregated, low=0.08),
}
_LATER_MEANS = ["earlier + factor(state)", "survey + population", "1"]
TUNING |= _cases(_LATER_TRUTHS, [randomised, thresholded, swapped], _LATER_MEANS)
HELD_OUT = _cases(_LATER_TRUTHS, [nested, in_threes, cell_key, in_fives, infused], _LATER_MEANS)
