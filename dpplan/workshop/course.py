"""The lessons in order, and their results, which all visitors share."""

from collections.abc import Hashable, Iterator

from dpplan.regression.plan import RegressionPlan
from dpplan.regression.simulation.result import Result
from dpplan.regression.simulation.simulator import Simulator
from dpplan.support.cache import ResultCache
from dpplan.support.progress import Progress, silent
from dpplan.workshop.corrections import CORRECTIONS
from dpplan.workshop.design import BOUNDS, SIZING, THIN_DATA
from dpplan.workshop.lesson import Lesson, Observation, Settings
from dpplan.workshop.noise import MEANING, NAIVE_INTERVALS, ONE_RELEASE
from dpplan.workshop.panel import PEOPLE

LESSONS = (MEANING, ONE_RELEASE, NAIVE_INTERVALS, BOUNDS, THIN_DATA, SIZING, PEOPLE, CORRECTIONS)
FIRST_DRAWS = 5


def experiment_key(lesson: Lesson, settings: Settings) -> Hashable:
    return lesson.title, tuple(sorted(settings.items()))


def experiments() -> Iterator[tuple[Lesson, Settings]]:
    """Every lesson at every setting, in the order that a class will want them."""
    for lesson in LESSONS:
        yield from ((lesson, lesson.start), (lesson, lesson.asked))
    for lesson in LESSONS:
        yield from ((lesson, settings) for settings in lesson.all_settings())


class Course:
    """Keeps every result: the dials allow under two hundred plans."""

    def __init__(self, cache: ResultCache | None = None) -> None:
        self._simulator = Simulator(cache=cache)
        self._results: dict[RegressionPlan, Result] = {}
        self._done: set[Hashable] = set()

    def is_ready(self, lesson: Lesson, settings: Settings) -> bool:
        """Whether `find` has nothing left to simulate."""
        return experiment_key(lesson, settings) in self._done

    def find(
        self,
        lesson: Lesson,
        settings: Settings,
        draws: int = FIRST_DRAWS,
        progress: Progress = silent,
    ) -> Observation:
        def run(plan: RegressionPlan) -> Result:
            if plan not in self._results:
                self._results[plan] = self._simulator.run(plan, progress)
            return self._results[plan]

        observation = lesson.experiment(run, settings, draws)
        self._done.add(experiment_key(lesson, settings))
        return observation
