"""One queue of work for all visitors.

A job has its own thread, but computes only while it holds one of a few slots. It offers its slot
back whenever it reports progress, so first answers go ahead of curves, and a long job can't
starve a short one. If it reports none for a whole turn, a spare slot opens beside it. A job ends
when its last waiter leaves.

A job that says what memory it needs (see memory.py) goes on only when the budget has room for it.
"""

import itertools
import math
import threading
import time
import traceback
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, Generic, TypeVar

from dpplan.support import heap
from dpplan.support.errors import InputError
from dpplan.support.memory import MB, MemoryBudget, WhatToChange, granted_by
from dpplan.support.progress import Progress

T = TypeVar("T")

_LEAST_NEED = 20 * MB  # of a job that names none
_WORTH_GIVING_BACK = 100 * MB


class Priority(IntEnum):
    """A job that steps back takes the place between its own and the next."""

    ANSWER = 0
    CURVE = 2
    BACKGROUND = 4


# For each slot, the ordinary jobs that take a second or two.
_LONG_QUEUE = {Priority.ANSWER: 10, Priority.CURVE: 2, Priority.BACKGROUND: math.inf}


class Abandoned(Exception):
    """Nobody waits for this job any more."""


class Job(Generic[T]):
    def __init__(self, priority: Priority, arrival: int) -> None:
        self.priority = priority
        self.arrival = arrival
        self.future: Future[T] = Future()
        self.share_done = 0.0
        self.started = False
        self.stepped_back = False
        self.waiters = 0
        self.seconds_used = 0.0
        self.resumed = time.monotonic()
        self.wake = threading.Event()
        self.bytes_needed: float = _LEAST_NEED
        self.bytes_held = 0.0
        self.lacks_memory = False


def _without_frames(error: BaseException) -> BaseException:
    """A traceback would keep the arrays of every frame that it passed through."""
    if isinstance(error, MemoryError):
        return InputError(
            "This computer ran out of memory. Use fewer runs, fewer terms or a smaller table."
        )
    if not isinstance(error, InputError | Abandoned):
        error.add_note("".join(["In the job:\n", *traceback.format_exception(error)]))
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)


class JobQueue:
    """A job drops one place in the order of priority for each `turn` seconds that it computes."""

    def __init__(
        self,
        slots: int = 2,
        capacity: int = 400,
        time_limit: float = math.inf,
        turn: float = 2.0,
        memory: MemoryBudget | None = None,
    ) -> None:
        self._memory = memory or MemoryBudget()
        self._slots = slots
        self._turn = turn
        self._capacity = capacity
        self._time_limit = time_limit
        self._lock = threading.Lock()
        self._arrivals = itertools.count()
        self._jobs: dict[Hashable, Job[Any]] = {}
        self._running: set[Job[Any]] = set()
        self._paused: set[Job[Any]] = set()

    @property
    def answers_waiting(self) -> int:
        """The first answers that need only a slot to start."""
        with self._lock:
            waiting = [job for job in self._paused if not (job.started or job.lacks_memory)]
            return sum(job.priority == Priority.ANSWER for job in waiting)

    @property
    def is_crowded(self) -> bool:
        return self.answers_waiting > self._slots

    def step_back_if_far(self, job: Job[Any]) -> bool:
        """Whether it faces a long wait. If so, a quicker stand-in for it may go first."""
        if job.started:
            return False
        with self._lock:
            ahead = sum(self._place(other) < self._place(job) for other in self._paused)
            job.stepped_back |= ahead >= _LONG_QUEUE[job.priority] * self._slots
            return job.stepped_back

    @contextmanager
    def join(
        self, key: Hashable, work: Callable[[Progress], T], priority: Priority = Priority.ANSWER
    ) -> Iterator[Job[T]]:
        """Wait on the job with this key, starting it unless someone else already has."""
        with self._lock:
            job = self._jobs.get(key)
            if job is None:
                if len(self._jobs) >= self._capacity:
                    raise InputError("The server is busy. Try again in a moment.")
                job = self._jobs[key] = Job(priority, next(self._arrivals))
                threading.Thread(target=self._run, args=(job, work), daemon=True).start()
                self._paused.add(job)  # now, so that a thread that is slow to start keeps its place
            job.priority = min(job.priority, priority)
            job.waiters += 1
            self._fill_slots()
        try:
            yield job
        finally:
            with self._lock:
                job.waiters -= 1
                if not job.waiters:
                    del self._jobs[key]
                    job.wake.set()

    def _run(self, job: Job[T], work: Callable[[Progress], T]) -> None:
        def progress(share: float) -> None:
            job.share_done = share
            self._take_turn(job)

        def grant(size: float, remedy: WhatToChange) -> None:
            self._memory.check(size, remedy)
            if size > job.bytes_needed or self._keeps_out_a_newcomer(job):
                self._take_turn(job, max(size, job.bytes_needed))

        try:
            self._await_slot(job)
            job.started = True
            with granted_by(grant):
                job.future.set_result(work(progress))
        except BaseException as error:  # handed to the waiters, who raise it
            job.future.set_exception(_without_frames(error))
        if job.bytes_held > _WORTH_GIVING_BACK:
            heap.give_back()
        with self._lock:
            self._running.discard(job)
            self._paused.discard(job)
            self._fill_slots()

    def _keeps_out_a_newcomer(self, job: Job[Any]) -> bool:
        """Only a newcomer: long jobs that swapped places would lose their samples each time."""
        with self._lock:
            return any(
                other.lacks_memory
                and other.seconds_used < self._turn
                and self._place(other) < self._place(job)
                for other in self._paused
            )

    def _take_turn(self, job: Job[Any], new_need: float = 0.0) -> None:
        job.seconds_used += time.monotonic() - job.resumed
        if job.seconds_used > self._time_limit:
            raise InputError(
                f"This work was stopped after {self._time_limit:,.0f} seconds, the most that "
                "one request may take on a shared server. Use fewer runs, or install dpplan "
                "on your own computer."
            )
        with self._lock:
            if not job.waiters:
                raise Abandoned
            if new_need:
                # Two jobs that each kept their share while asking for more could wait for ever.
                # Work asks between its steps, when it holds little.
                job.bytes_needed, job.bytes_held = new_need, 0.0
            job.wake.clear()
            self._running.discard(job)
            self._paused.add(job)
            self._fill_slots()
        self._await_slot(job)

    def _await_slot(self, job: Job[Any]) -> None:
        while not job.wake.wait(self._turn):
            with self._lock:
                self._fill_slots()
        if not job.waiters:
            raise Abandoned

    def _place(self, job: Job[Any]) -> tuple[int, int]:
        return job.priority + job.stepped_back + int(job.seconds_used / self._turn), job.arrival

    def _fill_slots(self) -> None:
        now = time.monotonic()
        silent = sum(now - job.resumed > self._turn for job in self._running)
        held = sum(job.bytes_held for job in self._running | self._paused)
        for job in sorted(self._paused, key=self._place):
            if len(self._running) >= self._slots + min(silent, self._slots):
                return
            if not job.bytes_held:
                ceiling = self._memory.ceiling(job.bytes_needed, job.priority == Priority.ANSWER)
                job.lacks_memory = held > 0 and held + job.bytes_needed > ceiling
                if job.lacks_memory:
                    continue
                job.bytes_held = job.bytes_needed
                held += job.bytes_held
            self._paused.remove(job)
            self._running.add(job)
            job.resumed = now
            job.wake.set()
