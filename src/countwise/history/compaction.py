"""Compaction: bounding a history by moving old events into its archives.

It cannot be undone, so one wrong time must not set it off. Like the watermark of a stream processor
it follows the bulk of the events, and not the latest: an event is old once a fifth of those from it
on, and at least five, lie more than `keep` after the time that its label is due.
"""

from dataclasses import replace

import numpy as np

from countwise.columns.times import Tick
from countwise.core.arrays import Array
from countwise.core.messages import Message, Setting
from countwise.definitions.keys import key_of
from countwise.history.aggregates.base import Aggregate
from countwise.history.events import UNKNOWN_KEY, timelines
from countwise.history.history import Compacted, History, View
from countwise.history.index import ARCHIVED, Stream, aggregates_of
from countwise.history.schema import Recipe, Schema, requests_of
from countwise.history.series import Entries
from countwise.history.updates import update_of
from countwise.kernels.hashing import hashes_of, mixed
from countwise.kernels.jit import kernel
from countwise.kernels.strings import Spans

_BULK_PART, _BULK_EVENTS = 5, 5  # the bulk is a fifth of the events, and at least five
_NEIGHBOURS = 100  # the events before a gap that show how far apart events usually are


def compaction_point(times: Array, schema: Schema) -> Tick | None:
    """The time up to which `keep` makes the events with these times old, if it makes any."""
    keep, delay = schema.keep, schema.delay_ticks
    if keep is None or len(times) <= _BULK_EVENTS:
        return None
    times = times if (times[1:] >= times[:-1]).all() else np.sort(times)
    n_old = _count_old(times, times.dtype.type(delay), times.dtype.type(keep.size))
    return times.item(n_old - 1) + delay if n_old else None


@kernel
def _count_old(times: Array, delay: Tick, keep: Tick) -> int:
    for i in range(len(times) - _BULK_EVENTS):
        n_later = max(-((i - len(times)) // _BULK_PART), _BULK_EVENTS)
        if not times[i] + delay + keep < times[len(times) - n_later]:
            return i
    return len(times) - _BULK_EVENTS


class Compaction:
    """Compacting a history in another thread, while it goes on taking changes and queries.

    `prepared` compacts a view of it, and `caught_up` then adds what has changed since. A change
    that `affects` the old events must wait until that is done.
    """

    def __init__(self, history: History, recipe: Recipe, until: Tick) -> None:
        self._history, self._view, self._recipe, self._until = history, View(history), recipe, until

    def affects(self, pair: tuple[int, int] | None, time: Tick | None) -> bool:
        """Whether a row with this id and time may be about an old event."""
        history, last = self._history, self._until - self._history.schema.delay_ticks
        event = -1 if pair is None or history.ids is None else history.ids.find_one(*pair)
        is_held_old = event >= 0 and history.room.times.item(event) <= last
        return is_held_old or (time is not None and time <= last)

    def prepared(self, indexed_for: Recipe) -> History | None:
        """The compacted history with its indexes, or None if no event is old."""
        view = self._view.history()
        if (rest := compacted_until(view, self._recipe, self._until)) is view:
            return None
        rest.make_room()
        rest.indexes(indexed_for._replace(n_jobs=1))  # the other cores are for requests
        return rest

    def caught_up(self, rest: History) -> History:
        new = np.arange(self._view.size, self._history.size)
        if len(rows := np.append(self._view.changed_rows, new)):
            rest.apply(update_of(rest, self._history.as_rows().take(rows), is_merge=True))
        return rest


def compacted_until(history: History, recipe: Recipe, until: Tick) -> History:
    """The history without the events whose labels were all known, or due, by this time."""
    events = history.events
    is_old = (events.times + history.schema.delay_ticks <= until) & (events.label_times <= until)
    if not is_old.any():
        return history
    rest = _with_archived(history, recipe, is_old, until)
    return rest.with_keys(rest.keys_in_use())


def _with_archived(history: History, recipe: Recipe, is_old: Array, until: Tick) -> History:
    old, rest = np.flatnonzero(is_old), history.only(np.flatnonzero(~is_old))
    aggregates, events = lasting_aggregates(history, recipe), history.room.take(old)
    lines = timelines(events, {}, history.schema, history.classes, aggregates)
    latest = [events.times, events.label_times]
    for stream, archive in history.archives.items():
        pieces, own = iter(list[Entries]()), aggregates.get(stream, [])
        if (line := lines.get(stream)) is not None and len(line.order):
            latest.append(line.times[line.order[-1:]] + line.delay)
            if any(aggregate.looks_back for aggregate in own):
                pieces = line.pieces(stream, len(history.schema.key_sets))
            else:
                archive = archive._replace(totals={}, kept=frozenset())
        rest.archives[stream] = archive.with_entries(pieces, until, own)
        latest.append(archive.entries.times[archive.entries.times <= until])
    if Stream.LABELS not in aggregates and Stream.PRIOR in aggregates:
        rest.archives[Stream.LABELS] = rest.archives[Stream.LABELS]._replace(kept=frozenset())
    added = Compacted(
        int(np.count_nonzero(events.is_event)),
        int(np.count_nonzero(events.is_labelled)),
        events.times.min().item(),
        events.times.max().item(),
        max(times.max().item() for times in latest if len(times)),
        _digest(history, old),
    )
    rest.compacted = history.compacted.together(added)
    return rest


def lasting_aggregates(history: History, recipe: Recipe) -> dict[Stream, list[Aggregate]]:
    requests = requests_of(history.schema, recipe, history.classes, history.clock)
    return {s: aggregates_of(s, requests[s]) for s in ARCHIVED if s in requests}


def require_kept(history: History, recipe: Recipe) -> None:
    """Refuse features that need more of the compacted events than was kept."""
    if history.compacted.watermark is None:
        return
    wanted, keep = lasting_aggregates(history, recipe), history.schema.keep
    if any(history.archives[stream].lacks(aggregates) for stream, aggregates in wanted.items()):
        raise ValueError(
            Message(
                "These windows and features look further back than ",
                Setting("keep", keep and keep.name),
                ", and the history has kept only what its own features need of older events. Fit "
                "it again with them.",
            )
        )


def bulk_time(history: History, reach: Tick) -> Tick | None:
    """The time of the last event, leaving out a few that lie far ahead of the others."""
    times, n_few = history.events.times, max(_BULK_EVENTS, history.size // 1000)
    if len(times) > n_few + _NEIGHBOURS:
        times = np.partition(times, -n_few - _NEIGHBOURS - 1)[-n_few - _NEIGHBOURS - 1 :]
    last, times = history.compacted.last, np.sort(times).tolist()
    first = max(len(times) - n_few, (len(times) + 1) // 2)
    for i in range(first, len(times)):
        n_before = min(i - 1, _NEIGHBOURS)
        usual = (times[i - 1] - times[i - 1 - n_before]) * _NEIGHBOURS / max(n_before, 1)
        if times[i] - times[i - 1] > min(reach or np.inf, usual or np.inf):
            del times[i:]
            break
    return max([*times[-1:], *([] if last is None else [last])], default=None)


def _digest(history: History, rows: Array) -> int:
    """It is the same for the same events and labels, however they were compacted."""
    if history.ids is None:
        return 0
    pairs, labels = history.ids.pairs[rows], np.nan_to_num(history.room.labels[rows], nan=-1) + 0.0
    words = np.where(np.isnan(history.room.labels[rows]), 0, labels.view(np.int64))
    if history.classes:
        of_class = hashes_of(Spans.from_bytes(list(map(key_of, history.classes))), 0)
        words = np.append(of_class, 0)[labels.astype(np.intp)]
    hashes = mixed(
        mixed(pairs[:, 0], pairs[:, 1]), mixed(words, history.room.label_times[rows].view(np.int64))
    )
    return int(hashes.sum()) % 2**64


# Merging


def merged_archives(
    ours: History, theirs: History, recipe: Recipe, is_disjoint: bool
) -> tuple[History, History]:
    """Ours with the archives of both, and theirs with the events that are still to be added.

    Both have the same clock and classes. Compacted events have lost their ids, so with ids the two
    must be known to have either none of them in common, or all.
    """
    if (
        ours.ids is not None
        and not is_disjoint
        and (_overlaps(ours, theirs) or _overlaps(theirs, ours))
    ):
        return _with_shared_past(ours, theirs, recipe)
    if theirs.compacted == Compacted():
        return ours, theirs
    codes_of = [table.add(other.keys) for table, other in zip(ours.keys, theirs.keys, strict=True)]
    added, aggregates = theirs.recoded_archives(codes_of), lasting_aggregates(ours, recipe)
    archives = {s: a.joined(added[s], aggregates.get(s, [])) for s, a in ours.archives.items()}
    return replace(
        ours, archives=archives, compacted=ours.compacted.together(theirs.compacted)
    ), theirs


def _may_be_compacted(history: History, by: History) -> Array:
    """Marks the events of one history that another does not hold, and may have compacted."""
    assert history.ids is not None and by.ids is not None
    times, first, last = history.events.times, by.compacted.first, by.compacted.last
    if first is None or last is None:
        return np.zeros(history.size, bool)
    return (first <= times) & (times <= last) & (by.ids.find(history.ids.pairs) < 0)


def _overlaps(history: History, other: History) -> bool:
    periods = [h.compacted[2:4] for h in (history, other) if h.compacted.n_events]
    if len(periods) == 2 and max(p[0] for p in periods) <= min(p[1] for p in periods):  # type: ignore[type-var,operator]
        return True
    return bool(_may_be_compacted(history, other).any())


def _with_shared_past(ours: History, theirs: History, recipe: Recipe) -> tuple[History, History]:
    """Each compacts what the other has. Then they must agree, as copies of one history do."""
    both = [(ours, _may_be_compacted(ours, theirs)), (theirs, _may_be_compacted(theirs, ours))]
    until = max(h.compacted.watermark for h, _ in both if h.compacted.watermark is not None)
    ours, theirs = (_with_archived(h, recipe, old, until) if old.any() else h for h, old in both)
    if ours.compacted != theirs.compacted:
        assert ours.clock is not None and ours.schema.keep is not None
        raise ValueError(
            Message(
                f"Cannot merge: the histories differ in their events or labels up to "
                f"{ours.clock.shown(until)}, and ",
                Setting("keep", ours.schema.keep.name),
                " has compacted those, so it is not known which they share. Merge sooner, or keep "
                "more.",
            )
        )
    # A key that only one of them has in its archives was erased from the other.
    archived = replace(theirs, size=0).keys_in_use()
    codes_of = [np.full(len(table), UNKNOWN_KEY, np.int32) for table in ours.keys]
    for codes, table, other, some in zip(codes_of, ours.keys, theirs.keys, archived, strict=True):
        found = table.find(other.keys.take(some))
        codes[found[found >= 0]] = found[found >= 0]
    return replace(ours, archives=ours.recoded_archives(codes_of)), theirs
