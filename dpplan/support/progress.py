"""How work reports its progress, and is cancelled."""

from collections.abc import Callable

# Called with the share of the work done, 0 to 1. It may raise to cancel the work.
Progress = Callable[[float], None]


def silent(share: float) -> None:
    """Progress that nobody watches."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """Progress for a step that covers `start` to `end` of the whole."""
    return lambda share: progress(start + (end - start) * share)


def step(progress: Progress, index: int, count: int) -> Progress:
    """Progress for one of `count` equal steps."""
    return portion(progress, index / count, (index + 1) / count)
