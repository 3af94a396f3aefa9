"""Writing one event, or one change of its labels, into a history and its indexes.

The cells are packed into one buffer, from which compiled calls make its row and its entries.
They are the entries that `events.timelines` makes for many events.
"""

from collections.abc import Sequence
from itertools import pairwise
from struct import Struct
from typing import cast

import numpy as np

from countwise.columns.times import Tick
from countwise.core.arrays import Array
from countwise.history.events import default_label, no_time
from countwise.history.hash_index import HashIndex, number_of
from countwise.history.history import History
from countwise.history.index import KEYED, SUPERSEDED_OF, Edit, Indexes, Stream
from countwise.history.labels import Labels
from countwise.history.series import Entries, compiled_series_of, tick_format
from countwise.kernels.calls import Calls, bindable
from countwise.kernels.strings import Spans

# The buffer has these cells, then the codes, and then the values. The first three are an entry of
# labels: its time, and as its values the other time of a superseded label, and the label.
_ENTRY_TIME, _OTHER_TIME, _ENTRY_LABEL, _TIME, _KNOWN, _LABEL, _ROW, _ID, _ID_END, _CODES = range(
    10
)
_FINAL, _SUPERSEDED = tuple(SUPERSEDED_OF), tuple(SUPERSEDED_OF.values())
_NO_IDS, _NO_KEY = HashIndex(), np.zeros(1, np.int64)


class Recorder:
    """Like `History.apply`, its changes are safe to repeat after an interruption."""

    def __init__(self, history: History) -> None:
        schema, dtype = history.schema, history.room.times.dtype
        self._history, self._delay, self._never = history, schema.delay_ticks, no_time(dtype)
        self._default, self._distinct = (
            default_label(schema, history.classes),
            schema.distinct_positions,
        )
        tick, n_values = tick_format(history.room.times), len(schema.values) + len(schema.distinct)
        layout = Struct(f"2{tick}d2{tick}d3q{len(schema.coded)}q{n_values}d")
        self._memory, self._pack = bytearray(layout.size), layout.pack_into
        self._pack_label = Struct(f"2{tick}d").pack_into
        self._floats = np.frombuffer(self._memory)
        self._words, self._ticks = self._floats.view(np.int64), self._floats.view(dtype)
        self._codes = self._words[_CODES : _CODES + len(schema.coded)]
        self._values = self._floats[_CODES + len(schema.coded) :]
        # What the calls are bound to.
        self._store = Calls([])
        self._room: object = None
        self._ids: object = None
        self._indexes: Indexes = {}

    def prepare(self, indexes: Indexes) -> None:
        self._bind_store(_NO_IDS if self._history.ids is None else self._history.ids)
        self._bind_edits(indexes)

    def add(
        self,
        version: int,
        pair: tuple[int, int],
        time: Tick,
        codes: list[int],
        new_keys: Sequence[tuple[int, bytes]],
        values: list[float],
        label: float,
        known: Tick | None,
    ) -> None:
        """Add an event, with the keys that it brings. If it has no label, `known` is None."""
        history, is_late = self._history, False
        if history.version != version:
            return
        for position, key in new_keys:
            history.keys[position].add(Spans.from_bytes([key]))
        if self._distinct:
            values = values + [codes[i] if codes[i] >= 0 else np.nan for i in self._distinct]
        if known is None:
            known, entry = (
                self._never,
                (time + self._delay, 0, np.nan if self._default is None else self._default),
            )
        else:
            entry, is_late = (known, 0, label), known > time + self._delay
        self._pack(
            self._memory, 0, *entry, time, known, label, history.size, *pair, *codes, *values
        )
        ids = _NO_IDS if history.ids is None else history.ids
        while history.room is not self._room or ids.arrays is not self._ids or self._store.run():
            self._bind_store(ids)
        indexed, history.indexed = history.indexed, None
        vars(history).update(size=history.size + 1, version=version + 1)
        if indexed is not None:
            if indexed[1] is not self._indexes:
                self._bind_edits(indexed[1])
            self._add_event.run()
            if is_late:
                self._edit_labels(time, ((known, label),), None, self._add_superseded)
            history.indexed = indexed

    def relabel(self, version: int, event: int, old: Labels, new: Labels) -> None:
        history, room = self._history, self._history.room
        if history.version != version:
            return
        if history.views:
            history.before_change(np.array([event]))
        indexed, history.indexed = history.indexed, None
        room.label_times[event], room.labels[event] = new.versions[-1]
        if not new.is_plain:
            history.corrections[event] = new
        history.version = version + 1
        if indexed is not None:
            if indexed[1] is not self._indexes:
                self._bind_edits(indexed[1])
            time, self._codes[:] = room.times.item(event), room.codes[event]
            self._edit_labels(time, old.versions, self._remove_final, self._remove_superseded)
            self._edit_labels(time, new.versions, self._add_final, self._add_superseded)
            history.indexed = indexed

    def _edit_labels(
        self,
        time: Tick,
        versions: tuple[tuple[Tick, float], ...],
        final: Edit | None,
        superseded: Edit | None,
    ) -> None:
        due = time + self._delay
        if self._default is not None and (not versions or versions[0][0] > due):
            versions = (due, self._default), *versions
        if versions and final:
            self._pack_label(self._memory, 0, versions[-1][0], 0, versions[-1][1])
            final.run()
        if superseded:
            for (known, label), (until, _) in pairwise(versions):
                for times in ((known, until), (until, known)):
                    self._pack_label(self._memory, 0, *times, label)
                    superseded.run()

    def _bind_store(self, ids: HashIndex) -> None:
        history = self._history
        history.make_room()
        if history.room is not self._room or ids.arrays is not self._ids:
            cells = self._ticks, self._floats, self._words
            call = _store(*cells, *history.room, *ids.arrays, ids is not _NO_IDS)
            self._store = Calls([call], brief=True)
            self._room, self._ids = history.room, ids.arrays

    def _bind_edits(self, indexes: Indexes) -> None:
        self._add_event = cast(Edit, self._edit(indexes, (Stream.EVENTS, *_FINAL), False))
        self._add_final, self._add_superseded, self._remove_final, self._remove_superseded = (
            self._edit(indexes, streams, removes)
            for removes in (False, True)
            for streams in (_FINAL, _SUPERSEDED)
        )
        self._indexes = indexes

    def _edit(self, indexes: Indexes, streams: Sequence[Stream], removes: bool) -> Edit | None:
        history, parts, calls = self._history, [], []
        for stream in (stream for stream in streams if stream in indexes):
            keys = self._codes[: len(history.schema.key_sets)] if stream in KEYED else _NO_KEY
            time, values = self._ticks[_TIME:], self._values
            label, width = self._floats[:0], indexes[stream].buffer.values.shape[1]
            if stream is not Stream.EVENTS:
                time, label = self._ticks[_ENTRY_TIME:], self._floats[_ENTRY_LABEL:]
                values = self._floats[_ENTRY_LABEL + 1 - width : _ENTRY_LABEL + 1]
            size = len(keys)
            entries = Entries(
                np.empty(size, np.int64), np.empty(size, time.dtype), np.empty((size, width))
            )
            calls.append(_entries(keys, label, history.classes is not None, time, values, *entries))
            parts.append((indexes[stream], entries))
        return Edit(parts, removes, calls) if parts else None


@bindable
def _store(
    ticks: Array,
    floats: Array,
    words: Array,
    times: Array,
    codes: Array,
    values: Array,
    labels: Array,
    label_times: Array,
    is_event: Array,
    slots: Array,
    pairs: Array,
    header: Array,
    has_id: bool,
) -> bool:
    """Write the event's row and number its id. It stops if either needs more room."""
    row, n_codes = words[_ROW], codes.shape[1]
    if row >= len(times):
        return True
    times[row], label_times[row] = ticks[_TIME], ticks[_KNOWN]
    labels[row], is_event[row] = floats[_LABEL], True
    for i in range(n_codes):
        codes[row, i] = words[_CODES + i]
    for i in range(values.shape[1]):
        values[row, i] = floats[_CODES + n_codes + i]
    return has_id and number_of(slots, pairs, header, True, words[_ID], words[_ID_END]) < 0


@bindable
def _entries(
    codes: Array,
    label: Array,
    is_class: bool,
    time: Array,
    given: Array,
    series: Array,
    times: Array,
    values: Array,
) -> None:
    """An entry under each key. `label` is empty for an event, and NaN where there is no label."""
    is_entry = not len(label) or label[0] == label[0]
    slot = int(label[0]) if len(label) and is_entry and is_class else 0
    for i in range(len(series)):
        series[i], times[i] = compiled_series_of(i, codes[i]) + slot if is_entry else -1, time[0]
        for column in range(values.shape[1]):
            values[i, column] = given[column]
