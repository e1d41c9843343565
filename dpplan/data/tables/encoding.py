"""Bytes to text."""

import codecs

from dpplan.support.errors import InputError

# Among all code pages, a few accents in a file of numbers are too little to go on.
_DETECTED = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_PLAIN = bytes(range(32, 127)) + b"\t\n\r"


def _detected(content: bytes) -> str:
    if content and not content.translate(None, delete=_PLAIN):
        return "ascii"

    import chardet  # slow to import and to run

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_DETECTED)
    return str(found["encoding"])


def decoded(content: bytes, stated: str | None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    encoding = stated or _detected(content)
    try:
        # Versions of chardet differ on whether the name has the byte order.
        name = codecs.lookup(encoding).name.removesuffix("-le").removesuffix("-be")
        return content.decode(encoding).removeprefix("\ufeff"), name
    except (LookupError, ValueError):
        raise InputError(
            "The file is not a table in a known format, or its text is in another encoding. Save "
            "it as CSV UTF-8, or set its encoding."
        ) from None
