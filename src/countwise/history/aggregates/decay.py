"""Exponentially decayed counts, sums, means and standard deviations.

An entry counts half as much with each half-life of its age. A row of the state holds as of the last
entry before it, so a long silence cannot wear it down to nothing. With a half-life of 1, the values
8 at time 0 and 2 at time 1 have the weight 1.5 and the sum 6.

Nothing is ever subtracted, so large values do not spoil the small ones that follow.
"""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from countwise.core.arrays import Array
from countwise.history.aggregates.base import (
    Aggregate,
    Queries,
    Request,
    Statistic,
    Totals,
    group_sizes,
)
from countwise.history.series import (
    ALL_TIME,
    END,
    FIRST,
    NOW,
    SEED,
    START,
    Entries,
    SeriesBuffer,
)
from countwise.kernels.calls import Call, bindable
from countwise.kernels.jit import at, step

# A record has a weight and a sum. For a deviation it has instead the mean, as one of the values and
# the distance from that, the weighted squared deviations, and the weight of all pairs of values.
_WEIGHT, _SUM = range(2)
_REFERENCE, _OFFSET, _SPREAD, _PAIRS = range(1, 5)


class DecayedSum(Aggregate):
    """The state is [position, half-life, record]. Without a column, every entry is the value 1."""

    features: ClassVar = {"total": "Total", "sum": "Sum", "mean": "Mean"}
    looks_back = True
    _kind, _width = "decayed", 2

    def __init__(self, request: Request, column: int | None) -> None:
        super().__init__(request, column)
        self.statistics = [
            Statistic(feature, column, span)
            for feature in self._features()
            for span in request.decay_spans
        ]
        self.state = self._seeds = np.zeros((1, len(request.half_lives), self._width))
        self._name, self._seed_times = f"{self._kind} {column}", np.zeros(1, request.windows.dtype)

    @classmethod
    def needed(cls, request: Request) -> Iterator[Aggregate]:
        """Half-lives cannot change without a recount, so all are kept from the start."""
        if len(request.half_lives):
            yield from (cls(request, column) for column in (None, *request.numbers))

    def start_from(self, totals: Totals) -> None:
        self._seeds, self._seed_times = totals[self._name], totals["time"]

    def updaters(self, buffer: SeriesBuffer, changed: Array) -> list[Call]:
        entries = buffer.times, buffer.values, -1 if self.column is None else self.column
        seeds = self._seeds, self._seed_times
        return [
            _update(buffer.segments, changed, *entries, self.request.half_lives, *seeds, self.state)
        ]

    def readers(self, buffer: SeriesBuffer, queries: Queries, out: Array) -> list[Call]:
        return [_read_sums(self.state, buffer.times, self.request.half_lives, *queries, out)]

    def totals(self, entries: Entries) -> Totals:
        values = np.ones(entries.size) if self.column is None else entries.values[:, self.column]
        records = np.zeros((entries.size, *self.state.shape[1:]))
        records[..., _WEIGHT] = (values == values)[:, np.newaxis]
        records[..., _SUM] = np.nan_to_num(values)[:, np.newaxis]  # or the reference
        return {self._name: records}

    def reduce(self, totals: Totals, starts: Array, ages: Array) -> Totals:
        decayed = totals[self._name] * self._factors(ages)[..., np.newaxis]
        return {self._name: np.add.reduceat(decayed, starts)}

    def _factors(self, ages: Array) -> Array:
        return np.exp2(-ages[:, np.newaxis] / self.request.half_lives)

    def _features(self) -> list[str]:
        return ["total"] if self.column is None else ["sum", "mean"]


class DecayedStd(DecayedSum):
    """The weighted standard deviation (West's update). With equal weights it is a sample's.

    The mean is held as a distance from the latest value, so equal values have exactly no spread,
    and values that lie close together lose no digits.
    """

    features: ClassVar = {"std": "Std"}
    _kind, _width = "decayed std", 5

    @classmethod
    def needed(cls, request: Request) -> Iterator[Aggregate]:
        if len(request.half_lives) and "std" in request.features:
            yield from (cls(request, column) for column in request.numbers)

    def readers(self, buffer: SeriesBuffer, queries: Queries, out: Array) -> list[Call]:
        return [_read_std(self.state, queries.edges, out)]

    def reduce(self, totals: Totals, starts: Array, ages: Array) -> Totals:
        records, factors = totals[self._name], self._factors(ages)
        sizes, weights = group_sizes(starts, len(records)), records[..., _WEIGHT] * factors

        def summed(terms: Array) -> Array:
            return np.add.reduceat(terms, starts)

        weight = summed(weights)
        is_heaviest = weights == np.maximum.reduceat(weights, starts).repeat(sizes, axis=0)
        references = np.where(is_heaviest, records[..., _REFERENCE], -np.inf)
        reference = np.maximum.reduceat(references, starts)
        means = records[..., _REFERENCE] - reference.repeat(sizes, axis=0) + records[..., _OFFSET]
        offset = summed(weights * means) / np.where(weight > 0, weight, 1)
        gaps = means - offset.repeat(sizes, axis=0)
        spread = summed(records[..., _SPREAD] * factors + weights * gaps**2)
        # The weight of the other rows, without subtracting a weight from a sum that it dominates.
        n_heaviest = summed(is_heaviest.astype(np.int64)).repeat(sizes, axis=0)
        lighter = summed(np.where(is_heaviest, 0, weights)).repeat(sizes, axis=0)
        others = weight.repeat(sizes, axis=0) - weights
        others = np.where(is_heaviest, lighter + (n_heaviest - 1) * weights, others)
        pairs = summed(records[..., _PAIRS] * factors**2 + weights * others)
        return {self._name: np.stack([weight, reference, offset, spread, pairs], axis=-1)}

    def _features(self) -> list[str]:
        return ["std"]


@step
def remaining(age: float, half_life: float) -> float:
    """What is left of a weight at this age. An entry of the future has lost nothing."""
    return np.exp2(-age / half_life) if age > 0 else 1.0


@step
def _add_to_sum(before: Array, factor: float, value: float, weight: float, after: Array) -> None:
    after[_WEIGHT] = before[_WEIGHT] * factor + weight
    after[_SUM] = before[_SUM] * factor + (weight * value if weight else 0.0)


@step
def _add_to_std(before: Array, factor: float, value: float, weight: float, after: Array) -> None:
    held = before[_WEIGHT] * factor
    after[_WEIGHT], after[_SPREAD] = held + weight, before[_SPREAD] * factor
    after[_PAIRS] = before[_PAIRS] * factor * factor + 2 * held * weight
    after[_REFERENCE], after[_OFFSET] = before[_REFERENCE], before[_OFFSET]
    if weight:
        gap, share = (before[_REFERENCE] - value) + before[_OFFSET], held / (held + weight)
        after[_REFERENCE], after[_OFFSET] = value, gap * share
        after[_SPREAD] += gap * gap * share * weight


@bindable
def _update(
    segments: Array,
    changed: Array,
    times: Array,
    values: Array,
    column: int,
    half_lives: Array,
    seeds: Array,
    seed_times: Array,
    state: Array,
) -> None:
    """An entry may be older than the compacted ones, and then enters with less than full weight."""
    for number in changed[1 : 1 + changed[0]]:
        segment = segments[at(number)]
        start, first, seed = segment[START], segment[FIRST], segment[SEED]
        for h in range(len(half_lives)):
            if first == start:
                for i in range(state.shape[2]):
                    state[at(start), h, i] = seeds[at(seed), h, i]
            for entry in range(first, segment[END]):
                time = times[at(entry)]
                as_of = times[at(entry - 1)] if entry > start else time
                if seed:
                    as_of = max(as_of, seed_times[seed]) if entry > start else seed_times[seed]
                value = 1.0 if column < 0 else values[at(entry), column]
                weight = remaining(as_of - time, half_lives[h]) if value == value else 0.0
                before, after = state[at(entry), h], state[at(entry + 1), h]
                if state.shape[2] > _PAIRS:
                    _add_to_std(
                        before, remaining(time - as_of, half_lives[h]), value, weight, after
                    )
                else:
                    _add_to_sum(
                        before, remaining(time - as_of, half_lives[h]), value, weight, after
                    )


@bindable
def _read_sums(
    state: Array, times: Array, half_lives: Array, moments: Array, edges: Array, out: Array
) -> None:
    """Sums decay from the last entry until now, and means do not."""
    for first in range(0, out.shape[1], len(moments)):
        for q in range(first, first + len(moments)):
            end = edges[NOW, at(q)]
            age = moments[at(q - first)] - times[at(end - 1)] if end > edges[ALL_TIME, q] else 0
            for h in range(len(half_lives)):
                weight, total = state[at(end), h, _WEIGHT], state[at(end), h, _SUM]
                out[h, at(q)] = total * remaining(age, half_lives[h])
                if len(out) > len(half_lives):
                    out[len(half_lives) + h, at(q)] = total / weight if weight > 0 else np.nan


@bindable
def _read_std(state: Array, edges: Array, out: Array) -> None:
    for h in range(len(out)):
        for q in range(out.shape[1]):
            record = state[at(edges[NOW, q]), h]
            variance = record[_SPREAD] * record[_WEIGHT] / record[_PAIRS]
            out[h, q] = math.sqrt(variance) if record[_PAIRS] > 0 else np.nan
