"""What a call to one of the do-file's own programs may do. Their lines are never followed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dpplan.importing import known_commands as known
from dpplan.importing.effects import is_harmless, made_by_options
from dpplan.importing.headings import split_branch
from dpplan.importing.limits import MAX_NESTING
from dpplan.importing.prefixes import DoCommand, read_command
from dpplan.importing.statements import Statement

_MACROS_AND_FLOW = {
    *("local", "global", "scalar", "tempvar", "tempname", "tempfile", "marksample"),
    *("continue", "exit", *known.SETTING_LOCALS),
}
# Harmless in themselves, but they change what later lines mean.
_WITH_LATER_EFFECTS = {"cd", "chdir", "set", "clear", "copy", "export", "outsheet", "char"}


class ProgramEffects(NamedTuple):
    changes_data: bool
    macro_signs: str  # of the caller's macros that it can reach
    fits_models: bool


def _commands(body: Iterable[Statement]) -> Iterator[DoCommand]:
    """With what a branch holds on its own line in place of the branch."""
    for statement in body:
        command = read_command(statement.text)
        for _ in range(MAX_NESTING):
            if command.word in ("if", "else"):
                command = read_command(_after_condition(command))
        if command.text not in ("", "{", "}"):
            yield command


def _after_condition(command: DoCommand) -> str:
    if command.rest.endswith("{"):
        return ""
    # With macros unfilled, the condition's end may not be found. The line is then of no known kind.
    return split_branch(command)[1] or "unread"


def _leaves_data_alone(command: DoCommand) -> bool:
    if command.word in ("foreach", "forvalues", "while"):
        return command.text.endswith("{")
    if command.word in _MACROS_AND_FLOW:
        return True
    if made_by_options(command) or not known.HARMLESS_WRAPPERS.issuperset(command.wrappers):
        return False
    if known.is_estimator(command.word):
        return command.option("i") is None
    return is_harmless(command) and command.word not in _WITH_LATER_EFFECTS


class OwnPrograms:
    def __init__(self) -> None:
        self._held: dict[str, tuple[set[str], set[str]]] = {}  # all commands, and the doubtful

    def __contains__(self, name: str) -> bool:
        return name in self._held

    def define(self, name: str, body: Iterable[Statement]) -> None:
        commands = list(_commands(body))
        doubtful = {each.word for each in commands if not _leaves_data_alone(each)}
        self._held[name] = {each.word for each in commands}, doubtful

    def effects(self, name: str) -> ProgramEffects:
        """With those of the programs that it calls."""
        called, waiting, words, doubtful = {name}, [name], set[str](), set[str]()
        while waiting:
            own_words, own_doubtful = self._held[waiting.pop()]
            words, doubtful = words | own_words, doubtful | own_doubtful
            waiting += (own_words & self._held.keys()) - called
            called.update(waiting)
        is_open = words & {*known.RUNNING_CODE, "c_local", "unread", ""}
        signs = "$`" if is_open else "$" * bool(words & {"global", "macro"})
        return ProgramEffects(bool(doubtful - called), signs, any(map(known.is_estimator, words)))
