"""From a history and a frame to features: for queries, for rows in service, and for training."""

import warnings
from collections import defaultdict
from types import MappingProxyType
from typing import Any

import numpy as np

from countwise.columns.frames import Frame
from countwise.columns.labels import Labelling
from countwise.columns.times import Clock, Tick
from countwise.core.arrays import Array
from countwise.core.messages import Message, Method, Setting
from countwise.core.threads import map_threads
from countwise.history.batch import Added, Queries, SmallBatch, features_of, slide
from countwise.history.compaction import bulk_time, require_kept
from countwise.history.encoder import Encoder
from countwise.history.events import Events, no_time, timelines
from countwise.history.features import Layout
from countwise.history.hash_index import HashIndex
from countwise.history.history import History
from countwise.history.index import ARCHIVED, FEW, Stream
from countwise.history.reader import Reader
from countwise.history.rows import NO_KEYS, Rows
from countwise.history.schema import Recipe, check_lengths, requests_of
from countwise.history.sliding import SlidingWindows, can_slide
from countwise.history.updates import require_same_events, update_of
from countwise.kernels.key_table import ABSENT, KeyTable

_ROWS_PER_KEY = 8
_MOST_NUMBERS = 2**20  # in the work space for a few rows
_FEW_STRAYS = 5
_USUAL_GAPS = 100  # a stray time is further from the others than this many events are


class HistoryTransformer:
    """It follows its history through updates in place.

    Rows have the history's codes. Their new keys get the codes after those, and the next one stands
    for any unseen key. The events among them that it has not counted are given as timelines.
    """

    def __init__(self, history: History, recipe: Recipe, encoder: Encoder | None = None) -> None:
        require_kept(history, recipe)
        self.history, self.recipe, self.encoder = history, recipe, encoder or Encoder(history)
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
        return self.features(self._reader(frame, n_threads))

    def transform(self, frame: Frame, y: Any, n_threads: int) -> Array:
        """As in service: rows that the history has not counted see the earlier ones among them."""
        reader, layout, classes = self._reader(frame, n_threads), self.layout, self.history.classes
        times, schema = reader.times, reader.schema
        if len(times) < 2 or (first := times.min()) == (last := times.max()):
            return self.features(reader)
        if schema.id is not None and schema.id not in frame.names:
            reader.schema = schema = schema._replace(id=None)
        y = frame.column(self.recipe.label) if self.recipe.label in frame.names else y
        given = y if layout.reads_labels else None
        if (labels := self.encoder.labels_of(given, len(times))) is None:
            labelling = Labelling("numeric") if classes is None else Labelling("classes", classes)
            rows = reader.events(given, labelling, layout.value_columns)
        else:
            rows = reader.events(labels, None, layout.value_columns)
        if not len(new := self.uncounted(rows)):
            return self.features(reader, rows)
        may_be_due = schema.label_time is not None or first + schema.delay_ticks < last
        if may_be_due and self._lacks_labels(y is not None, rows.events.is_labelled[new]):
            self._refuse_if_due(times[new], reader.label_times(new)[new], times, reader.clock)
        own = rows if len(new) == len(times) else rows.take(new)
        if (
            self._is_small(len(times))
            and not (may_be_due and layout.reads_labels)
            and _are_distinct(own.ids)
        ):
            return self.features(
                reader, rows, timelines(own.events, {}, schema, classes, [Stream.EVENTS])
            )
        added = History.empty(schema, reader.clock, classes)  # it settles retries and corrections
        added.apply(update_of(added, own._replace(keys=[NO_KEYS] * len(own.keys))))
        return self.features(reader, rows, self.timelines_of(added))

    def timelines_of(self, added: History) -> Added:
        return added.timelines(requests_of(added.schema, self.recipe, added.classes, added.clock))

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
        history, rows = self.history, self.encoder.of_rows(rows)
        if history.ids is None or rows.ids is None:
            return self._after_the_last_event(rows)
        targets = history.ids.find(rows.ids)
        if len(counted := np.flatnonzero(targets >= 0)):
            given, held = rows.take(counted), history.room.take(targets[counted])
            unread = [name not in self.layout.value_columns for name in history.schema.values]
            held.values[:, unread] = given.events.values[:, unread] = np.nan
            require_same_events(history, given, given.events, held)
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
        is_new[doubtful] = [row not in known for row in times_and_keys(rows.events.take(doubtful))]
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
        rows: Rows | None = None,
        added: Added = MappingProxyType({}),
        priors: Array | None = None,
    ) -> Array:
        """The features of a reader's frame, which has these rows if it was read.

        The priors are given if the history has only some of the labels.
        """
        times = reader.times
        if not len(times):
            return np.empty((0, len(self.layout.names)), self.recipe.dtype)
        queries = self.queries(reader, rows)._replace(priors=priors)
        arguments = queries, added, self.encoder.n_known if rows is None else rows.unseen, reader
        if (first := self.history.compacted.first) is not None:
            is_early = times <= first  # such as a wrong year: nothing that it needs is compacted
            if not is_early.all():
                row = np.flatnonzero(~is_early)[times[~is_early].argmin()]
                self.require_uncompacted(times.item(row), f"The event in row {row}")
            if is_early.any() and self.history.compacted.watermark is not None:
                early = self.before_compacted().answer(*arguments)
                return np.where(is_early[:, np.newaxis], early, self.answer(*arguments))
        return self.answer(*arguments)

    def answer(self, queries: Queries, added: Added, unseen: list[int], reader: Reader) -> Array:
        """The features of queries, in the way that is quickest for so many."""
        n_rows, n_threads = len(queries.times), reader.n_threads
        if self._is_small(n_rows) and queries.priors is None and added.keys() <= {Stream.EVENTS}:
            batch = self._small_batch(size := 1 << (n_rows - 1).bit_length())
            features = batch.of(queries, added.get(Stream.EVENTS))
            self._idle[size].append(batch)
            return features
        layout, history = self.layout, self.on(reader.clock).history
        if added and len(added[Stream.EVENTS].times) == n_rows:  # each row is one of these events
            queries = queries._replace(times=added[Stream.EVENTS].times)
        unseen = unseen[: len(history.schema.key_sets)]
        # Each key has running totals in each thread, which pays only if keys recur.
        if history.is_empty and added and n_rows >= _ROWS_PER_KEY * sum(unseen):
            has_superseded = any(len(added[s].order) for s in added if s not in ARCHIVED)
            if not has_superseded and (windows := self.sliding_windows(history.clock)):
                n_keys = [code + 1 for code in unseen]
                map_threads(lambda s: windows[s].add(added[s], n_keys), windows, n_threads)
                return slide(layout, windows, queries, n_threads)
        return features_of(layout, history.indexes(self.recipe), queries, added, unseen, n_threads)

    def _is_small(self, n_rows: int) -> bool:
        n_numbers = n_rows * len(self.layout.sources) * self.layout.n_numbers
        return n_rows <= FEW and n_numbers <= _MOST_NUMBERS and not self.history.is_empty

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

    def queries(self, reader: Reader, rows: Rows | None) -> Queries:
        """Those of a reader's frame."""
        layout, key_sets, asked = self.layout, self.history.schema.key_sets, []
        codes = [c for c, _ in reader.keys(key_sets)] if rows is None else rows.events.codes.T
        for source in layout.sources:
            if source.columns == (key := key_sets[source.key_set]):
                asked.append(codes[source.key_set])
                continue
            ((found, keys),) = reader.keys([source.columns], read_as=key[0])
            if rows is not None:  # its new keys may be among those of the rows
                first, known = len(self.history.keys[source.key_set]), rows.keys[source.key_set]
                new, is_new, found = KeyTable.of(known).find(keys), found >= first, found.copy()
                new[new == ABSENT] = known.size
                found[is_new] = first + new[found[is_new] - first]
            asked.append(found)
        own = np.empty((len(reader.times), 0))
        if layout.own_columns:
            own = reader.values(layout.own_columns) if rows is None else rows.events.values
        return Queries(reader.times, asked, own)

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
        return Reader(frame, self.history.schema, n_threads, self.history, self.encoder)


def _are_distinct(ids: Array | None) -> bool:
    return ids is None or len(HashIndex.of(ids)[0]) == len(ids)
