"""Numbering 64-bit words as they are first met: `[ids.setdefault(w, len(ids)) for w in words]`.

It is the key table for a column of numbers. A slot holds the word itself, so a look-up reads one
place and needs no second look.
"""

import secrets

import numpy as np

from countwise.core.arrays import Array, frozen
from countwise.kernels.hashing import mix
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel
from countwise.kernels.key_table import checked_size

_SLOT = np.dtype([("word", "i8"), ("number", "i4")])  # the id plus one, or 0 in a free slot
_FEWEST_SLOTS = 2**10
_LOOK_AHEAD = 24
_SEED = secrets.randbits(63)  # so that nobody can prepare words that collide


def distinct_words(words: Array) -> tuple[Array, Array]:
    """The id of each word, and the words by id.

    >>> distinct_words(np.array([7, 0, 7]))
    (array([0, 1, 0], dtype=int32), array([7, 0]))
    """
    words, ids = frozen(np.ascontiguousarray(words)), np.empty(len(words), np.int32)
    distinct = np.empty(len(words), np.int64)  # room that is never touched costs nothing
    done, size, n_slots = 0, 0, _FEWEST_SLOTS
    while done < len(words):
        slots = np.empty(n_slots, _SLOT)
        slots.view(np.uint8).fill(0)  # see KeyTable for why this is not np.zeros
        # Numbering the known words again, in their order, puts them into the new slots.
        _number(frozen(distinct[:size]), _SEED, slots, 0, distinct, np.empty(size, np.int32))
        more, size = _number(words[done:], _SEED, slots, size, distinct, ids[done:])
        done, n_slots = done + more, n_slots * (8 if n_slots < 2**19 else 2)
    return ids, distinct[: checked_size(size)]


@kernel
def _number(
    words: Array, seed: int, slots: Array, size: int, distinct: Array, ids: Array
) -> tuple[int, int]:
    """Go on until half the slots are in use. Returns how far it got, and the number of ids."""
    mask = len(slots) - 1
    for i in range(len(words)):
        if i + _LOOK_AHEAD < len(words):
            prefetch(slots, mix(words[at(i + _LOOK_AHEAD)], seed) & mask)
        word = words[i]
        place = mix(word, seed) & mask
        while slots[at(place)].number and slots[at(place)].word != word:
            place = place + 1 & mask
        slot = slots[at(place)]
        if not slot.number:
            if 2 * size == len(slots):
                return i, size
            distinct[at(size)] = slot.word = word
            slot.number = size = size + 1
        ids[i] = slot.number - 1
    return len(words), size
