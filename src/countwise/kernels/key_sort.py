"""Sorting distinct byte strings: `sorted(range(len(keys)), key=keys.__getitem__)`, compiled.

UTF-8 sorts by bytes as Python strings do by code points, so this is also alphabetical order.

Each key has a word with its next seven bytes. A long run of keys is dealt into buckets by the first
bits in which their words differ, and a short one is ranked by whole words. Keys whose words tie get
the next seven bytes. Unsorted runs wait on a stack.

    fox ant fig     by the first byte that differs: ant | fox fig     and in that run: fig | fox
"""

from typing import NamedTuple

import numpy as np

from countwise.core.arrays import Array
from countwise.core.threads import map_threads
from countwise.kernels.intrinsics import (
    bit_length,
    count_bits,
    load_word,
    numbers_below,
    reverse_bytes,
)
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.strings import Spans

_BYTES_PER_WORD = 7
_LANES = 16  # of `numbers_below`
_SHORT_RUN = 64
_DIGIT_BITS = 11
_LAST_WORD = 2**63 - 1
_WORTH_THREADS = 30_000
_TASKS_PER_THREAD = 4


class _Items(NamedTuple):
    words: Array
    ids: Array


class _Work(NamedTuple):
    items: _Items
    spare: _Items
    stack: Array  # rows of (low, high, depth, whether the words are yet to be read)
    edges: Array  # one per digit
    short: _Items  # a short run


def _items(size: int) -> _Items:
    return _Items(np.empty(size, np.int64), np.arange(size, dtype=np.int32))


def sorted_order(keys: Spans, n_threads: int = 1) -> Array:
    """The positions of the keys in ascending order."""
    items, spare = _items(keys.size), _items(keys.size)

    def sort(runs: Array, most_rounds: int = -1) -> Array:
        """Work on disjoint runs, and return those still unsorted."""
        # Waiting runs are disjoint too, and hold at least two keys each.
        stack = np.empty((int((runs[:, 1] - runs[:, 0]).sum()) // 2 + 2, 4), np.int64)
        stack[: len(runs)] = runs
        edges, short = np.empty(2**_DIGIT_BITS, np.int32), _items(_SHORT_RUN + _LANES)
        return stack[
            : _sort_runs(keys, _Work(items, spare, stack, edges, short), len(runs), most_rounds)
        ]

    runs = np.array([[0, keys.size, 0, True]])
    if n_threads > 1 and keys.size > _WORTH_THREADS:
        while len(runs) and runs[-1, 1] - runs[-1, 0] > keys.size // 2:
            runs = sort(runs, most_rounds=1)  # it splits the last run
            runs = runs[np.argsort(runs[:, 1] - runs[:, 0])]
        n_tasks = min(_TASKS_PER_THREAD * n_threads, len(runs))
        map_threads(sort, [runs[::-1][i::n_tasks] for i in range(n_tasks)], n_threads)
    elif keys.size > 1:
        sort(runs)
    return items.ids.astype(np.int64)


@step
def _read_words(keys: Spans, items: _Items, low: int, high: int, depth: int) -> None:
    """Seven bytes, then the length left, which puts "a" before "a\\0". No word is negative."""
    for i in range(low, high):
        key = at(items.ids[at(i)])
        start = keys.starts[key] + depth
        left = min(keys.ends[key] - start, _BYTES_PER_WORD + 1)
        kept = (1 << 8 * min(left, _BYTES_PER_WORD)) - 1
        word = reverse_bytes(load_word(keys.data, start) & kept)
        items.words[at(i)] = word >> 4 & 2**60 - 1 | left


@step
def _differing_bits(words: Array, low: int, high: int) -> int:
    bits = 0
    for i in range(low + 1, high):
        bits |= words[at(i)] ^ words[at(low)]
    return bits


@step
def _push(stack: Array, waiting: int, low: int, size: int, depth: int, is_stale: int) -> int:
    """Queue a run. One of under two keys is overwritten, which costs less than a branch."""
    row = at(waiting)
    stack[row, 0], stack[row, 1], stack[row, 2], stack[row, 3] = low, low + size, depth, is_stale
    return waiting + (size > 1)


@step
def _split_by_rank(work: _Work, waiting: int, low: int, high: int, depth: int) -> int:
    """Sort a short run by counting the words below each, and queue the runs that tie."""
    (words, ids), ties, size = work.short, work.edges, high - low
    for i in range(size):
        words[i], ids[i], ties[i] = work.items.words[at(low + i)], work.items.ids[at(low + i)], 0
    for i in range(_LANES):
        words[at(size + i)] = _LAST_WORD
    for i in range(size):
        rank, first = 0, 0
        while first < size:
            rank, first = rank + count_bits(numbers_below(words, first, words[i])), first + _LANES
        work.items.ids[at(low + rank + ties[at(rank)])] = ids[i]
        ties[at(rank)] += words[i] & 15 > _BYTES_PER_WORD
    for rank in range(size):
        waiting = _push(work.stack, waiting, low + rank, ties[rank], depth + _BYTES_PER_WORD, 1)
    return waiting


@step
def _split_by_digit(work: _Work, waiting: int, low: int, high: int, depth: int, top: int) -> int:
    """Deal a run into buckets by the bits of its words below `top`, and queue the buckets."""
    items, spare, edges = work.items, work.spare, work.edges
    bits = min(top, _DIGIT_BITS, bit_length(high - low) + 1)
    shift, mask = top - bits, (1 << bits) - 1
    for digit in range(mask + 1):
        edges[digit] = 0
    for i in range(low, high):
        spare.words[at(i)], spare.ids[at(i)] = items.words[at(i)], items.ids[at(i)]
        edges[at(items.words[at(i)] >> shift & mask)] += 1
    edge = low
    for digit in range(mask + 1):
        size = edges[digit]
        if size:
            waiting = _push(work.stack, waiting, edge, size, depth, 0)
            edges[digit], edge = edge, edge + size
    for i in range(low, high):
        digit = at(spare.words[at(i)] >> shift & mask)
        place = edges[digit]
        items.words[at(place)], items.ids[at(place)] = spare.words[at(i)], spare.ids[at(i)]
        edges[digit] = place + 1
    return waiting


@kernel
def _sort_runs(keys: Spans, work: _Work, waiting: int, most_rounds: int) -> int:
    stack = work.stack
    while waiting and most_rounds:
        most_rounds, waiting = most_rounds - 1, waiting - 1
        low, high, depth = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2]
        if stack[waiting, 3]:
            _read_words(keys, work.items, low, high, depth)
        if high - low <= _SHORT_RUN:
            waiting = _split_by_rank(work, waiting, low, high, depth)
            continue
        differing = _differing_bits(work.items.words, low, high)
        if differing:
            waiting = _split_by_digit(work, waiting, low, high, depth, bit_length(differing))
        elif work.items.words[low] & 15 > _BYTES_PER_WORD:  # the keys go on
            waiting = _push(stack, waiting, low, high - low, depth + _BYTES_PER_WORD, 1)
    return waiting
