"""A table from a file's bytes, a plan's file or a shipped example. Nothing is written to disk."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from dpplan.data.tables import limits
from dpplan.data.tables.examples import EXAMPLES
from dpplan.data.tables.formats import format_of, unpacked
from dpplan.data.tables.limits import Needed
from dpplan.data.tables.reading import Reading
from dpplan.data.tables.source import TableSource
from dpplan.support.errors import InputError, suggest

# frame.attrs[NOTES] lists, in sentences, what reading left out or thinks worth a look.
NOTES = "notes"
# frame.attrs[ENCODING] names the encoding that was used, where the format leaves it open.
ENCODING = "encoding"

# How Arrow, ReadStat and the system say that memory ran out, where it is no MemoryError.
_NO_MEMORY = ("bad_alloc", "allocate memory", "out of memory", "failed to launch worker thread")


def fingerprint(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@contextmanager
def _reading(name: str, kind: str) -> Iterator[None]:
    """Libraries fail on a damaged file in many ways, and their messages can quote its contents."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        said = str(error).lower()
        if isinstance(error, MemoryError) or any(words in said for words in _NO_MEMORY):
            error.__traceback__ = None  # its frames hold the memory
            raise InputError(f"{name} is too large for the memory here. {limits.REMEDY}") from None
        if isinstance(error, UnicodeError) or "requested encoding" in said:
            raise InputError(
                f"The text in {name} is not in the encoding that the file states, or the file is "
                'damaged. Set its encoding, such as "cp1252".'
            ) from error
        raise InputError(
            f"{name} can't be read as {kind}. It may be damaged, cut short, locked by a password "
            "or in another format. Save it again, or as CSV."
        ) from error


def _identified(content: bytes, name: str, in_full: bool = True) -> tuple[bytes, str]:
    """The unpacked bytes and their format."""
    limits.check_bytes(len(content))
    if not content:
        raise InputError(f"{name} is empty. Save the table again, and choose that file.")
    with _reading(name, "a compressed file"):
        content, name = unpacked(content, name, in_full)
    return content, format_of(content, name)


def sheet_names(content: bytes, name: str) -> list[str]:
    """A workbook's sheets. Other files have none."""
    from dpplan.data.tables.workbook import list_sheets  # late, as in `_reader`

    content, kind = _identified(content, name)
    with _reading(name, kind):
        return list_sheets(content) if kind == "Excel" else []


def _reader(kind: str) -> Callable[[bytes, TableSource, limits.Selection], Reading]:
    """The readers' libraries are slow to import, so each is loaded only for its own format."""
    if kind == "text":
        from dpplan.data.tables.delimited import read_delimited

        return read_delimited
    if kind == "Excel":
        from dpplan.data.tables.workbook import read_workbook

        return lambda content, options, _: read_workbook(content, options)

    from dpplan.data.tables.packages import read_package

    return lambda content, options, selection: read_package(content, kind, options, selection)


def read_table(
    content: bytes, name: str, options: TableSource | None = None, needed: Needed | None = None
) -> pd.DataFrame:
    """The table in a file of any format that is read. `name` is used only for its ending.

    Of a large file, other than a workbook, only the columns that `needed` returns are read.
    """
    options, selection = options or TableSource(), limits.Selection(needed)
    content, kind = _identified(content, name, in_full=needed is None)
    read = _reader(kind)
    with _reading(name, kind):
        reading = read(content, options, selection)
    frame = reading.frame
    limits.check_shape(*frame.shape)
    known = {*frame.columns, *selection.names}
    for column in (*options.types, *options.column_missing):
        if column not in known:
            raise InputError(
                f'A type or missing code is set for "{column}", which is not a column of {name}.'
                f"{suggest(column, known) or ' Remove it.'}"
            )
    frame.attrs[NOTES] = tuple(reading.notes)
    if reading.encoding is not None:
        frame.attrs[ENCODING] = reading.encoding
    return frame


def load_table(
    source: TableSource, folder: Path | None, needed: Needed | None = None
) -> pd.DataFrame:
    """The table that a plan names. Without a `folder`, no file is opened."""
    if source.example is not None:
        example = EXAMPLES[source.example]
        return read_table(example.content(), example.file, source, needed)
    if source.file is None:
        raise InputError('The plan names no table. Give it a file, or example = "cps".')
    if folder is None:
        raise InputError(
            f'The plan came by link or upload, so its file "{source.file}" is not opened. Upload '
            "the table; in Python, pass it as data, or give the plan a folder."
        )
    path = folder / source.file
    try:
        size = path.stat().st_size
        limits.check_bytes(size)
        limits.check_memory(size)
        with path.open("rb") as file:
            content = file.read(size or limits.MAX_FILE_BYTES + 1)  # a pipe states no size
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"Can't read {path}: {getattr(error, 'strerror', error)}. A plan's file is looked "
            "for relative to the plan."
        ) from None
    if source.fingerprint is not None and source.fingerprint != fingerprint(content):
        raise InputError(
            f"{source.file} is not the file that this plan was made with: its fingerprint "
            "differs. Use that file, or remove the fingerprint from the plan to use this one."
        )
    return read_table(content, source.file, source, needed)
