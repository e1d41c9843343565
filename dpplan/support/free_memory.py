"""How much more memory this process can have."""

import sys
from contextlib import suppress
from pathlib import Path

_CONTAINER_CAPS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def address_cap() -> int | None:
    if sys.platform != "linux":  # other systems have none, or don't enforce it
        return None
    import resource

    cap, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if cap == resource.RLIM_INFINITY else cap


def free_memory() -> int:
    """In bytes. Other programs' memory is not counted, since the system can page it out."""
    import psutil

    used = psutil.Process().memory_info()
    rooms = [psutil.virtual_memory().total - used.rss]
    for path in _CONTAINER_CAPS:
        with suppress(OSError, ValueError):
            rooms.append(int(Path(path).read_bytes()) - used.rss)
    if (cap := address_cap()) is not None:
        rooms.append(cap - used.vms)
    return max(0, int(min(rooms)))
