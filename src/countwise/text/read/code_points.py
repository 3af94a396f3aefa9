"""Blocks of documents as arrays of code points, which is the form that folding reads.

Python's strings are widened, and Arrow's UTF-8 is decoded.
"""

from typing import NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch, frozen
from countwise.kernels.intrinsics import bytes_above, load_word, trailing_zeros
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.python_strings import Texts
from countwise.kernels.strings import PADDING, Spans

LAST_ASCII = 0x7F
_LAST_CONTINUATION = 0xBF
_LAST_CODE = 0x10FFFF

# The length of a UTF-8 character by its first byte.
WIDTH = np.repeat([1, 2, 3, 4], [0xC0, 0x20, 0x10, 0x10])
# By length: the bits of the first byte that hold data, and the least code that needs that length.
_LEAD_BITS = np.array([0, 0x7F, 0x1F, 0x0F, 0x0F])
_LEAST_CODE = np.array([0, 0, 0x80, 0x800, 0x10000])


class CodePoints(NamedTuple):
    """Document i is `codes[offsets[i] : offsets[i + 1]]`. PADDING more codes follow the last."""

    codes: Array
    offsets: Array


def code_points(documents: Texts | Spans, scratch: Scratch) -> CodePoints:
    if isinstance(documents, Texts):
        codes = scratch("codes", int(documents.offsets[-1]) + PADDING, np.uint32)
        documents.widen(codes)
        return CodePoints(frozen(codes), documents.offsets)
    codes = scratch("codes", int(documents.ends[-1] - documents.starts[0]) + PADDING, np.uint32)
    offsets = scratch("code offsets", documents.size + 1)
    if not _decode_all(documents, codes, offsets):
        raise ValueError(
            "An Arrow text column holds invalid UTF-8. Cast it to binary, and pass `encoding` or "
            "`decode_error`."
        )
    return CodePoints(frozen(codes), offsets)


@step
def character_starts(data: Array, position: int) -> int:
    """A mask of the bytes that start a character, among 64."""
    ascii_bytes = ~bytes_above(data, position, LAST_ASCII)
    return ascii_bytes | bytes_above(data, position, _LAST_CONTINUATION)


@step
def decode(data: Array, position: int) -> tuple[int, int]:
    """The code point at a position, and its length in bytes. It reads four, and sheds the rest."""
    word = load_word(data, position)
    width = WIDTH[at(word & 0xFF)]
    code = (word & _LEAD_BITS[at(width)]) << 18 | (word >> 8 & 0x3F) << 12
    code |= (word >> 16 & 0x3F) << 6 | word >> 24 & 0x3F
    return code >> 24 - 6 * width, width


@step
def _decode_window(
    data: Array, start: int, size: int, codes: Array, used: int
) -> tuple[int, int, bool]:
    """Decode the characters that start within `size` bytes, of at most 60.

    Returns both new positions, and whether the characters are valid and follow without a gap.
    """
    leads = character_starts(data, start)
    valid, position, wanted = leads & 1 != 0, start, leads & (1 << size) - 1
    while wanted:
        offset = trailing_zeros(wanted)
        code, width = decode(data, start + offset)
        valid &= (_LEAST_CODE[at(width)] <= code) & (code <= _LAST_CODE)
        valid &= start + offset == position
        codes[at(used)] = code
        position, used, wanted = start + offset + width, used + 1, wanted & wanted - 1
    overhang = (1 << max(position - start - size, 0)) - 1  # the last character's bytes beyond
    return position, used, valid and leads >> size & overhang == 0


@kernel
def _decode_all(documents: Spans, codes: Array, offsets: Array) -> bool:
    """Returns whether all is valid UTF-8, which Arrow does not promise."""
    data = documents.data
    used = offsets[0] = 0
    for document in range(len(documents.starts)):
        position, end = documents.starts[document], documents.ends[document]
        while position < end:
            if bytes_above(data, position, LAST_ASCII) == 0:
                for i in range(64):
                    codes[at(used + i)] = data[at(position + i)]
                size = min(64, end - position)
                position, used = position + size, used + size
                continue
            size = min(60, end - position)
            position, used, valid = _decode_window(data, position, size, codes, used)
            if not valid or position > end:
                return False
        offsets[document + 1] = used
    return True
