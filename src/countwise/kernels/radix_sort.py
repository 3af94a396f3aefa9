"""A stable sort of 64-bit integers by their low bits. The upper bits ride along.

in digits of base 10: 21 13 11     by the last: 21 11 13     then by the first: 11 13 21
"""

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.kernels.intrinsics import bit_length
from countwise.kernels.jit import at, step

DIGIT_BITS = 11


def sorting_room(size: int, scratch: Scratch) -> tuple[Array, Array, Array]:
    """The `items`, `spare` and `edges` for sorting up to `size` items."""
    edges = scratch("edges", 2**DIGIT_BITS, np.int32)
    return scratch("items", size), scratch("spare items", size), edges


@step
def _deal(items: Array, size: int, shift: int, bits: int, edges: Array, out: Array) -> None:
    """One stable pass of a radix sort."""
    mask = (1 << bits) - 1
    for digit in range(mask + 1):
        edges[digit] = 0
    for i in range(size):
        edges[at(items[i] >> shift & mask)] += 1
    edge = 0
    for digit in range(mask + 1):
        edges[digit], edge = edge, edge + edges[digit]
    for i in range(size):
        item = items[i]
        digit = at(item >> shift & mask)
        place = edges[digit]
        edges[digit], out[at(place)] = place + 1, item


@step
def radix_sort(
    items: Array, spare: Array, size: int, key_bits: int, edges: Array
) -> tuple[Array, Array]:
    """Sort by digits of even width, the lowest first. The buffers may come back swapped."""
    passes = -(-key_bits // min(DIGIT_BITS, bit_length(size) + 1))
    shift = 0
    while passes:
        bits = (key_bits - shift) // passes
        _deal(items, size, shift, bits, edges, spare)
        items, spare, shift, passes = spare, items, shift + bits, passes - 1
    return items, spare
