"""Which column holds the areas' codes. They are text, and come back as they were typed."""

import re

import numpy as np
import pandas as pd

from dpplan.display.formatting import counted
from dpplan.stewardship.columns import Columns, plain_name
from dpplan.support.errors import InputError

_NAMES = ("area", "area_code", "geoid", "geocode", "gisjoin", "fips", "code", "id")
# As in tract_id, TRACTCE20, GEO_ID, CountyFIPS or muni_code.
_LIKE_A_NAME = re.compile(
    r"((census_?)?(tract|block|block_?group|blk_?grp|blck_?grp|bg)|county|place|district|zip"
    r"|zcta5?|puma|post|postal|area|geo|[lm]soa|gisjoin|fips)_?(id|code|cd|ce|fp|fips|a|no|number)?"
    r"_?(\d\d|\d{4})?(cd)?|.+_(id|code|fips|geoid)"
)
_HOW_TO_NAME = "Name the column of codes as area under [columns], or under Which column is which."


def _spelt(columns: Columns, name: str) -> "pd.Series[str]":
    column = columns.frame[name]
    if column.dtype == np.float32:  # as a double, its 101.1 would be 101.0999984741211
        return column.astype("str").fillna("").str.removesuffix(".0")
    return columns.typed(name)


def _is_measure(texts: "pd.Series[str]") -> bool:
    """Whether they are numbers with fractions, other than the two digits of a tract's suffix."""
    fractions = texts[texts.str.fullmatch(r"-?\d*[.,]\d+")]
    return not fractions.str.fullmatch(r"\d+[.,]\d\d|0\d.*").all()


def _guess(columns: Columns, in_use: set[str]) -> tuple[str | None, str]:
    """The column of codes, even if they repeat, or else why there is none."""
    first = str(columns.frame.columns[0])
    free = [str(name) for name in columns.frame.columns if str(name).casefold() not in in_use]
    usual = [name for name in map(columns.find, _NAMES) if name is not None and name in free]
    alike = [name for name in free if _LIKE_A_NAME.fullmatch(plain_name(name))]
    distinct = {name: _spelt(columns, name).nunique() for name in (*usual, *alike)}
    best = max(distinct, key=distinct.__getitem__, default=None)
    # Otherwise it names larger areas that hold the file's, as a county does.
    if best and (best in (*usual, first) or distinct[best] > len(columns) / 2):
        return best, ""
    if first in free and not _is_measure(texts := _spelt(columns, first)):
        if texts.is_unique and (texts != "").all():
            return first, ""
        best = best or first
    return None, f'"{best}" is the same for several areas' if best else "none was found"


def _lost_zeros(codes: "pd.Series[str]") -> list[str]:
    """A spreadsheet or a column of numbers drops zeros before dpplan sees the codes."""
    if not codes.str.fullmatch(r"[1-9]\d*(\.\d\d?)?").all():
        return []
    short = codes[codes.str.fullmatch(r"\d+\.\d")]
    lengths = codes.str.len()
    if short.empty and lengths.min() >= 4 and lengths.max() == lengths.min() + 1:
        short = codes[lengths == lengths.min()]
    return [
        f"Some area codes, such as {code}, may have lost a zero by being stored as numbers. They "
        "come back as they are in the file. To keep zeros, store the codes as text."
        for code in short.head(1)
    ]


def area_codes(
    columns: Columns, named: str | None, in_use: set[str]
) -> tuple["pd.Series[str]", list[str]]:
    """The codes, and notes on them. `in_use` has the folded names of columns with other parts."""
    name, cause = _guess(columns, in_use) if named is None else (columns.need(named), "")
    if name is None:
        note = f"Row numbers stand in for area codes, since {cause}. {_HOW_TO_NAME}"
        return pd.Series(np.arange(len(columns)) + 1).astype(str), [note]
    codes = _spelt(columns, name)
    columns.refuse_rows(codes == "", name, "empty", "Give every area a code.")
    if len(again := codes[codes.duplicated()]):
        rows = np.flatnonzero(codes == again.iloc[0]) + 1
        raise InputError(
            f'The area code "{again.iloc[0]}" is repeated, in rows {rows[0]:,} and {rows[1]:,} '
            f'under the header ({counted(len(again), "repeat")} in "{name}" in all). Give each '
            "area one row, and a code that no other area has, such as its state, county and "
            "tract joined together."
        )
    is_plain = named is not None or plain_name(name) == "area"
    return codes, [f'The area codes are those in "{name}".'] * (not is_plain) + _lost_zeros(codes)
