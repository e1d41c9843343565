"""Runs a page's work on the shared queue, with progress."""

import os
import time
from collections.abc import Callable, Hashable
from concurrent.futures import wait
from contextlib import suppress
from typing import TypeVar

import streamlit as st

from dpplan.server import hosting
from dpplan.server.jobs import Job, JobQueue, Priority
from dpplan.support.cache import ResultCache
from dpplan.support.errors import InputError
from dpplan.support.free_memory import free_memory
from dpplan.support.memo import Memo, Pool
from dpplan.support.memory import MemoryBudget
from dpplan.support.progress import Progress
from dpplan.ui.shared.display import literal

T = TypeVar("T")

SLOTS = min(max(os.cpu_count() or 2, 2), 4)
if hosting.declared_shared():
    QUEUE = JobQueue(SLOTS, time_limit=hosting.ROOM_JOB_SECONDS, memory=hosting.ROOM_JOB_MEMORY)
    _ANSWERS = Pool(hosting.ROOM_ANSWERS_BYTES)
else:  # nothing is refused, but jobs that wouldn't fit together take turns
    QUEUE = JobQueue(SLOTS, memory=MemoryBudget(total=free_memory() / 2))
    _ANSWERS = Pool()
CACHE = ResultCache()

RECENT_WORK = "recent work"
_REMEMBERED = 24
_POLL_SECONDS = 0.3
_MOST_SECONDS_GIVEN = 20.0


def _let_it_stop() -> None:
    """Streamlit can stop a page only within a call to it. This one draws nothing."""
    st.session_state.get(RECENT_WORK)


def _await(
    key: Hashable,
    work: Callable[[Progress], T],
    priority: Priority,
    poll: Callable[[Job[T]], object],
    first_look: Callable[[], object] | None = None,
) -> T:
    """`poll` must call Streamlit, so that the page can be stopped."""
    with QUEUE.join(key, work, priority) as job:
        if first_look and QUEUE.step_back_if_far(job):
            with suppress(InputError):  # the job itself says what is wrong
                first_look()
        while not wait([job.future], _POLL_SECONDS).done:
            poll(job)
        return job.future.result()


def compute(
    key: Hashable,
    work: Callable[[Progress], T],
    label: str = "Simulating",
    priority: Priority = Priority.ANSWER,
    meanwhile: Callable[[], object] = lambda: None,
    first_look: Callable[[], object] | None = None,
) -> T:
    """The result of `work`, which must depend on `key` alone and must not touch Streamlit.

    Visitors who ask for the same key at once share one job, so a key for work on an upload holds
    the file's fingerprint. A changed input interrupts the wait, which abandons the job.
    `meanwhile` is called now and then, once the work has turned out to be slow. `first_look`
    computes and shows a quicker stand-in, and is called only if the queue is long.
    """
    bar = st.empty()  # even for a known answer, so that later elements keep their place

    shown: tuple[float, str] | None = None

    def show(job: Job[T]) -> None:
        nonlocal shown
        if job.lacks_memory or job.seconds_used > _POLL_SECONDS or not QUEUE.is_crowded:
            meanwhile()
        text = label if job.started else "Waiting for a free turn"
        if job.lacks_memory:
            text = "Waiting for other work to free the server's memory"
        now = min(max(job.share_done, 0.0), 1.0), f"{literal(text)}…"
        if now == shown:  # a crowd's unchanged bars would take a fifth of the server's time
            _let_it_stop()
        else:
            bar.progress(*(shown := now))

    def answer() -> T:
        try:
            found = _await(key, work, priority, show, first_look)
        except Exception:  # not Streamlit's own signals to stop, after which nothing is drawn
            bar.empty()
            raise
        bar.empty()
        return found

    if RECENT_WORK not in st.session_state:
        st.session_state[RECENT_WORK] = Memo(_REMEMBERED, pool=_ANSWERS)
    recent: Memo[T] = st.session_state[RECENT_WORK]
    return recent.get(key, answer)


def give_way() -> None:
    """Lets a crowd's first answers go ahead of the rest of this page, which would slow them all."""
    until, is_needed = time.monotonic() + _MOST_SECONDS_GIVEN, QUEUE.is_crowded
    while is_needed and time.monotonic() < until:
        is_needed = QUEUE.answers_waiting > 0  # before the pause, in which the last can finish
        time.sleep(_POLL_SECONDS)
        _let_it_stop()


def compute_unseen(step: Callable[[], T]) -> T:
    """A job for this visitor alone. It draws nothing, so a callback may use it."""
    return _await(object(), lambda _: step(), Priority.ANSWER, lambda _: _let_it_stop())
