"""Runs a page's work on the shared queue, with progress."""

import os
from collections.abc import Callable, Hashable
from concurrent.futures import wait
from typing import TypeVar

import streamlit as st

from dpplan.server import hosting
from dpplan.server.jobs import Job, JobQueue, Priority
from dpplan.support.cache import ResultCache
from dpplan.support.free_memory import free_memory
from dpplan.support.memo import Memo, Pool
from dpplan.support.memory import MemoryBudget
from dpplan.support.progress import Progress
from dpplan.ui.shared.display import literal

T = TypeVar("T")

_SLOTS = min(max(os.cpu_count() or 2, 2), 4)
if hosting.declared_shared():
    QUEUE = JobQueue(_SLOTS, time_limit=hosting.ROOM_JOB_SECONDS, memory=hosting.ROOM_JOB_MEMORY)
    _ANSWERS = Pool(hosting.ROOM_ANSWERS_BYTES)
else:  # nothing is refused, but jobs that wouldn't fit together take turns
    QUEUE = JobQueue(_SLOTS, memory=MemoryBudget(total=free_memory() / 2))
    _ANSWERS = Pool()
CACHE = ResultCache()

RECENT_WORK = "recent work"
_REMEMBERED = 24
_POLL_SECONDS = 0.3


def _await(
    key: Hashable,
    work: Callable[[Progress], T],
    priority: Priority,
    poll: Callable[[Job[T]], object],
) -> T:
    """`poll` must call Streamlit, which can stop a page only within such a call."""
    with QUEUE.join(key, work, priority) as job:
        while not wait([job.future], _POLL_SECONDS).done:
            poll(job)
        return job.future.result()


def compute(
    key: Hashable,
    work: Callable[[Progress], T],
    label: str = "Simulating",
    priority: Priority = Priority.ANSWER,
) -> T:
    """The result of `work`, which must depend on `key` alone and must not touch Streamlit.

    Visitors who ask for the same key at once share one job, so a key for work on an upload holds
    the file's fingerprint. A changed input interrupts the wait, which abandons the job.
    """
    bar = st.empty()  # even for a known answer, so that later elements keep their place

    def show(job: Job[T]) -> None:
        text = label if job.started else "Waiting for a free turn"
        if job.lacks_memory:
            text = "Waiting for other work to free the server's memory"
        bar.progress(min(max(job.share_done, 0.0), 1.0), f"{literal(text)}…")

    def answer() -> T:
        try:
            found = _await(key, work, priority, show)
        except Exception:  # not Streamlit's own signals to stop, after which nothing is drawn
            bar.empty()
            raise
        bar.empty()
        return found

    if RECENT_WORK not in st.session_state:
        st.session_state[RECENT_WORK] = Memo(_REMEMBERED, pool=_ANSWERS)
    recent: Memo[T] = st.session_state[RECENT_WORK]
    return recent.get(key, answer)


def compute_unseen(step: Callable[[], T]) -> T:
    """A job for this visitor alone. It draws nothing, so a callback may use it."""
    return _await(
        object(), lambda _: step(), Priority.ANSWER, lambda _: st.session_state.get(RECENT_WORK)
    )
