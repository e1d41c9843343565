"""The commands that change columns or rows and are followed, as steps of a plan."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import pandas as pd

from dpplan.data.formula.functions import check_calls
from dpplan.data.formula.syntax import parse
from dpplan.data.steps.applying import value_in_r
from dpplan.data.steps.lines import NAME, read_step, split_condition
from dpplan.importing.dataset import TracedColumn, is_wild
from dpplan.importing.doubts import StataWouldStopError, UnfollowedError
from dpplan.importing.prefixes import DoCommand
from dpplan.importing.session import StataSession, words_of_varlist
from dpplan.importing.spelling import Speller

OPTIONS_UNREAD = "Its options are not followed."
FORM_UNREAD = "This form of the command is not followed."


@lru_cache(256)
def _header(names: tuple[str, ...]) -> pd.DataFrame:
    return pd.DataFrame(columns=list(names), dtype=float)


def add_step(session: StataSession, text: str) -> None:
    """`text` is a generate, replace, clonevar, keep if or drop if, with names as typed."""
    data, speller = session.data, Speller(session)
    line = read_step(re.sub(r"""`("[^"]*")'""", r"\1", text))
    creates = line.name if line.kind in ("generate", "clonevar") else ""
    if creates:
        data.check_free(creates, session.is_captured)
    name = speller.columns(line.name)[0] if line.kind == "replace" else creates
    is_copy = line.kind == "clonevar"
    value = speller.columns(line.expression)[0] if is_copy else speller.expression(line.expression)
    condition = speller.expression(line.condition)
    needs = speller.needs
    spelt = f"{line.kind} {condition}"
    if name:
        parts = [line.kind, line.storage, name, "=", value, condition and f"if {condition}"]
        spelt = " ".join(filter(None, parts))
    names = tuple(dict.fromkeys([*speller.names, *(step.creates for step in needs)]))
    check_calls(parse(value_in_r(read_step(spelt), name, _header(names)), names))
    if not name:
        data.last_filter = session.step(spelt, [*needs, data.last_filter])
        return
    if creates:
        data.columns.pop(creates, None)
    step = session.step(spelt, needs, creates)
    if line.kind == "generate":
        is_number = '"' not in value and all(data.columns[each].is_number for each in speller.names)
        data.columns[name] = TracedColumn(step, is_number=is_number)
        return
    column = data.columns[value if is_copy else name]._replace(step=step)
    is_moved = line.kind == "replace" and column.labels and not re.fullmatch(r"\.[a-z]?", value)
    data.columns[name] = column._replace(labels="moved") if is_moved else column


def _moved(session: StataSession, names: list[str], command: DoCommand) -> None:
    others = [name for name in session.data.columns if name not in names]
    place = 0 if command.option("last") is None else len(others)
    for option, offset in (("b:efore", 0), ("a:fter", 1)):
        if anchor := command.option(option):
            if (column := session.columns(anchor)[0]) not in others:
                raise UnfollowedError(FORM_UNREAD)
            place = others.index(column) + offset
    session.data.reorder([*others[:place], *names, *others[place:]])


def _assign(session: StataSession, command: DoCommand) -> None:
    if not command.has_only("b:efore a:fter" if command.word == "generate" else ""):
        raise UnfollowedError(OPTIONS_UNREAD)
    add_step(session, f"{command.word} {command.main}")
    if command.options:
        _moved(session, [next(reversed(session.data.columns))], command)


def _order(session: StataSession, command: DoCommand) -> None:
    if not command.has_only("first last b:efore a:fter"):
        raise UnfollowedError(OPTIONS_UNREAD)
    words = words_of_varlist(command.main)
    if not session.is_captured:  # the table may hold only the columns in use
        words = [word for word in words if "-" in word or session.data.candidates(word)]
    _moved(session, list(dict.fromkeys(session.columns(" ".join(words)))), command)


def choose_columns(session: StataSession, varlist: str, keeps: bool) -> None:
    """A name that the table lacks is let pass, since it may hold only the columns in use."""
    data = session.data
    data.check_known()
    listed, possible = set[str](), set[str]()
    for word in words_of_varlist(varlist):
        try:
            listed.update(data.meant(word, session.abbreviates))
        except UnfollowedError as error:
            found = data.candidates(word, session.abbreviates)
            if error.earlier is None or "-" in word:
                if session.is_captured or found or not re.fullmatch(r"[\w*?]+", word):
                    raise
                continue
            if session.is_captured and len(varlist.split()) > 1:
                raise
            for name in found:
                is_pattern = data.columns[name].is_pattern
                is_covered = re.fullmatch(r"\w*\*", word) and name.startswith(word[:-1])
                if is_covered or (not is_pattern and (name == word or is_wild(word))):
                    listed.add(name)
                else:
                    possible.add(name)
                    if not is_pattern:
                        data.may_change(name, error.earlier, may_remove=True)
    data.reorder([name for name in data.columns if (name in listed) == keeps or name in possible])


def _keep_or_drop(session: StataSession, command: DoCommand) -> None:
    varlist, condition = split_condition(command.rest)
    if condition or not varlist:
        add_step(session, f"{command.word} {command.rest}")
    elif varlist == "_all" and command.word == "drop":
        raise UnfollowedError("It empties the table.")
    else:
        choose_columns(session, varlist, command.word == "keep")


def _new_names(session: StataSession, command: DoCommand) -> list[tuple[str, str]]:
    for option, change in (("l:ower", str.lower), ("u:pper", str.upper)):
        if command.option(option) is not None and command.has_only(option):
            return [(name, change(name)) for name in session.columns(command.main.strip("()"))]
    sides = re.fullmatch(r"(?:\(([^()]*)\) ?|(\S+) )(?:\(([^()]*)\)|(\S+))", command.rest)
    if sides is None:
        raise UnfollowedError(FORM_UNREAD)
    old, new = sides[1] or sides[2] or "", (sides[3] or sides[4] or "").split()
    names = session.columns(old)
    if len(new) == 1 and all(re.fullmatch(r"\w*\*\w*", each) for each in (old, new[0])):
        start, end = map(len, old.split("*"))
        new = [new[0].replace("*", name[start : len(name) - end]) for name in names]
    if len(new) != len(names) or not all(re.fullmatch(NAME, name) for name in new):
        raise UnfollowedError(FORM_UNREAD)
    return list(zip(names, new, strict=True))


def rename_columns(session: StataSession, pairs: list[tuple[str, str]]) -> None:
    data, changed = session.data, {old: new for old, new in pairs if old != new}
    if changed.keys() & changed.values() or len(set(changed.values())) < len(changed):
        raise UnfollowedError("Names that are swapped or shared are not followed.")
    for old, new in changed.items():
        data.check_free(new, session.is_captured)
        read_step(f"rename {old} {new}")
    for old, new in changed.items():
        column = data.columns[old]
        step = session.step(f"rename {old} {new}", [column.step], new, old)
        data.rename(old, new, column._replace(step=step))


def _rename(session: StataSession, command: DoCommand) -> None:
    rename_columns(session, _new_names(session, command))


def _declare_panel(session: StataSession, command: DoCommand) -> None:
    """With one column, tsset names only the time. No step needs the time."""
    words = command.main.split()
    if not words and command.option("clear") is None:
        return
    panel = words[:1] if len(words) > (command.word == "tsset") else []
    names = [*session.columns(" ".join(panel)), *(words[1:2] if panel else ())]
    session.data = replace(session.data, panel=tuple(names), panel_doubt=None)


def _confirm(session: StataSession, command: DoCommand) -> None:
    """`capture confirm variable x` tells a later `if _rc` whether there is such a column."""
    asked = re.fullmatch(r"v(?:a|ar|ari|aria|ariab|ariabl|ariable)? ([\w ]+)", command.main)
    if asked is None or not command.is_captured:
        raise UnfollowedError("It only checks something.")
    is_loose = session.abbreviates and command.option("ex:act") is None
    try:
        for word in asked[1].split():
            session.data.meant(word, is_loose)
        session.scalars["_rc"] = 0.0
    except StataWouldStopError:
        session.scalars["_rc"] = 111.0


CHANGES: dict[str, Callable[[StataSession, DoCommand], None]] = {
    **dict.fromkeys(("generate", "replace", "clonevar"), _assign),
    **dict.fromkeys(("keep", "drop"), _keep_or_drop),
    **dict.fromkeys(("xtset", "tsset", "iis"), _declare_panel),
    **{"rename": _rename, "order": _order, "confirm": _confirm},
}
