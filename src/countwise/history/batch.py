"""The features of a batch of rows, a block at a time so that the work stays in the cache.

There are three ways, which give the same numbers:

- A few rows are one block, with the queries of all sources.
- Training rows whose features are counts, sums and ages go through sliding windows in time order.
- Otherwise the queries are grouped by key. Rows that the history has not counted go into a small
  index for each group of keys, with a copy of what the history has of those keys. So the history
  does not change, and training rows need no index of all events.
"""

from collections.abc import Mapping, Sequence
from struct import Struct
from typing import Any, NamedTuple

import numpy as np

from countwise.core.arrays import Array
from countwise.core.threads import map_threads
from countwise.history.events import Timeline, time_order
from countwise.history.features import Evaluator, Layout, Readable, Source, prior_readers
from countwise.history.group_index import Gatherer, GroupIndex
from countwise.history.index import FEW, KEYED, Index, Indexes, Stream
from countwise.history.series import compiled_series_of, series_of, tick_format
from countwise.history.sliding import SlidingWindows
from countwise.kernels.calls import Call, Calls, bindable
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel
from countwise.kernels.memory import empty_matrix

_ROWS_PER_TASK = 2**15
_NUMBERS_PER_BLOCK = 100_000
_LOOK_AHEAD = 12
_MOST_SLIDING_THREADS = 8  # each first adds up the events before its share of the rows

Added = Mapping[Stream, Timeline]


class Queries(NamedTuple):
    times: Array
    codes: Sequence[Array]  # for each source. A negative one is a missing key.
    own: Array  # [row, column]: the rows' own values, if ratios need them
    priors: Array | None = None  # [row, class], if the indexes have only some of the labels


class _Task(NamedTuple):
    """The queries of one source about some keys, and the added rows that have those keys."""

    source: Source
    first_column: int
    asked: GroupIndex
    added: Mapping[Stream, GroupIndex]


def features_of(
    layout: Layout,
    indexes: Indexes,
    queries: Queries,
    added: Added,
    unseen: Sequence[int],
    n_threads: int,
) -> Array:
    """The features from the indexes and from the `added` events together, grouped by key.

    `unseen` has for each key set a code that no event has.
    """
    batch = _Batch(layout, indexes, queries, added, unseen, n_threads)
    sources = [number for number, source in enumerate(layout.sources) if source.features]
    for first in range(0, len(sources), batch.n_threads):
        each = map_threads(
            batch.tasks_of, sources[first : first + batch.n_threads], batch.n_threads
        )
        tasks = sorted((task for some in each for task in some), key=lambda t: -len(t.asked.rows))
        map_threads(batch.answer, tasks, batch.n_threads)
    return batch.out


class _Batch:
    def __init__(
        self,
        layout: Layout,
        indexes: Indexes,
        queries: Queries,
        added: Added,
        unseen: Sequence[int],
        n_threads: int,
    ) -> None:
        self._unseen = unseen
        self._layout, self._indexes, self._queries = layout, indexes, queries
        self.out = empty_matrix(len(queries.times), len(layout.names), layout.recipe.dtype)
        self.n_threads = n_threads if len(self.out) > _ROWS_PER_TASK else 1
        # Each query may be about the added event of its own row, as in training.
        self._are_added = Stream.EVENTS in added and added[Stream.EVENTS].times is queries.times
        self._order = added[Stream.EVENTS].order if self._are_added else time_order(queries.times)
        end = queries.times[self._order[-1]]
        self._added = {stream: line for stream, line in added.items() if line.starts_before(end)}
        self._priors = self._priors_of_rows() if queries.priors is None else queries.priors

    def tasks_of(self, number: int) -> list[_Task]:
        source, codes = self._layout.sources[number], self._queries.codes[number]
        first = sum(len(earlier.features) for earlier in self._layout.sources[:number])
        if source.is_category and codes.min() < 0:
            codes = np.where(codes < 0, self._unseen[source.key_set], codes)
        asked, groups = GroupIndex.of(self._order, codes), {}
        asks_of_own = source.columns == self._layout.schema.key_sets[source.key_set]
        asks_of_own &= codes is self._queries.codes[number]
        if len(asked.rows) < len(codes):
            self.out[codes < 0, first : first + len(source.features)] = self._layout.recipe.fill
        for stream in (stream for stream in KEYED[source.is_category :] if stream in self._added):
            order, codes = self._added[stream].order, self._added[stream].codes[:, source.key_set]
            is_same = self._are_added and order is self._order and asks_of_own
            groups[stream] = asked if is_same else GroupIndex.of(order, codes)

        def task(part: GroupIndex) -> _Task:
            keys = part.codes[0], part.codes[-1]
            added = {s: part if g is asked else g.between(*keys) for s, g in groups.items()}
            return _Task(source, first, part, added)

        return list(map(task, asked.parts(_ROWS_PER_TASK)))

    def answer(self, task: _Task) -> None:
        layout, (source, first_column, (rows, codes), _) = self._layout, task
        gathered, series = Gatherer(rows), series_of(source.key_set, codes.astype(np.int64))
        indexes = self._with_added(task, series, gathered)
        times, own, priors = map(gathered, (self._queries.times, self._queries.own, self._priors))
        n_blocks = -(-len(rows) * layout.n_numbers // _NUMBERS_PER_BLOCK)
        size = max(-(-len(rows) // n_blocks), min(len(rows), 16))
        evaluator = Evaluator(layout, indexes, size, times.dtype)
        places = np.empty(size, np.int32)
        deliver = _deliverer(source, evaluator, 0, places, first_column, layout, self.out)
        calls = Calls([*evaluator.calls, deliver])
        for start in range(0, len(rows), size):
            block = slice(min(start, len(rows) - size), start + size)  # the last may overlap
            evaluator.series[:], evaluator.times[:] = series[block], times[block]
            evaluator.own[:], evaluator.priors[:] = own[block].T, priors[block].T
            places[:] = rows[block]
            calls.run()

    def _with_added(self, task: _Task, series: Array, gathered: Gatherer) -> Indexes:
        indexes, is_any_repeated = dict(self._indexes), (series[1:] == series[:-1]).any()
        for stream, new in task.added.items():
            if not (is_any_repeated if new is task.asked else len(new.rows)):  # none would be seen
                continue
            indexes[stream] = index = self._copy_of(stream, series)
            if new is task.asked:
                index.add(self._added[stream].entries(gathered, series))
            else:
                own = series_of(task.source.key_set, new.codes.astype(np.int64))
                index.add(self._added[stream].entries(Gatherer(new.rows), own))
        return indexes

    def _copy_of(self, stream: Stream, series: Array) -> Index:
        """A new index with all that the history has of the keys with these series."""
        index = self._indexes[stream]
        slots = np.arange(1 if stream is Stream.EVENTS else self._layout.n_slots)
        return index.copy_of(
            (np.unique(series[: 0 if index.is_empty else None])[:, np.newaxis] + slots).ravel()
        )

    def _priors_of_rows(self) -> Array:
        layout, times = self._layout, self._queries.times
        priors = np.empty((len(times), layout.n_priors))
        if not priors.size:
            return priors
        # Counts add up exactly, so added labels of classes need no copy of the history's.
        layers = [dict(self._indexes)]
        if streams := [stream for stream in self._added if stream not in KEYED]:
            if layout.classes is not None and not self._indexes[Stream.PRIOR].is_empty:
                layers.append(
                    {
                        s: index.copy_of(np.arange(0))
                        for s, index in layers[0].items()
                        if s not in KEYED
                    }
                )
            for stream in streams:
                layers[-1][stream] = index = layers[-1][stream].copy_of(np.arange(layout.n_slots))
                index.add(self._added[stream].all_entries(stream, 0))
        size = max(_NUMBERS_PER_BLOCK // layout.n_slots // 2, 16)

        def answer(start: int) -> None:
            rows = self._order[start : start + size]
            block = np.empty((layout.n_priors, len(rows)))
            Calls(prior_readers(layout, layers, times.take(rows), block)).run()
            priors[rows] = block.T

        map_threads(answer, range(0, len(times), size), self.n_threads)
        return priors


def slide(
    layout: Layout, windows: Mapping[Stream, SlidingWindows], queries: Queries, n_threads: int
) -> Array:
    """The features from sliding windows. With several threads, each slides a copy of them."""
    order, n_sources = time_order(queries.times), len(layout.sources)
    # Rows that are in order are written by column, as the blocks and most output formats have them.
    out = empty_matrix(len(order), len(layout.names), layout.recipe.dtype)
    if (order[1:] > order[:-1]).all():
        out = out.reshape(out.shape[::-1]).T
    queries = queries._replace(codes=list(map(np.ascontiguousarray, queries.codes)))
    size = min(max(_NUMBERS_PER_BLOCK // (layout.n_numbers * n_sources), 16), len(order))

    def answer(rows: Array) -> None:
        start = queries.times.item(rows[0])
        own = (
            windows
            if len(rows) == len(order)
            else {s: w.from_time(start) for s, w in windows.items()}
        )
        block = _Block(layout, own, queries, size, out)
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            block.rows[: len(some)], block.rows[len(some) :] = some, some[-1]
            block.calls.run()

    n_threads = min(n_threads, _MOST_SLIDING_THREADS, -(-len(order) // _ROWS_PER_TASK))
    map_threads(answer, np.array_split(order, n_threads), n_threads)
    return out


class _Block:
    """The calls that write the features of the `rows` of some queries, for all sources at once."""

    def __init__(
        self, layout: Layout, indexes: Readable, queries: Queries, size: int, out: Array
    ) -> None:
        self.rows, (times, codes, own, priors) = np.arange(size, dtype=np.int32), queries
        evaluator = Evaluator(layout, indexes, len(codes) * size, times.dtype)
        own = own if priors is None else np.hstack([own, priors])  # as their rows follow each other
        asked = evaluator.series, evaluator.times, evaluator.numbers
        calls = [
            _ask(self.rows, source.key_set, codes[i], times, own, i * size, *asked)
            for i, source in enumerate(layout.sources)
        ]
        if priors is None:
            calls += prior_readers(layout, [indexes], evaluator.times[:size], evaluator.priors)
        calls, first = calls + evaluator.calls, 0
        for i, source in enumerate(layout.sources):
            calls.append(_deliverer(source, evaluator, i * size, self.rows, first, layout, out))
            first += len(source.features)
        self.calls = Calls(calls, brief=len(out) <= FEW)


class SmallBatch:
    """The work space for a few rows. It holds while the indexes have the version `number`."""

    def __init__(self, layout: Layout, indexes: Indexes, size: int) -> None:
        buffer = indexes[Stream.EVENTS].buffer
        n_sources, n_own = len(layout.sources), layout.first_prior
        self.indexes, self.version, self.number = indexes, buffer.version, buffer.version.number
        self._layout = layout
        self._spare: SmallBatch | None = None
        # Categories have no features of events.
        self._key_sets = np.array([-1 if s.is_category else s.key_set for s in layout.sources])
        row = Struct(f"{tick_format(buffer.times)}{n_own}d{n_sources}i")
        self._memory, self._pack = bytearray(row.size * size), row.pack_into
        self._times = np.ndarray(size, buffer.times.dtype, self._memory)
        self._own = np.ndarray((size, n_own), np.float64, self._memory, 8 * size)
        self._codes = np.ndarray((n_sources, size), np.int32, self._memory, 8 * size * (1 + n_own))
        self._out: Array = np.empty((size, len(layout.names)), layout.recipe.dtype)
        queries = Queries(self._times, list(self._codes), self._own)
        self._run, self._first_row = (
            _Block(layout, indexes, queries, size, self._out).calls.run,
            self._out[0],
        )

    def of_one(self, cells: list[Any]) -> Array:
        """The features of one row, from its time, its own values and its code for each source."""
        self._pack(self._memory, 0, *cells)
        self._run()
        return self._first_row.copy()

    def of(self, queries: Queries, added: Timeline | None = None) -> Array:
        """The features of rows, which may be fewer than fit, and also see some added events."""
        n = len(queries.times)
        self._times[:n], self._own[:n] = queries.times, queries.own
        for source, codes in enumerate(queries.codes):
            self._codes[source, :n] = codes
        if n < len(self._times):
            self._times[n:], self._codes[:, n:] = queries.times[-1], -1
        self._run()
        features = self._out[:n].copy()
        if added is not None:
            sees = np.zeros(n, bool)
            _mark_seeing(self._key_sets, self._codes, self._times, added.codes, added.times, sees)
            if len(rows := sees.nonzero()[0]):
                own = Queries(self._times[rows], list(self._codes[:, rows]), self._own[rows])
                features[rows] = self._with_copy(self._codes[:, rows], added).of(own)
        return features

    def _with_copy(self, codes: Array, added: Timeline) -> "SmallBatch":
        """A work space whose index of events has the keys with these codes, and the added ones."""
        series = series_of(self._key_sets[:, np.newaxis], codes.astype(np.int64))
        series, spare = np.unique(series[series >= 0]), self._spare
        earlier = None if spare is None else spare.indexes[Stream.EVENTS]
        index = self.indexes[Stream.EVENTS].copy_of(series, earlier)
        index.add(added.all_entries(Stream.EVENTS, len(self._layout.schema.key_sets)))
        if spare is None or index is not earlier or spare.number != spare.version.number:
            indexes = {**self.indexes, Stream.EVENTS: index}
            spare = self._spare = SmallBatch(self._layout, indexes, len(self._times))
        return spare


@kernel
def _mark_seeing(
    key_sets: Array, asked: Array, moments: Array, codes: Array, times: Array, sees: Array
) -> None:
    """Mark the queries that have the key of an earlier event."""
    for source in range(len(key_sets)):
        for event in range(len(times) if key_sets[source] >= 0 else 0):
            code, time, own = codes[event, key_sets[source]], times[event], asked[source]
            for q in range(len(sees) if code >= 0 else 0):
                sees[q] |= (own[q] == code) & (time < moments[q])


@bindable
def _ask(
    rows: Array,
    key_set: int,
    codes: Array,
    times: Array,
    own: Array,
    start: int,
    series: Array,
    moments: Array,
    numbers: Array,
) -> None:
    """Make a query of each row for one source, from `start` on."""
    for i in range(len(rows)):
        row, q = at(rows[i]), at(start + i)
        series[q], moments[q] = compiled_series_of(key_set, np.int64(codes[row])), times[row]
        for column in range(own.shape[1]):
            numbers[column, q] = own[row, column]


def _deliverer(
    source: Source,
    evaluator: Evaluator,
    start: int,
    rows: Array,
    first_column: int,
    layout: Layout,
    out: Array,
) -> Call:
    """The call that writes a source's features, for the queries from `start` on."""
    wanted = np.array([feature.row for feature in source.features], np.int64)
    series = evaluator.series[: 0 if source.is_category else None]
    arguments = evaluator.numbers, series, start, wanted, layout.recipe.fill, rows, first_column
    return _deliver(*arguments, out) if out.flags.c_contiguous else _copy_columns(*arguments, out.T)


@bindable
def _deliver(
    numbers: Array,
    series: Array,
    start: int,
    wanted: Array,
    fill: float,
    rows: Array,
    first: int,
    out: Array,
) -> None:
    """Turn the wanted rows of numbers into columns of `out`.

    `fill` takes the place of NaN, and of all features of a negative series.
    """
    for q in range(len(rows)):
        if q + _LOOK_AHEAD < len(rows):
            ahead = rows[at(q + _LOOK_AHEAD)] * out.shape[1] + first
            for column in range(0, len(wanted) + 7, 8):
                prefetch(out, ahead + column)
        features = out[at(rows[q]), first:]
        has_key = not len(series) or series[at(start + q)] >= 0
        for column in range(len(wanted)):
            value = numbers[at(wanted[column]), at(start + q)]
            features[column] = value if value == value and has_key else fill


@bindable
def _copy_columns(
    numbers: Array,
    series: Array,
    start: int,
    wanted: Array,
    fill: float,
    rows: Array,
    first: int,
    columns: Array,
) -> None:
    """`_deliver`, for rows that follow each other and an output that is laid out by column."""
    for column in range(len(wanted)):
        values, features = numbers[wanted[column], start:], columns[first + column, rows[0] :]
        for q in range(rows[-1] - rows[0] + 1):
            has_key = not len(series) or series[at(start + q)] >= 0
            features[q] = values[q] if (values[q] == values[q]) & has_key else fill
