"""Noise on each sample's sums of products, and the estimate and interval that result."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpplan.population.base import Population
from dpplan.population.estimator import Fit
from dpplan.privacy.margins import normal_multiplier
from dpplan.privacy.noise import Noise
from dpplan.regression.estimators.errors import classical_entries, fit_sums
from dpplan.regression.estimators.least_squares import read_fit, sweep
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.noisy_sums.budget import ReleaseBudget
from dpplan.regression.mechanisms.noisy_sums.repair import repair
from dpplan.regression.mechanisms.parts.levels import entries_of_errors
from dpplan.regression.mechanisms.parts.noisy_variances import widening
from dpplan.regression.mechanisms.release import Release
from dpplan.sampling.samples import SampleSpec
from dpplan.sampling.streams import Stream
from dpplan.support.types import Bools, Floats


def _to_unit_box(lower: Floats, upper: Floats, numeric: list[int]) -> tuple[Floats, Floats]:
    """Each run's linear map of a row that takes numeric bounds to [-1, 1], and its inverse."""
    middle = (upper + lower)[:, numeric] / 2
    half = (upper - lower)[:, numeric] / 2
    half = np.where(half > 0, half, 1.0)
    forward = np.tile(np.eye(lower.shape[1]), (len(lower), 1, 1))
    back = forward.copy()
    forward[:, numeric, numeric], forward[:, numeric, 0] = 1 / half, -middle / half
    back[:, numeric, numeric], back[:, numeric, 0] = half, middle
    return forward, back


class Solved(NamedTuple):
    """What the server knows once it has released the sums."""

    fit: Fit
    sums: Floats  # with their noise, in the fit's coordinates
    noise_map: Floats  # from the coordinates in which the noise is added, to those
    scales: Floats  # of each query's noise
    repaired: Bools


class SumsServer:
    def __init__(
        self, population: Population, privacy: Mechanism, noise: Noise, spec: SampleSpec
    ) -> None:
        self._population = population
        self._privacy = privacy
        self._noise = noise
        self._n = spec.n
        self.budget = ReleaseBudget(population, privacy, noise, spec)
        self.correction = population.freedom(spec.n).correction
        self.rng = Stream.NOISE.generator(spec.seed)
        self._repair_rng = Stream.REPAIR.generator(spec.seed)
        self._unwhitening = np.linalg.inv(population.whitening)

    def calibrate(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
        """The map from a row to what the server sums, its inverse, and the sums' sensitivities."""
        queries, shape = self.budget.queries, (len(lower), lower.shape[1], lower.shape[1])
        ones = np.ones((len(lower), len(queries)))
        if (units := self.budget.units) is not None:
            return (
                np.broadcast_to(np.diag(1 / units), shape),
                np.broadcast_to(np.diag(units), shape),
                ones,
            )
        if self._privacy.calibration == "tight":
            return *_to_unit_box(lower, upper, self._population.numeric), ones
        identity = np.broadcast_to(np.eye(shape[1]), shape)
        return identity, identity, queries.sensitivities(lower, upper)

    def solve(self, sums: Floats, lower: Floats, upper: Floats) -> Solved:
        queries, whitening = self.budget.queries, self._population.whitening
        to_server, from_server, sensitivities = self.calibrate(lower, upper)
        scales = self.budget.sums_scale * sensitivities
        noise = queries.as_matrix(scales * self._noise.draw(self.rng, scales.shape))
        noise_map = whitening @ from_server
        noisy = sums + noise_map @ noise @ noise_map.swapaxes(1, 2)
        if not self._population.structure.is_plain:  # the paper repairs OLS, and others just fail
            fit = fit_sums(self._population, noisy, self._n)
            return Solved(fit, noisy, noise_map, scales, np.isnan(fit.estimate[:, 0]))
        swept, usable = sweep(noisy)
        repaired = ~usable
        basis = np.tile(whitening, (len(sums), 1, 1))
        if repaired.any():
            change = to_server[repaired] @ self._unwhitening
            seen = change @ sums[repaired] @ change.swapaxes(1, 2) + noise[repaired]
            scale, rng = self.budget.sums_scale, self._repair_rng
            noisy[repaired] = repair(
                seen, sensitivities[repaired], scale, queries, self._noise, rng
            )
            swept[repaired], usable[repaired] = sweep(noisy[repaired])
            basis[repaired], noise_map[repaired] = to_server[repaired], np.eye(queries.width)
        return Solved(
            read_fit(swept, usable, noisy[:, 0, 0], basis), noisy, noise_map, scales, repaired
        )

    def answer(
        self,
        solved: Solved,
        robust: tuple[Floats, Floats] | None = None,
        levels: tuple[Floats, Floats] | None = None,
    ) -> Release:
        """The bootstrap's draws are linear in the noise, so their distribution has a formula.

        Noise E on the sums moves the estimate by M⁻¹·E·(−β, 1), to first order. `robust` is what
        robust.py releases, and `levels` are the sizes and shapes of levels.py.
        """
        fit, estimands = solved.fit, self._population.estimands
        linearised, count = estimands.at(fit.estimate), estimands.count
        sampling, doubt = robust or (classical_entries(self._population, fit, solved.sums), 0.0)
        left = linearised.carry(fit.response) @ solved.noise_map[:, :-1]
        right = (fit.residual_weights[:, None] @ solved.noise_map)[:, 0]
        normal = sampling
        if levels is not None:
            normal = sampling + entries_of_errors(estimands, left[..., 1:], right[:, 1:], *levels)
        noises, covariances = self._of_sums(left, right, solved.scales)
        confidence, se = self._privacy.confidence, np.sqrt(sampling[:, :count])
        if self._privacy.ignores_noise:
            sd, margin = np.sqrt(normal[:, :count] + noises[0]), normal_multiplier(confidence) * se
            covariances = sampling[:, count:]
        else:
            sd, margin = self._noise.margin(normal[:, :count], noises, confidence)
            se, covariances = sd, normal[:, count:] + covariances
        if robust is not None:
            freedom = self._population.freedom(self._n).of_tests
            margin = margin * widening(se**2, sampling[:, :count], doubt, freedom, confidence)
        release = Release.symmetric(linearised.values, se, margin, sd, solved.repaired)
        return replace(release, covariances=covariances, error_sd=fit.error_sd)

    def _of_sums(self, left: Floats, right: Floats, scales: Floats) -> tuple[Floats, Floats]:
        """Each estimand's power sums of the variances that the queries add; and covariances."""
        queries, estimands = self.budget.queries, self._population.estimands
        sds = scales * np.sqrt(self._noise.variance)
        covariances = [np.empty((len(left), 0))]
        for test in estimands.tests:
            weights = queries.weights_in(left[:, test.start : test.stop], right) * sds[:, None]
            within = np.triu_indices(test.stop - test.start, 1)
            covariances.append((weights @ weights.swapaxes(1, 2))[:, *within])
        return queries.power_sums(left, right, sds), np.hstack(covariances)
