"""Counting a corpus on threads. Each makes tables of its own, which are then merged."""

from typing import Any, NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch, offsets_of
from countwise.core.threads import PerThread, map_threads
from countwise.definitions.keys import to_utf8
from countwise.kernels.key_sort import sorted_order
from countwise.kernels.key_table import KeyTable
from countwise.kernels.sparse_rows import Rows, drop_pruned, renumber, sort_rows
from countwise.kernels.strings import PADDING, Spans
from countwise.text.analysis import Analysis, in_turns
from countwise.text.counters import PhraseCounter, TermCounter
from countwise.text.interpreted import rows_of
from countwise.text.term_table import Share, TermTable
from countwise.text.vocabulary import Finder, Vocabulary

# The walk takes a step for each word before the shortest n-gram, whether or not it gets there.
_MOST_WORDS_TO_WALK = 16


class _TallyingFinder(Finder):
    def __init__(self, listed: Vocabulary, keeps_rows: bool) -> None:
        super().__init__(listed, keeps_rows)
        self.table = TermTable(listed.terms)

    def rows(self, codes: Array, bounds: Array, counts: Array | None = None) -> Rows:
        rows = super().rows(codes, bounds, counts)
        columns, counts = rows.columns[: rows.bounds[-1]], rows.counts[: rows.bounds[-1]]
        np.add.at(self.table.document_counts, columns, 1.0)
        np.add.at(self.table.occurrences, columns, counts.astype(np.float64))
        self.table.n_documents += len(bounds) - 1
        return rows


class Counted(NamedTuple):
    """A corpus's table, and its rows if they were kept."""

    table: TermTable
    blocks: list[Rows]  # in the corpus's order
    shares: list[Share]  # those of the blocks that hold term ids, and not yet columns

    def in_order(self, n_threads: int) -> tuple[Spans, list[Rows]]:
        """All terms in the order of their bytes, and the blocks `arranged` for those columns."""
        terms = self.table.terms
        if terms.is_sorted:
            return terms.keys, self.arranged(Vocabulary.whole(terms), n_threads)
        columns = Vocabulary(terms, sorted_order(terms.keys, n_threads))
        return columns.keys, self.arranged(columns, n_threads)

    def arranged(self, vocabulary: Vocabulary, n_threads: int) -> list[Rows]:
        """The blocks, with sorted columns in the place of term ids. They are handed over."""
        scratches = PerThread(Scratch)

        def work(block: tuple[Share, Rows]) -> None:
            share, rows = block
            renumber(rows.columns, share.ids)
            if len(vocabulary) < len(self.table.terms):
                drop_pruned(rows)
            if not share.rows_ascend:
                sort_rows(rows, rows, len(vocabulary), scratches.get())

        for share in self.shares:
            renumber(share.ids, vocabulary.column_of)
        map_threads(work, [(s, rows) for s in self.shares for rows in s.blocks], n_threads)
        arranged = self.blocks.copy()
        self.blocks.clear()
        self.shares.clear()
        return arranged


def count_listed(analysis: Analysis, listed: Vocabulary, corpus: Any, keep_rows: bool) -> Counted:
    """Count only the terms of a fixed vocabulary."""
    finders, turns = analysis.run(lambda: _TallyingFinder(listed, keep_rows), corpus)
    total = TermTable(listed.terms)
    for finder in finders:
        total.add(finder.table)
    return Counted(total, in_turns(turns, [finder.blocks for finder in finders]), [])


def count_corpus(analysis: Analysis, corpus: Any, keep_rows: bool) -> Counted:
    """Count every term."""
    if documents := analysis.in_python(corpus):
        terms = sorted(set().union(*documents))
        rows, keys = rows_of(documents, terms), [to_utf8(term) for term in terms]
        table = TermTable.of_rows(_sorted_table(keys), rows)
        return Counted(table, [rows], [Share.of(table, [rows], rows_ascend=True)])
    counters, turns = analysis.run(lambda: _new_counter(analysis, keep_rows), corpus)
    if not counters:
        return Counted(TermTable(), [], [])
    by_counter = map_threads(lambda counter: counter.finish(), counters, len(counters))
    blocks = [[rows for share in shares for rows in share.blocks] for shares in by_counter]
    shares = [share for shares in by_counter for share in shares]
    shares = _merged(shares, analysis.n_threads)
    return Counted(shares[0].table, in_turns(turns, blocks), shares)


def _sorted_table(keys: list[bytes]) -> KeyTable:
    data = np.frombuffer(bytearray().join([*keys, bytes(PADDING)]), np.uint8)
    return KeyTable.of_sorted(data, offsets_of(np.fromiter(map(len, keys), np.int64)))


def _new_counter(analysis: Analysis, keep_rows: bool) -> PhraseCounter | TermCounter:
    low, high = analysis.ngram_range
    if analysis.spaces_sort_first and high > 1 and low <= _MOST_WORDS_TO_WALK:
        return PhraseCounter(analysis.ngram_range, analysis.n_threads, keep_rows)
    return TermCounter(keep_rows)


def _merged(shares: list[Share], n_threads: int) -> list[Share]:
    """The shares under one table. Tables are merged in pairs, on threads."""
    if len(shares) == 1:
        return shares
    halves = [shares[: len(shares) // 2], shares[len(shares) // 2 :]]
    n_helping = n_threads if len(shares) > 2 else 1
    left, right = map_threads(lambda half: _merged(half, max(n_threads // 2, 1)), halves, n_helping)
    ours, theirs = left[0].table, right[0].table
    if ours.terms.is_sorted and theirs.terms.is_sorted:
        table, our_ids, their_ids = ours.merge_sorted(theirs)
        left = [share.moved_to(table, our_ids) for share in left]
    else:  # it is sorted later, and then only what pruning leaves of it
        table, their_ids = ours, ours.add(theirs)
    return left + [share.moved_to(table, their_ids) for share in right]
