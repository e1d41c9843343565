"""Turns pydantic's list of errors into one plain message."""

import json
from collections.abc import Iterator
from itertools import takewhile
from typing import get_args

from pydantic import BaseModel, ValidationError

from dpplan.plan.fields import Span
from dpplan.support.errors import InputError, suggest

_EXPECTED = {
    "bool_type": "true or false",
    "string_type": "text in quotes",
    "tuple_type": "a list in square brackets",
    "dict_type": "a section of keys and values",
    "mapping_type": "a section of keys and values",
    "model_type": "a section of keys and values",
}


class ValueRefused(InputError):
    """One key's value is at fault, whatever the other keys hold."""

    path: tuple[int | str, ...] = ()
    value: object = None
    reason: str = ""
    span: Span | None = None

    @property
    def key(self) -> tuple[str, ...]:
        """A list is set as a whole, so the key stops at one."""
        return tuple(map(str, takewhile(lambda part: isinstance(part, str), self.path)))

    def in_words(self, scale: float = 1.0) -> str:
        """What follows the name of an input that shows the value times `scale`."""
        if self.span is None:
            return self.reason.removeprefix("it ") + "."
        if isinstance(self.value, str):
            return f"must be in figures, and “{self.value[:40]}” is not a number."
        return f"must be {self.span.in_units(scale)}."


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _keys_at(model: type[BaseModel], path: tuple[int | str, ...]) -> list[str]:
    for part in path:
        if isinstance(part, str) and part in model.model_fields:
            model = next(_models_in(model.model_fields[part].annotation), model)
    return [*model.model_fields, *getattr(model, "keys_of_variants", list)()]


def _where_it_belongs(model: type[BaseModel], key: str, what: str) -> str:
    """TOML puts a key in the section above it, which is easy to overlook."""
    for name, field in model.model_fields.items():
        if name == key:
            return f" It belongs at the top of the {what}, before any section."
        # A server's keys are mostly a plan's own, and it is the plan's that were meant.
        if name != "server" and any(
            key in section.model_fields for section in _models_in(field.annotation)
        ):
            return f" It belongs under [{name}]."
    return ""


def _spell(value: object) -> str:
    text = repr(value) if isinstance(value, float) else json.dumps(value, default=str)
    return text if len(text) <= 60 else f"{text[:57]}..."


def refusal(error: ValidationError, model: type[BaseModel], what: str = "plan") -> InputError:
    """The first fault, with its key, its value and what is allowed."""
    faults = error.errors()
    # A misspelt key also shows up as a missing one; the misspelling is the cause.
    fault = next((each for each in faults if each["type"] == "extra_forbidden"), faults[0])
    key = ".".join(str(part) for part in fault["loc"])
    if fault["type"] == "missing":
        return InputError(f"The {what} needs a value for {key}.")
    setting = f"{key} = {_spell(fault['input'])}"
    if fault["type"] == "extra_forbidden":
        allowed = _keys_at(model, fault["loc"][:-1])
        name = str(fault["loc"][-1])
        hint = _where_it_belongs(model, name, what) or suggest(name, allowed)
        return InputError(
            f"Unknown key in {setting}.{hint} The keys allowed there: {', '.join(allowed)}."
        )
    span = None
    if fault["type"] == "value_error":
        cause = fault["ctx"]["error"]
        reason, span = str(cause), next((s for s in cause.args if isinstance(s, Span)), None)
        if reason.endswith("."):  # a whole sentence, from a check across several keys
            return InputError(reason)
    elif fault["type"] == "literal_error":
        reason = f"it must be {fault['ctx']['expected']}".replace("'", '"')
    elif fault["type"] in _EXPECTED:
        reason = f"it must be {_EXPECTED[fault['type']]}"
    else:
        reason = fault["msg"].replace("Input should", "it must")
    refused = ValueRefused(f"{setting} is not allowed: {reason}.")
    refused.path, refused.value = fault["loc"], fault["input"]
    refused.reason, refused.span = reason, span
    return refused
