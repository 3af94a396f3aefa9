"""A history: its events, what is left of the compacted ones, and the indexes derived from both."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from secrets import token_hex
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from countwise.columns.spellings import CountedValues, values_in
from countwise.columns.times import Clock, Tick
from countwise.core.arrays import Array
from countwise.core.locking import Step, assign
from countwise.core.threads import map_threads, thread_count
from countwise.definitions.classes import positions
from countwise.definitions.keys import MISSING, SEPARATOR
from countwise.definitions.spellings import FROM_NUMBERS
from countwise.history.archive import Archive
from countwise.history.editor import Editor
from countwise.history.events import (
    CHANGEABLE,
    UNKNOWN_KEY,
    Corrections,
    Events,
    Timeline,
    mark_codes,
    timelines,
)
from countwise.history.hash_index import HashIndex
from countwise.history.index import ARCHIVED, FEW, KEYED, Index, Indexes, Stream
from countwise.history.labels import Classes, Labels
from countwise.history.rows import Rows, taken
from countwise.history.schema import Recipe, Schema, requests_of
from countwise.history.series import Version, series_of, split
from countwise.kernels.key_table import KeyTable
from countwise.kernels.strings import Spans

_NO_ROWS = np.empty(0, np.int64)
_EVENTS_WORTH_THREADS = 20_000


class Compacted(NamedTuple):
    """What is known of the events that are no longer held one by one."""

    n_events: int = 0
    n_labels: int = 0
    first: Tick | None = None  # the time of the first of them
    last: Tick | None = None  # and of the last
    watermark: Tick | None = None  # a query must look only at later times
    digest: int = 0  # a sum of hashes of their ids and labels
    # 0.2.0 kept each key's entries, and not which were of one event. Its events are in the archives
    # from the start, and up to this time a label is taken without finding its event.
    unlinked_until: Tick | None = None

    def together(self, other: "Compacted") -> "Compacted":
        def either(choose: Callable[..., Tick | None], field: str) -> Tick | None:
            times = getattr(self, field), getattr(other, field)
            return choose((time for time in times if time is not None), default=None)

        return Compacted(
            self.n_events + other.n_events,
            self.n_labels + other.n_labels,
            either(min, "first"),
            either(max, "last"),
            either(max, "watermark"),
            (self.digest + other.digest) % 2**64,
            either(max, "unlinked_until"),
        )


class Update(NamedTuple):
    """A checked change of one version of a history. The new events are already in `room`."""

    version: int
    room: Events
    size: int
    new_ids: HashIndex | None
    new_keys: Sequence[KeyTable | None]  # of each coded column
    numbers: frozenset[str]
    rows: Array  # the events that get another label, in ascending order
    labels: Array
    label_times: Array
    corrections: Corrections
    erased: tuple[Array, Array] = _NO_ROWS, _NO_ROWS  # the rows and columns of codes to erase


class _MissingStaysMissing(CountedValues):
    """A missing value has no history, even where a text such as "N/A" has one."""

    def __init__(self, name: str, values: CountedValues) -> None:
        super().__init__(name, values.noted)
        self._values = values

    def shapes(self) -> Collection[str]:
        return self._values.shapes()

    def has(self, keys: Spans) -> Array:
        return self._values.has(keys)

    def key_for(self, value: Any, own: bytes) -> bytes:
        return own if own == MISSING else self._values.key_for(value, own)


@dataclass(eq=False)
class History:
    """Events, labels and erasures change it in place. Every other change makes a new one."""

    schema: Schema
    clock: Clock | None  # None until there is a time
    classes: Classes
    keys: Sequence[KeyTable]  # of each coded column
    room: Events  # the events are its first rows
    size: int
    ids: HashIndex | None  # the number of an id is the row of its event
    corrections: dict[int, Labels]
    archives: dict[Stream, Archive]
    compacted: Compacted = field(default_factory=Compacted)
    numbers: frozenset[str] = frozenset()  # the key columns that came as numbers

    version: int = field(default=0, init=False)
    indexed: tuple[Recipe, Indexes] | None = field(default=None, init=False)
    derived: dict[str, Any] = field(default_factory=dict, init=False)  # it outlasts updates
    _editors: dict[int, Editor] = field(default_factory=dict, init=False)
    views: WeakSet["View"] = field(default_factory=WeakSet, init=False)

    @classmethod
    def empty(cls, schema: Schema, clock: Clock | None, classes: Classes) -> "History":
        dtype = np.int64 if clock is None else clock.dtype
        widths = len(schema.values) + len(schema.distinct), *[int(classes is None)] * 2
        archives = {s: Archive.empty(n, dtype) for s, n in zip(ARCHIVED, widths, strict=True)}
        keys, ids = [KeyTable() for _ in schema.coded], None if schema.id is None else HashIndex()
        return cls(schema, clock, classes, keys, Events.empty(schema, dtype), 0, ids, {}, archives)

    @property
    def events(self) -> Events:
        return self.room.take(slice(self.size))

    @property
    def is_empty(self) -> bool:
        return not (self.size or self.compacted.n_events or self.compacted.n_labels)

    @property
    def n_events(self) -> int:
        has_only_events = self.compacted.unlinked_until is None
        held = self.size if has_only_events else np.count_nonzero(self.events.is_event)
        return self.compacted.n_events + int(held)

    @property
    def n_held(self) -> int:
        """The events and archived entries, to which the cost of a copy is proportional."""
        return self.size + sum(archive.entries.size for archive in self.archives.values())

    @property
    def n_labels(self) -> int:
        """The events that were given a label."""
        return self.compacted.n_labels + int(np.count_nonzero(self.events.is_labelled))

    @property
    def period(self) -> tuple[Tick, Tick] | None:
        """The times of the first and the last event."""
        times = self.events.times
        ends = [times.min().item(), times.max().item()] if self.size else []
        ends += [time for time in (self.compacted.first, self.compacted.last) if time is not None]
        return (min(ends), max(ends)) if ends else None

    @property
    def latest(self) -> Tick | None:
        """The time of the last event. Only the events added since the last call are looked at."""
        n_seen, latest = self.derived.get("latest", (0, self.compacted.last))
        if n_seen < self.size:
            time = self.room.times[n_seen : self.size].max().item()
            self.derived["latest"] = _, latest = (
                self.size,
                time if latest is None else max(latest, time),
            )
        return latest

    @cached_property
    def values(self) -> dict[str, CountedValues]:
        """What has been counted of each column."""
        noted = {name: {FROM_NUMBERS} for name in self.numbers}
        values = values_in(dict(zip(self.schema.coded, self.keys, strict=True)), noted)
        if self.schema.missing_is_key:
            return values
        return {name: _MissingStaysMissing(name, counted) for name, counted in values.items()}

    def labels_of(self, row: int, room: Events) -> Labels:
        if row in self.corrections:
            return self.corrections[row]
        label = room.labels.item(row)
        return Labels(((room.label_times.item(row), label),) if label == label else ())

    def as_rows(self) -> Rows:
        """Its events, on their way into another history."""
        events, ids = self.events, None if self.ids is None else self.ids.pairs

        def name_of(row: int) -> str:
            assert self.clock is not None
            own = "" if ids is None or ids[row, 1] else f" {ids[row, 0]}"
            return f"event{own} at {self.clock.shown(events.times[row])} in the other history"

        keys, numbers = [table.keys for table in self.keys], self.numbers
        return Rows(events, keys, self.clock, self.classes, ids, name_of, numbers, self.corrections)

    # The indexes

    def timelines(
        self, streams: Collection[Stream], rows: Array | None = None
    ) -> dict[Stream, Timeline]:
        """Those of all events, or of some rows in ascending order."""
        events = self.events if rows is None else self.room.take(rows)
        corrections = self.corrections if rows is None else taken(self.corrections, rows)
        return timelines(events, corrections, self.schema, self.classes, streams)

    def indexes(self, recipe: Recipe) -> Indexes:
        """They are built on first use, and then follow each update."""
        indexed = self.indexed
        if indexed is not None and indexed[0] is not recipe and indexed[0].needs == recipe.needs:
            self.indexed = indexed = recipe, indexed[1]
        if indexed is None or indexed[0] is not recipe:
            requests, shared = requests_of(self.schema, recipe, self.classes, self.clock), Version()
            indexes = {
                s: Index(s, wanted, self.archives.get(s), shared) for s, wanted in requests.items()
            }
            self._editors = {}
            lines, n_key_sets = self.timelines(requests), len(self.schema.key_sets)

            def fill(stream: Stream) -> None:
                indexes[stream].expect(len(lines[stream].order) * n_key_sets * (stream in KEYED))
                for piece in lines[stream].pieces(stream, n_key_sets):
                    indexes[stream].add(piece)

            is_large = self.size > _EVENTS_WORTH_THREADS
            map_threads(fill, lines, thread_count(recipe.n_jobs) if is_large else 1)
            self.indexed = indexed = recipe, indexes
        return indexed[1]

    def make_room(self) -> None:
        """Move the events to where they can grow in place, which the next event would else do."""
        self.room = self.room.with_room(self.size + 1)
        if self.ids is not None:
            self.ids.grow()

    # Changes in place. Each is safe to call again after an interruption, which costs the indexes.

    def apply(self, update: Update) -> None:
        if update.version != self.version:
            return
        indexed, self.indexed = self.indexed, None
        indexes: Indexes = {} if indexed is None else indexed[1]
        changed = [(update.rows, False)]  # rows, and whether more changes than their labels
        if len(erased := update.erased[0]):  # no query finds the entries of an erased key
            self.before_change(erased := np.unique(erased[erased < self.size]))
            if np.isin(update.erased[1], self.schema.distinct_positions).any():
                changed = [(np.setdiff1d(update.rows, erased), False), (erased, True)]
        self.before_change(update.rows)
        for rows, of_events in changed:
            self.edit(indexes, rows, of_events, removes=True)
        new_rows, self.room = np.arange(self.size, update.size if indexes else 0), update.room
        self.room.labels[update.rows] = update.labels
        self.room.label_times[update.rows] = update.label_times
        self.room.codes[update.erased] = UNKNOWN_KEY
        self.corrections.update(update.corrections)
        self._take_in(update)
        vars(self).update(size=update.size, numbers=update.numbers, version=update.version + 1)
        for rows, of_events in [*changed, (new_rows, True)]:
            self.edit(indexes, rows, of_events)
        self.indexed = indexed

    def before_change(self, rows: Array) -> None:
        """Let each view keep what these events hold, before their labels or keys change."""
        for view in self.views if len(rows) else ():
            view.keep(rows, self.room)

    def _take_in(self, update: Update) -> None:
        """An empty table or index is replaced by that of the update, and not added to."""
        if self.ids and update.new_ids:
            self.ids.add(update.new_ids.pairs)
        elif update.new_ids:
            self.ids = update.new_ids
        if update.numbers != self.numbers or not all(self.keys):
            vars(self).pop("values", None)
        pairs = list(zip(self.keys, update.new_keys, strict=True))
        for table, new in pairs:
            if new and table and new is not table:
                table.add(new.keys)
        self.keys = [table or new or table for table, new in pairs]

    def edit(self, indexes: Indexes, rows: Array, of_events: bool, removes: bool = False) -> None:
        """Add or remove the entries of the labels of some rows and, if so told, of their events."""
        if indexes and 0 < len(rows) <= FEW:
            editor = self.editor(indexes, len(rows))
            editor.edit(rows.tolist(), self.corrections, of_events, removes)
        elif indexes and len(rows):
            streams = [stream for stream in indexes if of_events or stream is not Stream.EVENTS]
            for stream, line in self.timelines(streams, rows).items():
                for entries in line.pieces(stream, len(self.schema.key_sets)):
                    (Index.remove if removes else Index.add)(indexes[stream], entries)

    def editor(self, indexes: Indexes, n_rows: int) -> Editor:
        size = 1 if n_rows == 1 else 16 if n_rows <= 16 else FEW
        editor = self._editors.get(size)
        if editor is not None and (editor.room is not self.room or editor.indexes is not indexes):
            self._editors, editor = {}, None  # the others would keep the old arrays alive
        if editor is None:
            editor = Editor(self.schema, self.classes, self.room, indexes, size)
            self._editors[size] = editor
        return editor

    def stage_erasure(self, erased: Sequence[Array]) -> list[Step]:
        """The steps that erase the keys with these codes, of each coded column."""
        codes_of, places = [], []
        for column, (table, some) in enumerate(zip(self.keys, erased, strict=True)):
            codes_of.append(codes := np.arange(len(table), dtype=np.int32))
            codes[some] = UNKNOWN_KEY
            rows = _rows_with(self.events.codes[:, column], some, len(table))
            places.append((rows, np.full(len(rows), column)))
        rows, columns = map(np.concatenate, zip(*places, strict=True))
        no_labels: tuple[Array, Array, Array, Corrections]
        no_labels = _NO_ROWS, self.room.labels[:0], self.room.label_times[:0], {}
        same = self.version, self.room, self.size, None, [None] * len(erased), self.numbers
        keys, archives = self._without(erased), self.recoded_archives(codes_of)
        steps: list[Step] = [
            partial(self.apply, Update(*same, *no_labels, (rows, columns))),
            assign(self, keys=keys, archives=archives),
            partial(vars(self).pop, "values", None),
        ]
        # Only the values of held events were taken out, and all time also counts archived ones.
        has_values = any(len(erased[column]) for column in self.schema.distinct_positions)
        is_all = self.indexed is not None and None in self.indexed[0].windows
        return steps + [assign(self, indexed=None)] * (
            has_values and is_all and self.n_held > self.size
        )

    def stage_removal(self, rows: Array) -> tuple["History", Step]:
        """The history without some events, and the step that hands the indexes over to it."""
        rest = self.only(np.delete(np.arange(self.size), rows))
        in_use = zip(rest.keys, rest.keys_in_use(), strict=True)
        rest.keys = self._without(
            [np.delete(np.arange(len(table)), some) for table, some in in_use]
        )

        def hand_over() -> None:
            indexed, self.indexed = self.indexed, None
            if indexed is not None:
                self.edit(indexed[1], np.unique(rows), True, removes=True)
                rest.indexed = indexed

        return rest, hand_over

    def _without(self, erased: Sequence[Array]) -> list[KeyTable]:
        """The tables with a tombstone in place of some keys. All others keep their codes."""
        tables, mark = list(self.keys), MISSING + token_hex(8).encode()  # no other key has it
        for column, codes in enumerate(erased):
            if len(codes):
                n_members, keys = len(self.schema.coded[column]), tables[column].keys
                stones = [SEPARATOR.join([mark + b"%d" % code] * n_members) for code in codes]
                tables[column] = KeyTable.of(_replaced(keys, codes, Spans.from_bytes(stones)))
        return tables

    # New histories

    def conformed(self, clock: Clock | None, classes: Classes) -> "History":
        """The same, on a clock that it lacked or with more classes."""
        if clock is self.clock and repr(classes) == repr(self.classes):
            return self
        empty = History.empty(self.schema, clock, classes)
        if self.is_empty:
            return empty
        history = self.only(np.arange(self.size))
        history.classes = classes
        if not self.classes:  # then it has no labels yet, or keeps its numeric ones
            is_numeric = self.classes is None
            history.archives |= {s: empty.archives[s] for s in ARCHIVED[1:] if not is_numeric}
            return history
        assert classes is not None
        slots, rows = positions(self.classes, classes), self.as_rows().with_classes(classes)
        history.room.labels[:], history.corrections = rows.events.labels, dict(rows.corrections)
        for stream in ARCHIVED[1:]:
            renumbered = self.archives[stream].renumbered(
                lambda s: s - split(s)[2] + slots[split(s)[2]]
            )
            history.archives[stream] = renumbered
        return history

    def only(self, rows: Array) -> "History":
        """A copy with just these events, which are in ascending order. It shares the keys."""
        return replace(
            self,
            room=self.room.take(rows),
            size=len(rows),
            ids=None if self.ids is None else HashIndex.of(self.ids.pairs[rows])[0],
            corrections=taken(self.corrections, rows),
            archives=dict(self.archives),
        )

    def with_keys(self, kept: Sequence[Array]) -> "History":
        """A copy with just these keys of each coded column, in this order. Others are erased."""
        codes_of = [np.full(len(table), UNKNOWN_KEY, np.int32) for table in self.keys]
        for codes, some in zip(codes_of, kept, strict=True):
            codes[some] = np.arange(len(some))
        keys = [
            KeyTable.of(table.keys.take(some)) for table, some in zip(self.keys, kept, strict=True)
        ]
        room, archives = self.events.recoded(codes_of), self.recoded_archives(codes_of)
        return replace(self, keys=keys, room=room, archives=archives)

    def recoded_archives(self, codes_of: Sequence[Array]) -> dict[Stream, Archive]:
        """The archives with `codes_of[column][code]` for each key. Negative ones are dropped."""
        every_code = np.concatenate(codes_of).astype(np.int64)
        first = np.cumsum([0, *map(len, codes_of)])

        def number(series: Array) -> Array:
            key_sets, keys, slots = split(series)
            return series_of(key_sets, every_code[first[key_sets] + keys]) + slots

        archives = {s: a.renumbered(number) if s in KEYED else a for s, a in self.archives.items()}
        values = archives[Stream.EVENTS].entries.values  # a copy by now
        for column, position in enumerate(self.schema.distinct_positions, len(self.schema.values)):
            is_held = ~np.isnan(values[:, column])
            codes = codes_of[position][values[is_held, column].astype(np.intp)]
            values[is_held, column] = np.where(codes < 0, np.nan, codes)
        return archives

    def keys_in_use(self) -> list[Array]:
        """For each coded column, the codes that an event or an archive has."""
        marks = [np.zeros(len(table) + 2, bool) for table in self.keys]  # the last two are no key's
        for column, marked in enumerate(marks):
            mark_codes(self.events.codes, column, 0, marked)
        for stream in (Stream.EVENTS, Stream.LABELS):
            key_sets, keys, _ = split(self.archives[stream].entries.series)
            for column, marked in enumerate(marks):
                marked[keys[key_sets == column]] = True
        values = self.archives[Stream.EVENTS].entries.values[:, len(self.schema.values) :]
        for codes, position in zip(values.T, self.schema.distinct_positions, strict=True):
            marks[position][codes[~np.isnan(codes)].astype(np.intp)] = True
        return [np.flatnonzero(marked[:-2]) for marked in marks]


class View:
    """A history as it is now, to be read by another thread while it goes on changing.

    Making one copies no event. Events are only appended, and the few that change in place are first
    noted in an undo log.
    """

    def __init__(self, history: History) -> None:
        keys = [KeyTable.of_distinct(*_packed(table.keys)) for table in history.keys]
        self._history = replace(history, keys=keys, corrections=dict(history.corrections))
        self._pairs = None if history.ids is None else history.ids.pairs
        self._undo: list[tuple[Array, Events]] = []
        self.size = history.size
        history.views.add(self)

    def keep(self, rows: Array, room: Events) -> None:
        rows = rows[rows < self.size]
        self._undo.append((rows, room.take(rows)))

    @property
    def changed_rows(self) -> Array:
        return np.unique(np.concatenate([_NO_ROWS, *(rows for rows, _ in self._undo)]))

    def history(self) -> History:
        """A history that is only to be read, and whose ids cannot be looked up."""
        events = self._history.events
        copies = {n: getattr(events, n).copy() for n in CHANGEABLE}
        for rows, before in self._undo[::-1]:  # it has every change that the copies may have
            for name, column in copies.items():
                column[rows] = getattr(before, name)
        ids = None if self._pairs is None else HashIndex.of_distinct(self._pairs)
        return replace(self._history, room=events._replace(**copies), ids=ids)


def _packed(keys: Spans) -> tuple[Array, Array]:
    return keys.data, np.append(0, keys.ends)


def _replaced(keys: Spans, codes: Array, others: Spans) -> Spans:
    starts, ends = keys.starts.copy(), keys.ends.copy()
    starts[codes], ends[codes] = others.starts + len(keys.data), others.ends + len(keys.data)
    return Spans.of(np.concatenate([keys.data, others.data]), starts, ends)


def _rows_with(codes: Array, wanted: Array, n_keys: int) -> Array:
    if len(wanted) < 2:
        return np.flatnonzero(codes == wanted.item()) if len(wanted) else _NO_ROWS
    is_wanted = np.zeros(n_keys + 2, bool)  # the last two are no key's
    is_wanted[wanted] = True
    return np.flatnonzero(is_wanted[codes])
