"""The lines of `data.steps`, taken apart. No table is needed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from dpplan.data.formula.dialect import QUOTED, single_spaced, without_stata_comments
from dpplan.data.formula.stata.brackets import outside_brackets, split_options
from dpplan.data.formula.stata.names import refuse_macros
from dpplan.data.formula.stata.options import in_full
from dpplan.data.formula.syntax import check_length
from dpplan.support.errors import InputError

MAX_STEPS = 2000
MAX_STEP_CHARACTERS = 200_000

NAME = r"[^\W\d]\w*"
STORAGE = r"byte|int|long|float|double|str\d{0,4}|strL"
_COMMANDS = "g:enerate replace clonevar ren:ame keep drop"
_RESERVED = re.compile(rf"{STORAGE}|_all|_b|_coef|_cons|_n|_N|_pi|_rc|_se|if|in|using|with")
_ASSIGNMENT = re.compile(rf"(?:({STORAGE}) )?({NAME})(?: ?: ?\w+)? ?=(?!=) ?(.+)")

StepKind = Literal["generate", "replace", "clonevar", "rename", "keep if", "drop if", "drop"]


class StepError(InputError):
    """A step that can't be applied."""

    def __init__(self, typed: str, cause: str) -> None:
        shown = typed if len(typed) <= 120 else f"{typed[:119]}…"
        super().__init__(f'The data step "{shown}" can\'t be applied. {cause}')
        self.typed, self.cause = typed, cause

    def __reduce__(self) -> tuple[type["StepError"], tuple[str, str]]:
        return StepError, (self.typed, self.cause)  # it may come back from a worker process


class StepLine(NamedTuple):
    typed: str
    kind: StepKind
    name: str = ""  # of the column that it writes, or the list that it drops
    expression: str = ""
    condition: str = ""
    storage: str = ""


@contextmanager
def quoting(typed: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise StepError(typed, str(error)) from None


def split_condition(text: str) -> tuple[str, str]:
    """What stands before any `if`, and what follows it."""
    if any(outside_brackets(r"(?<![\w.])in\b", text)):
        raise InputError("Choose rows with if, not by their position.")
    if (found := next(outside_brackets(r"\bif\b", text), None)) is None:
        return text.strip(), ""
    if not (condition := text[found.end() :].strip()):
        raise InputError("Nothing follows if. Give a condition, or remove it.")
    return text[: found.start()].strip(), condition


def _new_name(name: str) -> str:
    if _RESERVED.fullmatch(name):
        raise InputError(f'Stata keeps the name "{name}" for itself. Choose another.')
    return name


def read_step(typed: str) -> StepLine:
    check_length(typed)
    refuse_macros(typed)
    word = re.split(r"\W", typed)[0]
    if (command := in_full(word, _COMMANDS)) is None:
        raise InputError(
            "A step is generate, replace, clonevar, rename, keep if, drop if or drop, with no "
            "prefix. For loops and other commands, import the do-file."
        )
    rest, options = split_options(typed[len(word) :])
    if options:
        raise InputError(f'A step takes no options. Remove ", {options[0][:60]}".')
    if re.search(r"\w ?\[", re.sub(QUOTED, "", rest)):
        raise InputError("A step works within one row, so it takes no subscript in [ ].")
    rest, condition = split_condition(rest)
    if command in ("keep", "drop"):
        if condition and not rest:
            return StepLine(typed, "keep if" if command == "keep" else "drop if", "", "", condition)
        if command == "keep" or condition or not re.fullmatch(rf"{NAME}(?: {NAME})*", rest):
            raise InputError("Write keep if or drop if with a condition, or drop with some names.")
        return StepLine(typed, "drop", rest)
    if command == "rename":
        if condition or not (pair := re.fullmatch(rf"({NAME}) ({NAME})", rest)):
            raise InputError("Give the old name and the new one, as in rename educ schooling.")
        return StepLine(typed, "rename", _new_name(pair[2]), pair[1])
    parts = _ASSIGNMENT.fullmatch(rest)
    if parts is None or (parts[1] and command != "generate"):
        raise InputError(f"Give a name, = and a value, as in {command} y = x.")
    if command == "replace":
        return StepLine(typed, "replace", parts[2], parts[3], condition)
    if command == "generate":
        return StepLine(typed, "generate", _new_name(parts[2]), parts[3], condition, parts[1] or "")
    if not re.fullmatch(NAME, parts[3]):
        raise InputError("clonevar copies one column. For an expression, write generate.")
    return StepLine(typed, "clonevar", _new_name(parts[2]), parts[3], condition)


def step_lines(steps: str) -> list[StepLine]:
    if len(steps) > MAX_STEP_CHARACTERS:
        raise InputError(
            f"The data steps may have at most {MAX_STEP_CHARACTERS:,} characters, and these have "
            f"{len(steps):,}. Make some of the changes in the file."
        )
    bare = without_stata_comments(re.sub(r"\r\n?", "\n", steps))
    lines = [line for line in map(single_spaced, bare.split("\n")) if line]
    if len(lines) > MAX_STEPS:
        raise InputError(
            f"A plan may have at most {MAX_STEPS:,} data steps, and this has {len(lines):,}. Make "
            "some of the changes in the file."
        )
    read = []
    for typed in lines:
        with quoting(typed):
            read.append(read_step(typed))
    return read
