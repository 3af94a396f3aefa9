"""Counting a corpus on threads. Each makes sorted tables of its own, and those are merged."""

from typing import Any, NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.core.threads import PerThread, map_threads
from countwise.text._analysis import Analysis, in_turns
from countwise.text._phrases import PhraseCounter
from countwise.text._rows import Rows, add_up, arrange, renumber
from countwise.text._table import Share, TermTable
from countwise.text._tally import Tallier
from countwise.text._vocabulary import Finder, Vocabulary


class _TallyingFinder(Finder):
    def __init__(self, listed: Vocabulary) -> None:
        super().__init__(listed)
        self.table = TermTable(listed.terms)

    def rows(self, codes: Array, bounds: Array) -> Rows:
        rows = super().rows(codes, bounds)
        columns, counts = rows.columns[: rows.bounds[-1]], rows.counts[: rows.bounds[-1]]
        np.add.at(self.table.document_counts, columns, 1.0)
        np.add.at(self.table.occurrences, columns, counts.astype(np.float64))
        self.table.n_documents += len(bounds) - 1
        return rows


class Counted(NamedTuple):
    """A corpus's table, and its rows if they were kept."""

    table: TermTable
    blocks: list[tuple[Rows, Array]]  # each with the one of `id_maps` that its ids go through
    id_maps: list[Array]  # to the table's ids; none if the rows are arranged already
    ascending: bool = False  # the rows list their ids in order, once for each occurrence

    def arranged(self, vocabulary: Vocabulary, n_threads: int) -> list[Rows]:
        """The rows, with sorted columns in the place of term ids. They are handed over."""
        scratches = PerThread(Scratch)

        def work(block: tuple[Rows, Array]) -> None:
            rows, column_of = block
            renumber(rows.columns, column_of)
            if self.ascending:
                add_up(rows)
            else:
                arrange(rows, rows, len(vocabulary), scratches.get())

        if self.id_maps:
            map_threads(lambda ids: renumber(ids, vocabulary.column_of), self.id_maps, n_threads)
            map_threads(work, self.blocks, n_threads)
        arranged = [rows for rows, _ in self.blocks]
        self.blocks.clear()
        return arranged


def count_listed(analysis: Analysis, listed: Vocabulary, corpus: Any, keep_rows: bool) -> Counted:
    """Count only the terms of a fixed vocabulary."""
    finders, turns = analysis.run(lambda: _TallyingFinder(listed), corpus, keep_rows)
    total = TermTable(listed.terms)
    for finder in finders:
        total.add(finder.table)
    rows = in_turns(turns, [finder.blocks for finder in finders])
    return Counted(total, [(block, listed.column_of) for block in rows], [])


def count_corpus(analysis: Analysis, corpus: Any, keep_rows: bool) -> Counted:
    """Count every term."""
    # Not for a user's tokens: those may hold spaces, so that two runs of them spell one term.
    phrases = bool(analysis.folding) and analysis.unit == "word" and analysis.ngram_range[1] > 1

    def new_counter() -> PhraseCounter | Tallier:
        return PhraseCounter(analysis.ngram_range) if phrases else Tallier()

    counters, turns = analysis.run(new_counter, corpus, keep_rows)
    if not counters:
        return Counted(TermTable(), [], [])
    spare = analysis.n_threads // len(counters)
    by_counter = map_threads(lambda counter: counter.finish(spare), counters, len(counters))
    blocks = [[(b, share.ids) for share in shares for b in share.blocks] for shares in by_counter]
    shares = [share for shares in by_counter for share in shares]
    table = _merge_all(shares, analysis.n_threads)
    return Counted(table, in_turns(turns, blocks), [share.ids for share in shares], phrases)


def _merge_all(shares: list[Share], n_threads: int) -> TermTable:
    """Merge in pairs, on threads, and make each share's `ids` lead to the result."""
    if len(shares) == 1:
        return shares[0].table
    halves = [shares[: len(shares) // 2], shares[len(shares) // 2 :]]
    left, right = map_threads(
        lambda half: _merge_all(half, max(n_threads // 2, 1)),
        halves,
        n_threads if len(shares) > 2 else 1,
    )
    table, *new_ids = left.merge_sorted(right)
    for half, ids in zip(halves, new_ids, strict=True):
        for share in half:
            renumber(share.ids, ids)
    return table
