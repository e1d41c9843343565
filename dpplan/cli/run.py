"""dpplan run"""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from dpplan.cli.terminal import show_notes, shown_progress
from dpplan.display.export import to_csv
from dpplan.plan import AnyResult, Plan
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.simulator import Simulator
from dpplan.support.cache import ResultCache
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress

if TYPE_CHECKING:
    from dpplan.stewardship.suppression.plan import SuppressionPlan


def _against(plan: Plan, path: Path, progress: Progress) -> tuple[AnyResult, list[str]]:
    from dpplan.checking.against import run_against, second_table  # which loads every kind of plan

    table = second_table(plan, path)
    size = f"The request is judged on {path.name}, whose {len(table):,} rows are the population."
    return run_against(plan, None, table, progress), [size]


def _suppress(plan: "SuppressionPlan", arguments: Namespace) -> None:
    """Standard output holds nothing confidential, unless the audit is asked for."""
    with shown_progress("Running") as progress:
        result = plan.run(progress=progress)
    said = [result.assurance, result.optimality, *result.notes, *result.file_notes]
    if preferences := result.preferences:
        said += [preferences.origin, *preferences.cautions]
    if arguments.audit:
        print(to_csv(result.summary), end="")
        said.insert(0, f"The audit is confidential. {result.headline}")
    else:
        print(to_csv(result.publishable) if arguments.csv else f"{result.describe()}\n", end="")
        said.insert(0, "Publish the tables alone, without these notes. --audit gives the audit.")
    show_notes(said, beside_data=True)


def main(arguments: Namespace) -> None:
    plan = Plan.load(arguments.plan)
    if arguments.audit and plan.kind != "suppression":
        raise InputError(f"--audit is for a suppression plan, and this is a {plan.kind} plan.")
    if plan.kind == "suppression" and not arguments.against:
        _suppress(cast("SuppressionPlan", plan), arguments)
        return
    outcome: AnyResult
    notes: list[str] = []
    with shown_progress("Running") as progress:
        if arguments.against:
            outcome, notes = _against(plan, arguments.against, progress)
        elif isinstance(plan, RegressionPlan):
            # Results from a user's own table are never stored, so it needn't be opened.
            simulator = Simulator(cache=None if plan.uses_own_table else ResultCache())
            outcome = simulator.run(plan, progress)
            notes = simulator.design_notes(plan)
        else:
            outcome = plan.run(progress=progress)
    if arguments.csv:
        print(to_csv(outcome.summary), end="")
        notes = [*getattr(outcome, "cautions", ()), *getattr(outcome, "file_notes", ()), *notes]
    else:
        print(outcome.describe())
    show_notes(notes, beside_data=arguments.csv)
