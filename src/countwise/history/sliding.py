"""Sliding windows: counts, sums and ages for rows that come in time order, without an index.

An index must group the events by key, search for each window and scatter the features back. If the
queries are in time order too, each edge of a window just moves along the events, and adds those it
passes to running totals of their keys. A window is the difference of two such totals:

    times 1 2 2 5 6 of one key       at time 6, the near edge has passed 4 events, and the far edge
                                     of a window of 5 has passed 1, so the window holds 3

Sums have the digits of `exact_sum`, so the features are those of an index, bit for bit.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from countwise.columns.times import Tick
from countwise.core.arrays import Array, offsets_of
from countwise.history.aggregates.base import Request, Statistic
from countwise.history.aggregates.exact_sum import BitRange, digit, spanning, unit_of
from countwise.history.events import Timeline
from countwise.history.index import ARCHIVED, KEYED, Index, Stream
from countwise.history.series import compiled_split
from countwise.kernels.calls import Call, Calls, bindable
from countwise.kernels.intrinsics import address_of, store_sums
from countwise.kernels.jit import at, intrinsic, kernel, step, types

_FEATURES = frozenset({"total", "sum", "mean", "since"})
_MOST_CLASSES = 8  # every entry has a number for each
_LANES = 4  # the numbers that are added at once
_SPARE = 2  # keys before those of each key set, for its negative codes
_EMPTY = 0  # a key before all others, which has no entries


def can_slide(requests: Mapping[Stream, Request], n_slots: int) -> bool:
    """Whether running totals give all that is wanted, as long as no label is superseded."""
    streams = [stream for stream in ARCHIVED if stream in requests]
    wanted = {s.feature for stream in streams for s in Index(stream, requests[stream]).rows}
    has_half_lives = len(requests[Stream.EVENTS].half_lives) > 0
    return wanted <= _FEATURES and n_slots <= _MOST_CLASSES and not has_half_lives


class _Queue(NamedTuple):
    """Entries in time order."""

    times: Array  # before the delay of their timeline
    codes: Array  # [entry, key set]
    addends: Array  # [entry, number]: what each adds to the totals


class _Column(NamedTuple):
    """The numbers that a column of values has needed so far."""

    has_missing: bool = False
    places: range = range(0)


class SlidingWindows:
    """It answers queries as an Index does, if they come in time order.

    The totals are [edge, key, number], with the far edge of each window and then the near edge. The
    numbers count the entries of each class, and for each column its missing values and its digits.
    """

    def __init__(self, stream: Stream, request: Request, n_slots: int, n_sources: int) -> None:
        self.rows = Index(stream, request).rows
        self._request, self._is_keyed = request, stream in KEYED
        self._n_slots = 1 if stream is Stream.EVENTS else n_slots
        self._n_sources = n_sources if self._is_keyed else 1
        has_sums = any(statistic.feature == "sum" for statistic in self.rows)
        self._columns = [_Column()] * (len(request.numbers) * has_sums)
        self._lags = np.append(request.windows, 0).astype(request.windows.dtype)  # of each edge
        self._edges, self._size = np.zeros(len(self._lags), np.int64), 0
        self._totals = np.zeros((len(self._lags), 0, len(self._numbers())), np.int64)
        self._latest = np.zeros((0, self._n_slots), self._lags.dtype)  # the time of the last entry
        self._first_keys = np.zeros(0, np.int64)  # of each key set, and then their end

    @property
    def looks_back(self) -> bool:
        """Whether a key matters when its entries have left every window."""
        return self._request.all_time or Statistic("since") in self.rows

    @property
    def codes(self) -> Array:
        """Those of the entries that have not left every window."""
        return self._queue.codes[self._edges.min() : self._size]

    def add(self, line: Timeline, n_keys: Sequence[int]) -> None:
        """Add entries that are no earlier than the last query. Codes are below `n_keys`."""
        new, room = self._entries_of(line, len(n_keys)), np.diff(self._first_keys) - _SPARE
        n_keys = n_keys if self._is_keyed else [1]
        if not len(room):
            self.keep_keys([], n_keys)
        elif (room < n_keys).any():
            self.keep_keys(list(map(np.arange, room)), np.maximum(room, 2 * np.array(n_keys)))
        if not self._size:
            self._queue, self._size, self._owns_queue = new, len(new.times), False
            return
        start, stop = self._edges.min(), self._size
        if stop + len(new.times) > len(self._queue.times):
            held, size = (
                [column[start:stop] for column in self._queue],
                stop - start + len(new.times),
            )
            if 3 * size > 2 * len(self._queue.times) or not self._owns_queue:
                self._queue = _Queue(*(np.empty((2 * size, *c.shape[1:]), c.dtype) for c in held))
            for column, own in zip(self._queue, held, strict=True):
                column[: len(own)] = own
            self._edges, stop, self._owns_queue = self._edges - start, stop - start, True
        self._size = stop + len(new.times)
        for column, added in zip(self._queue, new, strict=True):
            column[stop : self._size] = added
        if stop and len(new.times) and new.times[0] < self._queue.times[stop - 1]:
            unseen = slice(self._edges[-1], self._size)  # labels may be known in any order
            order = self._queue.times[unseen].argsort(kind="stable")
            for column in self._queue:
                column[unseen] = column[unseen][order]

    def keep_keys(self, kept: Sequence[Array], room: Sequence[int] | Array) -> None:
        """Keep the totals of just these codes of each key set, and number them from 0."""
        first_keys = offsets_of(np.array(room) + _SPARE) + _EMPTY + 1 + _SPARE
        totals = np.zeros((len(self._edges), first_keys[-1], self._totals.shape[2]), np.int64)
        latest = np.zeros((first_keys[-1], self._n_slots), self._latest.dtype)
        for column, codes in enumerate(kept):
            old, new = self._first_keys[column] + codes, first_keys[column] + np.arange(len(codes))
            totals[:, new], latest[new] = self._totals[:, old], self._latest[old]
            if len(codes) and codes[-1] >= len(codes):
                self._queue = self._queue._replace(codes=self._queue.codes.copy())  # may be shared
                own = self.codes[:, column]
                own[:] = np.where(own < 0, own, codes.searchsorted(own))
        self._totals, self._latest, self._first_keys = totals, latest, first_keys

    def from_time(self, time: Tick) -> "SlidingWindows":
        """A copy for the queries from this time on. This one must not have been asked yet."""
        edges, totals, latest = self._edges.copy(), self._totals.copy(), self._latest.copy()
        start = np.array([time - self._lags.max()], self._lags.dtype)
        # What lies before every window is added up once, and not for each edge.
        state = self._lags[-1:], edges[-1:], totals[-1:], latest
        Calls(self._movers(state, start, np.zeros(self._n_sources, np.int64))[0]).run()
        totals[:], edges[:] = totals[-1], edges[-1]
        vars(twin := copy(self)).update(_edges=edges, _totals=totals, _latest=latest)
        return twin

    def readers(self, series: Array, times: Array, out: Array) -> list[Call]:
        """The queries are a block of rows for each source. The calls hold until the next `add`."""
        keys, n_spans = np.empty(len(series), np.int64), len(self._request.window_spans)
        moments, numbers = times[: len(times) // self._n_sources], self._numbers()
        state = self._lags, self._edges, self._totals, self._latest
        calls, passed, latest = self._movers(state, moments, keys)
        calls.insert(0, _find_keys(series, self._first_keys, keys))
        if (row := self.rows.get(Statistic("total", None, 0))) is not None:
            calls.append(_read_counts(passed, out[row : row + n_spans]))
        for i, (has_missing, places) in enumerate(self._columns):
            row = self.rows[Statistic("sum", i, 0)]
            missing = numbers.index((i, None)) if has_missing else -1
            digits = numbers.index((i, places.start)) if places else 0
            shape = missing, digits, places.start, len(places)
            calls.append(_read_sums(passed, *shape, out[row : row + 2 * n_spans]))
        if (row := self.rows.get(Statistic("since"))) is not None:
            calls.append(_read_ages(passed, latest, times, self._request.unit, out[row]))
        return calls

    def _movers(
        self, state: tuple[Array, Array, Array, Array], moments: Array, keys: Array
    ) -> tuple[list[Call], Array, Array]:
        """The calls that move the edges, and where they note each query's totals and last times."""
        (lags, edges, totals, latest), (times, codes, addends) = state, self._queue
        passed = np.zeros((len(edges) + 1, len(keys), totals.shape[2]), np.int64)
        shared = times[: self._size], self._delay, codes, addends, self._first_keys, moments, keys
        last, calls = np.empty((len(keys), self._n_slots), latest.dtype), []
        if Statistic("since") in self.rows:
            calls.append(_note_times(*shared, edges[-1:], latest, last))
        for edge, noted in enumerate([*passed[: len(edges) - 1], passed[-1]]):
            calls.append(_move(*shared, lags[edge], edges[edge:], totals[edge], noted))
        return calls, passed, last

    def _numbers(self) -> list[Any]:
        """What each number of the totals stands for."""
        numbers: list[Any] = list(range(self._n_slots))
        for i, (has_missing, places) in enumerate(self._columns):
            numbers += [(i, place) for place in [*[None] * has_missing, *places]]
        return numbers + [None] * (-len(numbers) % _LANES)

    def _entries_of(self, line: Timeline, n_key_sets: int) -> _Queue:
        order, size = line.order, len(line.times)
        codes = line.codes[:, :n_key_sets] if self._is_keyed else np.zeros((size, 1), np.int32)
        slots = np.zeros(size, np.int16) if line.slots is None else line.slots
        columns, self._delay = (
            [line.times, codes, slots, line.values],
            self._lags.dtype.type(line.delay),
        )
        is_in_order = len(order) == size and (order[1:] > order[:-1]).all()
        times, codes, slots, values = (
            np.ascontiguousarray(column) if is_in_order else column.take(order, axis=0)
            for column in columns
        )
        self._widen(values)
        numbers = [n if isinstance(n, tuple) else (-1, n) for n in self._numbers()]
        meanings = np.array([(i, -1 if n is None else n) for i, n in numbers])
        addends = np.empty((len(times), len(numbers)), np.int32 if self._columns else np.int8)
        _write_addends(slots, values, meanings, addends)
        return _Queue(times, codes, addends)

    def _widen(self, values: Array) -> None:
        """Give the totals and the queue the numbers that these values need."""
        before = self._numbers()
        for i, (has_missing, places) in enumerate(self._columns):
            places = spanning(places, BitRange.of(values, i).places)
            self._columns[i] = _Column(has_missing or bool(np.isnan(values[:, i]).any()), places)
        if (numbers := self._numbers()) == before:
            return

        def widened(table: Array) -> Array:
            wider = np.zeros((*table.shape[:-1], len(numbers)), table.dtype)
            for place, number in enumerate(before):
                if number is not None:
                    wider[..., numbers.index(number)] = table[..., place]
            return wider

        self._totals = widened(self._totals)
        if self._size:
            self._queue = self._queue._replace(addends=widened(self._queue.addends))


@intrinsic
def _add_lanes(_: Any, totals: Any, to: Any, addends: Any, start: Any) -> Any:
    """`totals[to : to + 4] += addends[start : start + 4]`, for flat arrays of integers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        wide, narrow = (
            ir.VectorType(ir.IntType(bits), _LANES) for bits in (64, addends.dtype.bitwidth)
        )
        target = address_of(context, builder, signature.args[0], args, wide, _LANES)
        source = address_of(context, builder, signature.args[2], args[2:], narrow, _LANES)
        added = builder.sext(builder.load(source, align=1), wide)
        builder.store(builder.add(builder.load(target, align=8), added), target, align=8)

    return types.void(totals, types.int64, addends, types.int64), emit


@kernel
def _write_addends(slots: Array, values: Array, meanings: Array, out: Array) -> None:
    """A number is of a column and a place, where -1 is for missing values, or else of a class."""
    for first in range(0, len(out), 1024):  # a piece at a time, which stays in the cache
        rows = range(first, min(first + 1024, len(out)))
        for number in range(len(meanings)):
            column, place = meanings[number, 0], meanings[number, 1]
            if column < 0:
                for i in rows:
                    out[at(i), number] = slots[at(i)] == place
            elif place < 0:
                for i in rows:
                    out[at(i), number] = np.isnan(values[at(i), at(column)])
            else:
                for i in rows:
                    out[at(i), number] = digit(values[at(i), at(column)], place)


@bindable
def _find_keys(series: Array, first_keys: Array, keys: Array) -> None:
    for q in range(len(series)):
        key_set, code, _ = compiled_split(max(series[q], 0))
        keys[q] = first_keys[at(key_set)] + code if series[q] >= 0 else _EMPTY


@bindable
def _move(
    times: Array,
    delay: Tick,
    codes: Array,
    addends: Array,
    first_keys: Array,
    moments: Array,
    keys: Array,
    lag: Tick,
    edge: Array,
    totals: Array,
    noted: Array,
) -> None:
    """Move an edge to `lag` before each moment, and note the totals of the keys asked for then."""
    arguments = times, delay, codes, addends, first_keys, moments, keys, lag, edge[0], totals, noted
    shape = codes.shape[1], len(keys) // len(moments), addends.shape[1]
    if shape == (1, 1, _LANES):  # for the usual shapes, the compiler unrolls the loops
        edge[0] = _merge(arguments, 1, 1, _LANES)
    elif shape == (2, 2, _LANES):
        edge[0] = _merge(arguments, 2, 2, _LANES)
    else:
        edge[0] = _merge(arguments, *shape)


@step
def _merge(arguments: tuple[Any, ...], n_key_sets: int, n_sources: int, width: int) -> int:
    times, delay, codes, addends, first_keys, moments, keys, lag, i, totals, noted = arguments
    for row in range(len(moments)):
        moment = moments[at(row)]
        far = moment - lag
        while i < len(times) and (times[at(i)] + delay <= far) & (times[at(i)] + delay < moment):
            for k in range(n_key_sets):
                key = first_keys[at(k)] + codes[at(i), at(k)]
                for lane in range(0, width, _LANES):
                    _add_lanes(totals, key * width + lane, addends, i * width + lane)
            i += 1
        for source in range(n_sources):
            q = source * len(moments) + row
            for lane in range(0, width, _LANES):
                store_sums(noted, q * width + lane, totals, keys[at(q)] * width + lane, 0)
    return i


@bindable
def _note_times(
    times: Array,
    delay: Tick,
    codes: Array,
    addends: Array,
    first_keys: Array,
    moments: Array,
    keys: Array,
    edge: Array,
    latest: Array,
    noted: Array,
) -> None:
    """Go ahead of the near edge, and note the last time of each class of the keys asked for."""
    i, n_slots = edge[0], latest.shape[1]
    for row in range(len(moments)):
        while i < len(times) and times[at(i)] + delay < moments[at(row)]:
            slot = 0
            for other in range(1, n_slots):
                slot += other * addends[at(i), at(other)]
            for k in range(codes.shape[1]):
                latest[at(first_keys[at(k)] + codes[at(i), at(k)]), at(slot)] = times[at(i)] + delay
            i += 1
        for q in range(row, len(keys), len(moments)):
            for slot in range(n_slots):
                noted[at(q), at(slot)] = latest[at(keys[at(q)]), at(slot)]


# `passed[edge, query]` has the totals at each far edge, zeros for all time, and the near edge's.


@bindable
def _read_counts(passed: Array, out: Array) -> None:
    ends, n = passed[-1], passed.shape[1]
    for span in range(len(out)):
        for slot in range(out.shape[1] // n):
            starts, counts = passed[span], out[span, slot * n :]
            for q in range(n):
                counts[q] = ends[q, at(slot)] - starts[q, at(slot)]


@bindable
def _read_sums(
    passed: Array, missing: int, digits: int, first_place: int, n_places: int, out: Array
) -> None:
    ends, n_spans = passed[-1], len(out) // 2
    for span in range(n_spans):
        starts, sums, means = passed[span], out[span], out[n_spans + span]
        for q in range(len(sums)):
            sums[q], means[q] = 0.0, ends[q, 0] - starts[q, 0]
        for q in range(len(sums) if missing >= 0 else 0):
            means[q] -= ends[q, at(missing)] - starts[q, at(missing)]
        for place in range(n_places - 1, -1, -1):  # in the order of `exact_sum.difference`
            number, unit = at(digits + place), unit_of(first_place + place)
            for q in range(len(sums)):
                sums[q] += (ends[q, number] - starts[q, number]) * unit
        for q in range(len(sums)):
            means[q] = sums[q] / means[q] if means[q] else np.nan


@bindable
def _read_ages(passed: Array, latest: Array, moments: Array, unit: float, out: Array) -> None:
    for slot in range(latest.shape[1]):
        for q in range(len(latest)):
            age = (moments[q] - latest[q, slot]) / unit
            out[slot * len(latest) + q] = age if passed[-1, q, slot] else np.nan
