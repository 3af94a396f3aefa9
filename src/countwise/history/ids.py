"""Event ids as pairs of 64-bit words, so that an id of any length takes 16 bytes.

An integer is itself and 0. Any other id is a 127-bit hash of its key, which is spelled as that of a
category is: 7, 7.0 and "7" are one id.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from countwise.columns.codes import encode
from countwise.columns.frames import as_arrow
from countwise.columns.key_sets import about_column
from countwise.core.arrays import Array
from countwise.definitions.keys import MISSING, Strip, key_of, stripped_key
from countwise.kernels.hashing import hash_span
from countwise.kernels.jit import at, kernel, kernel_with_gil, step
from countwise.kernels.strings import PADDING, Spans

_SEEDS = 0x3C6EF372FE94F82B, 0x510E527FADE682D1  # model files depend on them
_LIMIT = 2**63


def read_ids(column: Any, name: str, strip: Strip) -> Array:
    """The pair of each row."""
    array = as_arrow(column)
    if array is not None and pa.types.is_integer(array.type) and not array.null_count:
        numbers = array.to_numpy()
        if numbers.min(initial=0).item() > -_LIMIT and numbers.max(initial=0).item() < _LIMIT:
            pairs = np.zeros((len(numbers), 2), np.int64)
            pairs[:, 0] = numbers
            return pairs
    with about_column(name):
        codes, keys = encode(column, strip)
    is_missing = (keys.ends == keys.starts) | (keys.data[keys.starts] == MISSING[0])
    if is_missing.any() and (rows := is_missing[codes]).any():
        raise ValueError(
            f"The id {name!r} in row {rows.argmax()} is missing, so that event could not be told "
            "from others. Give every event an id."
        )
    return _pairs_of(keys).take(codes, axis=0)


def id_of(value: Any, strip: Strip) -> tuple[int, int] | None:
    """The pair of one id, or None if it is missing."""
    if type(value) is int and -_LIMIT < value < _LIMIT:
        return value, 0
    key = stripped_key(key_of(value), strip) if strip else key_of(value)
    return (
        None
        if key in (MISSING, b"")
        else _pair_of_one(np.frombuffer(key + bytes(PADDING), np.uint8))
    )


def _pairs_of(keys: Spans) -> Array:
    pairs = np.empty((keys.size, 2), np.int64)
    _write_pairs(*keys, pairs)
    return pairs


@step
def _integer(data: Array, start: int, end: int) -> tuple[bool, int]:
    """Whether a key is an int64 as Python prints it, and which."""
    first = start + (end > start and data[start] == ord("-"))
    is_integer = 0 < end - first <= 19 and (data[first] != ord("0") or end - start == 1)
    number = 0
    while is_integer and first < end:
        digit = data[at(first)] - ord("0")
        is_integer, number, first = 0 <= digit <= 9, 10 * number + digit, first + 1
    # 19 digits that do not fit wrap around to a negative number.
    return is_integer and number >= 0, -number if data[start] == ord("-") else number


@step
def _pair(data: Array, start: int, end: int) -> tuple[int, int]:
    is_integer, number = _integer(data, start, end)
    if is_integer:
        return number, 0
    return hash_span(data, start, end, _SEEDS[0]), hash_span(data, start, end, _SEEDS[1]) | 1


@kernel_with_gil
def _pair_of_one(padded: Array) -> tuple[int, int]:
    return _pair(padded, 0, len(padded) - PADDING)


@kernel
def _write_pairs(data: Array, starts: Array, ends: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i, 0], out[i, 1] = _pair(data, starts[i], ends[i])
