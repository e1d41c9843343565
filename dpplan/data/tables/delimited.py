"""CSV and its kin."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import pyarrow as pa
from pyarrow import csv as arrow_csv

from dpplan.data.tables import layout, limits
from dpplan.data.tables.as_typed import frame_of
from dpplan.data.tables.cells import Cells, matches, usual_mark
from dpplan.data.tables.encoding import decoded
from dpplan.data.tables.layout import SAMPLE_ROWS
from dpplan.data.tables.limits import LONG_ROW, LONGEST_ROW
from dpplan.data.tables.reading import Reading
from dpplan.data.tables.source import TableSource
from dpplan.support.errors import InputError

# In order of preference on a tie: a comma is also a decimal mark.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma"}

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells in a row, the larger on a tie, and how many rows have it."""
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _find_separator(lines: list[str]) -> str:
    """The one that splits the most rows into the same number of cells."""
    agreeing: dict[str, int] = {}
    for separator in (*SEPARATORS, " "):
        unquoted = [re.sub('"[^"]*"', "_", line).split(separator) for line in lines[:SAMPLE_ROWS]]
        width, count = _usual_width(unquoted)
        least = len(unquoted) - "".join(lines[:1]).startswith('"')  # R's header is one short
        # Spaces also part words, so they count only if nothing else does and every row agrees.
        if width > 1 and (separator != " " or (not agreeing and count >= least)):
            agreeing[separator] = count
    return max(agreeing, key=agreeing.__getitem__, default=",")


def _read_cells(
    body: pa.Buffer, separator: str, width: int, places: Sequence[int], lines_above: int
) -> tuple[dict[int, Cells], list[str]]:
    faults: list[arrow_csv.InvalidRow] = []
    notes: list[str] = []

    def on_other_width(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(f' \t\r\n"\x1a{separator}'):
            return "skip"
        # In a sentence, a comma and a space part no cells.
        is_prose = " " in row.text.split(separator)[0].strip()
        cells = re.split(re.escape(separator) + "(?! )" * is_prose, row.text)
        if layout.is_summary_or_note(cells) and len(notes) < 20 and "\n" not in row.text:
            notes.append(layout.left_out_note(cells))
            return "skip"
        faults.append(row)
        return "error"

    names = [str(index) for index in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=LONGEST_ROW),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_width,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string())),
                include_columns=[names[place] for place in places],
            ),
        )
    except pa.ArrowInvalid:
        if not faults:
            raise InputError(LONG_ROW) from None
        row = faults[0]
        raise InputError(
            f"Row {lines_above + row.number:,} has {row.actual_columns} cells where the others "
            f'have {width}: "{" ".join(row.text[:60].split())}". Put quotes round a value that '
            f"holds a {SEPARATORS.get(separator, 'space')}, or correct or delete the row."
        ) from None
    columns = {place: Cells.of_texts(table[names[place]]) for place in places}
    # An open quote in the last column swallows whole rows, and leaves the width right.
    swallowed = rf"[\r\n](?:[^\r\n]*\x{ord(separator):02x}){{{min(width - 1, 20)}}}"
    if width > 1 and (found := matches(columns[width - 1].texts, swallowed)).any():
        start = " ".join(columns[width - 1].texts[int(found.argmax())].as_py()[:30].split())
        raise InputError(f'A quote (") before "{start}" is never closed. Remove it, or close it.')
    return columns, notes


def read_delimited(content: bytes, options: TableSource, selection: limits.Selection) -> Reading:
    limits.check_memory(2 * len(content))
    text, encoding = decoded(content, options.encoding)
    count = SAMPLE_ROWS + (options.header_row or 0)
    lines = list(islice(io.StringIO(text[:LONGEST_ROW], newline=""), 20 * count))
    text = text.rstrip("\r\n")  # a blank last line would have every column read
    last_line, content = text[-LONGEST_ROW // 16 :].splitlines()[-1:], text.encode()
    del text
    separator = options.separator or _find_separator(lines)
    reader = csv.reader(lines, delimiter=separator)
    ends = [(row, reader.line_num) for row in islice(reader, count)]
    rows = [row for row, _ in ends]
    limits.check_shape(0, max(map(len, rows), default=0), so_far=True)
    header = layout.find_header(rows, options.header_row)
    below = rows[header.first_data_row :]
    if not any("".join(row).strip() for row in below):
        raise InputError(LONG_ROW if len(content) > LONGEST_ROW else layout.NO_ROWS)
    named = max((place for place, name in enumerate(header.names, start=1) if name), default=1)
    width = _usual_width([row for row in below if len(row) >= named] or [[" x"] * named])[0]
    lines_above = ends[header.first_data_row - 1][1]
    if width == named + 1 and lines[lines_above].startswith('"1"') and below[0][-1]:
        # R's write.table gives the rows' names no header at all, and quotes them.
        header = header._replace(names=["", *header.names])
    names = [header.names[0] or layout.ROW_NAMES, *header.names[1:], *[""] * width][:width]
    height = max(content.count(b"\n"), content.count(b"\r")) - len(rows)
    chosen = selection.places(names, height, len(content))
    body = pa.py_buffer(content).slice(len("".join(lines[:lines_above]).encode()))
    # Only whole rows show what is blank or a summary, so any sign of one has all columns read.
    last_row = next(csv.reader(last_line, reader.dialect), [])
    has_label = any(map(layout.SUMMARY_LABEL.fullmatch, last_row))
    for places in (range(width) if has_label else sorted({0, *chosen, width - 1}), range(width)):
        samples = ([row[place] for row in below if place < len(row)] for place in places)
        limits.check_memory(height * sum(map(limits.bytes_a_cell, samples)))
        cells, skipped = _read_cells(body, separator, width, places, lines_above)
        columns, notes = layout.table_body(header, cells, options.keep_summary_rows)
        has_every_row = all(len(each.codes) == len(cells[0].codes) for each in columns.values())
        if has_every_row or len(places) == width:
            break
    if len(chosen) < width:
        columns = {names[p]: columns[names[p]] for p in chosen if names[p] in columns}
    frame = frame_of(columns, options, usual_mark(below, separator))
    return Reading(frame, notes + skipped, encoding)
