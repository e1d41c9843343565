"""A do-file's text as commands, without comments and with continued lines joined ([U] 16.1)."""

import re
from typing import NamedTuple

from dpplan.importing.doubts import Doubt

_PIECE = re.compile(
    r"""(?P<quoted>`"|")|(?P<open>/\*)|"""
    r"""(?:(?<!\S)|(?<=;))(?P<comment>///[^\n]*\n?|//[^\n]*)|[^"`/;\n]+|.""",
    re.DOTALL,
)
_DELIMIT = re.compile(r"[ \t]*#[ \t]*d(?:e|el|eli|elim|elimi|elimit)?\b[ \t]*(;|cr\b)?[^\n]*")
_QUOTED = re.compile(r'"[^"\n]*"')
_LINE_END = re.compile(r"[ \t]*(?:\n|\Z|/[/*])")
_COMMENT_MARK = re.compile(r"/\*|\*/")
_COMPOUND_MARK = re.compile(r"""`"|"'|\n""")


class Statement(NamedTuple):
    line: int  # where it starts
    text: str


def _comment_end(text: str, start: int) -> int | None:
    """Comments in /* */ nest."""
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return None


def compound_end(text: str, start: int) -> int:
    """Where the `" at `start` is closed, or else its line ends."""
    depth = 0
    for mark in _COMPOUND_MARK.finditer(text, start):
        if mark[0] == "\n":
            return mark.start()
        depth += 1 if mark[0] == '`"' else -1
        if not depth:
            return mark.end()
    return len(text)


class _Splitter:
    def __init__(self) -> None:
        self.found: list[Statement] = []
        self.surprises: list[Doubt] = []
        self._pieces: list[str] = []
        self._line = self._start = 1
        self._ending = "\n"
        self._is_in_quotes, self._unclosed_until = False, 0

    def _finish(self) -> None:
        whole, self._pieces = "".join(self._pieces).strip(), []
        self._is_in_quotes = False
        if not whole.startswith("*"):
            self.found += [Statement(self._start, whole.replace("\n", " "))] * bool(whole)
        elif hidden := [each for each in whole.split("\n") if each.lstrip()[:1] not in "*"]:
            reason = (
                "Under #delimit ; a * comment runs to the next semicolon, so this is part of one."
            )
            self.surprises.append(Doubt(self._start, " ".join(" ".join(hidden).split()), reason))

    def _add(self, piece: str) -> None:
        if not self._pieces:
            self._start = self._line
        if self._pieces or piece.strip():
            self._pieces.append(piece)

    def _quoted_end(self, text: str, at: int, after: int) -> int:
        """Quoted text that its line doesn't close goes on in the next, after /// or #delimit."""
        is_compound = text[at] == "`"
        if self._is_in_quotes:
            self._is_in_quotes = is_compound
            return after
        if not is_compound and (closed := _QUOTED.match(text, at)):
            return closed.end()
        if is_compound and at >= self._unclosed_until:
            if text.endswith("\"'", after, end := compound_end(text, at)):
                return end
            self._unclosed_until = end
        self._is_in_quotes = not (self._pieces and re.match(r"\s{0,200}\*", self._pieces[0]))
        return after

    def _take(self, text: str, at: int) -> int:
        """Reads the piece that starts here, and gives its end."""
        if (not self._pieces or text[at - 1] == "\n") and (delimit := _DELIMIT.match(text, at)):
            self._finish()
            self._ending = "\n" if delimit[1] == "cr" else ";"
            return delimit.end()
        match = _PIECE.match(text, at)
        assert match is not None
        piece, end = match[0], match.end()
        if match["open"]:
            if (closed := _comment_end(text, at)) is None:
                reason = "This comment is never closed, so it holds the rest of the file."
                self.surprises.append(Doubt(self._line, text[at:].partition("\n")[0], reason))
            piece, end = " ", closed or len(text)
        elif match["comment"]:
            piece = " "
        elif match["quoted"]:
            end = self._quoted_end(text, at, end)
            piece = text[at:end]
        is_quoted = piece == ";" and self._is_in_quotes and not _LINE_END.match(text, end)
        if piece == self._ending and not is_quoted:
            self._finish()
        else:
            self._add(piece)
        return end

    def read(self, text: str) -> None:
        at = 0
        while at < len(text):
            end = self._take(text, at)
            self._line += text.count("\n", at, end)
            at = end
        self._finish()


def statements_in(text: str) -> tuple[list[Statement], list[Doubt]]:
    """And the comments that hide more than their writer may have meant. Lines end in LF."""
    splitter = _Splitter()
    splitter.read(text)
    return splitter.found, splitter.surprises
