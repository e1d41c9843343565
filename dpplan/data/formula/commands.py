"""The one model in what was pasted from a script or a log, without comments or prompts."""

import re
from collections.abc import Callable
from typing import NamedTuple

from dpplan.data.formula.dialect import ESTIMATION, QUOTED, single_spaced, without_stata_comments
from dpplan.data.formula.unsupported import ESTIMATORS, FOLLOW_UPS, refuse
from dpplan.support.errors import InputError

_STATA_PREFIXES = re.compile(
    r"(?:(?:qui(?:e|et|etl|etly)?|noi(?:s|si|sil|sily)?|cap(?:t|tu|tur|ture)?|(?P<xi>xi)"
    r"|eststo(?:\s+\w+(?=\s*:))?)(?:\s*:\s*|\s+))*"
)
_ONLY_PRINTS = re.compile(r"(?:summary|print|coef|confint|etable|library)\([\w.]+\)")
_OPERATORS = "+-*/:^~&|,=<>%"
_SET_UP = ("xtset", "tsset", "iis", "tis")
_FOLLOW_UP = ("lincom", "te", "tes", "test", "testparm", "margin", "margins")


class StataScript(NamedTuple):
    set_up: list[str]
    model: str
    follow_ups: list[str]


def _only(commands: list[str], is_model: Callable[[str], bool], remedy: str) -> str:
    models = [command for command in commands if is_model(command)]
    if len(models) > 1:
        raise InputError(
            f"There are {'two' if len(models) == 2 else len(models)} models here, "
            f'"{models[0][:60]}" and "{models[1][:60]}"{" among them" * (len(models) > 2)}. Plan '
            "one at a time, and add each to the project budget."
        )
    if len(commands) > 1:
        other = next(command for command in commands if command not in (models or commands[:1]))
        raise InputError(
            f'"{other[:60]}" is a command of its own, and only the regression is read. Remove '
            f"it, and make any change to the data in the file or the filter. {remedy}"
        )
    return commands[0] if commands else ""


def without_prefixes(command: str) -> tuple[str, bool]:
    """A Stata command without `quietly` and the like, and whether `xi` was among them."""
    prefixes = _STATA_PREFIXES.match(command)
    assert prefixes is not None
    return command[prefixes.end() :], bool(prefixes["xi"])


def first_word(command: str) -> str:
    return re.split(r"[\s:,(]", without_prefixes(command)[0])[0]


def _is_stata_model(command: str) -> bool:
    word = first_word(command)
    return bool(re.fullmatch(ESTIMATION, word) or word in ESTIMATORS or " ~ " in command)


def _stata_commands(text: str) -> list[str]:
    """A command ends with its line or, as under `#delimit ;`, with a semicolon."""
    text = "\n".join(text.splitlines())
    # A log breaks a long line anywhere, even within a name, and goes on after a "> ".
    text = re.sub(r"(///[^\n]*\n)> ?|\n> ?", lambda match: match[1] or "", text)
    text = re.sub(r"(?m)^\s*#d\w*\s*(?:;|cr)\s*$", "", without_stata_comments(text))
    end = ";" if text.rstrip().endswith(";") else ";\n"
    commands = [single_spaced(each) for each in re.findall(rf'(?:"[^"\n]*"|[^{end}])+', text)]
    commands = [re.sub(r"\A\.(?: |\Z)", "", command) for command in commands]
    return list(filter(None, commands))


def stata_script(text: str) -> StataScript:
    """One model, with the lines that declare its panel and those that ask about its terms."""
    commands = _stata_commands(text)
    words = [*map(first_word, commands)]
    for word in words:
        if word in FOLLOW_UPS or word == "svyset":
            refuse(word, (FOLLOW_UPS | ESTIMATORS)[word])
    others = [each for each in commands if first_word(each) not in (*_SET_UP, *_FOLLOW_UP)]
    remedy = "To go on with a command on the next line, end the line with ///."
    if not (model := _only(others, _is_stata_model, remedy)):
        return StataScript([], "", [])
    at = commands.index(model)
    if early := [each for each in commands[:at] if first_word(each) in _FOLLOW_UP]:
        raise InputError(f'"{early[0][:60]}" comes before the model. Put it on a line after it.')
    after = [each for each in commands[at + 1 :] if first_word(each) in _FOLLOW_UP]
    return StataScript(commands[:at], model, after)


def r_command(text: str) -> str:
    """A line goes on within brackets, and where an operator stands at either side of the break."""
    text = re.sub(rf"({QUOTED})|#.*", lambda match: match[1] or "", text).strip()
    if text.startswith(">"):
        text = re.sub(r"(?m)^[ \t]*[>+]", "", text)
    commands, start, depth = [], 0, 0
    for match in re.finditer(rf"{QUOTED}|[();]|\n\s*", text):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        before, after = text[start : match.start()].strip(), text[match.end() : match.end() + 1]
        is_break = match[0][0] == "\n" and before[-1:] not in _OPERATORS and after not in _OPERATORS
        if depth == 0 and (is_break or match[0] == ";"):
            commands.append(before)
            start = match.end()
    commands = [single_spaced(command) for command in (*commands, text[start:]) if command.strip()]
    commands = [command for command in commands if not _ONLY_PRINTS.fullmatch(command)]
    for command in commands[1:]:
        if re.match(r"summary\([\w.]+ ?,", command):
            refuse(command[:60], "Give the standard errors in the call that fits the model.")
    remedy = "To go on with a formula on the next line, end the line with +."
    return _only(commands, lambda command: "~" in command, remedy)
