"""Checking rows against a history, and working out what they change.

Updates are idempotent if events have ids: a row whose id is known adds no event, and only sets its
label. Without ids every row of events is a new one, and a label goes to an event that has its keys
and time and no label yet.
"""

import numpy as np

from countwise.columns.times import Tick
from countwise.core.arrays import Array
from countwise.core.messages import Message, Setting
from countwise.history.events import UNKNOWN_KEY, Corrections, Events, mark_codes, no_time
from countwise.history.hash_index import HashIndex
from countwise.history.history import History, Update
from countwise.history.labels import Labels
from countwise.history.matching import find_erased, unlabelled_events
from countwise.history.rows import Rows
from countwise.kernels.key_table import ABSENT, KeyTable

UNSEEN_KEY = 2**31 - 1  # the code of a key that the history does not have, and is not to get
_NO_ROWS = np.empty(0, np.int64)


def update_of(history: History, rows: Rows, is_merge: bool = False) -> Update:
    """What rows with the history's clock and classes change. Nothing changes yet."""
    is_event, new_ids = rows.events.is_event, None
    if history.ids is not None and rows.ids is not None:
        targets, fresh, new_ids = _targets_by_id(history, history.ids, rows, rows.ids)
        if not is_merge:
            _refuse_compacted(history, rows, fresh)
        if len(fresh) == len(is_event):
            return _only_new_events(history, rows, new_ids, is_merge)
    elif is_event.all():
        return _only_new_events(history, rows, None, is_merge)
    else:
        targets, fresh = np.full(len(is_event), -1), np.flatnonzero(is_event)
        targets[fresh] = np.arange(history.size, history.size + len(fresh))
    events, new_keys = _recoded(history, rows, fresh)
    room, size = _written(history.room, history.size, events.take(fresh)), history.size + len(fresh)
    if history.ids is None:
        room, size = _find_events(history, rows, events, room, size, targets)
    else:
        require_same_events(history, rows, events, room.take(targets))
    room.labels[history.size : size] = np.nan
    room.label_times[history.size : size] = no_time(room.times.dtype)
    known = _known_times(history, rows, room.times[targets])
    changed = _relabel(history, rows, room, targets, known, is_merge)
    erased_rows, columns = np.nonzero((events.codes == UNKNOWN_KEY) & is_merge)
    erased, numbers = (targets[erased_rows], columns), history.numbers.union(rows.numbers)
    return Update(history.version, room, size, new_ids, new_keys, numbers, *changed, erased)


def _only_new_events(
    history: History, rows: Rows, new_ids: HashIndex | None, is_merge: bool
) -> Update:
    """The usual case, in which no row has to be compared with another."""
    known = _known_times(history, rows, rows.events.times)
    if history.schema.delay is None:
        is_timeless = rows.events.is_labelled & (known == no_time(known.dtype))
        if is_timeless.any():
            raise _no_label_time(history, rows, int(is_timeless.argmax()))
    events, new_keys = _recoded(history, rows, None)
    if history.size or is_merge:
        room = _written(history.room, history.size, events._replace(label_times=known))
    else:  # the codes are the reader's own, and times and values never change, so they need no copy
        known = known.copy() if known is events.label_times else known
        room = events._replace(labels=events.labels.copy(), label_times=known)
    corrections = {history.size + row: held for row, held in rows.corrections.items()}
    size, changed = history.size + events.size, (_NO_ROWS, room.labels[:0], known[:0], corrections)
    numbers = history.numbers.union(rows.numbers)
    return Update(history.version, room, size, new_ids, new_keys, numbers, *changed)


def _targets_by_id(
    history: History, held: HashIndex, rows: Rows, ids: Array
) -> tuple[Array, Array, HashIndex]:
    """The event of each row, the rows that bring new events, and the ids of those."""
    targets = held.find(ids) if history.size else np.full(len(ids), -1, np.int32)
    fresh = np.flatnonzero((targets < 0) & rows.events.is_event)
    new_ids, numbers = HashIndex.of(ids if len(fresh) == len(ids) else ids[fresh])
    targets[fresh] = history.size + numbers
    if len(new_ids) < len(fresh):
        fresh = fresh[np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0]
    if len(labels := np.flatnonzero(targets < 0)):
        numbers = new_ids.find(ids[labels])
        if (numbers < 0).any():
            raise _no_such_event(history, rows, labels[numbers.argmin()])
        targets[labels] = history.size + numbers
    return targets, fresh, new_ids


def _refuse_compacted(history: History, rows: Rows, fresh: Array) -> None:
    last, keep = history.compacted.last, history.schema.keep
    if last is None or not (is_old := rows.events.times[fresh] <= last).any():
        return
    assert history.clock is not None
    row = fresh[is_old.argmax()]
    raise ValueError(
        Message(
            f"The {rows.name_of(row)}, at {history.clock.shown(rows.events.times[row])}, may have "
            "been counted before: ",
            Setting("keep", keep and keep.name),
            f" has compacted the events up to {history.clock.shown(last)}, and their ids are gone. "
            "Leave it out, or correct its time.",
        )
    )


def _recoded(
    history: History, rows: Rows, fresh: Array | None
) -> tuple[Events, list[KeyTable | None]]:
    """The events with the history's codes, and the new keys, which get the codes after those.

    Only the rows `fresh`, by default all, bring new keys.
    """
    codes_of: list[Array] = [_NO_ROWS] * len(rows.keys)
    new_keys: list[KeyTable | None] = [None] * len(rows.keys)
    for column, (table, keys) in enumerate(zip(history.keys, rows.keys, strict=True)):
        if not keys.size:
            continue
        codes, new = np.full(keys.size, UNSEEN_KEY, np.int32), None
        used: Array | slice = slice(None)
        if keys.size > 2 * rows.events.size and not rows.n_known:  # a few rows of another history
            used = np.unique(rows.events.codes[:, column].clip(0))
        codes[used] = table.find(keys.take(used))
        if len(absent := (codes == ABSENT).nonzero()[0]):
            codes[absent], is_brought = UNSEEN_KEY, np.zeros(keys.size + 2, bool)
            brought = rows.events.codes if fresh is None else rows.events.codes[fresh]
            mark_codes(brought, column, len(table) if rows.n_known else 0, is_brought)
            absent = absent[is_brought[absent]]
            codes[absent] = len(table) + (new := KeyTable(len(absent))).add(keys.take(absent))
        codes_of[column], new_keys[column] = codes, new
    return rows.events.recoded(codes_of, rows.n_known), new_keys


def _written(room: Events, start: int, new: Events) -> Events:
    room = room.with_room(start + new.size)
    for column, added in zip(room, new, strict=True):
        column[start : start + new.size] = added
    return room


def require_same_events(history: History, rows: Rows, given: Events, held: Events) -> None:
    """Rows must agree with the events that have their ids, in all that is known of both."""
    schema = history.schema
    differences = np.column_stack(
        [
            (given.times != held.times) & (given.times != no_time(given.times.dtype)),
            (given.codes != held.codes)
            & (given.codes != UNKNOWN_KEY)
            & (held.codes != UNKNOWN_KEY),
            (given.values != held.values)
            & ~(np.isnan(given.values) & np.isnan(held.values))
            & given.is_event[:, np.newaxis],
        ]
    )
    if differences.any():
        row, column = np.argwhere(differences)[0]
        name = [schema.time, *map(" x ".join, schema.coded), *schema.values][column]
        raise ValueError(
            f"The {rows.name_of(row)} has the id of another event, whose {name!r} differs. One id "
            "cannot stand for two events. To correct an event, forget it and add it again."
        )


# Labels


def _known_times(history: History, rows: Rows, times: Array) -> Array:
    """When each row's label is known, given the times of the events. It may still be `no_time`."""
    schema, own = history.schema, rows.events.label_times
    if schema.label_time is None:
        is_labelled = rows.events.is_labelled
        return np.where(is_labelled, times + schema.delay_ticks, own) if is_labelled.any() else own
    is_timed = own != no_time(own.dtype)
    if (is_early := is_timed & (own < times)).any():
        assert history.clock is not None
        row = int(is_early.argmax())
        raise ValueError(
            f"The label time {schema.label_time!r} of the {rows.name_of(row)}, "
            f"{history.clock.shown(own[row])}, is before the event's time, "
            f"{history.clock.shown(times[row])}. A label cannot be known before its event: it "
            "would leak."
        )
    if schema.delay is None:
        return own
    return np.where(is_timed | ~rows.events.is_labelled, own, times + schema.delay.size)


def _relabel(
    history: History, rows: Rows, room: Events, targets: Array, known: Array, is_merge: bool
) -> tuple[Array, Array, Array, dict[int, Labels]]:
    """The held events that change, their latest labels and times, and the new corrections.

    The labels of new events are written at once. Most events get a first label or the one that they
    have. Only the others take the rule row by row.
    """
    labelled = np.flatnonzero(rows.events.is_labelled)
    events, first, event_of = np.unique(targets[labelled], return_index=True, return_inverse=True)
    labels, times = rows.events.labels[labelled[first]], known[labelled[first]]
    held, held_times = room.labels[events], room.label_times[events]
    is_same = (held == labels) & (held_times == times)
    is_hard = ~(is_same | np.isnan(held)) | (times == no_time(times.dtype))
    differs = (rows.events.labels[labelled] != labels[event_of]) | (
        known[labelled] != times[event_of]
    )
    is_hard[event_of[differs | _among(labelled, rows.corrections)]] = True
    is_hard |= _among(events, history.corrections)
    results: dict[int, Labels] = {}
    for row in labelled[is_hard[event_of]].tolist():
        event = targets.item(row)
        before = results.get(event) or history.labels_of(event, room)
        results[event] = _with_row(history, before, rows, row, known.item(row), is_merge)
    for i in np.flatnonzero(is_hard).tolist():
        event = events.item(i)
        times[i], labels[i] = results[event].versions[-1]
        is_same[i] = results[event] == history.labels_of(event, room)
    is_new = events >= history.size
    room.labels[events[is_new]], room.label_times[events[is_new]] = labels[is_new], times[is_new]
    changes = ~(is_new | is_same)
    corrections = {event: result for event, result in results.items() if not result.is_plain}
    return events[changes], labels[changes], times[changes], corrections


def _among(rows: Array, corrected: Corrections) -> Array:
    if len(rows) < len(corrected):
        return np.array([row in corrected for row in rows.tolist()], bool)
    return np.isin(rows, np.fromiter(corrected, np.int64, len(corrected)))


def _with_row(
    history: History, held: Labels, rows: Rows, row: int, known: Tick, is_merge: bool
) -> Labels:
    """An event's labels after one more row."""
    label, never = rows.events.labels.item(row), no_time(rows.events.times.dtype)
    if is_merge:
        return held.merged(rows.corrections.get(row) or Labels(((known, label),)))
    is_timed = rows.events.label_times.item(row) != never
    own, due = known if is_timed else None, None if known == never else known
    if (labels := held.after(label, own, due, rows.events.is_event.item(row))) is None:
        raise _no_label_time(history, rows, row)
    return labels


# Finding events without ids


def _find_events(
    history: History, rows: Rows, events: Events, room: Events, size: int, targets: Array
) -> tuple[Events, int]:
    """Fill in the targets of the rows that bring only labels. Returns the room and its size."""
    wanted = np.flatnonzero((targets < 0) & events.is_labelled)
    targets[targets < 0] = 0  # a row without a label changes nothing, whatever its event
    found = unlabelled_events(history, events.times[wanted], events.codes[wanted])
    if (found < 0).any():
        find_erased(history, events.take(wanted), found)
    targets[wanted], lost = found, wanted[found < 0]
    if not len(lost):
        return room.with_room(1), size
    # The events of a model that 0.2.0 stored have no rows, so their labels get rows of their own.
    until = history.compacted.unlinked_until
    if until is None or events.times[lost].max() > until:
        raise _no_such_event(
            history, rows, lost[0 if until is None else events.times[lost].argmax()]
        )
    if (n_labels := history.n_labels + len(wanted)) > history.n_events:
        raise ValueError(f"That would make {n_labels:,} labels for {history.n_events:,} events.")
    unlinked = events.take(lost)
    unlinked.codes[unlinked.codes == UNSEEN_KEY] = UNKNOWN_KEY
    targets[lost] = np.arange(size, size + len(lost))
    return _written(room, size, unlinked), size + len(lost)


# Messages


def _no_such_event(history: History, rows: Rows, row: int) -> ValueError:
    clock, last, keep = history.clock, history.compacted.last, history.schema.keep
    parts: list[str | Setting] = [
        f"There is a label for the {rows.name_of(row)}, but the history has "
    ]
    if history.ids is not None:
        parts += ["no event with that id. Add each label after its event."]
    else:
        at_time = clock.shown(rows.events.times[row]) if clock else "that time"
        parts += [f"no unlabelled event with those keys at {at_time}. Add each label once, after "]
        parts += [
            "its event. To correct labels, or to retry them safely, fit with ",
            Setting("id"),
            ".",
        ]
    if clock and keep and last is not None and rows.events.times[row] <= last:
        parts += [f" The events up to {clock.shown(last)} are compacted, and take no more labels: "]
        parts += [Setting("keep", keep.name), " must be as long as labels can be late."]
    return ValueError(Message(*parts))


def _no_label_time(history: History, rows: Rows, row: int) -> ValueError:
    return ValueError(
        Message(
            f"The time {history.schema.label_time!r} is missing for the {rows.name_of(row)}, so it "
            "is not known when its label came. Fill it in, or give ",
            Setting("label_delay"),
            " for the labels that have no time.",
        )
    )
