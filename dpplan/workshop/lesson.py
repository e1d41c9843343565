"""What a lesson is made of."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpplan.display.charts.spec import Chart, Series
from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.support.types import Floats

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
    changes: Callable[[Settings], Mapping[str, Any]]  # to the plan that all lessons start from
    # Takes a way to run plans, the dials' settings, and the number of draws so far.
    experiment: Callable[[Run, Settings, int], Observation]
    redraws: bool = False

    @property
    def start(self) -> dict[str, float]:
        return {dial.name: dial.start for dial in self.dials}

    def plan(self, settings: Settings) -> RegressionPlan:
        """The paper's scenario with public limits, and this lesson's changes."""
        shared = {"title": f"Workshop: {self.title}", "focus": ["x1"], "privacy.bounds": "public"}
        return RegressionPlan().with_changes({**shared, **limits_at(3), **self.changes(settings)})

    def all_settings(self) -> Iterator[Settings]:
        for values in itertools.product(*(dial.values for dial in self.dials)):
            yield dict(zip(self.start, values, strict=True))

    def best_guess(self, observation: Observation) -> str:
        """The guess nearest, by ratio, to what the experiment found."""
        found = max(observation.figure, 1e-9)
        return min(self.guesses, key=lambda guess: abs(math.log(self.guesses[guess] / found)))


def limits_at(sds: float) -> dict[str, Any]:
    """Limits `sds` standard deviations from each mean. For y, both mean and SD are near 1.4."""
    outcome = [round(1.4 * (1 - sds), 2), round(1.4 * (1 + sds), 2)]
    return {"privacy.limits": {"x1": [-sds, sds], "x2": [-sds, sds], "y": outcome}}


def histogram(edges: Floats, samples: Mapping[str, Floats]) -> tuple[Series, ...]:
    """Bars with the share of each sample that falls in each bin."""
    middles = (edges[1:] + edges[:-1]) / 2
    return tuple(
        Series(name, middles, np.histogram(values, edges)[0] / len(values), "bars")
        for name, values in samples.items()
    )


def figure_of(result: Result, name: str, term: str = "x1") -> float:
    return float(result.summary[name].iloc[result.terms.index(term)])
