"""The tables of one job, and their translation to and from the parts that are shuffled."""

from typing import Any

import numpy as np
import pyarrow as pa

from countwise.categorical.folded import FoldedCounter, ids_of
from countwise.kernels.key_table import KeyTable
from countwise.kernels.strings import Spans
from countwise.spark.shuffle import Part
from countwise.text import HashingVectorizer
from countwise.text.count.term_table import TermTable

_TOTALS = 0  # the first part: one key, with the number of rows and the totals of each fold


class Tables:
    """Starts empty, with every column and class in place, so that all tasks' tables line up."""

    def __init__(self, vectorizers: dict[str, Any], folded: FoldedCounter | None) -> None:
        self.vectorizers = {name: part.partial_fit([]) for name, part in vectorizers.items()}
        self.folded = folded
        self.n_rows = 0.0

    @property
    def _counting(self) -> dict[str, Any]:
        return {n: v for n, v in self.vectorizers.items() if not isinstance(v, HashingVectorizer)}

    @property
    def _counts(self) -> list[Any]:
        return [] if self.folded is None else list(self.folded.counter._table.counts.values())

    @property
    def nbytes(self) -> int:
        """The size of the numbers. Keys and hash slots add about as much again."""
        terms = sum(vectorizer._table.counts.nbytes for vectorizer in self._counting.values())
        return terms + sum(counts.stats.nbytes for counts in self._counts)

    def count(self, rows: pa.Table, label: str | None, weight: str | None, id: str | None) -> None:
        self.n_rows += len(rows)
        for name, vectorizer in self._counting.items():
            vectorizer.partial_fit(rows[name])
        if self.folded is not None:
            ids = np.zeros(len(rows), np.int64) if id is None else ids_of(rows[id])
            self.folded.count(rows, rows[label], None if weight is None else rows[weight], ids)

    def parts(self) -> list[Part]:
        of_folds = () if self.folded is None else self.folded.counter._table.totals.ravel()
        parts = [Part(Spans.from_bytes([b""]), np.array([[self.n_rows, *of_folds]]))]
        parts += [Part(v._table.terms.keys, v._table.counts) for v in self._counting.values()]
        for counts in self._counts:
            cells = counts.cells_in_use()
            numbers = counts.stats[cells].reshape(len(cells), np.prod(counts.stats.shape[1:]))
            parts.append(Part(counts.index.names(cells), numbers))
        return parts

    def pruned(self, number: int, part: Part, min_count: int) -> Part:
        """A summed part without the terms or values that are in fewer than `min_count` rows."""
        if number == _TOTALS or not min_count:
            return part
        if number <= len(self._counting):
            rows = part.numbers[:, 0]
        else:
            assert self.folded is not None
            n_stats = self.folded.counter._table.totals.shape[1]
            rows = part.numbers[:, n_stats - 1 :: n_stats].sum(axis=1)
        return part.take(np.flatnonzero(rows >= min_count))

    def add(self, number: int, part: Part) -> None:
        vectorizers = list(self._counting.values())
        if number == _TOTALS:
            self.n_rows += part.numbers[0, 0]
            for vectorizer in vectorizers:
                vectorizer._table.n_documents = float(self.n_rows)
            if self.folded is not None:
                totals = self.folded.counter._table.totals
                totals += part.numbers[0, 1:].reshape(totals.shape)
        elif number <= len(vectorizers):
            vectorizers[number - 1]._table.add(TermTable(KeyTable.of(part.keys), part.numbers))
        else:
            counts = self._counts[number - 1 - len(vectorizers)]
            stats = part.numbers.reshape(-1, *counts.stats.shape[1:])
            counts.add_cells(counts.index.admit(part.keys), stats)
