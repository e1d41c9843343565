"""Noise on each sample's sums of products, and the estimate and interval that result."""

import numpy as np

from dpplan.population.base import Population
from dpplan.population.estimator import Fit
from dpplan.privacy.margins import normal_multiplier
from dpplan.privacy.noise import Noise
from dpplan.regression.estimators.least_squares import read_fit, sweep
from dpplan.regression.mechanisms.base import Mechanism
from dpplan.regression.mechanisms.noisy_sums.queries import Queries
from dpplan.regression.mechanisms.noisy_sums.repair import repair
from dpplan.regression.mechanisms.release import Release
from dpplan.sampling.streams import Stream
from dpplan.support.types import Floats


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


class SumsServer:
    def __init__(self, population: Population, privacy: Mechanism, noise: Noise, seed: int) -> None:
        self._population = population
        self._privacy = privacy
        self._noise = noise
        self.queries = Queries(population.variables)
        self._scale = noise.scale(privacy.epsilon, privacy.delta, self.queries.groups)
        self._noise_rng = Stream.NOISE.generator(seed)
        self._repair_rng = Stream.REPAIR.generator(seed)
        self._unwhitening = np.linalg.inv(population.whitening)

    def release(self, sums: Floats, lower: Floats, upper: Floats) -> Release:
        queries, whitening = self.queries, self._population.whitening
        identity = np.eye(queries.width)
        # The server adds noise to, and repairs, the sums of to_server·row.
        if self._privacy.calibration == "tight":
            to_server, from_server = _to_unit_box(lower, upper, self._population.numeric)
            sensitivities = np.ones((len(sums), len(queries)))
        else:
            to_server = from_server = np.broadcast_to(identity, sums.shape)
            sensitivities = queries.sensitivities(lower, upper)
        scales = self._scale * sensitivities
        noise = queries.as_matrix(scales * self._noise.draw(self._noise_rng, scales.shape))
        noise_map = whitening @ from_server
        noisy = sums + noise_map @ noise @ noise_map.swapaxes(1, 2)
        swept, usable = sweep(noisy)
        repaired = ~usable
        basis = np.tile(whitening, (len(sums), 1, 1))
        if repaired.any():
            change = to_server[repaired] @ self._unwhitening
            seen = change @ sums[repaired] @ change.swapaxes(1, 2) + noise[repaired]
            noisy[repaired] = repair(
                seen, sensitivities[repaired], self._scale, queries, self._noise, self._repair_rng
            )
            swept[repaired], usable[repaired] = sweep(noisy[repaired])
            basis[repaired], noise_map[repaired] = to_server[repaired], identity
        fit = read_fit(swept, usable, noisy[:, 0, 0], basis)
        sd, margin = self._interval(fit, noise_map, scales)
        se = fit.se if self._privacy.ignores_noise else sd
        return Release.symmetric(fit.estimate, se, margin, sd, repaired)

    def _interval(self, fit: Fit, noise_map: Floats, scales: Floats) -> tuple[Floats, Floats]:
        """The bootstrap's draws are linear in the noise, so their distribution has a formula.

        Noise E on the sums moves the estimate by M⁻¹·E·(−β, 1), to first order.
        """
        residual_weights = (fit.residual_weights[:, None] @ noise_map)[:, 0]
        variances = self.queries.weights_in(fit.response @ noise_map[:, :-1], residual_weights)
        variances *= scales[:, None]
        variances *= variances
        variances *= self._noise.variance
        confidence = self._privacy.confidence
        if not self._privacy.ignores_noise:
            return self._noise.margin(fit.se**2, variances, confidence)
        return np.sqrt(fit.se**2 + variances.sum(axis=-1)), normal_multiplier(confidence) * fit.se
