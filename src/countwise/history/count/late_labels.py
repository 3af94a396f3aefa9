"""Noticing labels that were added twice, or whose events were never counted.

A table cannot tell one event from another, but it knows how many each key had at each time.
"""

import numpy as np

from countwise.columns.times import Clock, Tick
from countwise.core.arrays import Array
from countwise.history.count.history import History, series_of, split
from countwise.history.count.log import Log
from countwise.history.read.schema import Schema

_ADVICE = "Add each label once, and only after its event."


def check_labels(history: History, added: Log, last_event: Tick, schema: Schema) -> None:
    """`history` has the `added` labels already, the latest of which is of `last_event`."""
    clock = history.clock
    assert clock is not None
    if history.latest is None or last_event > history.latest:
        raise ValueError(
            f"A label is of an event at {clock.shown(last_event)}, which is later than all that "
            f"were counted. {_ADVICE}"
        )
    if history.n_labels > history.n_rows:
        raise ValueError(
            f"That would make {history.n_labels:,} labels for {history.n_rows:,} events. {_ADVICE}"
        )
    if schema.label_time is None:  # or else a label's entry does not say when its event was
        _check_each_key(history, added, schema, clock)


def _check_each_key(history: History, added: Log, schema: Schema, clock: Clock) -> None:
    run = added.run()
    run = run.select(run.directory.compress(split(run.directory[0])[0] == 0, axis=1))
    keys = series_of(0, split(run.directory[0])[1]).repeat(run.lengths)
    order = np.lexsort((run.times, keys))
    keys, known = keys[order], run.times[order]
    times = known - schema.delay.size
    n_rows, n_before = _entries_at(history.rows, keys, times, 1)
    n_labels, _ = _entries_at(history.labels, keys, known, history.n_slots)
    is_wrong = (n_labels > n_rows) & (n_rows + n_before > 0)  # a key may have been erased
    if clock is Clock.NUMBER:  # taking the delay off a fraction may not give its time back
        is_wrong &= (n_rows > 0) | (schema.delay.size == 0)
    if history.horizon is not None:
        is_wrong &= times > history.horizon
    if is_wrong.any():
        i = np.argmax(is_wrong)
        raise ValueError(
            f"At {clock.shown(times[i])}, a value of {' x '.join(schema.sources[0])!r} would have "
            f"more labels ({n_labels[i]}) than events ({n_rows[i]}). {_ADVICE}"
        )


def _entries_at(log: Log, keys: Array, times: Array, n_slots: int) -> tuple[Array, Array]:
    """How many entries each key has at just its time, and how many before."""
    after = np.nextafter(times, np.inf) if times.dtype.kind == "f" else times + 1
    before, until = (
        log.totals(keys, moments, times[:0], n_slots).exact[0, 0].reshape(n_slots, -1).sum(axis=0)
        for moments in (times, after)
    )
    return until - before, before
