"""A hash index that numbers pairs of 64-bit words 0, 1, 2, ... as it first meets them.

In Python it would be `[numbers.setdefault(pair, len(numbers)) for pair in pairs]`. It holds event
ids, so it is small: 16 bytes for a pair, and 5 to 8 for its share of the slots. A slot has the
pair's number plus one in its low bits and some bits of the hash above them. A free slot is 0.
"""

import secrets

import numpy as np

from countwise.core.arrays import Array
from countwise.history.growth import extended
from countwise.kernels.hashing import mix
from countwise.kernels.intrinsics import bit_length, prefetch
from countwise.kernels.jit import at, kernel, kernel_with_gil, step
from countwise.kernels.key_table import checked_size

_SEED = secrets.randbits(63)  # so that nobody can prepare pairs that collide
_LOOK_AHEAD = 16
_SIZE, _SECRET, _LIMIT = range(3)  # the header: the pairs that it has, and those it has room for
# Before the slots are full, larger ones are filled a few pairs at a time (incremental rehashing).
_USUAL_LOAD, _HIGHEST_LOAD, _ADDED_PER_TURN, _MOVED_PER_TURN = 0.75, 0.8, 8, 256


class HashIndex:
    """Many threads may `find` while none adds. An interrupted `add` leaves a sound index."""

    def __init__(self, expected: int = 0) -> None:
        room = max(expected, 64)
        slots, header = np.empty(room * 3 // 2, np.uint32), np.array([0, _SEED, room])
        slots.fill(0)  # see KeyTable for why this is not np.zeros
        self.arrays = slots, np.zeros((room, 2), np.int64), header  # as kernels take it
        self._next: tuple[Array, Array] | None = None  # the larger slots, and their header

    def __len__(self) -> int:
        return self.arrays[2].item(_SIZE)

    @property
    def pairs(self) -> Array:
        return self.arrays[1][: len(self)]

    @classmethod
    def of(cls, pairs: Array) -> tuple["HashIndex", Array]:
        """The index of these pairs, and the number of each."""
        index = cls(len(pairs))
        return index, index.add(pairs)

    @classmethod
    def of_distinct(cls, pairs: Array) -> "HashIndex":
        """One that only lists these pairs. It finds none, and is not to be added to."""
        index = cls()
        index.arrays = index.arrays[0], pairs, np.array([len(pairs), _SEED, len(pairs)])
        return index

    def add(self, pairs: Array) -> Array:
        """The number of each pair. New pairs get the next free numbers."""
        numbers, done = np.empty(len(pairs), np.int32), 0
        while (done := _look_up(*self.arrays, True, pairs, numbers, done)) < len(pairs):
            self.grow(len(pairs) - done)
        return numbers

    def find(self, pairs: Array) -> Array:
        """The number of each pair, or -1."""
        numbers = np.empty(len(pairs), np.int32)
        _look_up(*self.arrays, False, pairs, numbers, 0)
        return numbers

    def clear(self) -> None:
        self.arrays[0].fill(0)
        self.arrays[2][_SIZE], self._next = 0, None

    def find_one(self, first: int, second: int) -> int:
        return _find_one(*self.arrays, first, second)

    def grow(self, n_waiting: int = 1) -> None:
        """Make room for at least one more pair. If few are waiting, that takes little time."""
        (slots, pairs, header), size = self.arrays, len(self)
        wanted = checked_size(size + min(max(n_waiting, _ADDED_PER_TURN), max(size, 1)))
        if wanted > _USUAL_LOAD * len(slots):
            slots = self._rehash(wanted)
        if slots is not self.arrays[0] or wanted > len(pairs):
            self.arrays = slots, pairs, _ = slots, extended(pairs, wanted), header
        header[_LIMIT] = max(wanted, min(len(pairs), int(_USUAL_LOAD * len(slots))))

    def _rehash(self, wanted: int) -> Array:
        """Move some pairs to the larger slots. Returns those once they have all, else the old."""
        (slots, pairs, header), size = self.arrays, len(self)
        if self._next is None or wanted > _USUAL_LOAD * len(self._next[0]):
            n_slots = min(max(size * (4 if size < 2**18 else 2), 3 * wanted // 2), 2**32 - 1)
            self._next = np.zeros(n_slots, np.uint32), np.array([0, header[_SECRET], n_slots])
        larger, progress = self._next
        start, is_urgent = progress[_SIZE], wanted > _HIGHEST_LOAD * len(slots)
        moved = pairs[start : size if is_urgent else min(start + _MOVED_PER_TURN, size)]
        self._next = None  # an interruption must not leave it behind as the slots in use
        _look_up(larger, pairs, progress, True, moved, np.empty(len(moved), np.int32), 0)
        if progress[_SIZE] == size:
            return larger
        self._next = larger, progress
        return slots


@step
def _home(slots: Array, hashed: int) -> int:
    return (hashed & 0x7FFFFFFF) * len(slots) >> 31


@step
def number_of(
    slots: Array, pairs: Array, header: Array, insert: bool, first: int, second: int
) -> int:
    """A pair's number, or -1 if it is absent and is not inserted or does not fit."""
    hashed, mask = mix(first ^ header[_SECRET], second), (1 << bit_length(len(slots))) - 1
    place, tag = _home(slots, hashed), hashed >> 32 & 0xFFFFFFFF & ~mask
    while True:
        slot = slots[at(place)]
        if not slot:
            break
        number = (slot & mask) - 1
        if slot & ~mask == tag and pairs[at(number), 0] == first and pairs[at(number), 1] == second:
            return number
        place = place + 1 if place + 1 < len(slots) else 0
    size = header[_SIZE]
    if not insert or size == header[_LIMIT]:
        return -1
    pairs[at(size), 0], pairs[at(size), 1] = first, second
    header[_SIZE] = size + 1
    slots[at(place)] = tag | size + 1
    return size


@kernel
def _look_up(
    slots: Array, pairs: Array, header: Array, insert: bool, wanted: Array, out: Array, done: int
) -> int:
    """Fill `out[done:]` until a new pair does not fit. Returns how far it got."""
    for i in range(done, len(out)):
        ahead = at(min(i + _LOOK_AHEAD, len(out) - 1))
        prefetch(slots, _home(slots, mix(wanted[ahead, 0] ^ header[_SECRET], wanted[ahead, 1])))
        out[at(i)] = number_of(slots, pairs, header, insert, wanted[at(i), 0], wanted[at(i), 1])
        if insert and out[at(i)] < 0:
            return i
    return len(out)


@kernel_with_gil
def _find_one(slots: Array, pairs: Array, header: Array, first: int, second: int) -> int:
    return number_of(slots, pairs, header, False, first, second)
