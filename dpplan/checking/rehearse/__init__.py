"""One literal release from rows that the user gives, for checking and teaching."""

from contextlib import suppress

import numpy as np
import pandas as pd

from dpplan.checking.rehearse.given import GivenRows, ScenarioRows, TableRows
from dpplan.checking.rehearse.releasing import release_of
from dpplan.data.steps.applying import prepared
from dpplan.data.tables.corrections import corrected
from dpplan.population.table import TablePopulation
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.abilities import check_estimator, check_model
from dpplan.regression.simulation.simulator import Simulator, smallest_n
from dpplan.support.blas import one_thread
from dpplan.support.errors import InputError

_FIGURES = ("estimate", "se", "low", "high")


def _seeded(plan: RegressionPlan, seed: int) -> RegressionPlan:
    """`with_changes` would lose a plug-in that is an object in memory."""
    checked = RegressionPlan.from_dict(
        {"simulation": plan.simulation.model_dump() | {"seed": seed}}
    )
    return plan.model_copy(update={"simulation": checked.simulation})


def _checked(plan: object, data: object, rows: object, seed: int | None) -> RegressionPlan:
    if not isinstance(plan, RegressionPlan):
        raise InputError('Only a plan of kind = "regression" can be rehearsed on given rows.')
    for name, frame in ({"rows": rows} | ({} if data is None else {"data": data})).items():
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"{name} must be a pandas DataFrame, not {type(frame).__name__}.")
        if not len(frame):
            raise InputError(f"{name} is empty. Give a DataFrame with at least one row.")
    check_estimator(plan)
    if seed is not None:
        plan = _seeded(plan, int(seed) if isinstance(seed, np.integer) else seed)
    # An assumed effect would move the planning file's outcome, and with it the bounds.
    return plan if plan.data is None else plan.model_copy(update={"effects": {}})


def _given_rows(simulator: Simulator, plan: RegressionPlan, rows: pd.DataFrame) -> GivenRows:
    population = simulator.population(plan)
    if plan.data is None:
        return ScenarioRows(rows, population)
    assert isinstance(population, TablePopulation)
    source = plan.data
    if source.steps:  # the missing codes are those of the file's own columns
        rows = prepared(corrected(rows, source.reading()), source.steps)
        source = source.model_copy(update={"missing": (), "column_missing": {}})
    return TableRows(rows, population, simulator.table(plan), source)


def rehearse_release(
    plan: RegressionPlan, data: pd.DataFrame | None, rows: pd.DataFrame, seed: int | None
) -> pd.DataFrame:
    plan, simulator = _checked(plan, data, rows, seed), Simulator(data)
    population = simulator.population(plan)
    check_model(plan, population)
    terms = len(population.terms)
    figures = {name: np.full(terms, np.nan) for name in _FIGURES}
    # Wild rows may overflow, or leave nothing to fit. The release then fails, and is NaN.
    with one_thread(), np.errstate(all="ignore"):
        given = _given_rows(simulator, plan, rows)
        if plan.n is None and not (plan.data and plan.data.confidential_rows):
            plan = plan.model_copy(update={"n": max(len(given.picks), smallest_n(population))})
        spec = simulator.sample_spec(plan)
        if len(given.picks):
            with suppress(np.linalg.LinAlgError):
                release = release_of(given, plan.privacy, population, spec)
                figures = {name: getattr(release, name)[0, :terms] for name in _FIGURES}
    answer = pd.DataFrame({"term": population.terms, **figures})
    answer.attrs["rows_used"] = len(given.picks)
    return answer
