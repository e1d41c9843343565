"""Everything that a simulation drew. Tolerances and focus are applied to it afterwards."""

import io
import json
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from dpplan.data.formula.intervals import Span
from dpplan.population.base import Population, PublicLimits
from dpplan.population.estimator import Fit
from dpplan.population.file_facts import FileFacts
from dpplan.population.marginal import Continuous
from dpplan.population.model_facts import ModelFacts
from dpplan.population.table import TablePopulation
from dpplan.population.tails import too_few_rows
from dpplan.privacy.bounds.rules import NO_BOUNDS
from dpplan.regression.assessment.joint_tests import (
    TEST_FIGURES,
    StatedTest,
    p_values,
    stated_tests,
)
from dpplan.regression.assessment.predictions import prediction_coverage
from dpplan.regression.estimators.errors import StatedFit, fit_sums
from dpplan.regression.mechanisms.release import Release
from dpplan.sampling.samples import Samples, SampleSpec
from dpplan.support.types import Bools, Floats

# Half as much again as the share that dp-range aims to clip at each end.
_TIED_SHARE = 0.0015


@dataclass(frozen=True)
class VariableBounds:
    """How one numeric variable was bounded, in the median run."""

    name: str
    lower: float
    upper: float
    clipped_share: float
    escaped_share: float
    tied: bool  # so many rows share its least or greatest value that dp-range can't aim there


@dataclass(frozen=True)
class Setting:
    """The facts that explain a result."""

    n: int
    terms: tuple[str, ...]
    truth: tuple[float, ...]
    ols_target: tuple[float, ...]  # what the fit estimates: not the truth if the model is wrong
    clipping_bias: tuple[float, ...]
    unseen_bias: tuple[float, ...]  # the part of it from a sample's unseen tails
    bounds: tuple[VariableBounds, ...]
    rarest_category: str
    rarest_share: float
    limits: dict[str, Span]  # the public limits in force, if the plan uses any
    references: dict[str, str]  # each factor's reference level
    formula: str  # spelt out, if the plan is on a table
    file: FileFacts
    file_se: tuple[float, ...]
    too_few_rows: str  # why the file is too small for a verdict, if it is
    model: ModelFacts
    tests: tuple[StatedTest, ...]


def _is_tied(population: Population, column: int, n: int) -> bool:
    marginal = population.marginal_with_tails(column, n)
    return max(marginal.tie_at(0.0)[1], 1 - marginal.tie_at(1.0)[0]) > _TIED_SHARE


def _describe_bounds(
    population: Population, spec: SampleSpec, samples: Samples, typical: PublicLimits
) -> tuple[VariableBounds, ...]:
    described = []
    clips = samples.clipped is not samples.raw
    for variable in population.variables:
        if variable.numeric:
            column = variable.columns[0]
            lower, upper = float(typical.lower[column]), float(typical.upper[column])
            values, share = population.rows.columns[column], 0.0
            if clips and isinstance(marginal := population.marginal(column), Continuous):
                share = marginal.share_outside(lower, upper)
            elif clips:
                is_public = spec.bounds.is_public
                within = typical.rows.columns[column] if is_public else values.clip(lower, upper)
                share = float(population.weights @ (values != within))
            if spec.bounds.clips and len(unseen := population.unseen(spec.n)[0][column]):
                outside = ~np.isclose(unseen, unseen.clip(lower, upper), rtol=1e-12, atol=0)
                share += float(population.unseen(spec.n)[1] @ outside)
            escaped = float(samples.bounds.escaped[:, column].mean())
            tied = escaped > 0 and _is_tied(population, column, spec.n)
            described.append(VariableBounds(variable.name, lower, upper, share, escaped, tied))
    return tuple(described)


def beside(bias: Floats, unseen_bias: Floats) -> Floats:
    """The unseen tails' bias, turned so that it never cancels that of the file's own rows."""
    return np.where(bias == 0, unseen_bias, np.copysign(unseen_bias, bias))


def describe_setting(
    population: Population, spec: SampleSpec, samples: Samples, ols: Fit
) -> tuple[Setting, Floats]:
    """With the unseen tails' bias in every estimand."""
    shift = unseen = np.zeros(population.estimands.count)
    if samples.clipped is not samples.raw:
        shifts = fit_sums(population, samples.clipped, spec.n).estimate - ols.estimate
        if (known := np.isfinite(shifts[:, 0])).any():
            shift = population.carry(np.median(shifts[known], axis=0)[:, None])[:, 0]
    lower, upper = np.median(samples.bounds.lower, axis=0), np.median(samples.bounds.upper, axis=0)
    typical = spec.public_limits(population) or PublicLimits(lower, upper, population.pool)
    if spec.bounds.clips:
        unseen = beside(shift, population.unseen_bias(spec.n, typical))
    terms = len(population.terms)
    design = population.design if isinstance(population, TablePopulation) else None
    has_tails = design is not None and population.file.is_sample and design.sources
    limits = population.limits_in_force(dict(spec.limits), spec.n) if spec.bounds.is_public else {}
    setting = Setting(
        spec.n,
        population.terms,
        tuple(population.truth.tolist()),
        tuple(population.terms_at(population.estimator.coefficients).tolist()),
        tuple((shift + unseen)[:terms].tolist()),
        tuple(unseen[:terms].tolist()),
        () if spec.bounds == NO_BOUNDS else _describe_bounds(population, spec, samples, typical),
        *population.rarest_category,
        limits=limits,
        references={name: levels[0] for name, levels in design.levels.items()} if design else {},
        formula=design.spelt_out if design else "",
        file=population.facts_at(spec.n),
        file_se=tuple(population.file_se.tolist()),
        too_few_rows=too_few_rows(population.file.rows) if has_tails else "",
        model=ModelFacts.of(population, spec.n),
        tests=stated_tests(population),
    )
    return setting, unseen


_SETTING = TypeAdapter(Setting)


def _by_field(value: Any) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in fields(value)}


class Outcomes(NamedTuple):
    """What an engine gives for every run and estimand."""

    stated: StatedFit
    release: Release
    escaped: Bools  # for each column's bounds
    shifts: Floats | None  # in the coefficients, by large clusters' own effects
    error_sd: Floats | None = None  # without privacy
    group_entries: Floats | None = None  # the same fit's, where the release has group errors


@dataclass(frozen=True)
class Draws:
    """Arrays have one row a run and, if they have columns, one a term."""

    setting: Setting
    ols_estimate: Floats
    ols_se: Floats
    like_se: Floats  # as `ols_se`, but robust or clustered where the release can be nothing else
    escaped: Bools
    test_p_values: Floats  # (runs, joint tests, joint_tests.TEST_FIGURES)
    predictions: Floats  # the prediction interval's coverage, with privacy and without
    release: Release

    @classmethod
    def of(
        cls,
        population: Population,
        setting: Setting,
        outcomes: Outcomes,
        unseen_bias: Floats,
        confidence: float,
    ) -> "Draws":
        """The samples hold only the file's rows, so the unseen tails' bias is added here."""
        (ols, entries), release, estimands = outcomes.stated, outcomes.release, population.estimands
        moved = unseen_bias
        if outcomes.shifts is not None:
            shifts = population.carry(outcomes.shifts.T).T
            ols, moved = ols + shifts, moved + shifts
        estimate, low, high = (
            each + moved for each in (release.estimate, release.low, release.high)
        )
        like = entries if outcomes.group_entries is None else outcomes.group_entries
        tests = np.full((len(ols), len(estimands.tests), len(TEST_FIGURES)), np.nan)
        if estimands.tests and release.covariances is not None:
            targets = estimands.at(population.estimator.coefficients[None]).values[0]
            private = estimate, np.hstack([release.se**2, release.covariances])
            fits = private, (ols, entries), (ols, like)
            freedom = setting.model.freedom
            tests = np.dstack([p_values(estimands, *each, targets, freedom) for each in fits])
        predictions = np.column_stack(
            [
                prediction_coverage(population, setting.n, *each, confidence)
                for each in ((estimate, release.error_sd), (ols, outcomes.error_sd))
            ]
        )
        own = np.s_[:, : len(setting.terms)]
        se, sd = release.se[own], release.sd[own]
        p_value = None if release.p_value is None else release.p_value[own]
        ends = low[own], high[own]
        release = Release(
            estimate[own], se, *ends, sd, release.repaired, release.fault, p_value=p_value
        )
        escaped = np.asarray(outcomes.escaped.any(axis=1))
        errors = np.sqrt(entries[own]), np.sqrt(like[own])
        return cls(setting, ols[own], *errors, escaped, tests, predictions, release)

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        buffer.write(json.dumps(self.setting, default=_by_field).encode() + b"\n")
        fits = self.ols_estimate, self.ols_se, self.like_se
        for array in (
            *fits,
            self.escaped,
            self.test_p_values,
            self.predictions,
            *self.release.arrays,
            *([] if self.release.p_value is None else [self.release.p_value]),
        ):
            np.save(buffer, array, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Draws":
        buffer = io.BytesIO(content)
        setting = _SETTING.validate_python(json.loads(buffer.readline()))
        arrays = []
        while buffer.tell() < len(content):
            arrays.append(np.load(buffer, allow_pickle=False))
        estimate, se, like_se, escaped, tests, predictions, *release = arrays
        released = replace(Release(*release[:6]), p_value=release[6] if release[6:] else None)
        return cls(setting, estimate, se, like_se, escaped, tests, predictions, released)
