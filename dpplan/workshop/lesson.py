"""What a lesson is made of."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dpplan.display.charts.spec import Chart
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.result import Result

Settings = Mapping[str, float]
Run = Callable[[RegressionPlan], Result]


@dataclass(frozen=True)
class Dial:
    """An input with few values, so that every one can be computed ahead."""

    name: str
    label: str
    values: tuple[float, ...]
    start: float
    spelling: str = "{:g}"


@dataclass(frozen=True)
class Observation:
    """What an experiment showed. `figure` is the number that the lesson's question asks for."""

    headline: str
    chart: Chart
    explanation: str
    figure: float


@dataclass(frozen=True)
class Lesson:
    """The question is about the settings in `asked`, so the opening chart doesn't answer it."""

    title: str
    setup: str
    question: str
    guesses: Mapping[str, float]
    asked: Settings
    dials: tuple[Dial, ...]
    plan: Callable[[Settings], RegressionPlan]
    # Takes a way to run plans, the dials' settings, and the number of draws so far.
    experiment: Callable[[Run, Settings, int], Observation]
    redraws: bool = False

    @property
    def start(self) -> dict[str, float]:
        return {dial.name: dial.start for dial in self.dials}

    def all_settings(self) -> Iterator[Settings]:
        for values in itertools.product(*(dial.values for dial in self.dials)):
            yield dict(zip(self.start, values, strict=True))

    def best_guess(self, finding: Observation) -> str:
        """The guess nearest, by ratio, to what the experiment found."""
        found = max(finding.figure, 1e-9)
        return min(self.guesses, key=lambda guess: abs(math.log(self.guesses[guess] / found)))


def classroom_plan(
    lesson: str, changes: Mapping[str, Any], *, reach: float = 3, focus: Sequence[str] = ("x1",)
) -> RegressionPlan:
    """The paper's scenario with public limits, `reach` standard deviations from each mean."""
    # In that scenario y has a mean and a standard deviation near 1.4.
    outcome = [round(1.4 * (1 - reach), 2), round(1.4 * (1 + reach), 2)]
    limits = {"x1": [-reach, reach], "x2": [-reach, reach], "y": outcome}
    return RegressionPlan().with_changes(
        {"title": f"Workshop: {lesson}", "focus": list(focus)}
        | {"privacy.bounds": "public", "privacy.limits": limits, **changes}
    )


def figure_of(result: Result, name: str, term: str = "x1") -> float:
    return float(result.summary[name].iloc[result.terms.index(term)])
