"""Checking a history: the keys and values of new events, and whether labels still arrive."""

import math

import numpy as np

from countwise.columns.key_monitor import KeyMonitor, Tally
from countwise.columns.key_sets import KeySet, key_set_name
from countwise.columns.number_monitor import NumberMonitor, histogram
from countwise.core.arrays import Array
from countwise.core.findings import Finding
from countwise.history.compaction import bulk_time
from countwise.history.events import MISSING_KEY, time_order
from countwise.history.history import History
from countwise.history.index import Stream
from countwise.history.reader import read_values
from countwise.history.table import HistoryTable
from countwise.kernels.key_table import ABSENT
from countwise.protocol import Batch, InputSchema

# Labels have stopped if the latest events that should have them lack this many, and have less than
# this share of what the events before them lead one to expect.
_FEWEST_EXPECTED, _LEAST_SHARE = 20, 0.1
_USUAL_LAG = 0.95  # without a delay, a label is due once this share of them has come


class HistoryMonitor(KeyMonitor):
    def __init__(self, table: HistoryTable) -> None:
        super().__init__(table, table.schema.key_schema)
        names, held = table.schema.values, table.lock.read(lambda: _values(table.history))
        before = {name: histogram(held[:, i]) for i, name in enumerate(names)}
        self._values = NumberMonitor(names, read_values, before)
        self.input_schema = InputSchema(
            {**self._values.input_schema.columns, **self.input_schema.columns}
        )

    def add(self, batch: Batch) -> None:
        super().add(batch)
        self._values.add(batch)

    def findings(self) -> list[Finding]:
        table, findings = self._table, super().findings()
        findings += [
            f._replace(column=f"{f.column} (history value)") for f in self._values.findings()
        ]
        if n_events := table.lock.read(lambda: _without_labels(table.history, table.recipe.reach)):
            findings.append(Finding("labels (history)", findings[0].rows, unlabelled=n_events))
        return findings

    def _finding(self, key_set: KeySet, tally: Tally) -> Finding:
        history, position = self._table.history, self._key_schema.key_sets.index(key_set)
        known, codes = history.keys[position], history.events.codes[:, position]
        is_known = known.find(tally.keys) != ABSENT
        missing = np.mean(codes == MISSING_KEY) if len(codes) else 0.0
        # Each key was new once. Compaction may have dropped keys, and so the events are those held.
        has_all_keys = history.archives[Stream.EVENTS].kept != frozenset()
        n_events = history.n_events if has_all_keys else history.size
        return tally.finding(f"{key_set_name(key_set)} (history)", is_known, known.keys)._replace(
            missing_before=math.nan if is_known[0] else float(missing),
            unseen_before=len(known) / (n_events or math.nan),
        )


def _values(history: History) -> Array:
    """Those of the events that are held one by one."""
    entries, watermark = history.archives[Stream.EVENTS].entries, history.compacted.watermark
    unlinked = entries.values if watermark is None else entries.values[entries.times > watermark]
    values = history.events.values[history.events.is_event]
    return np.vstack([values, unlinked[:, : values.shape[1]]])


def _without_labels(history: History, reach: float) -> int:
    """The number of events since labels stopped arriving, or 0 if they have not."""
    events, last = history.events, bulk_time(history, reach)
    is_labelled = events.is_labelled
    if last is None or not history.n_labels:
        return 0
    lags, lag = (events.label_times - events.times)[is_labelled], history.schema.delay_ticks
    if history.schema.delay is None and len(lags):
        lag = np.quantile(lags, _USUAL_LAG, method="higher")
    order = time_order(events.times, np.flatnonzero(events.is_event & (events.times + lag < last)))
    n_later = np.arange(len(order), 0, -1)
    found = is_labelled[order[::-1]].cumsum()[::-1]
    n_before = history.compacted.n_events + len(order) - n_later
    labels_before = history.compacted.n_labels + found[:1] - found
    expected = n_later * labels_before / np.maximum(n_before, 1)
    has_stopped = (np.minimum(expected, labels_before) >= _FEWEST_EXPECTED) & (
        found < _LEAST_SHARE * expected
    )
    return (
        int(n_later[np.argmax(np.where(has_stopped, expected / 2 - found, 0))])
        if has_stopped.any()
        else 0
    )
