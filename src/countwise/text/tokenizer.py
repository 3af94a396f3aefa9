"""Compiled steps from normalized text to terms. `definitions` has them in plain Python.

Words, characters and n-grams are all spans of one buffer, so no term is ever built as a string.

    text          "red  fox ran"
    words         0:3  5:8  9:12
    2-grams       of the words with one space between them, "red fox ran": 0:7  4:11
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.kernels.intrinsics import (
    bytes_above,
    bytes_other_than,
    count_bits,
    store_sums,
    trailing_zeros,
)
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.key_table import ABSENT, KeyTable
from countwise.kernels.strings import PADDING, Spans, copy_span
from countwise.text.code_points import WIDTH, decode
from countwise.text.normalization import SPACE

_WINDOW = 64  # the bits of a mask
_MOST_BITS = 4  # in a byte of a mask of starts, or of ends: no two are neighbours
_BITS = (np.arange(256)[:, None] >> np.arange(8)) & 1
_BITS_OF = np.argsort(-_BITS, kind="stable")[:, :_MOST_BITS].astype(np.int64).ravel()  # by byte


class Groups(NamedTuple):
    """Strings in runs, such as each document's words: group i is `bounds[i] : bounds[i + 1]`."""

    spans: Spans
    bounds: Array


class Output(NamedTuple):
    """Groups that a kernel is filling."""

    starts: Array
    ends: Array
    bounds: Array

    @classmethod
    def reserve(cls, scratch: Scratch, name: str, n_spans: int, n_groups: int) -> "Output":
        bounds = scratch(name + " bounds", n_groups + 1)
        bounds[0] = 0
        return cls(scratch(name + " starts", n_spans), scratch(name + " ends", n_spans), bounds)

    def over(self, data: Array) -> Groups:
        size = self.bounds[-1]
        return Groups(Spans.of(data, self.starts[:size], self.ends[:size]), self.bounds)


def words(documents: Spans, drop_single_letters: bool, scratch: Scratch) -> Groups:
    """The runs between spaces in normalized documents."""
    most = int(documents.ends[-1]) // 2 + 1 + _MOST_BITS
    out = Output.reserve(scratch, "word", most, documents.size)
    n_windows = int(documents.ends[-1]) // _WINDOW + 1
    masks, earlier = scratch("start masks", n_windows), scratch("earlier words", n_windows)
    _find_words(documents, drop_single_letters, masks, earlier, out)
    return out.over(documents.data)


def without(stop_words: KeyTable, tokens: Groups, scratch: Scratch) -> Groups:
    out = Output.reserve(scratch, "kept", tokens.spans.size, len(tokens.bounds) - 1)
    _keep_absent(tokens.spans, tokens.bounds, stop_words.find(tokens.spans, scratch), out)
    return out.over(tokens.spans.data)


def spaced(tokens: Groups, scratch: Scratch) -> Groups:
    """The tokens with one space after each, so that a run of them reads as its n-gram."""
    spans = tokens.spans
    size = int(spans.ends.sum() - spans.starts.sum()) + spans.size
    text = scratch("spaced", size + PADDING, np.uint8)
    starts, ends = scratch("spaced starts", spans.size), scratch("spaced ends", spans.size)
    _space_out(spans, text, starts, ends)
    return Groups(Spans.of(text, starts, ends), tokens.bounds)


def squeezed(documents: Spans, scratch: Scratch) -> Spans:
    """Normalized documents with one space in the place of two or more whitespace characters."""
    text = scratch("squeezed", int(documents.ends[-1]) + PADDING, np.uint8)
    offsets = scratch("squeezed offsets", documents.size + 1)
    _squeeze(documents, _whitespace(), text, offsets)
    return Spans.packed(text, offsets)


def characters(strings: Spans, scratch: Scratch) -> Groups:
    out = Output.reserve(scratch, "char", int((strings.ends - strings.starts).sum()), strings.size)
    _split_characters(strings, out)
    return out.over(strings.data)


def ngrams(units: Groups, low: int, high: int, keep_short: bool, scratch: Scratch) -> Groups:
    """Each group's runs of `low` to `high` units. With `keep_short`, a smaller group is one run."""
    sizes = np.diff(units.bounds)
    longest = int(sizes.max(initial=0))
    low, high = min(low, longest + 1), min(high, longest)
    most = units.spans.size * max(high - low + 1, 1)
    if high - low > 8:  # that bound is too loose when few groups are long
        most = int((sizes * np.clip(sizes - low + 1, 1, high - low + 1)).sum())
    out = Output.reserve(scratch, "gram", most, len(sizes))
    _slide_windows(units.spans, units.bounds, low, high, keep_short, out)
    return out.over(units.spans.data)


@cache
def _whitespace() -> Array:
    """Which code points are whitespace. Unicode has none above U+3000."""
    return np.array([chr(code).isspace() for code in range(0x3001)])


@step
def _list_bits(mask: int, base: int, out: Array, size: int) -> int:
    """Append the positions of a mask's bits. The excess is overwritten, which spares a branch."""
    for shift in range(0, _WINDOW, 8):
        byte = mask >> shift & 255
        store_sums(out, size, _BITS_OF, byte * _MOST_BITS, base + shift)
        size += count_bits(byte)
    return size


@step
def _last_letters(data: Array, base: int) -> int:
    """A mask of the characters that a space follows. A first byte tells a character's width."""
    last = _bytes_equal(data, base + 1, SPACE)
    last |= _bytes_equal(data, base + 2, SPACE) & bytes_above(data, base, 0xBF)
    last |= _bytes_equal(data, base + 3, SPACE) & bytes_above(data, base, 0xDF)
    return last | _bytes_equal(data, base + 4, SPACE) & bytes_above(data, base, 0xEF)


@kernel
def _find_words(
    documents: Spans, drop_single_letters: bool, masks: Array, earlier: Array, out: Output
) -> None:
    """Take the edges of words from masks of 64 bytes, whatever documents they are in.

    Adding the bit of a word's start to its letters carries to its end. With the lowest bit first:

        " a red fox "     letters 01011101110 + starts 00010001000 = 01000010001
                          and without the letters: ends 00000010001

    `masks` gets each window's starts, and `earlier` the number of words before it.
    """
    data, n_starts, n_ends, after_letter = documents.data, 0, 0, 0
    for window in range(len(masks)):
        base = window * _WINDOW
        letters = bytes_other_than(data, base, SPACE)
        if window == len(masks) - 1:
            letters &= (1 << documents.ends[-1] - base) - 1
        starts = letters & ~(letters << 1 | after_letter)
        if drop_single_letters:
            starts &= ~_last_letters(data, base)
        carry = n_starts - n_ends  # 1 inside a word that an earlier window started
        ends = letters + starts + carry & ~letters
        masks[window], earlier[window], after_letter = starts, n_starts, letters >> 63 & 1
        n_starts = _list_bits(starts, base, out.starts, n_starts)
        n_ends = _list_bits(ends, base, out.ends, n_ends)
    for document in range(len(documents.ends)):
        window, bit = divmod(documents.ends[document], _WINDOW)
        before = count_bits(masks[at(window)] & (1 << bit) - 1)
        out.bounds[document + 1] = earlier[at(window)] + before


@kernel
def _keep_absent(tokens: Spans, bounds: Array, ids: Array, out: Output) -> None:
    kept = 0
    for group in range(len(bounds) - 1):
        for i in range(bounds[group], bounds[group + 1]):
            out.starts[at(kept)], out.ends[at(kept)] = tokens.starts[at(i)], tokens.ends[at(i)]
            kept += ids[at(i)] == ABSENT
        out.bounds[group + 1] = kept


@kernel
def _space_out(tokens: Spans, text: Array, starts: Array, ends: Array) -> None:
    used = 0
    for i in range(len(starts)):
        end = copy_span(tokens.data, tokens.starts[i], tokens.ends[i], text, used)
        starts[i], ends[i], text[at(end)] = used, end, SPACE
        used = end + 1


@step
def _bytes_equal(data: Array, position: int, byte: int) -> int:
    return ~bytes_other_than(data, position, byte)


@step
def _doubtful(data: Array, position: int) -> int:
    """A mask of the places where two whitespace characters may start. The last is not known."""
    narrow = ~bytes_above(data, position, SPACE)
    wide = _bytes_equal(data, position, 0xC2) | _bytes_equal(data, position, 0xE2)
    wide |= _bytes_equal(data, position, 0xE1) & _bytes_equal(data, position + 1, 0x9A)  # U+1680
    wide |= _bytes_equal(data, position, 0xE3) & _bytes_equal(data, position + 1, 0x80)  # U+3000
    return wide | narrow & (narrow | wide) >> 1


@step
def _whitespace_run(data: Array, position: int, end: int, whitespace: Array) -> tuple[int, int]:
    """Where the whitespace from this position on ends, and its number of characters."""
    length = 0
    while position < end:
        code, width = decode(data, position)
        if code >= len(whitespace) or not whitespace[at(code)]:
            break
        position, length = position + width, length + 1
    return position, length


@kernel
def _squeeze(documents: Spans, whitespace: Array, text: Array, offsets: Array) -> None:
    data = documents.data
    used = offsets[0] = 0
    for document in range(len(documents.starts)):
        position, end = documents.starts[document], documents.ends[document]
        while position < end:
            clear = min(trailing_zeros(_doubtful(data, position)), _WINDOW - 1)
            last = min(position + clear, end)
            used, position = copy_span(data, position, last, text, used), last
            if clear < _WINDOW - 1 and position < end:
                after, length = _whitespace_run(data, position, end, whitespace)
                text[at(used)] = SPACE if length > 1 else data[at(position)]
                used, position = used + 1, after if length > 1 else position + 1
        offsets[document + 1] = used


@kernel
def _split_characters(strings: Spans, out: Output) -> None:
    found = 0
    for i in range(len(strings.starts)):
        for position in range(strings.starts[i], strings.ends[i]):
            byte = strings.data[at(position)]
            if byte & 0xC0 != 0x80:  # not a continuation byte
                out.starts[at(found)], out.ends[at(found)] = position, position + WIDTH[byte]
                found += 1
        out.bounds[i + 1] = found


@kernel
def _slide_windows(
    units: Spans, bounds: Array, low: int, high: int, keep_short: bool, out: Output
) -> None:
    found = 0
    for group in range(len(bounds) - 1):
        first, size = bounds[group], bounds[group + 1] - bounds[group]
        shortest = min(low, size) if keep_short else low
        for n in range(shortest, min(high, size) + 1):
            i = first
            while i + n <= first + size:
                out.starts[at(found)] = units.starts[at(i)]
                out.ends[at(found)] = units.ends[at(i + n - 1)]
                found += 1
                i += 1
        out.bounds[group + 1] = found
