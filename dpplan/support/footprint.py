"""The memory that an object keeps alive."""

import gc
import sys
from types import FunctionType, ModuleType

import numpy as np


def footprint(value: object, apart: tuple[type, ...] = ()) -> int:
    """In bytes, without code, or instances of the classes that are counted `apart`."""
    skipped = (type, ModuleType, FunctionType, *apart)
    total, seen, pending = 0, {}, [value]
    while pending:
        each = pending.pop()
        if id(each) in seen or isinstance(each, skipped):
            continue
        seen[id(each)] = each
        total += sys.getsizeof(each)
        if isinstance(each, np.ndarray):
            pending.append(each.base)  # a view's size leaves out its data
        elif not hasattr(type(each), "memory_usage"):  # pandas's sizes include all that they hold
            pending += gc.get_referents(each)
    return total
