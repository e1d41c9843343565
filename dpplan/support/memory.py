"""How work asks for memory, and how much of it a server's jobs may have.

Work calls `need` before it allocates. On a server that may wait for other jobs, or refuse. From
Python or the command line it does nothing.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from dpplan.support.errors import InputError

T = TypeVar("T")

MB = 10**6

# What to change, in a sentence. A function is given the most bytes allowed.
WhatToChange = str | Callable[[float], str]
Grant = Callable[[float, WhatToChange], None]
# Runs a step as a job, and waits for its result.
Runner = Callable[[Callable[[], Any]], Any]


@dataclass(frozen=True)
class MemoryBudget:
    """In bytes. A job that needs no more than `light` is light."""

    total: float = math.inf
    a_job: float = math.inf
    light: float = 0.0

    def check(self, size: float, remedy: WhatToChange) -> None:
        if size > self.a_job:
            raise InputError(
                f"This is too large for a shared server: it needs about {math.ceil(size / MB):,} "
                f"MB of memory, and one request may use {self.a_job / MB:,.0f} MB. "
                f"{remedy if isinstance(remedy, str) else remedy(self.a_job)} "
                "Or install dpplan on your own computer and run it there."
            )

    def ceiling(self, size: float, is_first_answer: bool) -> float:
        """The most that all jobs may hold once this one has its memory.

        A paused job keeps what it has. So heavy jobs leave room for light ones, and light curves
        leave room for first answers.
        """
        if size > self.light:
            return self.total - 2 * self.light
        return self.total if is_first_answer else self.total - self.light


_of_this_job: ContextVar[Grant | None] = ContextVar("grant", default=None)
_outside_jobs = MemoryBudget()
_run_as_job: Runner | None = None


def need(size: float, remedy: WhatToChange) -> None:
    """Say that the coming step peaks at about `size` bytes. A job keeps the most that it asked."""
    (_of_this_job.get() or _outside_jobs.check)(size, remedy)


@contextmanager
def granted_by(grant: Grant) -> Iterator[None]:
    """Within this block, and on this thread, `grant` answers each `need`."""
    token = _of_this_job.set(grant)
    try:
        yield
    finally:
        _of_this_job.reset(token)


def in_a_job(step: Callable[[], T]) -> T:
    """For a bulky step that a page may call for itself, so that it waits its turn for memory."""
    if _run_as_job is None or _of_this_job.get() is not None:
        return step()
    result: T = _run_as_job(step)
    return result


def limit_outside_jobs(budget: MemoryBudget, run_as_job: Runner) -> None:
    """On a shared server. Anything else that a page does is refused at the same size as a job."""
    global _outside_jobs, _run_as_job
    _outside_jobs, _run_as_job = budget, run_as_job
