"""Settings about a model's terms. They wait aside while the term is out, and return with it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dpplan.data.formula.design import Design
from dpplan.plan.base import value_at
from dpplan.population.scenario import Scenario, scenario_columns, scenario_terms

_SECTIONS = {
    "reference level of": ("data", "references"),
    "effect of": ("effects",),
    "limits of": ("privacy", "limits"),
}


class TermSetting(NamedTuple):
    what: str
    name: str
    value: Any = None
    meaning: str = ""

    @property
    def words(self) -> str:
        return f"the {self.what} {self.name}"


@dataclass(frozen=True)
class Terms:
    """What a model has, that a setting can be about."""

    meanings: Mapping[str, str]  # of an effect on each term
    takes_limits: Callable[[str], bool]
    takes_reference: Callable[[str, str], bool] = field(default=lambda name, level: False)

    @classmethod
    def of_scenario(cls, scenario: Scenario) -> "Terms":
        columns = scenario_columns(scenario)
        return cls(dict.fromkeys(scenario_terms(scenario), "y"), lambda name: name in columns)

    @classmethod
    def of_design(cls, design: Design, references: Mapping[str, str]) -> "Terms":
        """`references` are those that the design was made with."""
        # An effect is in the outcome's units, and against its factor's reference level.
        meanings = {
            term: " ".join(
                [design.outcome, *(own[0] for n, own in design.levels.items() if f"{n}[" in term)]
            )
            for term in (*design.terms, *design.derived_terms)
        }
        return cls(
            meanings,
            lambda name: bool(design.limits_that_fit({name: ()})),
            lambda name, level: references.get(name) == level,
        )

    def that_fit(self, settings: Iterable[TermSetting]) -> list[TermSetting]:
        """In the order of the terms."""
        places = {term: place for place, term in enumerate(self.meanings)}
        return sorted(filter(self.has_room_for, settings), key=lambda s: places.get(s.name, -1))

    def has_room_for(self, setting: TermSetting) -> bool:
        if setting.what == "limits of":
            return self.takes_limits(setting.name)
        if setting.what == "reference level of":
            return self.takes_reference(setting.name, setting.value)
        meaning = self.meanings.get(setting.name)
        return meaning is not None and setting.meaning in ("", meaning)


def settings_in(values: Mapping[str, Any], meanings: Mapping[str, str]) -> Iterator[TermSetting]:
    for what, section in _SECTIONS.items():
        for name, value in value_at(values, section, {}).items():
            yield TermSetting(what, name, value, meanings.get(name, "") * (what == "effect of"))
    yield from (TermSetting("focus on", term) for term in values.get("focus", ()))
    if (term := value_at(values, "solve.term")) is not None:
        yield TermSetting("question about", term, values["solve"])


def references_among(settings: Iterable[TermSetting]) -> dict[str, str]:
    return {each.name: each.value for each in settings if each.what == "reference level of"}


def changes_for(settings: Sequence[TermSetting]) -> dict[Any, Any]:
    """Changes that leave a plan with just these. Of two about the same thing, the later counts."""
    changes: dict[Any, Any] = {
        section: {each.name: each.value for each in settings if each.what == what} or None
        for what, section in _SECTIONS.items()
    }
    focus = [each.name for each in settings if each.what == "focus on"]
    asked = [each.value for each in settings if each.what == "question about"]
    question = {"solve": asked[-1]} if asked else {"solve.term": None}
    return changes | {"focus": list(dict.fromkeys(focus))} | question
