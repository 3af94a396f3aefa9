"""Blocks of documents as arrays of code points, which is the form that folding reads.

Python widens its strings to UTF-32 about as fast as it copies them, while encoding them as UTF-8
is slow outside ASCII and holds the GIL. Arrow's UTF-8 is decoded by a kernel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch, frozen
from countwise.core.intrinsics import bytes_above, load_word
from countwise.core.jit import at, kernel, step
from countwise.core.strings import PADDING, Spans

LAST_ASCII = 0x7F


class Texts(NamedTuple):
    """Python strings, and where each would start if they were joined."""

    strings: Sequence[str]
    offsets: Array


class CodePoints(NamedTuple):
    """Document i is `codes[offsets[i] : offsets[i + 1]]`. PADDING more codes follow the last."""

    codes: Array
    offsets: Array


def code_points(documents: Texts | Spans, scratch: Scratch) -> CodePoints:
    if isinstance(documents, Texts):
        wide = "".join([*documents.strings, " " * PADDING]).encode("utf-32", "surrogatepass")
        return CodePoints(np.frombuffer(wide, np.uint32)[1:], documents.offsets)  # skip the BOM
    codes = scratch("codes", int(documents.ends[-1] - documents.starts[0]) + PADDING, np.uint32)
    offsets = scratch("code offsets", documents.size + 1)
    _decode_all(documents, codes, offsets)
    return CodePoints(frozen(codes), offsets)


@step
def decode(data: Array, position: int) -> tuple[int, int]:
    """The code point at a position of valid UTF-8, and the position after it."""
    word = load_word(data, position)
    lead, second, third = word & 0xFF, word >> 8 & 0x3F, word >> 16 & 0x3F
    if lead < 0x80:
        return lead, position + 1
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, position + 2
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | second << 6 | third, position + 3
    return (lead & 0x07) << 18 | second << 12 | third << 6 | word >> 24 & 0x3F, position + 4


@kernel
def _decode_all(documents: Spans, codes: Array, offsets: Array) -> None:
    data = documents.data
    used = offsets[0] = 0
    for document in range(len(documents.starts)):
        position, end = documents.starts[document], documents.ends[document]
        while position < end:
            stop = min(position + 64, end)
            if bytes_above(data, position, LAST_ASCII) == 0:
                for i in range(64):
                    codes[at(used + i)] = data[at(position + i)]
                position, used = stop, used + stop - position
            while position < stop:
                codes[at(used)], position = decode(data, position)
                used += 1
        offsets[document + 1] = used
