"""Output noise by maximum observed sensitivity. It is not formally private.

This is the variant of Chetty and Friedman (2019) on the Urban Institute's version 2 server.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field
from scipy.special import stdtr

from dpplan.display.formatting import exact, exact_percent
from dpplan.plan.fields import Flag
from dpplan.plan.remedy import Cause, Remedy
from dpplan.population.base import Population
from dpplan.population.model_facts import ModelFacts
from dpplan.population.rows import Rows
from dpplan.population.structure import Feature
from dpplan.privacy.composition import Cost
from dpplan.privacy.observed import FLAW, SUBSETS, subset_size
from dpplan.regression.estimators.errors import StatedFit, classical_entries, fit_rows
from dpplan.regression.estimators.generalised import Logit, Poisson, Probit
from dpplan.regression.estimators.least_squares import LeastSquares
from dpplan.regression.mechanisms.base import PUBLIC_ONLY, Mechanism, register
from dpplan.regression.mechanisms.mos.errors import (
    draw_error_sensitivity,
    error_sensitivity_of_rows,
    error_sensitivity_of_samples,
    with_rare_terms,
)
from dpplan.regression.mechanisms.mos.sensitivity import (
    choose_subsets,
    draw_sensitivity,
    noise_sd,
    sensitivity_of_real_rows,
    sensitivity_of_rows,
    with_unseen_rows,
)
from dpplan.regression.mechanisms.release import Release, Releaser, SampledRuns
from dpplan.sampling.probe import Probe, Reader, Readings
from dpplan.sampling.samples import SampleBounds, SampleSpec
from dpplan.sampling.streams import Stream
from dpplan.support.progress import Progress
from dpplan.support.shuffling import shuffled
from dpplan.support.types import Floats

_OF_ERRORS = "χ of errors and p-values"


@dataclass(frozen=True)
class _Subsets(Probe):
    """Reads χ for each run and term, from this share of its rows."""

    fraction: float
    of_errors: bool  # whether it also finds χ for the standard errors and p-values

    def reader(self, population: Population, spec: SampleSpec) -> Reader:
        size = subset_size(spec.n, self.fraction)
        return lambda rows, bounds: (
            {"χ": sensitivity_of_rows(rows, size, population)}
            | (
                {_OF_ERRORS: error_sensitivity_of_samples(population, rows, size)}
                if self.of_errors
                else {}
            )
        )

    def needs_rows(self, n: int) -> bool:
        # The subsets then hold much of the sample, so one outlier moves both estimate and noise.
        return self.fraction > 0.1 and n <= 1e4

    def draw(self, population: Population, spec: SampleSpec, progress: Progress) -> Readings:
        size = subset_size(spec.n, self.fraction)
        readings = {"χ": draw_sensitivity(population, spec, size, progress)}
        if self.of_errors:
            readings[_OF_ERRORS] = draw_error_sensitivity(population, spec, size, readings["χ"])
        return readings

    def values_held(self, n: int, width: int) -> float:
        return 5 * width * subset_size(n, self.fraction)


@register
class MaximumObservedSensitivity(Mechanism):
    mechanism: str = "mos"
    noisy_errors: Flag = Field(
        False,
        title="Noise on standard errors",
        description="The Urban Institute's server gives each its own noise, as it does p-values.",
    )
    label = "MOS"
    takes_bounds = False
    can_fit = (LeastSquares, Logit, Probit, Poisson)
    allows = frozenset(Feature) - {Feature.ABSORBED, Feature.UNIT}
    options = ("mos_fraction", "interval")
    flaw = FLAW
    is_unbiased = noises_p_values = only_classical_errors = True
    references = {
        "Chetty and Friedman": "Chetty, R. and J. N. Friedman (2019). A practical method to "
        "reduce privacy loss when disclosing statistics based on small samples. AEA Papers and "
        "Proceedings 109, 414–420."
    }

    @property
    def probe(self) -> Probe:
        return _Subsets(self.mos_fraction, self.noisy_errors)

    def release(self, runs: SampledRuns, progress: Progress) -> Release:
        population, spec, fit = runs.population, runs.spec, runs.fit
        size = subset_size(spec.n, self.mos_fraction)
        observed = with_unseen_rows(runs.readings["χ"], population, spec, size)
        classical = StatedFit(fit.estimate, classical_entries(population, fit, runs.samples.raw))
        others = runs.readings.get(_OF_ERRORS)
        rng = Stream.NOISE.generator(spec.seed)
        return self._noised(population, spec.n, classical, observed, others, rng)

    def releaser(self, population: Population, spec: SampleSpec) -> Releaser:
        size = subset_size(spec.n, self.mos_fraction)
        rng, subsets_rng = Stream.NOISE.generator(spec.seed), Stream.SUBSETS.generator(spec.seed)
        none = np.zeros((spec.runs, population.estimands.coefficients))
        unseen = iter(with_unseen_rows(none, population, spec, size))

        def release(rows: Rows, bounds: SampleBounds) -> Release:
            observed, others = self._observed(population, rows, size, subsets_rng)
            fit, observed = (
                fit_rows(population, rows, is_classical=True),
                np.maximum(observed, next(unseen)),
            )
            return self._noised(population, spec.n, fit, observed, others, rng)

        return release

    def rehearser(self, population: Population, spec: SampleSpec) -> Releaser:
        size = subset_size(spec.n, self.mos_fraction)
        rng = Stream.NOISE.generator(spec.seed)
        order_rng, subsets_rng = Stream.SUBSETS.generator(spec.seed).spawn(2)

        def release(rows: Rows, bounds: SampleBounds) -> Release:
            sampled = rows.take(shuffled(len(rows), order_rng)[: SUBSETS * size])
            observed, others = self._observed(population, sampled, size, subsets_rng)
            fit = fit_rows(population, rows, is_classical=True)
            return self._noised(population, spec.n, fit, observed, others, rng)

        return release

    def _observed(
        self, population: Population, rows: Rows, size: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats | None]:
        """One run's χ, and any of its errors and p-values from the same subsets."""
        subsets = choose_subsets(len(rows), size, rng)
        others = error_sensitivity_of_rows(population, rows, subsets) if self.noisy_errors else None
        return sensitivity_of_real_rows(population, rows, subsets, rng), others

    def _noised(
        self,
        population: Population,
        n: int,
        classical: StatedFit,
        observed: Floats,
        of_errors: Floats | None,
        rng: np.random.Generator,
    ) -> Release:
        """Each coefficient gets its own noise, and derived terms are worked out from the result."""
        sd = noise_sd(observed, population, n, self.epsilon)
        estimands, terms = population.estimands, sd.shape[1]
        noisy = estimands.at(classical.values[:, :terms] + sd * rng.standard_normal(sd.shape))
        of_noise = sd**2
        if noisy.gradients is not None:
            parts = noisy.carry(sd[:, None] * np.eye(terms))
            of_noise = estimands.entries(parts, parts)
        both, count = classical.entries + of_noise, estimands.count
        se, spread = (np.sqrt(each[:, :count]) for each in (classical.entries, both))
        covariances = (classical.entries if self.ignores_noise else both)[:, count:]
        if of_errors is None:
            return replace(self.normal_release(noisy.values, se, spread), covariances=covariances)
        noise = np.zeros((len(sd), 2, count))
        of_errors = with_rare_terms(of_errors, observed, subset_size(n, self.mos_fraction))
        noise[..., :terms] = noise_sd(of_errors, population, n, self.epsilon)
        noise *= rng.standard_normal(noise.shape)
        freedom = population.freedom(n).of_residuals
        exact_t = estimands.at(classical.values[:, :terms]).values / se
        p_value = 2 * stdtr(freedom, -np.abs(exact_t)) + noise[:, 1]
        # A standard error that the noise takes below 0 gives no interval.
        se = np.where(se + noise[:, 0] > 0, se + noise[:, 0], np.nan)
        release = self.normal_release(noisy.values, se, np.sqrt(se**2 + of_noise[:, :count]))
        return replace(release, sd=spread, covariances=covariances, p_value=p_value)

    def describe_model(self, model: ModelFacts) -> str:
        if (errors := model.errors) == "classical":
            return ""
        return (
            f"The server gives only classical standard errors, and not the {errors} ones asked for."
        )

    @property
    def gives_covariances(self) -> bool:
        return not self.noisy_errors

    def cost(self, epsilon: float, delta: float) -> Cost:
        """As the server books it."""
        return Cost(epsilon)

    def describe_release(self) -> str:
        return (
            "The release added normal noise to each coefficient, scaled by the maximum observed "
            f"sensitivity (Chetty and Friedman 2019) in {exact_percent(self.mos_fraction)} of "
            f"the rows, at ε = {exact(self.epsilon)}. "
            + "Each standard error and p-value got noise of its own. " * self.noisy_errors
            + "It is not formally private."
        )

    def describe_intervals(self) -> str:
        if self.ignores_noise:
            return super().describe_intervals()
        return "add the known variance of the noise"

    def why_runs_fail(self, failing: str, n: int) -> Cause:
        return Cause(
            "failed",
            "subsets too small",
            f"{failing}: the server measures sensitivity on {SUBSETS} subsets of "
            f"{subset_size(n, self.mos_fraction):,} rows, too few to estimate it.",
            "It takes a larger n, fewer terms, or a server that samples more of its rows.",
        )

    def remedies(self) -> Iterator[Remedy]:
        yield from super().remedies()
        yield Remedy(
            "Switch to Laplace noise, tightly calibrated",
            "operator",
            self.with_bounds("public")
            | {"privacy.mechanism": "laplace", "privacy.calibration": "tight"},
            "With public limits this is formally private, which MOS is not.",
            PUBLIC_ONLY,
        )
