"""Type names shared by the whole package."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# Called with the share of the work done, 0 to 1. It may raise to cancel the work.
Progress = Callable[[float], None]
