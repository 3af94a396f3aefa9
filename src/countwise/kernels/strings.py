"""Byte strings as kernels see them: spans of one buffer."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from countwise.core.arrays import Array, frozen, offsets_of
from countwise.definitions.keys import to_utf8
from countwise.kernels.intrinsics import load_word, store_word
from countwise.kernels.jit import at, kernel, step

# Bytes that a buffer holds beyond its last string, so that wide loads and stores stay inside it.
PADDING = 64

_WORTH_ARROW = 128

# _KEEP[n] keeps the first n bytes of a pair of words.
_KEEP = (np.tri(17, 16, -1, np.uint8) * np.uint8(255)).view(np.int64)


class Spans(NamedTuple):
    """String i is `data[starts[i] : ends[i]]`, and PADDING more bytes follow it in `data`.

    Spans may overlap, as n-grams do.
    """

    data: Array
    starts: Array
    ends: Array

    @classmethod
    def of(cls, data: Array, starts: Array, ends: Array) -> "Spans":
        return cls(frozen(data), frozen(starts), frozen(ends))

    @classmethod
    def packed(cls, data: Array, offsets: Array) -> "Spans":
        """Strings that lie end to end, as in Arrow. They are copied only if padding is missing."""
        if offsets[-1] + PADDING > len(data):
            data = np.concatenate([data[offsets[0] : offsets[-1]], np.zeros(PADDING, np.uint8)])
            offsets = offsets - offsets[0]
        offsets = frozen(offsets)
        return cls(frozen(data), offsets[:-1], offsets[1:])

    @classmethod
    def from_arrow(cls, array: pa.Array) -> "Spans":
        """Read a string or binary array. What a null reads as is undefined."""
        offsets, data = arrow_buffers(array)
        return cls.packed(data, np.asarray(offsets, np.int64))

    @classmethod
    def from_bytes(cls, items: Sequence[bytes]) -> "Spans":
        offsets = np.fromiter(accumulate(map(len, items), initial=0), np.int64, len(items) + 1)
        offsets.setflags(write=False)
        data = np.frombuffer(b"".join([*items, bytes(PADDING)]), np.uint8)
        return cls(data, offsets[:-1], offsets[1:])

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> "Spans":
        try:
            if len(texts) < _WORTH_ARROW:
                return cls.from_bytes(list(map(str.encode, texts)))
            return cls.from_arrow(pa.array(texts, pa.large_string()))
        except UnicodeError:  # a lone surrogate
            return cls.from_bytes([to_utf8(text) for text in texts])

    @classmethod
    def from_rows(cls, rows: Array) -> "Spans":
        """The raw bytes of each item, or each row, of a numeric array."""
        width = rows.itemsize * (rows.shape[1] if rows.ndim == 2 else 1)
        data = np.ascontiguousarray(rows).reshape(-1).view(np.uint8)
        return cls.packed(data, np.arange(0, len(data) + 1, width))

    @property
    def size(self) -> int:
        return len(self.starts)

    def take(self, which: Array | slice) -> "Spans":
        return Spans.of(self.data, self.starts[which], self.ends[which])

    def pack(self) -> tuple[Array, Array]:
        """A copy of the strings laid end to end, and their offsets."""
        data, offsets = self.pack_padded()
        return data[:-PADDING], offsets

    def pack_padded(self) -> tuple[Array, Array]:
        """`pack`, with the padding that kernels need to read the copy."""
        offsets = offsets_of(self.ends - self.starts)
        data = np.empty(offsets[-1] + PADDING, np.uint8)
        _pack(self, data)
        return data, offsets

    def to_arrow(self) -> pa.Array:
        data, offsets = self.pack()
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        return pa.Array.from_buffers(pa.large_binary(), self.size, buffers)

    def to_bytes(self) -> list[bytes]:
        return self.to_arrow().to_numpy(zero_copy_only=False).tolist()


def arrow_buffers(array: pa.Array) -> tuple[Array, Array]:
    """The offsets and the bytes of a string or binary array, without a copy."""
    if not len(array):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    _, offsets, data = array.buffers()
    wide = array.type in (pa.large_string(), pa.large_binary())
    dtype = np.dtype(np.int64 if wide else np.int32)
    offsets = np.frombuffer(offsets, dtype, len(array) + 1, array.offset * dtype.itemsize)
    return offsets, np.frombuffer(data or b"", np.uint8)


@step
def word_pair(data: Array, start: int, end: int) -> tuple[int, int]:
    """The first 16 bytes of `data[start:end]` as two words, filled up with zeros."""
    length = at(min(end - start, 16))
    return load_word(data, start) & _KEEP[length, 0], load_word(data, start + 8) & _KEEP[length, 1]


@step
def _copy_pair(source: Array, start: int, target: Array, to: int) -> None:
    first, second = load_word(source, start), load_word(source, start + 8)
    store_word(target, to, first)
    store_word(target, to + 8, second)


@step
def copy_span(source: Array, start: int, end: int, target: Array, to: int) -> int:
    """Copy bytes to `target[to:]` and return where they end. May spoil the 16 that follow."""
    _copy_pair(source, start, target, to)  # most strings need no loop, which is slow to enter
    offset = 16
    while offset < end - start:
        _copy_pair(source, start + offset, target, to + offset)
        offset += 16
    return to + end - start


@kernel
def _pack(spans: Spans, out: Array) -> None:
    used = 0
    for i in range(len(spans.starts)):
        used = copy_span(spans.data, spans.starts[i], spans.ends[i], out, used)
