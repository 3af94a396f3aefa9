"""Comparing new rows with the counted ones, column by column."""

import numpy as np

from countwise.categorical.count.count_table import CountTable
from countwise.categorical.count.index import ExactIndex
from countwise.columns.sources import Source, source_name
from countwise.columns.tally import Tally
from countwise.core.findings import Finding
from countwise.definitions.drift import drift
from countwise.protocol import Batch, Reads


class CountWatch:
    """A cross is looked at only if it has a column that is not counted alone."""

    def __init__(self, table: CountTable) -> None:
        self._table, self.reads = table, Reads(table.keying.roles)
        alone = {source[0] for source in table.counts if len(source) == 1}
        watched = (s for s in table.counts if len(s) == 1 or not alone.issuperset(s))
        self._tallies = {source: Tally() for source in watched}

    def add(self, batch: Batch) -> None:
        table = self._table
        rows = table.guard.read(lambda: table.keying.rows(batch.X, batch.n_threads, table.values))
        for source, tally in self._tallies.items():
            tally.add(rows[source])

    def findings(self) -> list[Finding]:
        return self._table.guard.read(lambda: list(map(self._finding, self._tallies)))

    def _finding(self, source: Source) -> Finding:
        tally, counts = self._tallies[source], self._table.counts[source]
        index, n_before = counts.index, self._table.n_rows or np.nan
        rows_of_cell = np.append(counts.stats[:, 0, -1], 0)  # an absent cell is -1
        before = rows_of_cell[index.find(tally.keys)].min(axis=1)
        used = counts.cells_in_use()
        known = index.names(used) if isinstance(index, ExactIndex) else None
        found = tally.finding(source_name(source), before > 0, known)._replace(
            missing_before=before[0] / n_before,
            drift=drift(tally.rows, before, self._table.n_rows),
        )
        if isinstance(index, ExactIndex):
            return found._replace(unseen_before=rows_of_cell[rows_of_cell <= 1].sum() / n_before)
        filled = np.bincount(index.positions[used] >> index.bits, minlength=index.depth)
        return found._replace(mistaken=float(np.prod(filled / 2**index.bits)))
