"""Reading users' tables."""

import os

from dpplan.support.free_memory import address_cap

# Arrow's own allocator reserves 1 GB of addresses at its first use, and a cap such as `ulimit -v`
# counts them. Arrow reads this setting when it is imported.
if address_cap() is not None:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
