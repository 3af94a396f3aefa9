"""Sparse features without SciPy."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from countwise.core.arrays import Array, offsets_of

Row = tuple[list[int], list[float]]  # ascending columns, and their values


class SparseRows:
    """The arrays of a CSR matrix, under SciPy's names."""

    def __init__(self, rows: Iterable[Row], width: int, dtype: Any) -> None:
        rows = list(rows)
        self.shape = (len(rows), width)
        self.indptr = offsets_of(np.array([len(columns) for columns, _ in rows], np.int64))
        self.indices = np.fromiter(chain.from_iterable(row[0] for row in rows), np.int64)
        self.data = np.fromiter(chain.from_iterable(row[1] for row in rows), dtype)

    def toarray(self) -> Array:
        dense = np.zeros(self.shape, self.data.dtype)
        dense[np.repeat(np.arange(self.shape[0]), np.diff(self.indptr)), self.indices] = self.data
        return dense

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.toarray(), dtype)

    def __repr__(self) -> str:
        return f"<SparseRows of shape {self.shape} with {len(self.data):,} values>"
