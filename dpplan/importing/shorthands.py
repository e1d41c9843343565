"""Commands that work row by row, and so can be written with generate and replace."""

import re
from collections.abc import Callable

from dpplan.data.formula.columns import select_rows
from dpplan.data.formula.stata.conditions import Translator
from dpplan.data.formula.stata.options import in_full
from dpplan.data.formula.values import as_labels, names_of, read_column, take
from dpplan.data.steps.applying import prepared
from dpplan.data.steps.lines import NAME, STORAGE, split_condition
from dpplan.importing.changes import FORM_UNREAD, OPTIONS_UNREAD, add_step
from dpplan.importing.constants import numbers_in
from dpplan.importing.dataset import steps_behind
from dpplan.importing.doubts import UnfollowedError
from dpplan.importing.numbering import encode, number_groups
from dpplan.importing.prefixes import DoCommand
from dpplan.importing.session import StataSession
from dpplan.importing.spelling import Speller

_MOST_DUMMIES = 300
_NUMBER = r"-?(?:\d+(?:\.\d*)?|\.\d+)"
_VALUE = rf"{_NUMBER}|\.[a-z]?"
_RULE = re.compile(
    rf"""\(? ?(?P<old>[^=()"]+?) ?= ?(?P<new>{_VALUE})(?![\w.]) ?"""
    r"""(?:`?"[^"]*"'? ?|[^\W\d]\w* ?(?=\)))?\)? ?"""
)
_EGEN = re.compile(rf"(?:({STORAGE}) )?({NAME}) ?= ?(\w+) ?\(([^()]*)\)")
_EGEN_OPTIONS = {"rowtotal": "m:issing", "group": "l:abel lname autotype"}
_OLD_NAMES = {"rsum": "rowtotal", "rmean": "rowmean", "rmax": "rowmax", "rmin": "rowmin"}
_OLD_NAMES |= {"rmiss": "rowmiss", "robs": "rownonmiss"}


def _if(*conditions: str) -> str:
    stated = list(filter(None, conditions))
    bracketed = stated if len(stated) == 1 else [f"({each})" for each in stated]
    return f" if {' & '.join(bracketed)}" if stated else ""


def _check_condition_holds_still(session: StataSession, condition: str, names: list[str]) -> None:
    """Stata chooses the rows once, before it changes the first column."""
    speller = Speller(session)
    speller.expression(condition)
    if set(speller.names) & set(names[:-1]):
        raise UnfollowedError("Its condition reads a column that it changes.")


def _matches(name: str, values: str) -> str:
    """The left side of a rule of recode, as a condition. Empty where it takes every row."""
    tests, listed = [], []
    for word in re.sub(r" ?/ ?| thru ", "/", values).replace(",", " ").split():
        keyword = in_full(word, "mis:sing nonm:issing")
        if word in ("else", "*"):
            return ""
        if keyword:
            tests.append(f"{'!' * (keyword == 'nonmissing')}missing({name})")
        elif re.fullmatch(_VALUE, word):
            listed.append(word)
        elif ends := re.fullmatch(rf"({_NUMBER}|min)/({_NUMBER}|max)", word):
            low, high = ("." if end in ("min", "max") else end for end in ends.groups())
            if "." not in (low, high) and float(low) > float(high):
                raise UnfollowedError(FORM_UNREAD)
            tests.append(f"inrange({name}, {low}, {high})")
        else:
            raise UnfollowedError(f'"{word[:60]}" in its rules is not followed.')
    if listed:
        is_one = len(listed) == 1
        tests.append(f"{name} == {listed[0]}" if is_one else f"inlist({name}, {', '.join(listed)})")
    if not tests:
        raise UnfollowedError(FORM_UNREAD)
    return " | ".join(tests)


def _recoded(name: str, rules: str) -> str:
    """The first rule that matches decides."""
    found, at = [], 0
    while at < len(rules):
        if not (rule := _RULE.match(rules, at)):
            raise UnfollowedError(FORM_UNREAD)
        found.append(rule)
        at = rule.end()
    value = name
    for rule in reversed(found):
        test = _matches(name, rule["old"])
        value = f"cond({test}, {rule['new']}, {value})" if test else rule["new"]
    return value


def _recode(session: StataSession, command: DoCommand) -> None:
    if not command.has_only("g:enerate pre:fix l:abel copy:rest t:est"):
        raise UnfollowedError(OPTIONS_UNREAD)
    main, condition = split_condition(command.main)
    start = re.search(r"\(| (?=-?[\d.]|(?:min|mis\w*|nonm\w*|else|\*) ?[=/])", main)
    if start is None:
        raise UnfollowedError(FORM_UNREAD)
    names, rules = session.columns(main[: start.start()]), main[start.start() :].strip()
    new = (command.option("g:enerate") or "").split()
    if prefix := command.option("pre:fix"):
        new = [prefix + name for name in names]
    if not names or len(new) not in (0, len(names)):
        raise UnfollowedError(FORM_UNREAD)
    if not new:
        _check_condition_holds_still(session, condition, names)
    for name, target in zip(names, new or names, strict=True):
        verb = "generate" if new else "replace"
        if new and command.option("copy:rest") is not None:
            add_step(session, f"generate {target} = {name}")
            verb = "replace"
        add_step(session, f"{verb} {target} = {_recoded(name, rules)}{_if(condition)}")


def _mvdecode(session: StataSession, command: DoCommand) -> None:
    rules = command.option("mv")
    if not rules or not command.has_only("mv"):
        raise UnfollowedError(OPTIONS_UNREAD)
    varlist, condition = split_condition(command.main)
    names = session.columns(varlist)
    _check_condition_holds_still(session, condition, names)
    for name in names:
        column = session.data.columns[name]
        if column.doubt or (column.step is None and not column.is_number):
            continue  # it stays in doubt, or is text, which Stata skips
        if condition and "\\" in rules:
            raise UnfollowedError(FORM_UNREAD)
        for rule in rules.split("\\"):
            values, _, code = rule.partition("=")
            if "/" in values:  # a numlist, so only the whole numbers in the range
                values = " ".join(numbers_in(values, may_descend=True))
            test = _if(_matches(name, values), condition)
            add_step(session, f"replace {name} = {code.strip() or '.'}{test}")


def _egen(session: StataSession, command: DoCommand) -> None:
    if new := re.match(rf"(?:(?:{STORAGE}) )?({NAME}) ?=", command.rest):
        session.data.check_free(new[1], session.is_captured)
    main, condition = split_condition(command.main)
    parts = _EGEN.fullmatch(main)
    function = _OLD_NAMES.get(parts[3], parts[3]) if parts else ""
    if parts is None or function not in ("group", *_OLD_NAMES.values()):
        raise UnfollowedError(
            "Of egen, only group() and the row totals, means, extremes and counts are followed."
        )
    if not command.has_only(_EGEN_OPTIONS.get(function, "")):
        raise UnfollowedError(OPTIONS_UNREAD)
    if function == "group":
        number_groups(session, parts[2], parts[4], condition)
        return
    names = session.columns(parts[4])
    total = " + ".join(f"cond(missing({name}), 0, {name})" for name in names)
    known = " + ".join(f"!missing({name})" for name in names)
    value = {
        "rowtotal": f"cond({known} > 0, {total}, .)" if command.options else total,
        "rowmean": f"({total}) / ({known})",
        "rowmax": f"max({', '.join(names)}, .)",
        "rowmin": f"min({', '.join(names)}, .)",
        "rowmiss": " + ".join(f"missing({name})" for name in names),
        "rownonmiss": known,
    }[function]
    add_step(session, f"generate {parts[1] or ''} {parts[2]} = {value}{_if(condition)}")


def levels_in_table(session: StataSession, name: str, condition: str) -> list[str]:
    """As Stata would write them, in its order, among the rows that are left."""
    speller = Speller(session)
    speller.columns(name)
    condition = speller.expression(condition)
    steps = steps_behind([*speller.needs, session.data.last_filter], names_of(session.table))
    frame = prepared(session.table, "\n".join(text for _, text in steps))
    where = Translator(frame, known_only=False).condition(condition) if condition else ""
    labels = as_labels(take(read_column(frame, name), select_rows(frame, where))).without_unused()
    if labels.numbers is not None:
        return [repr(number).removesuffix(".0") for number in sorted(labels.numbers)]
    if any('"' in level for level in labels.levels):
        raise UnfollowedError("A value of its column holds a quotation mark.")
    return [f'"{labels.levels[place]}"' for place in labels.by_code()]


def _tabulate(session: StataSession, command: DoCommand) -> None:
    stub = command.option("g:enerate") or ""
    varlist, condition = split_condition(command.main)
    if not command.has_only("g:enerate nol:abel nof:req p:lot"):
        raise UnfollowedError(OPTIONS_UNREAD)
    names = session.columns(varlist)
    if len(names) != 1 or not re.fullmatch(NAME, stub):
        raise UnfollowedError(FORM_UNREAD)
    levels = levels_in_table(session, names[0], condition)
    if len(levels) > _MOST_DUMMIES:
        raise UnfollowedError(f"It makes more than {_MOST_DUMMIES} dummies.")
    rows = _if(f"!missing({names[0]})", condition)
    for place, level in enumerate(levels, start=1):
        session.allowance.command()
        add_step(session, f"generate {stub}{place} = {names[0]} == {level}{rows}")


def shorthand_for(command: DoCommand) -> Callable[[StataSession, DoCommand], None] | None:
    if command.word == "tabulate":
        return _tabulate if command.option("g:enerate") else None
    shorthands = {"recode": _recode, "mvdecode": _mvdecode, "egen": _egen, "encode": encode}
    return shorthands.get(command.word)
