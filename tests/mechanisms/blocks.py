"""Subsample and aggregate (Nissim, Raskhodnikova and Smith 2007): a whole mechanism in one file."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from dpplan.plan.fields import between, whole
from dpplan.privacy.noise import GAUSSIAN
from dpplan.regression.mechanisms.base import Mechanism, register
from dpplan.sampling.probe import Probe
from dpplan.sampling.streams import Stream


@dataclass(frozen=True)
class BlockFits(Probe):
    blocks: int

    def reader(self, population, spec):
        def read(rows, bounds):
            # The rows come in a random order, so these are random blocks.
            parts = np.array_split(population.whitening @ rows, self.blocks, axis=-1)
            fits = [population.estimator.fit(part @ part.mT, part.shape[-1]) for part in parts]
            return {"estimates": np.stack([fit.estimate for fit in fits], axis=1)}

        return read


@register
class Blocks(Mechanism):
    mechanism: str = "blocks"
    blocks: Annotated[int, whole(2, 1000)] = Field(40, title="Blocks of rows")
    largest: Annotated[float, between(1e-9, 1e9)] = Field(2.0, title="Largest coefficient")

    label = "Blocks"
    takes_bounds = False
    options = ("interval",)
    advantage = "It limits the coefficients, and so needs no bounds on the data."
    references = {"Nissim et al.": "Nissim, K., S. Raskhodnikova and A. Smith (2007)."}

    @property
    def probe(self):
        return BlockFits(self.blocks)

    def release(self, runs, progress):
        estimates = np.nan_to_num(runs.readings["estimates"]).clip(-self.largest, self.largest)
        # One row changes one block's fit, each of whose terms can cross its whole range.
        sensitivity, terms = 2 * self.largest / self.blocks, estimates.shape[-1]
        sd = sensitivity * GAUSSIAN.scale(self.epsilon, self.delta, queries=terms)
        noise = sd * GAUSSIAN.draw(Stream.NOISE.generator(runs.spec.seed), runs.fit.se.shape)
        se = runs.fit.se  # taken as known, to keep the example short
        return self.normal_release(estimates.mean(axis=1) + noise, se, np.hypot(se, sd))

    def cost(self, epsilon, delta):
        return GAUSSIAN.cost(epsilon, delta)

    def describe_release(self):
        return f"The release averaged fits on {self.blocks} blocks (Nissim et al. 2007)."
