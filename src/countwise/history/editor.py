"""Putting the entries of a few events into the indexes, or taking them out, in one compiled call.

They are the entries that `events.timelines` makes for many events.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from countwise.columns.times import Tick
from countwise.core.arrays import Array, frozen
from countwise.history.aggregates.superseded import LABEL, OTHER_TIME
from countwise.history.events import Corrections, Events, default_label
from countwise.history.index import KEYED, SUPERSEDED_OF, Edit, Index, Indexes, Stream
from countwise.history.labels import Classes
from countwise.history.schema import Schema
from countwise.history.series import Entries, compiled_series_of
from countwise.kernels.calls import Call, bindable
from countwise.kernels.jit import at

_SUPERSEDED = tuple(SUPERSEDED_OF.values())


class Editor:
    """For at most `size` rows at a time. It holds for as long as the room and the indexes do."""

    def __init__(
        self, schema: Schema, classes: Classes, room: Events, indexes: Indexes, size: int
    ) -> None:
        self.room, self.indexes = room, indexes
        self._schema, self._is_class = schema, classes is not None
        self._delay, self._default = schema.delay_ticks, default_label(schema, classes)
        self._rows = np.zeros(1 + size, np.int64)  # how many, and then which
        # The timeline of one superseded label: when it became known, and when the next did.
        self._ends = np.zeros(2, np.int64), np.zeros(2, room.times.dtype), np.zeros((2, 2))
        self._edits: dict[tuple[bool, bool, bool], Edit | None] = {}

    def edit(
        self, rows: Sequence[int], corrections: Corrections, of_events: bool, removes: bool = False
    ) -> None:
        """Edit the indexes of labels and, if so told, that of events."""
        if len(self._rows) == 2:
            self._rows[0], self._rows[1] = 1, rows[0]
        else:
            self._rows[0], self._rows[1 : 1 + len(rows)] = len(rows), rows
        if edit := self.bound(of_events, False, removes):
            edit.run()
        if self._schema.label_time is not None and (corrections or self._default is not None):
            for row in rows:
                self._edit_superseded(row, corrections, removes)

    def _edit_superseded(self, row: int, corrections: Corrections, removes: bool) -> None:
        room, (rows, times, labels) = self.room, self._ends
        versions: tuple[tuple[Tick, float], ...] = ((room.label_times.item(row), np.nan),)
        versions = corrections[row].versions if row in corrections else versions
        due = room.times.item(row) + self._delay
        if self._default is not None and versions[0][0] > due:
            versions = (due, self._default), *versions
        for (known, label), (until, _) in pairwise(versions):
            rows[:], times[:], labels[:, LABEL] = row, (known, until), label
            labels.view(times.dtype)[:, OTHER_TIME] = until, known
            if edit := self.bound(False, True, removes):
                edit.run()

    def bound(self, of_events: bool, of_superseded: bool, removes: bool) -> Edit | None:
        if (key := (of_events, of_superseded, removes)) not in self._edits:
            current = [Stream.EVENTS] * of_events + [*SUPERSEDED_OF]
            streams = _SUPERSEDED if of_superseded else current
            parts = [self._part(stream) for stream in streams if stream in self.indexes]
            first = [call for _, calls in parts for call in calls]
            self._edits[key] = Edit([part for part, _ in parts], removes, first) if parts else None
        return self._edits[key]

    def _part(self, stream: Stream) -> tuple[tuple[Index, Entries], list[Call]]:
        """An index and its entries, and the calls that write those."""
        schema, index, is_event = self._schema, self.indexes[stream], stream is Stream.EVENTS
        room, line, calls = Events(*map(frozen, self.room)), self._ends, []
        if stream not in _SUPERSEDED:
            size, dtype = len(self._rows) - 1, room.times.dtype
            line = np.zeros(size, np.int64), np.zeros(size, dtype), np.zeros((size, 2))
            rule = dtype.type(self._delay), np.nan if self._default is None else self._default
            calls.append(_timeline(self._rows, is_event, room, *rule, *line))
        n_keys, width = len(schema.key_sets) * (stream in KEYED), index.buffer.values.shape[1]
        size = len(line[0]) * max(n_keys, 1)
        series, times = np.zeros(size, np.int64), np.zeros(size, line[1].dtype)
        entries = Entries(series, times, np.zeros((size, width)))
        distinct = np.array(schema.distinct_positions, np.int64)
        is_class, cells = self._is_class and not is_event, (room.codes, room.values)
        calls.append(_entries(*line, *cells, is_event, is_class, n_keys, distinct, *entries))
        return (index, entries), calls


@bindable
def _timeline(
    given: Array,
    is_event: bool,
    room: Events,
    delay: Tick,
    default: float,
    rows: Array,
    times: Array,
    labels: Array,
) -> None:
    """The rows that have an entry, by its time (an insertion sort). After those, `rows` has -1."""
    size = 0
    for row in given[1 : 1 + given[0]]:
        time, label = room.times[row], room.labels[row]
        if not is_event and label == label:
            time = room.label_times[row]
        elif not is_event:
            time, label = time + delay, default
        if room.is_event[row] if is_event else label == label:
            i, size = size, size + 1
            while i and times[i - 1] > time:
                rows[i], times[i] = rows[i - 1], times[i - 1]
                labels[i, LABEL] = labels[i - 1, LABEL]
                i -= 1
            rows[i], times[i], labels[i, LABEL] = row, time, label
    for i in range(size, len(rows)):
        rows[i] = -1


@bindable
def _entries(
    rows: Array,
    moments: Array,
    labels: Array,
    codes: Array,
    numbers: Array,
    is_event: bool,
    is_class: bool,
    n_keys: int,
    distinct: Array,
    series: Array,
    times: Array,
    values: Array,
) -> None:
    """An entry for each row of a timeline and each key, or just one if there are no keys."""
    n_each, width, n_numbers = max(n_keys, 1), values.shape[1], numbers.shape[1]
    for i in range(len(rows)):
        for key_set in range(n_each):
            row, entry = rows[i], at(i * n_each + key_set)
            series[entry] = -1
            if row < 0:
                continue
            first = compiled_series_of(key_set, np.int64(codes[row, key_set])) if n_keys else 0
            series[entry] = first + (int(labels[i, LABEL]) if is_class else 0)
            times[entry] = moments[i]
            for column in range(width):
                if not is_event:
                    values[entry, column] = labels[i, LABEL + 1 - width + column]
                elif column < n_numbers:
                    values[entry, column] = numbers[row, column]
                else:
                    code = codes[row, distinct[column - n_numbers]]
                    values[entry, column] = code if code >= 0 else np.nan
