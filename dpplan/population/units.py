"""Finds an id that repeats, as in a panel. Its rows are then not independent."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from dpplan.support.types import Bools

PER_ROW = "The guarantee is per row, so a unit with several rows is protected less."

_PEOPLE = (
    "person|pers|individual|indiv|ind|respondent|resp|subject|subj|worker|employee|patient|student"
    "|child|customer|client|user|member|taxpayer|household|hhold|hh|family|fam|firm|company|plant"
    "|unit|case|panel|pub|unique|cps|p"
)
_ID = re.compile(
    rf"(?:(?:{_PEOPLE})[ _.]?)?(?:id|ident|identifier|idcode|idnum)[0-9p]?|id[ _.]?(?:{_PEOPLE})"
    "|nr|person|individual|respondent|subject|patient|firm|ssn|tin|ein|pidlink|gvkey|permno|cusip"
)
# Any other name, such as loan_id or LoanID, may be a category's code. It needs many values.
_OTHER_ID = re.compile(r".*(?:[ _.](?i:id)|[a-z]I[dD])|(?i:id)[ _.].*")
_CATEGORY = re.compile("occ|industry|sector|state|region|county|country|city|zip|type")
_PERIOD = re.compile(r"(?:.*[ _.])?(?:s?year|yr|wave|round|period|t|time|quarter|qtr|month|date)")
_FEWEST_UNITS, _FEWEST_OTHER_UNITS = 5, 60
# With this many repeats of a unit in one period expected by chance, none has odds of 1 in 1,000.
_EXPECTED_CLASHES = 7
_COLUMNS_SEARCHED, _ROWS_SEARCHED = 100, 5000


def may_name_a_unit(name: str) -> bool:
    """Whether a column's name is that of an id or a period, and so worth reading."""
    return bool(_fewest_units(name) or _PERIOD.fullmatch(name.lower()))


def names_a_place_or_period(name: str) -> bool:
    """Or some other category, whose values are no more in a larger file."""
    return bool(_CATEGORY.search(name.lower()) or _PERIOD.fullmatch(name.lower()))


def _fewest_units(name: str) -> int:
    """How many values make a column of this name an id. None do where this is 0."""
    if _ID.fullmatch(name.lower()):
        return _FEWEST_UNITS
    is_other = _OTHER_ID.fullmatch(name) and not _CATEGORY.search(name.lower())
    return _FEWEST_OTHER_UNITS if is_other else 0


def _once_a_period(units: pd.Series, periods: pd.Series) -> bool:
    """Whether units recur, but never within a period, too often for that to be chance."""
    unit, period = pd.factorize(units)[0], pd.factorize(periods)[0]
    known = (unit >= 0) & (period >= 0)
    unit, period = unit[known], period[known]
    if not known.any() or pd.Index(unit * (period.max() + 1) + period).has_duplicates:
        return False
    sizes, shares = np.bincount(unit), np.bincount(period) / len(period)
    return bool((sizes * (sizes - 1) / 2).sum() * (shares @ shares) >= _EXPECTED_CLASHES)


def repeated_units(frame: pd.DataFrame, kept: Bools, measured: Collection[str]) -> tuple[str, str]:
    """An id that repeats in the `kept` rows, and what to say of it. `measured` columns are none."""
    names = [str(name) for name in frame.columns]
    first = np.flatnonzero(kept)[:_ROWS_SEARCHED]
    periods = [place for place, name in enumerate(names) if _PERIOD.fullmatch(name.lower())]
    others = [i for i, name in enumerate(names) if i not in periods and name not in measured]

    def is_a_panel_of(place: int) -> bool:
        units = frame.iloc[first, place]
        if units.dtype.kind == "f" and (units.dropna() % 1).any():
            return False
        return any(_once_a_period(units, frame.iloc[first, period]) for period in periods[:3])

    named = [(place, fewest) for place in others if (fewest := _fewest_units(names[place]))]
    unnamed = [(place, 0) for place in others[:_COLUMNS_SEARCHED] if periods]
    for place, fewest in [*named, *unnamed]:
        try:
            if not (fewest or is_a_panel_of(place)):
                continue
            units = frame.iloc[kept, place].dropna()
            count = units.nunique()
        except TypeError:  # cells that hold lists
            continue
        if max(fewest, _FEWEST_UNITS) <= count < len(units):
            return names[place], (
                f'"{names[place]}" repeats: {len(units):,} rows have {count:,} different values. '
                "Rows of one unit aren't independent, so the real intervals should be wider than "
                f"these, with or without privacy. {PER_ROW}"
            )
    return "", ""
