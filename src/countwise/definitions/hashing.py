"""The hashes behind sketches and HashingVectorizer, on Python's integers."""

# The first hexadecimal digits of pi's fraction, and of the golden ratio's made odd.
LEFT, RIGHT, SPREAD = 0x243F6A8885A308D3, 0x13198A2E03707344, 0x9E3779B97F4A7C15

_LOW_32, _LOW_64 = 2**32 - 1, 2**64 - 1


def mix(left: int, right: int) -> int:
    return _folded_product(_folded_product(left ^ LEFT, right ^ RIGHT), SPREAD)


def hash_key(key: bytes) -> int:
    state = len(key) * SPREAD
    for start in range(0, max(len(key), 1), 16):
        first, second = (int.from_bytes(key[at : at + 8], "little") for at in (start, start + 8))
        state = mix(first, second + state & _LOW_64)
    return state


def sketch_positions(key: bytes, depth: int, bits: int) -> list[int]:
    """The cell of a key in each row of a sketch: `row * 2**bits + column`."""
    hashed = hash_key(key)
    return [(row << bits) + mix(hashed, row) % 2**bits for row in range(depth)]


def murmur3(data: bytes) -> int:
    """Austin Appleby's 32-bit MurmurHash3 with seed 0, as a signed number.

    >>> murmur3(b"foo")
    -156908512
    """
    state, whole = 0, len(data) // 4 * 4
    for start in range(0, whole, 4):
        state = _rotate(state ^ _scramble(data[start : start + 4]), 13) * 5 + 0xE6546B64
    state = (state ^ _scramble(data[whole:]) ^ len(data)) & _LOW_32
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * factor & _LOW_32
    return state - (state >> 31 << 32)


def _folded_product(left: int, right: int) -> int:
    product = left * right
    return (product ^ product >> 64) & _LOW_64


def _rotate(word: int, bits: int) -> int:
    word &= _LOW_32
    return (word << bits | word >> 32 - bits) & _LOW_32


def _scramble(block: bytes) -> int:
    return _rotate(int.from_bytes(block, "little") * 0xCC9E2D51, 15) * 0x1B873593 & _LOW_32
