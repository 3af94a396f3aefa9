"""One event, given as `{column: value}`: what a batch does, at a small part of the cost.

Python reads the cells, and one compiled call then reads or changes the indexes. Any refusal
that depends on the history, and anything that changes its clock or classes, is left to the code for
batches.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, cast

import numpy as np

from countwise.columns.frames import Frame
from countwise.columns.key_sets import KeySet, columns_of
from countwise.columns.spellings import counts_numbers
from countwise.columns.times import Tick, clock_of, tick_of
from countwise.core.arrays import Array
from countwise.core.locking import Step
from countwise.core.messages import unknown_column
from countwise.definitions.keys import is_missing, key_of
from countwise.history.encoder import Encoder
from countwise.history.events import MISSING_KEY, UNKNOWN_KEY, no_time
from countwise.history.history import History
from countwise.history.ids import id_of
from countwise.history.matching import unlabelled_events
from countwise.history.reader import value_of
from countwise.history.recorder import Recorder
from countwise.history.schema import Recipe
from countwise.history.transformer import HistoryTransformer
from countwise.history.updates import UNSEEN_KEY
from countwise.kernels.key_table import ABSENT
from countwise.kernels.strings import Spans

Row = Mapping[Any, Any]
# Coded columns, each with the columns to look up, their getter, and the codes of known cells.
_Wanted = Sequence[tuple[int, KeySet, Callable[[Row], Any], dict[Any, int]]]

_NO_ID = 0, 0


class OneEvent:
    """It follows its history through updates in place."""

    def __init__(self, history: History, recipe: Recipe) -> None:
        self.history, self.recipe, self._schema = history, recipe, history.schema
        schema, self.encoder = history.schema, Encoder(history)
        self._never = no_time(history.room.times.dtype)
        self._coded = self._wanted(enumerate(schema.coded))
        self._key_sets = self._coded[: len(schema.key_sets)]
        self._key_columns = columns_of(schema.key_sets)
        self._columns = frozenset(columns_of(schema.coded))
        self.is_prepared = False
        self._last_time: tuple[Any, Tick] = object(), 0  # a cell often comes twice

    @cached_property
    def transformer(self) -> HistoryTransformer:
        """Not made before it is needed: a history with one class can still be added to."""
        return HistoryTransformer(self.history, self.recipe, self.encoder)

    @cached_property
    def _recorder(self) -> Recorder:
        return Recorder(self.history)

    @cached_property
    def _sources(self) -> _Wanted:
        return self._wanted((s.key_set, s.columns) for s in self.transformer.layout.sources)

    def _wanted(self, columns: Iterable[tuple[int, KeySet]]) -> _Wanted:
        return [(i, names, itemgetter(*names), self.encoder.known[i]) for i, names in columns]

    def prepare(self) -> None:
        """Do now what would slow the first events: build the indexes and load the kernels."""
        self.is_prepared = True
        self._recorder.prepare(self.history.indexes(self.recipe))
        n_own = self.transformer.layout.first_prior
        self.transformer.of_one([0] * (1 + n_own) + [MISSING_KEY] * len(self._sources))
        if self.history.ids is not None:
            self.history.ids.find_one(*cast(Any, id_of("any text", False)))

    def features(self, row: Row, time: Tick | None = None) -> Array:
        history, transformer = self.history, self.transformer
        if history.clock is None:
            self._schema.check_clock(clock := clock_of(require_row(row).get(self._schema.time)))
            return OneEvent(transformer.on(clock).history, self.recipe).features(row, time)
        time = self._time(row) if time is None else time
        if history.compacted.watermark is not None:
            if time <= cast(Tick, history.compacted.first):
                transformer = transformer.before_compacted()
            transformer.require_uncompacted(time, "The row")
        own = _values(row, transformer.layout.own_columns)
        return transformer.of_one([time, *own, *self._codes(row, self._sources)])

    # Recording. Each call gives the steps, or None if it leaves the row to the code for batches.

    def stage_event(self, row: Row, y: Any) -> list[Step] | None:
        history, schema = self.history, self._schema
        if history.clock is None:
            return None
        time, values, pair = self._time(row), _values(row, schema.values), _NO_ID
        if history.ids is not None:
            if (given := id_of(_cell(row, schema.id), schema.strip)) is None:
                return None
            if (event := history.ids.find_one(*(pair := given))) >= 0:
                held = history.room.values[event].tolist()  # compared as text, in which NaN is NaN
                is_same = self._is(event, time, self._codes(row, self._coded))
                is_same &= str(values) == str(held)
                return self._stage_label(event, row, y, True) if is_same else None
            if history.compacted.last is not None and time <= history.compacted.last:
                return None
        label, known = np.nan, self._never
        if y is not None and not is_missing(y):
            label, own, due = self._label(row, y, time)
            if label != label or (since := due if own is None else own) is None:
                return None
            known = since
        if len(history.numbers) < len(self._columns):
            for name in self._columns - history.numbers:
                if not isinstance(cell := row.get(name), str | None) and _is_number(cell):
                    return None  # it is the first number in that column, which a batch notes
        new_keys: list[tuple[int, bytes]] = []
        codes, version = self._codes(row, self._coded, new_keys), history.version
        add = self._recorder.add
        return [partial(add, version, pair, time, codes, new_keys, values, label, known)]

    def stage_label(self, row: Row, y: Any) -> list[Step] | None:
        history, schema = self.history, self._schema
        if history.clock is None or is_missing(y):
            return None
        time = self._time(row) if history.ids is None or schema.time in require_row(row) else None
        if history.ids is None:
            keys = np.array([self._codes(row, self._key_sets)], np.int32)
            event = unlabelled_events(history, np.array([time], history.clock.dtype), keys).item()
        else:
            pair = id_of(_cell(row, schema.id), schema.strip)
            event = -1 if pair is None else history.ids.find_one(*pair)
            named = [name in row for name in self._key_columns]
            codes = self._codes(row, self._key_sets) if all(named) else []
            if event < 0 or any(named) != all(named) or not self._is(event, time, codes):
                return None
        return self._stage_label(event, row, y, False) if event >= 0 else None

    def _stage_label(self, event: int, row: Row, y: Any, is_event: bool) -> list[Step] | None:
        if is_missing(y):
            return []
        history = self.history
        label, own, due = self._label(row, y, history.room.times.item(event))
        old = history.labels_of(event, history.room)
        if label != label or (new := old.after(label, own, due, is_event)) is None:
            return None
        return [partial(self._recorder.relabel, history.version, event, new)] * (new != old)

    def _is(self, event: int, time: Tick | None, codes: list[int]) -> bool:
        room = self.history.room
        pairs = zip(room.codes[event].tolist(), codes, strict=False)
        return time in (None, room.times.item(event)) and all(
            held in (code, UNKNOWN_KEY) for held, code in pairs
        )

    # Reading cells

    def _time(self, row: Row) -> Tick:
        name, (last_cell, tick) = self._schema.time, self._last_time
        if (cell := _cell(row, name)) is not last_cell:
            self._last_time = _, tick = cell, tick_of(cell, name, self.history.clock)  # type: ignore[arg-type]
        return tick

    def _codes(
        self, row: Row, wanted: _Wanted, new_keys: list[tuple[int, bytes]] | None = None
    ) -> list[int]:
        """The code of each key. If `new_keys` collects them, unseen ones get the next codes."""
        codes, encoder, plain = [], self.encoder, self.encoder.plain_types
        for position, columns, cells_of, known in wanted:
            try:
                cells = cells_of(row)
            except (KeyError, TypeError, IndexError):
                cells = [_cell(row, name) for name in columns]  # it names the column
            is_plain = plain.issuperset(map(type, cells)) if columns[1:] else type(cells) in plain
            code: Any = known.get(cells) if is_plain else None
            if code is None and (code := encoder.find(position, [cells], is_plain)[0]) == ABSENT:
                code = encoder.respelled(position, cells)
                if isinstance(code, bytes) and new_keys is not None:
                    new_keys.append((position, code))
                    code = len(self.history.keys[position])
            codes.append(UNSEEN_KEY if type(code) is bytes else code)
        return codes

    def _label(self, row: Row, y: Any, time: Tick) -> tuple[float, Tick | None, Tick | None]:
        """A label, its own time and the end of its delay. It is NaN if a batch must look at it."""
        history, schema, label, own = self.history, self._schema, self.encoder.label_of(y), None
        if (name := schema.label_time) is not None:
            if name not in row:
                label = np.nan
            elif not is_missing(cell := row[name]):
                assert history.clock is not None
                if cell == "" or (own := tick_of(cell, name, history.clock)) < time:
                    label = np.nan
        return label, own, schema.delay and time + schema.delay.size


def _values(row: Row, names: Sequence[str]) -> list[float]:
    values = []
    for name in names:
        values.append(value_of(_cell(row, name), name))
    return values


def _is_number(cell: Any) -> bool:
    return counts_numbers([cell], Spans.from_bytes([key_of(cell)]))


def _cell(row: Row, name: Any) -> Any:
    try:
        return row[name]
    except (KeyError, TypeError, IndexError):
        raise ValueError(unknown_column(name, list(require_row(row).keys()))) from None


def require_row(row: Any) -> Row:
    if not hasattr(row, "keys"):
        raise TypeError(f"One row is a dict of column: value; got {row!r:.60}.")
    return row


def as_frame(row: Row) -> Frame:
    names = list(require_row(row).keys())
    return Frame(names, lambda i: [row[names[i]]], 1)
