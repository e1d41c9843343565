"""Processes that simulate for a shared server, whose own threads share little more than one core.

Nothing depends on them: what no worker is free for, or one fails at, the server does itself.
"""

import gc
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from dpplan.regression.assessment.draws import Draws
from dpplan.regression.simulation.peak_memory import Shape
from dpplan.regression.simulation.simulator import Simulator
from dpplan.server import hosting
from dpplan.support import heap
from dpplan.support.cache import code_fingerprint
from dpplan.support.memo import WORKINGS

# A worker can't be paused or stopped, so it takes only what needs a second or two at most.
_MOST_SUMS, _MOST_ROWS = 300_000, 2_000_000  # over all runs
_STALE_SECONDS, _IDLE_SECONDS = 1.0, 5.0
_BROKEN = (OSError, EOFError)


def _is_quick(shape: Shape) -> bool:
    has_few_sums = shape.runs * shape.model.stored_a_run <= _MOST_SUMS
    return has_few_sums and not (shape.by_rows and shape.runs * shape.n > _MOST_ROWS)


def _work(server: Connection) -> None:
    """Until the pipe closes, which it does however the server ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    WORKINGS.most_bytes = hosting.WORKER_WORKINGS_BYTES
    simulator = Simulator()
    with suppress(*_BROKEN):
        server.send(code_fingerprint())
        while True:
            plan, draws = server.recv(), None
            with suppress(Exception):  # the server then meets it too, and reports it
                draws = simulator.run(plan).draws
            server.send(draws)
            # Or other visitors' samples would push out the population that a curve still needs.
            WORKINGS.forget_unused(_STALE_SECONDS)
            if not server.poll(_IDLE_SECONDS):
                WORKINGS.forget_unused(0)
                gc.collect()
                heap.give_back()


def _started() -> Connection:
    """loky's processes don't run `__main__` again, which under Streamlit is a page."""
    from loky.backend import get_context  # late, since a server for one person starts none

    context = get_context("loky")
    ours, theirs = context.Pipe()
    with theirs:
        context.Process(target=_work, args=(theirs,), daemon=True).start()
    worker: Connection = ours
    return worker


class WorkerProcesses:
    """There are none until some are added."""

    def __init__(self) -> None:
        # A job takes the last, which is the one that it has just left and that has its samples.
        self._idle: list[Connection] = []

    def add(self, count: int) -> None:
        """Returns once they are ready."""
        with suppress(*_BROKEN):
            for worker in [_started() for _ in range(count)]:
                # After an upgrade under a running server, a new worker has other code.
                if worker.recv() == code_fingerprint():
                    self._idle.append(worker)

    def draw(self, shape: Shape) -> Draws | None:
        """The very draws that the server would make, or None if it must."""
        if not _is_quick(shape):
            return None
        try:
            worker = self._idle.pop()
        except IndexError:
            return None
        try:
            worker.send(shape.plan)
            draws: Draws | None = worker.recv()
        except _BROKEN:
            threading.Thread(target=self.add, args=(1,), daemon=True).start()
            return None
        self._idle.append(worker)
        return draws
