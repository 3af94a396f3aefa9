"""Sums, means and standard deviations in windows, from exact prefix sums.

A window costs one subtraction, whatever it holds:

    amounts 10 20 60 30 50, prefix sums 0 10 30 90 120 170
    the entries from 1 up to 4 have the sum 120 - 10
"""

from typing import ClassVar

import numpy as np

from countwise.core.arrays import Array
from countwise.history.aggregates import exact_sum
from countwise.history.aggregates.base import Aggregate, Queries, Request, Statistic, Totals
from countwise.history.aggregates.exact_sum import (
    BitRange,
    deviation,
    difference,
    digit,
    exact_square,
    spanning,
    square_position,
)
from countwise.history.series import END, FIRST, NOW, SEED, START, Entries, SeriesBuffer
from countwise.kernels.calls import Call, bindable
from countwise.kernels.jit import at


class Sum(Aggregate):
    """A row of the state is for the entries before it.

    It holds the number of values, the digits of their sum and, for "std", those of their squares.
    """

    features: ClassVar = {"sum": "Sum", "mean": "Mean", "std": "Std"}
    column: int

    def __init__(self, request: Request, column: int) -> None:
        super().__init__(request, column)
        self._has_std, self.looks_back = "std" in request.features, request.all_time
        features = list(self.features)[: 2 + self._has_std]
        self.statistics = [Statistic(f, column, s) for f in features for s in request.window_spans]
        self._bits, self._sums, self._squares = BitRange(), range(0), range(0)
        self._totals: Totals = {f"values {column}": np.zeros(1, np.int64)}
        self._lay_out()

    def start_from(self, totals: Totals) -> None:
        def places(kind: str) -> range:
            held = [p for p in range(exact_sum.N_PLACES) if self._name(kind, p) in totals]
            return range(held[0], held[-1] + 1) if held else range(0)

        self._totals, self._sums = totals, places("sum")
        self._squares = places("squares") if self._has_std else range(0)
        self._lay_out()

    def checkers(self, entries: Entries) -> list[Call]:
        return [self._bits.checker(entries.values, self.column)]

    def make_room(self, buffer: SeriesBuffer) -> bool:
        if is_wider := (places := self._places(self._bits)) != (self._sums, self._squares):
            self._sums, self._squares = places
            self._lay_out()
        return super().make_room(buffer) or is_wider

    def updaters(self, buffer: SeriesBuffer, changed: Array) -> list[Call]:
        shape = self.column, self._sums.start, len(self._sums), self._squares.start
        return [_update(buffer.segments, changed, buffer.values, *shape, self._seeds, self.state)]

    def readers(self, buffer: SeriesBuffer, queries: Queries, out: Array) -> list[Call]:
        n_spans, sums, squares = len(self.request.window_spans), self._sums, self._squares
        shared = self.state, sums.start, len(sums), queries.edges
        read_sums = _read_sums(*shared, out[: 2 * n_spans])
        if not self._has_std:
            return [read_sums]
        n_total, n_spread, place = exact_sum.std_work_space(sums, squares)
        work = np.empty(n_total, np.int64), np.empty(n_spread, np.int64), place
        read_std = _read_std(*shared, squares.start, *work, out[2 * n_spans :])
        return [read_sums, read_std]

    def totals(self, entries: Entries) -> Totals:
        values = np.ascontiguousarray(entries.values[:, self.column])
        totals = {f"values {self.column}": (values == values).astype(np.int64)}
        places = self._places(BitRange.of(entries.values, self.column))
        for kind, some in zip(("sum", "squares"), places, strict=True):
            for place in some:
                totals[self._name(kind, place)] = digits = np.empty(len(values), np.int64)
                exact_sum.write_digits(values, place, kind == "squares", digits)
        return totals

    def _places(self, bits: BitRange) -> tuple[range, range]:
        squares = bits.square_places if self._has_std else range(0)
        return spanning(self._sums, bits.places), spanning(self._squares, squares)

    def _name(self, kind: str, place: int) -> str:
        return f"{kind} {self.column} {place}"

    def _lay_out(self) -> None:
        counts = self._totals[f"values {self.column}"]
        names = [self._name("sum", place) for place in self._sums]
        names += [self._name("squares", place) for place in self._squares]
        digits = (self._totals.get(name, np.zeros_like(counts)) for name in names)
        self._seeds = np.column_stack([counts, *digits])
        self.state = np.zeros((1, 1 + len(names)), np.int64)


@bindable
def _update(
    segments: Array,
    changed: Array,
    values: Array,
    column: int,
    first_place: int,
    n_places: int,
    first_square_place: int,
    seeds: Array,
    state: Array,
) -> None:
    width = state.shape[1]
    for number in changed[1 : 1 + changed[0]]:
        segment = segments[at(number)]
        if segment[FIRST] == segment[START]:
            seed = segment[SEED] if len(seeds) > 1 else 0  # without all time, it takes no totals
            for i in range(width):
                state[at(segment[START]), i] = seeds[at(seed), i]
        for entry in range(segment[FIRST], segment[END]):
            value, before, after = values[at(entry), column], state[at(entry)], state[at(entry + 1)]
            after[0] = before[0] + (value == value)
            for i in range(n_places):
                after[at(1 + i)] = before[at(1 + i)] + digit(value, first_place + i)
            for i in range(1 + n_places, width):
                (square, rest), place = exact_square(value), first_square_place + i - 1 - n_places
                after[at(i)] = before[at(i)] + digit(square, place) + digit(rest, place)


@bindable
def _read_sums(state: Array, first_place: int, n_places: int, edges: Array, out: Array) -> None:
    n_spans = len(out) // 2
    for span in range(n_spans):
        sums, means, is_finite = out[span], out[n_spans + span], span < len(edges) - 3
        for q in range(len(sums)):
            ends, starts = state[at(edges[NOW, q])], state[at(edges[span, q] * is_finite)]
            sums[q] = difference(ends[1 : 1 + n_places], starts[1:], first_place)
            means[q] = ends[0] - starts[0]
        for q in range(len(sums)):
            means[q] = sums[q] / means[q] if means[q] else np.nan


@bindable
def _read_std(
    state: Array,
    first_place: int,
    n_places: int,
    edges: Array,
    first_square_place: int,
    total: Array,
    spread: Array,
    place: int,
    out: Array,
) -> None:
    to = square_position(first_square_place, place) - 1 - n_places
    for span in range(len(out)):
        is_finite = span < len(edges) - 3
        for q in range(out.shape[1]):
            ends, starts = state[at(edges[NOW, q])], state[at(edges[span, q] * is_finite)]
            out[span, q], count = np.nan, ends[0] - starts[0]
            if count > 1:
                for i in range(len(total)):
                    total[i] = ends[1 + i] - starts[1 + i] if i < n_places else 0
                for i in range(len(spread)):
                    spread[i] = 0
                for i in range(1 + n_places, len(ends)):
                    spread[at(to + i)] = ends[at(i)] - starts[at(i)]
                out[span, q] = deviation(count, total, first_place, spread, place)
