"""Counting a corpus on threads, each into a table of its own."""

from typing import Any, NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch
from countwise.core.threads import PerThread, map_threads
from countwise.text._analysis import Analysis
from countwise.text._rows import Rows, arrange, renumber
from countwise.text._table import TermTable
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
    rows: list[Rows]
    id_spaces: list[int]  # for each block of rows, which of `id_maps` leads to the table's ids
    id_maps: list[Array]

    def arranged(self, vocabulary: Vocabulary, n_threads: int) -> list[Rows]:
        """The rows, with sorted columns in the place of term ids."""
        column_maps = map_threads(vocabulary.column_of.take, self.id_maps, n_threads)
        scratches = PerThread(Scratch)

        def work(i: int) -> None:
            renumber(self.rows[i].columns, column_maps[self.id_spaces[i]])
            arrange(self.rows[i], self.rows[i], len(vocabulary), scratches.get())

        map_threads(work, range(len(self.id_spaces)), n_threads)
        return self.rows


def count_listed(analysis: Analysis, listed: Vocabulary, corpus: Any, keep_rows: bool) -> Counted:
    """Count only the terms of a fixed vocabulary. The rows come out arranged."""
    finders, blocks = analysis.run(lambda: _TallyingFinder(listed), corpus, keep_rows)
    total = TermTable(listed.terms)
    for finder in finders:
        total.add(finder.table)
    return Counted(total, [rows for _, rows in blocks], [], [])


def count_corpus(analysis: Analysis, corpus: Any, keep_rows: bool) -> Counted:
    """Count every term."""
    talliers, blocks = analysis.run(Tallier, corpus, keep_rows)
    tables = map_threads(Tallier.table, talliers, analysis.n_threads) or [TermTable()]
    table, id_maps = _merge_all(tables, analysis.n_threads)
    spaces = [talliers.index(tallier) for tallier, _ in blocks]
    return Counted(table, [rows for _, rows in blocks], spaces, id_maps)


def _merge_all(tables: list[TermTable], n_threads: int) -> tuple[TermTable, list[Array]]:
    """Merge in pairs, on threads. Also gives, for each table, its terms' ids in the result."""
    if len(tables) == 1:
        return tables[0], [np.arange(len(tables[0].terms), dtype=np.int32)]
    halves = [tables[: len(tables) // 2], tables[len(tables) // 2 :]]
    (left, left_maps), (right, right_maps) = map_threads(
        lambda half: _merge_all(half, max(n_threads // 2, 1)),
        halves,
        n_threads if len(tables) > 2 else 1,
    )
    ids = left.unite(right, n_threads)
    return left, left_maps + [ids[id_map] for id_map in right_maps]
