"""A history as a model file holds it. docs/file-format.md describes the layout."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from countwise.columns.times import Clock, Tick
from countwise.core.arrays import Array, inverse
from countwise.core.modelfile import State, require, stored
from countwise.definitions.classes import sorted_classes
from countwise.definitions.windows import LIMIT
from countwise.history.aggregates.exact_sum import LARGEST
from countwise.history.archive import Archive
from countwise.history.events import (
    CHANGEABLE,
    UNKNOWN_KEY,
    Events,
    default_label,
    no_time,
    time_order,
)
from countwise.history.hash_index import HashIndex
from countwise.history.history import Compacted, History
from countwise.history.index import Stream
from countwise.history.labels import Labels
from countwise.history.schema import Schema
from countwise.history.series import Entries, series_of, split
from countwise.kernels.key_sort import sorted_order
from countwise.kernels.key_table import KeyTable, encode_keys


def encode_history(history: History, canonical: bool) -> State:
    """Keys without events are left out. If `canonical`, equal events give equal states."""
    kept = history.keys_in_use()
    if canonical:
        kept = [
            some[sorted_order(t.keys.take(some))]
            for t, some in zip(history.keys, kept, strict=True)
        ]
    history = history.with_keys(kept)
    events, ids = history.events, None if history.ids is None else history.ids.pairs
    corrections = sorted(history.corrections.items())
    if canonical:
        order, of_labels = _canonical_order(history)
        labels = {name: getattr(events, name)[of_labels] for name in ("labels", "label_times")}
        events, ids = events.take(order)._replace(**labels), None if ids is None else ids[order]
        place = inverse(order) if corrections else order
        corrections = sorted((place.item(row), held) for row, held in corrections)
    else:  # the state must not share what can change in place
        events = events._replace(**{name: getattr(events, name).copy() for name in CHANGEABLE})
    return {
        "schema": history.schema.encode(),
        "clock": history.clock and history.clock.name.lower(),
        "classes": history.classes,
        "keys": [encode_keys(table.keys) for table in history.keys],
        "numbers": sorted(history.numbers),
        "events": {
            "times": events.times,
            "codes": events.codes,
            "values": np.where(np.isnan(events.values), np.nan, events.values),
            "labels": events.labels,
            "label_times": None if history.schema.label_time is None else events.label_times,
            "ids": None if ids is None else ids[:, : 1 + ids[:, 1].any()],
            "only_labels": np.flatnonzero(~events.is_event),
        },
        "corrections": _encode_corrections(corrections, events.times.dtype),
        "compacted": history.compacted._asdict(),
        "archives": {s.value: _encode_archive(history, s) for s in history.archives},
    }


def _encode_corrections(corrections: list[tuple[int, Labels]], dtype: DTypeLike) -> State:
    """A label that was withdrawn is NaN, and follows the others of its event."""
    versions = [[*h.versions, *((t, np.nan) for t in sorted(h.withdrawn))] for _, h in corrections]
    events = [
        (row, len(own), h.revision) for (row, h), own in zip(corrections, versions, strict=True)
    ]
    return {
        "events": np.array(events, np.int64).reshape(-1, 3),
        "times": np.array([known for own in versions for known, _ in own], dtype),
        "labels": np.array([label for own in versions for _, label in own], np.float64),
    }


def _canonical_order(history: History) -> tuple[Array, Array]:
    """The order of the events and of their labels, which equal events without ids may swap."""
    events, order = history.events, time_order(history.events.times)
    is_repeat = np.append(False, np.diff(events.times[order]) == 0)[: history.size]
    tied = np.flatnonzero(is_repeat | np.roll(is_repeat, -1))
    rows, some = order[tied], events.take(order[tied])
    if history.ids is not None:
        order[tied] = rows[np.lexsort([*history.ids.pairs[rows].T, some.times])]
        return order, order
    n_keys, of_labels = len(history.schema.key_sets), order.copy()
    shared = [some.is_event, *some.codes.T[:n_keys], some.times]
    order[tied] = rows[np.lexsort([*some.values.T, *some.codes.T[n_keys:], *shared])]
    of_labels[tied] = rows[np.lexsort([some.labels, some.label_times, *shared])]
    return order, of_labels


def _encode_archive(history: History, stream: Stream) -> State:
    entries, totals, kept = history.archives[stream]
    entries = entries.take(np.lexsort([*entries.values.T, entries.times, entries.series]))
    steps = np.diff(_positions(history, stream, entries.series), prepend=0)
    narrowest = next(
        t for t in (np.uint8, np.int32, np.int64) if steps.max(initial=0) <= np.iinfo(t).max
    )
    return {
        "steps": steps.astype(narrowest),
        "times": entries.times,
        "values": None if np.isnan(entries.values).all() else entries.values,
        "totals": dict(totals),
        "kept": None if kept is None else sorted(kept),
    }


def _shape(history: History, stream: Stream) -> tuple[Array, int]:
    """The first position of each key set's keys and then their end, and the series of each key."""
    n_keys = (
        [1] if stream is Stream.PRIOR else map(len, history.keys[: len(history.schema.key_sets)])
    )
    is_by_class = stream is not Stream.EVENTS and history.classes is not None
    return np.cumsum([0, *n_keys]), len(history.classes or ()) if is_by_class else 1


def _positions(history: History, stream: Stream, series: Array) -> Array:
    """Each series' place among all that there could be."""
    (first, n_slots), (key_sets, keys, slots) = _shape(history, stream), split(series)
    return (first[key_sets] + keys) * n_slots + slots


def decode_history(state: State) -> History:
    """The history, after checking all that a kernel relies on."""
    schema, classes = Schema.decode(state["schema"]), state["classes"]
    clock = None if state["clock"] is None else Clock[state["clock"].upper()]
    require(classes is None or classes == sorted_classes(classes), "its classes are in disorder")
    default_label(schema, classes)
    history = History.empty(schema, clock, classes)
    history.keys = [KeyTable.decode(entry) for entry in state["keys"]]
    require(len(history.keys) == len(schema.coded), "it lacks the keys of a column")
    history.numbers = frozenset(map(str, state["numbers"]))
    history.compacted = _decode_compacted(state["compacted"], clock)
    with np.errstate(over="ignore"):
        _decode_events(state["events"], history)
        _decode_corrections(state["corrections"], history)
        history.archives = {
            s: _decode_archive(state["archives"][s.value], history, s) for s in history.archives
        }
    require(clock is not None or history.is_empty, "it has no clock")
    if clock is not None:
        schema.check_clock(clock)
    return history


def _decode_events(state: State, history: History) -> None:
    schema, times = history.schema, _decode_times(state, "times", history)
    size, never = len(times), no_time(times.dtype)
    codes = stored(state, "codes", "i4", size, len(schema.coded))
    require(
        ((codes >= UNKNOWN_KEY) & (codes < list(map(len, history.keys)))).all(), "a key is unknown"
    )
    values = _decode_values(state, size, len(schema.values))
    labels, is_event = stored(state, "labels", "f8", size), np.ones(size, bool)
    is_labelled = ~np.isnan(labels)
    _check_labels(labels[is_labelled], history)
    known = times + schema.delay_ticks
    if schema.label_time is not None:
        known = stored(state, "label_times", times.dtype.str[1:], size)
    require(
        ((known >= times) & (known < 2 * LIMIT - 1))[is_labelled].all(),
        "a label's time is impossible",
    )
    is_event[stored(state, "only_labels", "i8", None)] = False
    require(is_event.all() or history.compacted.unlinked_until is not None, "a label has no event")
    history.room = Events(
        times, codes, values, labels, np.where(is_labelled, known, never), is_event
    )
    history.size = size
    if schema.id is not None:
        words, pairs = stored(state, "ids", "i8", size, None), np.zeros((size, 2), np.int64)
        pairs[:, : words.shape[1]] = words
        history.ids, _ = HashIndex.of(pairs)
        require(len(history.ids) == size, "an id occurs twice")


def _decode_corrections(state: State, history: History) -> None:
    events, times = stored(state, "events", "i8", None, 3), _decode_times(state, "times", history)
    labels, room, start = stored(state, "labels", "f8", len(times)), history.room, 0
    _check_labels(labels[~np.isnan(labels)], history)
    listed = list(zip(times.tolist(), labels.tolist(), strict=True))
    for row, size, revision in events.tolist():
        own, start = listed[start : start + size], start + size
        versions = sorted({known: label for known, label in own if label == label}.items())
        fits = 0 <= row < history.size and 0 <= revision < LIMIT and len(own) == size
        is_latest = fits and [(room.label_times[row], room.labels[row])] == versions[-1:]
        require(is_latest, "a correction is impossible")
        withdrawn = frozenset(known for known, label in own if label != label)
        history.corrections[row] = Labels(tuple(versions), revision, withdrawn)


def _decode_archive(state: State, history: History, stream: Stream) -> Archive:
    times, (first, n_slots) = _decode_times(state, "times", history), _shape(history, stream)
    steps, width = state["steps"], history.archives[stream].entries.values.shape[1]
    require(steps.dtype.kind in "iu" and steps.shape == times.shape, "its series are malformed")
    places = steps.cumsum(dtype=np.int64)
    require(
        ((steps >= 0) & (places >= 0) & (places < first[-1] * n_slots)).all(),
        "a series has an unknown key",
    )
    require((np.diff(times)[steps[1:] == 0] >= 0).all(), "a series is not in time order")
    keys, slots = np.divmod(places, max(n_slots, 1))
    key_sets = first.searchsorted(keys, "right") - 1
    series = series_of(key_sets, keys - first[key_sets]) + slots
    values = (
        np.full((len(times), width), np.nan)
        if state["values"] is None
        else _decode_values(state, len(times), width)
    )
    if stream is Stream.EVENTS:
        n_codes = [len(history.keys[position]) for position in history.schema.distinct_positions]
        codes = values[:, len(history.schema.values) :]
        require(not ((codes < 0) | (codes >= n_codes)).any(), "a key is unknown")
    kept = None if state["kept"] is None else frozenset(map(str, state["kept"]))
    require(kept is None or history.compacted.watermark is not None, "its watermark is missing")
    return Archive(
        Entries(series, times, values), _decode_totals(state["totals"], history, series), kept
    )


def _decode_totals(state: State, history: History, listed: Array) -> dict[str, Array]:
    if not state:
        return {}
    series = stored(state, "series", "i8", None)
    require(
        (np.diff(series) > 0).all() and np.isin(series, listed).all(), "a total has an unknown key"
    )
    totals = {"series": series, "time": _decode_times(state, "time", history, len(series))}
    n_half_lives = len(history.schema.half_lives)
    for name in state.keys() - totals.keys():
        if name.startswith("decayed"):
            width = 5 if name.startswith("decayed std") else 2
            totals[name] = stored(state, name, "f8", len(series), n_half_lives, width)
            require(np.isfinite(totals[name]).all(), "a total is impossible")
        else:
            totals[name] = stored(state, name, "i8", len(series))
    return totals


def _decode_compacted(state: State, clock: Clock | None) -> Compacted:
    compacted = Compacted(**state)
    for count in (compacted.n_events, compacted.n_labels, compacted.digest):
        require(type(count) is int and 0 <= count < 2**64, "its size is impossible")
    for time in (compacted.first, compacted.last, compacted.watermark, compacted.unlinked_until):
        _check_tick(time, clock)
    return compacted


def _check_labels(labels: Array, history: History) -> None:
    if history.classes is None:
        require((np.abs(labels) < LARGEST).all(), "a label is impossible")
    else:
        require(np.isin(labels, np.arange(len(history.classes))).all(), "a label is of no class")


def _decode_values(state: State, *shape: int) -> Array:
    values = stored(state, "values", "f8", *shape)
    require(not (np.abs(values) >= LARGEST).any(), "a value is impossible")
    return values


def _decode_times(state: State, name: str, history: History, size: int | None = None) -> Array:
    times = stored(state, name, history.room.times.dtype.str[1:], size)
    require(((times > -LIMIT) & (times < 2 * LIMIT - 1)).all(), "a time is impossible")
    return times


def _check_tick(tick: Tick | Any, clock: Clock | None) -> None:
    kind = float if clock is Clock.NUMBER else int
    fits = tick is None or (clock and type(tick) is kind and abs(tick) < 2 * LIMIT)
    require(fits, "a time is impossible")
