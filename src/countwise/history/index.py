"""An index: time series with their aggregates, which answers point-in-time queries.

Indexes are derived from a history's events, and can be dropped and built again at any time. That is
why the features depend only on which events there are, and not on how they came.
"""

from collections.abc import Mapping, Sequence
from enum import Enum

import numpy as np

from countwise.core.arrays import Array
from countwise.history.aggregates import AGGREGATES
from countwise.history.aggregates.base import Aggregate, Queries, Request, Statistic, Totals
from countwise.history.aggregates.superseded import Superseded
from countwise.history.archive import Archive
from countwise.history.series import SEED, Entries, SeriesBuffer, Version, room_for_changes
from countwise.kernels.calls import Call, Calls

FEW = 256  # rows, for which the fixed cost of a call matters more than that of a row


class Stream(Enum):
    """What an index holds. The value is its name in a model file."""

    EVENTS = "events"  # a series for each key
    LABELS = "labels"  # a series for each key and class, of each event's latest label
    SUPERSEDED = "superseded"  # the same, of the labels before that one
    PRIOR = "prior"  # a series for each class, of all events
    PRIOR_SUPERSEDED = "prior superseded"


KEYED = Stream.EVENTS, Stream.LABELS, Stream.SUPERSEDED
SUPERSEDED_OF = {Stream.LABELS: Stream.SUPERSEDED, Stream.PRIOR: Stream.PRIOR_SUPERSEDED}
ARCHIVED = Stream.EVENTS, Stream.LABELS, Stream.PRIOR  # no query sees a compacted superseded label


def aggregates_of(stream: Stream, request: Request) -> list[Aggregate]:
    if stream not in ARCHIVED:
        return [Superseded(request)]
    needed = (aggregate for kind in AGGREGATES for aggregate in kind.needed(request))
    return [aggregate for aggregate in needed if aggregate.statistics]


class Index:
    """A history's indexes have a `shared` version, and keep room for entries to come."""

    def __init__(
        self,
        stream: Stream,
        request: Request,
        archive: Archive | None = None,
        shared: Version | None = None,
    ) -> None:
        self._stream, self._request = stream, request
        self._aggregates = aggregates_of(stream, request)
        statistics = (s for aggregate in self._aggregates for s in aggregate.statistics)
        self.rows: dict[Statistic, int] = {s: row for row, s in enumerate(statistics)}
        n_values = len(request.numbers) + len(request.categories) if stream in ARCHIVED else 2
        self.buffer = SeriesBuffer(n_values, request.windows.dtype, shared)
        self._totals: Totals = {}
        if archive is not None and archive.entries.size:
            self._start_from(archive.entries, archive.totals)

    @property
    def is_empty(self) -> bool:
        return len(self.buffer.times) == 1

    def add(self, entries: Entries) -> None:
        """Add entries that are in time order within each series."""
        if entries.size:
            Edit([(self, entries)]).run()

    def remove(self, entries: Entries) -> None:
        if entries.size:
            Edit([(self, entries)], removes=True).run()

    def editors(self, entries: Entries, changed: Array, removes: bool) -> list[Call]:
        """The calls that add or remove entries. One that stops needs `make_room`."""
        calls = [call for a in self._aggregates if not removes for call in a.checkers(entries)]
        calls.append((self.buffer.remover if removes else self.buffer.adder)(entries, changed))
        return calls + self._updaters(changed)

    def expect(self, n_entries: int) -> None:
        """Make room at once for entries that will come in pieces."""
        self.buffer.expect(n_entries)
        self.make_room(0)

    def make_room(self, n_entries: int) -> None:
        buffer = self.buffer
        buffer.make_room(n_entries)
        for aggregate in self._aggregates:
            if aggregate.make_room(buffer):
                buffer.version.advance()
                Calls(aggregate.updaters(buffer, buffer.all_changed())).run()

    def copy_of(self, series: Array, spare: "Index | None" = None) -> "Index":
        """An index of just these series, which are distinct and in ascending order.

        It may be an earlier copy that is now `spare`, so that the calls bound to that still hold.
        """
        numbers = self.buffer.find(series)
        numbers = numbers[numbers >= 0]
        if spare is not None and not self._totals and spare.buffer.clear():
            spare.add(self.buffer.entries(numbers))
            return spare
        seeds = self.buffer.segments[numbers, SEED]
        totals = {name: rows[seeds[seeds > 0] - 1] for name, rows in self._totals.items()}
        return Index(
            self._stream, self._request, Archive(self.buffer.entries(numbers), totals, None)
        )

    def readers(self, series: Array, times: Array, out: Array) -> list[Call]:
        """The calls that write `out[row, query]` for what `series` and `times` then hold.

        `out` has a block of columns for each class. The calls hold for one `buffer.version`.
        """
        windows = self._request.windows
        queries = Queries(times, np.empty((len(windows) + 3, out.shape[1]), np.int64))
        calls, row = [self.buffer.locator(series, times, windows, queries.edges)], 0
        for aggregate in self._aggregates:
            n_rows = len(aggregate.statistics)
            calls += aggregate.readers(self.buffer, queries, out[row : row + n_rows])
            row += n_rows
        return calls

    def _updaters(self, changed: Array) -> list[Call]:
        return [call for a in self._aggregates for call in a.updaters(self.buffer, changed)]

    def _start_from(self, entries: Entries, totals: Totals) -> None:
        if totals:
            seeds = {name: np.insert(rows, 0, 0, axis=0) for name, rows in totals.items()}
            for aggregate in self._aggregates:
                if aggregate.looks_back:
                    aggregate.start_from(seeds)
        self.add(entries)
        if totals:
            self._totals, numbers = dict(totals), self.buffer.find(totals["series"])
            self.buffer.segments[numbers, SEED] = np.arange(1, len(numbers) + 1)
            Calls(self._updaters(self.buffer.all_changed())).run()


class Edit:
    """Each run adds the entries that some arrays then hold to their indexes, or removes them.

    The indexes share their version. The calls `first` may write the entries.
    """

    def __init__(
        self,
        parts: Sequence[tuple[Index, Entries]],
        removes: bool = False,
        first: Sequence[Call] = (),
    ) -> None:
        self._parts = [(index, entries, room_for_changes(entries)) for index, entries in parts]
        self._removes, self._first, self._version = removes, first, parts[0][0].buffer.version
        self._bind()

    def run(self) -> None:
        if self._number != self._version.number:
            self._bind()
        n_left = self._calls.run()
        while n_left:
            for index, entries, _ in self._parts:
                index.make_room(entries.size)
            if self._number != self._version.number:
                self._bind()
            n_left = self._calls.run(n_left)

    def _bind(self) -> None:
        number = self._version.number
        calls = [c for i, e, changed in self._parts for c in i.editors(e, changed, self._removes)]
        self._calls = Calls([*self._first, *calls], brief=self._parts[0][1].size <= FEW)
        self._number = number


Indexes = Mapping[Stream, Index]
