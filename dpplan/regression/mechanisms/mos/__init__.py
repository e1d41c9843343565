"""Output noise by maximum observed sensitivity. It is not formally private.

This is the variant of Chetty and Friedman (2019) on the Urban Institute's version 2 server.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from dpplan.display.formatting import exact, exact_percent
from dpplan.plan.fields import Flag
from dpplan.plan.remedy import Cause, Remedy
from dpplan.population.base import Population
from dpplan.population.model_facts import ModelFacts
from dpplan.population.rows import Rows
from dpplan.population.structure import Feature
from dpplan.privacy.composition import Cost
from dpplan.regression.estimators.errors import StatedFit, classical_entries, fit_rows
from dpplan.regression.estimators.generalised import Logit, Poisson, Probit
from dpplan.regression.estimators.least_squares import LeastSquares
from dpplan.regression.mechanisms.base import PUBLIC_ONLY, Mechanism, register
from dpplan.regression.mechanisms.mos.sensitivity import (
    SUBSETS,
    draw_sensitivity,
    noise_sd,
    p_value_sensitivity,
    sensitivity_of_real_rows,
    sensitivity_of_rows,
    subset_size,
    with_unseen_rows,
)
from dpplan.regression.mechanisms.release import Release, Releaser, SampledRuns
from dpplan.sampling.probe import Probe, Reader, Readings
from dpplan.sampling.samples import SampleBounds, SampleSpec
from dpplan.sampling.streams import Stream
from dpplan.support.progress import Progress
from dpplan.support.shuffling import shuffled
from dpplan.support.types import Floats


@dataclass(frozen=True)
class _Subsets(Probe):
    """Reads χ for each run and term, from this share of its rows."""

    fraction: float

    def reader(self, population: Population, spec: SampleSpec) -> Reader:
        size = subset_size(spec.n, self.fraction)
        return lambda rows, bounds: {"χ": sensitivity_of_rows(rows, size, population)}

    def needs_rows(self, n: int) -> bool:
        # The subsets then hold much of the sample, so one outlier moves both estimate and noise.
        return self.fraction > 0.1 and n <= 1e4

    def draw(self, population: Population, spec: SampleSpec, progress: Progress) -> Readings:
        size = subset_size(spec.n, self.fraction)
        return {"χ": draw_sensitivity(population, spec, size, progress)}

    def values_held(self, n: int, width: int) -> float:
        return 5 * width * subset_size(n, self.fraction)


@register
class MaximumObservedSensitivity(Mechanism):
    mechanism: str = "mos"
    noisy_errors: Flag = Field(
        False,
        title="Noise on the standard errors too",
        description="The Urban Institute's server gives each its own noise, as it does p-values.",
    )
    label = "MOS"
    takes_bounds = False
    can_fit = (LeastSquares, Logit, Probit, Poisson)
    allows = frozenset(Feature) - {Feature.ABSORBED, Feature.UNIT}
    options = ("mos_fraction", "interval")
    flaw = "MOS scales its noise by the confidential data."
    is_unbiased = noises_p_values = only_classical_errors = True
    references = {
        "Chetty and Friedman": "Chetty, R. and J. N. Friedman (2019). A practical method to "
        "reduce privacy loss when disclosing statistics based on small samples. AEA Papers and "
        "Proceedings 109, 414–420."
    }

    @property
    def probe(self) -> Probe:
        return _Subsets(self.mos_fraction)

    def release(self, runs: SampledRuns, progress: Progress) -> Release:
        population, spec, fit = runs.population, runs.spec, runs.fit
        size = subset_size(spec.n, self.mos_fraction)
        observed = with_unseen_rows(runs.readings["χ"], population, spec, size)
        sd = noise_sd(observed, population, spec.n, self.epsilon)
        classical = StatedFit(fit.estimate, classical_entries(population, fit, runs.samples.raw))
        return self._noised(population, classical, sd, Stream.NOISE.generator(spec.seed))

    def releaser(self, population: Population, spec: SampleSpec) -> Releaser:
        size = subset_size(spec.n, self.mos_fraction)
        rng, subsets_rng = Stream.NOISE.generator(spec.seed), Stream.SUBSETS.generator(spec.seed)
        none = np.zeros((spec.runs, population.estimands.coefficients))
        unseen = iter(with_unseen_rows(none, population, spec, size))

        def release(rows: Rows, bounds: SampleBounds) -> Release:
            observed = sensitivity_of_real_rows(population, rows, size, subsets_rng)
            sd = noise_sd(np.maximum(observed, next(unseen)), population, spec.n, self.epsilon)
            return self._noised(population, fit_rows(population, rows, is_classical=True), sd, rng)

        return release

    def rehearser(self, population: Population, spec: SampleSpec) -> Releaser:
        size = subset_size(spec.n, self.mos_fraction)
        rng = Stream.NOISE.generator(spec.seed)
        order_rng, subsets_rng = Stream.SUBSETS.generator(spec.seed).spawn(2)

        def release(rows: Rows, bounds: SampleBounds) -> Release:
            sampled = rows.take(shuffled(len(rows), order_rng)[: SUBSETS * size])
            observed = sensitivity_of_real_rows(population, sampled, size, subsets_rng)
            sd = noise_sd(observed, population, spec.n, self.epsilon)
            return self._noised(population, fit_rows(population, rows, is_classical=True), sd, rng)

        return release

    def _noised(
        self, population: Population, classical: StatedFit, sd: Floats, rng: np.random.Generator
    ) -> Release:
        """Each coefficient gets its own noise, and derived terms are worked out from the result."""
        estimands, terms = population.estimands, sd.shape[1]
        noisy = estimands.at(classical.values[:, :terms] + sd * rng.standard_normal(sd.shape))
        of_noise = sd**2
        if noisy.gradients is not None:
            parts = noisy.carry(sd[:, None] * np.eye(terms))
            of_noise = estimands.entries(parts, parts)
        both, count = classical.entries + of_noise, estimands.count
        se, spread = (np.sqrt(each[:, :count]) for each in (classical.entries, both))
        covariances = (classical.entries if self.ignores_noise else both)[:, count:]
        return replace(self.normal_release(noisy.values, se, spread), covariances=covariances)

    def describe_model(self, model: ModelFacts) -> str:
        if (errors := model.errors) == "classical":
            return ""
        return (
            f"The server gives only classical standard errors, and not the {errors} ones asked for."
        )

    def p_value_noise(self, population: Population, spec: SampleSpec, term: int) -> Floats:
        size = subset_size(spec.n, self.mos_fraction)
        observed = p_value_sensitivity(population, spec, size, term)
        return noise_sd(observed, population, spec.n, self.epsilon)

    def cost(self, epsilon: float, delta: float) -> Cost:
        """As the server books it."""
        return Cost(epsilon)

    def describe_release(self) -> str:
        return (
            "The release added normal noise to each coefficient, scaled by the maximum observed "
            f"sensitivity (Chetty and Friedman 2019) in {exact_percent(self.mos_fraction)} of "
            f"the rows, at ε = {exact(self.epsilon)}. It is not formally private."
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
            "Raise n, or the fraction that the server samples.",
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
