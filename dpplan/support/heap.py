"""Returns freed memory to the system. Allocators otherwise keep it for the process's own reuse."""

import ctypes
import platform
import sys

# Other C libraries return large blocks unasked.
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8  # from malloc.h


def share_between_threads() -> None:
    """By default each thread has a heap of its own, whose freed memory no other can use."""
    if _GLIBC is not None:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    if hasattr(arrow := sys.modules.get("pyarrow"), "default_memory_pool"):  # once it has loaded
        arrow.default_memory_pool().release_unused()  # type: ignore[union-attr]
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)
