"""Merging two sorted lists of distinct byte strings: `sorted({*left, *right})`, in one pass.

left: ant fox     right: fox owl     merged: ant fox owl     ids in it: 0 1 and 1 2
"""

import numpy as np

from countwise.core.arrays import Array
from countwise.kernels.intrinsics import reverse_bytes
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.key_table import KeyTable, checked_size
from countwise.kernels.strings import PADDING, Spans, copy_span, word_pair


def merge_sorted(left: Spans, right: Spans) -> tuple[KeyTable, Array, Array]:
    """The table of all keys in order, and the ids in it of the left keys and of the right ones."""
    size = sum(int(side.ends.sum() - side.starts.sum()) for side in (left, right))
    data, offsets = (
        np.empty(size + PADDING, np.uint8),
        np.zeros(left.size + right.size + 1, np.int64),
    )
    left_ids, right_ids = np.empty(left.size, np.int32), np.empty(right.size, np.int32)
    n_keys = checked_size(_merge(left, right, left_ids, right_ids, data, offsets))
    return KeyTable.of_sorted(data, offsets[: n_keys + 1]), left_ids, right_ids


@step
def _sign(ours: int, theirs: int) -> int:
    """-1, 0 or 1, as the bytes of the first word sort before, with or after the second's."""
    a, b = np.uint64(reverse_bytes(ours)), np.uint64(reverse_bytes(theirs))
    return int(a > b) - int(a < b)


@step
def _compare(left: Spans, i: int, right: Spans, j: int) -> int:
    """Negative if left key i comes first, positive if right key j does, and 0 if they are equal."""
    ours, our_end = left.starts[at(i)], left.ends[at(i)]
    theirs, their_end = right.starts[at(j)], right.ends[at(j)]
    while True:
        a, b = word_pair(left.data, ours, our_end), word_pair(right.data, theirs, their_end)
        order = 2 * _sign(a[0], b[0]) + _sign(a[1], b[1])
        ours, theirs = ours + 16, theirs + 16
        if order or ours >= our_end or theirs >= their_end:
            return order or (our_end - ours) - (their_end - theirs)


@kernel
def _merge(
    left: Spans, right: Spans, left_ids: Array, right_ids: Array, data: Array, offsets: Array
) -> int:
    i = j = size = 0
    while i < len(left_ids) or j < len(right_ids):
        if i < len(left_ids) and j < len(right_ids):
            order = _compare(left, i, right, j)
        else:
            order = -1 if i < len(left_ids) else 1
        side, key = (left, at(i)) if order <= 0 else (right, at(j))
        end = copy_span(side.data, side.starts[key], side.ends[key], data, offsets[at(size)])
        if order <= 0:
            left_ids[at(i)], i = size, i + 1
        if order >= 0:
            right_ids[at(j)], j = size, j + 1
        size += 1
        offsets[at(size)] = end
    return size
