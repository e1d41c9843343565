"""How the verdict depends on what the user assumes of their file, as of its faithfulness."""

from dataclasses import dataclass

import pandas as pd

from dpplan.display.formatting import exact_percent, listing, percent, ratio
from dpplan.regression.assessment.verdict import CLOSE_CALL_ERRORS, Verdict
from dpplan.regression.mechanisms.base import Assumption
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.support.progress import Progress, silent, step


@dataclass(frozen=True)
class Case:
    """The plan at one value of its assumption."""

    value: float
    verdict: Verdict
    ci_ratio: float | None  # None where intervals are invalid
    coverage: float

    @classmethod
    def of(cls, value: float, result: Result) -> "Case":
        own = result.term_summary.iloc[result.focus]
        widest = float(own["ci_ratio"].max()) if own["valid"].all() else None
        return cls(value, result.verdict, widest, float(own["coverage"].min()))


@dataclass(frozen=True)
class Dependence:
    assumption: Assumption
    title: str  # of its key
    own: Case
    cases: tuple[Case, ...]  # in rising order, with the plan's own

    @property
    def heading(self) -> str:
        return f"How much does {self.assumption.name} matter?"

    @property
    def sentence(self) -> str:
        outcome = self.own.verdict.outcome
        if not (others := [each for each in self.cases if each.verdict.outcome is not outcome]):
            least, most = (exact_percent(self.cases[end].value) for end in (0, -1))
            return f"The outcome is the same at every value tried, from {least} to {most}."
        values = listing([exact_percent(each.value) for each in others], len(others))
        sentence = (
            f"The outcome is not the same at {values} as at the {exact_percent(self.own.value)} "
            "that the plan assumes."
        )
        if all(abs(each.verdict.margin) < CLOSE_CALL_ERRORS for each in (self.own, *others)):
            sentence += " These are close calls, so simulation error may be the reason."
        return sentence

    @property
    def caption(self) -> str:
        return (
            f"{self.assumption.remark} The CI ratio is the widest of any term in focus, and the "
            "coverage the lowest. Small differences between rows are simulation error."
        )

    def table(self) -> pd.DataFrame:
        rows = [
            (
                exact_percent(each.value) + " (this plan)" * (each is self.own),
                each.verdict.label,
                "Invalid" if each.ci_ratio is None else ratio(each.ci_ratio),
                percent(each.coverage),
            )
            for each in self.cases
        ]
        first = self.title.removesuffix(" (%)")
        return pd.DataFrame(rows, columns=[first, "Verdict", "CI ratio", "Coverage"])


def dependence(
    simulator: Simulator, plan: RegressionPlan, progress: Progress = silent
) -> Dependence | None:
    """None if the plan's mechanism assumes nothing, or its file is too small for a verdict."""
    if (assumption := plan.privacy.assumption) is None:
        return None
    own_value = getattr(plan.privacy, assumption.key)
    values = list(dict.fromkeys([own_value, *assumption.tried]))
    cases: list[Case] = []
    for index, value in enumerate(values):
        varied = plan.with_changes({("privacy", assumption.key): value})
        result = simulator.run(varied, step(progress, index, len(values)))
        if not result.metrics.can_judge:
            return None
        cases.append(Case.of(value, result))
    rising = tuple(sorted(cases, key=lambda each: each.value))
    return Dependence(assumption, plan.privacy.title_of(assumption.key), cases[0], rising)
