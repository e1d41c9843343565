"""When freed memory is kept for the process's own reuse, and when it goes back to the system."""

import ctypes
import platform
import sys
from functools import cache

# Other C libraries return large blocks unasked.
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8  # from malloc.h
_KEPT_BYTES = 16 * 2**20


def share_between_threads() -> None:
    """By default each thread has a heap of its own, whose freed memory no other can use."""
    if _GLIBC is not None:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


@cache
def keep_small_arrays() -> None:
    """glibc hands a freed block back unless it has freed a larger one, and so has seen the need.

    Taking the same pages from the system again and again is a quarter of a simulation's time.
    """
    bytes(_KEPT_BYTES)


def give_back() -> None:
    if hasattr(arrow := sys.modules.get("pyarrow"), "default_memory_pool"):  # once it has loaded
        arrow.default_memory_pool().release_unused()  # type: ignore[union-attr]
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)
