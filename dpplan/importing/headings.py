"""What the first line of a loop or a branch says."""

import re

from dpplan.data.formula.stata.options import in_full
from dpplan.importing.constants import numbers_in
from dpplan.importing.doubts import StataWouldStopError, UnfollowedError
from dpplan.importing.macros import GAPS, Macros, unquoted, words_in
from dpplan.importing.prefixes import DoCommand
from dpplan.importing.session import StataSession, words_of_varlist

_FOREACH = re.compile(r"\w+\s+(?:in\b|of\s+(\w+))(.*)")
_TOKEN = re.compile(rf"""`".*?"'|"[^"]*"|[\w.{GAPS}]+|\S""")


def _columns(session: StataSession, varlist: str) -> list[str]:
    """A plain name that can't be found keeps its pass, whose lines then say what they lack."""
    found = []
    for word in words_of_varlist(varlist):
        try:
            found += session.columns(word)
        except UnfollowedError as error:
            is_absent = isinstance(error, StataWouldStopError) and not session.is_captured
            is_whole = word in session.data.columns or session.data.doubt
            if not re.fullmatch(r"(?!_all)\w+", word) or not (is_absent or is_whole):
                raise
            found.append(word)
    return found


def loop_values(command: DoCommand, session: StataSession, macros: Macros) -> list[str]:
    macros.check_known(command.rest)
    if command.word == "forvalues" and (parts := re.fullmatch(r"\w+\s*=(.+)", command.rest)):
        return numbers_in(parts[1], may_descend=False)
    if command.word == "foreach" and (parts := _FOREACH.fullmatch(command.rest)):
        kind = in_full(parts[1], "loc:al glo:bal var:list new:list num:list") if parts[1] else "in"
        listed = parts[2].strip()
        if kind in ("local", "global"):
            listed = macros.expanded(f"`{listed}'" if kind == "local" else f"${{{listed}}}")
            macros.check_known(listed)
        if kind == "varlist":
            return _columns(session, listed)
        if kind == "numlist":
            return numbers_in(listed, may_descend=True)
        if kind and not (kind == "newlist" and "-" in listed):
            return [unquoted(word) for word in words_in(listed)]
    raise UnfollowedError("This form of loop is not followed.")


def split_branch(command: DoCommand) -> tuple[str, str]:
    """The condition of an if, an else if or an else, and any command on the same line.

    The condition ends where a word follows a whole value, with no operator between them.
    """
    text = command.rest
    if command.word == "else":
        if not re.match(r"if\b", text):
            return "1", text
        text = text[2:]
    depth, after_value = 0, False
    for token in _TOKEN.finditer(text):
        is_word = bool(re.match(rf"[\w.{GAPS}]", token[0]))
        if is_word and after_value and not depth:
            return text[: token.start()], text[token.start() :]
        depth += (token[0] in "([") - (token[0] in ")]")
        after_value = is_word or token[0][-1] in "\"')]"
    return text, ""
