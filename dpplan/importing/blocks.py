"""A do-file's commands as a tree of blocks."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from dpplan.importing.limits import MAX_NESTING, check_limit
from dpplan.importing.statements import Statement
from dpplan.support.errors import InputError

_QUIET = r"(?:(?:qui\w*|cap\w*|noi\w*)(?:\s*:\s*|\s+))*+"
PROGRAM = re.compile(
    rf"{_QUIET}pr(?:o|og|ogr|ogra|ogram)?\s+(?:de(?:f|fi|fin|fine)?\s+)?"
    r"(?!(?:drop|dir|l|li|lis|list)\b)(?P<name>[^\s,]+)"
)
_UNTIL_END = re.compile(rf"{_QUIET}(?:(?:mata|python|java)\s*:?\s*\Z|inp(?:u|ut)?\b)")


class Block(NamedTuple):
    """Commands in braces, and what stands before those."""

    head: Statement
    body: list["Piece"]


class Foreign(NamedTuple):
    """The lines up to `end`: a program, typed data, or code in another language."""

    head: Statement
    body: list[Statement]


Piece = Statement | Block | Foreign


def _split_closings(statements: Sequence[Statement]) -> Iterator[Statement]:
    """As in `} else {`."""
    for line, text in statements:
        if closings := re.match(r"[}\s]+", text):
            yield from [Statement(line, "}")] * closings[0].count("}")
            text = text[closings.end() :]
        if text:
            yield Statement(line, text)


def tree_of(statements: Sequence[Statement]) -> list[Piece]:
    top: list[Piece] = []
    opened: list[Block] = []
    remaining = _split_closings(statements)
    for statement in remaining:
        line, text = statement
        body = opened[-1].body if opened else top
        if text == "}" and opened:
            opened.pop()
        elif text.endswith("{"):
            body.append(block := Block(Statement(line, text[:-1].strip()), []))
            opened.append(block)
            check_limit(len(opened), MAX_NESTING, "blocks within each other")
        elif PROGRAM.match(text) or _UNTIL_END.match(text):
            inside = takewhile(lambda each: each.text.rstrip("; ") != "end", remaining)
            body.append(Foreign(statement, list(inside)))
        else:
            body.append(statement)
    if opened:
        raise InputError(
            f"The {{ on line {opened[-1].head.line} of the do-file is never closed. Put a }} on a "
            "line of its own after the block."
        )
    return top
