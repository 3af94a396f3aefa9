"""From the ids of a block's terms to sorted sparse rows.

In Python a row would be `sorted(Counter(column_of[i] for i in ids).items())`.

An entry becomes one key, with its column above its count, and each row's keys are sorted. Nearly
always the keys fit 32 bits and go through a sorting network. The others take a radix sort.

    ids 0 2 0 1 with the columns 9, none, 4 are the entries (9, 1) (4, 1) (9, 1)
    sorted and added up: (4, 1) (9, 2)
"""

from typing import NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel
from countwise.kernels.radix_sort import radix_sort, sorting_room
from countwise.kernels.sorting_network import LANES, LAST_KEY, copy_padded, network_sort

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
    """Drop NO_COLUMN, sort each row and add up equal columns. It uses up `rows`."""
    drop_pruned(rows)
    sort_rows(rows, out, n_columns, scratch)
    _add_up_counts(out)


def sort_rows(rows: Rows, out: Rows, n_columns: int, scratch: Scratch) -> None:
    """Sort each row by column. `out` may be `rows` itself."""
    longest = int((rows.bounds[1:] - rows.bounds[:-1]).max())
    counts = rows.counts[: rows.bounds[-1]]
    least, most = int(counts.min(initial=0)), int(counts.max(initial=0))
    column_bits, count_bits = int(n_columns).bit_length(), (most - least).bit_length()
    out.bounds[:] = rows.bounds
    if column_bits + count_bits <= _KEY_BITS and longest <= _LONGEST_FOR_NETWORK:
        unsorted = scratch("unsorted keys", len(counts) + LANES, np.uint32)
        keys = scratch("keys", len(counts) + LANES, np.uint32)
        _sort_narrow_rows(rows, out, least, count_bits, unsorted, keys)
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
    """In place: take out the entries with NO_COLUMN."""
    start = used = 0
    for row in range(1, len(rows.bounds)):
        for i in range(start, rows.bounds[row]):
            column = rows.columns[at(i)]
            rows.columns[at(used)], rows.counts[at(used)] = column, rows.counts[at(i)]
            used += column != NO_COLUMN
        start, rows.bounds[row] = rows.bounds[row], used


@kernel
def _add_up_counts(rows: Rows) -> None:
    """`add_up`, for entries that have counts already."""
    start = used = 0
    for row in range(1, len(rows.bounds)):
        previous, total = NO_COLUMN, 0
        for i in range(start, rows.bounds[row]):
            column = rows.columns[at(i)]
            new = int(column != previous)
            used, total, previous = used + new, rows.counts[at(i)] + (total & new - 1), column
            rows.columns[at(used - 1)], rows.counts[at(used - 1)] = column, total
        start, rows.bounds[row] = rows.bounds[row], used


@kernel
def _sort_narrow_rows(
    rows: Rows, out: Rows, least: int, count_bits: int, unsorted: Array, keys: Array
) -> None:
    """With 4 bits for counts from 0, column 5 with count 2 is 0x52.

    Keys are made and taken apart for all rows at once, since short loops do not vectorize.
    """
    for i in range(rows.bounds[-1]):
        unsorted[i] = rows.columns[i] << count_bits | rows.counts[i] - least
    for row in range(len(rows.bounds) - 1):
        start, end = rows.bounds[row], rows.bounds[row + 1]
        copy_padded(unsorted[start:], keys[start:], end - start)  # the next row overwrites padding
        network_sort(keys[start:], end - start)
    for i in range(rows.bounds[-1]):
        out.columns[i] = keys[i] >> count_bits
        out.counts[i] = (keys[i] & (1 << count_bits) - 1) + least


@kernel
def _sort_wide_rows(
    rows: Rows, out: Rows, column_bits: int, items: Array, spare: Array, edges: Array
) -> None:
    """An item is a column, with the count in its upper half."""
    for row in range(len(rows.bounds) - 1):
        start, size = rows.bounds[row], rows.bounds[row + 1] - rows.bounds[row]
        for i in range(size):
            entry = at(start + i)
            items[i] = np.int64(rows.counts[entry]) << _KEY_BITS | rows.columns[entry]
        items, spare = radix_sort(items, spare, size, column_bits, edges)
        for i in range(size):
            entry = at(start + i)
            out.columns[entry], out.counts[entry] = items[i] & LAST_KEY, items[i] >> _KEY_BITS
