"""Small in-memory stores of recent results that threads can share."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from dpplan.support.footprint import footprint

T = TypeVar("T")

_lock = threading.Lock()  # one for all, since a pool drops values from any of its memos


@dataclass
class _Entry(Generic[T]):
    value: T
    bytes: int  # measured only in a pool that has a limit
    used: float = field(default_factory=time.monotonic)


class Pool:
    """Bounds the bytes in many memos together, such as one for each visitor."""

    def __init__(self, most_bytes: float = math.inf) -> None:
        self.most_bytes = most_bytes
        self._memos: WeakSet[Memo[Any]] = WeakSet()

    def forget_unused(self, seconds: float) -> None:
        """Drop every value that nobody has asked for in the last `seconds`."""
        with _lock:
            for memo, key, entry in self._contents():
                if time.monotonic() - entry.used >= seconds:
                    del memo._entries[key]

    def _contents(self) -> list[tuple["Memo[Any]", Hashable, _Entry[Any]]]:
        return [(memo, *item) for memo in self._memos for item in memo._entries.items()]

    def _weigh(self, value: object) -> int:
        return footprint(value, apart=(Memo,)) if self.most_bytes < math.inf else 0

    def _make_room_for(self, newest: _Entry[Any]) -> None:
        """The largest go first, so that one heavy plan can't push out everyone's light ones."""
        contents = self._contents()
        excess = sum(entry.bytes for *_, entry in contents) - self.most_bytes
        for memo, key, entry in sorted(contents, key=lambda each: -each[2].bytes):
            if excess > 0 and entry is not newest:
                del memo._entries[key]
                excess -= entry.bytes


# Designs, populations and samples: bulky, and kept only to make the next similar plan quick.
WORKINGS = Pool()


class Memo(Generic[T]):
    """Drops the least recently used values once their sizes pass `capacity`, but never the last.

    Its `pool` may drop any of them.
    """

    def __init__(
        self,
        capacity: float,
        size: Callable[[T], float] = lambda value: 1,
        pool: Pool | None = None,
    ) -> None:
        self._capacity = capacity
        self._size = size
        self._pool = pool
        self._entries: OrderedDict[Hashable, _Entry[T]] = OrderedDict()
        if pool is not None:
            with _lock:
                pool._memos.add(self)

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with _lock:
            if (entry := self._entries.get(key)) is not None:
                self._entries.move_to_end(key)
                entry.used = time.monotonic()
                return entry.value
            self._drop_down_to(self._capacity - 1)  # first, so that a count also bounds the peak
        value = compute()  # unlocked: it may wait for its turn on the job queue
        entry = _Entry(value, self._pool._weigh(value) if self._pool else 0)
        with _lock:
            self._entries[key] = entry
            self._drop_down_to(self._capacity)
            if self._pool is not None and entry.bytes:
                self._pool._make_room_for(entry)
        return value

    def _drop_down_to(self, total: float) -> None:
        entries = self._entries
        while len(entries) > 1 and sum(self._size(each.value) for each in entries.values()) > total:
            entries.popitem(last=False)
