"""Runs chains until they agree, in memory that doesn't grow with the number of draws."""

import importlib
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr, ndtri

from dpplan.stewardship.variance.chain import Areas, Chain
from dpplan.stewardship.variance.modes import log_mass
from dpplan.support.blas import one_thread
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, portion, silent, step
from dpplan.support.types import Floats

# The limits that Vehtari et al. (2021) recommend.
MAX_RHAT, MIN_EFFECTIVE_DRAWS = 1.01, 400
# Looser, since it is the worst of up to hundreds of thousands of noisy figures.
MAX_AREA_RHAT = 1.05

_KEPT_DRAWS = 400  # of each area's conditional normal, for the shape of its interval
_KEPT_NUMBERS = 50_000_000  # draws × areas: at two float32s each, 400 MB
_DOUBLINGS = 3  # so the last try has 8 times the draws that were asked for
_NEGLIGIBLE = 10  # a mode with under e⁻¹⁰ of another's weight
_APART = 1.2  # an R-hat this high means different modes, and not slow mixing


@dataclass(frozen=True)
class Posterior:
    estimate: Floats  # θ's mean, standard deviation and interval
    sd: Floats
    lower: Floats
    upper: Floats
    variance: Floats  # σ²'s mean and standard deviation
    variance_sd: Floats
    area_rhat: Floats  # the worse of θ's and log σ²'s
    parameters: Floats  # (β, δ, φ², τ²) by chain by draw
    rhat: Floats
    effective_draws: Floats


class _Moments:
    """Running sums for each half of each chain, about a first value to keep their precision."""

    def __init__(self, origin: Floats, parts: int) -> None:
        self._origin = origin
        self._counts = np.zeros((parts, 1))
        self._sums = np.zeros((parts, len(origin)))
        self._squares = np.zeros((parts, len(origin)))

    def add(self, part: int, value: Floats, spread: Floats | float = 0.0) -> None:
        offset = value - self._origin
        self._counts[part] += 1
        self._sums[part] += offset
        self._squares[part] += offset**2 + spread

    def summary(self) -> tuple[Floats, Floats, Floats]:
        """The mean, the standard deviation and split R-hat, √(1 + between / within)."""
        means = self._sums / self._counts
        within = (self._squares / self._counts - means**2).mean(axis=0)
        rhat = np.sqrt(1 + means.var(axis=0, ddof=1) / within)
        return self._origin + means.mean(axis=0), np.sqrt(within + means.var(axis=0)), rhat


class _Round:
    """A stretch of all the chains. θ is summarised by its conditional normal distributions,
    which leaves far less Monte Carlo error than its draws would."""

    def __init__(self, chains: list[Chain], draws: int, progress: Progress) -> None:
        first, parts = chains[0], 2 * len(chains)
        self.origin = first.centre
        self.theta = _Moments(first.centre, parts)
        self.variance = _Moments(first.variance, parts)
        self.log_variance = _Moments(first.log_variance, parts)
        self.parameters = np.empty((len(first.beta) + len(first.delta) + 2, len(chains), draws))
        total = len(chains) * draws
        kept = min(_KEPT_DRAWS, _KEPT_NUMBERS // len(first.centre), total)
        self.kept = np.empty((2, kept, len(first.centre)), dtype=np.float32)
        slots = {index * total // kept: index for index in range(kept)}
        for done, (number, draw) in enumerate(np.ndindex(len(chains), draws)):
            if done % 10 == 0:
                progress(done / total)
            chain, part = chains[number], 2 * number + 2 * draw // draws
            chain.step()
            self.theta.add(part, chain.centre, chain.spread)
            self.variance.add(part, chain.variance)
            self.log_variance.add(part, chain.log_variance)
            self.parameters[:, number, draw] = *chain.beta, *chain.delta, chain.phi2, chain.tau2
            if done in slots:
                self.kept[:, slots[done]] = chain.centre - self.origin, np.sqrt(chain.spread)

    def standard_quantiles(self, level: float, progress: Progress) -> Floats:
        """θ's interval in standard deviations from its mean, from the kept normals' mixture."""
        ends = np.empty((2, self.kept.shape[2]))
        for start in range(0, ends.shape[1], 256):
            progress(start / ends.shape[1])
            centres, sds = self.kept[:, :, start : start + 256].astype(float)
            centres -= centres.mean(axis=0)
            sd = np.sqrt((centres**2 + sds**2).mean(axis=0))
            for end, sign in enumerate((-1, 1)):
                reach = mixture_quantile(sign * centres / sd, sds / sd, (1 + level) / 2)
                ends[end, start : start + 256] = sign * reach
        return ends


def mixture_quantile(centres: Floats, sds: Floats, share: float) -> Floats:
    """Of each column's even mixture of normals: Newton's method, kept inside a bracket."""
    own = centres + sds * ndtri(share)
    low, high, point = own.min(axis=0), own.max(axis=0), own.mean(axis=0)
    todo = np.arange(len(point))
    for _ in range(60):
        at, scale = point[todo], sds[:, todo]
        score = (at - centres[:, todo]) / scale
        excess = ndtr(score).mean(axis=0) - share
        density = (np.exp(-(score**2) / 2) / scale).mean(axis=0) / np.sqrt(2 * np.pi)
        low[todo] = np.where(excess < 0, at, low[todo])
        high[todo] = np.where(excess < 0, high[todo], at)
        newton = at - excess / np.maximum(density, 1e-100)
        inside = (newton >= low[todo]) & (newton <= high[todo])
        point[todo] = np.where(inside, newton, (low[todo] + high[todo]) / 2)
        # A Newton step leaves an error of about its square, so it may stop sooner than bisection.
        todo = todo[np.abs(point[todo] - at) > np.where(inside, 1e-2, 1e-5)]
        if not len(todo):
            break
    return np.asarray(point)


def _diagnose(parameters: Floats) -> tuple[Floats, Floats]:
    """Rank-normalised split R-hat and bulk effective draws."""
    # Imported late because it is slow to load, and has no type hints.
    arviz = importlib.import_module("arviz_stats.base").array_stats
    return arviz.rhat(parameters), arviz.ess(parameters)


def _rescue_stranded(chains: list[Chain], areas: Areas, parameters: Floats) -> None:
    latest = parameters[:, :, parameters.shape[2] // 2 :]
    if latest.shape[2] > 2 * len(latest):  # enough draws to measure a volume
        masses = np.array([log_mass(areas, latest[:, index]) for index in range(len(chains))])
        for index in np.flatnonzero(masses < masses.max() - _NEGLIGIBLE):
            chains[index].move_to(chains[masses.argmax()])


@one_thread()
def sample(
    areas: Areas,
    *,
    chains: int = 4,
    draws: int = 1000,
    seed: int = 0,
    level: float = 0.95,
    progress: Progress = silent,
) -> Posterior:
    """The posterior. Chains that disagree run on for twice as long, and in the end are refused."""
    (x, x_scale), (z, z_scale) = np.linalg.qr(areas.x), np.linalg.qr(areas.z)
    rotated = replace(areas, x=np.asfortranarray(x), z=np.asfortranarray(z))
    streams = np.random.default_rng(seed).spawn(chains)
    running = [Chain(rotated, rng, low_start=index == 1) for index, rng in enumerate(streams)]
    warm_up = max(draws // 5, 50)
    for number, chain in enumerate(running):
        for done in range(warm_up):
            step(portion(progress, 0, 0.15), number, chains)(done / warm_up)
            chain.step(tune=True)

    marks = np.append(0.15, np.linspace(0.85, 0.93, _DOUBLINGS + 1))
    for doubling in range(_DOUBLINGS + 1):
        run = _Round(running, draws << doubling, portion(progress, *marks[doubling : doubling + 2]))
        parameters = run.parameters
        for scale, start in ((x_scale, 0), (z_scale, len(x_scale))):
            block = parameters[start : start + len(scale)]
            block[:] = solve_triangular(scale, block.reshape(len(scale), -1)).reshape(block.shape)
        rhat, effective = _diagnose(parameters)
        estimate, sd, theta_rhat = run.theta.summary()
        area_rhat = np.maximum(theta_rhat, run.log_variance.summary()[2])
        agree = rhat.max() < MAX_RHAT and area_rhat.max() < MAX_AREA_RHAT
        if agree and effective.min() >= MIN_EFFECTIVE_DRAWS:
            ends = run.standard_quantiles(level, portion(progress, marks[doubling + 1], 1))
            lower, upper = estimate + sd * ends
            variance, variance_sd, _ = run.variance.summary()
            by_area = estimate, sd, lower, upper, variance, variance_sd, area_rhat
            return Posterior(*by_area, parameters, rhat, effective)
        del run
        if rhat.max() > _APART:
            _rescue_stranded(running, areas, parameters)
    remedy = "Ask for more draws, or use fewer covariates."
    if rhat.max() > _APART:
        remedy = (
            "The data fit two accounts of the noise about equally well, as when most counts are 0 "
            'and a few are large. For counts, set model = "counts".'
        )
    raise InputError(
        f"The chains had not converged after {draws << _DOUBLINGS:,} draws each, so there is no "
        f"result: R-hat is up to {rhat.max():.3f} for the parameters (the limit is {MAX_RHAT}) and "
        f"{area_rhat.max():.3f} for the areas ({MAX_AREA_RHAT}), with {effective.min():,.0f} "
        f"effective draws (the least is {MIN_EFFECTIVE_DRAWS}). {remedy}"
    )
