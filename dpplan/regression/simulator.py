"""Runs regression plans, reusing whatever earlier plans have in common with them."""

from dataclasses import dataclass

import pandas as pd

from dpplan.blas import one_thread
from dpplan.cache import ResultCache
from dpplan.errors import InputError
from dpplan.formula.design import Design, build_design
from dpplan.formula.intervals import Span
from dpplan.formula.matrix import FEWER_ROWS
from dpplan.memo import WORKINGS, Memo
from dpplan.memory import in_a_job, need
from dpplan.plan.fields import MIN_N
from dpplan.population.base import Population
from dpplan.population.file_facts import FileFacts
from dpplan.population.planning_tables import PlanningTables
from dpplan.population.scenario import POOL_ROWS, ScenarioPopulation, scenario_terms
from dpplan.population.table import TablePopulation
from dpplan.progress import portion, silent
from dpplan.regression.draws import Draws, Setting, describe_setting
from dpplan.regression.fast_engine import sample_fast
from dpplan.regression.least_squares import Fit, fit_ols
from dpplan.regression.mos import with_unseen_rows
from dpplan.regression.peak_memory import Shape, population_bytes, result_bytes
from dpplan.regression.plan import RegressionData, RegressionPlan
from dpplan.regression.release import release_mos, release_sums
from dpplan.regression.result import Result, focus_terms
from dpplan.regression.rows_engine import check_size, sample_rows
from dpplan.regression.samples import Samples, SampleSpec
from dpplan.tables.load import NOTES
from dpplan.types import Progress

MAX_STORED_SUMS = 2 * 10**7
_MEMO_BYTES = 60e6


@dataclass(frozen=True)
class _Stage:
    samples: Samples
    ols: Fit
    setting: Setting


def smallest_n(terms: int) -> int:
    return max(MIN_N, terms + 2)


def _draws_every_row(plan: RegressionPlan, n: int, width: int) -> bool:
    # In a sample this small most rows have real leverage, and drawing them all is no slower.
    small = n <= max(1000, 40 * width)
    # MOS's subsets then hold much of the sample, so one outlier moves both estimate and noise.
    overlapping = plan.privacy.mechanism == "mos" and plan.privacy.mos_fraction > 0.1 and n <= 1e4
    return plan.simulation.engine == "rows" or small or overlapping


def _source(plan: RegressionPlan) -> RegressionData:
    if plan.data is None:
        raise InputError("A table needs a plan with a [data] section that gives its formula.")
    return plan.data


def _cache_key(plan: RegressionPlan) -> str:
    return plan.model_dump_json(exclude={"title", "focus", "tolerances", "solve"})


class Simulator:
    """Plans that differ only in noise share their samples, so a curve over ε is smooth and cheap.

    `data` stands in for the table that a plan names. Results from any table but a shipped
    example stay out of `cache`.
    """

    def __init__(self, data: pd.DataFrame | None = None, cache: ResultCache | None = None) -> None:
        self._data = data
        self._cache = cache
        self._tables = PlanningTables(lambda source: data)
        self._designs: Memo[Design] = Memo(_MEMO_BYTES, lambda each: each.rows.nbytes, WORKINGS)
        self._shapes: Memo[tuple[int, ...]] = Memo(8)
        self._facts: Memo[FileFacts] = Memo(8)
        self._populations: Memo[Population] = Memo(
            _MEMO_BYTES, lambda each: 2 * each.pool.nbytes, WORKINGS
        )
        self._stages: Memo[_Stage] = Memo(
            _MEMO_BYTES, lambda stage: 3 * stage.samples.raw.nbytes, WORKINGS
        )

    def run(self, plan: RegressionPlan, progress: Progress = silent) -> Result:
        cache = None if plan.uses_own_table or self._data is not None else self._cache
        stored = cache.get(_cache_key(plan)) if cache else None
        if stored is not None:
            draws = Draws.from_bytes(stored)
            need(result_bytes(*draws.ols_estimate.shape), "Use fewer runs.")
        else:
            with one_thread():
                draws = self._draw(plan, progress)
            if cache:
                cache.set(_cache_key(plan), draws.to_bytes())
        progress(1.0)
        return Result(plan, draws)

    def table(self, plan: RegressionPlan) -> pd.DataFrame:
        return self._tables.get(_source(plan), plan.folder, plan.columns_used)

    def design(self, plan: RegressionPlan) -> Design:
        """The model's columns, for a plan on a table."""
        source = _source(plan)

        def build() -> Design:
            return build_design(self.table(plan), source.formula, source.where, source.references)

        return self._designs.get((source, plan.folder), lambda: in_a_job(build))

    def table_notes(self, plan: RegressionPlan) -> list[str]:
        """How the table was read. What casts doubt on the results is in the verdict's notes."""
        if plan.data is None:
            return []
        design = self.design(plan)
        notes = [*self.table(plan).attrs.get(NOTES, ()), design.outcome_line]
        return [design.rows_line, *filter(None, notes)]

    def _file_facts(self, plan: RegressionPlan) -> FileFacts:
        def find() -> FileFacts:
            design = self.design(plan)
            filtered_on = [name for node in design.conditions for name in node.names()]
            used, is_sample = [*design.columns_used, *filtered_on], _source(plan).is_sample
            table, measured = self.table(plan), list(design.sources)
            return FileFacts.of(table, design.kept, is_sample, used, measured, design.notes)

        return self._facts.get((_source(plan), plan.folder), find)

    def limits(self, plan: RegressionPlan) -> dict[str, Span]:
        """For each variable that takes public limits, the plan's or else the default ones."""
        return self.population(plan).limits_in_force(plan.privacy.limits, self.sample_size(plan))

    def population(self, plan: RegressionPlan) -> Population:
        def build() -> Population:
            need(population_bytes(*self._pool_shape(plan), plan.data is not None), FEWER_ROWS)
            with one_thread():
                if plan.scenario is not None and self._data is None:
                    return ScenarioPopulation(plan.scenario, plan.effects)
                return TablePopulation(self.design(plan), plan.effects, self._file_facts(plan))

        return self._populations.get(self._population_key(plan), lambda: in_a_job(build))

    def sample_size(self, plan: RegressionPlan) -> int:
        population = self.population(plan)
        n, least = plan.n or len(population.weights), smallest_n(len(population.terms))
        if n < least:
            cause = f"n = {n}" if plan.n else f"The table's count of usable rows, {n},"
            raise InputError(f"{cause} is too small for this model. Set n to {least} or more.")
        return n

    @staticmethod
    def _population_key(plan: RegressionPlan) -> object:
        return plan.model_dump_json(include={"scenario", "data", "effects"}), plan.folder

    def _pool_shape(self, plan: RegressionPlan) -> tuple[int, int]:
        """The population's rows and columns, without building it."""
        if plan.scenario is not None and self._data is None:
            return POOL_ROWS, len(scenario_terms(plan.scenario)) + 1
        # Remembered apart from the design, which a busy server may have dropped.
        key = _source(plan), plan.folder
        rows, width = self._shapes.get(key, lambda: self.design(plan).rows.shape)
        return rows, width

    def make_room(self, plan: RegressionPlan) -> None:
        """Refuse what is too large anywhere, and then ask for the memory."""
        pool_rows, width = self._pool_shape(plan)
        n, runs = plan.n or pool_rows, plan.simulation.runs
        if runs > (most_runs := MAX_STORED_SUMS // width**2):
            raise InputError(
                f"simulation.runs = {runs:,} is too many for a model of {width - 1} terms. Use at "
                f"most {most_runs:,}."
            )
        if by_rows := _draws_every_row(plan, n, width):
            check_size(n, runs, width)
        shape = Shape(plan, n, runs, width, pool_rows, by_rows)
        need(shape.peak_bytes(), shape.remedy)

    def _draw(self, plan: RegressionPlan, progress: Progress) -> Draws:
        progress(0.0)
        self.make_room(plan)
        population = self.population(plan)
        focus_terms(plan, population.terms)  # refuses a misspelt term before the long work
        spec = SampleSpec.of(plan, self.sample_size(plan))
        by_rows = _draws_every_row(plan, spec.n, population.width)

        def sample() -> _Stage:
            engine = sample_rows if by_rows else sample_fast
            samples = engine(population, spec, portion(progress, 0.0, 0.85))
            ols = fit_ols(samples.raw, spec.n, population.whitening)
            return _Stage(samples, ols, describe_setting(population, spec, samples, ols))

        stage = self._stages.get((self._population_key(plan), spec, by_rows), sample)
        samples, ols = stage.samples, stage.ols
        if samples.observed_sensitivity is not None:
            observed = with_unseen_rows(samples.observed_sensitivity, population, spec)
            release = release_mos(ols, observed, spec.n, plan.privacy, spec.seed)
        else:
            noising = portion(progress, 0.85, 1.0)
            release = release_sums(population, samples, plan.privacy, spec.seed, noising)
        return Draws.of(stage.setting, samples, ols, release)
