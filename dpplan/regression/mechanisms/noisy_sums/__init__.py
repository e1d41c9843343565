"""Laplace or Gaussian noise on the sums of squares and products (Barrientos et al. 2024)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

from dpplan.display.formatting import exact, listing
from dpplan.plan.remedy import Cause, Remedy
from dpplan.population.base import Population
from dpplan.population.model_facts import ModelFacts
from dpplan.population.structure import Feature
from dpplan.privacy.composition import Cost
from dpplan.privacy.noise import GAUSSIAN, LAPLACE, Noise
from dpplan.regression.estimators.instruments import TwoStageLeastSquares
from dpplan.regression.estimators.least_squares import LeastSquares
from dpplan.regression.mechanisms.base import COUNT_THE_NOISE, Mechanism, register
from dpplan.regression.mechanisms.noisy_sums.engines import from_rows, from_sums
from dpplan.regression.mechanisms.noisy_sums.server import SumsServer
from dpplan.regression.mechanisms.release import Release, Releaser, SampledRuns
from dpplan.sampling.samples import SampleSpec
from dpplan.support.progress import Progress


class NoisySums(Mechanism):
    noise: ClassVar[Noise]
    source: ClassVar[str]  # of the noise
    options = ("calibration", "interval")
    can_fit = (LeastSquares, TwoStageLeastSquares)
    allows = frozenset(Feature)
    is_unbiased = True
    references = {
        "Balle and Wang": "Balle, B. and Y.-X. Wang (2018). Improving the Gaussian mechanism for "
        "differential privacy: analytical calibration and optimal denoising. International "
        "Conference on Machine Learning, 394–403.",
        "Barrientos et al.": "Barrientos, A. F., A. R. Williams, J. Snoke and C. M. Bowen (2024). "
        "A feasibility study of differentially private summary statistics and regression analyses "
        "with evaluations on administrative and survey data. Journal of the American Statistical "
        "Association 119(545), 52–65.",
        "Dwork et al.": "Dwork, C., F. McSherry, K. Nissim and A. Smith (2006). Calibrating noise "
        "to sensitivity in private data analysis. Theory of Cryptography, 265–284.",
        "Ferrando et al.": "Ferrando, C., S. Wang and D. Sheldon (2020). General-purpose "
        "differentially-private confidence intervals. arXiv:2006.07749.",
    }

    def release(self, runs: SampledRuns, progress: Progress) -> Release:
        return from_sums(SumsServer(runs.population, self, self.noise, runs.spec), runs, progress)

    def releaser(self, population: Population, spec: SampleSpec) -> Releaser:
        return partial(from_rows, SumsServer(population, self, self.noise, spec), population)

    def describe_model(self, model: ModelFacts) -> str:
        parts = {
            f"two sets of noisy means for the levels of {listing(model.shared)}": model.shared,
            f"a further release for the {model.errors} errors": model.errors != "classical",
        }
        paid = [words for words, applies in parts.items() if applies]
        sentences = {
            f"That budget also paid for {listing(paid)}.": paid,
            f"Rows were demeaned within {model.nested}, which costs nothing.": model.nested,
        }
        return " ".join(words for words, applies in sentences.items() if applies)

    def cost(self, epsilon: float, delta: float) -> Cost:
        return self.noise.cost(epsilon, delta)

    @property
    def long_label(self) -> str:
        return f"{self.label} noise"

    def describe_release(self) -> str:
        delta = f" and δ = {self.delta:g}" if self.uses_delta else ""
        scaled = ", and then rescaled to [−1, 1]" if self.calibration == "tight" else ""
        return (
            f"The release added {self.long_label} ({self.source}) at ε = {exact(self.epsilon)}"
            f"{delta} to the sums of squares and products (Barrientos et al. 2024). "
            f"{self.describe_clipping()}{scaled}."
        )

    def describe_intervals(self) -> str:
        bootstrap = ", as in the parametric bootstrap of Ferrando et al. (2020)"
        return super().describe_intervals() + ("" if self.ignores_noise else bootstrap)

    def why_runs_fail(self, failing: str, n: int) -> Cause:
        reason = f"{failing}: the sample or the noisy sums leave nothing to fit."
        return replace(super().why_runs_fail(failing, n), reason=reason)

    def remedies(self) -> Iterator[Remedy]:
        tight = {"privacy.calibration": "tight"}
        rescale = "Rescaling every variable to [-1, 1] needs less noise for the same guarantee."
        yield Remedy("Calibrate the noise tightly", "operator", tight, rescale)
        yield (adaptive := self.adaptive_bounds())
        if self.calibration != "tight" and self.bounds != "dp-adaptive":
            both, how = {**adaptive.changes, **tight}, f"{adaptive.how} {rescale}"
            yield Remedy("Use adaptive bounds and tight calibration", "operator", both, how)
        yield COUNT_THE_NOISE


@register
class Laplace(NoisySums):
    mechanism: str = "laplace"
    label, noise, source = "Laplace", LAPLACE, "Dwork et al. 2006"
    advantage = "Laplace noise is smaller in small models and at large ε, and needs no δ."


@register
class Gaussian(NoisySums):
    mechanism: str = "gaussian"
    label, noise, source = "Gaussian", GAUSSIAN, "Balle and Wang 2018"
    advantage = "Gaussian noise grows more slowly with the number of columns."
