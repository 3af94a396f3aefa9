"""Text normalization: lower-casing, accent stripping and blanking of separators, in one pass.

It is `text.translate(table).encode()`. What a character becomes is decided in Python, by the
running interpreter's Unicode data, the first time its page of 256 code points turns up.

    "Été, 2x!" with lower case, no accents and blanks outside words is "ete  2x "
"""

import threading
from functools import cache, reduce
from operator import or_
from typing import Literal, NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.definitions.keys import to_utf8
from countwise.definitions.tokenizer import (
    ACCENT_STRIPPERS,
    has_unspaced_script,
    is_cased,
    is_ignored_by_case,
    is_mark,
    is_word_char,
)
from countwise.kernels.intrinsics import bytes_above, store_narrowed, store_word
from countwise.kernels.jit import at, kernel, step
from countwise.kernels.python_strings import ASCII, Texts, copy_ascii, prefetch_characters, widen
from countwise.kernels.strings import PADDING, Spans, copy_span
from countwise.text.code_points import LAST_ASCII
from countwise.text.nfc import may_compose

# Which characters turn into a space.
Blanks = Literal["nothing", "whitespace", "outside words", "outside whole words"]

SPACE = ord(" ")

_CODE_POINTS = 0x110000
_PAGE = 256
_POOL_SIZE = 2**18  # all of Unicode takes less than half of this
_WINDOW = 64
_LOOK_AHEAD = 8
_MOST_RANGES = 4
_FIRST_CJK = "\u3000"
_CAPITAL_A, _CAPITAL_SIGMA, _FINAL_SIGMA = map(ord, "AΣς")

# An entry packs these flags, the replacement's length in bytes, and its content. That is the bytes
# themselves for a _PLAIN character, or else where they start in the pool.
_CASED, _CASE_IGNORABLE, _CUTS_WORD, _MAY_COMPOSE, _PLAIN = 1, 2, 4, 8, 16
_UNSPACED, _CJK = 32, 64
_LENGTH_SHIFT, _CONTENT_SHIFT = 8, 16
_LONGEST_PLAIN = 4


class _Translation(NamedTuple):
    kept_ascii: tuple[tuple[int, int], ...]  # the ranges that are not blanked: (first, size)
    entries: Array  # by code point
    pool: Array
    lowercase: bool
    pages: Array  # those that one call has relied on


class Traits(NamedTuple):
    """What normalizing a text has met."""

    cuts_words: bool  # a combining mark became a space
    may_compose: bool  # NFC might have changed the text
    has_unspaced: bool  # it holds Chinese or another script without spaces
    has_cjk: bool  # and that script is Chinese or Japanese

    @classmethod
    def of(cls, flags: int) -> "Traits":
        return cls(*(bool(flags & flag) for flag in (_CUTS_WORD, _MAY_COMPOSE, _UNSPACED, _CJK)))


class Normalized(NamedTuple):
    documents: Spans  # with a space on either side of each
    traits: Traits


class Normalizer:
    """One way to normalize text. Threads may share it."""

    def __init__(self, lowercase: bool, strip_accents: str | None, blanks: Blanks) -> None:
        self._lowercase, self._strip_accents, self._blanks = lowercase, strip_accents, blanks
        self._growth = 33 if strip_accents else 4  # the most bytes: U+FDFA decomposes to 33
        self._translation = _Translation(
            self._kept_ascii(),
            np.zeros(_CODE_POINTS, np.int64),
            np.zeros(_POOL_SIZE, np.uint8),
            bool(lowercase),
            np.zeros(0, np.bool_),
        )
        self._pool_used = 0
        self._known: frozenset[int] = frozenset()
        self._learning = threading.Lock()
        self._learn({0})

    def __call__(self, documents: Texts, scratch: Scratch) -> Normalized:
        count, longest = documents.size, int((documents.offsets[1:] - documents.offsets[:-1]).max())
        codes = scratch("one document", longest + PADDING, np.uint32)
        size = int(documents.offsets[-1]) * self._growth + count + 1
        text = scratch("normalized", size + 2 * PADDING, np.uint8)  # the tokenizer looks ahead
        starts, ends = scratch("normalized starts", count), scratch("normalized ends", count)
        while True:
            known, pages = self._known, np.zeros(_CODE_POINTS // _PAGE, np.bool_)
            table = self._translation._replace(pages=pages)
            flags = _normalize_all(table, *documents[1:], codes, text, starts, ends)
            new = set(pages.nonzero()[0].tolist()) - known
            if not new:
                return Normalized(Spans.of(text, starts, ends), Traits.of(flags))
            self._learn(new)

    def traits(self, text: str) -> Traits:
        """Those that normalizing would find, without a kernel."""
        return Traits.of(reduce(or_, map(self._flags, set(text)), 0))

    def makes_space(self, char: str) -> bool:
        return self._replacement(char) == " "

    def _normalize(self, text: str) -> str:
        text = text.lower() if self._lowercase else text
        return ACCENT_STRIPPERS[self._strip_accents](text) if self._strip_accents else text

    def _is_blank(self, char: str) -> bool:
        if self._blanks in ("nothing", "whitespace"):
            return self._blanks == "whitespace" and char.isspace()
        return not is_word_char(char, whole_words=self._blanks == "outside whole words")

    def _replacement(self, char: str) -> str:
        return "".join(" " if self._is_blank(part) else part for part in self._normalize(char))

    def _kept_ascii(self) -> tuple[tuple[int, int], ...]:
        kept = [not self._is_blank(chr(code)) for code in range(LAST_ASCII + 1)]
        edges = np.flatnonzero(np.diff([False, *kept, False])).reshape(-1, 2).tolist()
        ranges = [(first, end - first) for first, end in edges]
        return (*ranges, *[(0, 0)] * (_MOST_RANGES - len(ranges)))

    def _flags(self, char: str) -> int:
        flags = _CUTS_WORD if is_mark(char) and " " in self._replacement(char) else 0
        flags |= _MAY_COMPOSE if may_compose(char) else 0
        if unspaced := has_unspaced_script(self._replacement(char)):
            flags |= _UNSPACED | (_CJK if unspaced[0] >= _FIRST_CJK else 0)
        return flags | _CASED * is_cased(char) | _CASE_IGNORABLE * is_ignored_by_case(char)

    def _entry(self, code: int) -> int:
        replacement, flags = to_utf8(self._replacement(chr(code))), self._flags(chr(code))
        assert len(replacement) <= self._growth
        if len(replacement) <= _LONGEST_PLAIN and code not in (_CAPITAL_SIGMA, _FINAL_SIGMA):
            content, flags = int.from_bytes(replacement, "little"), flags | _PLAIN
        else:
            content, self._pool_used = self._pool_used, self._pool_used + len(replacement)
            self._translation.pool.data[content : self._pool_used] = replacement
        return content << _CONTENT_SHIFT | len(replacement) << _LENGTH_SHIFT | flags

    def _learn(self, pages: set[int]) -> None:
        with self._learning:
            for page in pages - self._known:
                for code in range(page * _PAGE, (page + 1) * _PAGE):
                    self._translation.entries[code] = self._entry(code)
            self._known |= pages


shared_normalizer = cache(Normalizer)


@step
def _entry_at(table: _Translation, codes: Array, position: int) -> int:
    """An entry, after noting that its page must be known for the result to stand."""
    table.pages[at(codes[at(position)] >> 8)] = True
    return table.entries[at(codes[at(position)])]


@step
def _meets_cased(table: _Translation, codes: Array, position: int, stop: int, way: int) -> bool:
    """Whether the first character from `position` on that case does not ignore has case."""
    while position != stop:
        entry = _entry_at(table, codes, position)
        if not entry & _CASE_IGNORABLE:
            return entry & _CASED != 0
        position += way
    return False


@step
def _special_entry(table: _Translation, codes: Array, position: int, end: int) -> int:
    """A capital sigma lowers to the final form if it follows a letter and no letter follows it."""
    entry = _entry_at(table, codes, position)
    if (
        codes[at(position)] == _CAPITAL_SIGMA
        and table.lowercase
        and _meets_cased(table, codes, position - 1, -1, -1)
        and not _meets_cased(table, codes, position + 1, end, 1)
    ):
        return table.entries[_FINAL_SIGMA]
    return entry


@step
def _within(byte: np.uint8, first: int, size: int) -> np.bool_:
    return np.uint8(byte - first) < np.uint8(size)


@step
def _normalize_ascii(table: _Translation, text: Array, start: int) -> None:
    """Normalize a window in place. It compares, and looks nothing up, so that it vectorizes."""
    a, b, c, d = table.kept_ascii
    for i in range(_WINDOW):
        byte = text[at(start + i)]
        kept = _within(byte, *a) | _within(byte, *b) | _within(byte, *c) | _within(byte, *d)
        lowered = np.uint8(byte | 32 * _within(byte, _CAPITAL_A, 26 * table.lowercase))
        text[at(start + i)] = lowered if kept else np.uint8(SPACE)


@step
def _normalize_ascii_run(table: _Translation, text: Array, start: int, end: int) -> None:
    for window in range(start, end, _WINDOW):
        _normalize_ascii(table, text, window)


@step
def _normalize_plain(
    entries: Array, codes: Array, position: int, stop: int, out: Array, used: int
) -> tuple[int, int, int]:
    """Normalize until a character is not plain. Returns both new positions, and the flags met."""
    flags = 0
    while position < stop:
        entry = entries[at(codes[at(position)])]
        if not entry & _PLAIN:
            break
        store_word(out, used, entry >> _CONTENT_SHIFT)
        position, used, flags = position + 1, used + (entry >> _LENGTH_SHIFT & 0xFF), flags | entry
    return position, used, flags


@step
def _normalize_one(
    table: _Translation, codes: Array, end: int, out: Array, used: int
) -> tuple[int, int]:
    position, flags = 0, 0
    while position < end:
        stop = min(position + _WINDOW, end)
        store_narrowed(out, used, codes, position)
        if bytes_above(out, used, LAST_ASCII) == 0:
            _normalize_ascii(table, out, used)
            position, used = stop, used + stop - position
            continue
        position, used, met = _normalize_plain(table.entries, codes, position, stop, out, used)
        flags |= met
        if position < stop:
            entry = _special_entry(table, codes, position, end)
            first = entry >> _CONTENT_SHIFT
            used = copy_span(table.pool, first, first + (entry >> _LENGTH_SHIFT & 0xFF), out, used)
            position, flags = position + 1, flags | entry
    return used, flags


@kernel
def _normalize_all(
    table: _Translation,
    addresses: Array,
    widths: Array,
    offsets: Array,
    codes: Array,
    out: Array,
    starts: Array,
    ends: Array,
) -> int:
    """Normalize each document, and return the flags of all its characters.

    ASCII documents are copied, and normalized a run at a time: a loop for each would be too short.
    """
    out[0] = SPACE
    used, done, all_flags = 0, 0, 0
    for i in range(len(starts)):
        prefetch_characters(addresses[at(min(i + _LOOK_AHEAD, len(starts) - 1))])
        starts[i] = used = used + 1
        length = offsets[i + 1] - offsets[i]
        if widths[i] == ASCII:
            copy_ascii(out, used, addresses[i], length)
            used += length
        else:
            _normalize_ascii_run(table, out, done, used - 1)
            widen(addresses[i], widths[i], length, codes, 0)
            used, flags = _normalize_one(table, codes, length, out, used)
            done, all_flags = used, all_flags | flags
        ends[i], out[used] = used, SPACE
    _normalize_ascii_run(table, out, done, used)
    return all_flags
