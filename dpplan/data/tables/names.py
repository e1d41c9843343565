"""Columns' names, in every format."""

import re
import unicodedata
from collections.abc import Mapping

from dpplan.data.tables.cells import QUOTED_AFTER_SPACE
from dpplan.support.errors import InputError


def clean_name(name: object) -> str:
    text = re.sub(QUOTED_AFTER_SPACE, r"\1", unicodedata.normalize("NFC", str(name)))
    return " ".join(text.strip("\ufeff\0").split())


def check_names(names: Mapping[int, str]) -> None:
    """`names` are by their place in the file, counted from 0."""
    seen: dict[str, int] = {}
    for place, name in names.items():
        if not name:
            raise InputError(
                f"Column {place + 1} has values but no name. Give it one in the header row, or "
                "delete it. If the wrong row was taken as the header, set the header row."
            )
        if (first := seen.setdefault(name, place)) != place:
            raise InputError(
                f'Columns {first + 1} and {place + 1} are both named "{name[:60]}". Rename one.'
            )
