"""Rows grouped by key, and gathering their columns in that order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from countwise.core.arrays import Array
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel

_LOOK_AHEAD, _FEWEST_TO_PREFETCH = 48, 200


class GroupIndex(NamedTuple):
    """Rows in the order of their codes, and otherwise as they were. Those with no key are left out.

    codes by time: b a b a      rows: 1 3 0 2      codes: a a b b
    """

    rows: Array
    codes: Array

    @classmethod
    def of(cls, order: Array, codes: Array) -> "GroupIndex":
        codes = np.ascontiguousarray(codes)
        n_codes = int(codes.max(initial=0)) + 1
        if n_codes > 8 * len(order):
            rows = order[codes[order] >= 0]
            rows = rows[codes[rows].argsort(kind="stable")]
            return cls(rows, codes[rows])
        rows, ends = np.empty(len(order), np.int32), np.zeros(n_codes + 3, np.int32)
        _counting_sort(order, codes, ends, rows)
        return cls(
            rows[ends[1] :], np.arange(n_codes, dtype=np.int32).repeat(ends[2:-1] - ends[1:-2])
        )

    def between(self, first: int, last: int) -> "GroupIndex":
        """The rows with these codes and those between."""
        start, stop = self.codes.searchsorted(np.array([first, last + 1], np.int32))
        return GroupIndex(self.rows[start:stop], self.codes[start:stop])

    def parts(self, size: int) -> Iterator["GroupIndex"]:
        """Pieces of about this size, with each code's rows in one."""
        starts = sorted(set(self.codes.searchsorted(self.codes[::size]).tolist()))
        for start, stop in zip(starts, [*starts[1:], None], strict=False):
            yield GroupIndex(self.rows[start:stop], self.codes[start:stop])


class Gatherer:
    """Gives `table[rows]`, and remembers it for whoever else wants the same table."""

    def __init__(self, rows: Array) -> None:
        self.rows, self._done = rows, dict[int, Array]()

    def __call__(self, table: Array) -> Array:
        if len(self.rows) < _FEWEST_TO_PREFETCH:
            return table.take(self.rows, axis=0)
        if id(table) not in self._done:
            self._done[id(table)] = out = np.empty((len(self.rows), *table.shape[1:]), table.dtype)
            if out.size:
                word = f"i{table.itemsize}"
                _gather(
                    np.ascontiguousarray(table).view(word).ravel(),
                    self.rows,
                    out.view(word).ravel(),
                )
        return self._done[id(table)]


@kernel
def _gather(cells: Array, rows: Array, out: Array) -> None:
    """It is several times as fast as NumPy's `take` when the rows lie far apart."""
    width = len(out) // len(rows)
    for i in range(len(rows)):
        prefetch(cells, rows[at(min(i + _LOOK_AHEAD, len(rows) - 1))] * width)
        if width == 1:
            out[i] = cells[at(rows[i])]
        else:
            for column in range(width):
                out[at(i * width + column)] = cells[at(rows[i] * width + column)]


@kernel
def _counting_sort(order: Array, codes: Array, ends: Array, out: Array) -> None:
    """Codes are from -2 on. Afterwards `ends[code + 2]` is where a code's rows end."""
    for row in order:
        ends[at(codes[at(row)] + 3)] += 1
    for i in range(1, len(ends)):
        ends[i] += ends[i - 1]
    for row in order:
        i = at(codes[at(row)] + 2)
        out[at(ends[i])] = row
        prefetch(out, ends[i] + 16)
        ends[i] += 1
