"""Runs regression plans, reusing whatever earlier plans have in common with them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from dpplan.data.formula.design import Design, build_design
from dpplan.data.formula.intervals import Span
from dpplan.data.formula.matrix import FEWER_ROWS
from dpplan.data.formula.values import column_named, names_of, resolve
from dpplan.data.steps.applying import original_names, prepared
from dpplan.plan.fields import MAX_N, MIN_N
from dpplan.population.base import Population
from dpplan.population.estimator import Fit
from dpplan.population.file_facts import FileFacts
from dpplan.population.planning_tables import PlanningTables
from dpplan.population.scenario import ScenarioPopulation
from dpplan.population.table import TablePopulation
from dpplan.regression.assessment.assessment import focus_terms
from dpplan.regression.assessment.draws import Draws, Outcomes, Setting, describe_setting
from dpplan.regression.estimators.errors import StatedFit, fit_sums, stated_fit
from dpplan.regression.mechanisms.release import SampledRuns
from dpplan.regression.plan import RegressionData, RegressionPlan
from dpplan.regression.simulation.abilities import check_estimator, check_model
from dpplan.regression.simulation.literal import literal_runs, most_literal_rows
from dpplan.regression.simulation.model_size import ModelSize
from dpplan.regression.simulation.peak_memory import Shape, population_bytes, result_bytes
from dpplan.regression.simulation.result import Result
from dpplan.sampling.fast_engine import sample_fast
from dpplan.sampling.probe import Probe, Readings
from dpplan.sampling.rows_engine import most_rows, sample_rows
from dpplan.sampling.samples import Samples, SampleSpec
from dpplan.support.blas import one_thread
from dpplan.support.cache import ResultCache
from dpplan.support.errors import InputError
from dpplan.support.heap import keep_small_arrays
from dpplan.support.memo import WORKINGS, Memo
from dpplan.support.memory import in_a_job, need
from dpplan.support.progress import Progress, portion, silent
from dpplan.support.types import Floats

MAX_STORED_SUMS = 2 * 10**7  # 160 MB an array
_MEMO_BYTES = 60e6


@dataclass(frozen=True)
class _Stage:
    samples: Samples
    fit: Fit
    stated: StatedFit
    setting: Setting
    unseen_bias: Floats
    readings: dict[Probe, Readings]
    group_entries: Floats | None


def smallest_n(population: Population) -> int:
    return max(MIN_N, len(population.terms) + 2, population.structure.fewest_rows)


def _sums_suffice(plan: RegressionPlan, model: ModelSize) -> bool:
    """Whether the fit and its release follow from the sums of the rows' own products."""
    return model.structure.is_plain and not plan.privacy.only_group_errors


def _draws_every_row(plan: RegressionPlan, n: int, model: ModelSize) -> bool:
    if plan.simulation.engine == "rows":
        return True
    # In a sample this small most rows have real leverage, and drawing them all is no slower.
    small = n <= max(1000, 40 * model.width)
    return _sums_suffice(plan, model) and (small or _probe_needs_rows(plan, n))


def _probe_needs_rows(plan: RegressionPlan, n: int) -> bool:
    probe = plan.privacy.probe
    return probe is not None and probe.needs_rows(n)


def _check_rows(plan: RegressionPlan, n: int, model: ModelSize) -> None:
    runs, is_plain = plan.simulation.runs, _sums_suffice(plan, model)
    most = most_rows(runs, model.width) if is_plain else most_literal_rows(runs, model)
    if n <= most:
        return
    subject, remedy = "the rows engine, which draws every row", 'Use engine = "auto", or lower'
    if is_plain and _probe_needs_rows(plan, n):
        subject, remedy = f"{plan.privacy.long_label}, which needs every row drawn", "Lower"
    raise InputError(
        f"n = {n:,} is too large for {subject}: with {runs:,} runs of this model it takes at most "
        f"n = {most:,}. {remedy} n or the runs."
    )


def _source(plan: RegressionPlan) -> RegressionData:
    if plan.data is None:
        raise InputError("A table needs a plan with a [data] section that gives its formula.")
    return plan.data


def _cache_key(plan: RegressionPlan) -> str:
    idle = {"title", "tolerances", "solve"}
    return plan.model_dump_json(exclude=idle if plan.privacy.favours_focus else {*idle, "focus"})


class Simulator:
    """Plans that differ only in noise share their samples, so a curve over ε is smooth and cheap.

    `data` stands in for the table that a plan names. Results from any table but a shipped
    example stay out of `cache`, and so do a plug-in's, whose code may change. The other plans
    are first offered to `elsewhere`, which gives their draws or declines.
    """

    def __init__(
        self,
        data: pd.DataFrame | None = None,
        cache: ResultCache | None = None,
        elsewhere: Callable[[Shape], Draws | None] = lambda shape: None,
    ) -> None:
        keep_small_arrays()
        self._data = data
        self._cache = cache
        self._elsewhere = elsewhere
        self._tables = PlanningTables(lambda source: data)
        self._designs: Memo[Design] = Memo(_MEMO_BYTES, lambda each: each.rows.nbytes, WORKINGS)
        self._prepared: Memo[pd.DataFrame] = Memo(2, pool=WORKINGS)
        self._sizes: Memo[ModelSize] = Memo(8)
        self._facts: Memo[FileFacts] = Memo(8)
        self._populations: Memo[Population] = Memo(
            _MEMO_BYTES, lambda each: 2 * each.pool.nbytes, WORKINGS
        )
        self._stages: Memo[_Stage] = Memo(
            _MEMO_BYTES, lambda stage: 3 * stage.samples.raw.nbytes, WORKINGS
        )

    def run(
        self,
        plan: RegressionPlan,
        progress: Progress = silent,
        alongside: Sequence[RegressionPlan] = (),
    ) -> Result:
        """Plans `alongside` differ only in their release. One drawing of the rows serves all."""
        is_shared = self._data is None and not plan.uses_own_table and plan.privacy.is_built_in
        cache = self._cache if is_shared else None
        stored = cache.get(_cache_key(plan)) if cache else None
        if stored is not None:
            draws = Draws.from_bytes(stored)
            need(result_bytes(*draws.ols_estimate.shape), "Use fewer runs.")
        else:
            progress(0.0)
            with one_thread():
                shape = self.make_room(plan)
                offered = self._elsewhere(shape) if is_shared and not alongside else None
                draws = offered or self._draw(plan, alongside, progress)
            if cache:
                cache.set(_cache_key(plan), draws.to_bytes())
        progress(1.0)
        return Result(plan, draws)

    def _file(self, plan: RegressionPlan) -> pd.DataFrame:
        return self._tables.get(_source(plan), plan.folder, plan.columns_used)

    def table(self, plan: RegressionPlan) -> pd.DataFrame:
        """After the plan's steps."""
        file, source = self._file(plan), _source(plan)
        if not source.steps:
            return file
        key = source.reading(), source.steps, plan.folder, tuple(file.columns)
        return self._prepared.get(key, lambda: in_a_job(lambda: prepared(file, source.steps)))

    def design(self, plan: RegressionPlan) -> Design:
        """The model's columns, for a plan on a table."""
        source = _source(plan)

        def build() -> Design:
            table, unit = self.table(plan), source.unit_column
            return build_design(table, source.formula, source.where, source.references, unit)

        return self._designs.get((source, plan.folder), lambda: in_a_job(build))

    def design_notes(self, plan: RegressionPlan) -> list[str]:
        """What the model makes of its table. Notes on the table itself come with the verdict."""
        design = self.design(plan) if plan.data else None
        return list(filter(None, [design.rows_line, design.outcome_line])) if design else []

    def _file_facts(self, plan: RegressionPlan) -> FileFacts:
        def find() -> FileFacts:
            design = self.design(plan)
            filtered_on = [name for node in design.conditions for name in node.names()]
            used, is_sample = [*design.columns_used, *filtered_on], _source(plan).is_sample
            table, measured = self.table(plan), list(design.sources)
            facts = FileFacts.of(table, design.kept, is_sample, used, measured, design.notes)
            originals = original_names(_source(plan).steps, names_of(self._file(plan)))
            return replace(facts, originals=originals)

        return self._facts.get((_source(plan), plan.folder), find)

    def limits(self, plan: RegressionPlan) -> dict[str, Span]:
        """For each variable that takes public limits, the plan's or else the default ones."""
        stated = self.stated_limits(plan)
        return self.population(plan).limits_in_force(stated, self.sample_size(plan))

    def stated_limits(self, plan: RegressionPlan) -> Mapping[str, Span]:
        return {**plan.privacy.limits, **self.servers_limits(plan)}

    def servers_limits(self, plan: RegressionPlan) -> dict[str, Span]:
        """Those that bear on the model, under the names that its steps give the columns."""
        if plan.server is None or plan.data is None or not plan.server.limits:
            return {}
        design, columns = self.design(plan), names_of(self._file(plan))
        if plan.server.is_about(plan.data):
            plan.server.check_limits(columns)
        fixed = {resolve(name, columns): ends for name, ends in plan.server.limits.items()}
        originals = original_names(plan.data.steps, columns).items()
        limits = design.limits_that_fit({now: fixed[was] for now, was in originals if was in fixed})
        return {name: ends for name, ends in limits.items() if name in design.sources}

    def population(self, plan: RegressionPlan) -> Population:
        def build() -> Population:
            need(population_bytes(self._size(plan)), FEWER_ROWS)
            with one_thread():
                if plan.scenario is not None and self._data is None:
                    return ScenarioPopulation(plan.scenario, plan.effects, plan.estimator)
                design, file = self.design(plan), self._file_facts(plan)
                choices = _source(plan).group_choices
                population = TablePopulation(design, plan.effects, file, plan.estimator, choices)
                if file.repeated_id:
                    ids = column_named(self.table(plan), file.repeated_id)[design.kept]
                    population.allow_for(pd.factorize(ids, use_na_sentinel=False)[0])
                return population

        return self._populations.get(self._population_key(plan), lambda: in_a_job(build))

    def sample_size(self, plan: RegressionPlan) -> int:
        population = self.population(plan)
        n, least = self._n(plan, len(population.weights)), smallest_n(population)
        if n < least:
            cause = f"n = {n}" if plan.n else f"The table's count of usable rows, {n},"
            remedy = f"Set n to {least} or more."
            if not plan.n and (whole := _source(plan).confidential_rows):
                cause = f"Its share of the {whole:,} confidential rows, {n},"
                remedy = f"It needs {least} or more."
            shares, what = population.structure.cluster_shares, "this model"
            if shares is not None and n < population.structure.fewest_rows:
                what = f"{len(shares):,} clusters"
            raise InputError(f"{cause} is too small for {what}. {remedy}")
        return n

    def _n(self, plan: RegressionPlan, rows_used: int) -> int:
        if plan.n or not _source(plan).confidential_rows:
            return plan.n or rows_used
        return _source(plan).scaled(rows_used, len(self._file(plan)))

    def sample_spec(self, plan: RegressionPlan) -> SampleSpec:
        focus = focus_terms(plan, self.population(plan).terms)
        spec = plan.sample_spec(self.sample_size(plan), self.stated_limits(plan))
        return spec._replace(focus=tuple(focus)) if plan.privacy.favours_focus else spec

    def largest_n(self, plan: RegressionPlan) -> int:
        """By the auto engine."""
        if _probe_needs_rows(plan, MAX_N):
            return min(MAX_N, most_rows(plan.simulation.runs, self._size(plan).width))
        return MAX_N

    @staticmethod
    def _population_key(plan: RegressionPlan) -> object:
        return plan.model_dump_json(include={"scenario", "data", "effects"}), plan.folder

    def _size(self, plan: RegressionPlan) -> ModelSize:
        if plan.scenario is not None and self._data is None:
            return ModelSize.of_scenario(plan.scenario)
        source = _source(plan)

        def find() -> ModelSize:
            return ModelSize.of_design(self.design(plan), source.group_choices)

        # Remembered apart from the design, which a busy server may have dropped.
        return self._sizes.get((source, plan.folder), find)

    def check_releasable(self, plan: RegressionPlan) -> None:
        """Refuse what its table, n, mechanism or server doesn't allow, without simulating it."""
        check_estimator(plan)
        check_model(plan, self.population(plan))
        self.sample_size(plan)

    def make_room(self, plan: RegressionPlan) -> Shape:
        """Refuse what can't be run anywhere, and then ask for the memory."""
        check_estimator(plan)
        model = self._size(plan)
        n, runs = self._n(plan, model.pool_rows), plan.simulation.runs
        if runs > (most_runs := MAX_STORED_SUMS // model.stored_a_run):
            raise InputError(
                f"simulation.runs = {runs:,} is too many for a model of {model.estimands} terms. "
                f"Use at most {most_runs:,}."
            )
        if by_rows := _draws_every_row(plan, n, model):
            _check_rows(plan, n, model)
        shape = Shape(plan, n, runs, model, by_rows)
        need(shape.peak_bytes(), shape.remedy)
        return shape

    def _draw(
        self, plan: RegressionPlan, alongside: Sequence[RegressionPlan], progress: Progress
    ) -> Draws:
        population = self.population(plan)
        check_model(plan, population)
        spec, is_plain = self.sample_spec(plan), _sums_suffice(plan, self._size(plan))
        every_row = _draws_every_row(plan, spec.n, self._size(plan))
        by_rows, is_literal = every_row and is_plain, every_row and not is_plain
        probes = frozenset(filter(None, (each.privacy.probe for each in (plan, *alongside))))
        split = 0.05 if is_literal else 0.85
        stage = self._stages.get(
            (self._population_key(plan), spec, by_rows, probes),
            lambda: _sample(population, spec, by_rows, probes, portion(progress, 0.0, split)),
        )
        privacy, samples, rest = plan.privacy, stage.samples, portion(progress, split, 1.0)
        if is_literal:
            outcomes = literal_runs(population, spec, privacy, rest)
        else:
            readings = stage.readings[privacy.probe] if privacy.probe else {}
            runs = SampledRuns(population, spec, samples, stage.fit, readings, stage.group_entries)
            outcomes = Outcomes(
                stage.stated,
                privacy.release(runs, rest),
                samples.bounds.escaped,
                samples.shifts,
                stage.fit.error_sd,
                stage.group_entries,
            )
        return Draws.of(population, stage.setting, outcomes, stage.unseen_bias, privacy.confidence)


def _sample(
    population: Population,
    spec: SampleSpec,
    by_rows: bool,
    probes: frozenset[Probe],
    progress: Progress,
) -> _Stage:
    if by_rows:
        samples, readings = sample_rows(population, spec, progress, probes)
    else:
        end = 0.4 if probes else 1.0
        samples = sample_fast(population, spec, portion(progress, 0.0, end))
        readings = {each: each.draw(population, spec, portion(progress, end, 1)) for each in probes}
    fit = fit_sums(population, samples.raw, spec.n)
    stated = stated_fit(population, samples, fit, spec.n)
    group_entries = stated.entries if spec.group_errors else None
    if samples.group_squares is not None:
        group_entries = stated_fit(population, samples, fit, spec.n, group_errors=True).entries
    setting, unseen_bias = describe_setting(population, spec, samples, fit)
    return _Stage(samples, fit, stated, setting, unseen_bias, readings, group_entries)


def run_regression(
    plan: RegressionPlan, *, data: pd.DataFrame | None = None, progress: Progress = silent
) -> Result:
    return Simulator(data).run(plan, progress)
