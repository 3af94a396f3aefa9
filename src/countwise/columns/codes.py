"""Dictionary encoding: a column as its distinct keys and one code for each row.

Everything downstream works once per distinct key, so the cost per row is one hash look-up.
The oracle is `[key_of(value) for value in column]`.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.columns.frames import as_arrow, as_objects, is_text
from countwise.columns.numbers import encode_numbers
from countwise.core.arrays import Array, Scratch
from countwise.definitions.keys import (
    MISSING,
    NORMALIZE,
    RESPELLED,
    RESPELLINGS,
    SEPARATOR,
    Strip,
    key_of,
    normalized,
    stripped_key,
)
from countwise.definitions.spellings import PADDED, unpadded
from countwise.kernels.hashing import hashes_of
from countwise.kernels.intrinsics import bytes_above, bytes_other_than, trailing_zeros
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.key_table import ABSENT, KeyTable
from countwise.kernels.python_strings import Texts
from countwise.kernels.sparse_rows import renumber
from countwise.kernels.strings import Spans
from countwise.kernels.word_table import distinct_words

_BLOCK = 2**15  # rows hashed at a time, so that their hashes stay in cache
_OBJECTS_AT_ONCE = 2**13
_MOST_DOUBLINGS = 5
_NARROW_RANGE = 32
_WORTH_ARROW = 200  # keys. It compiles a pattern anew for each call.
_ZERO, _POINT, _MINUS, _SPACE, _T, _F = b"0.- TF"
_STARTS_OF_SPACES = 0xC285, 0xC2A0, 0xE19A, 0xE280, 0xE281, 0xE380
_is_respelled = re.compile(RESPELLED.encode()).fullmatch


class Encoded(NamedTuple):
    """Row i has the key `codes[i]`. Keys are distinct, and some may belong to no row."""

    codes: Array
    keys: Spans


def encode(column: Any, strip: Strip = False) -> Encoded:
    """Encode any column. With `strip`, each key is cleaned as by `stripped_key`."""
    array = as_arrow(column)
    encoded = _encode_objects(column) if array is None else _encode_arrow(array)
    return _stripped(encoded, strip) if strip else encoded


def encode_with(known: KeyTable, grows: bool, column: Any, strip: Strip) -> Encoded:
    """`encode`, if possible with the keys of a table that has been given only what it returned.

    A text that is in the table is its own key, so only the other rows are encoded. A table that
    `grows` takes their keys in.
    """
    texts = as_arrow(column)
    if texts is None or not (is_text(texts.type) and len(texts) and len(known)):
        return encode(column, strip)
    look_up = known.add if grows else known.find

    def codes_of(chunk: pa.Array) -> Array:
        codes = known.find(spans := Spans.from_arrow(chunk))
        if chunk.null_count:
            codes[chunk.is_null().to_numpy(zero_copy_only=False)] = ABSENT
        if len(others := np.flatnonzero(codes == ABSENT)):
            if not chunk.null_count and _are_keys(rest := spans.take(others), strip):
                codes[others] = look_up(rest)
            else:
                places, keys = encode(chunk.take(others), strip)
                codes[others] = look_up(keys)[places]
        return codes

    codes = np.concatenate(list(map(codes_of, texts.chunks)))
    return encode(column, strip) if codes.min() == ABSENT else Encoded(codes, known.keys)


def _are_keys(texts: Spans, strip: Strip) -> bool:
    """Whether it is plain at a glance that each text is its own key."""
    looks = [_may_be_respelled, _may_be_trimmed] + [_may_be_normalized] * (strip == NORMALIZE)
    return not any(len(_suspects(texts, look)) for look in looks)


def cross(columns: Sequence[Encoded]) -> Encoded:
    """Encode the combinations of values. Rows are matched by their codes, never as text."""
    combinations = KeyTable()
    codes = combinations.add(Spans.from_rows(np.stack([c.codes for c in columns], axis=1)))
    members = combinations.keys.pack()[0].view(np.int32).reshape(-1, len(columns))
    parts = [c.keys.take(members[:, i]).to_arrow() for i, c in enumerate(columns)]
    keys = pc.binary_join_element_wise(*parts, pa.scalar(SEPARATOR, pa.large_binary()))
    return Encoded(codes, Spans.from_arrow(keys))


def members_of(keys: Spans, place: int) -> Spans:
    """One member of each key of a cross."""
    return Spans.from_arrow(pc.list_element(pc.split_pattern(keys.to_arrow(), SEPARATOR), place))


def without_padding(encoded: Encoded) -> Encoded:
    """Give "00501" the key of 501, as `unpadded` does for one key."""
    is_padded = pc.match_substring_regex(encoded.keys.to_arrow(), f"^(?:{PADDED})$")
    return _changed(encoded, np.flatnonzero(is_padded), unpadded)


def needs_normalizing(encoded: Encoded) -> bool:
    """Whether normalizing would do more than trim some key."""
    trimmed = _stripped(encoded, True)
    return _stripped(trimmed, NORMALIZE) is not trimmed


def either(use_second: Array, first: Encoded, second: Encoded) -> Encoded:
    """Row by row, the key of one of two encodings."""
    table = KeyTable.of(first.keys)
    codes = np.where(use_second, table.add(second.keys)[second.codes], first.codes)
    return Encoded(codes, table.keys)


def ids_of(column: Any) -> Array:
    """An integer id for each value of a column. Values with the same key get the same id."""
    codes, keys = encode(column)
    return hashes_of(keys, 0)[codes]


def _encode_objects(column: Any) -> Encoded:
    if getattr(column, "dtype", object) != np.dtype(object) and hasattr(column, "factorize"):
        places, distinct = column.factorize(use_na_sentinel=False)  # pandas' periods or intervals
        codes, keys = _encode_objects(list(distinct))
        return Encoded(codes[places], keys)
    values = as_objects(column)
    try:
        return _encode_texts(pa.chunked_array([*_as_texts(values)], pa.large_string()))
    except (pa.ArrowException, TypeError, UnicodeError):  # not all strings
        return _distinct(Spans.from_bytes([key_of(value) for value in values]))


def _as_texts(values: Any) -> Iterator[pa.Array]:
    """Arrow's strings, a few at a time. Plain ASCII is copied without the GIL."""
    for start in range(0, len(values), _OBJECTS_AT_ONCE):
        some = values[start : start + _OBJECTS_AT_ONCE]
        # As a list, since Arrow would keep the zero bytes with which NumPy pads `bytes`.
        is_listed = isinstance(some, np.ndarray) and some.dtype.kind in "OSU"
        some = some.tolist() if is_listed else list(some)
        texts = Texts.if_strings(some)
        if texts is None or (data := texts.joined_ascii()) is None:
            yield pa.array(some, pa.large_string(), from_pandas=True)
        else:
            buffers = pa.py_buffer(texts.offsets), pa.py_buffer(data)
            yield pa.LargeStringArray.from_buffers(texts.size, *buffers)


def _encode_arrow(array: pa.ChunkedArray) -> Encoded:
    if is_text(array.type):
        return _encode_texts(array)
    if pa.types.is_nested(array.type):
        raise TypeError(f"A category must be a single value; got a column of {array.type}.")
    if pa.types.is_integer(array.type) and (dense := _encode_range(array)) is not None:
        return dense
    if _is_number(array.type):
        return Encoded(*encode_numbers(array))
    if pa.types.is_dictionary(array.type):
        indexed = array.unify_dictionaries().combine_chunks()
    else:
        try:
            indexed = array.combine_chunks().dictionary_encode()
        except pa.ArrowNotImplementedError:  # such as UUIDs
            return _encode_objects(array.to_pylist())
    values = pa.concat_arrays([indexed.dictionary, pa.nulls(1, indexed.type.value_type)])
    positions = indexed.indices.cast(pa.int32())
    if positions.null_count:
        positions = positions.fill_null(len(values) - 1)
    if 2 * len(values) > len(positions):  # a part of a column keeps the categories of the whole
        codes, used = distinct_words(positions.to_numpy().astype(np.int64))
        values = values.take(used)
    else:
        codes = positions.to_numpy().copy()
    distinct = _encode_values(values)
    renumber(codes, distinct.codes)
    return Encoded(codes, distinct.keys)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64())


def _encode_range(integers: pa.ChunkedArray) -> Encoded | None:
    """Integers that lie close together, as labels do, need no look-up."""
    if integers.null_count or not len(integers):
        return None
    values = integers.to_numpy()
    lowest, highest = int(values.min()), int(values.max())
    if highest - lowest >= _NARROW_RANGE:
        return None
    keys = Spans.from_bytes([key_of(value) for value in range(lowest, highest + 1)])
    codes = np.empty(len(integers), np.int32)
    return Encoded(np.subtract(values, lowest, out=codes, casting="unsafe"), keys)


def _encode_values(values: pa.Array) -> Encoded:
    """Encode the entries of an Arrow dictionary."""
    if _is_number(values.type):
        return Encoded(*encode_numbers(pa.chunked_array([values])))
    if pa.types.is_floating(values.type):
        return _encode_objects(values.to_numpy(zero_copy_only=False))
    if values.type == pa.string_view():
        values = values.cast(pa.large_string())
    if is_text(values.type):
        return _encode_texts(pa.chunked_array([values]))
    return _encode_objects(values.to_pylist())


def _encode_texts(texts: pa.ChunkedArray) -> Encoded:
    table, scratch = KeyTable(), Scratch()
    codes = np.empty(len(texts), np.int32)
    start = 0
    for chunk in texts.chunks:
        for offset in range(0, len(chunk), _BLOCK):
            block = chunk.slice(offset, _BLOCK)
            codes[start : start + len(block)] = table.add(Spans.from_arrow(block), scratch)
            if not start:
                table.reserve(_expected_keys(codes[: len(block)], len(texts)))
            start += len(block)
    if texts.null_count:
        codes[texts.is_null().to_numpy()] = table.add(Spans.from_bytes([MISSING]))[0]
    return _respelled(Encoded(codes, table.keys))


def _expected_keys(first_codes: Array, n_rows: int) -> int:
    """A guess by Heaps' law: each doubling of the rows multiplies the keys as the last one did."""
    if len(first_codes) < min(n_rows, _BLOCK // 2) or len(first_codes) == n_rows:
        return 0
    n_keys, in_half = first_codes.max() + 1, first_codes[: len(first_codes) // 2].max() + 1
    doublings = min(math.log2(n_rows / len(first_codes)), _MOST_DOUBLINGS)
    return min(int(n_keys * (n_keys / in_half) ** doublings), n_rows)


def _respelled(encoded: Encoded) -> Encoded:
    """Give "7.0" the key of "7", and so on. Most columns have no such key."""
    keys = encoded.keys
    if not _any_respelled(keys, _suspects(keys, _may_be_respelled)):
        return encoded
    texts = keys.to_arrow()
    for pattern, spelling in RESPELLINGS:
        texts = pc.replace_substring_regex(texts, f"^(?:{pattern})$", spelling)
    return _renamed(encoded, Spans.from_arrow(texts))


def _any_respelled(keys: Spans, suspects: Array) -> bool:
    if len(suspects) < _WORTH_ARROW:
        spans = zip(keys.starts[suspects].tolist(), keys.ends[suspects].tolist(), strict=True)
        data = keys.data.data
        return any(_is_respelled(data[start:end]) for start, end in spans)
    texts = keys.take(suspects).to_arrow()
    return bool(pc.match_substring_regex(texts, f"^(?:{RESPELLED})$").true_count)


def _stripped(encoded: Encoded, strip: Strip) -> Encoded:
    keys = encoded.keys
    suspects = may_be_trimmed(keys)
    if strip == NORMALIZE and len(special := _suspects(keys, _may_be_normalized)):
        text = keys.take(special).pack()[0].tobytes().decode(errors="replace")
        if normalized(text) != text:  # or else no part of it would change either
            suspects = np.union1d(suspects, special)
    return _changed(encoded, suspects, lambda key: stripped_key(key, strip))


def may_be_trimmed(keys: Spans) -> Array:
    """The places of the keys that are empty, or may have white space at an end."""
    return _suspects(keys, _may_be_trimmed)


def _suspects(keys: Spans, look: Callable[[Spans, Array], None]) -> Array:
    is_suspect = np.empty(keys.size, bool)
    look(keys, is_suspect)
    return is_suspect.nonzero()[0]


@kernel
def _may_be_respelled(keys: Spans, is_suspect: Array) -> None:
    """Those like 7.00, -0, True and FALSE."""
    for i in range(len(is_suspect)):
        start, end = keys.starts[i], keys.ends[i]
        first, last = keys.data[at(start)], end - 1
        while last > start and keys.data[at(last)] == _ZERO:
            last -= 1
        has_zeros = last < end - 1 and keys.data[at(last)] in (_POINT, _MINUS)
        is_suspect[i] = has_zeros or (4 <= end - start <= 5 and first in (_T, _F))


@kernel
def _may_be_trimmed(keys: Spans, is_suspect: Array) -> None:
    for i in range(len(is_suspect)):
        start, last = keys.starts[i], keys.ends[i] - 1
        while last > start and keys.data[at(last)] & 0xC0 == 0x80:  # to its character's first byte
            last -= 1
        has_space = _may_be_space(keys.data, start) | _may_be_space(keys.data, max(last, start))
        is_suspect[i] = last < start or has_space


@step
def _may_be_space(data: Array, start: int) -> bool:
    """Outside ASCII, white space starts with one of a few pairs of bytes."""
    pair = data[at(start)] << 8 | data[at(start + 1)]
    return data[at(start)] <= _SPACE or (pair >= 0xC285 and pair in _STARTS_OF_SPACES)


@kernel
def _may_be_normalized(keys: Spans, is_suspect: Array) -> None:
    """Normalizing changes only U+00A0, which starts with 0xC2, and characters from U+0300 up."""
    for i in range(len(is_suspect)):
        start, end, suspect = keys.starts[i], keys.ends[i], False
        while start < end:
            special = bytes_above(keys.data, start, 0xCB)
            special |= ~bytes_other_than(keys.data, start, 0xC2)
            suspect |= trailing_zeros(special) < min(end - start, 64)
            start += 64
        is_suspect[i] = suspect


def _changed(encoded: Encoded, suspects: Array, change: Callable[[bytes], bytes]) -> Encoded:
    """Apply `change` to the keys at `suspects`, and join the keys that become equal."""
    if not len(suspects):
        return encoded
    before = encoded.keys.take(suspects).to_bytes()
    after = list(map(change, before))
    if after == before:
        return encoded
    keys = np.array(encoded.keys.to_bytes(), object)
    keys[suspects] = np.array(after, object)
    return _renamed(encoded, Spans.from_bytes(keys.tolist()))


def _renamed(encoded: Encoded, keys: Spans) -> Encoded:
    distinct = _distinct(keys)
    return Encoded(distinct.codes[encoded.codes], distinct.keys)


def _distinct(keys: Spans) -> Encoded:
    table = KeyTable()
    return Encoded(table.add(keys), table.keys)
