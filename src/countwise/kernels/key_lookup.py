"""The kernels of the key table: open addressing with linear probing.

A slot is 32 bits. The low bits of a key's hash say where its search starts, so the slot keeps just
the high bits, and has the key's id plus one in the low ones. With 256 slots, the key with the hash
0xABCDEF12 and the id 4 is 0xABCDEF05, in slot 0x12 or soon after. A free slot is 0.

Small slots stay in the cache, but a look-up then reads three places: the slot, the key's offset and
its bytes. So keys go in batches through one small loop for each place. The loops have no branches,
and each one prefetches for the next.
"""

from typing import NamedTuple

from countwise.core.arrays import Array
from countwise.kernels.intrinsics import common_prefix, folded_product, prefetch, trailing_zeros
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.strings import PADDING, Spans, copy_span, word_pair

ABSENT = -1
BATCH = 256  # so many that a prefetch has arrived when the next loop needs it

_MASK_BITS = 64
_COMPARED = 32  # the bytes that `common_prefix` sees


class Storage(NamedTuple):
    slots: Array  # a power of two of them, at most half in use
    data: Array  # the keys end to end, in id order
    offsets: Array
    header: Array  # the number of keys, and the three secret words of the hash


@step
def _hash(header: Array, data: Array, start: int, end: int) -> int:
    """32 bits. They never leave the process, so this is quicker than `hashing`."""
    first, second = word_pair(data, start, end)
    state = folded_product(first ^ header[1], second ^ header[2]) + end - start
    while start + 16 < end:
        start += 16
        first, second = word_pair(data, start, end)
        state = folded_product(first ^ header[1], second ^ header[2] ^ state)
    return state * header[3] >> 32 & 0xFFFFFFFF


@step
def _hash_batch(table: Storage, keys: Spans, first: int, size: int, hashes: Array) -> None:
    for i in range(size):
        key = at(first + i)
        hashes[i] = hashed = _hash(table.header, keys.data, keys.starts[key], keys.ends[key])
        prefetch(table.slots, hashed & len(table.slots) - 1)


@step
def _guess(table: Storage, first: int, size: int, hashes: Array, ids: Array) -> None:
    """The id in each key's first slot if the hash agrees, or else the one in the next, or 0."""
    mask = len(table.slots) - 1
    for i in range(size):
        hashed = hashes[i]
        hashed += table.slots[at(hashed & mask)] ^ hashed > mask
        guess = max((table.slots[at(hashed & mask)] & mask) - 1, 0)
        ids[at(first + i)] = guess
        prefetch(table.offsets, guess)
    for i in range(size):
        prefetch(table.data, table.offsets[at(ids[at(first + i)])])


@step
def _wrong_guesses(table: Storage, keys: Spans, first: int, size: int, ids: Array) -> int:
    """A mask of the keys whose guess is wrong, or that are too long to tell at once."""
    wrong = 0
    for i in range(size):
        key = at(first + i)
        start, stored = keys.starts[key], table.offsets[at(ids[key])]
        length, stored_length = keys.ends[key] - start, table.offsets[at(ids[key] + 1)] - stored
        same = common_prefix(keys.data, start, table.data, stored)
        wrong |= ((length != stored_length) | (same < length)) << i
    return wrong


@step
def _is_key(table: Storage, key_id: int, data: Array, start: int, end: int) -> bool:
    stored = table.offsets[at(key_id)]
    if table.offsets[at(key_id + 1)] - stored != end - start:
        return False
    while True:
        same = common_prefix(data, start, table.data, stored)
        if same >= end - start or same < _COMPARED:
            return same >= end - start
        start, stored = start + same, stored + same


@step
def _probe(table: Storage, hashed: int, data: Array, start: int, end: int) -> int:
    """The slot that holds the key, or else the free one where it belongs."""
    mask = len(table.slots) - 1
    place = hashed & mask
    while True:
        slot = table.slots[at(place)]
        if not slot or (
            slot ^ hashed <= mask and _is_key(table, (slot & mask) - 1, data, start, end)
        ):
            return place
        place = place + 1 & mask


@step
def _append(table: Storage, data: Array, start: int, end: int) -> bool:
    """Store one more key's bytes, if there is room for the key."""
    size = table.header[0]
    used = table.offsets[at(size)]
    if size >= min(len(table.slots) >> 1, len(table.offsets) - 1):
        return False
    if used + end - start + PADDING > len(table.data):
        return False
    table.offsets[at(size + 1)] = copy_span(data, start, end, table.data, used)
    table.header[0] = size + 1
    return True


@step
def _search(table: Storage, insert: bool, hashed: int, data: Array, start: int, end: int) -> int:
    """A key's id, or ABSENT if it is not inserted or does not fit."""
    mask, place = len(table.slots) - 1, at(_probe(table, hashed, data, start, end))
    if insert and not table.slots[place] and _append(table, data, start, end):
        table.slots[place] = hashed & ~mask | table.header[0]
    return (table.slots[place] & mask) - 1


@kernel
def look_up(table: Storage, insert: bool, keys: Spans, hashes: Array, ids: Array, done: int) -> int:
    """Fill `ids[done:]` until a new key does not fit. Returns how far it got."""
    while done < len(ids):
        first, last, has_keys = done, min(done + BATCH, len(ids)), table.header[0] > 0
        _hash_batch(table, keys, first, last - first, hashes)
        _guess(table, first, last - first, hashes, ids)
        while done < last:
            size = min(_MASK_BITS, last - done)
            wrong = _wrong_guesses(table, keys, done, size, ids) if has_keys else ~(-2 << size - 1)
            while wrong:
                i, wrong = done + trailing_zeros(wrong), wrong & wrong - 1
                start, end = keys.starts[at(i)], keys.ends[at(i)]
                ids[at(i)] = _search(table, insert, hashes[at(i - first)], keys.data, start, end)
                if insert and ids[at(i)] == ABSENT:
                    return i
            done += size
    return done


@step
def id_of(table: Storage, data: Array, start: int, end: int) -> int:
    place = _probe(table, _hash(table.header, data, start, end), data, start, end)
    return (table.slots[at(place)] & len(table.slots) - 1) - 1


@kernel
def look_up_one(slots: Array, data: Array, offsets: Array, header: Array, padded: Array) -> int:
    """It takes plain arrays, which Numba recognizes much sooner than named tuples."""
    return id_of(Storage(slots, data, offsets, header), padded, 0, len(padded) - PADDING)


@kernel
def fill_slots(table: Storage, keys: Spans, hashes: Array) -> None:
    """Place the table's own keys in id order. That gives the frequent ones first choice."""
    mask, done = len(table.slots) - 1, 0
    while done < len(keys.starts):
        size = min(BATCH, len(keys.starts) - done)
        _hash_batch(table, keys, done, size, hashes)
        for i in range(size):
            place = hashes[i] & mask
            while table.slots[at(place)]:
                place = place + 1 & mask
            table.slots[at(place)] = hashes[i] & ~mask | done + i + 1
        done += size
