"""Weighting rows, and joining blocks of rows into one CSR matrix."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from countwise.core.arrays import Array, frozen, offsets_of
from countwise.core.threads import map_threads
from countwise.features import Csr
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.sparse_rows import Rows

MAX_INT32 = 2**31 - 1

_LOOK_AHEAD = 64
_NORMS = {None: 0, "l1": 1, "l2": 2}


class CountOverflowError(OverflowError, ValueError):
    """A count that the requested integer type cannot hold."""


class Weighting(NamedTuple):
    """In Python: `w = [(1 + log(c) if sublinear else c) * idf[j] for j, c in row]; w / norm(w)`."""

    idf: Array | None = None
    sublinear: bool = False
    norm: str | None = None

    def apply(self, bounds: Array, columns: Array, values: Array) -> None:
        """Turn counts into weights, in place."""
        idf = frozen(np.asarray(() if self.idf is None else self.idf, values.dtype))
        norm = _NORMS[self.norm]
        _weigh(frozen(bounds), frozen(columns), values, idf, bool(self.sublinear), norm)


@lru_cache(maxsize=16)
def _empty_row(n_columns: int) -> Any:
    return Csr.empty(1, n_columns).tocsr()


def assemble(
    blocks: list[Rows],
    n_columns: int,
    dtype: DTypeLike,
    binary: bool,
    weighting: Weighting | None,
    n_threads: int,
) -> Csr:
    """The matrix of arranged blocks. It empties `blocks` as it goes, to free their memory."""
    entry_starts = offsets_of(np.array([rows.bounds[-1] for rows in blocks], np.int64))
    row_starts = offsets_of(np.array([len(rows.bounds) - 1 for rows in blocks], np.int64))
    index_type = np.int64 if max(entry_starts[-1], row_starts[-1]) > MAX_INT32 else np.int32
    data, indices = np.empty(entry_starts[-1], dtype), np.empty(entry_starts[-1], index_type)
    indptr = np.zeros(row_starts[-1] + 1, index_type)

    def write(numbered: tuple[int, Rows]) -> None:
        i, rows = numbered
        start, end = entry_starts[i], entry_starts[i + 1]
        counts = rows.counts[: end - start]
        if data.dtype.kind in "iu" and not binary:
            _check_fits(int(counts.min(initial=0)), int(counts.max(initial=0)), data.dtype)
        data[start:end] = 1 if binary else counts
        indices[start:end] = rows.columns[: end - start]
        indptr[row_starts[i] + 1 : row_starts[i + 1] + 1] = rows.bounds[1:] + start
        if weighting is not None:
            weighting.apply(rows.bounds, rows.columns, data[start:end])

    blocks.reverse()
    map_threads(write, ((i, blocks.pop()) for i in range(len(blocks))), n_threads)
    return Csr(data, indices, indptr, n_columns)


def sorted_entries(counts: dict[int, int]) -> tuple[Array, Array]:
    """The columns and the counts of a row."""
    columns = sorted(counts)
    return np.array(columns, np.int32), np.array([counts[column] for column in columns], np.int64)


def single_row(
    columns: Array,
    counts: Array,
    n_columns: int,
    dtype: DTypeLike,
    binary: bool,
    weighting: Weighting | None,
) -> Any:
    """The matrix that `assemble` would give for one sorted row. It takes over the arrays."""
    data = np.ones(len(counts), dtype) if binary else counts.astype(dtype, copy=False)
    if data is not counts and data.dtype.kind in "iu" and not binary:
        _check_fits(int(counts.min(initial=0)), int(counts.max(initial=0)), data.dtype)
    bounds = np.array([0, len(data)], np.int64)
    if weighting is not None:
        weighting.apply(bounds, columns, data)
    # A short document's `transform` takes 12 µs. SciPy's constructor would add 17, and copy.copy 2.
    empty = _empty_row(n_columns)
    matrix, indptr = object.__new__(type(empty)), bounds.astype(empty.indptr.dtype)
    vars(matrix).update(vars(empty), data=data, indices=columns, indptr=indptr)
    return matrix


def _check_fits(least: int, most: int, dtype: np.dtype[Any]) -> None:
    limit = 2 ** (8 * dtype.itemsize - (dtype.kind == "i"))
    for count in (most, least):
        if not (-limit if dtype.kind == "i" else 0) <= count < limit:
            raise CountOverflowError(
                f"A count of {count} would overflow dtype={dtype}; pass a wider dtype."
            )


@step
def _apply_idf(columns: Array, values: Array, start: int, end: int, idf: Array, norm: int) -> float:
    """Multiply a row by the idf, if there is one, and return the row's length."""
    total = 0.0
    for i in range(start, end):
        if len(idf):
            if i + _LOOK_AHEAD < len(columns):
                prefetch(idf, columns[at(i + _LOOK_AHEAD)])
            values[at(i)] *= idf[at(columns[at(i)])]
        value = np.float64(values[at(i)])
        total += value * value if norm == 2 else abs(value)
    return math.sqrt(total) if norm == 2 else total


@kernel
def _weigh(
    bounds: Array, columns: Array, values: Array, idf: Array, sublinear: bool, norm: int
) -> None:
    for row in range(len(bounds) - 1):
        start, end = bounds[row], bounds[row + 1]
        if sublinear:
            for i in range(start, end):
                if values[at(i)] != 1:
                    values[at(i)] = 1 + math.log(values[at(i)])
        length = _apply_idf(columns, values, start, end, idf, norm)
        if norm and length != 0:
            for i in range(start, end):
                values[at(i)] /= length
