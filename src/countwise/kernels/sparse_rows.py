"""From the ids of a block's terms to sorted sparse rows.

In Python a row would be `sorted(Counter(column_of[i] for i in ids).items())`.

Rows are too short to sort well one by one. So a run of them is radix-sorted together, by a key
that holds the row above the column. An item is that key, with the count in its upper half.
"""

from typing import NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.kernels.intrinsics import bit_length, prefetch
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.radix_sort import DIGIT_BITS, radix_sort, sorting_room

NO_COLUMN = -1

_KEY_BITS = 32
_SHORT_RUN, _LONG_RUN = 512, 4096  # entries that are sorted together
_MOST_ENTRIES = 2**31 - 1
_LARGEST_CHUNK = 2**21
_LOOK_AHEAD = 48


class Rows(NamedTuple):
    """A block of a sparse matrix: row i is entries `bounds[i] : bounds[i + 1]`."""

    bounds: Array
    columns: Array  # term ids at first, and column numbers once arranged
    counts: Array

    def part(self, start: int, end: int) -> "Rows":
        first, last = self.bounds[start], self.bounds[end]
        bounds = self.bounds[start : end + 1] - first
        return Rows(bounds, self.columns[first:last], self.counts[first:last])


def check_entries(size: int) -> None:
    if size > _MOST_ENTRIES:
        raise OverflowError(f"A document holds over {_MOST_ENTRIES:,} terms; split it.")


class RowStore:
    """Keeps one thread's blocks in large chunks, which take far fewer page faults."""

    def __init__(self) -> None:
        self._free = np.empty((2, 0), np.int32)
        self._stored = 0

    def reserve(self, n_rows: int, most_entries: int) -> Rows:
        """Room for a block. The next block reuses it, unless this one is kept."""
        check_entries(most_entries)
        if most_entries > self._free.shape[1]:
            size = max(most_entries, min(4 * self._stored, _LARGEST_CHUNK))
            self._free = np.empty((2, size), np.int32)
        free = self._free
        return Rows(np.zeros(n_rows + 1, np.int64), free[0, :most_entries], free[1, :most_entries])

    def keep(self, rows: Rows) -> Rows:
        size = int(rows.bounds[-1])
        self._free, self._stored = self._free[:, size:], self._stored + size
        return Rows(rows.bounds, rows.columns[:size], rows.counts[:size])


def arrange(rows: Rows, out: Rows, n_columns: int, scratch: Scratch) -> None:
    """Sort each row, add up equal columns and drop NO_COLUMN. `out` may be `rows` itself."""
    room = min(_LONG_RUN + int((rows.bounds[1:] - rows.bounds[:-1]).max()), len(rows.columns))
    _sort_rows(rows, out, int(n_columns - 1).bit_length(), *sorting_room(room, scratch))


@kernel
def renumber(ids: Array, column_of: Array) -> None:
    """In place: put each id's column in its stead. An id that has none becomes NO_COLUMN."""
    for i in range(len(ids)):
        if i + _LOOK_AHEAD < len(ids):
            prefetch(column_of, ids[at(i + _LOOK_AHEAD)])
        ids[i] = column_of[at(ids[i])] if at(ids[i]) < at(len(column_of)) else NO_COLUMN


@kernel
def add_up(rows: Rows) -> None:
    """In place: turn rows that list each occurrence, in order, into rows with counts."""
    start = used = 0
    for row in range(1, len(rows.bounds)):
        previous, count = NO_COLUMN, 0
        for i in range(start, rows.bounds[row]):
            column = rows.columns[at(i)]
            new = int(column != previous)
            used, count, previous = used + new, 1 + (count & new - 1), column
            rows.columns[at(used - 1)], rows.counts[at(used - 1)] = column, count
        start, rows.bounds[row] = rows.bounds[row], used


@kernel
def drop_pruned(rows: Rows) -> None:
    """`arrange`, in place, for rows whose columns are distinct and in order already."""
    start = used = 0
    for row in range(1, len(rows.bounds)):
        for i in range(start, rows.bounds[row]):
            column = rows.columns[at(i)]
            rows.columns[at(used)], rows.counts[at(used)] = column, rows.counts[at(i)]
            used += column != NO_COLUMN
        start, rows.bounds[row] = rows.bounds[row], used


@step
def _takes_another_row(size: int, n_rows: int, column_bits: int) -> bool:
    """Whether a run should grow. Only a short one is worth a third pass for its longer keys."""
    key_bits = column_bits + bit_length(n_rows)
    if size < _SHORT_RUN:
        return key_bits <= _KEY_BITS
    return size < _LONG_RUN and key_bits <= 2 * DIGIT_BITS


@step
def _gather(rows: Rows, start: int, end: int, row_key: int, items: Array, size: int) -> int:
    """Append a row's entries to the items. A dropped one is overwritten."""
    for i in range(start, end):
        column = np.int64(rows.columns[at(i)])
        items[at(size)] = np.int64(rows.counts[at(i)]) << _KEY_BITS | row_key | column
        size += column != NO_COLUMN
    return size


@step
def _write_row(items: Array, start: int, end: int, column_bits: int, out: Rows, used: int) -> int:
    """Append a row's sorted items to `out`, adding up equal columns."""
    previous, total = NO_COLUMN, 0
    for i in range(start, end):
        column, count = items[at(i)] & (1 << column_bits) - 1, items[at(i)] >> _KEY_BITS
        new = int(column != previous)
        used, total, previous = used + new, count + (total & new - 1), column
        out.columns[at(used - 1)], out.counts[at(used - 1)] = column, total
    return used


@kernel
def _sort_rows(
    rows: Rows, out: Rows, column_bits: int, items: Array, spare: Array, edges: Array
) -> None:
    row = read = used = 0
    while row < len(rows.bounds) - 1:
        first, size = row, 0
        while row < len(rows.bounds) - 1 and _takes_another_row(size, row - first, column_bits):
            end = rows.bounds[row + 1]
            size = _gather(rows, read, end, row - first << column_bits, items, size)
            row, read = row + 1, end
            out.bounds[row] = size  # for now, where the row ends among the items
        items, spare = radix_sort(
            items, spare, size, column_bits + bit_length(row - first - 1), edges
        )
        start = 0
        for done in range(first + 1, row + 1):
            used = _write_row(items, start, out.bounds[done], column_bits, out, used)
            start, out.bounds[done] = out.bounds[done], used
