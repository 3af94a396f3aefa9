"""Labels that a later one has superseded. They count from when they were known until then.

Such a label is two entries, a start and an end, each with the other's time beside the label. A
window holds those that have started and not ended. One that outlasts the window needs no end
there, as it leaves at the window's far edge like any other label:

    near = starts, minus the ends of the short-lived      far = starts of the long-lived
    in the window = near before its near edge, minus far before its far edge

What these series hold is added to what the final labels of the same key and class give.
"""

from typing import Any

import numpy as np

from countwise.core.arrays import Array
from countwise.history.aggregates.base import Aggregate, Queries, Request, Statistic
from countwise.history.aggregates.decay import remaining
from countwise.history.aggregates.exact_sum import BitRange, difference, digit
from countwise.history.series import ALL_TIME, END, FIRST, NOW, START, Entries, SeriesBuffer
from countwise.kernels.calls import Call, bindable
from countwise.kernels.jit import at, step

OTHER_TIME, LABEL = range(2)  # the values of an entry. The first has the bits of a time.
_NEAR, _FAR = range(2)


class Superseded(Aggregate):
    """The state is [position, window, near or far, the count and then the digits of the sum].

    Each position also has the decayed count and sum, and the latest start that has not ended. That
    one's own position leads to the one before it, so the starts form a stack.
    """

    looks_back = False

    def __init__(self, request: Request) -> None:
        super().__init__(request, 0 if request.numbers else None)
        spans = range(len(request.windows) + 1 + len(request.half_lives))
        self.statistics = [Statistic("total", None, span) for span in spans]
        self.statistics += [Statistic("sum", 0, span) for span in spans]
        self.statistics += [Statistic("since"), Statistic("last", 0)]
        self._places, self.state = range(0), np.zeros((1, len(request.windows) + 1, 2, 1), np.int64)
        self._decayed = np.zeros((1, len(request.half_lives), 2))
        self._tops, self._bits = np.zeros(1, np.int64), BitRange()

    def checkers(self, entries: Entries) -> list[Call]:
        return [] if self.column is None else [self._bits.checker(entries.values, LABEL)]

    def make_room(self, buffer: SeriesBuffer) -> bool:
        if is_wider := self._bits.places != self._places:
            self._places = self._bits.places
            self.state = np.zeros((1, *self.state.shape[1:3], 1 + len(self._places)), np.int64)
        self._decayed, self._tops = buffer.grown(self._decayed), buffer.grown(self._tops)
        return super().make_room(buffer) or is_wider

    def updaters(self, buffer: SeriesBuffer, changed: Array) -> list[Call]:
        return [_update(buffer.segments, changed, *self._arguments(buffer))]

    def readers(self, buffer: SeriesBuffer, queries: Queries, out: Array) -> list[Call]:
        arguments: tuple[Any, ...] = *self._arguments(buffer), self.request.unit, *queries, out
        return [_read(*arguments)]

    def _arguments(self, buffer: SeriesBuffer) -> tuple[Any, ...]:
        entries = buffer.times, buffer.values.view(buffer.times.dtype), buffer.values
        lengths = self.request.windows, self.request.half_lives
        return *entries, *lengths, self._places.start, self.state, self._decayed, self._tops


@step
def _add(before: Array, sign: int, label: float, first_place: int, after: Array) -> None:
    after[0] = before[0] + sign
    for i in range(1, len(after)):
        after[i] = before[i] + sign * digit(label, first_place + i - 1)


@bindable
def _update(
    segments: Array,
    changed: Array,
    times: Array,
    other_times: Array,
    labels: Array,
    windows: Array,
    half_lives: Array,
    first_place: int,
    state: Array,
    decayed: Array,
    tops: Array,
) -> None:
    for number in changed[1 : 1 + changed[0]]:
        for entry in range(segments[number, FIRST], segments[number, END]):
            time, other, label = times[entry], other_times[entry, OTHER_TIME], labels[entry, LABEL]
            sign, known, until = 1 if time < other else -1, min(time, other), max(time, other)
            for span in range(len(windows) + 1):
                is_short = span == len(windows) or known > until - windows[span]
                before, after = state[entry, span], state[entry + 1, span]
                near, far = sign * (is_short or sign > 0), int(sign > 0 and not is_short)
                _add(before[_NEAR], near, label, first_place, after[_NEAR])
                _add(before[_FAR], far, label, first_place, after[_FAR])
            age = time - times[entry - 1] if entry > segments[number, START] else 0
            # With no label left, the decayed sums would hold nothing but rounding errors.
            is_any = state[entry + 1, len(windows), _NEAR, 0] > 0
            for h in range(len(half_lives)):
                factor = remaining(age, half_lives[h]) * is_any
                weight = sign * remaining(time - known, half_lives[h]) * is_any
                decayed[entry + 1, h, 0] = max(decayed[entry, h, 0] * factor + weight, 0.0)
                decayed[entry + 1, h, 1] = decayed[entry, h, 1] * factor + weight * label
            top = entry if sign > 0 else tops[entry]
            while top and other_times[top, OTHER_TIME] <= time:
                top = tops[top]
            tops[entry + 1] = top


@bindable
def _read(
    times: Array,
    other_times: Array,
    labels: Array,
    windows: Array,
    half_lives: Array,
    first_place: int,
    state: Array,
    decayed: Array,
    tops: Array,
    unit: float,
    moments: Array,
    edges: Array,
    out: Array,
) -> None:
    n_windows, n_spans = len(windows) + 1, len(windows) + 1 + len(half_lives)
    for q in range(out.shape[1]):
        end, moment = edges[NOW, q], moments[q % len(moments)]
        for span in range(n_windows):
            near, far = state[at(end), span, _NEAR], state[at(edges[span, q]), span, _FAR]
            out[span, q] = near[0] - far[0]
            out[n_spans + span, q] = difference(near[1:], far[1:], first_place)
        age = moment - times[end - 1] if end > edges[ALL_TIME, q] else 0
        for h in range(len(half_lives)):
            factor = remaining(age, half_lives[h])
            out[n_windows + h, q] = decayed[end, h, 0] * factor
            out[n_spans + n_windows + h, q] = decayed[end, h, 1] * factor
        top = latest = tops[end]
        last = labels[top, LABEL] if top else np.nan
        while state.shape[3] > 1 and top and times[top] == times[latest]:
            if other_times[top, OTHER_TIME] >= moment:
                last = max(last, labels[top, LABEL])
            top = tops[top]
        out[-2, q], out[-1, q] = (moment - times[latest]) / unit if latest else np.nan, last


def combiner(
    final: dict[Statistic, int], ours: dict[Statistic, int], to: Array, added: Array
) -> Call:
    """The call that adds these statistics to those of the final labels. Each has its row."""
    sums = [(final[s], ours[s]) for s in final if s.feature in ("total", "sum")]
    since, last = (final.get(s, -1) for s in (Statistic("since"), Statistic("last", 0)))
    return _combine(np.array(sums, np.int64).reshape(-1, 2), since, last, to, added)


@bindable
def _combine(sums: Array, since: int, last: int, to: Array, added: Array) -> None:
    for i in range(len(sums)):
        for q in range(to.shape[1]):
            to[sums[i, 0], q] += added[sums[i, 1], q]
    for q in range(to.shape[1] if since >= 0 else 0):
        age, label = added[-2, q], added[-1, q]
        if age == age and not to[since, q] < age:
            if last >= 0:
                to[last, q] = max(to[last, q], label) if to[since, q] == age else label
            to[since, q] = age
