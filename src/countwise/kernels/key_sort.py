"""Sorting distinct byte strings: `sorted(range(len(keys)), key=keys.__getitem__)`, compiled.

UTF-8 sorts by bytes as Python strings do by code points, so this is also alphabetical order.

It is a radix sort from the first byte on. Each key carries two words with its next 14 bytes, so the
keys themselves are read once per 14 bytes of shared prefix. Unsorted runs wait on a stack.

    fox ant fig     by the first byte that differs: ant | fox fig     and in that run: fig | fox
"""

from typing import Any, NamedTuple

import numpy as np

from countwise.core.arrays import Array
from countwise.kernels.intrinsics import bit_length, reverse_bytes
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.strings import Spans, word_pair
from countwise.kernels.threads import map_threads

_BYTES_PER_WORD = 7
_SHORT_RUN = 32
_LAST_WORD = np.uint64(2**64 - 1)
_WORTH_THREADS = 30_000
_TASKS_PER_THREAD = 4
_ITEM = np.dtype([("word", "u8"), ("next_word", "u8"), ("key", "i8")], align=True)


class _Work(NamedTuple):
    items: Array
    spare: Array
    stack: Array  # rows of (low, high, depth)
    edges: Array  # one per byte value
    words: Array  # those of a short run


def sorted_order(keys: Spans, n_threads: int = 1) -> Array:
    """The positions of the keys in ascending order."""
    items, spare = np.empty(keys.size, _ITEM), np.empty(keys.size, _ITEM)

    def sort(runs: Array, most_rounds: int = -1) -> Array:
        """Work on disjoint runs, and return those still unsorted."""
        # Waiting runs are disjoint too, and hold at least two keys each.
        stack = np.empty((int((runs[:, 1] - runs[:, 0]).sum()) // 2 + 2, 3), np.int64)
        stack[: len(runs)] = runs
        work = _Work(items, spare, stack, np.empty(256, np.int64), np.empty(_SHORT_RUN, np.uint64))
        return stack[: _sort_runs(keys, work, len(runs), most_rounds)]

    starts = range(0, keys.size, _WORTH_THREADS)
    map_threads(lambda low: _start(keys, items, low, low + _WORTH_THREADS), starts, n_threads)
    runs = np.array([[0, keys.size, 0]])
    if n_threads > 1 and keys.size > _WORTH_THREADS:
        while len(runs) and runs[-1, 1] - runs[-1, 0] > keys.size // 2:
            runs = sort(runs, most_rounds=1)  # it splits the last run
            runs = runs[np.argsort(runs[:, 1] - runs[:, 0])]
        n_tasks = min(_TASKS_PER_THREAD * n_threads, len(runs))
        map_threads(sort, [runs[::-1][i::n_tasks] for i in range(n_tasks)], n_threads)
    elif keys.size > 1:
        sort(runs)
    return items["key"].copy()


@step
def _word(data: Array, start: int, end: int) -> int:
    """Seven bytes, then the length left, which puts "a" before "a\\0"."""
    word, _ = word_pair(data, start, min(end, start + _BYTES_PER_WORD))
    return reverse_bytes(word) | min(end - start, _BYTES_PER_WORD + 1)


@step
def _advance(keys: Spans, items: Array, low: int, high: int, depth: int) -> None:
    """Give each item its word at this depth."""
    if depth % (2 * _BYTES_PER_WORD):
        for i in range(low, high):
            items[at(i)].word = items[at(i)].next_word
        return
    for i in range(low, high):
        item = items[at(i)]
        start, end = keys.starts[at(item.key)] + depth, keys.ends[at(item.key)]
        item.word = _word(keys.data, start, end)
        item.next_word = _word(keys.data, min(start + _BYTES_PER_WORD, end), end)


@step
def _differing_bits(items: Array, low: int, high: int) -> int:
    bits: Any = 0
    for i in range(low + 1, high):
        bits |= np.int64(items[at(i)].word ^ items[at(low)].word)
    return bits


@step
def _push(stack: Array, waiting: int, low: int, high: int, depth: int) -> int:
    """Queue a run. One of under two keys is overwritten, which costs less than a branch."""
    row = at(waiting)
    stack[row, 0], stack[row, 1], stack[row, 2] = low, high, depth
    return waiting + (high - low > 1)


@step
def _split_by_rank(work: _Work, waiting: int, low: int, high: int, depth: int) -> int:
    """Sort a short run by counting the words below each, and queue the runs that tie."""
    items, spare, stack, ties, words = work
    for i in range(_SHORT_RUN):
        words[i], ties[i] = _LAST_WORD, 0
    for i in range(high - low):
        spare[at(low + i)], words[i] = items[at(low + i)], items[at(low + i)].word
    for i in range(high - low):
        rank = 0
        for j in range(_SHORT_RUN):  # a fixed number, so that it is a few vector instructions
            rank += words[j] < words[i]
        items[at(low + rank + ties[at(rank)])] = spare[at(low + i)]
        ties[at(rank)] += 1
    for rank in range(high - low):
        waiting = _push(stack, waiting, low + rank, low + rank + ties[rank], depth)
    return waiting


@step
def _byte(word: Any, shift: int) -> Any:
    return np.int64(word) >> shift & 255


@step
def _split_by_byte(work: _Work, waiting: int, low: int, high: int, depth: int, shift: int) -> int:
    """Deal a run into 256 buckets by one byte of its words, and queue the buckets."""
    items, spare, edges = work.items, work.spare, work.edges
    for byte in range(256):
        edges[byte] = 0
    least, most = 255, 0
    for i in range(low, high):
        spare[at(i)] = items[at(i)]
        byte = _byte(items[at(i)].word, shift)
        edges[at(byte)] += 1
        least, most = min(least, byte), max(most, byte)
    edge = low
    for byte in range(least, most + 1):
        size, edges[at(byte)] = edges[at(byte)], edge
        waiting = _push(work.stack, waiting, edge, edge + size, depth)
        edge += size
    for i in range(low, high):
        byte = _byte(spare[at(i)].word, shift)
        items[at(edges[at(byte)])] = spare[at(i)]
        edges[at(byte)] += 1
    return waiting


@kernel
def _start(keys: Spans, items: Array, low: int, high: int) -> None:
    high = min(high, len(items))
    for i in range(low, high):
        items[at(i)].key = i
    _advance(keys, items, low, high, 0)


@kernel
def _sort_runs(keys: Spans, work: _Work, waiting: int, most_rounds: int) -> int:
    while waiting and most_rounds:
        most_rounds -= 1
        waiting -= 1
        low, high, depth = work.stack[waiting, 0], work.stack[waiting, 1], work.stack[waiting, 2]
        differing = _differing_bits(work.items, low, high)
        if differing == 0:
            if _byte(work.items[low].word, 0) > _BYTES_PER_WORD:  # the keys go on
                _advance(keys, work.items, low, high, depth + _BYTES_PER_WORD)
                waiting = _push(work.stack, waiting, low, high, depth + _BYTES_PER_WORD)
        elif high - low <= _SHORT_RUN:
            waiting = _split_by_rank(work, waiting, low, high, depth)
        else:
            shift = (bit_length(differing) - 1) // 8 * 8
            waiting = _split_by_byte(work, waiting, low, high, depth, shift)
    return waiting
