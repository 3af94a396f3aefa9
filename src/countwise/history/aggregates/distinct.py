"""Exact distinct counts in a window.

Occurrences of a value that follow each other within the window form a chain. A value is in the
window if one of its chains has started and has not ended before the window, so the count is starts
minus ends. With a window of 3:

    time   1 2 3 7 8       at time 9, 4 chains have started and 2 have ended by time 6,
    value  a b a a b       so the window has 2 values
    start  x x   x x
    end      x x x x

Starts are a prefix sum. An end moves whenever its value recurs, so ends are in a Fenwick tree.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from countwise.core.arrays import Array
from countwise.history.aggregates.base import Aggregate, Queries, Request, Statistic, group_sizes
from countwise.history.series import (
    ALL_TIME,
    END,
    FIRST,
    LIMIT,
    NOW,
    OLD_END,
    START,
    Entries,
    SeriesBuffer,
)
from countwise.kernels.calls import Call, bindable
from countwise.kernels.jit import at, step

_STARTS, _ENDS = range(2)
_CODE, _PREVIOUS = range(2)
_SPREAD = 0x9E3779B1


class Distinct(Aggregate):
    """The state is [position, window, starts or ends]. Within a segment, entries count from 1.

    Each entry also has its value's code and the entry at which that last occurred. Each segment has
    a hash table, of two slots a position, with the latest entry of every value.
    """

    features: ClassVar = {"distinct": "Distinct"}
    column: int

    def __init__(self, request: Request, column: int) -> None:
        super().__init__(request, column)
        self.statistics = [Statistic("distinct", column, span) for span in request.window_spans]
        self.looks_back = request.all_time
        self.state = np.zeros((1, len(self.statistics), 2), np.int32)
        self._links, self._slots = np.zeros((1, 2), np.int32), np.zeros((1, 2), np.int32)

    @classmethod
    def needed(cls, request: Request) -> Iterator[Aggregate]:
        yield from (cls(request, column) for column in request.categories)

    def make_room(self, buffer: SeriesBuffer) -> bool:
        self._links, self._slots = buffer.grown(self._links), buffer.grown(self._slots)
        return super().make_room(buffer)

    def updaters(self, buffer: SeriesBuffer, changed: Array) -> list[Call]:
        entries = buffer.times, buffer.values, self.column
        own = self._links, self._slots.ravel(), self.state
        return [_update(buffer.segments, changed, *entries, self.request.windows, *own)]

    def readers(self, buffer: SeriesBuffer, queries: Queries, out: Array) -> list[Call]:
        return [_read(self.state, queries.edges, out)]

    def witnesses(self, entries: Entries, starts: Array) -> Array:
        """The last occurrence of each value."""
        codes = entries.values[:, self.column]
        present = np.flatnonzero(codes == codes)[::-1]
        groups = np.arange(len(starts)).repeat(group_sizes(starts, len(codes)))
        pairs = groups[present] << 32 | codes[present].astype(np.int64)
        return present[np.unique(pairs, return_index=True)[1]]


@step
def _slot_of(slots: Array, links: Array, code: int) -> int:
    slot = (code * _SPREAD & 0x7FFFFFFF) * len(slots) >> 31
    while slots[at(slot)] and links[at(slots[at(slot)]), _CODE] != code:
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return at(slot)


@step
def _add_to_ends(state: Array, span: int, entry: int, amount: int, size: int) -> None:
    while entry <= size:
        state[at(entry), span, _ENDS] += amount
        entry += entry & -entry


@step
def _append(
    times: Array, code: int, i: int, windows: Array, links: Array, slots: Array, state: Array
) -> None:
    previous = 0
    if code >= 0:
        slot = _slot_of(slots, links, code)
        previous, slots[slot] = slots[slot], i
    links[at(i), _CODE], links[at(i), _PREVIOUS] = code, previous
    for span in range(state.shape[1]):
        continues = previous > 0 and (
            span == len(windows) or times[at(previous - 1)] > times[at(i - 1)] - windows[span]
        )
        state[at(i), span, _STARTS] = state[at(i - 1), span, _STARTS] + (code >= 0) - continues
        ends, child = int(code >= 0), i - 1
        while child > i & i - 1:
            ends, child = ends + state[at(child), span, _ENDS], child & child - 1
        state[at(i), span, _ENDS] = ends
        if continues:
            _add_to_ends(state, span, previous, -1, i)


@step
def _undo(i: int, n_kept: int, links: Array, slots: Array, state: Array) -> None:
    """Take the last entry back, as far as the first `n_kept` are concerned."""
    code, previous = links[at(i), _CODE], links[at(i), _PREVIOUS]
    if code >= 0:
        slots[_slot_of(slots, links, code)] = previous
        for span in range(state.shape[1]):
            if state[at(i), span, _STARTS] == state[at(i - 1), span, _STARTS]:
                _add_to_ends(state, span, previous, 1, n_kept)


@bindable
def _update(
    segments: Array,
    changed: Array,
    times: Array,
    values: Array,
    column: int,
    windows: Array,
    all_links: Array,
    all_slots: Array,
    all_state: Array,
) -> None:
    for number in changed[1 : 1 + changed[0]]:
        segment = segments[at(number)]
        start, n_kept = segment[START], segment[FIRST] - segment[START]
        links, state = all_links[start:], all_state[start:]
        slots = all_slots[2 * start : 2 * segment[LIMIT]]
        if n_kept:
            for i in range(segment[OLD_END] - start, n_kept, -1):
                _undo(i, n_kept, links, slots, state)
        else:
            for slot in range(len(slots)):
                slots[slot] = 0
        for i in range(n_kept + 1, segment[END] - start + 1):
            value = values[at(start + i - 1), column]
            code = int(value) if value == value else -1
            _append(times[start:], code, i, windows, links, slots, state)


@bindable
def _read(state: Array, edges: Array, out: Array) -> None:
    for span in range(len(out)):
        for q in range(out.shape[1]):
            start, count = edges[ALL_TIME, q], state[at(edges[NOW, q]), span, _STARTS]
            entry = edges[span, q] - start
            while entry:
                count, entry = count - state[at(start + entry), span, _ENDS], entry & entry - 1
            out[span, q] = count
