"""From the ids of a block's terms to sorted sparse rows.

In Python a row would be `sorted(Counter(column_of[i] for i in ids).items())`.

An entry becomes one key, with its column above its count, and each row's keys are sorted. Nearly
always the keys fit 32 bits and go through a sorting network. The others take a radix sort.

    ids 0 2 0 1 with the columns 9, none, 4 are the entries (9, 1) (4, 1) (9, 1)
    sorted and added up: (4, 1) (9, 2)
"""

from typing import Any, NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.radix_sort import radix_sort, sorting_room
from countwise.kernels.sorting_network import LANES, LAST_KEY, network_sort

NO_COLUMN = -1

_KEY_BITS = 32
_LONGEST_FOR_NETWORK = 2**15  # its cost for each key grows with the row
_MOST_ENTRIES = 2**31 - 1
_LARGEST_CHUNK = 2**22  # 32 MB, which malloc gives back to the system as soon as it is freed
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
    longest = int((rows.bounds[1:] - rows.bounds[:-1]).max())
    counts = rows.counts[: rows.bounds[-1]]
    least, most = int(counts.min(initial=0)), int(counts.max(initial=0))
    column_bits, count_bits = int(n_columns).bit_length(), (most - least).bit_length()
    if column_bits + count_bits <= _KEY_BITS and longest <= _LONGEST_FOR_NETWORK:
        keys = scratch("keys", longest + LANES, np.uint32)
        _sort_narrow_rows(rows, out, least, count_bits, keys)
    else:
        _sort_wide_rows(rows, out, column_bits, *sorting_room(longest, scratch))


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
def _append(out: Rows, used: int, previous: int, column: int, count: int, total: int) -> Any:
    """Add an entry to a sorted row. Returns the row's new end, and the count of its last entry."""
    new = int(column != previous)
    used, total = used + new, count + (total & new - 1)
    out.columns[at(used - 1)], out.counts[at(used - 1)] = column, total
    return used, total


@kernel
def _sort_narrow_rows(rows: Rows, out: Rows, least: int, count_bits: int, keys: Array) -> None:
    """With 4 bits for counts from 0, column 5 with count 2 is 0x52. NO_COLUMN sorts last."""
    start = used = 0
    dropped, count_mask = LAST_KEY >> count_bits, (1 << count_bits) - 1
    for row in range(1, len(rows.bounds)):
        size = rows.bounds[row] - start
        for i in range(size):
            keys[i] = rows.columns[at(start + i)] << count_bits | rows.counts[at(start + i)] - least
        for i in range(LANES):
            keys[at(size + i)] = LAST_KEY
        network_sort(keys, size)
        previous, total, i = NO_COLUMN, 0, 0
        while keys[at(i)] >> count_bits != dropped:
            key: Any = np.int64(keys[at(i)])
            column, count = key >> count_bits, (key & count_mask) + least
            used, total = _append(out, used, previous, column, count, total)
            previous, i = column, i + 1
        start, out.bounds[row] = start + size, used


@kernel
def _sort_wide_rows(
    rows: Rows, out: Rows, column_bits: int, items: Array, spare: Array, edges: Array
) -> None:
    """An item is a column, with the count in its upper half."""
    start = used = 0
    for row in range(1, len(rows.bounds)):
        size, end = 0, rows.bounds[row]
        for i in range(start, end):
            column = np.int64(rows.columns[at(i)])
            items[at(size)] = np.int64(rows.counts[at(i)]) << _KEY_BITS | column
            size += column != NO_COLUMN
        items, spare = radix_sort(items, spare, size, column_bits, edges)
        previous, total = NO_COLUMN, 0
        for i in range(size):
            column, count = items[i] & LAST_KEY, items[i] >> _KEY_BITS
            used, total = _append(out, used, previous, column, count, total)
            previous = column
        start, out.bounds[row] = end, used
