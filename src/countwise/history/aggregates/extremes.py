"""The smallest and the largest value in a window, from a segment tree.

The tree is laid out in order: leaves are at the even positions, and each node lies between its two
halves. A new value only completes the nodes that end with it, so the tree grows with its series.

    values 3 1 4 2        tree 3 (3) 1 ((4)) 4 (4) 2
"""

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
from countwise.history.series import ALL_TIME, END, FIRST, NOW, START, Entries, SeriesBuffer
from countwise.kernels.calls import Call, bindable
from countwise.kernels.jit import at, step

# The last answer is of use if a window's edges have moved by at most this, and it holds more.
_MOST_STEPS = 32


class Max(Aggregate):
    features: ClassVar = {"max": "Max"}
    _sign = 1.0
    column: int

    def __init__(self, request: Request, column: int) -> None:
        super().__init__(request, column)
        (feature,) = self.features
        self.statistics = [Statistic(feature, column, span) for span in request.window_spans]
        self.looks_back, self.state = request.all_time, np.zeros((1, 2))

    def updaters(self, buffer: SeriesBuffer, changed: Array) -> list[Call]:
        return [
            _update(
                buffer.segments, changed, buffer.values, self.column, self._sign, self.state.ravel()
            )
        ]

    def readers(self, buffer: SeriesBuffer, queries: Queries, out: Array) -> list[Call]:
        return [_read(self.state.ravel(), self._sign, queries.edges, out)]

    def witnesses(self, entries: Entries, starts: Array) -> Array:
        values = self._sign * entries.values[:, self.column]
        largest = np.fmax.reduceat(values, starts).repeat(group_sizes(starts, len(values)))
        return last_where(values == largest, starts)


class Min(Max):
    """The largest of the negated values."""

    features: ClassVar = {"min": "Min"}
    _sign = -1.0


@step
def _node(level: int, block: int) -> int:
    """The position of the node over the values from `block * 2**level` on."""
    return at((2 * block + 1 << level) - 1)


@bindable
def _update(
    segments: Array, changed: Array, values: Array, column: int, sign: float, trees: Array
) -> None:
    for number in changed[1 : 1 + changed[0]]:
        start = segments[number, START]
        tree = trees[2 * start :]
        for i in range(segments[number, FIRST] - start, segments[number, END] - start):
            value = sign * values[at(start + i), column]
            tree[at(2 * i)] = largest = value if value == value else -np.inf
            level, block = 0, i
            while block & 1:
                largest = max(largest, tree[_node(level, block - 1)])
                level, block = level + 1, block >> 1
                tree[_node(level, block)] = largest


@step
def _largest(tree: Array, low: int, high: int) -> float:
    largest, level = -np.inf, 0
    while low < high:  # a node at an edge that is not needed does no harm, and saves a branch
        largest = max(largest, max(tree[_node(level, low)], tree[_node(level, high - 1)]))
        low, high, level = low + 1 >> 1, high >> 1, level + 1
    return largest


@bindable
def _read(trees: Array, sign: float, edges: Array, out: Array) -> None:
    """A window that has only slid a little keeps its answer, unless that value has left it."""
    for span in range(len(out)):
        largest, low, high = -np.inf, 0, 0
        for q in range(out.shape[1]):
            start, new_low, new_high = edges[ALL_TIME, q], edges[span, q], edges[NOW, q]
            slides = new_high - new_low > _MOST_STEPS and low <= new_low <= low + _MOST_STEPS
            slides &= new_low <= high
            slides &= high <= new_high <= high + _MOST_STEPS
            for i in range(low, new_low if slides else low):
                slides &= trees[at(2 * i)] < largest
            if slides:
                for i in range(high, new_high):
                    largest = max(largest, trees[at(2 * i)])
            else:
                largest = _largest(trees[2 * start :], new_low - start, new_high - start)
            low, high = new_low, new_high
            out[span, q] = sign * largest if largest > -np.inf else np.nan
