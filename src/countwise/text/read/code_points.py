"""Arrow's UTF-8 as arrays of code points, which is how Python holds text and folding reads it."""

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.kernels.intrinsics import bytes_above, load_word, trailing_zeros
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.python_strings import ASCII, Texts
from countwise.kernels.strings import PADDING, Spans

LAST_ASCII = 0x7F
_LAST_CONTINUATION = 0xBF
_LAST_CODE = 0x10FFFF

# The length of a UTF-8 character by its first byte.
WIDTH = np.repeat([1, 2, 3, 4], [0xC0, 0x20, 0x10, 0x10])
# By length: the bits of the first byte that hold data, and the least code that needs that length.
_LEAD_BITS = np.array([0, 0x7F, 0x1F, 0x0F, 0x0F])
_LEAST_CODE = np.array([0, 0, 0x80, 0x800, 0x10000])


def decoded(documents: Spans, scratch: Scratch) -> Texts:
    """Documents that are all ASCII stay where they are. The rest hold until the next call."""
    codes = scratch("codes", int(documents.ends[-1] - documents.starts[0]) + PADDING, np.uint32)
    addresses, widths = np.empty((2, documents.size), np.int64)
    texts = Texts((documents, codes), addresses, widths, np.zeros(documents.size + 1, np.int64))
    if not _decode_all(documents, codes, *texts[1:]):
        raise ValueError(
            "An Arrow text column holds invalid UTF-8. Cast it to binary, and pass `encoding` or "
            "`decode_error`."
        )
    return texts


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


@step
def _is_ascii(data: Array, position: int, end: int) -> bool:
    while position < end:
        beyond = bytes_above(data, position, LAST_ASCII)
        if beyond:
            return position + trailing_zeros(beyond) >= end
        position += 64
    return True


@step
def _decode_one(data: Array, position: int, end: int, codes: Array, used: int) -> int:
    """Returns where its codes end, or -1 if it is not valid UTF-8, which Arrow does not promise."""
    while position < end:
        if bytes_above(data, position, LAST_ASCII) == 0:
            for i in range(64):
                codes[at(used + i)] = data[at(position + i)]
            size = min(64, end - position)
            position, used = position + size, used + size
            continue
        position, used, valid = _decode_window(data, position, min(60, end - position), codes, used)
        if not valid or position > end:
            return -1
    return used


@kernel
def _decode_all(
    documents: Spans, codes: Array, addresses: Array, widths: Array, offsets: Array
) -> bool:
    used = 0
    for i in range(len(addresses)):
        start, end = documents.starts[i], documents.ends[i]
        if _is_ascii(documents.data, start, end):
            addresses[i], widths[i] = np.int64(documents.data.ctypes.data) + start, ASCII
            offsets[i + 1] = offsets[i] + end - start
            continue
        addresses[i], widths[i] = np.int64(codes.ctypes.data) + 4 * used, 4
        first, used = used, _decode_one(documents.data, start, end, codes, used)
        if used < 0:
            return False
        offsets[i + 1] = offsets[i] + used - first
    return True
