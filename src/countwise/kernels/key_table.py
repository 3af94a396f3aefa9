"""A compiled hash table that numbers byte strings 0, 1, 2, ... as it first meets them.

In Python it would be `[ids.setdefault(key, len(ids)) for key in keys]`.

It uses open addressing with linear probing. A slot holds the first 16 bytes of its key, so most
look-ups touch one cache line; longer keys are compared in full against the stored copy. Keys are
hashed a batch ahead of their look-up, so that their slots can be prefetched.
"""

import secrets
import threading
from typing import Any, NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch, offsets_of, with_room
from countwise.core.modelfile import State, require, stored
from countwise.kernels.hashing import hash_span, hash_spans
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.strings import PADDING, Spans, copy_span, word_pair

ABSENT = -1

_SLOT = np.dtype([("first", "i8"), ("second", "i8"), ("tag", "i4"), ("id", "i4")], align=True)
_EMPTY = 0  # the tag of a free slot; that of a used one is its key's length plus one
_INLINE = 16
_MAX_TAG = _MAX_KEYS = 2**31 - 1
_LOOK_AHEAD = 24

# Ids do not depend on the seed. It is random so that nobody can prepare keys that collide.
_SEED = secrets.randbits(63)


class _Storage(NamedTuple):
    slots: Array  # a power of two of them, at most half in use; none right after `of_sorted`
    data: Array  # the keys end to end, in id order
    offsets: Array  # its length bounds the number of keys


class KeyTable:
    """Distinct byte strings and their ids. Many threads may `find` while none adds.

    An `add` that is interrupted leaves a sound table, with some of the new keys in it.
    """

    def __init__(self, expected: int = 0) -> None:
        capacity = 1 << max(expected, 64).bit_length()
        self._n_keys = np.zeros(1, np.int64)  # kept by the kernel: Ctrl-C can lose what it returns
        self._n_sorted, self._filling = 0, threading.Lock()
        self._stored = _Storage(
            np.zeros(2 * capacity, _SLOT),
            np.zeros(8 * capacity, np.uint8),
            np.zeros(capacity + 1, np.int64),
        )

    @classmethod
    def of(cls, keys: Spans) -> "KeyTable":
        table = cls(keys.size)
        table.add(keys)
        return table

    @classmethod
    def of_sorted(cls, data: Array, offsets: Array) -> "KeyTable":
        """Take over distinct, ascending keys, with their padding. The first look-up makes slots."""
        table = cls()
        table._stored = _Storage(np.zeros(0, _SLOT), data, offsets)
        table._n_keys[0] = table._n_sorted = len(offsets) - 1
        return table

    @classmethod
    def decode(cls, state: State) -> "KeyTable":
        """The table of keys that `encode_keys` stored, after checking them."""
        data, lengths = stored(state, "data", "u1", None), stored(state, "lengths", "i8", None)
        require(((lengths >= 0) & (lengths <= len(data))).all(), "a key's length is impossible")
        require(lengths.sum() == len(data), "the keys do not fill their buffer")
        table = cls.of(Spans.packed(data, offsets_of(lengths)))
        require(len(table) == len(lengths), "a key occurs twice")
        return table

    def __len__(self) -> int:
        return self._n_keys.item()

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyTable.decode, (encode_keys(self.keys),)  # slots hold for one process only

    @property
    def keys(self) -> Spans:
        """The keys in id order."""
        return Spans.packed(self._stored.data, self._stored.offsets[: len(self) + 1])

    @property
    def is_sorted(self) -> bool:
        """Whether the keys are known to ascend with their ids."""
        return self._n_sorted == len(self)

    def add(self, keys: Spans, scratch: Scratch | None = None) -> Array:
        """The id of each key. New keys get the next free ids."""
        hashes, ids = _prepare(keys, scratch)
        done = 0
        while True:
            done = _look_up(self._storage, self._n_keys, True, keys, hashes, ids, done)
            if done == keys.size:
                return ids
            self._make_room(int(keys.ends[done] - keys.starts[done]))

    def find(self, keys: Spans, scratch: Scratch | None = None) -> Array:
        """The id of each key, or ABSENT."""
        hashes, ids = _prepare(keys, scratch)
        _look_up(self._storage, self._n_keys, False, keys, hashes, ids, 0)
        return ids

    def find_one(self, key: bytes) -> int:
        """`find` for a single key, without the cost of setting up a batch."""
        return _find_one(*self._storage, np.frombuffer(key + bytes(PADDING), np.uint8), _SEED)

    @property
    def _storage(self) -> _Storage:
        """The storage, with slots for all keys."""
        if not len(self._stored.slots):
            with self._filling:
                if not len(self._stored.slots):
                    self._refill(1 << max(len(self), 64).bit_length())
        return self._stored

    def _make_room(self, length: int) -> None:
        """Grow whatever stands in the way of one more key of this length."""
        slots, data, offsets = self._storage
        data = with_room(data, offsets[len(self)] + length + PADDING)
        self._stored = _Storage(slots, data, offsets)
        if checked_size(len(self) + 1) == len(offsets):
            self._refill(len(slots) // 2 * (4 if len(self) < 2**18 else 2))

    def _refill(self, capacity: int) -> None:
        """Put the keys into new slots, with room for `capacity` keys in all."""
        slots = np.empty(2 * capacity, _SLOT)
        # Not np.zeros: a page that is read before it is written faults twice, and stalls all cores.
        slots.view(np.uint8).fill(_EMPTY)
        offsets = np.zeros(min(capacity, _MAX_KEYS) + 1, np.int64)
        offsets[: len(self) + 1] = self._stored.offsets[: len(self) + 1]
        _fill_slots(slots, self.keys, _prepare(self.keys, None)[0])
        self._stored = _Storage(slots, self._stored.data, offsets)


def checked_size(size: int) -> int:
    if size > _MAX_KEYS:
        raise OverflowError(f"A table holds at most {_MAX_KEYS:,} distinct keys.")
    return size


def encode_keys(keys: Spans) -> State:
    return {"data": keys.pack()[0], "lengths": keys.ends - keys.starts}


def _prepare(keys: Spans, scratch: Scratch | None) -> tuple[Array, Array]:
    """The keys' hashes, and room for their ids."""
    if scratch is None:
        hashes, ids = np.empty(keys.size, np.int64), np.empty(keys.size, np.int32)
    else:
        hashes, ids = scratch("hashes", keys.size), scratch("ids", keys.size, np.int32)
    hash_spans(keys, _SEED, hashes)
    return hashes, ids


@step
def _tag(length: int) -> int:
    return min(length + 1, _MAX_TAG)


@step
def _same_tail(storage: _Storage, key_id: int, data: Array, start: int, end: int) -> bool:
    """Whether a stored key equals `data[start:end]` beyond the bytes in its slot."""
    stored, stored_end = storage.offsets[at(key_id)], storage.offsets[at(key_id + 1)]
    if stored_end - stored != end - start:
        return False
    while start + _INLINE < end:
        start, stored = start + _INLINE, stored + _INLINE
        first, second = word_pair(data, start, end)
        stored_first, stored_second = word_pair(storage.data, stored, stored_end)
        if first != stored_first or second != stored_second:
            return False
    return True


@step
def _probe(storage: _Storage, hashed: int, data: Array, start: int, end: int) -> int:
    """The slot that holds the key, or else the free one where it belongs."""
    (first, second), tag = word_pair(data, start, end), _tag(end - start)
    mask = len(storage.slots) - 1
    while True:
        slot = storage.slots[at(hashed & mask)]
        if (slot.first ^ first) | (slot.second ^ second) | (slot.tag ^ tag) == 0:
            if end - start <= _INLINE or _same_tail(storage, slot.id, data, start, end):
                break
        elif slot.tag == _EMPTY:
            break
        hashed += 1
    return hashed & mask


@step
def _occupy(slot: Any, key_id: int, data: Array, start: int, end: int) -> None:
    slot.first, slot.second = word_pair(data, start, end)
    slot.tag = _tag(end - start)
    slot.id = key_id


@step
def _find_easy(slots: Array, keys: Spans, hashes: Array, ids: Array, position: int) -> int:
    """Fill `ids` while the keys are short and in their first slot, as most are.

    This loop is small enough to keep all its values in registers.
    """
    while position < len(ids) - _LOOK_AHEAD:
        i, mask = at(position), len(slots) - 1
        prefetch(slots, hashes[at(position + _LOOK_AHEAD)] & mask)
        start, end, slot = keys.starts[i], keys.ends[i], slots[at(hashes[i] & mask)]
        if end - start > _INLINE:
            break
        first, second = word_pair(keys.data, start, end)
        if (slot.first ^ first) | (slot.second ^ second) | (slot.tag ^ _tag(end - start)):
            break
        ids[i] = slot.id
        position += 1
    return position


@kernel
def _look_up(
    storage: _Storage,
    n_keys: Array,
    insert: bool,
    keys: Spans,
    hashes: Array,
    ids: Array,
    done: int,
) -> int:
    """Fill `ids[done:]` until a new key does not fit. Returns how far it got."""
    size = n_keys[0]
    while done < len(ids):
        done = _find_easy(storage.slots, keys, hashes, ids, done)
        i = at(done)
        start, end = keys.starts[i], keys.ends[i]
        slot = storage.slots[at(_probe(storage, hashes[i], keys.data, start, end))]
        if slot.tag != _EMPTY:
            ids[i] = slot.id
        elif not insert:
            ids[i] = ABSENT
        else:
            used = storage.offsets[at(size)]
            full = size + 1 == len(storage.offsets)
            if full or used + end - start + PADDING > len(storage.data):
                return done
            storage.offsets[at(size + 1)] = copy_span(keys.data, start, end, storage.data, used)
            _occupy(slot, size, keys.data, start, end)
            ids[i] = size
            size = n_keys[0] = size + 1
        done += 1
    return done


@kernel
def _find_one(slots: Array, data: Array, offsets: Array, padded_key: Array, seed: int) -> int:
    """It takes plain arrays, which Numba recognizes much sooner than named tuples."""
    end = len(padded_key) - PADDING
    hashed = hash_span(padded_key, 0, end, seed)
    slot = slots[_probe(_Storage(slots, data, offsets), hashed, padded_key, 0, end)]
    return ABSENT if slot.tag == _EMPTY else slot.id


@kernel
def _fill_slots(slots: Array, keys: Spans, hashes: Array) -> None:
    """Place distinct keys in id order. In a growing table that gives frequent keys first choice."""
    mask = len(slots) - 1
    for i in range(len(hashes)):
        if i + _LOOK_AHEAD < len(hashes):
            prefetch(slots, hashes[at(i + _LOOK_AHEAD)] & mask)
        place = hashes[i] & mask
        while slots[place].tag != _EMPTY:
            place = (place + 1) & mask
        _occupy(slots[place], i, keys.data, keys.starts[i], keys.ends[i])
