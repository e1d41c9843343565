"""Cells as people type them, to numbers or text. The number style is decided here alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpplan.data.tables.source import TableSource
from dpplan.support.errors import InputError
from dpplan.support.types import Bools, Floats

MISSING_ANYWHERE = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>", ".")
# "None" or "-" can be a category, so these count only among numbers. Stata's .a to .z are here.
MISSING_NUMBER = (
    r"|n\.?/?a\.?|<na>|nan|null|nil|none|missing|\?|\.+|\.[a-z]|[-–—]+|#[a-z/0]+[!?]?|#+"
)
# A quote opens a cell only straight after the separator, so a space leaves the quotes in.
QUOTED_AFTER_SPACE = r'^ +"([^"]*)" *$'

_LONGEST_SPELT_OUT = 50 * 10**6  # bytes of text in a column; past it, each text is held once
_PADDING = " \t\r\n\0\x1a\u00a0\u202f\u3000\u200b\ufeff"
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF|CAD|AUD|JPY)"
# By decimal mark: 1234.5, 1.2e3, 1,234.5 and India's 1,23,456.
_NUMBER = {
    decimal: (
        rf"^[-+]?(?:(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
        rf"|[1-9]\d{{0,2}}(?:(?:[{group} '’]\d{{3}})+|(?:[{group}]\d\d)+[{group}]\d{{3}})"
        rf"(?:[{decimal}]\d*)?|(?i:inf|infinity))$"
    )
    for decimal, group in (".,", ",.")
}
# Leading zeros, or more digits than a number holds, mark a code.
_CODE = r"^(?:0\d+|\d{17,})$"
_TO_PLAIN_NUMBER = (
    ("[−–]", "-"),
    (rf"^([-+(]?) ?{_CURRENCY} ?| ?(?:{_CURRENCY}|%)(\)?)$", r"\1\2"),
    (r"^\(([^-+]+)\)$|^([^-+]+)-$", r"-\1\2"),  # accountants' negatives
)


def matches(texts: pa.Array, pattern: str) -> Bools:
    found: Bools = pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)
    return found


def clean_texts(texts: pa.Array) -> pa.Array:
    """Without stray spaces, and with each accent and space spelt one way."""
    if pc.any(pc.match_substring(texts, ' "')).as_py():
        texts = pc.replace_substring_regex(texts, QUOTED_AFTER_SPACE, r"\1")
    return _normalised(pc.utf8_trim(texts, _PADDING), "NFC")


def _normalised(texts: pa.Array, form: Literal["NFC", "NFKC"]) -> pa.Array:
    if pc.all(pc.string_is_ascii(texts)).as_py() is not False:
        return texts
    # Arrow's own utf8_normalize decomposes accents, but never composes them.
    composed = pa.array(pd.Series(texts, dtype="str").str.normalize(form).tolist(), texts.type)
    return pc.replace_substring(composed, "\u00a0", " ")


@dataclass(frozen=True)
class Cells:
    """A column as its distinct cells, so that each is worked on once."""

    codes: NDArray[np.signedinteger]
    texts: pa.Array
    stored: Floats | None = None  # a workbook's own numbers, NaN for its other cells

    @classmethod
    def of_texts(cls, texts: pa.Array | pa.ChunkedArray) -> "Cells":
        encoded = pc.dictionary_encode(pc.fill_null(texts, "") if texts.null_count else texts)
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        return cls(encoded.indices.to_numpy(), clean_texts(encoded.dictionary))

    def keeping(self, rows: Bools) -> "Cells":
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.texts)) > 0
        stored = None if self.stored is None else self.stored[used]
        renumbered = (np.cumsum(used, dtype=np.int32) - 1)[codes]
        return Cells(renumbered, self.texts.filter(used), stored)

    def is_unique(self, row: int) -> bool:
        return bool(np.count_nonzero(self.codes == self.codes[row]) == 1)

    def text(self, row: int) -> str:
        return str(self.texts[int(self.codes[row])].as_py())

    def among(self, texts: Sequence[str]) -> Bools:
        """Which distinct cells are one of `texts`."""
        found = pc.is_in(self.texts, pa.array(texts, self.texts.type))
        return np.asarray(found.to_numpy(zero_copy_only=False), dtype=bool)

    @cached_property
    def blank(self) -> Bools:
        return matches(self.texts, f"(?i)^(?:{MISSING_NUMBER})$")

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        """For each decimal mark, each distinct cell's number, or NaN."""
        stored = np.full(len(self.texts), np.nan) if self.stored is None else self.stored
        is_formatted = ~matches(self.texts, r"^[-+]?[\d.,]*$")
        bare = _normalised(self.texts.filter(is_formatted), "NFKC")
        for pattern, replacement in _TO_PLAIN_NUMBER:
            bare = pc.replace_substring_regex(bare, pattern, replacement)
        bare = pc.replace_with_mask(self.texts, is_formatted, bare)
        divisor = np.where(pc.ends_with(self.texts, "%"), 100, 1)
        return {m: np.where(np.isnan(stored), _parsed(bare, m) / divisor, stored) for m in ".,"}


def _parsed(texts: pa.Array, mark: str) -> Floats:
    digits = pc.if_else(matches(texts, _NUMBER[mark]), texts, None)
    for grouping in " '’.,".replace(mark, ""):
        digits = pc.replace_substring(digits, grouping, "")
    return np.asarray(pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()))


def numeric_codes(codes: Sequence[str]) -> Floats:
    """The missing codes that are numbers, so that -99 also matches -99.0."""
    numbers = Cells.of_texts(pa.array(codes, pa.string())).numbers
    return np.where(np.isnan(numbers["."]), numbers[","], numbers["."])


def usual_mark(rows: Sequence[Sequence[str]], separator: str = "") -> str | None:
    """The decimal mark that the first rows show. A point alone shows nothing: codes have them."""
    texts = pa.array([cell for row in rows for cell in row], pa.string())
    shown = [
        m for m, g in (".,", ",.") if matches(texts, rf"^\W*[\d{g}]+[{g}]\d{{3}}[{m}]\d+\W*$").any()
    ]
    if len(shown) == 1:
        return shown[0]
    has_commas = bool(matches(texts, r"^\W*[\d.]+,(?:\d\d?|\d{4,})\W*$").any())
    # Failing that, the separator tells: semicolons go with decimal commas.
    return {(",", False): ".", (" ", False): ".", (";", True): ","}.get((separator, has_commas))


def _as_numbers(name: str, cells: Cells, options: TableSource, usual: str | None) -> Floats | None:
    """Each distinct cell's number, if the whole column is numbers. None means that it is text."""
    is_wanted = options.types.get(name) == "number"
    skipped = cells.blank | cells.among(options.missing_codes(name))
    faults = {mark: np.isnan(numbers) & ~skipped for mark, numbers in cells.numbers.items()}
    marks = [mark for mark in faults if not faults[mark].any()]
    if is_wanted and not marks:
        example = cells.texts[int(min(faults.values(), key=np.sum).argmax())].as_py()[:60]
        raise InputError(
            f'"{name}" can\'t be a number: it holds "{example}". Declare that a missing code, '
            "correct it in the file, or leave the column as a category."
        )
    if not marks or (not is_wanted and (matches(cells.texts, _CODE) & ~skipped).any()):
        return None
    ambiguous = (cells.numbers[marks[0]] != cells.numbers[marks[-1]]) & ~skipped
    if mark := (options.decimal or usual) if ambiguous.any() else marks[0]:
        return cells.numbers[mark]
    raise InputError(
        f'"{cells.texts[int(np.argmax(ambiguous))].as_py()}" in "{name}" is either a decimal or a '
        'number in the thousands. Set the decimal mark to "." or ",".'
    )


def as_text(name: str, cells: Cells, options: TableSource, marks: Sequence[str]) -> pd.Series:
    """`marks` stand for missing, beside the user's own codes."""
    codes = options.missing_codes(name)
    missing = cells.among([*marks, *codes])
    if codes:
        missing |= np.isin(cells.numbers["."], numeric_codes(codes))
    size = pc.binary_length(cells.texts).to_numpy().take(cells.codes).sum(dtype=np.int64)
    repeats = size > max(_LONGEST_SPELT_OUT, 4 * cells.texts.nbytes)
    if options.types.get(name) != "category" and not repeats:
        indices = pa.array(cells.codes, mask=missing.take(cells.codes) if missing.any() else None)
        return pd.Series(cells.texts.take(indices), dtype="str")
    levels = sorted(set(cells.texts.filter(~missing).to_pylist()), key=lambda t: (t.casefold(), t))
    places = pd.Index(levels, dtype="str").get_indexer(pd.Index(cells.texts, dtype="str"))
    return pd.Series(pd.Categorical.from_codes(places[cells.codes], pd.Index(levels, dtype="str")))


def as_column(name: str, cells: Cells, options: TableSource, usual: str | None = None) -> pd.Series:
    """Numbers if every cell is a number or missing, and otherwise text.

    `usual` is the decimal mark for a column that reads both ways. Without one, the user is asked.
    """
    codes, is_category = options.missing_codes(name), options.types.get(name) == "category"
    if (values := _as_numbers(name, cells, options, usual)) is None:
        is_truth = matches(cells.texts, "(?i)^(?:true|false)$")
        if not (is_truth | cells.blank | cells.among(codes)).all():
            # Declared a category, a column of letters keeps NA: it may be Namibia.
            kept = "NA" if is_category and np.isnan(cells.numbers["."]).all() else None
            return as_text(name, cells, options, [t for t in MISSING_ANYWHERE if t != kept])
        values = np.where(cells.blank, np.nan, matches(cells.texts, "(?i)^true$"))
    values = np.where(cells.among(codes) | np.isin(values, numeric_codes(codes)), np.nan, values)
    # Whole numbers with no gaps stay whole, so that they label categories as 1 and not 1.0.
    is_whole = ((abs(values) < 2**53) & (values == np.rint(values))).all()
    column = pd.Series(values.astype(np.int64 if is_whole else float)[cells.codes], copy=False)
    return column.astype("category") if is_category else column
