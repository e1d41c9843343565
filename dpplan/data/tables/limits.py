"""How large a table may be, and how much of it is read. Checks come before memory is spent."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from dpplan.support.errors import InputError
from dpplan.support.free_memory import free_memory
from dpplan.support.memory import need

MAX_FILE_BYTES = 500 * 10**6
MAX_UNPACKED_BYTES = 1000 * 10**6
MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 150_000_000
# A workbook's cells pass through Python one by one.
MAX_WORKBOOK_CELLS = 25_000_000
LONGEST_ROW = 1 << 22  # bytes of text
# Past any of these, reading every column takes more than a second or so.
LARGE_CELLS, LARGE_COLUMNS, LARGE_BYTES = 5_000_000, 1000, 50 * 10**6

REMEDY = "Save only the columns you need, or a random sample of the rows: n is set separately."
LONG_ROW = 'A quote (") is never closed, or a row is over 4 MB long. Correct or delete that row.'

# From a file's column names, those that are used.
Needed = Callable[[Sequence[str]], Collection[str]]


def check_bytes(size: int, *, unpacked: bool = False) -> None:
    most = MAX_UNPACKED_BYTES if unpacked else MAX_FILE_BYTES
    if size > most:
        state = " once unpacked" if unpacked else ""
        raise InputError(f"The file is over {most // 10**6:,} MB{state}. {REMEDY}")


def check_shape(rows: int, columns: int, *, workbook: bool = False, so_far: bool = False) -> None:
    most_cells = MAX_WORKBOOK_CELLS if workbook else MAX_CELLS
    for count, most, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, most_cells, "cells"),
    ):
        if count > most:
            size = f"{'at least ' * so_far}{count:,} {unit}"
            raise InputError(f"The table has {size}; the most is {most:,}. {REMEDY}")


def check_memory(needed: float) -> None:
    """`needed` is an estimate of the next step's peak, in bytes."""
    need(needed, REMEDY)
    if needed > (free := free_memory()):
        raise InputError(
            f"The file is too large for the memory here: reading it takes about "
            f"{needed / 1e6:,.0f} MB more, and {free / 1e6:,.0f} MB is free. {REMEDY}"
        )


def bytes_a_cell(sample: Sequence[str]) -> float:
    """The memory to read a column of text, by its first cells. Repeats are parsed only once."""
    is_varied = len(set(sample)) > 0.9 * len(sample)
    return 16 + 48 * is_varied + 2 * sum(map(len, sample)) / max(len(sample), 1)


@dataclass
class Selection:
    """Which columns are read. `names` then holds all that the file has."""

    needed: Needed | None = None
    names: list[str] = field(default_factory=list)

    def places(self, names: Sequence[str], rows: int, size: float) -> list[int]:
        """All of a small file's columns, and the needed ones of a large file of `size` bytes."""
        check_shape(rows, 0)
        check_shape(0, len(names))
        self.names, places = list(names), list(range(len(names)))
        cells = rows * len(names)
        if self.needed and (
            cells > LARGE_CELLS or len(names) > LARGE_COLUMNS or size > LARGE_BYTES
        ):
            wanted = set(self.needed([name for name in names if name]))
            places = [place for place in places if names[place] in wanted] or places[:1]
        check_shape(rows, len(places))
        return places
