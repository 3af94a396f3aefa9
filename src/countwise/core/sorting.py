"""Sorting distinct byte strings: `sorted(range(len(keys)), key=keys.__getitem__)`, compiled.

UTF-8 sorts by bytes as Python strings do by code points, so this is also alphabetical order.

It is a radix sort from the first byte on. Each key carries a word with its next seven bytes, so
the keys themselves are read once per seven bytes of shared prefix. Unsorted runs wait on a stack.
"""

from typing import NamedTuple

import numpy as np

from countwise.core.arrays import Array
from countwise.core.intrinsics import bit_length, reverse_bytes
from countwise.core.jit import kernel, step
from countwise.core.strings import Spans, word_pair
from countwise.core.threads import map_threads

_BYTES_PER_WORD = 7
_SHORT_RUN = 24
_WORTH_THREADS = 30_000
_ITEM = np.dtype([("word", "u8"), ("key", "i8")], align=True)


class _Work(NamedTuple):
    items: Array
    spare: Array
    stack: Array  # rows of (low, high, depth)
    edges: Array  # one per byte value


def sorted_order(keys: Spans, n_threads: int = 1) -> Array:
    """The positions of the keys in ascending order."""
    items, spare = np.empty(keys.size, _ITEM), np.empty(keys.size, _ITEM)
    items["key"] = np.arange(keys.size)

    def sort(runs: Array, most_rounds: int = -1) -> Array:
        """Work on disjoint runs, and return those still unsorted."""
        # Waiting runs are disjoint too, and hold at least two keys each.
        stack = np.empty((int((runs[:, 1] - runs[:, 0]).sum()) // 2 + 1, 3), np.int64)
        stack[: len(runs)] = runs
        work = _Work(items, spare, stack, np.empty(256, np.int64))
        return stack[: _sort_runs(keys, work, len(runs), most_rounds)]

    if keys.size > 1:
        items["word"] = 0  # equal words make the first round load real ones
        runs = np.array([[0, keys.size, -_BYTES_PER_WORD]])
        if n_threads > 1 and keys.size > _WORTH_THREADS:
            while len(runs) == 1:
                runs = sort(runs, most_rounds=1)
            map_threads(sort, runs[:, np.newaxis], n_threads)
        else:
            sort(runs)
    return items["key"].copy()


@step
def _load_words(keys: Spans, items: Array, low: int, high: int, depth: int) -> None:
    """Seven bytes from `depth` on, then the length left, which puts "a" before "a\\0"."""
    for i in range(low, high):
        start, end = keys.starts[items[i].key] + depth, keys.ends[items[i].key]
        word, _ = word_pair(keys.data, start, min(end, start + _BYTES_PER_WORD))
        items[i].word = reverse_bytes(word) | min(end - start, _BYTES_PER_WORD + 1)


@step
def _differing_bits(items: Array, low: int, high: int) -> int:
    bits = 0
    for i in range(low + 1, high):
        bits |= np.int64(items[i].word ^ items[low].word)
    return bits


@step
def _push(stack: Array, waiting: int, low: int, high: int, depth: int) -> int:
    if high - low < 2:
        return waiting
    stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = low, high, depth
    return waiting + 1


@step
def _split_by_insertion(work: _Work, waiting: int, low: int, high: int, depth: int) -> int:
    """Sort a short run by its words, and queue the runs that tie."""
    items = work.items
    for i in range(low + 1, high):
        word, key = items[i].word, items[i].key
        while i > low and items[i - 1].word > word:
            items[i] = items[i - 1]
            i -= 1
        items[i].word, items[i].key = word, key
    for i in range(low + 1, high + 1):
        if i == high or items[i].word != items[low].word:
            waiting = _push(work.stack, waiting, low, i, depth)
            low = i
    return waiting


@step
def _split_by_byte(work: _Work, waiting: int, low: int, high: int, depth: int, shift: int) -> int:
    """Deal a run into 256 buckets by one byte of its words, and queue the buckets."""
    items, spare, edges = work.items, work.spare, work.edges
    for byte in range(256):
        edges[byte] = 0
    for i in range(low, high):
        spare[i] = items[i]
        edges[np.int64(items[i].word) >> shift & 255] += 1
    edge = low
    for byte in range(256):
        size, edges[byte] = edges[byte], edge
        waiting = _push(work.stack, waiting, edge, edge + size, depth)
        edge += size
    for i in range(low, high):
        byte = np.int64(spare[i].word) >> shift & 255
        items[edges[byte]] = spare[i]
        edges[byte] += 1
    return waiting


@kernel
def _sort_runs(keys: Spans, work: _Work, waiting: int, most_rounds: int) -> int:
    while waiting and most_rounds:
        most_rounds -= 1
        waiting -= 1
        low, high, depth = work.stack[waiting, 0], work.stack[waiting, 1], work.stack[waiting, 2]
        differing = _differing_bits(work.items, low, high)
        if differing == 0:
            ended = depth >= 0 and np.int64(work.items[low].word) & 255 <= _BYTES_PER_WORD
            if not ended:
                _load_words(keys, work.items, low, high, depth + _BYTES_PER_WORD)
                waiting = _push(work.stack, waiting, low, high, depth + _BYTES_PER_WORD)
        elif high - low <= _SHORT_RUN:
            waiting = _split_by_insertion(work, waiting, low, high, depth)
        else:
            shift = (bit_length(differing) - 1) // 8 * 8
            waiting = _split_by_byte(work, waiting, low, high, depth, shift)
    return waiting
