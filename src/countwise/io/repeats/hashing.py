"""Hashes of rows that do not depend on how a file spells or stores them.

Saved models hold these hashes: changing one makes the models forget the files that they counted.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.columns.codes import encode
from countwise.columns.frames import holds_lists, is_text
from countwise.core.arrays import Array
from countwise.io.read.data_files import Role
from countwise.io.read.header import folded
from countwise.io.read.times import readings_of
from countwise.kernels.hashing import hash_span, mixed
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.strings import Spans, word_pair

_MOST_OTHER_COLUMNS = 48
_MISSING, _ODD = 0x5851F42D4C957F2D, 0x2545F4914F6CDD1D
_MINUS, _POINT, _ZERO = b"-.0"
# The first eight bytes of a text, as one word: the bits that only letters have, and two words.
_LETTERS, _UPPER_CASE = 0x4040404040404040, ~0x2020202020202020
_TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"TRUE", b"FALSE"))

Columns = Sequence[tuple[pa.Array, Role]]


class RowHashes(NamedTuple):
    """For each row, a hash of its features, and one that adds its label, or 0 if it has none."""

    rows: Array
    labelled: Array

    @classmethod
    def of(cls, features: Columns, outcomes: Columns) -> "RowHashes":
        """`outcomes` are the label and the weight, as far as there are any."""
        rows = _hashed(features)
        if not outcomes:
            return cls(rows, np.zeros_like(rows))
        labelled, (labels, _) = rows ^ _hashed(outcomes), outcomes[0]
        if labels.null_count:
            labelled[labels.is_null().to_numpy(zero_copy_only=False)] = 0
        return cls(rows, labelled)

    def take(self, which: slice) -> "RowHashes":
        return RowHashes(self.rows[which], self.labelled[which])


def _hashed(columns: Columns) -> Array:
    total = np.zeros(len(columns[0][0]), np.int64)
    for column, role in columns:
        is_null = column.null_count and column.is_null().to_numpy(zero_copy_only=False)
        if is_text(column.type):
            data, starts, ends = Spans.from_arrow(column)
            ends = np.where(is_null, starts, ends) if column.null_count else ends
            _add_texts(Spans.of(data, starts, ends), total)
        else:
            words = _words(column, role)
            total *= _ODD
            total += np.where(is_null, _MISSING, words) if column.null_count else words
    return mixed(total, 0).view(np.uint64)


def _words(column: pa.Array, role: Role) -> Array:
    """A word for each cell that is not null: for a category, the word of its text."""
    if role == "time":
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
        return column.view(pa.int64()).to_numpy()
    if role.endswith(("number", "weight")):  # Parquet may hold them in 32 bits
        narrow = column.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
        return (narrow + np.float32(0)).view(np.int32)
    if pa.types.is_integer(column.type):
        return column.fill_null(0).cast(pa.int64(), safe=False).to_numpy()
    with suppress(ValueError, TypeError, pa.ArrowException):  # counting will say what is wrong
        if holds_lists(column):
            joined = pc.binary_join(column.cast(pa.list_(pa.string())), "|")
            return _words_of_texts(Spans.from_arrow(joined.fill_null("")))
        codes, keys = encode(column)
        return _words_of_texts(keys)[codes]
    return np.zeros(len(column), np.int64)


def _words_of_texts(texts: Spans) -> Array:
    words = np.zeros(texts.size, np.int64)
    _add_texts(texts, words)
    return words


@kernel
def _add_texts(texts: Spans, total: Array) -> None:
    """Add each text's word: its hash, but for other spellings of a number or a boolean."""
    for i in range(len(total)):
        start, end = texts.starts[i], texts.ends[i]
        first, _ = word_pair(texts.data, start, end)
        is_number, word = False, 0
        if not first & _LETTERS:
            is_number, word = _number_word(texts.data, start, end)
        if start == end:
            word = _MISSING
        elif first & _UPPER_CASE == _TRUE or first & _UPPER_CASE == _FALSE:
            word = first & _UPPER_CASE
        elif not is_number:
            word = hash_span(texts.data, start, end, 0)
        total[i] = total[i] * _ODD + word


@step
def _number_word(data: Array, start: int, end: int) -> tuple[bool, int]:
    """Whether the text is like `7` or `-7.50`, and not like `007`; and a word for its value."""
    sign = -1 if data[at(start)] == _MINUS else 1
    first = place = start + (sign < 0)
    digits = 0
    while place < end and _ZERO <= data[at(place)] <= _ZERO + 9:
        digits = 10 * digits + data[at(place)] - _ZERO
        place += 1
    is_plain = place == first + 1 or (first < place <= first + 20 and data[at(first)] != _ZERO)
    word, point = sign * digits, place
    if place + 1 < end and data[at(place)] == _POINT:
        place += 1
        while place < end and _ZERO <= data[at(place)] <= _ZERO + 9:
            digits = 10 * digits + data[at(place)] - _ZERO
            if data[at(place)] != _ZERO:
                word = sign * digits + (place - point) * _MISSING
            place += 1
    return is_plain and place == end, word


def hash_cells(cells: Mapping[str, object]) -> dict[int, tuple[int, ...]]:
    """For each column of one row, by a hash of its name, the hashes of what its cell may mean."""
    named = [(name, cell) for name, cell in cells.items() if name]
    if len(named) > _MOST_OTHER_COLUMNS:  # ids tend to come first, and partitions come last
        named = named[: _MOST_OTHER_COLUMNS // 2] + named[-_MOST_OTHER_COLUMNS // 2 :]
    return {
        _short_hash(folded(name)): tuple(map(_short_hash, meanings))
        for name, cell in named
        if (meanings := _meanings(cell))
    }


def _meanings(cell: object) -> list[str]:
    """Spellings that survive a change of format. 01/02/2024 has two, and an empty cell none."""
    text = "" if cell is None or isinstance(cell, list | dict) else " ".join(str(cell).split())
    with suppress(ValueError):
        number = float(text.replace(",", "."))
        if not abs(number) >= 2**53:
            return [f"{number:.6g}" if abs(number) < 1e6 else repr(number)] * (number == number)
    moments = readings_of(text) if text[:1].isdigit() and len(text) < 40 else []
    return list(map(_in_utc, moments)) or [text.casefold()] * bool(text)


def _in_utc(moment: datetime) -> str:
    with suppress(OverflowError):
        moment = moment.astimezone(timezone.utc) if moment.tzinfo else moment
    return f"{moment:%Y%m%d%H%M%S}"


def _short_hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=4).digest(), "little")
