"""A visitor's place in the workshop. The workspace holds it, and the address mirrors it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import streamlit as st

from dpplan.support.errors import InputError
from dpplan.ui.shared.display import literal
from dpplan.ui.shared.draft import Field
from dpplan.ui.shared.inputs import radio, slider
from dpplan.ui.shared.tab import current_tab
from dpplan.ui.shared.work import CACHE, compute
from dpplan.workshop.course import FIRST_DRAWS, LESSONS, Course, experiment_key
from dpplan.workshop.lesson import Dial, Lesson, Observation, Settings

COURSE = Course(CACHE)

_MOST_DRAWS = 1000


@dataclass(frozen=True)
class Place:
    number: int
    settings: Settings
    draws: int
    guess: str | None

    @property
    def lesson(self) -> Lesson:
        return LESSONS[self.number - 1]


def _read(name: str, allowed: Sequence[float], default: float) -> float:
    text = current_tab().workspace.lesson.get(name)
    if text is None:
        return default
    for value in allowed:
        if text == str(value):
            return value
    raise InputError(
        f"This link is damaged: the workshop has no {name} “{text[:40]}”. Press Reset to begin "
        "at lesson 1."
    )


def current_place() -> Place:
    number = int(_read("lesson", range(1, len(LESSONS) + 1), 1))
    lesson = LESSONS[number - 1]
    settings = {dial.name: _read(dial.name, dial.values, dial.start) for dial in lesson.dials}
    draws = int(_read("draws", range(1, _MOST_DRAWS + 1), FIRST_DRAWS))
    guesses = (None, *lesson.guesses)
    return Place(number, settings, draws, guesses[int(_read("guess", range(len(guesses)), 0))])


def _move(afresh: bool = False, /, **values: float) -> None:
    tab = current_tab()
    kept = {} if afresh else tab.workspace.lesson
    place = {**kept, **{name: str(value) for name, value in values.items()}}
    tab.workspace = replace(tab.workspace, lesson=place)


def go_to_lesson(number: int) -> None:
    _move(True, lesson=number)


def draw_again() -> None:
    _move(draws=current_place().draws % _MOST_DRAWS + 1)


def lesson_picker(place: Place) -> None:
    titles = {at: literal(f"{at}. {lesson.title}") for at, lesson in enumerate(LESSONS, 1)}
    radio("Lesson", titles, Field("lesson", place.number, go_to_lesson))


def dial_slider(place: Place, dial: Dial) -> None:
    name, shown = f"dial {place.number} {dial.name}", place.settings[dial.name]
    field = Field(name, shown, lambda value: _move(**{dial.name: value}))
    slider(dial.label, dial.values, field, format_func=dial.spelling.format)


def guess_picker(place: Place) -> None:
    """A prediction sets the dials to what the question asks about."""
    lesson, guesses = place.lesson, list(place.lesson.guesses)

    def predict(guess: str) -> None:
        _move(guess=guesses.index(guess) + 1, **lesson.asked)

    field = Field(f"guess {place.number}", place.guess, predict)
    radio(f"**Predict.** {literal(lesson.question)}", guesses, field, horizontal=True)


def finding_for(lesson: Lesson, settings: Settings, draws: int = FIRST_DRAWS) -> Observation:
    """Known results skip the queue, so a lesson never waits behind other people's plans."""
    if not COURSE.is_ready(lesson, settings):
        key = experiment_key(lesson, settings)
        with st.sidebar:  # where the progress bar moves nothing else
            compute(key, lambda progress: COURSE.find(lesson, settings, progress=progress))
    return COURSE.find(lesson, settings, draws)
