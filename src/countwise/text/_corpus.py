"""Counting a corpus on threads, each into a table of its own."""

from typing import Any, NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch, with_room
from countwise.core.threads import PerThread, map_threads
from countwise.text._analysis import Analysis
from countwise.text._rows import Rows, arrange, count_terms
from countwise.text._table import TermTable
from countwise.text._tokens import Groups
from countwise.text._vocabulary import Vocabulary


class _Counter:
    """One thread's share of a corpus."""

    def __init__(self) -> None:
        self.table = TermTable()
        self._tally = np.zeros(0, np.int32)

    def count(self, terms: Groups, scratch: Scratch) -> Rows:
        ids = self.table.terms.add(terms.spans, scratch)
        self._tally = with_room(self._tally, len(self.table.terms))
        self.table.n_documents += len(terms.bounds) - 1
        return count_terms(ids, terms.bounds, self._tally, self.table.reserve(), scratch)


class Counted(NamedTuple):
    """A corpus's table, and its rows if they were kept."""

    table: TermTable
    rows: list[Rows]
    id_spaces: list[int]  # for each block of rows, which of `id_maps` leads to the table's ids
    id_maps: list[Array]

    def arranged(self, vocabulary: Vocabulary, n_threads: int) -> list[Rows]:
        """The rows, with sorted columns in the place of term ids."""
        column_maps = [vocabulary.column_of[id_map] for id_map in self.id_maps]
        scratches = PerThread(Scratch)

        def work(i: int) -> None:
            arrange(self.rows[i], column_maps[self.id_spaces[i]], len(vocabulary), scratches.get())

        map_threads(work, range(len(self.id_spaces)), n_threads)
        return self.rows


def count_listed(analysis: Analysis, listed: Vocabulary, corpus: Any, keep_rows: bool) -> Counted:
    """Count only the terms of a fixed vocabulary. The rows come out arranged."""
    tables = PerThread(lambda: TermTable(listed.terms))

    def count(terms: Groups, scratch: Scratch) -> Rows | None:
        rows, table = listed.rows(terms, scratch), tables.get()
        np.add.at(table.document_counts, rows.columns, 1.0)
        np.add.at(table.occurrences, rows.columns, rows.counts.astype(np.float64))
        table.n_documents += len(rows.bounds) - 1
        return rows if keep_rows else None

    blocks = [rows for rows in analysis.map(count, corpus) if rows is not None]
    total = TermTable(listed.terms)
    for table in tables.all():
        total.add(table)
    return Counted(total, blocks, [], [])


def count_corpus(analysis: Analysis, corpus: Any, keep_rows: bool) -> Counted:
    """Count every term."""
    counters = PerThread(_Counter)

    def count(terms: Groups, scratch: Scratch) -> tuple[Rows, _Counter] | None:
        counter = counters.get()
        rows = counter.count(terms, scratch)
        return (rows.kept(), counter) if keep_rows else None

    blocks = [block for block in analysis.map(count, corpus) if block is not None]
    shares = counters.all() or [_Counter()]
    table, id_maps = _merge_all([share.table for share in shares], analysis.n_threads)
    spaces = [shares.index(counter) for _, counter in blocks]
    return Counted(table, [rows for rows, _ in blocks], spaces, id_maps)


def _merge_all(tables: list[TermTable], n_threads: int) -> tuple[TermTable, list[Array]]:
    """Merge in pairs, on threads. Also gives, for each table, its terms' ids in the result."""
    if len(tables) == 1:
        return tables[0], [np.arange(len(tables[0].terms), dtype=np.int32)]
    halves = [tables[: len(tables) // 2], tables[len(tables) // 2 :]]
    (left, left_maps), (right, right_maps) = map_threads(
        lambda half: _merge_all(half, n_threads), halves, n_threads if len(tables) > 2 else 1
    )
    ids = left.add(right)
    return left, left_maps + [ids[id_map] for id_map in right_maps]
