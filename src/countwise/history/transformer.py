"""From a history and a frame to features: for queries, for rows in service, and for training."""

import warnings
from collections import defaultdict
from typing import Any

import numpy as np

from countwise.columns.codes import Encoded
from countwise.columns.frames import Frame
from countwise.columns.labels import Labelling
from countwise.columns.times import Clock, Tick
from countwise.core.arrays import Array
from countwise.core.messages import Message, Method, Setting
from countwise.history.batch import Added, Queries, SmallBatch, features_of, slide
from countwise.history.compaction import bulk_time, require_kept
from countwise.history.events import MISSING_KEY, UNKNOWN_KEY, Events, Timeline, no_time, timelines
from countwise.history.features import Layout
from countwise.history.history import History
from countwise.history.index import ARCHIVED, Stream
from countwise.history.rows import Reader, Rows
from countwise.history.schema import Recipe, check_lengths, requests_of
from countwise.history.sliding import SlidingWindows, can_slide
from countwise.history.updates import require_same_events, update_of
from countwise.kernels.key_table import ABSENT
from countwise.kernels.strings import Spans
from countwise.kernels.threads import map_threads

_ROWS_PER_KEY = 8
_FEW_STRAYS = 5
_USUAL_GAPS = 100  # a stray time is further from the others than this many events are


class HistoryTransformer:
    """It follows its history through updates in place.

    Events that the history has not counted are given as a second history, `added`. Their new keys
    get the codes after the history's own, and the code after those stands for any unseen key.
    """

    def __init__(self, history: History, recipe: Recipe) -> None:
        require_kept(history, recipe)
        self.history, self.recipe = history, recipe
        self.layout = Layout(history.schema, recipe, history.classes)
        # By size, the work spaces for a few rows: one for each thread that has asked at once.
        self._idle: defaultdict[int, list[SmallBatch]] = defaultdict(list)
        if history.clock is not None:
            check_lengths("windows", recipe.finite, history.schema.time, history.clock)

    def on(self, clock: Clock | None) -> "HistoryTransformer":
        """The same, for queries on a clock that an empty history does not have yet."""
        if clock is self.history.clock:
            return self
        return HistoryTransformer(self.history.conformed(clock, self.history.classes), self.recipe)

    def of_one(self, cells: list[Any]) -> Array:
        """The features of one row, from its time, its own values and its code for each source."""
        batch = self._small_batch(1)
        features = batch.of_one(cells)
        self._idle[1].append(batch)
        return features

    def of_few(self, queries: Queries) -> Array:
        """The features of a few independent queries."""
        size = 1 << (len(queries.times) - 1).bit_length()
        batch = self._small_batch(size)
        features = batch.of(queries)
        self._idle[size].append(batch)
        return features

    def _small_batch(self, size: int) -> SmallBatch:
        indexes = self.history.indexes(self.recipe)
        try:
            batch = self._idle[size].pop()
            if batch.indexes is indexes and batch.number == batch.version.number:
                return batch
        except IndexError:
            pass
        return SmallBatch(self.layout, indexes, size)

    def as_of(self, frame: Frame, n_threads: int) -> Array:
        """Each row is a query of its own."""
        reader = self._reader(frame, n_threads)
        return self.features(reader, reader.times())

    def transform(self, frame: Frame, y: Any, n_threads: int) -> Array:
        """As in service: rows that the history has not counted see the earlier ones among them."""
        reader, layout, classes = self._reader(frame, n_threads), self.layout, self.history.classes
        times = reader.times()
        if not len(times) or times.min() == times.max():
            return self.features(reader, times)
        if reader.schema.id not in frame.names:
            reader.schema = reader.schema._replace(id=None)
        labelling = Labelling("numeric") if classes is None else Labelling("classes", classes)
        rows = reader.events(y if layout.reads_labels else None, labelling, layout.value_columns)
        new = self.uncounted(rows)
        if not len(new):
            return self.features(reader, times, rows)
        if self._lacks_labels(y is not None, rows.events.is_labelled[new]):
            self._refuse_if_due(times[new], reader.label_times(new)[new], times, reader.clock)
        added = History.empty(reader.schema, reader.clock, classes)
        added.apply(update_of(added, rows if len(new) == len(times) else rows.take(new)))
        return self.features(reader, times, rows, added)

    def with_uncounted(self, added: History, has_labels: bool) -> History:
        """A copy of the history that also has the events which a driver found it to lack."""
        both = self.history.conformed(self.history.clock or added.clock, self.history.classes)
        both = both.only(np.arange(both.size)).with_keys([np.arange(len(t)) for t in both.keys])
        if added.size:
            times, _, _, _, label_times, _ = added.events
            if self._lacks_labels(has_labels, added.events.is_labelled):
                self._refuse_if_due(times, label_times, times, both.clock)
            both.apply(update_of(both, added.as_rows().with_classes(both.classes), is_merge=True))
        return both

    def uncounted(self, rows: Rows) -> Array:
        """The rows with an unknown id or, without ids, those later than the last event."""
        history = self.history
        if history.ids is None or rows.ids is None:
            return self._after_the_last_event(rows)
        targets = history.ids.find(rows.ids)
        if len(counted := np.flatnonzero(targets >= 0)):
            given, held = rows.take(counted), history.room.take(targets[counted])
            unread = [name not in self.layout.value_columns for name in history.schema.values]
            held.values[:, unread] = given.events.values[:, unread] = np.nan
            require_same_events(history, given, self._recoded(given), held)
        return np.flatnonzero(targets < 0)

    def _after_the_last_event(self, rows: Rows) -> Array:
        """An event with a stray time is not the last one, but its own row is not new either."""
        history, times = self.history, rows.events.times
        if history.latest is None or times.min() > history.latest:
            return np.arange(len(times))

        def times_and_keys(events: Events) -> list[tuple[Any, ...]]:
            keys = events.codes.T[: len(history.schema.key_sets)]
            return list(zip(events.times.tolist(), *keys.tolist(), strict=True))

        last: Any = bulk_time(history, self.recipe.reach)
        is_new, strays = times > last, history.events.take(history.events.times > last)
        doubtful, known = np.flatnonzero(np.isin(times, strays.times)), set(times_and_keys(strays))
        is_new[doubtful] = [
            row not in known for row in times_and_keys(self._recoded(rows.take(doubtful)))
        ]
        return np.flatnonzero(is_new)

    def _lacks_labels(self, has_column: bool, is_labelled: Array) -> bool:
        """An empty column is as bad as none, unless it means that all have the default label."""
        return not has_column or (
            self.history.schema.default_label is None and not is_labelled.any()
        )

    def _refuse_if_due(self, times: Array, label_times: Array, asked: Array, clock: Any) -> None:
        """Refuse events without labels if one would have had its label before a row is asked.

        Rows with a stray time make no others fail. Their labels could be in no other's window.
        """
        delay, is_timed = self.history.schema.delay, label_times != no_time(times.dtype)
        due = np.where(is_timed, label_times, times + delay.size if delay else asked.max())
        if not self.layout.reads_labels or due.min() >= asked.max():
            return
        start, end = self._usual_period(asked)
        if ((due < end) & (times >= start)).any():
            raise ValueError(
                Message(
                    f"These rows run from {clock.shown(start)} to {clock.shown(end)}, so "
                    "some would have had their labels before later ones came, and they have none. "
                    "Give them a column of labels, and name it with ",
                    Setting("label"),
                    ". Or treat each row as a query of its own, with ",
                    Method("as_of"),
                    ".",
                )
            )
        stray = asked.min() if asked.min() < start else asked.max()
        warnings.warn(
            f"The time {clock.shown(stray)} lies far from those of the other rows, which run from "
            f"{clock.shown(start)} to {clock.shown(end)}. No labels are counted in between.",
            stacklevel=2,
        )

    def _usual_period(self, times: Array) -> tuple[Tick, Tick]:
        """The first and last of these times, leaving out a few that lie far from all others."""
        history, times = self.history, np.sort(times)
        n_few = min(max(_FEW_STRAYS, len(times) // 1000), (len(times) - 1) // 2)
        first, last = history.period or (0, 0)
        far = max(
            self.recipe.reach + history.schema.delay_ticks,
            times[-n_few - 1] - times[n_few],
            _USUAL_GAPS * (last - first) / max(history.n_events, 1),
        )
        starts = np.flatnonzero(np.diff(times) > far) + 1
        start = starts[starts <= n_few].max(initial=0)
        stop = starts[starts >= len(times) - n_few].min(initial=len(times))
        start, stop = (start, stop) if len(times) - (stop - start) <= n_few else (0, len(times))
        return times.item(start), times.item(stop - 1)

    def features(
        self,
        reader: Reader,
        times: Array,
        rows: Rows | None = None,
        added: History | None = None,
        priors: Array | None = None,
    ) -> Array:
        """The features of a reader's frame, which has these times, and these rows if it was read.

        The priors are given if the history has only some of the labels.
        """
        if not len(times):
            return np.empty((0, len(self.layout.names)), self.recipe.dtype)
        if (first := self.history.compacted.first) is not None:
            is_early = times <= first  # such as a wrong year: nothing that it needs is compacted
            if not is_early.all():
                row = np.flatnonzero(~is_early)[times[~is_early].argmin()]
                self.require_uncompacted(times.item(row), f"The event in row {row}")
            if is_early.any() and self.history.compacted.watermark is not None:
                features = self._features(reader, times, rows, added, priors)
                early = self.before_compacted().features(reader, times, rows, added, priors)
                return np.where(is_early[:, np.newaxis], early, features)
        return self._features(reader, times, rows, added, priors)

    def _features(
        self,
        reader: Reader,
        times: Array,
        rows: Rows | None,
        added: History | None,
        priors: Array | None,
    ) -> Array:
        layout, history = self.layout, self.on(reader.clock).history
        indexes = history.indexes(self.recipe)
        lines = {} if added is None else self._timelines(added, indexes.keys())
        is_each_added = added is not None and added.size == len(times)
        queries = self.queries(
            reader, times, rows, added, lines[Stream.EVENTS] if is_each_added else None
        )
        queries = queries._replace(priors=priors)
        unseen = [self._unseen(column, added) for column in range(len(history.schema.key_sets))]
        # Each key has running totals in each thread, which pays only if keys recur.
        if history.is_empty and lines and len(times) >= _ROWS_PER_KEY * sum(unseen):
            has_superseded = any(len(lines[s].order) for s in lines if s not in ARCHIVED)
            if not has_superseded and (windows := self.sliding_windows(history.clock)):
                n_keys = [code + 1 for code in unseen]
                map_threads(lambda s: windows[s].add(lines[s], n_keys), windows, reader.n_threads)
                return slide(layout, windows, queries, reader.n_threads)
        return features_of(layout, indexes, queries, lines, unseen, reader.n_threads)

    def sliding_windows(self, clock: Clock | None) -> dict[Stream, SlidingWindows]:
        """Empty ones for each stream, or none if the features need more than running totals."""
        layout = self.layout
        requests = requests_of(layout.schema, self.recipe, layout.classes, clock)
        streams = (
            [s for s in ARCHIVED if s in requests] if can_slide(requests, layout.n_slots) else []
        )
        is_read = {
            Stream.EVENTS: True,
            Stream.LABELS: layout.reads_labels,
            Stream.PRIOR: layout.n_priors,
        }
        shape = layout.n_slots, len(layout.sources)
        return {s: SlidingWindows(s, requests[s], *shape) for s in streams if is_read[s]}

    def queries(
        self,
        reader: Reader,
        times: Array,
        rows: Rows | None,
        added: History | None = None,
        events: Timeline | None = None,
    ) -> Queries:
        """Those of a reader's frame. If each row is one of the `events`, these have its codes."""
        if events is not None:
            times, codes = events.times, list(events.codes.T)
        else:
            read = reader.keys(reader.schema.key_sets) if rows is None else rows.encoded
            codes = [self._codes_of_rows(i, column, added) for i, column in enumerate(read)]
        asked, layout = [], self.layout
        for source in layout.sources:
            key = self.history.schema.key_sets[source.key_set]
            if source.columns == key:
                asked.append(codes[source.key_set])
            else:
                (looked_up,) = reader.keys([source.columns], read_as=key[0])
                asked.append(self._codes_of_rows(source.key_set, looked_up, added))
        own = np.empty((len(times), 0))
        if layout.own_columns:
            own = reader.values(layout.own_columns) if rows is None else rows.events.values
        return Queries(times, asked, own)

    def before_compacted(self) -> "HistoryTransformer":
        """The same, for times up to that of the first compacted event."""
        history = self.history
        early = history.only(np.flatnonzero(history.events.times < history.compacted.first))
        empty = History.empty(history.schema, history.clock, history.classes)
        early.archives, early.compacted = empty.archives, empty.compacted
        return HistoryTransformer(early, self.recipe)

    def require_uncompacted(self, time: Tick, subject: str) -> None:
        history, reach = self.history, self.recipe.reach
        watermark, keep, clock = history.compacted.watermark, history.schema.keep, history.clock
        if watermark is None or clock is None or (time > watermark and time - reach >= watermark):
            return
        raise ValueError(
            Message(
                f"{subject}, at {clock.shown(time)}, needs events that ",
                Setting("keep", keep and keep.name),
                f" has compacted: those up to {clock.shown(watermark)}. Only rows after "
                f"{clock.shown(watermark + reach)} can have features. A history must keep its "
                "longest window, and as much again as rows lag behind the other events.",
            )
        )

    def _reader(self, frame: Frame, n_threads: int) -> Reader:
        history = self.history
        return Reader(frame, history.schema, n_threads, history.clock, history.values)

    def _timelines(self, added: History, streams: Any) -> Added:
        codes_of = [self._codes(i, table.keys, added) for i, table in enumerate(added.keys)]
        events = added.events.recoded(codes_of)
        return timelines(events, added.corrections, added.schema, added.classes, streams)

    def _recoded(self, rows: Rows) -> Events:
        return rows.events.recoded([self._codes(i, keys) for i, keys in enumerate(rows.keys)])

    def _codes_of_rows(self, column: int, encoded: Encoded, added: History | None) -> Array:
        codes = self._codes(column, encoded.keys, added)
        return np.concatenate([codes, [UNKNOWN_KEY, MISSING_KEY]], dtype=np.int32)[encoded.codes]

    def _codes(self, column: int, keys: Spans, added: History | None = None) -> Array:
        table = self.history.keys[column]
        codes = table.find(keys)
        absent = np.flatnonzero(codes == ABSENT)
        codes[absent] = self._unseen(column, added)
        if added is not None:
            more = added.keys[column].find(keys.take(absent))
            codes[absent[more != ABSENT]] = len(table) + more[more != ABSENT]
        return codes

    def _unseen(self, column: int, added: History | None) -> int:
        return len(self.history.keys[column]) + (0 if added is None else len(added.keys[column]))
