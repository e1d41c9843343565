"""Text and numbers as R spells them. All that a user wrote enters a script through here."""

import math
import re
import textwrap
from collections.abc import Iterable

WIDTH = 100
_LONGEST_STRING = 2000  # R's parser limits a string that has escapes
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_RESERVED = {
    *("if", "else", "repeat", "while", "function", "for", "in", "next", "break"),
    *("TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"),
    *("NA_integer_", "NA_real_", "NA_character_", "NA_complex_"),
}


def _escaped(character: str) -> str:
    if " " <= character <= "~" or character in _ESCAPES:
        return _ESCAPES.get(character, character)
    code = ord(character)
    if code == 0 or 0xD800 <= code <= 0xDFFF:  # no string in R can hold these
        code = 0xFFFD
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def r_string(text: str) -> str:
    """In ASCII, so that it means the same in whichever encoding the script is read."""
    if len(text) > _LONGEST_STRING:
        starts = range(0, len(text), _LONGEST_STRING)
        return f"paste0({', '.join(r_string(text[at : at + _LONGEST_STRING]) for at in starts)})"
    return f'"{"".join(map(_escaped, text))}"'


def r_number(number: float) -> str:
    if math.isnan(number):
        return "NA"
    if math.isinf(number):
        return "Inf" if number > 0 else "-Inf"
    return repr(float(number) + 0.0).removesuffix(".0")


def r_literal(value: str | float) -> str:
    return r_string(value) if isinstance(value, str) else r_number(value)


def r_list(items: Iterable[str], separator: str = ",") -> str:
    """Pieces of code in a row, over several lines if they are many."""
    lines = [""]
    for item in items:
        if lines[-1] and len(lines[-1]) + len(item) > WIDTH - 30:
            lines.append("")
        lines[-1] += f"{item}{separator} "
    return "\n  ".join(line.rstrip() for line in lines).removesuffix(separator)


def r_vector(values: Iterable[str | float]) -> str:
    items = [r_literal(value) for value in values]
    return items[0] if len(items) == 1 else f"c({r_list(items)})"


def is_plain_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z][A-Za-z0-9_.]{0,200}", name)) and name not in _RESERVED


def r_column(name: str) -> str:
    """Columns stay inside `d`, so no name can be taken for a function or for another variable."""
    return f"d${name}" if is_plain_name(name) else f"d[[{r_string(name)}]]"


def r_comment(text: str, indent: str = "", hanging: str = "  ") -> list[str]:
    """Every kind of line break starts a new comment, and what can't be seen becomes a space."""
    lines = []
    for line in text.splitlines():
        shown = "".join(each if each.isprintable() else " " for each in line).strip()
        lines += textwrap.wrap(
            shown,
            WIDTH - 2,
            initial_indent=f"# {indent}",
            subsequent_indent=f"# {indent}{hanging}",
            break_on_hyphens=False,
        )
    return lines
