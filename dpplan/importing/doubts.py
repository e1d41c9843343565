"""Why a line is not followed, and so why what it may have changed isn't known."""

from typing import NamedTuple

from dpplan.display.formatting import shorten


class Doubt(NamedTuple):
    """A line that was passed over."""

    line: int
    text: str
    reason: str

    @property
    def dependence(self) -> str:
        return f"It depends on line {self.line}, which was passed over"

    @property
    def in_full(self) -> str:
        return f'{self.dependence}: "{shorten(self.text, 100)}". {self.reason}'


class UnfollowedError(Exception):
    """The line in hand can't be followed, for a reason of its own or because of an earlier line."""

    def __init__(self, cause: str | Doubt) -> None:
        super().__init__(f"{cause.dependence}." if isinstance(cause, Doubt) else cause)
        self.earlier = cause if isinstance(cause, Doubt) else None


class StataWouldStopError(UnfollowedError):
    """On this table the line fails in Stata too. So after `capture` it changes nothing."""
