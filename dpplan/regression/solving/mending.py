"""Changes to a model whose own intervals miss, or whose rows aren't independent."""

from collections.abc import Iterator
from contextlib import suppress

from dpplan.data.formula.reading import with_errors
from dpplan.plan.remedy import Remedy
from dpplan.regression.assessment.model_miss import why_the_model_misses
from dpplan.regression.mechanisms.base import PUBLIC_ONLY
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.support.errors import InputError

_BECOMES_THE_UNIT = (
    "If those groups are small, each becomes the privacy unit. That protects all of its rows "
    "together, and needs more noise."
)


def _with_errors(
    simulator: Simulator, result: Result, title: str, how: str, cluster: str
) -> Iterator[Remedy]:
    plan = result.plan
    assert plan.data is not None
    with suppress(InputError):  # the command has no words for those errors
        formula = with_errors(plan.data.formula, simulator.table(plan), cluster or None)
        changes = {"data.formula": formula}
        if cluster and not plan.privacy.uses_limits:
            changes |= plan.privacy.with_bounds("public")
        caution = _BECOMES_THE_UNIT * bool(cluster and plan.data.unit is None)
        yield Remedy(title, "analyst", changes, how, caution, mends_the_model=True)


def model_remedies(simulator: Simulator, result: Result) -> Iterator[Remedy]:
    plan, setting, metrics = result.plan, result.setting, result.metrics
    if setting.file.repeats and not plan.privacy.only_classical_errors:
        name = setting.file.repeated_id
        how = f'Rows with one "{name}" may be alike. Errors clustered by it allow for that.'
        yield from _with_errors(simulator, result, "Use clustered errors", how, name)
    if (worst := metrics.least_covered(metrics.model_covers_well, result.focus)) is None:
        return
    miss = why_the_model_misses(plan, setting, metrics, worst)
    how = f"The intervals for {result.terms[worst]} miss at any ε, because {miss.why}."
    if miss.scenario_changes:
        yield Remedy(miss.title, "analyst", miss.scenario_changes, how, mends_the_model=True)
        if plan.privacy.pays_for_bounds and miss.errors is None:  # a further column to bound
            changes = {**miss.scenario_changes, **plan.privacy.with_bounds("public")}
            how += " This also uses public limits, which cost no ε."
            yield Remedy(miss.title, "analyst", changes, how, PUBLIC_ONLY, mends_the_model=True)
    elif miss.errors:
        cluster = setting.model.group * (miss.errors == "clustered")
        yield from _with_errors(simulator, result, miss.title, how, cluster)
