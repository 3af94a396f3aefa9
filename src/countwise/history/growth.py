"""Arrays that grow in place, so that no event has to wait while a history is copied.

A large array lies at the start of a far larger range of addresses. That costs no memory until it is
written to, and growing is then just a longer view of it.
"""

import math
import mmap
import sys
from contextlib import suppress

import numpy as np

from countwise.core.arrays import Array

_SMALLEST_TO_RESERVE, _LEAST_RESERVED, _RESERVED_FACTOR = 2**18, 2**29, 8  # in bytes


class _Reservation(mmap.mmap):
    """Zeros that belong to this process alone, also after a fork."""


def extended(array: Array, rows: int) -> Array:
    """An array with at least these rows, of which the new ones are zeros.

    It may share the memory of the given one, which must not be extended a second time.
    """
    if len(array) >= rows:
        return array
    return resized(array, max(rows, len(array) + len(array) // 4, 64))


def resized(array: Array, rows: int) -> Array:
    """`extended`, to exactly this many rows."""
    shape, memory = (rows, *array.shape[1:]), array.base
    size = math.prod(shape) * array.itemsize
    if isinstance(memory, _Reservation) and size <= len(memory):
        return np.ndarray(shape, array.dtype, memory)
    reserved = _reserve(size)
    grown = np.ndarray(shape, array.dtype, reserved) if reserved else np.zeros(shape, array.dtype)
    grown[: len(array)] = array
    return grown


def _reserve(size: int) -> _Reservation | None:
    """None where unused addresses are not free: on Windows, and under `ulimit -v`."""
    if sys.platform == "win32" or size < _SMALLEST_TO_RESERVE:
        return None
    import resource

    with suppress(OSError):
        if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
            length = max(_LEAST_RESERVED, _RESERVED_FACTOR * size)
            memory = _Reservation(-1, length, access=mmap.ACCESS_COPY)
            with suppress(OSError, AttributeError):  # as NumPy does, for what is filled at once
                memory.madvise(mmap.MADV_HUGEPAGE, 0, size)
            return memory
    return None
