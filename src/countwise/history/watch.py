"""Which keys of new events have no history."""

import math

from countwise.columns.key_watch import KeyWatch, Tally
from countwise.columns.sources import Source, source_name
from countwise.core.findings import Finding
from countwise.kernels.key_table import ABSENT


class HistoryWatch(KeyWatch):
    def _finding(self, source: Source, tally: Tally) -> Finding:
        known = self._table.keys[self._keying.sources.index(source)]
        name = f"{source_name(source)} (history)"
        is_known = known.find(tally.keys) != ABSENT
        return tally.finding(name, is_known, known.keys)._replace(
            missing_before=math.nan if is_known[0] else 0.0,
            unseen_before=len(known) / (self._table.n_rows or math.nan),  # each was new once
        )
