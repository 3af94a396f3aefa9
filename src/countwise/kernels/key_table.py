"""A compiled hash table that numbers byte strings 0, 1, 2, ... as it first meets them.

In Python it would be `[ids.setdefault(key, len(ids)) for key in keys]`.
`key_lookup` has the kernels.
"""

import secrets
import threading
from typing import Any

import numpy as np

from countwise.core.arrays import Array, Scratch, offsets_of, with_room
from countwise.core.modelfile import State, require, stored
from countwise.kernels import key_lookup
from countwise.kernels.key_lookup import BATCH, Storage, fill_slots, look_up, look_up_one
from countwise.kernels.strings import PADDING, Spans

ABSENT = key_lookup.ABSENT

_MAX_KEYS = 2**31 - 1
_FEWEST_SLOTS = 1024
_NO_SLOTS = np.zeros(0, np.uint32)

# Ids do not depend on the hash. It is random so that nobody can prepare keys that collide.
_SECRETS = [secrets.randbits(63) | 1 for _ in range(3)]


class KeyTable:
    """Distinct byte strings and their ids. Many threads may `find` while none adds.

    An `add` that is interrupted leaves a sound table, with some of the new keys in it.
    """

    def __init__(self, expected: int = 0) -> None:
        slots = np.zeros(_slots_for(expected), np.uint32)
        room = max(expected, _FEWEST_SLOTS // 2)
        self._start(slots, np.zeros(8 * room, np.uint8), np.zeros(room + 1, np.int64), 0)

    def _start(self, slots: Array, data: Array, offsets: Array, size: int) -> None:
        # The kernel keeps the size in the header: Ctrl-C can lose what it returns.
        self._stored = Storage(slots, data, offsets, np.array([size, *_SECRETS], np.int64))
        self._n_sorted, self._filling = 0, threading.Lock()

    @classmethod
    def of(cls, keys: Spans) -> "KeyTable":
        table = cls(keys.size)
        table.add(keys)
        return table

    @classmethod
    def of_distinct(cls, data: Array, offsets: Array) -> "KeyTable":
        """Take over distinct keys, with their padding. The first look-up makes slots."""
        table: KeyTable = object.__new__(cls)
        table._start(_NO_SLOTS, data, offsets, len(offsets) - 1)
        return table

    @classmethod
    def of_sorted(cls, data: Array, offsets: Array) -> "KeyTable":
        """`of_distinct`, for keys that ascend."""
        table: KeyTable = cls.of_distinct(data, offsets)
        table._n_sorted = len(table)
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
        return self._stored.header.item(0)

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

    def is_all(self, keys: Spans) -> bool:
        """Whether these are the very `keys` of this table, whose ids need no look-up."""
        first_offset = self._stored.offsets[:1]
        return keys.size == len(self) and np.may_share_memory(keys.starts[:1], first_offset)

    def add(self, keys: Spans, scratch: Scratch | None = None) -> Array:
        """The id of each key. New keys get the next free ids."""
        (hashes, ids), done = _room_for(keys, scratch), 0
        while (done := look_up(self.storage, True, keys, hashes, ids, done)) < keys.size:
            self._make_room(int(keys.ends[done] - keys.starts[done]))
        return ids

    def find(self, keys: Spans, scratch: Scratch | None = None) -> Array:
        """The id of each key, or ABSENT."""
        hashes, ids = _room_for(keys, scratch)
        look_up(self.storage, False, keys, hashes, ids, 0)
        return ids

    def find_one(self, key: bytes) -> int:
        """`find` for a single key, without the cost of setting up a batch."""
        return look_up_one(*self.storage, np.frombuffer(key + bytes(PADDING), np.uint8))

    @property
    def storage(self) -> Storage:
        """The storage, with slots for all keys."""
        if not len(self._stored.slots):
            with self._filling:
                if not len(self._stored.slots):
                    self._refill(_slots_for(len(self)))
        return self._stored

    def reserve(self, n_keys: int) -> None:
        """Have room for so many keys like the present ones, to spare the steps of growing."""
        (slots, data, offsets, header), size = self.storage, len(self)
        data = with_room(data, int(offsets[size]) * n_keys // max(size, 1) + PADDING)
        self._stored = Storage(slots, data, with_room(offsets, n_keys + 1), header)
        if 2 * n_keys > len(slots):
            self._refill(_slots_for(n_keys))

    def _make_room(self, length: int) -> None:
        """Grow whatever stands in the way of one more key of this length."""
        (slots, data, offsets, header), size = self.storage, checked_size(len(self) + 1)
        data = with_room(data, offsets[size - 1] + length + PADDING)
        self._stored = Storage(slots, data, with_room(offsets, size + 1)[: _MAX_KEYS + 1], header)
        if 2 * size > len(slots):
            self._refill(len(slots) * (4 if len(slots) < 2**18 else 2))

    def _refill(self, n_slots: int) -> None:
        slots = np.empty(n_slots, np.uint32)
        # Not np.zeros: a page that is read before it is written faults twice, and stalls all cores.
        slots.fill(0)
        refilled = self._stored._replace(slots=slots)
        fill_slots(refilled, self.keys, np.empty(BATCH, np.int64))
        self._stored = refilled


def checked_size(size: int) -> int:
    if size > _MAX_KEYS:
        raise OverflowError(f"A table holds at most {_MAX_KEYS:,} distinct keys.")
    return size


def encode_keys(keys: Spans) -> State:
    return {"data": keys.pack()[0], "lengths": keys.ends - keys.starts}


def _slots_for(n_keys: int) -> int:
    return max(2 << n_keys.bit_length(), _FEWEST_SLOTS)


def _room_for(keys: Spans, scratch: Scratch | None) -> tuple[Array, Array]:
    """Room for the hashes of a batch, and for the keys' ids."""
    ids = np.empty(keys.size, np.int32) if scratch is None else scratch("ids", keys.size, np.int32)
    return np.empty(BATCH, np.int64), ids
