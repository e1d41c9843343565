"""Noisy Newton steps from a public file's fit, after Avella-Medina, Bradshaw and Loh (2023)."""

from itertools import count
from typing import Annotated

from pydantic import Field

from dpplan.display.formatting import exact, exact_percent, listing, number
from dpplan.plan.fields import between
from dpplan.plan.remedy import Cause
from dpplan.population.base import Population
from dpplan.population.model_facts import ModelFacts
from dpplan.population.rows import Rows
from dpplan.population.structure import Feature
from dpplan.privacy.composition import Cost
from dpplan.privacy.noise import GAUSSIAN
from dpplan.regression.estimators.generalised import Logit, Poisson, Probit
from dpplan.regression.estimators.instruments import TwoStageLeastSquares
from dpplan.regression.estimators.least_squares import LeastSquares
from dpplan.regression.mechanisms.base import Assumption, Mechanism, register
from dpplan.regression.mechanisms.newton.fast import (
    FastRuns,
    Guides,
    guide_and_unseen,
    runs_a_guide,
)
from dpplan.regression.mechanisms.newton.guide import real_guide
from dpplan.regression.mechanisms.newton.literal import NewtonServer
from dpplan.regression.mechanisms.release import Release, Releaser, SampledRuns
from dpplan.sampling.samples import SampleBounds, SampleSpec
from dpplan.support.progress import Progress, silent

_LONG_TAILS = "If a variable has a long tail, it may also help to cap it or take its log."


@register
class Newton(Mechanism):
    mechanism: str = "newton"
    fidelity: Annotated[float, between(0, 1)] = Field(
        0.7,
        title="Faithfulness of the synthetic file (%)",
        description="How well your synthetic file keeps the relations between columns: at 100% "
        "all of them, and at 0% none. The simulated server starts from a small sample in which "
        "the rest of each column is shuffled. If you don't know, leave it.",
    )

    label = "Newton steps"
    takes_bounds = False
    can_fit = (LeastSquares, TwoStageLeastSquares, Logit, Probit, Poisson)
    allows = frozenset(Feature)
    only_group_errors = favours_focus = True
    noise_decay = 0.45  # since spare ε buys a wider clip
    most_coverage_loss = 0.03
    repairs_sums = False
    assumption = Assumption(
        "fidelity",
        "the faithfulness of the synthetic file",
        (0, 0.4, 0.7, 1),
        "Only the server's starting point varies here. The confidential data are still taken to be "
        "like the planning file, so a file with false relations still gives a false power. The "
        "server corrects its start with private releases, so this matters most at a small n·ε.",
    )
    status = "No server is known to run Newton steps today. An operator would have to adopt them."
    fallbacks = {
        "laplace": "the default for a linear model",
        "mos": "which the Urban Institute's version 2 server runs",
    }
    advantage = (
        "The server starts from the synthetic file's fit, needs no limits, and favours the terms "
        "in focus. Other terms can get much wider intervals."
    )
    references = {
        "Avella-Medina": "Avella-Medina, M., C. Bradshaw and P.-L. Loh (2023). Differentially "
        "private inference via noisy optimization. Annals of Statistics 51(5), 2067–2092.",
        "Balle and Wang": "Balle, B. and Y.-X. Wang (2018). Improving the Gaussian mechanism for "
        "differential privacy: analytical calibration and optimal denoising. International "
        "Conference on Machine Learning, 394–403.",
    }

    @property
    def probe(self) -> Guides:
        return Guides(self.fidelity)

    @property
    def guarantee(self) -> str:
        return f"{super().guarantee}, apart from anything that the synthetic file reveals"

    def server(self, population: Population, spec: SampleSpec) -> NewtonServer:
        sigma = GAUSSIAN.scale(self.epsilon, self.delta)
        return NewtonServer(population, spec, sigma, self.confidence)

    def release(self, runs: SampledRuns, progress: Progress) -> Release:
        return FastRuns(self.server(runs.population, runs.spec), runs).release(progress)

    def releaser(self, population: Population, spec: SampleSpec) -> Releaser:
        server, readings = self.server(population, spec), self.probe.draw(population, spec, silent)
        runs = count()

        def release(rows: Rows, bounds: SampleBounds) -> Release:
            batch = next(runs) // runs_a_guide(spec.runs)
            return server.release(rows, *guide_and_unseen(readings, batch))

        return release

    def rehearser(self, population: Population, spec: SampleSpec) -> Releaser:
        server = self.server(population, spec)
        guide = real_guide(population, server.coordinates)
        return lambda rows, bounds: server.release(rows, guide)

    def cost(self, epsilon: float, delta: float) -> Cost:
        return GAUSSIAN.cost(epsilon, delta)

    def describe_release(self) -> str:
        return (
            "The release started from the synthetic file's fit, and corrected it by Newton steps "
            "on clipped totals (after Avella-Medina, Bradshaw and Loh 2023). Their Gaussian noise "
            f"(Balle and Wang 2018) came to ε = {exact(self.epsilon)} and δ = {self.delta:g} in "
            "all, in shares that favoured the terms in focus. The synthetic file was simulated as "
            f"a small sample with {exact_percent(1 - self.fidelity)} of each column shuffled. "
            f"{self.status}"
        )

    def describe_model(self, model: ModelFacts) -> str:
        sentences = {
            "That budget also paid for two sets of noisy means for the levels of "
            f"{listing(model.shared)}.": model.shared,
            f"Rows were demeaned within {model.nested}, which costs nothing.": model.nested,
        }
        return " ".join(words for words, applies in sentences.items() if applies)

    def describe_intervals(self) -> str:
        return "add the noise of every step to a robust or clustered variance"

    def why_runs_fail(self, failing: str, n: int) -> Cause:
        reason = f"{failing}: the noise swamps the sums that a step is taken from."
        return Cause("failed", "noise swamps the data", reason, "Raise ε or n, or fit fewer terms.")

    def why_biased(self, missing: str, shift: float) -> Cause:
        reason = (
            f"{missing}: the server clips the pull of rare, extreme rows, which shifts the "
            f"estimate by {number(shift, 2)}."
        )
        remedy = f"Raise ε or n, so that it clips less. {_LONG_TAILS}"
        return Cause("biased", "extreme rows are clipped", reason, remedy)

    def why_too_narrow(self, missing: str) -> Cause:
        reason = f"{missing}: the estimate strays further than its released standard error says."
        remedy = f"Raise ε or n. {_LONG_TAILS}"
        return Cause("undercovers", "intervals too narrow", reason, remedy)
