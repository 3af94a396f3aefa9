"""Reading a batch of rows: keys, times, values, ids and labels, with every cell checked."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.columns.codes import Encoded
from countwise.columns.frames import Frame, as_arrow, as_objects, is_text, values_at
from countwise.columns.key_sets import KeySet
from countwise.columns.key_sets import Rows as KeyRows
from countwise.columns.labels import Labelling, one_column
from countwise.columns.spellings import CountedValues
from countwise.columns.times import read_times
from countwise.core.arrays import Array
from countwise.core.threads import map_threads
from countwise.definitions.classes import positions
from countwise.definitions.keys import MISSING, is_missing
from countwise.definitions.numbers import NO_NUMBER
from countwise.history.aggregates.exact_sum import LARGEST
from countwise.history.encoder import Encoder
from countwise.history.events import MISSING_KEY, UNKNOWN_KEY, Events, no_time
from countwise.history.history import History
from countwise.history.ids import read_ids
from countwise.history.labels import (
    Classes,
    no_label_delay,
    no_label_times,
    require_same_kind,
)
from countwise.history.rows import NO_KEYS, Rows
from countwise.history.schema import Schema
from countwise.history.small_columns import as_array, as_cells, as_ticks, small_column
from countwise.kernels.strings import Spans

_ROWS_WORTH_THREADS = 20_000
_NAN = np.float64(np.nan)


class Reader:
    """Reads a frame, for a history if there is one. With an `encoder` it gives that one's codes."""

    def __init__(
        self,
        frame: Frame,
        schema: Schema,
        n_threads: int,
        history: History | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.frame, self.schema, self.encoder = frame, schema, encoder
        self.clock = None if history is None else history.clock
        self.counted: Mapping[str, CountedValues] = {} if history is None else history.values
        self.n_threads = n_threads = n_threads if frame.n_rows >= _ROWS_WORTH_THREADS else 1
        self.place_of: Callable[[int], str] | None = None  # as in a Batch
        self.key_rows: KeyRows | None = None  # the key columns that were read last
        self._classes = None if history is None else history.classes
        self._numbers: set[str] = set()

    @cached_property
    def times(self) -> Array:
        name = self.schema.time
        if (ticks := as_ticks(small_column(self.frame, name), self.clock)) is not None:
            return ticks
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
        if (encoder := self.encoder) is None:
            return self._own_keys(key_sets, read_as)
        found, coded = [], self.schema.coded
        for key_set in key_sets:
            position = coded.index(key_set if read_as is None else (read_as,))
            members: Any = [as_cells(small_column(self.frame, name), "iuOU") for name in key_set]
            if None in members or (encoded := encoder.of_cells(position, members)) is None:
                break
            found.append(encoded)
            for name, cells in zip(key_set, members, strict=True):
                if type(next((cell for cell in cells if cell is not None), None)) is int:
                    self._numbers.add(name)
        rest = key_sets[len(found) :]
        for key_set, own in zip(rest, self._own_keys(rest, read_as), strict=True):
            found.append(
                encoder.of_encoded(coded.index(key_set if read_as is None else (read_as,)), own)
            )
        return found

    def _own_keys(self, key_sets: Sequence[KeySet], read_as: str | None) -> list[Encoded]:
        if not key_sets:
            return []
        counted = self.counted
        if counted and read_as is not None:
            counted = {name: counted[read_as] for (name,) in key_sets}
        rows = self.schema.key_schema_of(key_sets).rows(self.frame, self.n_threads, counted)
        if read_as is None:
            self.key_rows = rows
            self._numbers.update(rows.numbers)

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
            small = as_array(small_column(self.frame, name), "iuf") if name in names else None
            if small is not None and not np.count_nonzero(np.abs(small, dtype=float) >= LARGEST):
                values[:, i] = small
            else:
                values[:, i] = (
                    read_values(self.frame.column(name), name) if name in names else np.nan
                )
        return values

    def events(
        self, y: Any, labelling: Labelling | None, columns: Collection[str] | None = None
    ) -> Rows:
        """`columns` are the values and distinct columns to read, if not all."""
        schema = self.schema
        columns = (*schema.values, *schema.distinct) if columns is None else columns
        wanted = [s for s in schema.coded if s in schema.key_sets or s[0] in columns]
        return self._rows(self.times, wanted, self.values(columns), y, labelling, True)

    def times_and_labels(self, y: Any, labelling: Labelling | None) -> Rows:
        """Events whose keys and values are unknown."""
        values = np.broadcast_to(np.nan, (self.frame.n_rows, len(self.schema.values)))
        return self._rows(self.times, (), values, y, labelling, True)

    def labels(self, y: Any, labelling: Labelling | None) -> Rows:
        """Rows that name events: by their ids, or else by their keys and times."""
        schema, names = self.schema, self.frame.names
        has_time = schema.id is None or schema.time in names
        wanted = [s for s in schema.key_sets if schema.id is None or set(s) <= set(names)]
        return self._rows(
            self.times if has_time else None, wanted, self.values(()), y, labelling, False
        )

    def _rows(
        self,
        times: Array | None,
        key_sets: Sequence[KeySet],
        values: Array,
        y: Any,
        labelling: Labelling | None,
        are_events: bool,
    ) -> Rows:
        schema, size = self.schema, self.frame.n_rows
        never, coded = _repeated(self.dtype(no_time(self.dtype)), size), schema.coded
        codes, no_labels = np.empty((size, len(coded)), np.int32), _repeated(_NAN, size)
        times = never if times is None else times
        unlabelled = Events(times, codes, values, no_labels, never, np.full(size, are_events))
        column = None
        if schema.id is not None:
            column = as_array(small_column(self.frame, schema.id), "iu")
            column = self.frame.column(schema.id) if column is None else column

        def read_keys() -> list[Spans]:
            keys = dict(zip(key_sets, self.keys(key_sets), strict=True))
            for position, key_set in enumerate(coded):
                codes[:, position] = keys[key_set].codes if key_set in keys else UNKNOWN_KEY
            return [keys[s].keys if s in keys else NO_KEYS for s in coded]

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

        n_known = () if self.encoder is None else self.encoder.n_known
        return Rows(events, spans, self.clock, classes, ids, name_of, self._numbers, {}, n_known)

    def _with_labels(
        self, events: Events, y: Any, labelling: Labelling | None
    ) -> tuple[Events, Classes]:
        """A missing label is one that is not known yet. Without a `labelling`, `y` is encoded."""
        schema = self.schema
        if labelling is None:
            if len(rows := (y == y).nonzero()[0]):
                events = events._replace(labels=y, label_times=self._times_of_labels(rows))
            return events, self._classes
        column = np.empty(0) if y is None else one_column(y, "y", events.size)
        rows = rows_with_a_value(column)
        classes = None if labelling.target_type == "numeric" else labelling.classes or []
        if len(rows):
            label_times = self._times_of_labels(rows)
            is_whole, labels = len(rows) == events.size, np.full(events.size, np.nan)
            classes, read = labelling.read(
                column if is_whole else column.take(rows), None, len(rows)
            )
            labels[slice(None) if is_whole else rows] = (
                read.values if classes is None else read.slots
            )
            events = events._replace(labels=labels, label_times=label_times)
        if classes is not None and schema.default_label is not None:
            if labelling.typed:
                require_same_kind(schema.default_label, classes)
            found, classes = classes, labelling.joined([schema.default_label], classes, None)
            events = events.relabelled(positions(found, classes))
        return events, classes and labelling.with_types(classes)

    def _times_of_labels(self, rows: Array) -> Array:
        name = self.schema.label_time
        if name is None and self.schema.delay is None:
            raise no_label_delay()
        if name is not None and name not in self.frame.names:
            raise no_label_times(name)
        return self.label_times(rows)

    def label_times(self, rows: Array) -> Array:
        """For each row the time of its label, if it has one and is among these."""
        name, size, never = self.schema.label_time, self.frame.n_rows, no_time(self.dtype)
        if name is None or name not in self.frame.names:
            return _repeated(self.dtype(never), size)
        times: Array = np.full(size, never, self.dtype)
        column, is_timed = self.frame.column(name), np.zeros(size, bool)
        is_timed[rows_with_a_value(one_column(column, name, size), blank_is_missing=True)] = True
        if len(rows := rows[is_timed[rows]]):
            times[rows], _ = read_times(column, name, self.clock, rows)
        return times


def _repeated(value: np.generic, size: int) -> Array:
    """`np.broadcast_to(value, size)`, in a third of the time."""
    return np.ndarray(size, value.dtype, value.tobytes(), 0, (0,))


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
