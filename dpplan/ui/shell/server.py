"""What a server does besides its pages: as it starts, and when visitors leave."""

import asyncio
import gc
import importlib
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from dpplan.server import hosting
from dpplan.support import heap
from dpplan.support.free_memory import free_memory
from dpplan.support.memo import WORKINGS
from dpplan.support.memory import limit_outside_jobs
from dpplan.ui.shell import internals

_ROUND_SECONDS = 1.0


async def _clear_up_after_visitors() -> None:
    """Streamlit keeps a closed tab's session, uploads and all, until a later one displaces it."""
    absent_since: dict[str, float] = {}
    while True:
        await asyncio.sleep(_ROUND_SECONDS)
        now = time.monotonic()
        absent_since = {each: absent_since.get(each, now) for each in internals.absent_sessions()}
        gone = [each for each, since in absent_since.items() if now - since > hosting.GRACE_SECONDS]
        for session in gone:
            internals.end_session(session)
        if gone:
            # Half, since an abandoned job may finish its step after its visitor has left.
            WORKINGS.forget_unused(hosting.GRACE_SECONDS / 2)
            gc.collect()  # a session is full of cycles, and a quiet server never collects
            heap.give_back()


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    """For `st.App`."""
    internals.keep_address_private()
    internals.keep_uploads_off_the_disk()
    internals.keep_new_downloads(hosting.DOWNLOAD_SECONDS)
    heap.share_between_threads()
    clearing = asyncio.create_task(_clear_up_after_visitors())
    try:
        yield
    finally:
        clearing.cancel()


def prepare_for_a_room() -> None:
    """Set a room's limits, load what its first visitors would wait for, and start the lessons."""
    heap.share_between_threads()
    WORKINGS.most_bytes = hosting.ROOM_WORKINGS_BYTES
    # Not imported above: a server for one person starts sooner without them.
    from dpplan.display.charts.screen import to_plotly
    from dpplan.server.jobs import Priority
    from dpplan.ui.learn.workshop import COURSE
    from dpplan.ui.regression.runner import WORKERS
    from dpplan.ui.shared.work import QUEUE, SLOTS, compute_unseen
    from dpplan.workshop.course import FIRST_DRAWS, LESSONS, experiment_key, experiments

    for planner_part in ("editor", "results"):
        importlib.import_module(f"dpplan.ui.regression.{planner_part}")
    to_plotly(COURSE.find(LESSONS[0], LESSONS[0].start).chart).to_json()  # Plotly loads lazily
    limit_outside_jobs(hosting.ROOM_JOB_MEMORY, compute_unseen)

    def warm_up() -> None:
        WORKERS.add(min(SLOTS, hosting.workers_that_fit(free_memory())))
        for lesson, settings in experiments():
            work = partial(COURSE.find, lesson, settings, FIRST_DRAWS)
            with QUEUE.join(experiment_key(lesson, settings), work, Priority.BACKGROUND) as job:
                job.future.result()
        print("The lessons are ready.", flush=True)

    threading.Thread(target=warm_up, daemon=True).start()
