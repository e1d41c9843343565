"""What a plan's draws come to: its metrics, its verdict and its table."""

from functools import cached_property

import numpy as np
import pandas as pd

from dpplan.data.formula.variables import INTERCEPT
from dpplan.population.base import term_index
from dpplan.population.scenario import CORE_TERMS
from dpplan.regression.assessment.draws import Draws
from dpplan.regression.assessment.metrics import Metrics, RunColumns, compare_runs, measure
from dpplan.regression.assessment.verdict import Verdict, judge
from dpplan.regression.plan import RegressionPlan


def focus_terms(plan: RegressionPlan, terms: tuple[str, ...]) -> list[int]:
    """The positions of the terms that the verdict is about."""
    if plan.focus:
        return sorted({term_index(terms, name, "focus") for name in plan.focus})
    chosen = [
        i for i, name in enumerate(terms) if name != INTERCEPT and (plan.data or name in CORE_TERMS)
    ]
    return chosen or [0]


class Assessment:
    def __init__(self, plan: RegressionPlan, draws: Draws) -> None:
        self.plan = plan
        self.draws = draws
        self.setting = draws.setting
        self.n = draws.setting.n
        self.terms = draws.setting.terms
        self.focus = focus_terms(plan, self.terms)
        self.total_epsilon = plan.privacy.total_epsilon

    def run_columns(self) -> RunColumns:
        """The per-run table's columns, each with one row a run and one column a term."""
        return compare_runs(self.draws, self.plan.privacy.confidence, self.plan.tolerances)

    @cached_property
    def metrics(self) -> Metrics:
        return measure(self.draws, self.run_columns(), self.plan)

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self.plan, self.setting, self.metrics, self.focus)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row a term, and then one for each joint test."""
        if not self.setting.tests:
            return self.term_summary
        return pd.concat([self.term_summary, self.test_summary], ignore_index=True)

    @cached_property
    def test_summary(self) -> pd.DataFrame:
        tests, names = self.metrics.tests, [test.name for test in self.setting.tests]
        passes = tests.valid & tests.keeps_power & self.metrics.can_judge
        return pd.DataFrame(
            {"term": names, "total_epsilon": self.total_epsilon}
            | tests.figures
            | {"valid": tests.valid, "passes": passes}
        )

    @cached_property
    def term_summary(self) -> pd.DataFrame:
        """Where a term's intervals are invalid, `ess` and `ci_ratio` are empty."""
        metrics = self.metrics
        valid, figures = metrics.valid, dict(metrics.figures)
        for name in ("ess", "ess_se", "ci_ratio", "ci_ratio_se"):
            figures[name] = np.where(valid, figures[name], np.nan)
        return pd.DataFrame(
            {"term": self.terms, "truth": self.setting.truth, "total_epsilon": self.total_epsilon}
            | figures
            | {"valid": valid, "passes": metrics.passes, "file_se": self.setting.file_se}
            | {"se": metrics.se, "private_se": metrics.private_se}
            | {"detectable_effect": np.where(valid, metrics.detectable_effect, np.nan)}
        )

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row a run and term, with the raw values even where intervals are invalid."""
        count = len(self.draws.escaped)
        return pd.DataFrame(
            {"run": np.arange(count).repeat(len(self.terms)), "term": list(self.terms) * count}
            | {name: values.ravel() for name, values in self.run_columns().items()}
        )

    @property
    def file_notes(self) -> list[str]:
        """What is doubtful in the planning file."""
        return [*self.setting.file.notes, *filter(None, [self.setting.too_few_rows])]
