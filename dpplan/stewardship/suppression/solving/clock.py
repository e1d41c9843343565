"""The time limit, and the progress that is reported against it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dpplan.support.progress import Progress


class OutOfTime(Exception):
    pass


class Clock:
    def __init__(self, seconds: float, progress: Progress) -> None:
        self.seconds, self._progress = seconds, progress
        self._used, self._resumed = 0.0, time.monotonic()
        self._deadline = math.inf
        # Work that the limit can't cut short raises this as it goes, so 100% is never a wait.
        self.most_shown = 0.0

    @property
    def used(self) -> float:
        return self._used + time.monotonic() - self._resumed

    @property
    def left(self) -> float:
        return self._deadline - self.used

    def tick(self) -> None:
        # Time spent in `progress` is a wait for a turn on a shared server, and doesn't count.
        self._used = self.used
        self._progress(min(self._used / self.seconds, self.most_shown))
        self._resumed = time.monotonic()
        if self._used >= self._deadline:
            raise OutOfTime

    @contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        """Leaves the block at the first tick after `deadline` seconds of use."""
        self._deadline = deadline
        try:
            with suppress(OutOfTime):
                yield
        finally:
            self._deadline = math.inf
