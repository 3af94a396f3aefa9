"""Writing one event, or one change of its labels, into a history and its indexes.

The cells are packed into one buffer, from which a compiled call makes the event's row.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product
from struct import Struct

import numpy as np

from countwise.columns.times import Tick
from countwise.core.arrays import Array
from countwise.history.hash_index import HashIndex, number_of
from countwise.history.history import History
from countwise.history.index import Indexes
from countwise.history.labels import Labels
from countwise.history.series import tick_format
from countwise.kernels.calls import Calls, bindable
from countwise.kernels.jit import at
from countwise.kernels.strings import Spans

_TIME, _KNOWN, _LABEL, _ROW, _ID, _ID_END, _CODES = range(7)  # the values follow the codes
_NO_IDS = HashIndex()


class Recorder:
    """Like `History.apply`, its changes are safe to repeat after an interruption."""

    def __init__(self, history: History) -> None:
        schema, tick, self._history = history.schema, tick_format(history.room.times), history
        layout = Struct(f"2{tick}d3q{len(schema.coded)}q{len(schema.values)}d")
        self._memory, self._pack = bytearray(layout.size), layout.pack_into
        self._store = Calls([])
        self._room: object = None  # what that is bound to
        self._ids: object = None

    def prepare(self, indexes: Indexes) -> None:
        self._bind_store(_NO_IDS if self._history.ids is None else self._history.ids)
        editor = self._history.editor(indexes, 1)
        editor.bound(True, False, False)
        for of_superseded, removes in product((False, True), repeat=2):
            editor.bound(False, of_superseded, removes)

    def add(
        self,
        version: int,
        pair: tuple[int, int],
        time: Tick,
        codes: list[int],
        new_keys: Sequence[tuple[int, bytes]],
        values: list[float],
        label: float,
        known: Tick,
    ) -> None:
        """Add an event, with the keys that it brings."""
        history, row = self._history, self._history.size
        if history.version != version:
            return
        for position, key in new_keys:
            history.keys[position].add(Spans.from_bytes([key]))
        self._pack(self._memory, 0, time, known, label, row, *pair, *codes, *values)
        ids = _NO_IDS if history.ids is None else history.ids
        while history.room is not self._room or ids.arrays is not self._ids or self._store.run():
            self._bind_store(ids)
        indexed, history.indexed = history.indexed, None
        vars(history).update(size=row + 1, version=version + 1)
        if indexed is not None:
            history.editor(indexed[1], 1).edit((row,), history.corrections, True)
            history.indexed = indexed

    def relabel(self, version: int, event: int, labels: Labels) -> None:
        history, room = self._history, self._history.room
        if history.version != version:
            return
        if history.views:
            history.before_change(np.array([event]))
        indexed, history.indexed = history.indexed, None
        if editor := indexed and history.editor(indexed[1], 1):
            editor.edit((event,), history.corrections, False, removes=True)
        room.label_times[event], room.labels[event] = labels.versions[-1]
        if not labels.is_plain:
            history.corrections[event] = labels
        history.version = version + 1
        if editor:
            editor.edit((event,), history.corrections, False)
            history.indexed = indexed

    def _bind_store(self, ids: HashIndex) -> None:
        history = self._history
        history.make_room()
        if history.room is not self._room or ids.arrays is not self._ids:
            cells = partial(np.frombuffer, self._memory)
            views = cells(history.room.times.dtype), cells(np.float64), cells(np.int64)
            call = _store(*views, *history.room, *ids.arrays, ids is not _NO_IDS)
            self._store = Calls([call], brief=True)
            self._room, self._ids = history.room, ids.arrays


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
    row, n_codes = at(words[_ROW]), codes.shape[1]
    if words[_ROW] >= len(times):
        return True
    times[row], label_times[row] = ticks[_TIME], ticks[_KNOWN]
    labels[row], is_event[row] = floats[_LABEL], True
    for i in range(n_codes):
        codes[row, i] = words[_CODES + i]
    for i in range(values.shape[1]):
        values[row, i] = floats[_CODES + n_codes + i]
    return has_id and number_of(slots, pairs, header, True, words[_ID], words[_ID_END]) < 0
