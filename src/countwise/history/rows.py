"""Reading a batch of rows: keys, times, values, ids and labels, with every cell checked."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.columns.codes import Encoded
from countwise.columns.frames import Frame, as_arrow, as_objects, is_text, values_at
from countwise.columns.key_sets import KeySet
from countwise.columns.key_sets import Rows as KeyRows
from countwise.columns.labels import Labelling, one_column
from countwise.columns.spellings import CountedValues
from countwise.columns.times import Clock, read_times
from countwise.core.arrays import Array, offsets_of
from countwise.definitions.classes import positions
from countwise.definitions.keys import MISSING, is_missing
from countwise.definitions.numbers import NO_NUMBER
from countwise.history.aggregates.exact_sum import LARGEST
from countwise.history.events import MISSING_KEY, UNKNOWN_KEY, Corrections, Events, no_time
from countwise.history.ids import read_ids
from countwise.history.labels import (
    Classes,
    joined_classes,
    no_label_delay,
    no_label_times,
    require_same_kind,
)
from countwise.history.schema import Schema
from countwise.kernels.key_table import KeyTable
from countwise.kernels.strings import Spans
from countwise.kernels.threads import map_threads

_NO_KEYS = Spans.from_bytes([])
_ROWS_WORTH_THREADS = 20_000


class Rows(NamedTuple):
    """Events and labels on their way into a history, in the order in which they came.

    Codes are positions in `keys`, and labels in `classes`. A label that has no time of its own has
    `no_time` as its time, as have rows whose time was not read.
    """

    events: Events
    keys: Sequence[Spans]
    clock: Clock | None
    classes: Classes
    ids: Array | None
    name_of: Callable[[int], str]  # a row, for a message
    numbers: Collection[str] = ()  # the key columns that came as numbers
    corrections: Corrections = MappingProxyType({})  # only the events of another history have them

    @classmethod
    def joined(cls, parts: Sequence["Rows"], labelling: Labelling) -> "Rows":
        parts = [part for part in parts if part.events.size] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        clock, classes = parts[0].clock, parts[0].classes
        for part in parts:
            clock = common_clock(clock, part.clock)
            classes = joined_classes(classes, part.classes, labelling)
        classes = classes and labelling.with_types(classes)
        tables = [KeyTable() for _ in parts[0].keys]
        events = [
            p.with_classes(classes).events.recoded([*map(KeyTable.add, tables, p.keys)])
            for p in parts
        ]
        starts = offsets_of(np.array([part.events.size for part in parts]))

        def name_of(row: int) -> str:
            part = int(starts.searchsorted(row, "right")) - 1
            return parts[part].name_of(row - starts[part])

        ids = None if parts[0].ids is None else np.concatenate([part.ids for part in parts])
        numbers = {name for part in parts for name in part.numbers}
        keys = [table.keys for table in tables]
        return cls(Events.joined(events), keys, clock, classes, ids, name_of, numbers)

    @property
    def encoded(self) -> list[Encoded]:
        return list(map(Encoded, self.events.codes.T, self.keys))

    def with_classes(self, classes: Classes) -> "Rows":
        if not self.classes or not classes:
            return self._replace(classes=classes)
        slots = positions(self.classes, classes).astype(np.float64)
        corrections = {
            row: held.renumbered(slots.tolist()) for row, held in self.corrections.items()
        }
        return self._replace(
            events=self.events.relabelled(slots), classes=classes, corrections=corrections
        )

    def take(self, rows: Array) -> "Rows":
        """`rows` are in ascending order."""
        return self._replace(
            events=self.events.take(rows),
            ids=None if self.ids is None else self.ids[rows],
            name_of=lambda row: self.name_of(rows[row]),
            corrections=taken(self.corrections, rows),
        )


def taken(corrections: Corrections, rows: Array) -> dict[int, Any]:
    """The corrections of some rows, given in ascending order, by their positions among those."""
    if len(rows) < len(corrections):
        return {i: corrections[row] for i, row in enumerate(rows.tolist()) if row in corrections}
    held = np.fromiter(corrections, np.int64, len(corrections))
    held = held[np.isin(held, rows)]
    return dict(
        zip(rows.searchsorted(held).tolist(), map(corrections.get, held.tolist()), strict=True)
    )


class Reader:
    """Reads a frame. `clock` and `counted` are those of the history that the rows are for."""

    def __init__(
        self,
        frame: Frame,
        schema: Schema,
        n_threads: int,
        clock: Clock | None = None,
        counted: Mapping[str, CountedValues] = {},
    ) -> None:
        self.frame, self.schema, self.clock = frame, schema, clock
        self.n_threads = n_threads = n_threads if frame.n_rows >= _ROWS_WORTH_THREADS else 1
        self.place_of: Callable[[int], str] | None = None  # as in a Batch
        self.counted = counted
        self.key_rows = KeyRows({}, frame.n_rows, n_threads)  # the key columns that were read last

    def times(self) -> Array:
        name = self.schema.time
        times, clock = read_times(self.frame.column(name), name, self.clock)
        if len(times):
            self.schema.check_clock(clock)
            self.clock = clock
        return times.astype(self.dtype, copy=False)

    @property
    def dtype(self) -> type:
        return np.int64 if self.clock is None else self.clock.dtype

    def keys(self, key_sets: Sequence[KeySet], read_as: str | None = None) -> list[Encoded]:
        """A key with a missing member has the code MISSING_KEY.

        `read_as` is the counted column whose spellings the values are to have, if not their own.
        """
        counted = self.counted
        if counted and read_as is not None:
            counted = {name: counted[read_as] for (name,) in key_sets}
        rows = self.schema.key_schema_of(key_sets).rows(self.frame, self.n_threads, counted)
        if read_as is None:
            self.key_rows = rows

        def encoded(key_set: KeySet) -> Encoded:
            codes, keys = rows[key_set]
            stays = np.zeros(keys.size, bool)
            stays[codes] = True  # a spelling that no row has must not count as seen
            if not self.schema.counts_missing(key_set if read_as is None else (read_as,)):
                stays &= ~_have_a_missing_member(keys)
            if stays.all():
                return Encoded(codes, keys)
            renumbered = np.where(stays, stays.cumsum() - 1, MISSING_KEY).astype(np.int32)
            return Encoded(renumbered[codes], keys.take(np.flatnonzero(stays)))

        return map_threads(encoded, key_sets, rows.n_threads)

    def values(self, names: Collection[str]) -> Array:
        """[row, column of values]. The columns that are not named are NaN."""
        values = np.empty((self.frame.n_rows, len(self.schema.values)))
        for i, name in enumerate(self.schema.values):
            values[:, i] = read_values(self.frame.column(name), name) if name in names else np.nan
        return values

    def events(self, y: Any, labelling: Labelling, columns: Collection[str] | None = None) -> Rows:
        """`columns` are the values and distinct columns to read, if not all."""
        schema = self.schema
        columns = (*schema.values, *schema.distinct) if columns is None else columns
        wanted = [s for s in schema.coded if s in schema.key_sets or s[0] in columns]
        return self._rows(self.times(), wanted, self.values(columns), y, labelling, True)

    def times_and_labels(self, y: Any, labelling: Labelling) -> Rows:
        """Events whose keys and values are unknown."""
        values = np.broadcast_to(np.nan, (self.frame.n_rows, len(self.schema.values)))
        return self._rows(self.times(), (), values, y, labelling, True)

    def labels(self, y: Any, labelling: Labelling) -> Rows:
        """Rows that name events: by their ids, or else by their keys and times."""
        schema, names = self.schema, self.frame.names
        has_time = schema.id is None or schema.time in names
        wanted = [s for s in schema.key_sets if schema.id is None or set(s) <= set(names)]
        return self._rows(
            self.times() if has_time else None, wanted, self.values(()), y, labelling, False
        )

    def _rows(
        self,
        times: Array | None,
        key_sets: Sequence[KeySet],
        values: Array,
        y: Any,
        labelling: Labelling,
        are_events: bool,
    ) -> Rows:
        schema, size = self.schema, self.frame.n_rows
        never = np.broadcast_to(self.dtype(no_time(self.dtype)), size)
        codes, no_labels = (
            np.empty((size, len(schema.coded)), np.int32),
            np.broadcast_to(np.nan, size),
        )
        times = never if times is None else times
        unlabelled = Events(times, codes, values, no_labels, never, np.full(size, are_events))
        column = None if schema.id is None else self.frame.column(schema.id)

        def read_keys() -> list[Spans]:
            keys = dict(zip(key_sets, self.keys(key_sets) if key_sets else (), strict=True))
            for position, key_set in enumerate(schema.coded):
                codes[:, position] = keys[key_set].codes if key_set in keys else UNKNOWN_KEY
            return [keys[s].keys if s in keys else _NO_KEYS for s in schema.coded]

        jobs: list[Callable[[], Any]] = [
            read_keys,
            lambda: None if schema.id is None else read_ids(column, schema.id, schema.strip),
            lambda: self._with_labels(unlabelled, y, labelling),
        ]
        spans, ids, (events, classes) = map_threads(lambda job: job(), jobs, self.n_threads)
        place_of = self.place_of

        def name_of(row: int) -> str:
            own = "" if column is None else f" {values_at(column, np.array([row]))[0]!s:.60}"
            return f"event{own} " + (f"({place_of(row)})" if place_of else f"in row {row}")

        return Rows(events, spans, self.clock, classes, ids, name_of, self.key_rows.numbers)

    def _with_labels(self, events: Events, y: Any, labelling: Labelling) -> tuple[Events, Classes]:
        """A missing label is one that is not known yet."""
        schema = self.schema
        column = np.empty(0) if y is None else one_column(y, "y", events.size)
        rows = rows_with_a_value(column)
        classes = None if labelling.target_type == "numeric" else labelling.classes or []
        if len(rows):
            if schema.delay is None and schema.label_time is None:
                raise no_label_delay()
            if schema.label_time not in (None, *self.frame.names):
                raise no_label_times(str(schema.label_time))
            is_whole, labels = len(rows) == events.size, np.full(events.size, np.nan)
            classes, read = labelling.read(
                column if is_whole else column.take(rows), None, len(rows)
            )
            labels[slice(None) if is_whole else rows] = (
                read.values if classes is None else read.slots
            )
            events = events._replace(labels=labels)
            if schema.label_time is not None:
                events = events._replace(label_times=self.label_times(rows))
        if classes is not None and schema.default_label is not None:
            if labelling.typed:
                require_same_kind(schema.default_label, classes)
            found, classes = classes, labelling.joined([schema.default_label], classes, None)
            events = events.relabelled(positions(found, classes))
        return events, classes and labelling.with_types(classes)

    def label_times(self, rows: Array) -> Array:
        """For each row the time of its label, if it has one and is among these."""
        name, size = self.schema.label_time, self.frame.n_rows
        times: Array = np.full(size, no_time(self.dtype), self.dtype)
        if name is not None and name in self.frame.names:
            column, is_timed = self.frame.column(name), np.zeros(size, bool)
            is_timed[rows_with_a_value(one_column(column, name, size), blank_is_missing=True)] = (
                True
            )
            if len(rows := rows[is_timed[rows]]):
                times[rows], _ = read_times(column, name, self.clock, rows)
        return times


def common_clock(ours: Clock | None, theirs: Clock | None) -> Clock | None:
    if ours is not None and theirs is not None and ours is not theirs:
        raise ValueError(
            f"Each time is {ours.value} in one history and {theirs.value} in the other, so they "
            "cannot be put in order. Give all times the same way."
        )
    return ours or theirs


def _have_a_missing_member(keys: Spans) -> Array:
    if not keys.size or MISSING not in keys.data[keys.starts.min() : keys.ends.max()].tobytes():
        return np.zeros(keys.size, bool)
    return np.asarray(pc.match_substring(keys.to_arrow(), MISSING))


def rows_with_a_value(column: Any, blank_is_missing: bool = False) -> Array:
    if isinstance(column, np.ndarray):
        missing = np.fromiter(map(is_missing, column), bool, len(column))
        if blank_is_missing:
            missing |= np.array(
                [isinstance(cell, str) and not cell.strip() for cell in column], bool
            )
    elif pa.types.is_dictionary(column.type):
        return rows_with_a_value(column.cast(column.type.value_type), blank_is_missing)
    elif blank_is_missing and is_text(column.type):
        missing = pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True).to_numpy()
    elif column.null_count or pa.types.is_floating(column.type):
        missing = column.is_null(nan_is_null=True).to_numpy()
    else:
        return np.arange(len(column), dtype=np.int32)
    return np.flatnonzero(~missing).astype(np.int32)


def read_values(column: Any, name: str) -> Array:
    """A value column as floats, with NaN for what is missing."""
    array = as_arrow(column)
    if array is None or not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        if array is not None and pa.types.is_decimal(array.type):  # a direct cast may misround
            return read_values(array.cast(pa.string()).cast(pa.float64()), name)
        values = as_objects(column) if array is None else array.to_pylist()
        return np.array([value_of(value, name, row) for row, value in enumerate(values)], float)
    numbers = np.asarray(array.to_numpy(), np.float64)
    if len(numbers) and max(np.fmax.reduce(numbers), -np.fmin.reduce(numbers)) >= LARGEST:
        row = int(np.argmax(np.abs(numbers) >= LARGEST))
        value_of(numbers[row], name, row)
    return numbers


def value_of(value: Any, name: str, row: int | None = None) -> float:
    if type(value) is float and -LARGEST < value < LARGEST:
        return value
    if is_missing(value) or (isinstance(value, str) and NO_NUMBER.fullmatch(value.strip())):
        return np.nan
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    number = isinstance(value, int | float | np.integer | np.floating | np.bool_ | Decimal)
    with suppress(OverflowError):
        if number and not isinstance(value, np.timedelta64) and not abs(float(value)) >= LARGEST:
            return float(value)
    place = "" if row is None else f" in row {row}"
    raise ValueError(
        f"The value {name!r}{place} is {value!r:.60}, and must be a number below {LARGEST:g} in "
        "size, or missing."
    )
