"""The simulations behind a regression's report."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from dpplan.data.tables import limits
from dpplan.data.tables.examples import EXAMPLES
from dpplan.data.tables.load import fingerprint
from dpplan.regression.assessment.curve import Curve
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.regression.solving.advice import Advice, advise
from dpplan.regression.solving.assumption import Dependence, dependence
from dpplan.regression.solving.curves import curve
from dpplan.regression.solving.false_positives import false_positive_rates
from dpplan.regression.solving.solution import Solution
from dpplan.regression.solving.solver import solve
from dpplan.support.progress import Progress, portion, silent


@dataclass(frozen=True)
class Evidence:
    result: Result
    over_epsilon: Curve
    over_n: Curve
    advice: Advice
    solution: Solution | None
    false_positives: pd.DataFrame | None
    dependence: Dependence | None
    table_rows: int
    design_notes: tuple[str, ...]
    pinned: tuple[Result, ...] = ()

    @property
    def plan(self) -> RegressionPlan:
        return self.result.plan

    @property
    def fingerprint(self) -> str:
        data = self.plan.data
        if data is not None and data.example is not None:
            return fingerprint(EXAMPLES[data.example].content())
        return (data and data.fingerprint) or "None: the table came from no file"


def with_fingerprint(plan: RegressionPlan) -> RegressionPlan:
    """The plan tied to its file as that is now, so that its report names the very table."""
    if plan.data is None or plan.data.fingerprint or plan.data.file is None or plan.folder is None:
        return plan
    path = plan.folder / plan.data.file
    try:
        if not path.is_file() or path.stat().st_size > limits.MAX_FILE_BYTES:
            return plan
        return plan.with_changes({"data.fingerprint": fingerprint(path.read_bytes())})
    except OSError:
        return plan  # loading the table says what is wrong


def gather(simulator: Simulator, plan: RegressionPlan, progress: Progress = silent) -> Evidence:
    result = simulator.run(plan, portion(progress, 0, 0.1))
    end = 0.75 if plan.solve else 0.95
    over_epsilon = curve(simulator, plan, "epsilon", portion(progress, 0.1, 0.15))
    advice = advise(simulator, plan, portion(progress, 0.15, 0.5))
    over_n = curve(simulator, plan, "n", portion(progress, 0.5, end))
    solution = solve(simulator, plan, portion(progress, end, 0.95)) if plan.solve else None
    rates = None
    if plan.privacy.noises_p_values:
        rates = false_positive_rates(simulator, plan, portion(progress, 0.95, 1))
    varied = dependence(simulator, plan, portion(progress, 0.95, 1))
    notes = tuple(simulator.design_notes(plan))
    rows = len(simulator.table(plan)) if plan.data else 0
    return Evidence(result, over_epsilon, over_n, advice, solution, rates, varied, rows, notes)


def curves_table(curves: Sequence[Curve]) -> pd.DataFrame:
    """One row a point and term. Where intervals are invalid, `ess` and `ci_ratio` are empty."""
    parts = []
    for each in curves:
        for point in each.points:
            epsilon = point.value if each.varies == "epsilon" else each.plan.privacy.epsilon
            place = {"varies": each.varies, "epsilon": epsilon, "n": point.n, "term": each.terms}
            part = pd.DataFrame(place | point.figures | {"valid": point.valid})
            part.loc[~point.valid, ["ess", "ess_se", "ci_ratio", "ci_ratio_se"]] = float("nan")
            parts.append(part)
    return pd.concat(parts, ignore_index=True)
