"""Helpers for reporting progress."""

from dpplan.support.types import Progress


def silent(share: float) -> None:
    """Progress that nobody watches."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """Progress for a step that covers `start` to `end` of the whole."""
    return lambda share: progress(start + (end - start) * share)


def step(progress: Progress, index: int, count: int) -> Progress:
    """Progress for one of `count` equal steps."""
    return portion(progress, index / count, (index + 1) / count)
