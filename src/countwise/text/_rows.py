"""From the ids of a block's terms to sorted sparse rows.

In Python a row would be `sorted(Counter(column_of[i] for i in ids).items())`.
"""

from typing import NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.core.intrinsics import count_below
from countwise.core.jit import at, kernel, step

NO_COLUMN = -1

_LANES = 32
_PAST_ALL_COLUMNS = 2**31 - 1
_LONGEST_RANKED_ROW = 384  # ranking takes quadratic time; radix sorting wins above this
_MOST_DIGIT_BITS = 11


class Rows(NamedTuple):
    """A block of a sparse matrix: row i is entries `bounds[i] : bounds[i + 1]`."""

    bounds: Array
    columns: Array  # term ids at first, and column numbers once arranged
    counts: Array

    @classmethod
    def reserve(cls, n_rows: int, n_entries: int, scratch: Scratch) -> "Rows":
        columns, counts = (scratch(name, n_entries, np.int32) for name in ("columns", "counts"))
        return cls(np.zeros(n_rows + 1, np.int64), columns, counts)

    def kept(self) -> "Rows":
        """A copy that outlives the scratch buffers."""
        size = self.bounds[-1]
        return Rows(self.bounds.copy(), self.columns[:size].copy(), self.counts[:size].copy())


class _Sorting(NamedTuple):
    """One row's entries, and a second place to sort them into."""

    columns: Array
    counts: Array
    spare_columns: Array
    spare_counts: Array
    edges: Array


def count_terms(ids: Array, bounds: Array, tally: Array, totals: Array, scratch: Scratch) -> Rows:
    """Each document's distinct ids with their counts. Adds to `totals`: documents, occurrences.

    `tally` has a zero for every id, before and after.
    """
    rows = Rows.reserve(len(bounds) - 1, len(ids), scratch)
    _count_terms(ids, bounds, tally, totals, rows)
    return rows


def arrange(rows: Rows, column_of: Array | None, n_columns: int, scratch: Scratch) -> None:
    """In place: put each id's column in its stead, sort each row, and add up equal columns.

    Entries whose id or column is NO_COLUMN are dropped.
    """
    if column_of is not None:
        _renumber(rows.columns, column_of)
    room = int(np.diff(rows.bounds).max()) + _LANES
    buffers = scratch("sorting", 4 * room, np.int32).reshape(4, room)
    sorting = _Sorting._make([*buffers, scratch("sorting edges", 2**_MOST_DIGIT_BITS)])
    _sort_rows(rows, int(n_columns).bit_length(), sorting)


@kernel
def _count_terms(ids: Array, bounds: Array, tally: Array, totals: Array, out: Rows) -> None:
    size = 0
    for row in range(len(bounds) - 1):
        for i in range(bounds[row], bounds[row + 1]):
            term = at(ids[at(i)])
            out.columns[at(size)] = term
            size += tally[term] == 0  # a repeat is overwritten, which costs less than a branch
            tally[term] += 1
        for entry in range(out.bounds[row], size):
            term = at(out.columns[at(entry)])
            out.counts[at(entry)] = tally[term]
            totals[term, 0] += 1
            totals[term, 1] += tally[term]
            tally[term] = 0
        out.bounds[row + 1] = size


@kernel
def _renumber(ids: Array, column_of: Array) -> None:
    for i in range(len(ids)):
        ids[i] = column_of[at(ids[i])] if 0 <= ids[i] < len(column_of) else NO_COLUMN


@step
def _copy_row(rows: Rows, start: int, end: int, work: _Sorting) -> int:
    size = 0
    for i in range(start, end):
        work.columns[at(size)], work.counts[at(size)] = rows.columns[at(i)], rows.counts[at(i)]
        size += rows.columns[at(i)] != NO_COLUMN
    return size


@step
def _rank_sort(work: _Sorting, size: int) -> None:
    """Sort into the spare place: an entry's position is the number of smaller ones.

    That has no unpredictable branch, and compares 32 at a time. Equal columns add up in one
    position and leave gaps behind it.
    """
    for i in range(_LANES):
        work.columns[at(size + i)] = _PAST_ALL_COLUMNS
    for i in range(size):
        work.spare_columns[i], work.spare_counts[i] = NO_COLUMN, 0
    for i in range(size):
        rank = lane = 0
        while lane < size:
            rank += count_below(work.columns, lane, work.columns[i])
            lane += _LANES
        work.spare_columns[at(rank)] = work.columns[i]
        work.spare_counts[at(rank)] += work.counts[i]


@step
def _deal_by_digit(work: _Sorting, size: int, shift: int, digit_bits: int) -> None:
    """One stable pass of a radix sort, into the spare place."""
    edges, mask = work.edges, (1 << digit_bits) - 1
    for digit in range(mask + 1):
        edges[digit] = 0
    for i in range(size):
        edges[at(work.columns[i] >> shift & mask)] += 1
    edge = 0
    for digit in range(mask + 1):
        edges[digit], edge = edge, edge + edges[digit]
    for i in range(size):
        digit = work.columns[i] >> shift & mask
        place = at(edges[at(digit)])
        work.spare_columns[place], work.spare_counts[place] = work.columns[i], work.counts[i]
        edges[at(digit)] += 1


@step
def _swapped(work: _Sorting) -> _Sorting:
    return _Sorting(work.spare_columns, work.spare_counts, work.columns, work.counts, work.edges)


@step
def _write_row(work: _Sorting, size: int, rows: Rows, used: int) -> int:
    """Append sorted entries to `rows`, adding up equal columns and closing gaps."""
    previous, total = NO_COLUMN, 0
    for i in range(size):
        column = max(work.columns[i], previous)  # a gap continues the column before it
        total = work.counts[i] + (total if column == previous else 0)
        used += column != previous
        rows.columns[at(used - 1)], rows.counts[at(used - 1)] = column, total
        previous = column
    return used


@kernel
def _sort_rows(rows: Rows, column_bits: int, work: _Sorting) -> None:
    passes = -(-column_bits // _MOST_DIGIT_BITS)
    digit_bits = -(-column_bits // passes)
    start = used = 0
    for row in range(1, len(rows.bounds)):
        size = _copy_row(rows, start, rows.bounds[row], work)
        if size <= _LONGEST_RANKED_ROW:
            _rank_sort(work, size)
            work = _swapped(work)
        else:
            for digit in range(passes):
                _deal_by_digit(work, size, digit * digit_bits, digit_bits)
                work = _swapped(work)
        used = _write_row(work, size, rows, used)
        start, rows.bounds[row] = rows.bounds[row], used
