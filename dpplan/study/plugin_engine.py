"""Runs a plug-in on real rows: the same rows and bounds that the rows engine draws."""

import traceback
from collections.abc import Sequence

import numpy as np

from dpplan.blas import one_thread
from dpplan.privacy.margins import normal_multiplier
from dpplan.regression.draws import Draws, describe_setting
from dpplan.regression.least_squares import fit_ols
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.release import Release
from dpplan.regression.result import Result
from dpplan.regression.rows_engine import row_batches
from dpplan.regression.samples import Samples, SampleSpec, Stream
from dpplan.regression.simulator import Simulator
from dpplan.study.plugins import Bounds, Budget, Estimates, Plugin
from dpplan.types import Floats, Progress


def _raised(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)[1:]  # the first is ours
    message = " ".join(str(error).split())[:200]
    # A script's class reaches a worker without its file's name.
    place = f" at line {frames[0].lineno}, in {frames[0].name}()" if frames else ""
    return f"it raised {type(error).__name__} ({message}){place}"


class _Trial:
    """One cell's answers, filled in a run at a time. A run that fails keeps its NaNs."""

    def __init__(self, plan: RegressionPlan, plugin: Plugin, terms: int) -> None:
        privacy = plan.privacy
        self._mechanism = plugin.unpack()
        self._budget = Budget(privacy.epsilon, privacy.delta, privacy.confidence)
        self._seed = plan.simulation.seed
        self._answers = np.full((4, plan.simulation.runs, terms), np.nan)
        self.first_fault = ""

    def attempt(self, run: int, rows: Floats, lower: Floats, upper: Floats) -> None:
        # Copies, since the plug-in may work in place and other cells share these rows.
        bounds = Bounds(lower[:-1].copy(), upper[:-1].copy(), float(lower[-1]), float(upper[-1]))
        x, y = rows[:-1].copy().T, rows[-1].copy()
        rng = np.random.default_rng([self._seed, int(Stream.NOISE), run])
        try:
            answer = self._mechanism.fit(x, y, bounds, self._budget, rng)
        except (Exception, SystemExit) as error:
            fault = _raised(error)
        else:
            fault = self._keep(run, answer)
        self.first_fault = self.first_fault or fault

    def _keep(self, run: int, answer: Estimates) -> str:
        """Stores what can be used, and says what is wrong with the rest."""
        terms = self._answers.shape[-1]
        try:
            given = Estimates(*answer)
            values = np.array(given[:3] if given.se is None else given, dtype=float)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.shape not in ((3, terms), (4, terms)):
            return f"it didn't return Estimates(estimate, low, high) with {terms} numbers in each"
        finite = np.isfinite(values).all(axis=0)
        values[:, ~finite] = np.nan
        estimate, low, high = values[:3]
        normal_se = (high - low) / (2 * normal_multiplier(self._budget.confidence))
        se = values[3] if len(values) == 4 else normal_se
        usable = (low < high) & (se > 0)
        self._answers[:, run] = np.where(usable, [estimate, se, low, high], np.nan)
        if not finite.all():
            return "it returned NaN or infinity"
        if (low > high).any():
            return "it returned an interval whose low is above its high, as if they were swapped"
        if (se < 0).any():
            return "it returned a negative standard error"
        return "" if usable.all() else "it returned an interval or a standard error of no width"

    def release(self) -> Release:
        estimate, se, low, high = self._answers
        return Release(estimate, se, low, high, repaired=np.zeros(len(estimate), bool), sd=se)


def run_plugin(
    simulator: Simulator, plans: Sequence[RegressionPlan], plugin: Plugin, progress: Progress
) -> list[tuple[Result, str]]:
    """For plans that share their samples: each one's result, and its first failed run's fault."""
    population = simulator.population(plans[0])
    spec = SampleSpec.of(plans[0], simulator.sample_size(plans[0]))
    trials = [_Trial(plan, plugin, len(population.terms)) for plan in plans]
    parts = []
    run = 0
    with one_thread():
        for batch in row_batches(population, spec, progress):
            parts.append(batch.samples)
            bounds = batch.samples.bounds
            for sample in zip(batch.rows, bounds.lower, bounds.upper, strict=True):
                for trial in trials:
                    trial.attempt(run, *sample)
                run += 1
        samples = Samples.joined(parts)
        ols = fit_ols(samples.raw, spec.n, population.whitening)
        setting = describe_setting(population, spec, samples, ols)
    return [
        (
            Result(plan, Draws.of(setting, samples, ols, trial.release())),
            trial.first_fault,
        )
        for plan, trial in zip(plans, trials, strict=True)
    ]
