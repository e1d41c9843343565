"""Which format a file is in, once it is unpacked."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from pathlib import PurePath
from typing import IO, Any

from dpplan.data.tables import limits
from dpplan.support.errors import InputError

_SIGNATURES = {
    b"<stata_dta>": "Stata",
    b"$FL2": "SPSS",
    b"$FL3": "SPSS",
    b"PAR1\x15": "Parquet",
    b"HEADER RECORD*******LIB": "SAS transport",
    b"X\n\0\0\0": "R",
    b"RDX2\nX\n": "R",
    b"RDX3\nX\n": "R",
    b"\xd0\xcf\x11\xe0": "Excel",
    b"PK\x03\x04": "Excel",
}
_ENDINGS = {
    **{".dta": "Stata", ".sav": "SPSS", ".zsav": "SPSS"},
    **{".sas7bdat": "SAS", ".xpt": "SAS transport", ".parquet": "Parquet"},
    **{".rds": "R", ".rda": "R", ".rdata": "R", ".xlsx": "Excel", ".ods": "Excel"},
}
_PACKINGS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
_MOST_LAYERS = 2  # as when a compressed .rds is zipped
_PIECE_BYTES = 1 << 23
_LINES_AROUND_A_TABLE = 2000


def format_of(content: bytes, name: str) -> str:
    """By the file's start, or else by its name's ending."""
    signed = (kind for signature, kind in _SIGNATURES.items() if content.startswith(signature))
    return next(signed, _ENDINGS.get(PurePath(name).suffix.lower(), "text"))


def _least_width(piece: bytes) -> int:
    """How many cells the last whole lines of some text have, at the least."""
    lines = [re.sub(rb'"[^"]*"', b"", line) for line in piece[-(10**6) :].splitlines()[1:-1][-50:]]
    return 1 + max(min((line.count(mark) for line in lines), default=0) for mark in b",;|\t")


def _read_checked(
    stream: IO[bytes], name: str, share_read: Callable[[int], float], in_full: bool
) -> bytes:
    """Piece by piece, so that a file is refused as soon as it shows itself too large."""
    whole, lines, is_text = io.BytesIO(), -_LINES_AROUND_A_TABLE, None
    while piece := stream.read(_PIECE_BYTES):
        is_text = format_of(piece, name) == "text" if is_text is None else is_text
        size = expected = whole.tell() + len(piece)
        limits.check_bytes(size, unpacked=True)
        if is_text:
            lines += (ends := piece.count(b"\n") or piece.count(b"\r"))
            if not ends and len(piece) == _PIECE_BYTES and b"\0" not in piece:
                raise InputError(limits.LONG_ROW)
            width = min(_least_width(piece), limits.MAX_COLUMNS) if in_full and lines > 0 else 1
            limits.check_shape(lines, width, so_far=True)
            # Its rows are alike, so its start foretells its size.
            expected = min(int(size / share_read(size)), limits.MAX_UNPACKED_BYTES)
        limits.check_memory(3 * expected - size)  # readers make two more copies
        whole.write(piece)
    return whole.getvalue()


def _unzipped(content: bytes, name: str, in_full: bool) -> tuple[bytes, str]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = [
            part
            for part in archive.infolist()
            if not part.is_dir() and not PurePath(part.filename).name.startswith(".")
        ]
        if len(parts) != 1:
            raise InputError(f"{name} holds {len(parts)} files. Unpack it, and choose the table.")
        name, whole_size = parts[0].filename, parts[0].file_size
        limits.check_bytes(whole_size, unpacked=True)
        with archive.open(parts[0]) as stream:
            return _read_checked(stream, name, lambda size: size / whole_size, in_full), name


def unpacked(
    content: bytes, name: str, in_full: bool, layers: int = _MOST_LAYERS
) -> tuple[bytes, str]:
    """What a compressed file holds, and its name. Any other file is left as it is.

    `in_full` says that every column will be read, so that every cell counts towards the limit.
    """
    opener = next((each for start, each in _PACKINGS.items() if content.startswith(start)), None)
    if opener is None and not name.lower().endswith(".zip"):
        return content, name
    if not layers:
        raise InputError(f"{name} is packed several times over. Unpack it, and choose the table.")
    if opener is None:
        return unpacked(*_unzipped(content, name, in_full), in_full, layers - 1)
    packed, path = io.BytesIO(content), PurePath(name)
    name = name if path.suffix.lower() in _ENDINGS else path.stem
    with opener(packed, "rb") as stream:
        inner = _read_checked(stream, name, lambda size: packed.tell() / len(content), in_full)
    return unpacked(inner, name, in_full, layers - 1)
