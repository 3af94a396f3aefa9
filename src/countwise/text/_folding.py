"""Lower-casing, accent stripping and blanking of separators, in one compiled pass.

It is `str.translate` for UTF-8. What a character becomes is decided in Python, by the running
interpreter's Unicode data, the first time its page of 256 code points turns up.
"""

import threading
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.core.intrinsics import load_word
from countwise.core.jit import at, kernel, step
from countwise.core.strings import PADDING, Spans, copy_span, to_utf8
from countwise.text._reference import ACCENT_STRIPPERS, is_mark, is_word_char

# Which characters turn into a space.
Blanks = Literal["nothing", "whitespace", "outside words", "outside whole words"]

SPACE = ord(" ")

_CODE_POINTS = 0x110000
_PAGE = 256
_HIGH_BITS = 0x8080808080808080 - 2**64
_CAPITAL_SIGMA, _FINAL_SIGMA = ord("Σ"), ord("ς")

# An entry packs where a replacement starts in the pool, its length in bytes, and these flags.
_CASED, _CASE_IGNORABLE, _CUTS_WORD = 1, 2, 4
_LENGTH_SHIFT, _START_SHIFT = 8, 16


class _Translation(NamedTuple):
    ascii: Array  # each ASCII character becomes one byte
    entries: Array  # by code point
    pool: Array
    lowercase: bool


class Folding:
    """One way to fold text. Threads may share it."""

    def __init__(self, lowercase: bool, strip_accents: str | None, blanks: Blanks) -> None:
        self._lowercase, self._strip_accents, self._blanks = lowercase, strip_accents, blanks
        self._growth = 11 if strip_accents else 2  # U+FDFA decomposes from 3 bytes to 33
        ascii_ = b"".join(to_utf8(self._fold(chr(code))) for code in range(128))
        self._translation = _Translation(
            np.frombuffer(ascii_, np.uint8),
            np.zeros(_CODE_POINTS, np.int64),
            np.zeros(5 * _CODE_POINTS, np.uint8),
            bool(lowercase),
        )
        self._pool_used = 0
        self._known: frozenset[int] = frozenset()
        self._learning = threading.Lock()
        self._learn({0})

    def __call__(self, documents: Spans, scratch: Scratch) -> tuple[Spans, bool]:
        """The folded documents with a space on either side, and whether a mark cut a word."""
        size = int(documents.ends[-1] - documents.starts[0]) * self._growth + documents.size + 1
        text = scratch("folded", size + PADDING, np.uint8)
        starts, ends = scratch("fold starts", documents.size), scratch("fold ends", documents.size)
        while True:
            known, pages = self._known, np.zeros(_CODE_POINTS // _PAGE, np.bool_)
            flags = _fold_all(self._translation, documents, pages, text, starts, ends)
            new = set(pages.nonzero()[0].tolist()) - known
            if not new:
                return Spans.of(text, starts, ends), bool(flags & _CUTS_WORD)
            self._learn(new)

    def _normalize(self, text: str) -> str:
        text = text.lower() if self._lowercase else text
        return ACCENT_STRIPPERS[self._strip_accents](text) if self._strip_accents else text

    def _is_blank(self, char: str) -> bool:
        if self._blanks in ("nothing", "whitespace"):
            return self._blanks == "whitespace" and char.isspace()
        return not is_word_char(char, whole_words=self._blanks == "outside whole words")

    def _fold(self, char: str) -> str:
        return "".join(" " if self._is_blank(part) else part for part in self._normalize(char))

    def _flags(self, char: str) -> int:
        flags = _CUTS_WORD if is_mark(char) and " " in self._fold(char) else 0
        # Python does not expose the two properties that decide a sigma, so watch it decide one.
        if f"aΣ{char}".lower()[1] == "σ":
            return flags | _CASED
        return flags | (_CASE_IGNORABLE if f"aΣ{char}a".lower()[1] == "σ" else 0)

    def _learn(self, pages: set[int]) -> None:
        _, entries, pool, _ = self._translation
        with self._learning:
            for page in pages - self._known:
                for code in range(page * _PAGE, (page + 1) * _PAGE):
                    folded, start = to_utf8(self._fold(chr(code))), self._pool_used
                    assert len(folded) <= self._growth * len(to_utf8(chr(code)))
                    self._pool_used += len(folded)
                    pool.data[start : self._pool_used] = folded
                    place = start << _START_SHIFT | len(folded) << _LENGTH_SHIFT
                    entries[code] = place | self._flags(chr(code))
            self._known |= pages


shared_folding = cache(Folding)


@step
def starts_character(byte: int) -> bool:
    return byte & 0xC0 != 0x80


@step
def decode(data: Array, position: int) -> tuple[int, int]:
    """The code point at a position of valid UTF-8, and the position after it."""
    word = load_word(data, position)
    lead, second, third = word & 0xFF, word >> 8 & 0x3F, word >> 16 & 0x3F
    if lead < 0x80:
        return lead, position + 1
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, position + 2
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | second << 6 | third, position + 3
    return (lead & 0x07) << 18 | second << 12 | third << 6 | word >> 24 & 0x3F, position + 4


@step
def _meets_cased(entries: Array, data: Array, position: int, stop: int, direction: int) -> bool:
    """Whether the first character from `position` on that case does not ignore has case."""
    while position != stop:
        if starts_character(data[position]):
            entry = entries[decode(data, position)[0]]
            if not entry & _CASE_IGNORABLE:
                return entry & _CASED != 0
        position += direction
    return False


@step
def _ends_word(entries: Array, data: Array, start: int, sigma: int, end: int) -> bool:
    """Whether the capital sigma at a position lowers to the final form."""
    follows_letter = _meets_cased(entries, data, sigma - 1, start - 1, -1)
    return follows_letter and not _meets_cased(entries, data, sigma + 2, end, 1)


@step
def _fold_one(
    table: _Translation, data: Array, start: int, end: int, pages: Array, out: Array, used: int
) -> tuple[int, int]:
    position, flags = start, 0
    while position < end:
        if load_word(data, position) & _HIGH_BITS == 0:
            for offset in range(8):
                out[at(used + offset)] = table.ascii[data[at(position + offset)]]
            if position + 8 > end:
                return used + end - position, flags
            position, used = position + 8, used + 8
            continue
        code, after = decode(data, position)
        sigma = code == _CAPITAL_SIGMA and table.lowercase
        if sigma and _ends_word(table.entries, data, start, position, end):
            code = _FINAL_SIGMA
        pages[at(code >> 8)] = True
        entry = table.entries[at(code)]
        first = entry >> _START_SHIFT
        used = copy_span(table.pool, first, first + (entry >> _LENGTH_SHIFT & 0xFF), out, used)
        position, flags = after, flags | entry
    return used, flags


@kernel
def _fold_all(
    table: _Translation, documents: Spans, pages: Array, out: Array, starts: Array, ends: Array
) -> int:
    """Fold each document, note the pages it uses, and return the flags of all its characters."""
    out[0] = SPACE
    used, all_flags = 0, 0
    for i in range(len(starts)):
        starts[i] = used + 1
        start, end = documents.starts[i], documents.ends[i]
        used, flags = _fold_one(table, documents.data, start, end, pages, out, used + 1)
        ends[i], out[used] = used, SPACE
        all_flags |= flags
    return all_flags
