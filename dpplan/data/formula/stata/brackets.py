"""Splits Stata text at what stands outside its brackets and quotes."""

import re
from collections.abc import Iterator

from dpplan.data.formula.dialect import QUOTED


def outside_brackets(pattern: str, text: str) -> Iterator[re.Match[str]]:
    depth = 0
    for match in re.finditer(rf"{QUOTED}|[()\[\]]|(?P<wanted>{pattern})", text):
        depth += {"(": 1, "[": 1, ")": -1, "]": -1}.get(match[0], 0)
        if match["wanted"] and depth == 0:
            yield match


def split_outside(pattern: str, text: str) -> list[str]:
    """The pieces that aren't blank."""
    ends = [0, *(end for match in outside_brackets(pattern, text) for end in match.span()), None]
    pieces = (text[start:end].strip() for start, end in zip(ends[::2], ends[1::2], strict=True))
    return list(filter(None, pieces))


def bracketed(text: str) -> Iterator[tuple[int, int]]:
    """Where each outermost ( ) starts and ends."""
    depth = start = 0
    for match in re.finditer(r"[()]", text):
        depth += 1 if match[0] == "(" else -1
        if (match[0], depth) == ("(", 1):
            start = match.start()
        elif (match[0], depth) == (")", 0):
            yield start, match.end()


def split_options(line: str) -> tuple[str, list[str]]:
    """What stands before the comma, and each option after it."""
    if (comma := next(outside_brackets(",", line), None)) is None:
        return line.strip(), []
    options = line[comma.end() :]
    for start, end in reversed(list(bracketed(options))):  # as in absorb (id)robust
        options = f"{options[:start].rstrip()}{options[start:end]} {options[end:]}"
    return line[: comma.start()].strip(), split_outside(r"[\s,]+", options)
