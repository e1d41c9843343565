"""Excel and OpenDocument workbooks."""

import io
import marshal
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import numpy as np
import psutil
import pyarrow as pa

from dpplan.data.tables import limits, sheet_process
from dpplan.data.tables.as_typed import frame_of
from dpplan.data.tables.cells import Cells, clean_texts, usual_mark
from dpplan.data.tables.layout import SAMPLE_ROWS, find_header, table_body
from dpplan.data.tables.reading import Reading
from dpplan.data.tables.source import TableSource
from dpplan.display.formatting import listing
from dpplan.support.errors import InputError, suggest
from dpplan.support.free_memory import free_memory

# Empty or not: 32 in calamine, twice over for OpenDocument, and the rest in Python's lists.
_BYTES_A_CELL, _BYTES_AN_OPEN_DOCUMENT_CELL = 48, 112
# Memory over the file's unpacked size: what a full sheet usually takes, and the most.
_USUAL_GROWTH, _MOST_GROWTH = 4, 30
_KILLED = -9  # by SIGKILL, as Linux does when memory runs out
_STRAY_CELLS = (
    "A stray value far below or beside the table counts: Ctrl+End finds it. Delete it, or save "
    "the table as CSV."
)
_TOO_LARGE = re.compile(rb"memory allocation|capacity overflow|Cell limit|MemoryError")
_ROW_OR_CELL = re.compile(rb"<table:(?:covered-)?table-(row|cell)\b(?!-)([^>]*)")
_REPEATS = re.compile(rb'number-(?:rows|columns)-repeated="(\d+)')
_LONG_GAP = re.compile(rb'number-rows-repeated="\d{3}')


def _check_span(rows: int, columns: int) -> None:
    try:
        limits.check_shape(rows, columns, workbook=True)
    except InputError as error:
        raise InputError(f"{error} {_STRAY_CELLS}") from None


def _check_gaps(xml: bytes) -> None:
    """OpenDocument writes any number of empty rows as one, and calamine fills them all in."""
    for sheet in xml.split(b"<table:table ")[1:]:
        end = sheet.rfind(b"office:value-type") + len(b"office:value-type")
        if not _LONG_GAP.search(sheet, 0, end):
            continue
        row = column = width = 0
        for tag in _ROW_OR_CELL.finditer(sheet, 0, end):
            count = int(repeats[1]) if (repeats := _REPEATS.search(tag[2])) else 1
            row, column = (row + count, 0) if tag[1] == b"row" else (row, column + count)
            width = max(width, column) if b"office:value-type" in tag[2] else width
        _check_span(row, width)


def _memory_allowed(content: bytes) -> int:
    """Enough for any workbook of this size that is within the limits."""
    size, a_cell = len(content), _BYTES_A_CELL
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(part.file_size for part in archive.infolist())
            limits.check_bytes(size, unpacked=True)
            limits.check_memory(_USUAL_GROWTH * size)
            if "content.xml" in archive.namelist():
                _check_gaps(archive.read("content.xml"))
                a_cell = _BYTES_AN_OPEN_DOCUMENT_CELL
    return a_cell * limits.MAX_WORKBOOK_CELLS + _MOST_GROWTH * size + 10**8


def _run(request: bytes, memory: int) -> bytes | None:
    """The answer of sheet_process.py, or None if it needs more than `memory`."""
    command, pipe = [sys.executable, "-P", sheet_process.__file__], subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as child,
        ThreadPoolExecutor(1) as talker,
    ):
        talk = talker.submit(child.communicate, request)
        while not wait([talk], 0.05).done:  # only Linux enforces the child's own cap
            with suppress(psutil.Error):
                own = psutil.Process(child.pid)
                family = [own, *own.children()]  # on Windows, a launcher starts Python
                if sum(each.memory_info().rss for each in family) > memory:
                    for each in family:
                        each.kill()
                    return None
        answer, complaint = talk.result()
    if child.returncode == 0:
        return answer
    if child.returncode in (sheet_process.OUT_OF_MEMORY, _KILLED) or _TOO_LARGE.search(complaint):
        return None
    raise ValueError("calamine can't read the workbook")


def _opened(content: bytes, sheet: str | None = None, top: int = 0) -> dict[str, Any]:
    """The sheets' names, and with `top` rows to look for a header in, the table's cells."""
    memory, most_cells = min(_memory_allowed(content), free_memory()), limits.MAX_WORKBOOK_CELLS
    request = {"content": content, "sheet": sheet, "top": top, "cells": most_cells}
    answer = _run(marshal.dumps(request | {"memory": memory}), memory)
    if answer is None:
        raise InputError(
            f"The workbook spans more than {most_cells:,} cells, or more than the memory here can "
            f"hold. {_STRAY_CELLS}"
        )
    return dict(marshal.loads(answer))


def list_sheets(content: bytes) -> list[str]:
    return list(_opened(content)["shown"])


def _cells(distinct: list[str | float], codes: bytes) -> Cells:
    stored = np.array([np.nan if isinstance(cell, str) else cell for cell in distinct], dtype=float)
    texts = [cell if isinstance(cell, str) else f"{cell:.15g}" for cell in distinct]
    return Cells(np.frombuffer(codes, np.intc), clean_texts(pa.array(texts, pa.string())), stored)


def _chosen_sheet(book: dict[str, Any], stated: str | None) -> str:
    if "tables" not in book:
        hint = suggest(stated or "", book["sheets"]) or f" It has {listing(book['sheets'])}."
        raise InputError(f'The workbook has no sheet "{stated}".{hint}')
    if len(book["tables"]) > 1:
        names = listing([f'"{name}"' for name in book["tables"]], 8)
        raise InputError(f"The workbook has tables on the sheets {names}. Choose a sheet.")
    return str(book["tables"][0])


def read_workbook(content: bytes, options: TableSource) -> Reading:
    top = SAMPLE_ROWS + (options.header_row or 0)
    book = _opened(content, options.sheet, top)
    sheet = _chosen_sheet(book, options.sheet)
    _check_span(*book["shape"])
    whole = [_cells(*book["columns"].pop()) for _ in range(len(book["columns"]))][::-1]
    first = [cells.texts.take(cells.codes[:top]).to_pylist() for cells in whole]
    rows = list(zip(*first, strict=True))
    header = find_header(rows, options.header_row)
    below = np.arange(len(whole[0].codes)) >= header.first_data_row
    body = {place: cells.keeping(below) for place, cells in enumerate(whole)}
    columns, notes = table_body(header, body, options.keep_summary_rows)
    if options.sheet is None and len(book["sheets"]) > 1:
        notes.insert(0, f'The table is on the sheet "{sheet}".')
    return Reading(frame_of(columns, options, usual_mark(rows)), notes)
