"""The count table for text: how many documents hold each term, and how often it occurs."""

from typing import Any, NamedTuple

import numpy as np

from countwise.core.arrays import Array, Scratch, with_room
from countwise.core.keytable import KeyTable, encode_keys
from countwise.core.modelfile import MAX_COUNT, State, require, stored_counts
from countwise.core.sorting import sorted_order
from countwise.core.threads import PerThread, map_threads
from countwise.text._analysis import Analysis
from countwise.text._rows import Rows, count_terms
from countwise.text._terms import unpack_terms
from countwise.text._tokens import Groups


class TermTable:
    """Every term that was counted, pruned or not. Counts are floats, since they can decay."""

    def __init__(
        self, terms: KeyTable | None = None, counts: Array | None = None, n_documents: float = 0.0
    ) -> None:
        self.terms = KeyTable() if terms is None else terms
        self._counts = np.zeros((len(self.terms), 2)) if counts is None else counts
        self.n_documents = n_documents

    @property
    def counts(self) -> Array:
        return self._counts[: len(self.terms)]

    @property
    def document_counts(self) -> Array:
        return self.counts[:, 0]

    @property
    def occurrences(self) -> Array:
        return self.counts[:, 1]

    def reserve(self) -> Array:
        """The counts, with room for all terms that were added."""
        self._counts = with_room(self._counts, len(self.terms))
        return self._counts

    def add(self, other: "TermTable", weight: float = 1.0) -> Array:
        """Add another table's counts. Returns the ids that its terms have here."""
        ids = self.terms.add(other.terms.keys)
        self.reserve()[ids] += weight * other.counts
        self.n_documents += weight * other.n_documents
        return ids

    def scale(self, factor: float) -> None:
        if factor != 1:
            self._counts *= factor
            self.n_documents *= factor

    def subset(self, ids: Array | slice) -> "TermTable":
        terms = KeyTable.of(self.terms.keys.take(ids))
        return TermTable(terms, self.counts[ids].copy(), self.n_documents)

    def encode(self, keep_order: bool) -> State:
        """Ids depend on how threads shared the work, so unless they matter the terms are sorted."""
        order = slice(None) if keep_order else sorted_order(self.terms.keys)
        return {
            "terms": encode_keys(self.terms.keys.take(order)),
            "counts": self.counts[order],
            "documents": float(self.n_documents),
        }

    @classmethod
    def decode(cls, state: State) -> "TermTable":
        terms, n_documents = KeyTable.decode(state["terms"]), float(state["documents"])
        counts = stored_counts(state, "counts", len(terms), 2)
        require(counts[:, 0].max(initial=0) <= n_documents <= MAX_COUNT, "df exceeds the documents")
        return cls(terms, counts, n_documents)

    def check_terms(self) -> None:
        """Raise unless every key spells a term."""
        unpack_terms(self.terms.keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return TermTable.decode, (self.encode(keep_order=True),)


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


def count_corpus(analysis: Analysis, corpus: Any, keep_rows: bool) -> Counted:
    """Count on threads, each into a table of its own, and merge the tables."""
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
