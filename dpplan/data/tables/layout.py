"""Where a table is among a sheet's rows: its header, and what lies above and below it."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import product, takewhile
from typing import NamedTuple

import numpy as np

from dpplan.data.tables.cells import MISSING_NUMBER, Cells, matches
from dpplan.data.tables.names import check_names, clean_name
from dpplan.support.errors import InputError
from dpplan.support.types import Bools, Floats

SAMPLE_ROWS = 150
ROW_NAMES = "row"
NO_ROWS = "The file has a header but no rows under it. Choose a file with data."

_LOOKS_NUMERIC = re.compile(
    r"(?:\W|[A-Z]{3} ){0,3}\d[\d.,'’\s]*(?:[eE][-+]?\d+)?(?:\W| [A-Z]{3}){0,3}"
)
_MISSING = re.compile(MISSING_NUMBER, re.IGNORECASE)
_YEAR = re.compile(r"(?:19|20)\d\d")
_TOTAL = r"(?:grand |sub-?)?totals?"
_SUMMARY = re.compile(
    rf"(?i)(?:{_TOTAL}|sum|means?|averages?|avg|median|count|variance|m(?:in|ax)imum|observations"
    r"|st(?:andard|d)?\.? ?(?:dev|deviation|err|error))\W*(?:\(.*\))?|(?:sources?|notes?)(?::.*)?"
)
# The shorter labels may also be South Dakota, the North, or a man named Max.
SUMMARY_LABEL = re.compile(
    _SUMMARY.pattern
    + r"|(?:n|obs|s\.?[de]|std|var|min|max|range|mode|iqr|skewness|kurtosis|\d\d%)\W*"
)
_STATISTICS: dict[str, Callable[[Floats], float]] = {
    r"n\b|obs|count": len,
    r"mean|av": np.mean,
    r"s\.?d|st": lambda values: float(np.std(values, ddof=1)),
    "min": np.min,
    "max": np.max,
}
_MOST_AT_FOOT, _MOST_COMPARED = 30, 20
_FEWEST_SUMMED = 6  # for a row with no label, which could be the sum of a few others by chance


class Header(NamedTuple):
    names: list[str]
    first_data_row: int
    notes: list[str]


def _is_word(cell: str) -> bool:
    return not (_LOOKS_NUMERIC.fullmatch(cell) or _MISSING.fullmatch(cell))


def _numeric_columns(rows: Sequence[list[str]]) -> list[int]:
    """Judged by the lower rows, which a title doesn't reach."""
    found = []
    for index, column in enumerate(zip(*rows[len(rows) // 3 :], strict=True)):
        cells = [cell for cell in column if not _MISSING.fullmatch(cell)]
        if cells and 2 * sum(map(_is_word, cells)) <= len(cells):
            found.append(index)
    return found


def _likeliest_header(rows: Sequence[list[str]], numeric: list[int]) -> int:
    """The row with the most different words above columns of numbers."""
    filled = [sum(map(bool, row)) for row in rows]
    wide = [index for index, count in enumerate(filled) if 2 * count > max(filled)]
    scores = {}
    for index in wide:
        words = sum(map(_is_word, cells := {rows[index][column] for column in numeric}))
        # A line such as "Source, CPS" can tie with a narrow header. A # or a blank row parts them.
        is_bare, gaps = not rows[index][0].startswith("# "), filled[:index].count(0)
        scores[index] = (words, len(set(rows[index]) - {""}), is_bare, gaps)
        is_data = not words and any(map(_LOOKS_NUMERIC.fullmatch, cells))
        if filled[index] == max(filled) and (not numeric or (is_data and len(scores) > 3)):
            break
    best = max(scores, key=scores.__getitem__)
    if not numeric or scores[best][0]:
        return best
    first = next(index for index in wide if filled[index] >= max(filled) - 1)
    years = {rows[first][column] for column in numeric}
    if all(map(_YEAR.fullmatch, years)) and len(years) == len(numeric) > 1:
        return first
    raise InputError(
        f"Row {first + 1} holds numbers where the columns' names should be. Add a row of names, "
        "or if these are the names, set the header row."
    )


def find_header(sample: Sequence[Sequence[str]], header_row: int | None) -> Header:
    """`sample` is the sheet's first rows. `header_row` counts from 1."""
    width = max(map(len, sample), default=0)
    rows = [[*map(clean_name, row), *[""] * (width - len(row))] for row in sample]
    if not any(map(any, rows)):
        raise InputError("The file is empty. Choose a file with a header row and data under it.")
    numeric = _numeric_columns([row for row in rows[header_row or 0 :] if any(row)])
    index = _likeliest_header(rows, numeric) if header_row is None else header_row - 1
    if index >= len(rows) or not any(rows[index]):
        raise InputError(f"Row {index + 1} is empty, so it is not the header. Choose another row.")
    notes = [f"The header is row {index + 1}."] if any(map(any, rows[:index])) else []
    first = index + 1
    below = [rows[first][column] for column in numeric] if first < len(rows) else []
    is_rule = len(below) > 1 and re.fullmatch("[-–—]+", "".join(rows[first]))
    if is_rule or (sum(map(_is_word, below)) > 1 and not any(map(_LOOKS_NUMERIC.fullmatch, below))):
        first += 1
        notes.append(f"Row {first} holds units or labels, and is left out.")
    return Header(rows[index], first, notes)


def is_summary_or_note(cells: Sequence[str]) -> bool:
    """Whether a row is words alone, or is plainly named as a summary or a note."""
    first, *rest = [cell.strip() for cell in cells if cell.strip()]
    return bool(_SUMMARY.fullmatch(first)) or (_is_word(first) and not rest)


@np.errstate(all="ignore")
def _summarises(columns: Sequence[Cells], row: int, others: Bools, label: str) -> bool:
    """Whether the row's numbers are the statistic that it names, or else the others' sums."""
    statistic = next((f for key, f in _STATISTICS.items() if re.match(key, label.lower())), np.sum)
    numeric = [c for c in columns if _LOOKS_NUMERIC.fullmatch(c.text(row))][:_MOST_COMPARED]
    agreeing = {}
    for cells, mark in product([c for c in numeric if label or c.is_unique(row)], ".,"):
        values = cells.numbers[mark][cells.codes]
        stated, parts = values[row], values[others & np.isfinite(values)]
        # A labelled figure may be rounded, to one decimal or to about four digits.
        slack = 0.05 + 1e-3 * abs(stated) if label else 1e-5 * abs(stated)
        has_enough = np.count_nonzero(parts) >= (2 if label else _FEWEST_SUMMED)
        if has_enough and abs(statistic(parts) - stated) <= slack < np.inf:
            agreeing[id(cells)] = abs(stated)
    # Rates don't add up, so one sum is enough if it is too large to agree by chance.
    is_large_sum = statistic is np.sum and max(agreeing.values(), default=0) >= 100
    return is_large_sum or 2 * len(agreeing) > len(numeric)


def _summaries_and_notes(columns: Sequence[Cells], kept: Bools) -> list[int]:
    """The rows at the table's ends that say that they are no records, or summarise the records."""

    def label_of(row: int) -> str:
        unshared = (c.text(row) for c in columns if c.is_unique(row))
        return next(filter(SUMMARY_LABEL.fullmatch, unshared), "")

    def says_so(row: int) -> bool:
        worded = [c for c in columns if _is_word(c.text(row))]
        if not (worded and all(c.is_unique(row) for c in worded)):
            return False  # it shares a category with the records
        first, text = worded[0], worded[0].text(row)
        is_prose = len(columns) > 1 and re.search(r"^\W|:(?: |$)| .+ ", text)
        is_odd = is_prose or 2 * np.isfinite(first.numbers["."])[first.codes].sum() > kept.sum()
        is_alone = is_summary_or_note([c.text(row) for c in columns])
        return bool(_SUMMARY.fullmatch(text) or (is_alone and is_odd))

    rows = np.flatnonzero(kept)
    foot = list(takewhile(lambda row: says_so(row) or label_of(row), rows[:0:-1][:_MOST_AT_FOOT]))
    records, is_under_summary = kept.copy(), False
    records[foot] = False
    # A row of sums needs no label, and may come first.
    for row in (rows[-len(foot) - 1], rows[0], *foot[::-1]):
        records[row], label = False, label_of(row) if row in foot else ""
        is_plain = row in foot and (is_under_summary or says_so(row))
        records[row] = not (is_plain or _summarises(columns, row, records, label))
        is_under_summary |= bool(label) and not records[row]
    return list(np.flatnonzero(kept & ~records))


def left_out_note(cells: Sequence[str]) -> str:
    line = " ".join(" ".join(cells).split())[:40]
    return f'The line "{line}" is a note or a summary of the others, and is left out.'


def table_body(
    header: Header, columns: Mapping[int, Cells], keep_summary_rows: bool
) -> tuple[dict[str, Cells], list[str]]:
    """The columns by name, without the rows that hold no record; and what was done."""
    names = [*header.names, *[""] * (max(columns) + 1)]
    filled = np.zeros(len(columns[0].codes), dtype=bool)
    repeats = np.ones_like(filled)
    for place, cells in columns.items():
        filled |= ~cells.among([""]).take(cells.codes)
        repeats &= cells.among([names[place]]).take(cells.codes)
    notes = list(header.notes)
    if (repeats := repeats & filled).any():
        notes.append("The header comes again further down, and is left out there.")
    if not (kept := filled & ~repeats).any():
        raise InputError(NO_ROWS)
    for row in _summaries_and_notes(list(columns.values()), kept):
        texts = [cells.text(row) for cells in columns.values()]
        if not (keep_summary_rows and any(map(_LOOKS_NUMERIC.fullmatch, texts))):
            kept[row] = False
            notes.append(left_out_note(texts))
    if not kept.all():
        columns = {place: cells.keeping(kept) for place, cells in columns.items()}
    columns = {p: cells for p, cells in columns.items() if names[p] or not cells.among([""]).all()}
    # R and pandas save the rows' own names first, under no header.
    if 0 in columns and not names[0] and len(columns[0].texts) == kept.sum():
        names[0] = "" if ROW_NAMES in names else ROW_NAMES
    check_names({place: names[place] for place in columns})
    for place, cells in () if keep_summary_rows else columns.items():
        if (totals := matches(cells.texts, f"(?i)^(?:{_TOTAL}|mean)$")).any():
            label = cells.texts[int(totals.argmax())].as_py()
            notes.append(f'Rows where "{names[place]}" is "{label}" are read as data.')
    return {names[place]: cells for place, cells in columns.items()}, notes
