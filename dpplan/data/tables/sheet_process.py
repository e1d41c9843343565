"""The program that opens a workbook, run by workbook.py in a process of its own.

calamine sets memory aside for the whole rectangle out to a sheet's furthest value, and aborts the
process if there is none. Here that ends only this process. It imports nothing of dpplan's, so that
it starts at once.
"""

import io
import marshal
import sys
from array import array
from contextlib import suppress
from typing import Any

import python_calamine as calamine

OUT_OF_MEMORY = 3  # an exit status


def _cap_memory(size: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would put the table on disk
        with suppress(ValueError, OSError):  # a lower cap is set, or the system takes none
            resource.setrlimit(resource.RLIMIT_AS, (size, size))


def _sheet(workbook: calamine.CalamineWorkbook, name: str) -> calamine.CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:  # in OpenDocument files
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _likeliest(
    workbook: calamine.CalamineWorkbook, names: list[str]
) -> tuple[list[str], calamine.CalamineSheet]:
    """The sheets that hold a table, or else anything; and the first of them."""
    ranks: dict[str, int] = {}
    best = None
    for name in names:
        sheet = _sheet(workbook, name)
        rank = (sheet.height > 0) + (sheet.height > 1 and sheet.width > 1)
        if rank > max(ranks.values(), default=-1):
            best = sheet
        ranks[name] = rank
    assert best is not None
    return [name for name in names if 0 < ranks[name] == ranks[best.name]] or [best.name], best


def _rows(sheet: calamine.CalamineSheet, top: int) -> list[list[Any]]:
    """Below the `top` rows, where the header is counted, empty rows are dropped."""
    rows = sheet.to_python(skip_empty_area=False)
    # A cell merged downwards shows its value in every row, but holds it only in the first.
    with suppress(calamine.MergedCellsNotLoaded, calamine.MergedCellsNotSupported):
        for (first, column), (last, _) in sheet.merged_cell_ranges:
            for row in rows[first + 1 : last + 1]:
                if column < len(row):
                    row[column] = rows[first][column]
    return rows[:top] + [row for row in rows[top:] if row.count("") < len(row)]


def _encoded(column: list[Any]) -> tuple[list[Any], bytes]:
    """The distinct cells, and each row's place among them. TRUE is not the number 1 here."""
    places: dict[Any, int] = {}
    plain = (cell if type(cell) in (float, str, int) else str(cell) for cell in column)
    codes = array("i", [places.setdefault(cell, len(places)) for cell in plain])
    return list(places), codes.tobytes()


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(request.pop("content")))
    sheets = [s for s in workbook.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    shown = [s for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible] or sheets
    answer: dict[str, Any] = {"sheets": workbook.sheet_names, "shown": [s.name for s in shown]}
    stated = request["sheet"]
    if not request["top"] or stated not in (None, *workbook.sheet_names):
        return answer
    answer["tables"], sheet = _likeliest(workbook, answer["shown"] if stated is None else [stated])
    height, width = answer["shape"] = tuple(last + 1 for last in sheet.end or (0, 0))
    if len(answer["tables"]) == 1 and height * width <= request["cells"]:
        rows = _rows(sheet, request["top"])
        del sheet, workbook
        answer["columns"] = [_encoded([row[place] for row in rows]) for place in range(width)]
    return answer


if __name__ == "__main__":
    try:
        asked = marshal.loads(sys.stdin.buffer.read())
        _cap_memory(asked["memory"])
        sys.stdout.buffer.write(marshal.dumps(_answer(asked)))
    except MemoryError:
        sys.exit(OUT_OF_MEMORY)
