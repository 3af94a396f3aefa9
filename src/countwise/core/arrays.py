"""NumPy helpers for code that hands its buffers to kernels."""

from bisect import bisect
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

_LARGE = (2**26, 2**28, 2**30)  # from these sizes on, an array grows by 1/2, 1/4 and 1/8


def frozen(array: Array) -> Array:
    """A read-only view.

    Numba compiles a kernel again for each mix of read-only and writable arguments. Arrow's
    buffers can be either, so whatever may come from Arrow is always passed read-only.
    """
    view = array.view()
    view.setflags(write=False)
    return view


def with_room(array: Array, rows: int) -> Array:
    """`array`, or a zero-extended copy with at least `rows` rows.

    Growing by a factor keeps the copies cheap. A large array grows by less, to waste less.
    """
    if len(array) >= rows:
        return array
    spare = len(array) >> bisect(_LARGE, array.nbytes)
    grown = np.zeros((max(rows, len(array) + spare), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def offsets_of(lengths: Array) -> Array:
    """Where each of a run of items starts, followed by where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def inverse(order: Array) -> Array:
    """The place of each item in the permutation `order`."""
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    return places


class Scratch:
    """One thread's named work buffers.

    Reusing them from block to block keeps them in the cache and saves the page faults of fresh
    memory. A buffer holds until its name is asked for again.
    """

    def __init__(self) -> None:
        self._buffers: dict[str, Array] = {}

    def __call__(self, name: str, size: int, dtype: DTypeLike = np.int64) -> Array:
        buffer = self._buffers.get(name)
        if buffer is None or len(buffer) < size:
            buffer = self._buffers[name] = np.empty(size + size // 4, dtype)
        return buffer[:size]
