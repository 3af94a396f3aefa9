"""Events as columns, and the entries that they put into each index."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from countwise.columns.times import Tick
from countwise.core.arrays import Array
from countwise.definitions.classes import positions
from countwise.history.aggregates.superseded import LABEL, OTHER_TIME
from countwise.history.group_index import Gatherer, GroupIndex
from countwise.history.growth import resized
from countwise.history.index import KEYED, SUPERSEDED_OF, Stream
from countwise.history.labels import Classes, Labels
from countwise.history.schema import Schema
from countwise.history.series import Entries, series_of
from countwise.kernels.jit import kernel

# Codes that are no key's. Unlike a missing key, an unknown one may be any key: it was erased, or
# was not read.
MISSING_KEY, UNKNOWN_KEY = -1, -2

_PIECE = 2**16
CHANGEABLE = "codes", "labels", "label_times"  # the columns in which an event can change
Corrections = Mapping[int, Labels]  # by row, for the few events whose labels are not plain


def no_time(dtype: DTypeLike) -> Tick:
    return -np.inf if np.dtype(dtype).kind == "f" else np.iinfo(np.int64).min


class Events(NamedTuple):
    times: Array
    codes: Array  # [event, coded column of the schema]
    values: Array  # [event, column], with NaN for what is missing
    labels: Array  # the latest label: a number or the position of its class, or NaN
    label_times: Array  # when that became known
    is_event: Array  # False for a row that only brings a label

    @classmethod
    def empty(cls, schema: Schema, dtype: DTypeLike) -> "Events":
        codes = np.empty((0, len(schema.coded)), np.int32)
        values = np.empty((0, len(schema.values)))
        return cls(
            np.empty(0, dtype), codes, values, np.empty(0), np.empty(0, dtype), np.empty(0, bool)
        )

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.times)

    @property
    def is_labelled(self) -> Array:
        return ~np.isnan(self.labels)

    def take(self, which: Array | slice) -> "Events":
        if isinstance(which, slice):
            return Events(*(column[which] for column in self))
        rows = np.flatnonzero(which) if which.dtype == bool else which
        return Events(*(column.take(rows, axis=0) for column in self))

    def with_room(self, size: int) -> "Events":
        if size <= self.size:
            return self
        size = max(size, self.size + self.size // 4, 64)
        return Events(*(resized(column, size) for column in self))

    def recoded(self, codes_of: Sequence[Array], firsts: Sequence[int] = ()) -> "Events":
        """The events with `codes_of[column][code - first]` for each code from `first` on."""
        codes = self.codes
        for column, (new, first) in enumerate(zip(codes_of, firsts or repeat(0), strict=False)):
            if len(new) and not np.array_equal(new, np.arange(first, first + len(new))):
                codes = codes.copy() if codes is self.codes else codes
                table = np.concatenate([new, [UNKNOWN_KEY, MISSING_KEY]], dtype=np.int32)
                rows = codes[:, column] >= first if first else slice(None)
                codes[rows, column] = table[codes[rows, column] - first]
        return self if codes is self.codes else self._replace(codes=codes)

    def relabelled(self, slots: Array) -> "Events":
        """The events with `slots[position]` in place of each class's position."""
        if np.array_equal(slots, np.arange(len(slots))):
            return self
        held = np.nan_to_num(self.labels, nan=-1).astype(np.intp)
        return self._replace(labels=np.append(slots, np.nan)[held])


class Timeline(NamedTuple):
    """What one stream makes of some events, before that is repeated for each of their keys."""

    order: Array  # the rows that count, in time order
    codes: Array
    times: Array
    values: Array
    slots: Array | None = None  # each row's class
    delay: Tick = 0  # to add to the times

    def starts_before(self, time: Tick) -> bool:
        return len(self.order) > 0 and self.times[self.order[0]] + self.delay < time

    def entries(self, gathered: Gatherer, series: Array) -> Entries:
        """Those of some rows, given the series of their keys."""
        series = series if self.slots is None else series + gathered(self.slots)
        times = gathered(self.times) + self.delay if self.delay else gathered(self.times)
        return Entries(series, times, gathered(self.values))

    def pieces(self, stream: Stream, n_key_sets: int) -> Iterator[Entries]:
        """An entry for each row and key, by series, in pieces of whole keys that suit the cache."""
        order = self.order
        if self.slots is not None:
            order = GroupIndex.of(order, self.slots.astype(np.int32)).rows
        if stream not in KEYED:
            yield self.entries(Gatherer(order), np.zeros(len(order), np.int64))
        for i in range(n_key_sets if stream in KEYED else 0):
            for rows, codes in GroupIndex.of(order, self.codes[:, i]).parts(_PIECE):
                yield self.entries(Gatherer(rows), series_of(i, codes.astype(np.int64)))

    def all_entries(self, stream: Stream, n_key_sets: int) -> Entries:
        """An entry for each row and key, in time order. That of a missing key has no series."""
        if stream not in KEYED:
            return self.entries(Gatherer(self.order), np.zeros(len(self.order), np.int64))
        series = series_of(
            np.arange(n_key_sets), self.codes[self.order, :n_key_sets].astype(np.int64)
        )
        return self.entries(Gatherer(self.order.repeat(n_key_sets)), series.ravel())


@kernel
def mark_codes(codes: Array, column: int, first: int, marks: Array) -> None:
    """Set `marks[code - first]` for a column's codes. Those below `first` set the last mark."""
    for row in range(len(codes)):
        marks[max(codes[row, column] - first, -1)] = True


def time_order(times: Array, rows: Array | None = None) -> Array:
    """Some rows, by default all, in time order. They mostly are in it already."""
    own = times if rows is None else times[rows]
    rows = np.arange(len(times), dtype=np.int32) if rows is None else rows.astype(np.int32)
    return rows if (own[1:] >= own[:-1]).all() else rows[np.argsort(own)]


def default_label(schema: Schema, classes: Classes) -> float | None:
    """As `Events.labels` would hold it."""
    if schema.default_label is None or classes == []:
        return None
    label = schema.default_label
    return float(label if classes is None else positions([label], classes)[0])


def timelines(
    events: Events,
    corrections: Corrections,
    schema: Schema,
    classes: Classes,
    streams: Collection[Stream],
) -> dict[Stream, Timeline]:
    """The timeline of each of these streams. Those that hold the same rows share their order."""
    order = time_order(
        events.times, None if events.is_event.all() else np.flatnonzero(events.is_event)
    )
    values = events.values
    if schema.distinct and Stream.EVENTS in streams:
        codes = events.codes[:, schema.distinct_positions]
        values = np.hstack([values, np.where(codes < 0, np.nan, codes)])
    found = {Stream.EVENTS: Timeline(order, events.codes, events.times, values)}
    if Stream.PRIOR in streams:
        default = default_label(schema, classes)
        final = _final_labels(events, order, schema, default, classes is None)
        found[Stream.LABELS] = found[Stream.PRIOR] = final
        if schema.label_time is not None:
            superseded = _superseded_labels(events, corrections, schema, default, classes is None)
            found |= dict.fromkeys(SUPERSEDED_OF.values(), superseded)
    return {stream: found[stream] for stream in streams}


def _final_labels(
    events: Events, order: Array, schema: Schema, default: float | None, is_numeric: bool
) -> Timeline:
    labels, times, counts = events.labels, events.times, events.is_labelled
    delay = schema.delay_ticks
    if schema.label_time is not None:
        times, delay = np.where(counts, events.label_times, times + delay), 0
    if not counts.all():
        labels = np.where(counts, labels, default or 0)
    if default is None and not counts.all():
        order = time_order(times, np.flatnonzero(counts))
    elif schema.label_time is not None or len(order) < events.size:
        order = time_order(times)
    if is_numeric:
        return Timeline(order, events.codes, times, labels[:, np.newaxis], None, delay)
    no_values = np.empty((events.size, 0))
    return Timeline(order, events.codes, times, no_values, labels.astype(np.int16), delay)


def _superseded_labels(
    events: Events,
    corrections: Corrections,
    schema: Schema,
    default: float | None,
    is_numeric: bool,
) -> Timeline:
    """A default label is superseded by a first label that comes after the delay."""
    dtype = events.times.dtype
    records: list[Any] = [
        (row, known, until, label)
        for row, held in corrections.items()
        for (known, label), (until, _) in pairwise(held.versions)
    ]
    fields = [("row", np.int64), ("known", dtype), ("until", dtype), ("label", np.float64)]
    table = np.array(records, fields)
    rows, known, until, labels = (table[name] for name, _ in fields)
    if default is not None:
        first, due = events.label_times.copy(), events.times + schema.delay_ticks
        np.minimum.at(first, rows, known)
        late = np.flatnonzero(events.is_labelled & (first > due))
        rows, labels = np.append(rows, late), np.append(labels, np.full(len(late), default))
        known, until = np.append(known, due[late]), np.append(until, first[late])
    times, labels = np.concatenate([known, until]), np.tile(labels, 2)
    values = np.empty((len(times), 2))
    values.view(dtype)[:, OTHER_TIME], values[:, LABEL] = np.concatenate([until, known]), labels
    slots = None if is_numeric else labels.astype(np.int16)
    return Timeline(time_order(times), events.codes[np.tile(rows, 2)], times, values, slots)
