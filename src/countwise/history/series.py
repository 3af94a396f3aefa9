"""Time series in one buffer: each is a segment whose entries are sorted by time.

A series is what has a history of its own: one key's events, or one key's labels of one class. A
window of it is found by two searches:

    times 1 2 2 5 6     at time 6, a window of 5 is the entries from 1 up to 4

A segment has spare room at its end, like a Python list, and moves to the end of the buffer when
that runs out. So an entry that comes in time order is appended, and a late one shifts only the
entries of its own series that are later.
"""

import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from countwise.core.arrays import Array, offsets_of, with_room
from countwise.history.growth import extended
from countwise.history.hash_index import HashIndex, number_of
from countwise.kernels.calls import Call, bindable
from countwise.kernels.intrinsics import float_bits, numbers_below, numbers_up_to, trailing_zeros
from countwise.kernels.jit import at, step

_KEY_SHIFT, _KEY_SET_SHIFT = 10, 42

# The columns of a segment. Entries lie from START up to END, and there is room up to LIMIT. SEED is
# its row of compacted totals. The others say what the last change did: the entries before FIRST are
# as they were, and OLD_END is where they ended. The last two are the kernels' work space.
START, END, LIMIT, SEED, FIRST, OLD_END, _PENDING, _CURSOR = range(8)

# The rows of `edges` after those at which each window starts.
ALL_TIME, NOW, SEEDS = -3, -2, -1

# The header of a buffer: the positions in use, whether it will be added to again, and how far an
# `add` has come that waits for room.
_USED, _IS_LASTING, _N_COUNTED, _N_TOUCHED, _NEEDED = range(5)

_LAG, _MOST_ABANDONED = 4, 2**16
_LONG_SERIES = 2**14  # moving one is a pause, so it gets far more room


def series_of(key_set: Any, key: Any) -> Any:
    """The series of a key's events, to which a class's position is added for its labels.

    It takes integers or int64 arrays. A negative key gives a negative series, which is empty.
    """
    return key_set << _KEY_SET_SHIFT | key << _KEY_SHIFT


def split(series: Any) -> tuple[Any, Any, Any]:
    """The key set, key and class of each series."""
    keys = (series & (1 << _KEY_SET_SHIFT) - 1) >> _KEY_SHIFT
    return series >> _KEY_SET_SHIFT, keys, series & (1 << _KEY_SHIFT) - 1


compiled_series_of, compiled_split = step(series_of), step(split)


def tick_format(times: Array) -> str:
    """The letter by which `struct` packs one of these times."""
    return "d" if times.dtype.kind == "f" else "q"


class Entries(NamedTuple):
    series: Array
    times: Array
    values: Array  # [entry, column], with NaN for what is missing

    @classmethod
    def empty(cls, n_values: int, dtype: DTypeLike) -> "Entries":
        return cls(np.empty(0, np.int64), np.empty(0, dtype), np.empty((0, n_values)))

    @classmethod
    def joined(cls, parts: Sequence["Entries"]) -> "Entries":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.series)

    def take(self, which: Array) -> "Entries":
        rows = np.flatnonzero(which) if which.dtype == bool else which
        return Entries(*(column.take(rows, axis=0) for column in self))

    def in_time_order(self) -> "Entries":
        is_sorted = (self.times[1:] >= self.times[:-1]).all()
        return self if is_sorted else self.take(np.argsort(self.times))


class Version:
    """Its number changes when one of some buffers replaces an array, which voids bound calls."""

    number = 0
    _numbers = itertools.count(1)

    def advance(self) -> None:
        self.number = next(self._numbers)  # threads that build indexes at once never repeat one


class SeriesBuffer:
    """Its changes take entries that are in time order within each series, and skip negative series.

    They write the segments that changed into `changed`: first how many, and then their numbers.
    Position 0 belongs to no segment, and is where every window of an absent series starts and ends.
    A buffer with a `shared` version is one of a history's, and keeps room for entries to come.
    """

    def __init__(self, n_values: int, dtype: DTypeLike, shared: Version | None = None) -> None:
        is_lasting, self.version = shared is not None, shared or Version()
        self.times, self.values = np.zeros(1, dtype), np.zeros((1, n_values))
        self._numbers, self._header = HashIndex(), np.array([1, is_lasting, 0, 0, 0])
        self.segments = np.zeros((len(self._numbers.arrays[1]), 8), np.int64)
        self._grow = extended if is_lasting else with_room

    def adder(self, entries: Entries, changed: Array) -> Call:
        """If the call stops, it goes on where it was when it is made anew after `make_room`."""
        return _add(*self._arrays, self._header, *entries, changed)

    def remover(self, entries: Entries, changed: Array) -> Call:
        """The call takes out one equal entry for each. All must be there."""
        return _remove(*self._arrays, self._header, *entries, changed)

    def expect(self, n_entries: int) -> None:
        self._header[_NEEDED] = self._header[_USED] + n_entries + n_entries // 6

    def make_room(self, n_entries: int) -> None:
        """Grow whatever has stopped a call that adds this many entries."""
        before = self._arrays
        if self._header[_NEEDED] > len(self.times):
            self.times = self._grow(self.times, self._header[_NEEDED])
            self.values = self.grown(self.values)
        elif self._header[_NEEDED] < 0:
            self._numbers.grow(n_entries - self._header[_N_COUNTED])
            self.segments = self._grow(self.segments, len(self._numbers.arrays[1]))
        self._header[_NEEDED] = 0
        if any(map(operator.is_not, before, self._arrays)):
            self.version.advance()

    def clear(self) -> bool:
        """Drop all series. Their positions are not used again, so it refuses once they are many."""
        if self._header[_USED] > _MOST_ABANDONED:
            return False
        self._numbers.clear()
        self.segments.fill(0)
        return True

    def grown(self, array: Array) -> Array:
        """The array, with a row for each position."""
        return self._grow(array, len(self.times))

    @property
    def _arrays(self) -> tuple[Array, Array, Array, Array, Array, Array]:
        return *self._numbers.arrays, self.segments, self.times, self.values

    def find(self, series: Array) -> Array:
        """The number of each series' segment, or -1."""
        return self._numbers.find(np.column_stack([series, np.zeros_like(series)]))

    def all_changed(self) -> Array:
        """Mark every segment as changed from its start."""
        self.segments[:, FIRST] = self.segments[:, START]
        return np.append(len(self._numbers), np.arange(len(self._numbers))).astype(np.int32)

    def entries(self, numbers: Array | None = None) -> Entries:
        """A copy of the entries of some segments, or of all, one series after another."""
        numbers = np.arange(len(self._numbers)) if numbers is None else numbers
        starts, ends = self.segments[numbers, START], self.segments[numbers, END]
        offsets = offsets_of(ends - starts)
        positions = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(ends - starts)
        series = self._numbers.pairs[numbers, 0].repeat(ends - starts)
        return Entries(series, self.times[positions], self.values.take(positions, axis=0))

    def locator(self, series: Array, times: Array, windows: Array, edges: Array) -> Call:
        """The call that fills `edges` for the queries that the first two arrays then hold.

        `edges[w, q]` is where the window w of the query q starts. Where `edges` is several times as
        wide as there are queries, the series that follow each by 1, 2, ... come next, in blocks.
        """
        return _locate(*self._arrays[:5], series, times, windows, edges)


def room_for_changes(entries: Entries) -> Array:
    """An array for `changed`. Its second half is work space, for the segment of each entry."""
    return np.empty(1 + 2 * entries.size, np.int32)


@step
def seek(items: Array, start: int, end: int, bound: float, or_equal: bool) -> int:
    """Galloping search: skip the ascending items below the bound, or equal to it if so told.

    The answer is mostly near, so 16 items are compared at once. Then the strides grow.
    """
    if start + 16 <= len(items):
        mask = (
            numbers_up_to(items, start, bound) if or_equal else numbers_below(items, start, bound)
        )
        passed = min(trailing_zeros(~mask), end - start)
        if passed < 16:
            return start + passed
    stride = 32
    while start < end:
        probe = min(start + stride, (start + end) >> 1)
        item = items[at(probe)]
        if item <= bound if or_equal else item < bound:
            start, stride = probe + 1, min(4 * stride, end)
        else:
            end = probe
    return start


@step
def _count_pending(
    slots: Array,
    pairs: Array,
    hashing: Array,
    segments: Array,
    header: Array,
    series: Array,
    numbers: Array,
    changed: Array,
) -> bool:
    """Find each entry's segment, and count it there. Returns False if a new series does not fit."""
    first, number = header[_N_COUNTED], -1
    for i in range(first, len(series)):
        if i == first or series[at(i)] != series[at(i - 1)]:
            number = -1
            if series[at(i)] >= 0:
                number = number_of(slots, pairs, hashing, True, series[at(i)], 0)
                if number < 0:
                    header[_N_COUNTED] = i
                    return False
                if not segments[at(number), _PENDING]:
                    header[_N_TOUCHED] += 1
                    changed[at(header[_N_TOUCHED])] = number
        if number >= 0:
            segments[at(number), _PENDING] += 1
        numbers[at(i)] = number
    header[_N_COUNTED], changed[0] = len(series), header[_N_TOUCHED]
    return True


@step
def _room_for(segment: Array, header: Array) -> int:
    """The positions that a segment needs at a new place, or 0 if it can stay.

    It always has one more than entries, as prefix sums need.
    """
    held = segment[END] - segment[START]
    size = held + segment[_PENDING]
    if segment[START] + size < segment[LIMIT]:
        return 0
    spare = 8 * size if size >= _LONG_SERIES else size >> 1 if held else size >> 3
    return size + 1 + spare * header[_IS_LASTING]


@step
def _copy_entry(times: Array, values: Array, i: int, to_times: Array, to: Array, j: int) -> None:
    to_times[at(j)] = times[at(i)]
    for column in range(values.shape[1]):
        to[at(j), column] = values[at(i), column]


@step
def _make_way(segment: Array, header: Array, times: Array, values: Array) -> None:
    """Lengthen a segment by its pending entries, at the end of the buffer if need be."""
    start, held, room = segment[START], segment[END] - segment[START], _room_for(segment, header)
    segment[FIRST], segment[OLD_END] = start, segment[END]
    if room:
        segment[START], segment[LIMIT] = header[_USED], header[_USED] + room
        header[_USED] += room
        for i in range(held):
            _copy_entry(times, values, start + i, times, values, segment[START] + i)
    segment[_CURSOR] = segment[START] + held
    segment[END] = segment[_CURSOR] + segment[_PENDING]


@step
def _shift(times: Array, values: Array, start: int, stop: int, distance: int) -> None:
    """Move entries within the buffer. Simple loops let the compiler move several at once."""
    for i in range(stop - start):
        j = stop - 1 - i if distance > 0 else start + i
        times[at(j + distance)] = times[at(j)]
    for i in range(stop - start if values.shape[1] else 0):
        j = stop - 1 - i if distance > 0 else start + i
        for column in range(values.shape[1]):
            values[at(j + distance), column] = values[at(j), column]


@bindable
def _add(
    slots: Array,
    pairs: Array,
    hashing: Array,
    segments: Array,
    times: Array,
    values: Array,
    header: Array,
    series: Array,
    new_times: Array,
    new_values: Array,
    changed: Array,
) -> bool:
    """Merge from the back. The cursor of a segment is the end of the entries yet to be shifted."""
    header[_NEEDED], numbers = -1, changed[1 + len(series) :]
    if not _count_pending(slots, pairs, hashing, segments, header, series, numbers, changed):
        return True
    header[_NEEDED] = header[_USED]
    for number in changed[1 : 1 + changed[0]]:
        header[_NEEDED] += _room_for(segments[at(number)], header)
    if header[_NEEDED] > len(times):
        return True
    for number in changed[1 : 1 + changed[0]]:
        _make_way(segments[at(number)], header, times, values)
    for i in range(len(series) - 1, -1, -1):
        if numbers[at(i)] >= 0:
            segment, time = segments[at(numbers[at(i)])], new_times[at(i)]
            start, cursor, pending = segment[START], segment[_CURSOR], segment[_PENDING]
            if cursor > start and times[at(cursor - 1)] > time:
                segment[_CURSOR] = seek(times, start, cursor, time, True)
                _shift(times, values, segment[_CURSOR], cursor, pending)
            _copy_entry(new_times, new_values, i, times, values, segment[_CURSOR] + pending - 1)
            segment[_PENDING] = pending - 1
    for number in changed[1 : 1 + changed[0]]:
        segment = segments[at(number)]
        segment[FIRST] = segment[_CURSOR] if segment[FIRST] == segment[START] else segment[START]
    header[_N_COUNTED] = header[_N_TOUCHED] = 0
    return False


@step
def _same_values(values: Array, i: int, others: Array, j: int) -> bool:
    same = True
    for column in range(values.shape[1]):
        same &= float_bits(values[at(i), column]) == float_bits(others[at(j), column])
    return same


@step
def _close_gap(segment: Array, times: Array, values: Array, stop: int) -> None:
    """Shift the entries from the cursor up to `stop` over those that were removed before them."""
    if segment[END] < segment[OLD_END]:
        _shift(times, values, segment[_CURSOR], stop, segment[END] - segment[OLD_END])


@bindable
def _remove(
    slots: Array,
    pairs: Array,
    hashing: Array,
    segments: Array,
    times: Array,
    values: Array,
    header: Array,
    series: Array,
    old_times: Array,
    old_values: Array,
    changed: Array,
) -> None:
    numbers = changed[1 + len(series) :]
    _count_pending(slots, pairs, hashing, segments, header, series, numbers, changed)
    header[_N_COUNTED] = header[_N_TOUCHED] = 0
    for number in changed[1 : 1 + changed[0]]:
        segment = segments[at(number)]
        segment[_CURSOR], segment[_PENDING] = segment[START], 0
        segment[FIRST] = segment[OLD_END] = segment[END]
    for i in range(len(series)):
        if numbers[i] < 0:
            continue
        segment = segments[at(numbers[i])]
        found = first_tied = seek(times, segment[_CURSOR], segment[OLD_END], old_times[i], False)
        while found + 1 < segment[OLD_END] and not _same_values(values, found, old_values, i):
            found += 1
        _copy_entry(times, values, first_tied, times, values, found)
        _close_gap(segment, times, values, first_tied)
        segment[FIRST], segment[_CURSOR] = min(segment[FIRST], first_tied), first_tied + 1
        segment[END] -= 1
    for number in changed[1 : 1 + changed[0]]:
        _close_gap(segments[at(number)], times, values, segments[at(number), OLD_END])


@bindable
def _locate(
    slots: Array,
    pairs: Array,
    header: Array,
    segments: Array,
    times: Array,
    series: Array,
    moments: Array,
    windows: Array,
    edges: Array,
) -> None:
    n = len(series)
    for offset in range(edges.shape[1] // n):
        first = 0
        while first < n:
            stop = first + 1
            while stop < n and series[at(stop)] == series[at(first)]:
                if moments[at(stop)] < moments[at(stop - 1)]:
                    break
                stop += 1
            number = number_of(slots, pairs, header, False, series[at(first)] + offset, 0)
            start = end = seed = 0
            if number >= 0:
                segment = segments[at(number)]
                start, end, seed = segment[START], segment[END], segment[SEED]
            to = offset * n + first
            for q in range(to, to + stop - first):
                edges[ALL_TIME, at(q)], edges[SEEDS, at(q)] = start, seed
            if start < end:
                _walk(times, start, end, moments[first:stop], windows, edges, to)
            else:
                edges[:SEEDS, to : to + stop - first] = start
            first = stop


@step
def _walk(
    times: Array, start: int, end: int, moments: Array, windows: Array, edges: Array, to: int
) -> None:
    """The edges for one series. As the moments go on, each edge only moves forward.

    A search starts from the edge of a few moments before. The processor can then work on several
    at once, as none waits for the one just before it.
    """
    n, nears = len(moments), edges[NOW, to:]
    for i in range(n):
        begin = nears[at(i - _LAG)] if i >= _LAG else start
        nears[i] = seek(times, begin, end, moments[i], False)
    for w in range(len(windows)):
        fars, window = edges[w, to:], windows[w]
        for i in range(n):
            begin = fars[at(i - _LAG)] if i >= _LAG else start
            fars[i] = seek(times, begin, nears[i], moments[i] - window, True)
