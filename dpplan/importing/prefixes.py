"""A command's prefixes, such as `quietly` and `by g:`, and its name in full."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from dpplan.data.formula.stata.brackets import outside_brackets, split_options
from dpplan.data.formula.stata.options import in_full
from dpplan.importing.known_commands import ABBREVIATED, WRAPPERS, is_estimator, is_known
from dpplan.importing.limits import MAX_NESTING, check_limit
from dpplan.importing.macros import GAPS

_FIRST_WORD = re.compile(rf"[\w{GAPS}]*")
_QUIET = ("quietly", "noisily", "capture", "nobreak", "asdoc")

_IDLE = ("version", "collect")  # commands that, before a colon, change nothing of the next


@dataclass(frozen=True)
class DoCommand:
    word: str  # in full
    typed_word: str
    rest: str
    is_captured: bool = False
    stored_as: str | None = None  # by eststo, which may give no name
    xi: str | None = None  # its options
    wrappers: tuple[str, ...] = ()  # prefixes that change what it does, as by and svy do

    @property
    def text(self) -> str:
        return f"{self.typed_word} {self.rest}".strip()

    @property
    def main(self) -> str:
        return split_options(self.rest)[0]

    @property
    def options(self) -> list[str]:
        return split_options(self.rest)[1]

    def option(self, name: str) -> str | None:
        """What stands in its brackets. A colon in `name` marks its shortest abbreviation."""
        for option in self.options:
            word, _, argument = option.partition("(")
            if in_full(word, name):
                return argument.removesuffix(")").strip()
        return None

    def has_only(self, names: str) -> bool:
        return all(in_full(option.partition("(")[0], names) for option in self.options)


@lru_cache(1024)
def _spelt_out(word: str) -> str:
    return in_full(word, ABBREVIATED) or word


def _head(text: str) -> tuple[str, str]:
    word = _FIRST_WORD.findall(text := text.strip())[0]
    return word, text[len(word) :].strip()


def _at_colon(text: str) -> tuple[str, str] | None:
    colon = next(outside_brackets(":", text), None) if ":" in text else None
    return (text[: colon.start()].strip(), text[colon.end() :]) if colon else None


def _without_prefix(command: DoCommand) -> tuple[DoCommand, str] | None:
    """If its first word is a prefix: the command with that noted, and the text after it."""
    word, rest = command.word, command.rest
    if word in _QUIET:
        is_captured = command.is_captured or word == "capture"
        return replace(command, is_captured=is_captured), rest.removeprefix(":")
    if word in ("eststo", "_eststo") and " " in rest and is_estimator(rest.split()[0]):
        return replace(command, stored_as=""), rest
    if word not in (*WRAPPERS, "eststo", "_eststo", "xi", *_IDLE) and is_known(word):
        return None
    if (halves := _at_colon(rest)) is None:
        return None
    before, after = halves
    if word in ("eststo", "_eststo"):
        return replace(command, stored_as=split_options(before)[0]), after
    if word == "xi":
        return replace(command, xi=before), after
    if word in _IDLE:
        return command, after
    inner = _spelt_out(_head(after)[0])
    if word in WRAPPERS or is_estimator(inner) or inner in (*WRAPPERS, *_QUIET, "xi"):
        return replace(command, wrappers=(*command.wrappers, word)), after
    return None


def read_command(text: str) -> DoCommand:
    command, count = DoCommand("", "", ""), 0
    while True:
        typed, rest = _head(text)
        command = replace(command, word=_spelt_out(typed), typed_word=typed, rest=rest)
        if (shorter := _without_prefix(command)) is None:
            return command
        command, text = shorter
        count += 1
        check_limit(count, MAX_NESTING, "prefixes before one command")
