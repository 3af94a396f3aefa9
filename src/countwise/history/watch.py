"""Which keys of new events have no history, and how many of their values are missing."""

import math
from typing import Any

import numpy as np

from countwise.columns.key_watch import KeyWatch, Tally
from countwise.columns.sources import Source, as_frame, source_name
from countwise.core.findings import Finding
from countwise.history.read.values import read_values
from countwise.kernels.key_table import ABSENT
from countwise.protocol import Batch, Reads, Role


class HistoryWatch(KeyWatch):
    def __init__(self, table: Any) -> None:
        super().__init__(table, table.schema.keying)
        self._n_rows, self._n_missing = 0, dict.fromkeys(table.schema.values, 0)
        values: dict[str, Role] = dict.fromkeys(self._n_missing, "optional number")
        self.reads = Reads(values | self._keying.roles)

    def add(self, batch: Batch) -> None:
        super().add(batch)
        frame = as_frame(batch.X)
        self._n_rows += frame.n_rows
        for name in self._n_missing:
            self._n_missing[name] += int(np.isnan(read_values(frame.column(name), name)).sum())

    def findings(self) -> list[Finding]:
        return super().findings() + [
            Finding(f"{name} (history value)", self._n_rows, n / (self._n_rows or math.nan))
            for name, n in self._n_missing.items()
        ]

    def _finding(self, source: Source, tally: Tally) -> Finding:
        known = self._table.keys[self._keying.sources.index(source)]
        name = f"{source_name(source)} (history)"
        is_known = known.find(tally.keys) != ABSENT
        return tally.finding(name, is_known, known.keys)._replace(
            missing_before=math.nan if is_known[0] else 0.0,
            unseen_before=len(known) / (self._table.n_rows or math.nan),  # each was new once
        )
