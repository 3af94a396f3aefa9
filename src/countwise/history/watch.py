"""Which keys of new events have no history, and how many of their values are missing."""

import math
from typing import Any

from countwise.columns.key_watch import KeyWatch, Tally
from countwise.columns.number_watch import NumberWatch
from countwise.columns.sources import Source, source_name
from countwise.core.findings import Finding
from countwise.history.read.values import read_values
from countwise.kernels.key_table import ABSENT
from countwise.protocol import Batch, Reads


class HistoryWatch(KeyWatch):
    def __init__(self, table: Any) -> None:
        super().__init__(table, table.schema.keying)
        self._values = NumberWatch(table.schema.values, read_values)
        self.reads = Reads({**self._values.reads.columns, **self.reads.columns})

    def add(self, batch: Batch) -> None:
        super().add(batch)
        self._values.add(batch)

    def findings(self) -> list[Finding]:
        values = (f._replace(column=f"{f.column} (history value)") for f in self._values.findings())
        return [*super().findings(), *values]

    def _finding(self, source: Source, tally: Tally) -> Finding:
        known = self._table.keys[self._keying.sources.index(source)]
        name = f"{source_name(source)} (history)"
        is_known = known.find(tally.keys) != ABSENT
        return tally.finding(name, is_known, known.keys)._replace(
            missing_before=math.nan if is_known[0] else 0.0,
            unseen_before=len(known) / (self._table.n_rows or math.nan),  # each was new once
        )
