"""The first and the last entry before a time: how long ago they were, and the last value."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from countwise.core.arrays import Array
from countwise.history.aggregates.base import (
    Aggregate,
    Queries,
    Request,
    Statistic,
    group_sizes,
    last_where,
)
from countwise.history.series import ALL_TIME, END, FIRST, NOW, Entries, SeriesBuffer
from countwise.kernels.calls import Call, bindable
from countwise.kernels.jit import at


class SinceLast(Aggregate):
    features: ClassVar = {"since": "SinceLast"}
    looks_back, _of_first = True, False

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.statistics = list(map(Statistic, self.features))

    @classmethod
    def needed(cls, request: Request) -> Iterator[Aggregate]:
        if request.features & cls.features.keys():
            yield cls(request)

    def readers(self, buffer: SeriesBuffer, queries: Queries, out: Array) -> list[Call]:
        return [_read_ages(buffer.times, self._of_first, self.request.unit, *queries, out[0])]

    def witnesses(self, entries: Entries, starts: Array) -> Array:
        return starts if self._of_first else np.append(starts[1:], entries.size) - 1


class SinceFirst(SinceLast):
    features: ClassVar = {"first": "SinceFirst"}
    _of_first = True


class Last(Aggregate):
    """The last value that is not missing. Events have no order within one time: the largest wins.

    The state is the position of that value among the entries before it, or 0.
    """

    features: ClassVar = {"last": "Last"}
    looks_back = True
    column: int

    def __init__(self, request: Request, column: int) -> None:
        super().__init__(request, column)
        self.statistics, self.state = [Statistic("last", column)], np.zeros(1, np.int64)

    def updaters(self, buffer: SeriesBuffer, changed: Array) -> list[Call]:
        return [
            _update_last(
                buffer.segments, changed, buffer.times, buffer.values, self.column, self.state
            )
        ]

    def readers(self, buffer: SeriesBuffer, queries: Queries, out: Array) -> list[Call]:
        return [_read_last(self.state, buffer.values, self.column, queries.edges, out[0])]

    def witnesses(self, entries: Entries, starts: Array) -> Array:
        values, sizes = entries.values[:, self.column], group_sizes(starts, entries.size)
        times = np.where(values == values, entries.times, entries.times.min())
        latest = np.where(times == np.maximum.reduceat(times, starts).repeat(sizes), values, np.nan)
        return last_where(latest == np.fmax.reduceat(latest, starts).repeat(sizes), starts)


@bindable
def _read_ages(
    times: Array, of_first: bool, unit: float, moments: Array, edges: Array, out: Array
) -> None:
    for first in range(0, len(out), len(moments)):
        for q in range(first, first + len(moments)):
            start, end = edges[ALL_TIME, at(q)], edges[NOW, at(q)]
            time = times[at(start if of_first else max(end - 1, 0))]
            out[at(q)] = (moments[at(q - first)] - time) / unit if end > start else np.nan


@bindable
def _update_last(
    segments: Array, changed: Array, times: Array, values: Array, column: int, state: Array
) -> None:
    for number in changed[1 : 1 + changed[0]]:
        for entry in range(segments[number, FIRST], segments[number, END]):
            last, value = state[at(entry)], values[at(entry), column]
            loses = last > 0 and times[last] == times[at(entry)] and values[last, column] > value
            state[at(entry + 1)] = last if loses or value != value else entry


@bindable
def _read_last(state: Array, values: Array, column: int, edges: Array, out: Array) -> None:
    for q in range(len(out)):
        last = state[at(edges[NOW, q])]
        out[q] = values[at(last), column] if last else np.nan
