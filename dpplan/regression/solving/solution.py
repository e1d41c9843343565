"""The solver's answer, in numbers, in words and on its curve."""

from dataclasses import dataclass
from typing import Any

from dpplan.display.charts.spec import Chart, Rule
from dpplan.display.formatting import number
from dpplan.plan.base import Key
from dpplan.regression.assessment.curve import Curve
from dpplan.regression.plan import Goal, RegressionPlan
from dpplan.regression.solving.curves import key_of, with_value
from dpplan.regression.views.charts import MOST_TERMS_DRAWN, Measure, curve_chart

_UNKNOWN_NAMES = {"epsilon": "ε", "n": "n", "effect": "effect"}


@dataclass(frozen=True)
class Solution:
    """For a negative effect, "smallest" and "upper end" are by size."""

    goal: Goal
    target: str  # in words
    terms: tuple[str, ...]
    searched: tuple[float, float]
    curve: Curve
    reason: str  # why nothing works, or why the range that works ends
    file_notes: tuple[str, ...]
    obstacle: str = ""  # why the question has no answer on this file, whatever is searched
    value: float | None = None
    low: float | None = None  # the 95% Monte Carlo interval
    high: float | None = None
    confirmed: float | None = None  # a value just past `value` that also works on fresh draws
    upper_end: float | None = None
    total_epsilon: float | None = None
    cautions: tuple[str, ...] = ()  # what the value doesn't give, though it meets the target

    @property
    def reachable(self) -> bool:
        return self.value is not None

    @property
    def plan(self) -> RegressionPlan | None:
        """The plan with the confirmed value in place, focused on the terms solved for."""
        value = self.confirmed or self.value
        if value is None:
            return None
        return with_value(self.curve.plan, self.goal.unknown, value, self.terms[0])

    @property
    def sets_focus(self) -> bool:
        """Whether the value holds only with the term that was asked about alone in focus."""
        return self.goal.term is not None and self.curve.plan.privacy.favours_focus

    @property
    def changes(self) -> dict[Key, Any]:
        """What puts the confirmed value, and its question, in the plan that asked."""
        value = self.confirmed or self.value
        if value is None:
            return {}
        asked = self.goal.model_dump(exclude_none=True)
        focus: dict[Key, Any] = {"focus": list(self.terms)} if self.sets_focus else {}
        return {key_of(self.goal.unknown, self.terms[0]): value, "solve": asked} | focus

    @property
    def sentence(self) -> str:
        name = _UNKNOWN_NAMES[self.goal.unknown]
        if self.obstacle:
            return self.obstacle
        alone = f", with {self.terms[0]} as the only term in focus" * self.sets_focus
        if self.value is None:
            start, end = map(number, self.searched)
            return f"No {name} from {start} to {end} gives {self.target}{alone}."
        value = number(self.value)
        about = (
            f"{value} or less, the least searched"
            if self.value == self.searched[0]
            else f"about {value}"
        )
        sentence = f"The smallest {name} that gives {self.target} is {about}{alone}"
        privacy = self.curve.plan.privacy
        if self.goal.unknown == "epsilon" and privacy.pays_for_bounds:
            total = self.value + privacy.bounds_epsilon
            return f"{sentence}, or {number(total, 4)} in total with the bounds."
        return f"{sentence}."

    @property
    def details(self) -> tuple[str, ...]:
        lines = list(self.cautions)
        if self.low is not None and self.high is not None:
            fresh = (
                f"Fresh draws confirm that {number(self.confirmed)} works."
                if self.confirmed
                else "Fresh draws did not confirm it, so treat it as borderline, and use more runs."
            )
            lines.append(
                f"Allowing for simulation error, it is {number(self.low)} to {number(self.high)}. "
                f"{fresh}"
            )
        if self.upper_end is not None:
            lines.append(
                f"More is not always better: it works up to about {number(self.upper_end, 2)}. "
                f"{self.reason}"
            )
        elif self.reason != self.obstacle:
            lines.append(self.reason)
        privacy = self.curve.plan.privacy
        lines.append(self.curve.plan.overrun_at(self.total_epsilon or 0))
        lines += [*self.file_notes, privacy.warning, privacy.status]
        return tuple(filter(None, lines))

    def describe(self) -> str:
        return "\n".join([self.sentence, *self.details])

    def to_dict(self) -> dict[str, Any]:
        spell = int if self.goal.unknown == "n" else float
        values = {
            name: getattr(self, name) for name in ("value", "low", "high", "confirmed", "upper_end")
        }
        return {
            "reachable": self.reachable,
            **{name: None if value is None else spell(value) for name, value in values.items()},
            "total_epsilon": self.total_epsilon,
            "reason": self.reason or None,
            "cautions": list(self.cautions),
            "unknown": self.goal.unknown,
            "target": self.target,
            "formally_private": self.curve.plan.privacy.is_formally_private,
            "status": self.curve.plan.privacy.status or None,
        }

    def _width_decides(self) -> bool:
        """Whether intervals that are too wide are what fails just short of the answer."""
        short = [each for each in self.curve.points if abs(each.value) < abs(self.value or 0)]
        if not short:
            return False
        point = short[-1]
        term = self.curve.terms.index(point.verdict.term)
        assurance = self.curve.plan.tolerances.assurance
        return bool(point.valid[term] and point.figures["meets_ci_ratio"][term] < assurance)

    def chart(self) -> Chart:
        """The figure that decides the target, over every value tried, with the answer marked."""
        goal, level = self.goal, None
        measure: Measure = "ci_ratio" if self._width_decides() else "meets_all"
        if goal.target != "verdict":
            measure, aim = goal.target, getattr(goal, goal.target)
            level = Rule(
                "y", aim, f"target {aim:g}" if measure == "ci_ratio" else f"target {100 * aim:g}%"
            )
        marks = tuple(
            Rule("x", abs(value), f"{label} {number(abs(value))}")
            for label, value in (("from", self.value), ("to", self.upper_end))
            if value is not None
        )
        return curve_chart(self.curve, measure, list(self.terms[:MOST_TERMS_DRAWN]), marks, level)
