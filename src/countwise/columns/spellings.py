"""Finding the counted value for one that lost its spelling. See `definitions/spellings.py`."""

import re
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.columns.codes import Encoded, either, encode, members_of, without_padding
from countwise.columns.frames import as_arrow, holds_numbers, kind_of, values_at
from countwise.core.arrays import Array
from countwise.core.messages import listing
from countwise.definitions.keys import MISSING, Strip, key_of, stripped_key, value_of
from countwise.definitions.spellings import (
    FROM_NUMBERS,
    MISSING_WORDS,
    NARROW,
    NUMBER,
    PRECISE,
    SPELLED_OUT,
    TIME,
    WIDENED,
    counted_key,
    drops_padding,
    is_float32,
    keeps_spelling,
    unpadded,
)
from countwise.kernels.key_table import ABSENT, KeyTable
from countwise.kernels.strings import Spans

_ODD_NUMBER = r"^\+|^-?(0[0-9]|\.|0\.0000)|[eE]|\.([0-9]*0)?$"  # not as Python would print it
_is_plain = re.compile(rb"[1-9][0-9]*|[^-+.0-9#<Nn\xff].*").fullmatch  # it has no shape
_NOT_PLAIN_INTEGER = r"^-?0[0-9]|[.+eE]"
_PLAIN_FRACTION = r"^-?[0-9]+\.[0-9]+(e-[0-9]+)?$"
_LONGEST_NUMBER, _LONGEST_NARROW, _LONGEST_WORD = 40, 8, max(map(len, MISSING_WORDS))
_MOST_DIGITS = 17
_GLANCE = 8  # keys, of which at most a few are missing or infinite
_STARTS_NUMBER, _STARTS_WORD = np.zeros((2, 256), bool)
_STARTS_NUMBER[list(b"0123456789+-.")] = True
_STARTS_WORD[[ord(word[0]) for word in MISSING_WORDS if word]] = True


class CountedValues(ABC):
    """What a table has counted of one column. `noted` are the shapes noted while counting."""

    def __init__(self, name: str, noted: Collection[str] = ()) -> None:
        self._name, self.noted = name, noted

    @abstractmethod
    def shapes(self) -> Collection[str]: ...

    @abstractmethod
    def has(self, keys: Spans) -> Array:
        """Whether each key has any counts."""

    def key_for(self, value: Any, own: bytes) -> bytes:
        def has(keys: Sequence[bytes]) -> Array:
            return self.has(Spans.from_bytes(keys))

        if isinstance(value, str | bytes) and self._drops_padding():
            own = unpadded(own)
        return counted_key(self._name, value, own, self.shapes(), has)

    def keys_for(self, values: Iterable[Any], strip: Strip) -> KeyTable:
        """The keys of values that are to be erased. A typing slip must not pass for that."""
        own = ((v, stripped_key(key_of(v), strip) if strip else key_of(v)) for v in values)
        keys = Spans.from_bytes([self.key_for(value, key) for value, key in own])
        if absent := list(map(value_of, keys.take(np.flatnonzero(~self.has(keys))).to_bytes())):
            warnings.warn(f"{self._name!r} has no {listing(absent, 5)} to erase.", stacklevel=2)
        return KeyTable.of(keys)

    def respelled(self, column: Any, encoded: Encoded) -> Encoded:
        """`encoded`, with the key of `key_for` in each row."""
        if FROM_NUMBERS in self.noted and kind_of(column) != "typed" and self._drops_padding():
            encoded = without_padding(encoded)
        if isinstance(column, np.ndarray) and column.dtype.kind == "S":
            encoded = self._with_zero_bytes(column, encoded)
        codes, keys = encoded
        doubtful = self._doubtful(column, keys)
        if len(doubtful):
            doubtful = doubtful[~self.has(keys.take(doubtful))]
        if not len(doubtful):
            return encoded
        rows = np.flatnonzero(np.isin(codes, doubtful, kind="table"))
        if kind_of(column) == "objects":  # None and NaN share a key, so every row is looked at
            examples, example_of = rows, np.arange(len(rows))
        else:
            cases = 2 * codes[rows].astype(np.int64)  # with `strip`, so do a null and a blank text
            if (array := as_arrow(column)) is not None:
                cases += array.take(rows).is_null().to_numpy()
            _, first, example_of = np.unique(cases, return_index=True, return_inverse=True)
            examples = rows[first]
        own, key_for = keys.take(codes[examples]).to_bytes(), lru_cache(typed=True)(self.key_for)
        found = list(map(key_for, values_at(column, examples), own))
        if found == own:
            return encoded
        table, codes = KeyTable.of(keys), codes.copy()
        codes[rows] = table.add(Spans.from_bytes(found))[example_of]
        return Encoded(codes, table.keys)

    def _with_zero_bytes(self, column: Array, encoded: Encoded) -> Encoded:
        """Tables from before version 3 may hold NumPy's `bytes` with the zeros that pad them."""
        padded = encode([cell.ljust(column.itemsize, b"\0") for cell in column.tolist()])
        is_unseen = ~self.has(encoded.keys)[encoded.codes]
        return either(is_unseen & self.has(padded.keys)[padded.codes], encoded, padded)

    def _drops_padding(self) -> bool:
        return FROM_NUMBERS in self.noted and drops_padding({FROM_NUMBERS, *self.shapes()})

    def _doubtful(self, column: Any, keys: Spans) -> Array:
        """The keys that are worth a closer look. Most columns have none."""
        kind, first = kind_of(column), keys.data[keys.starts]
        doubtful = (first == MISSING[0]) | _look_like_dates(keys) | (kind == "periods")
        if kind != "text" and (numbers := _STARTS_NUMBER[first]).any():
            shapes = set(self.shapes()) - MISSING_WORDS - {FROM_NUMBERS}
            if shapes - {NARROW, WIDENED, PRECISE} or (shapes and kind != "typed"):
                doubtful |= numbers
            elif shapes - {WIDENED}:
                long = np.flatnonzero(numbers & (keys.ends - keys.starts > _LONGEST_NARROW))
                long = long[~self.has(keys.take(long))]
                doubtful[long] |= _are_float32(keys.take(long).to_arrow())
        return np.flatnonzero(doubtful)


class ValuesOfColumn(CountedValues):
    """A column whose counted values are just the keys of a table."""

    def __init__(self, name: str, keys: KeyTable, noted: Collection[str] = ()) -> None:
        super().__init__(name, noted)
        self._keys, self._shapes = keys, GrowingShapes()

    def shapes(self) -> Collection[str]:
        return self._shapes.of(self._keys)

    def has(self, keys: Spans) -> Array:
        return self._keys.find(keys) != ABSENT

    def key_for(self, value: Any, own: bytes) -> bytes:
        if keeps_spelling(value, own) or self._keys.find_one(own) != ABSENT:
            return own
        return super().key_for(value, own)


class ValuesOfCross(CountedValues):
    """A column that is counted in crosses only. Its values are picked out of a cross's keys."""

    def __init__(self, name: str, cross: KeyTable, place: int, noted: Collection[str] = ()) -> None:
        super().__init__(name, noted)
        self._cross, self._place, self._shapes = cross, place, GrowingShapes()
        self._values, self._n_seen, self._looking = KeyTable(), 0, threading.Lock()

    def shapes(self) -> Collection[str]:
        return self._shapes.of(self._up_to_date())

    def has(self, keys: Spans) -> Array:
        return self._up_to_date().find(keys) != ABSENT

    def _up_to_date(self) -> KeyTable:
        with self._looking:
            if self._n_seen < len(self._cross):
                new = self._cross.keys.take(slice(self._n_seen, None))
                self._values.add(members_of(new, self._place))
                self._n_seen = len(self._cross)
        return self._values


def values_in(
    keys: Mapping[tuple[str, ...], KeyTable], noted: Mapping[str, Collection[str]] = {}
) -> dict[str, CountedValues]:
    """The counted values of each column, from the keys of some columns and crosses."""
    holders = {name: key_set for key_set in keys for name in key_set}
    return {
        name: ValuesOfColumn(name, keys[name,], noted.get(name, ()))
        if (name,) in keys
        else ValuesOfCross(name, keys[key_set], key_set.index(name), noted.get(name, ()))
        for name, key_set in holders.items()
    }


class GrowingShapes:
    """The shapes of keys that are only ever added to. Each key is looked at once, when asked."""

    def __init__(self) -> None:
        self._shapes: frozenset[str] = frozenset()
        self._n_seen, self._looking = 0, threading.Lock()

    def of(self, table: KeyTable) -> frozenset[str]:
        if self._n_seen < len(table):
            with self._looking:
                self._shapes |= shapes_of(table.keys.take(slice(self._n_seen, None)))
                self._n_seen = len(table)
        return self._shapes


def counts_numbers(column: Any, keys: Spans) -> bool:
    """Whether a column with these keys came as numbers, which have lost any zeros in front."""
    return holds_numbers(column) and bool(_STARTS_NUMBER[keys.data[keys.starts[:_GLANCE]]].any())


def shapes_of(keys: Spans) -> set[str]:
    """
    >>> sorted(shapes_of(Spans.from_bytes([b"00501", b"7", b"-1.50", b"N/A", b"shop"])))
    ['0.00', '00000', 'N/A', 'narrow']
    """
    if keys.size == 1 and _is_plain(keys.data[keys.starts[0] : keys.ends[0]].tobytes()):
        return set()  # a live table meets its new keys one by one
    first, lengths = keys.data[keys.starts], keys.ends - keys.starts
    finders = (
        (_word_shapes, (lengths == 0) | _STARTS_WORD[first] & (lengths <= _LONGEST_WORD)),
        (_number_shapes, _STARTS_NUMBER[first] & (lengths <= _LONGEST_NUMBER)),
        (_time_shapes, _look_like_dates(keys)),
    )
    shapes: set[str] = set()
    for find, are_candidates in finders:
        if are_candidates.any():
            shapes |= find(keys.take(np.flatnonzero(are_candidates)).to_arrow())
    return shapes


def _word_shapes(keys: pa.Array) -> set[str]:
    words = pa.array([word.encode() for word in MISSING_WORDS], pa.large_binary())
    return _texts(words.filter(pc.is_in(words, keys)))


def _number_shapes(keys: pa.Array) -> set[str]:
    if not len(keys := _matching(keys, _NOT_PLAIN_INTEGER)):
        return set()
    numbers = _matching(_matching(keys, f"^{NUMBER}$"), r"^[+-]?\.?[0-9]")
    masks = _texts(_masked(_matching(numbers, _ODD_NUMBER)).unique())
    fractions = _matching(numbers, _PLAIN_FRACTION)
    return {mask.lstrip("-") for mask in masks} | _fraction_shapes(fractions)


def _time_shapes(keys: pa.Array) -> set[str]:
    """The clock is masked, and the zone kept."""
    parts = pc.extract_regex(_matching(keys, f"^{TIME}$"), "^(?P<c>.{16}[0-9:.]*)(?P<z>.*)$")
    nothing = pa.scalar(b"", pa.large_binary())
    masks = pc.binary_join_element_wise(_masked(parts.field(0)), parts.field(1), nothing)
    return _texts(masks.unique())


def _are_float32(keys: pa.Array) -> Array:
    fractions = pc.if_else(pc.match_substring_regex(keys, _PLAIN_FRACTION), keys, None)
    return is_float32(fractions.cast(pa.large_string()).cast(pa.float64()).to_numpy(False))


def _fraction_shapes(fractions: pa.Array) -> set[str]:
    wide = fractions.cast(pa.large_string()).cast(pa.float64())
    narrow = wide.cast(pa.float32())
    printed = pc.equal(narrow.cast(pa.string()).cast(pa.float64()), wide)
    held = pc.equal(narrow.cast(pa.float64()), wide)
    is_long = pc.greater(pc.binary_length(fractions), pc.binary_length(wide.cast(pa.string())))
    kinds = {
        SPELLED_OUT: pc.and_(is_long, pc.greater(pc.binary_length(fractions), _MOST_DIGITS)),
        NARROW: printed,
        WIDENED: pc.and_not(held, printed),
        PRECISE: pc.invert(pc.or_(held, printed)),
    }
    return {shape for shape, among in kinds.items() if among.true_count}


def _look_like_dates(keys: Spans) -> Array:
    return (keys.data[keys.starts + 4] == ord("-")) & (keys.data[keys.starts + 7] == ord("-"))


def _matching(texts: pa.Array, pattern: str) -> pa.Array:
    return texts.filter(pc.match_substring_regex(texts, pattern))


def _masked(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, "[1-9]", "0")


def _texts(binary: pa.Array) -> set[str]:
    return {text.decode() for text in binary.to_pylist()}
