"""Runs tasks in this process, in a pool of local ones, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, as_completed
from contextlib import ExitStack, suppress
from typing import Any, Protocol

import loky
import pandas as pd
import psutil

from dpplan.study.tasks import Task, run_task
from dpplan.support.errors import InputError
from dpplan.support.progress import Progress, step
from dpplan.support.version import __version__

MAX_WORKERS = 256
_MOST_DEATHS_IN_A_ROW = 3
_WATCH_SECONDS = 0.25
_CONNECT_SECONDS = 10

Tables = Mapping[str, pd.DataFrame]
Finished = Callable[[Task, list[bytes]], None]

_KEEPS_DYING = (
    "Workers keep dying, as happens when memory runs out or a plug-in crashes its process. "
    "Use fewer workers or a smaller n, or fix the plug-in."
)


class Workers(Protocol):
    count: int

    def run(
        self, tasks: Sequence[Task], tables: Tables, finished: Finished, progress: Progress
    ) -> None:
        """Calls `finished` once for each task, in any order."""


def _exit_after(process_id: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(process_id)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCH_SECONDS)
    os._exit(1)


def _follow(parent_id: int) -> None:
    """The parent handles interrupts. If it is killed it can't stop a worker, so each watches it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_after, args=(parent_id,), daemon=True).start()


class LocalWorkers:
    """loky's processes need no `__main__` guard in a script, and notice when one is killed."""

    def __init__(self, count: int | None = None) -> None:
        if count is not None and not 1 <= count <= MAX_WORKERS:
            raise InputError(f"workers = {count} is not allowed: use 1 to {MAX_WORKERS}.")
        self.count: int = count or loky.cpu_count()

    def run(
        self, tasks: Sequence[Task], tables: Tables, finished: Finished, progress: Progress
    ) -> None:
        if self.count == 1 or len(tasks) == 1:
            for index, task in enumerate(tasks):
                own_progress = step(progress, index, len(tasks))
                finished(task, run_task(task, tables.get(task.table_name), own_progress))
            return
        left, deaths = dict(enumerate(tasks)), 0
        while left:
            threads = set(threading.enumerate())
            pool = loky.ProcessPoolExecutor(
                min(self.count, len(left)), initializer=_follow, initargs=(os.getpid(),)
            )
            try:
                futures = {
                    pool.submit(run_task, task, tables.get(task.table_name)): index
                    for index, task in left.items()
                }
                for future in as_completed(futures):
                    records = future.result()
                    finished(left.pop(futures[future]), records)
                    deaths = 0
                    progress(1 - len(left) / len(tasks))
            except BrokenExecutor:
                deaths += 1
                if deaths == _MOST_DEATHS_IN_A_ROW:
                    raise InputError(_KEEPS_DYING) from None
            finally:
                pool.shutdown(kill_workers=bool(left))
                # loky doesn't wait for this thread. If Python exits while it frees the queue's
                # semaphores, loky warns that one has leaked.
                for thread in set(threading.enumerate()) - threads:
                    if thread.name == "QueueFeederThread":
                        thread.join(timeout=1)


def _held(table: tuple[pd.DataFrame]) -> pd.DataFrame:
    return table[0]


class Cluster:
    """Dask places the tasks, and reruns those of a worker that dies."""

    def __init__(self, address: str, closing: ExitStack) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError(
                'A cluster needs Dask. Install it with: pip install "dpplan[cluster]"'
            ) from None
        self._dask: Any = distributed
        try:
            self._client = closing.enter_context(
                self._dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, ValueError, TypeError):
            raise InputError(
                f'No Dask scheduler answers at "{address}". Give the address that "dask '
                'scheduler" prints, such as tcp://127.0.0.1:8786.'
            ) from None
        self.count = max(1, sum(self._client.nthreads().values()))
        self._check_installed()

    def _check_installed(self) -> None:
        """Without dpplan, a scheduler or a worker fails to read a task, and can't say why."""
        found = self._client.get_versions(packages=["dpplan"])
        machines = {"scheduler": found["scheduler"]}
        machines |= {f"worker {address}": each for address, each in found["workers"].items()}
        for name, machine in machines.items():
            if machine["packages"].get("dpplan") != __version__:
                raise InputError(
                    f"Install dpplan {__version__} on the Dask {name}, and restart it."
                )

    def run(
        self, tasks: Sequence[Task], tables: Tables, finished: Finished, progress: Progress
    ) -> None:
        client, dask = self._client, self._dask
        # Tasks, not scattered data, so that each table is sent once and survives its worker.
        sent = {name: client.submit(_held, (table,), pure=False) for name, table in tables.items()}
        futures = {
            client.submit(run_task, task, sent.get(task.table_name), pure=False): task
            for task in tasks
        }
        try:
            for done, future in enumerate(dask.as_completed(futures, loop=client.loop), start=1):
                finished(futures[future], future.result())
                progress(done / len(tasks))
        except dask.KilledWorker:
            raise InputError(_KEEPS_DYING) from None
        except (CancelledError, dask.comm.CommClosedError):
            raise InputError("The connection to the Dask scheduler was lost.") from None
