"""Which keys of new events have no history."""

from countwise.columns.key_watch import KeyWatch, Tally
from countwise.columns.sources import Source, source_name
from countwise.core.findings import Finding
from countwise.kernels.key_table import ABSENT


class HistoryWatch(KeyWatch):
    def _finding(self, source: Source, tally: Tally) -> Finding:
        known = self._table.keys[self._keying.sources.index(source)]
        name = f"{source_name(source)} (history)"
        return tally.finding(name, known.find(tally.keys) != ABSENT, known.keys)
