"""What a file says about its sensitive cells. Passed over or misread, it would leave them open."""

import re
from difflib import get_close_matches

from dpplan.stewardship.columns import NO_WORDS, Columns, plain_name
from dpplan.stewardship.valuation.values import CELL_COLUMNS
from dpplan.support.errors import InputError
from dpplan.support.types import Bools

# Columns that a pattern's safety rests on, and other names that people give them.
_SAFETY_COLUMNS = {
    "protection": ("protection", "protection_level", "lower_protection", "upper_protection"),
    "public": ("public",),
    "link": ("link",),
}
_SENSITIVE = ("sensitive", "primary", "confidential", "unsafe", "disclosive", "suppressed")
_MARKING_NAMES = (*_SENSITIVE, "suppression", "protect", "protected", "hide", "hidden")
_FILLER = {"", "is", "to", "cell", "cells", "flag", "mark", "marked", "status"}
COUNTS = ("count", "counts", "freq", "frequency", "number")
_CONTRIBUTORS = (*COUNTS, "n", "contributors", "respondents")
_STATUS_CODES = {"", "s", "u", "x", "z", "w", "p"}  # of sdcTable and τ-ARGUS, where u is unsafe
_UNMARKED = ("", *NO_WORDS, "-", "safe", "public", "published", "secondary")


def _is_marking_name(name: str) -> bool:
    words = [word for word in re.split(r"[\W_]+", plain_name(name)) if word not in _FILLER]
    return bool(words) and all(
        word != "protection" and get_close_matches(word, _MARKING_NAMES, cutoff=0.85)
        for word in words
    )


def _marks_by_sensitivity(columns: Columns) -> bool:
    """A valuation's sensitivity is above 0 and 1 by default, so 1 among 0s or gaps is a mark."""
    filled = set(columns.words("sensitivity"))
    return bool(filled & {*NO_WORDS, "yes", "y", "x"}) or filled == {"", "1"}


def says_yes_or_no(columns: Columns, name: str) -> bool:
    return _is_marking_name(name) or columns.has_flags(name)


def marking_columns(columns: Columns) -> dict[str, Bools]:
    """The columns that call cells sensitive, by their name or in words, and those cells."""
    marks = {}
    for name in columns.others(set(CELL_COLUMNS) - {"sensitivity"}):
        words = columns.words(name)
        if plain_name(name) == "sensitivity":
            by_name = _marks_by_sensitivity(columns)
        else:
            by_name = _is_marking_name(name)
        if by_name:
            marks[name] = ~words.isin(_UNMARKED).to_numpy()
        elif (called := words.isin(_SENSITIVE)).any():
            marks[name] = called.to_numpy()
        elif "status" in plain_name(name) and {"u"} <= {*words} <= _STATUS_CODES:
            marks[name] = (words == "u").to_numpy()
    return marks


def refuse_misnamed(columns: Columns) -> None:
    for name in columns.others(CELL_COLUMNS):
        for wanted, spellings in _SAFETY_COLUMNS.items():
            alike = get_close_matches(plain_name(name), spellings, cutoff=0.8)
            if alike and not _is_marking_name(name):
                remedy = "move its entries to that column" if wanted in columns else "rename it"
                raise InputError(
                    f'The column "{name}" would be ignored. If it means "{wanted}", {remedy}. '
                    "Otherwise remove it."
                )


def refuse_unprotected(columns: Columns, protected: Bools, threshold: int) -> None:
    for name in columns.others(()):
        if plain_name(name) in _CONTRIBUTORS and columns.has_numbers(name):
            counts = columns.numbers(name, blank=0)
            columns.refuse_rows(
                (counts > 0) & (counts <= threshold) & ~protected,
                name,
                f"{threshold:,} or under for a cell that has no protection",
                f'The threshold is for the figures that are published, which are not "{name}". '
                'Give each such cell a margin, such as 10%, in the column "protection".',
            )
    for name, marked in marking_columns(columns).items():
        columns.refuse_rows(
            marked & ~protected,
            name,
            "marking a cell that has no protection",
            "A mark alone would be ignored, and the cell published. Give each such cell a number "
            'in the column "protection": how far above and below its value must stay possible. '
            f'If "{name}" means something else, remove it.',
        )
