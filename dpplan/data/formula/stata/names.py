"""The columns that a Stata name stands for ([U] 11.2 and 11.4.1)."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dpplan.data.formula.unsupported import MACROS, TIME_SERIES, refuse
from dpplan.data.formula.values import quoted, resolve
from dpplan.support.errors import InputError, suggest


def refuse_macros(text: str) -> None:
    for match in re.finditer(r"\"[^\"]*\"|`[^`']*`|(`\w+'|(?<!\w)\$\{?\w+\}?)", text):
        if match[1]:
            refuse(match[1], MACROS)


def _one_of(pattern: str, found: list[str], columns: Sequence[str]) -> str:
    if len(found) > 1:
        raise InputError(f'"{pattern}" could be short for {quoted(found)}. Write the whole name.')
    if not found:
        raise InputError(f'The table has no column "{pattern}".{suggest(pattern, columns)}')
    return found[0]


def column_meant(name: str, columns: Sequence[str]) -> str:
    """By its name or its start. Other letter case passes only where Stata would find nothing."""
    if name in columns:
        return name
    found = [column for column in columns if column.startswith(name)]
    if len(found) != 1 and (other_case := resolve(name, columns)) in columns:
        return other_case
    return _one_of(name, found, columns)


def column_in_expression(name: str, columns: Sequence[str]) -> str:
    """As `column_meant`, but a row's position or a lag is refused as such."""
    if name not in columns:
        if name in ("_n", "_N"):
            refuse(name, "Choose rows by their values, not by their position.")
        if re.match(r"[LFDS]+\d*\.", name, re.IGNORECASE):
            refuse(name, TIME_SERIES)
    return column_meant(name, columns)


def columns_meant(pattern: str, columns: Sequence[str]) -> list[str]:
    """A name, `inc*`, `x?`, `my~n` or `first-last`."""
    if "-" in pattern:
        first, last = (columns.index(columns_meant(end, columns)[0]) for end in pattern.split("-"))
        if first > last:
            raise InputError(
                f'In "{pattern}", "{columns[last]}" comes before "{columns[first]}" in the table. '
                "Swap them."
            )
        return list(columns[first : last + 1])
    if not set(pattern) & set("*?~"):
        return [column_meant(pattern, columns)]
    found = [column for column in columns if fnmatchcase(column, pattern.replace("~", "*"))]
    return found if found and "~" not in pattern else [_one_of(pattern, found, columns)]
