"""What every aggregate does: follow the series as they change, answer queries, and be compacted."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from countwise.core.arrays import Array
from countwise.history.series import Entries, SeriesBuffer
from countwise.kernels.calls import Call

# What is left of compacted entries: for each name, an array with one row for each series.
Totals = Mapping[str, Array]


class Statistic(NamedTuple):
    """One number that a query gives."""

    feature: str  # as the parameter `features` calls it
    column: int | None = None  # of the entries' values
    span: int | None = None  # the finite windows, then all time, then the half-lives


class Request(NamedTuple):
    """What is wanted of some series."""

    features: frozenset[str]
    numbers: range  # the columns of the entries' values that hold numbers
    categories: range  # and those that hold codes of values, for distinct counts
    windows: Array  # the finite ones, in ticks
    all_time: bool
    half_lives: Array
    unit: float  # the ticks in a second, or 1 if times are numbers

    @property
    def window_spans(self) -> range:
        return range(len(self.windows) + self.all_time)

    @property
    def decay_spans(self) -> range:
        return range(len(self.windows) + 1, len(self.windows) + 1 + len(self.half_lives))


class Queries(NamedTuple):
    """Queries as an aggregate gets them. `SeriesBuffer.locator` describes `edges`."""

    times: Array
    edges: Array


class Aggregate:
    """One aggregate of one column. Its `state` has a row for each position of a SeriesBuffer.

    A state of zeros must stand for a series without entries. The work is done by bound calls, which
    hold for one `buffer.version`.

    Compaction replaces a series' old entries by as little as queries over all time need. An
    aggregate that selects entries, as a maximum does, says which to keep (`witnesses`). One that
    sums gives `totals` of the others, from which its state then starts.
    """

    features: ClassVar[Mapping[str, str]]  # each feature's word in the name of a column
    looks_back: bool  # whether it needs entries that are older than its windows
    statistics: list[Statistic]
    state: Array = np.zeros((1, 0))

    def __init__(self, request: Request, column: int | None = None) -> None:
        self.request, self.column = request, column

    @classmethod
    def needed(cls, request: Request) -> Iterator["Aggregate"]:
        """By default, one for each column of numbers if one of its features is wanted."""
        if request.features & cls.features.keys():
            yield from (cls(request, column) for column in request.numbers)

    def start_from(self, totals: Totals) -> None:
        """Take the totals of compacted entries. Row 0 is for the series that have none."""

    def checkers(self, entries: Entries) -> list[Call]:
        """The calls that stop these entries from being added if the state cannot hold them."""
        return []

    def make_room(self, buffer: SeriesBuffer) -> bool:
        """Suit the state to the buffer and to what was checked. Returns True if it starts anew."""
        self.state = buffer.grown(self.state)
        return False

    def updaters(self, buffer: SeriesBuffer, changed: Array) -> list[Call]:
        """The calls that update the state, from FIRST to END of each segment that changed."""
        return []

    def readers(self, buffer: SeriesBuffer, queries: Queries, out: Array) -> list[Call]:
        """The calls that write `out[statistic, query]`."""
        raise NotImplementedError

    def witnesses(self, entries: Entries, starts: Array) -> Array:
        """The positions of the entries to keep. Each series is in time order from its start."""
        return starts[:0]

    def totals(self, entries: Entries) -> Totals:
        """The totals of each entry by itself."""
        return {}

    def reduce(self, totals: Totals, starts: Array, ages: Array) -> Totals:
        """Its totals of groups of rows, where adding them up would not do.

        `ages` says how long before the last of its group each row is.
        """
        return {}


def group_sizes(starts: Array, size: int) -> Array:
    return np.diff(starts, append=size)


def last_where(marks: Array, starts: Array) -> Array:
    """The position of the last mark in each group that has one."""
    found = np.maximum.reduceat(np.where(marks, np.arange(len(marks)), -1), starts)
    return found[found >= 0]
