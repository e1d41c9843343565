"""One Markov chain for the joint Fay-Herriot model (Irimata 2024, after You 2021).

    y ~ N(θ, σ²)     d·s² ~ σ²·χ²(d)     θ ~ N(xβ, φ²)     log σ² ~ N(zδ, τ²)

with flat priors on β, δ, φ² and τ². The plain Gibbs sampler crawls when φ or τ is small, so
β and φ² are drawn with θ integrated out, and δ and τ are drawn a second time with the
standardised log variances held fixed (the interweaving of Yu and Meng 2011).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpplan.support.types import Floats


@dataclass(frozen=True)
class Areas:
    """The model's data, one row an area."""

    y: Floats
    s2: Floats
    degrees: Floats
    x: Floats
    z: Floats


class Chain:
    """`x` and `z` must have orthonormal columns."""

    def __init__(self, areas: Areas, rng: np.random.Generator, *, low_start: bool) -> None:
        self._areas, self._rng = areas, rng
        self._shape = (areas.degrees + 1) / 2
        self._squares = areas.degrees * areas.s2
        self._z_information = (areas.z.T * self._shape) @ areas.z
        self._slice_width = 2.0
        # Starts are spread far wider than the posterior, so that R-hat means something.
        count = len(areas.y)
        self.log_variance = np.log(areas.s2) + rng.normal() + rng.standard_normal(count)
        self.variance = np.exp(self.log_variance)
        spread = np.var(areas.y - areas.x @ (areas.x.T @ areas.y)) + np.median(areas.s2)
        if low_start:  # there may be a second mode near φ² = 0
            spread = np.median(areas.s2) / 1000
        self.phi2 = float(spread * math.exp(rng.normal()))
        self._draw_variance_model()

    def step(self, *, tune: bool = False) -> None:
        """Afterwards `centre` and `spread` are θ's mean and variance given all the rest."""
        areas = self._areas
        self._draw_beta()
        residual = areas.y - areas.x @ self.beta
        self._draw_phi2(residual**2, tune)
        # θ ~ N(y − γ·(y − xβ), γ·φ²), with γ = σ² / (σ² + φ²).
        shrinkage = self.variance / (self.variance + self.phi2)
        self.centre, self.spread = areas.y - shrinkage * residual, shrinkage * self.phi2
        noise = self._rng.standard_normal(len(residual))
        error = shrinkage * residual + np.sqrt(self.spread) * noise
        rate = (self._squares + error**2) / 2 + np.finfo(float).tiny
        # A wild proposal may overflow. Its density is then 0, and it is rejected.
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            self._draw_log_variances(rate)
            self._draw_variance_model()
            self._interweave(rate)
        self.variance = np.exp(self.log_variance)

    def move_to(self, other: "Chain") -> None:
        """Carry on from where `other` is, with this chain's own random numbers."""
        vars(self).update(vars(other), _rng=self._rng)

    def _draw_beta(self) -> None:
        """β ~ N((x′Wx)⁻¹x′Wy, (x′Wx)⁻¹), with W = 1 / (σ² + φ²)."""
        root = (self.variance + self.phi2) ** -0.5
        x = self._areas.x * root[:, None]
        factor = np.linalg.cholesky(x.T @ x)
        whitened = np.linalg.solve(factor, x.T @ (self._areas.y * root))
        self.beta = np.linalg.solve(factor.T, whitened + self._rng.standard_normal(len(factor)))

    def _draw_phi2(self, squares: Floats, tune: bool) -> None:
        """From y − xβ ~ N(0, σ² + φ²). On the log scale, the flat prior adds log φ²."""

        def log_density(log_phi2: float) -> float:
            total = self.variance + math.exp(log_phi2)
            return log_phi2 - float(np.log(total).sum() + (squares / total).sum()) / 2

        old = math.log(self.phi2)
        new = _slice_step(log_density, old, self._slice_width, self._rng)
        self.phi2 = math.exp(new)
        if tune:  # the width settles at seven times the mean step
            self._slice_width = min(0.9 * self._slice_width + 0.7 * abs(new - old), 20.0)

    def _draw_log_variances(self, rate: Floats) -> None:
        """Metropolis, all areas at once, from a logistic curve fitted at each one's mode.

        For v = log σ², the log density is −shape·v − rate·e⁻ᵛ − (v − zδ)² / 2τ².
        """
        shape, old, rng = self._shape, self.log_variance, self._rng
        prior_mean = self._areas.z @ self.delta
        # The mode is at log(τ²·rate) − u, where e^u + u = target. Newton's method finds u.
        level = np.log(self.tau2 * rate)
        target = level - prior_mean + shape * self.tau2
        u = np.minimum(target, np.log(np.maximum(target, 1)))
        for _ in range(3):
            curvature = np.exp(u) + 1
            u -= (curvature - 1 + u - target) / curvature
        # A logistic's SD is 1.8 scales, so this is a little wider than the normal at the mode.
        mode, scale = level - u, 0.6 * np.sqrt(self.tau2 / curvature)

        def log_weight(value: Floats, standardised: Floats) -> Floats:
            distance = np.abs(standardised)
            proposal = -distance - 2 * np.log(1 + np.exp(-distance))
            prior = (value - prior_mean) ** 2 / (2 * self.tau2)
            weight: Floats = -shape * value - rate * np.exp(-value) - prior - proposal
            return weight

        uniform = rng.random(len(old))
        jump = np.log(uniform / (1 - uniform))
        new = mode + scale * jump
        gain = log_weight(new, jump) - log_weight(old, (old - mode) / scale)
        self.log_variance = np.where(gain > -rng.standard_exponential(len(old)), new, old)

    def _draw_variance_model(self) -> None:
        """Under flat priors, τ² = RSS / χ²(n − p − 2), and then δ ~ N(z′ log σ², τ²·I)."""
        z = self._areas.z
        fit = z.T @ self.log_variance
        residual = self.log_variance - z @ fit
        self.tau2 = float(residual @ residual) / self._rng.chisquare(len(z) - len(fit) - 2)
        self.delta = fit + math.sqrt(self.tau2) * self._rng.standard_normal(len(fit))

    def _interweave(self, rate: Floats) -> None:
        """Metropolis on (δ, τ) as a gamma regression, proposing by one Fisher scoring step."""
        z, shape, rng = self._areas.z, self._shape, self._rng
        tau = math.sqrt(self.tau2)
        unit = (self.log_variance - z @ self.delta) / tau
        information = np.empty((z.shape[1] + 1,) * 2)
        information[:-1, :-1] = self._z_information
        information[-1] = information[:, -1] = np.append((shape * unit) @ z, shape @ unit**2)
        whiten = np.linalg.inv(np.linalg.cholesky(information))

        def likelihood_and_score(log_variance: Floats) -> tuple[float, Floats]:
            scaled = rate * np.exp(-log_variance)
            slope = scaled - shape
            score = whiten @ np.append(slope @ z, slope @ unit)
            return -float(shape @ log_variance + scaled.sum()), score

        old_likelihood, old_score = likelihood_and_score(self.log_variance)
        noise = rng.standard_normal(len(whiten))
        change = whiten.T @ (old_score + noise)
        proposed = self.log_variance + z @ change[:-1] + unit * change[-1]
        new_likelihood, new_score = likelihood_and_score(proposed)
        # Minus the noise that would propose the way back.
        back = old_score + noise + new_score
        # A flat prior on τ² is |τ| on τ.
        prior = math.log(abs(tau + change[-1]) / tau)
        gain = new_likelihood - old_likelihood + prior + (noise @ noise - back @ back) / 2
        if gain > -rng.standard_exponential():
            self.log_variance = proposed
            self.delta, self.tau2 = self.delta + change[:-1], (tau + change[-1]) ** 2


def _slice_step(
    log_density: Callable[[float], float], start: float, width: float, rng: np.random.Generator
) -> float:
    """Slice sampling with shrinkage alone (Neal 2003, figure 5)."""
    height = log_density(start) - rng.standard_exponential()
    left = start - width * rng.random()
    right = left + width
    while log_density(point := rng.uniform(left, right)) < height:
        left, right = (point, right) if point < start else (left, point)
    return point
