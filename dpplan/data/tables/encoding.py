"""Bytes to text."""

import codecs

import chardet

from dpplan.support.errors import InputError

# Among all code pages, a few accents in a file of numbers are too little to go on.
_DETECTED = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decoded(content: bytes, stated: str | None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    encoding = stated or str(
        chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_DETECTED)["encoding"]
    )
    try:
        # Versions of chardet differ on whether the name has the byte order.
        name = codecs.lookup(encoding).name.removesuffix("-le").removesuffix("-be")
        return content.decode(encoding).removeprefix("\ufeff"), name
    except (LookupError, ValueError):
        raise InputError(
            "The file is not a table in a known format, or its text is in another encoding. Save "
            "it as CSV UTF-8, or set its encoding."
        ) from None
