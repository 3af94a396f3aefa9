"""The drift monitor of term scores."""

import numpy as np

from countwise.categorical.table import CountTable
from countwise.columns.codes import Encoded
from countwise.columns.key_monitor import Tally
from countwise.core.arrays import offsets_of
from countwise.core.findings import Finding
from countwise.definitions.drift import drift
from countwise.protocol import Batch
from countwise.tables.statistics import ROWS
from countwise.term_scores.documents import Analyzer
from countwise.text.spec import DOCUMENTS


class TermScoreMonitor:
    """Compares the terms of new documents with the counted ones."""

    input_schema = DOCUMENTS

    def __init__(self, analyzer: Analyzer, table: CountTable) -> None:
        self._analyzer, self._table, self._tally = analyzer, table, Tally()
        self._n_rows = self._n_blank = 0

    def add(self, batch: Batch) -> None:
        bounds, entries, terms, codes, sizes = self._analyzer.documents(batch.X, batch.n_threads)
        sizes = sizes[codes]
        places = np.repeat(bounds[codes] - offsets_of(sizes)[:-1], sizes) + np.arange(sizes.sum())
        self._tally.add(Encoded(entries[places], terms))
        self._n_rows += len(codes)
        self._n_blank += int((sizes == 0).sum())

    def findings(self) -> list[Finding]:
        return [self._table.lock.read(self._finding)]

    def _finding(self) -> Finding:
        (counts,), now = self._table.counts.values(), self._tally.rows
        of_cells = np.append(counts.sums.total_of(ROWS), 0)  # an absent cell is -1
        before, n_before = of_cells[counts.index.find(self._tally.keys)[:, 0]], of_cells.sum()
        return Finding(
            "text",
            self._n_rows,
            missing=self._n_blank / (self._n_rows or np.nan),
            unseen=now[before == 0].sum() / (now.sum() or np.nan),
            unseen_before=of_cells[of_cells <= 1].sum() / (n_before or np.nan),
            drift=drift(now, before, n_before),
        )
