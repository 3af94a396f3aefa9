"""What is left of compacted entries: a few of them, and totals of the rest.

    before: amounts 10 60 20 30 at times 1 2 3 4, with the features "max" and "sum" over all time
    after:  the entries (2, 60) and (4, 30), and the total 30 as of time 3

Only what some feature needs is kept, so a key leaves no trace if all features have finite windows.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from countwise.core.arrays import Array
from countwise.history.aggregates.base import Aggregate, Totals, group_sizes
from countwise.history.series import Entries


class Archive(NamedTuple):
    entries: Entries  # in time order within each series
    # "series" in ascending order, the "time" of the last entry in each total, and the aggregates'
    # own. A series with totals also has an entry that is at least as late. It may be empty.
    totals: Totals
    kept: frozenset[str] | None  # what it can tell, or None while nothing was dropped

    @classmethod
    def empty(cls, n_values: int, dtype: DTypeLike) -> "Archive":
        return cls(Entries.empty(n_values, dtype), {}, None)

    @property
    def series(self) -> Array:
        """Those that have totals."""
        return self.totals.get("series", np.empty(0, np.int64))

    def lacks(self, aggregates: Sequence[Aggregate]) -> bool:
        return self.kept is not None and not self.kept >= needs_of(aggregates)

    def with_entries(
        self, pieces: Iterable[Entries], until: float, aggregates: Sequence[Aggregate]
    ) -> "Archive":
        """The archive with these entries too, and with all up to a time compacted.

        In each piece, the entries of a series lie together.
        """
        is_old, lasting = self.entries.times <= until, [a for a in aggregates if a.looks_back]
        new = [_compacted(piece, lasting) for piece in pieces if piece.size]
        if not new and not is_old.any():
            return self
        if not lasting:
            return Archive(self.entries.take(~is_old), {}, frozenset())
        old = Entries.joined([self.entries.take(is_old), *(witnesses for witnesses, _ in new)])
        witnesses, totals = _compacted(old.take(np.lexsort([old.times, old.series])), lasting)
        totals = _summed([self.totals, *(own for _, own in new), totals], lasting)
        kept = needs_of(lasting) if self.kept is None else needs_of(lasting) & self.kept
        return Archive(Entries.joined([witnesses, self.entries.take(~is_old)]), totals, kept)

    def joined(self, other: "Archive", aggregates: Sequence[Aggregate]) -> "Archive":
        """The archive of the entries of both."""
        known = [archive.kept for archive in (self, other) if archive.kept is not None]
        return Archive(
            Entries.joined([self.entries, other.entries]).in_time_order(),
            _summed([self.totals, other.totals], [a for a in aggregates if a.looks_back]),
            frozenset.intersection(*known) if known else None,
        )

    def renumbered(self, number: Callable[[Array], Array]) -> "Archive":
        """The archive with `number(series)` in place of each series. Negative ones are dropped."""
        entries = self.entries._replace(series=number(self.entries.series))
        series = number(self.series)
        order = np.argsort(series)[np.count_nonzero(series < 0) :]
        totals = {name: rows[order] for name, rows in self.totals.items()}
        totals = totals | {"series": series[order]} if len(order) else {}
        return Archive(entries.take(entries.series >= 0), totals, self.kept)


def needs_of(aggregates: Sequence[Aggregate]) -> frozenset[str]:
    """The names of the statistics that need compacted entries."""
    return frozenset(
        f"{'decayed ' * (span in aggregate.request.decay_spans)}{feature} {column}"
        for aggregate in aggregates
        if aggregate.looks_back
        for feature, column, span in aggregate.statistics
    )


def _compacted(old: Entries, lasting: Sequence[Aggregate]) -> tuple[Entries, Totals]:
    """The entries to keep, and the totals of the others. Each series lies together, by time."""
    starts, stays = _starts(old.series), np.zeros(old.size, bool)
    stays[starts + group_sizes(starts, old.size) - 1] = True
    for aggregate in lasting:
        stays[aggregate.witnesses(old, starts)] = True
    witnesses = old.take(stays)
    has_totals = any(type(a).totals is not Aggregate.totals for a in lasting)
    rest = old.take(~stays if has_totals else stays[:0])
    if all(aggregate.column is None for aggregate in lasting):
        witnesses.values.fill(np.nan)
    totals = {name: rows for a in lasting for name, rows in a.totals(rest).items()}
    if not totals:
        return witnesses, {}
    return witnesses, _reduced({"series": rest.series, "time": rest.times, **totals}, lasting)


def _starts(series: Array) -> Array:
    return np.flatnonzero(np.append(len(series) > 0, series[1:] != series[:-1]))


def _summed(parts: Sequence[Totals], aggregates: Sequence[Aggregate]) -> dict[str, Array]:
    """The totals of all parts. A name that a part lacks is zero there."""
    parts = [part for part in parts if part]
    examples = {name: rows for part in parts for name, rows in part.items()}
    if not examples:
        return {}

    def rows_of(part: Totals, name: str) -> Array:
        shape = len(part["series"]), *examples[name].shape[1:]
        return part[name] if name in part else np.zeros(shape, examples[name].dtype)

    order = np.argsort(np.concatenate([part["series"] for part in parts]), kind="stable")
    joined = {name: np.concatenate([rows_of(p, name) for p in parts])[order] for name in examples}
    return _reduced(joined, aggregates)


def _reduced(totals: Totals, aggregates: Sequence[Aggregate]) -> dict[str, Array]:
    """One row for each series, from rows in which those of a series lie together."""
    series, times = totals["series"], totals["time"]
    if not len(series):
        return {}
    starts = _starts(series)
    reduced = {"series": series[starts], "time": np.maximum.reduceat(times, starts)}
    ages = reduced["time"].repeat(group_sizes(starts, len(series))) - times
    for aggregate in aggregates:
        reduced |= aggregate.reduce(totals, starts, ages)
    added = {
        name: np.add.reduceat(rows, starts) for name, rows in totals.items() if name not in reduced
    }
    return reduced | added
