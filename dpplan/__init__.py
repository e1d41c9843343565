"""A power calculator for differential privacy."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, overload

from dpplan.plan import Plan
from dpplan.plan.base import KINDS, Kind
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, silent
from dpplan.support.version import __version__

if TYPE_CHECKING:
    from pandas import DataFrame

    from dpplan.regression.plan import RegressionPlan
    from dpplan.regression.simulation.result import Result
    from dpplan.regression.solving.solution import Solution

__all__ = ["InputError", "Plan", "RegressionPlan", "__version__", "rehearse", "simulate", "solve"]

# Named, not imported, so that a plan loads only the code of its own kind.
for _kind, _folder, _plan, _runner in (
    ("regression", "regression", "RegressionPlan", "simulation.simulator:run_regression"),
    ("statistic", "summaries", "StatisticPlan", "result:run_statistic"),
    ("project", "project", "ProjectPlan", "workbench:run_project"),
    ("study", "study", "StudyPlan", "runner:run_study"),
    ("valuation", "stewardship.valuation", "ValuationPlan", "runner:run_valuation"),
    ("suppression", "stewardship.suppression", "SuppressionPlan", "runner:run_suppression"),
    ("variance", "stewardship.variance", "VariancePlan", "runner:run_variance"),
):
    KINDS[_kind] = Kind(f"dpplan.{_folder}.plan:{_plan}", f"dpplan.{_folder}.{_runner}")


def __getattr__(name: str) -> Any:
    if name == "RegressionPlan":  # on demand, since it loads SciPy
        return resolve_name(KINDS["regression"].plan)
    raise AttributeError(f"module 'dpplan' has no attribute {name!r}")


@overload
def simulate(
    plan: "RegressionPlan",
    *,
    data: "DataFrame | None" = None,
    against: "DataFrame | None" = None,
    progress: Progress | None = None,
) -> "Result": ...
@overload
def simulate(
    plan: Plan,
    *,
    data: "DataFrame | None" = None,
    against: "DataFrame | None" = None,
    progress: Progress | None = None,
) -> Any: ...
def simulate(
    plan: Plan,
    *,
    data: "DataFrame | None" = None,
    against: "DataFrame | None" = None,
    progress: Progress | None = None,
) -> Any:
    """Run a plan of any kind, with no cache.

    `data` stands in for the plan's table. With `against`, the request that is planned on that
    table is judged on this other one, as the whole population. `progress` is called with the share
    done, and may raise to cancel.
    """
    if against is None:
        return plan.run(data=data, progress=progress or silent)

    from dpplan.checking.against import run_against

    return run_against(plan, data, against, progress or silent)


def solve(
    plan: "RegressionPlan",
    unknown: str | None = None,
    *,
    data: "DataFrame | None" = None,
    progress: Progress | None = None,
    **question: Any,
) -> "Solution":
    """The smallest "epsilon", "n" or "effect" that works, with no cache.

    `question` takes the keys of a plan's [solve] section, as in `term="x1", power=0.9`. A level
    given alone picks its target. With no `unknown`, the plan's own section is the question.
    """
    from dpplan.regression.simulation.simulator import Simulator
    from dpplan.regression.solving import solver

    return solver.solve(Simulator(data), plan.asking(unknown, **question), progress or silent)


def rehearse(
    plan: "RegressionPlan",
    *,
    data: "DataFrame | None" = None,
    rows: "DataFrame",
    seed: int | None = None,
) -> "DataFrame":
    """One literal release from exactly these `rows`: `term`, `estimate`, `se`, `low` and `high`.

    It is for checking and teaching, and isn't hardened for publishing. `data` stands in for the
    plan's table, which is public, and gives the coding, the limits and any guide. The plan's n is
    the published size. The same `seed`, by default the plan's, draws the same noise.
    """
    from dpplan.checking.rehearse import rehearse_release

    return rehearse_release(plan, data, rows, seed)
