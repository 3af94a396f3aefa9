"""Splitting delimited text into columns, and checking its quotes in the same pass.

CSV libraries read past a stray quote without complaint and swallow rows, and a check before them
costs as much as their parsing. This takes the records that are regular, in a quarter of that time,
and stops at the first that is not. `Dialect.records` is its oracle, and reads all the others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from countwise.core.arrays import Array, Scratch, offsets_of
from countwise.io.read.dialect import Dialect
from countwise.kernels.intrinsics import bytes_other_than, trailing_zeros
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.strings import PADDING, copy_span

_NEWLINE, _RETURN, _QUOTE, _SPACE = b'\n\r" '
_IRREGULAR = -1
_MOST_RECORDS = 1 << 20
_RUN = 256  # records that stay in the cache while each of their columns is copied


class _Marks(NamedTuple):
    delimiter: int
    quote: int  # or the delimiter again, if quotes are plain characters
    doubles_quotes: bool


class Records:
    """The regular records at the start of UTF-8 that ends with a line end.

    Such a record has `width` cells, and a cell that starts with a quote ends with one. Empty lines
    are passed over. They hold until `scratch` is used again.

    >>> records = Records(b'1,"a ""b"" c"\\n\\n2,\\n3,"d', Dialect(",", "double"), 2)
    >>> records.columns([1])[0].to_pylist(), records.numbers.tolist(), records.rest
    (['a "b" c', None], [0, 2], b'3,"d')
    """

    def __init__(
        self, data: bytes, dialect: Dialect, width: int, scratch: Scratch | None = None
    ) -> None:
        size = len(data)
        if dialect.quote == "backslash" and b"\\" in data:
            size = 0
        scratch = scratch or Scratch()
        self._data = scratch("data", len(data) + PADDING, np.uint8)
        self._data[:-PADDING], self._data[-PADDING:] = np.frombuffer(data, np.uint8), 0
        delimiter = ord(dialect.delimiter)
        quote = delimiter if dialect.quote == "none" else _QUOTE
        marks = _Marks(delimiter, quote, dialect.quote == "double")
        self._has_quotes = dialect.quote != "none" and b'"' in data
        most = min(size // width + 1, _MOST_RECORDS)
        bounds = scratch("bounds", most * (width + 1), np.int32).reshape(most, -1)
        numbers = scratch("numbers", most)
        n_records, n_lines, end = _split(self._data, size, marks, bounds, numbers)
        self._bounds, self.numbers = bounds[:n_records], numbers[:n_records]
        self.n_empty, self.rest = n_lines - n_records, data[end:]

    def columns(self, positions: Sequence[int], quoted_is_text: bool = False) -> list[pa.Array]:
        """An empty cell is null. So is `""`, unless `quoted_is_text`."""
        wanted, n_records = np.array(positions, np.int64), len(self.numbers)
        room = np.full(len(wanted), PADDING)
        _add_sizes(self._bounds, wanted, room)
        starts = offsets_of(room)
        packed = np.empty(starts[-1], np.uint8)
        offsets = np.zeros((len(wanted), n_records + 1), np.int32)
        is_filled = np.empty((len(wanted), n_records), bool)
        cells = _Cells(packed, starts, offsets, is_filled)
        _pack(self._data, self._has_quotes, self._bounds, wanted, quoted_is_text, cells)
        validity = np.packbits(is_filled, axis=1, bitorder="little")
        buffers = zip(validity, offsets, np.split(packed, starts[1:-1]), strict=True)
        return [
            pa.Array.from_buffers(pa.string(), n_records, list(map(pa.py_buffer, of_column)))
            for of_column in buffers
        ]


class _Cells(NamedTuple):
    """The buffers of Arrow's strings, for one column after another."""

    packed: Array
    starts: Array  # of each column in `packed`
    offsets: Array
    is_filled: Array


@step
def _places_of(data: Array, start: int, byte: int) -> int:
    """A mask of the 64 bytes from `start` on that are this one."""
    return ~bytes_other_than(data, start, np.uint8(byte))


@step
def _next_quote(data: Array, start: int, size: int) -> int:
    """Its place, or one from `size` on if there is none."""
    while start < size and not _places_of(data, start, _QUOTE):
        start += 64
    return start + trailing_zeros(_places_of(data, start, _QUOTE)) if start < size else size


@step
def _quoted_end(data: Array, start: int, quote: int, size: int, marks: _Marks) -> int:
    """Where the cell ends that a quote opens, if the quote is at its `start` and it is regular."""
    end = _next_quote(data, quote + 1, size) + 1
    while marks.doubles_quotes and end < size and data[at(end)] == _QUOTE:
        end = _next_quote(data, end + 1, size) + 1
    if quote > start or end >= size:
        return _IRREGULAR
    return end if data[at(end)] in (marks.delimiter, _NEWLINE, _RETURN) else _IRREGULAR


@step
def _are_spaces(data: Array, start: int, end: int) -> bool:
    while start < end and data[at(start)] == _SPACE:
        start += 1
    return start == end


@step
def _special_places(data: Array, start: int, size: int, marks: _Marks) -> int:
    ends = _places_of(data, start, _NEWLINE) | _places_of(data, start, _RETURN)
    special = ends | _places_of(data, start, marks.delimiter) | _places_of(data, start, marks.quote)
    return special if size - start >= 64 else special & (1 << size - start) - 1


@kernel
def _split(
    data: Array, size: int, marks: _Marks, bounds: Array, numbers: Array
) -> tuple[int, int, int]:
    """Cell c of record r lies between `bounds[r, c]` and `bounds[r, c + 1]`, without the two.

    Returns how many records there are, how many with the empty lines, and where they end.
    """
    width = bounds.shape[1] - 1
    record = line = done = 0  # the results so far
    column = start = 0  # of the current cell
    window = 0  # the next 64 bytes to search
    while window < size:
        special, base = _special_places(data, window, size, marks), window
        window += 64
        while special:
            place, special = base + trailing_zeros(special), special & special - 1
            byte = data[at(place)]
            if byte == marks.delimiter:
                column, start = column + 1, place + 1
                if column == width:
                    return record, line, done
                bounds[at(record), at(column)] = place
            elif byte != _QUOTE:
                if column == width - 1:
                    bounds[at(record), 0], bounds[at(record), width] = done - 1, place
                    numbers[at(record)] = line
                    record += 1
                elif place != done:
                    return record, line, done
                is_pair = byte == _RETURN and data[at(place + 1)] == _NEWLINE
                line, column, done = line + 1, 0, place + 1 + is_pair
                start = done
                if record == len(bounds):
                    return record, line, done
                if is_pair:
                    special, window = 0, done
            elif _are_spaces(data, start, place):  # any other quote is a plain character
                end = _quoted_end(data, start, place, size, marks)
                if end == _IRREGULAR:
                    return record, line, done
                special, window = 0, end
    return record, line, done


@kernel
def _add_sizes(bounds: Array, wanted: Array, sizes: Array) -> None:
    for first in range(0, len(bounds), _RUN):
        run = bounds[first : first + _RUN]
        for i in range(len(wanted)):
            left, right, size = at(wanted[i]), at(wanted[i] + 1), 0
            for record in range(len(run)):
                size += run[record, right] - run[record, left] - 1
            sizes[i] += size


@step
def _copy_unquoted(data: Array, start: int, end: int, packed: Array, to: int) -> int:
    """Copy what lies between a cell's outer quotes, with one quote for each doubled one."""
    while start < end:
        stop = min(_next_quote(data, start, end) + 1, end)
        to, start = copy_span(data, start, stop, packed, to), stop + 1
    return to


@kernel
def _pack(
    data: Array, has_quotes: bool, bounds: Array, wanted: Array, quoted_is_text: bool, cells: _Cells
) -> None:
    for first in range(0, len(bounds), _RUN):
        run = bounds[first : first + _RUN]
        for i in range(len(wanted)):
            left, right = at(wanted[i]), at(wanted[i] + 1)
            packed, is_filled = cells.packed[cells.starts[i] :], cells.is_filled[i, first:]
            to, ends = cells.offsets[i, first], cells.offsets[i, first + 1 :]
            for record in range(len(run)):
                start, end = run[record, left] + 1, run[record, right]
                if has_quotes and data[at(start)] == _QUOTE:
                    to = _copy_unquoted(data, start + 1, end - 1, packed, to)
                    is_filled[record] = quoted_is_text or end - start > 2
                else:
                    to = copy_span(data, start, end, packed, to)
                    is_filled[record] = end > start
                ends[record] = to
