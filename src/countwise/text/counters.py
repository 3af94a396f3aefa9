"""The two workers that count every term in one thread's share of a corpus."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np

from countwise.core.arrays import Array, inverse, offsets_of, with_room
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel
from countwise.kernels.key_sort import sorted_order
from countwise.kernels.key_table import KeyTable
from countwise.kernels.sparse_rows import Rows, renumber
from countwise.kernels.strings import Spans
from countwise.text.analysis import Worker
from countwise.text.phrase_walk import Wording, count_phrases, phrases_in
from countwise.text.term_table import Share, TermTable
from countwise.text.tokenizer import Groups

# All that counting needs of a term lies side by side. Between documents, `in_document` is zero.
_TALLY = np.dtype([("in_document", "i4"), ("documents", "i4"), ("occurrences", "i4")])
_MOST_TALLIED = 2**31 - 1
_LOOK_AHEAD = 32

# A corpus of several large blocks gets room at once: each step of growing touches fresh memory.
_FEW_TERMS, _LARGE_BLOCK, _FIRST_ROOM = 2**9, 2**13, 2**16 - 1

# A batch's documents, words and phrases together, of about 10 bytes each. It bounds the memory of
# a stream. Many threads get smaller batches, down to an eighth.
_MOST_WAITING = 2**24
_LONGEST = 2**31  # no document has as many words


class TermCounter(Worker):
    """Counts terms in a hash table. Its rows hold each document's distinct term ids, unsorted.

    In Python, for each document: `row = Counter(ids); df.update(row.keys()); totals.update(row)`.
    """

    def __init__(self, keeps_rows: bool) -> None:
        super().__init__(keeps_rows)
        self._terms, self._room, self._n_documents = KeyTable(), 0, 0
        self._tallies, self._n_tallied = np.zeros(0, _TALLY), 0
        self._counts = np.zeros((0, 2))

    def encode(self, terms: Spans) -> Array:
        if not self._room and len(self._terms) >= _FEW_TERMS and terms.size >= _LARGE_BLOCK:
            self._room = _FIRST_ROOM
            self._terms.reserve(_FIRST_ROOM)
        return self._terms.add(terms, self.scratch)

    def rows(self, codes: Array, bounds: Array, counts: Array | None = None) -> Rows:
        n_terms = len(codes) if counts is None else int(counts.sum())
        if self._n_tallied + n_terms > _MOST_TALLIED:
            self._widen()
        self._tallies = with_room(self._tallies, max(len(self._terms), self._room))
        rows = self.store.reserve(len(bounds) - 1, len(codes))
        _tally(codes, bounds, self._tallies, rows)
        if counts is not None:
            rows.counts[:] = counts
            self._tallies["occurrences"][codes] += counts - 1
        self._n_tallied += n_terms
        self._n_documents += len(bounds) - 1
        return rows

    def finish(self) -> list[Share]:
        """All that this thread counted."""
        self._widen()
        return [Share.of(TermTable(self._terms, self._counts, self._n_documents), self.blocks)]

    def _widen(self) -> None:
        """Move the narrow tallies into the counts."""
        tallies = self._tallies[: len(self._terms)]
        self._counts = with_room(self._counts, max(len(self._terms), self._room))
        self._counts[: len(tallies), 0] += tallies["documents"]
        self._counts[: len(tallies), 1] += tallies["occurrences"]
        self._tallies, self._n_tallied = np.zeros(0, _TALLY), 0


@kernel
def _tally(ids: Array, bounds: Array, tallies: Array, out: Rows) -> None:
    size = 0
    for row in range(len(bounds) - 1):
        for i in range(bounds[row], bounds[row + 1]):
            if i + _LOOK_AHEAD < len(ids):
                prefetch(tallies, ids[at(i + _LOOK_AHEAD)])
            term = ids[at(i)]
            tally = tallies[at(term)]
            seen = tally.in_document
            out.columns[at(size)], tally.in_document = term, seen + 1
            size += seen == 0  # a repeat is overwritten, which costs less than a branch
        for entry in range(out.bounds[row], size):
            tally = tallies[at(out.columns[at(entry)])]
            count, tally.in_document = tally.in_document, 0
            out.counts[at(entry)] = count
            tally.documents += 1
            tally.occurrences += count
        out.bounds[row + 1] = size


class PhraseCounter(Worker):
    """Counts word n-grams by sorting.

    Only single words are looked up. Their ids are collected, and `phrase_walk` finds the n-grams
    among a few million of them at a time, so the rows too are made a batch at a time.
    """

    def __init__(self, ngram_range: tuple[int, int], n_threads: int, keeps_rows: bool) -> None:
        super().__init__(keeps_rows)
        self._most_waiting = _MOST_WAITING // min(-(-n_threads // 2), 8)
        self._low, self._high = (min(n, _LONGEST) for n in ngram_range)
        self._shares: list[Share] = []
        self._start_batch()

    def encode_phrases(self, words: Groups, low: int, high: int) -> tuple[Array, Array]:
        """Only the words get codes for now."""
        return self._words.add(words.spans, self.scratch), words.bounds

    def take(self, codes: Array, bounds: Array) -> None:
        sizes = np.diff(bounds)
        self._codes.append(codes.copy())
        self._sizes.append(sizes)
        self._waiting += (
            len(sizes) + len(codes) + int(phrases_in(sizes, self._low, self._high).sum())
        )
        if self._waiting > self._most_waiting:
            self._count_batch()

    def take_long(self, pieces: Callable[[Worker], Iterable[Array]]) -> None:
        """Sorting needs memory for each word, so a long document goes into a hash table."""
        counter = TermCounter(self.keeps_rows)
        counter.take_long(pieces)
        self.finish().extend(counter.finish())

    def finish(self) -> list[Share]:
        """All that this thread counted."""
        if self._sizes:
            self._count_batch()
        return self._shares

    def _start_batch(self) -> None:
        self._words, self._waiting = KeyTable(), 0
        self._codes: list[Array] = []
        self._sizes: list[Array] = []

    def _count_batch(self) -> None:
        order, sizes = sorted_order(self._words.keys), np.concatenate(self._sizes)
        spelling = Spans.packed(*self._words.keys.take(order).pack_padded())
        text = Wording(np.concatenate(self._codes), offsets_of(sizes), spelling)
        cuts = offsets_of(np.array([len(block) for block in self._sizes]))
        self._start_batch()
        renumber(text.ranks, inverse(order))
        table, rows = count_phrases(text, self._low, self._high)
        if self.keeps_rows:
            blocks = [rows.part(start, end) for start, end in pairwise(cuts)]
            self._shares.append(Share.of(table, blocks, rows_ascend=True))
            return
        # A stream keeps few tables. Merging only those of like size copies each term few times.
        while self._shares and _is_worth_merging(self._shares[-1].table, table):
            table = self._shares.pop().table.merge_sorted(table)[0]
        self._shares.append(Share.of(table, []))


def _is_worth_merging(earlier: TermTable, table: TermTable) -> bool:
    return earlier.terms.is_sorted and len(earlier.terms) <= 2 * len(table.terms)
