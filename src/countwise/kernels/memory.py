"""Memory for the features of one batch after another."""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from countwise.core.arrays import Array

_BYTES_OF_BATCHES = range(1 << 20, 64 << 20)


def empty_matrix(n_rows: int, n_columns: int, dtype: DTypeLike) -> Array:
    """`np.empty`, from Arrow's pool if it is of the size of a batch.

    `malloc` gives such a block back to the system when it is freed, and getting its pages again
    takes longer than filling them. The pool keeps it for the next batch.
    """
    shape = n_rows, n_columns
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) not in _BYTES_OF_BATCHES:
        return np.empty(shape, dtype)
    return np.frombuffer(pa.allocate_buffer(size), dtype).reshape(shape)
