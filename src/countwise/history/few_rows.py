"""Small frames, as Python cells: the code for batches has a fixed cost of over a millisecond.

As with single events, only the usual cases are handled here. Anything else, and every refusal, is
left to the code for batches.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timezone
from typing import Any

import numpy as np

from countwise.columns.frames import Frame
from countwise.columns.key_sets import columns_of
from countwise.columns.times import tick_of
from countwise.core.arrays import Array
from countwise.core.locking import Step
from countwise.definitions.keys import is_missing
from countwise.history.batch import Queries, SmallBatch
from countwise.history.ids import id_of
from countwise.history.index import FEW, Stream
from countwise.history.one_event import OneEvent, Staged
from countwise.history.rows import value_of
from countwise.history.series import Entries, series_of

_MOST_TO_RECORD = 100  # rows, one at a time
_MOST_NUMBERS = 2**20  # in the work space


class _UnusualError(ValueError):
    """The rows are left to the code for batches."""


def stage_rows(one: OneEvent, frame: Frame, y: Any, are_events: bool) -> list[Step] | None:
    """The steps that add these events or their labels, or None if they are left to a batch."""
    schema, staged, steps = one.history.schema, Staged(), []
    needs_search = not are_events and schema.id is None  # which doubles the cost of a row
    if not 0 < frame.n_rows <= _MOST_TO_RECORD // (1 + needs_search):
        return None
    names = [schema.time, schema.id, schema.label_time, *columns_of(schema.key_sets)]
    names += [*schema.values, *schema.distinct] * are_events
    stage = one.stage_event if are_events else one.stage_label
    with suppress(ValueError):
        columns = _columns(frame, (name for name in names if name in frame.names))
        labels = [None] * frame.n_rows if y is None else _cells(y)
        for cells, label in zip(zip(*columns.values(), strict=True), labels, strict=True):
            if (own := stage(dict(zip(columns, cells, strict=True)), label, staged)) is None:
                return None
            steps += own
            staged.n_changes += len(own)
        return steps
    return None


def features_of_few(one: OneEvent, frame: Frame, are_events: bool) -> Array | None:
    """What `as_of` gives or, for events, `transform`. None if the rows are left to a batch."""
    history, transformer = one.history, one.transformer
    schema, layout, clock = history.schema, transformer.layout, history.clock
    n_numbers = frame.n_rows * len(layout.sources) * layout.n_numbers
    if clock is None or not 0 < frame.n_rows <= FEW or n_numbers > _MOST_NUMBERS:
        return None
    with suppress(ValueError):
        ticks = [tick_of(cell, schema.time, clock) for cell in _cells(frame.column(schema.time))]
        transformer.require_uncompacted(min(ticks), "")
        keys = _columns(frame, columns_of([source.columns for source in layout.sources]))
        codes, own = one.codes_of_columns(keys), _numbers(frame, layout.own_columns)
        queries = Queries(np.array(ticks, clock.dtype), codes, own)
        features = transformer.of_few(queries)
        if are_events and min(ticks) < max(ticks):
            _add_earlier_rows(one, frame, queries, features)
        return features
    return None


def _add_earlier_rows(one: OneEvent, frame: Frame, queries: Queries, features: Array) -> None:
    """Let the rows that share a key see each other, if all are new and no label is due."""
    history, layout, (times, _, own, _) = one.history, one.transformer.layout, queries
    schema, codes = history.schema, np.array(queries.codes, np.int64)
    if history.ids is not None and schema.id in frame.names:
        pairs = {id_of(cell, schema.strip) for cell in _cells(frame.column(schema.id))}
        are_new = len(pairs) == len(times) and all(
            p and history.ids.find_one(*p) < 0 for p in pairs
        )
    else:
        are_new = history.latest is None or times.min() > history.latest
    is_due = schema.label_time is not None or times.min() + schema.delay_ticks < times.max()
    has_labels = layout.recipe.label in frame.names
    if not are_new or (
        layout.reads_labels and (is_due or (has_labels and not _are_labels(one, frame)))
    ):
        raise _UnusualError
    if schema.distinct or layout.recipe.lookups:
        raise _UnusualError
    values = own if layout.own_columns else _numbers(frame, schema.values)
    key_sets = np.array([[source.key_set] for source in layout.sources])
    is_key = [not source.is_category for source in layout.sources]
    series = series_of(key_sets, codes)[is_key]
    listed = np.sort(series[series >= 0])
    if not len(repeated := listed[1:][listed[1:] == listed[:-1]]):
        return
    rows = np.flatnonzero(np.isin(series, repeated).any(axis=0))
    rows = rows[times[rows].argsort()]
    series, indexes = series[:, rows], history.indexes(layout.recipe)
    index = indexes[Stream.EVENTS].copy_of(np.unique(series[series >= 0]))
    n_keys = len(series)
    index.add(
        Entries(series.ravel(), np.tile(times[rows], n_keys), np.tile(values[rows], (n_keys, 1)))
    )
    batch = SmallBatch(layout, {**indexes, Stream.EVENTS: index}, len(rows))
    features[rows] = batch.of(Queries(times[rows], list(codes[:, rows]), own[rows]))


def _are_labels(one: OneEvent, frame: Frame) -> bool:
    """Whether each cell in the column of labels is missing, or a label that the history takes."""
    cells = _cells(frame.column(one.recipe.label))
    return all(is_missing(cell) or not np.isnan(one.label_of(cell)) for cell in cells)


def _columns(frame: Frame, names: Iterable[Any]) -> dict[str, list[Any]]:
    return {name: _cells(frame.column(name)) for name in names}


def _numbers(frame: Frame, names: Iterable[str]) -> Array:
    """[row, column], with NaN for what is missing."""
    columns = [[value_of(cell, name) for cell in _cells(frame.column(name))] for name in names]
    return np.array(columns, np.float64).reshape(-1, frame.n_rows).T.copy()


def _cells(column: Any) -> list[Any]:
    """Python values that are read as the column is."""
    if isinstance(column, list):
        return column
    kind = getattr(column, "dtype", getattr(column, "type", None))
    is_numpy = isinstance(kind, np.dtype)  # pandas then gives its `values` much sooner
    array = np.asarray(getattr(column, "values", column) if is_numpy else column)
    if kind is None or array.ndim != 1:
        raise _UnusualError
    # Floats may stand for integers with nulls, and have lost digits.
    is_float = array.dtype == np.float64 and (is_numpy or str(kind) in ("double", "Float64"))
    if is_float or array.dtype.kind in "iubOU":
        return array.tolist()
    is_dated = array.dtype.kind == "M" and (
        is_numpy or hasattr(kind, "tz") or hasattr(kind, "time_zone")
    )
    if not is_dated or ((microseconds := array.astype("M8[us]")) < array).any():
        raise _UnusualError
    if getattr(kind, "tz", None) or getattr(kind, "time_zone", None):
        return [time and time.replace(tzinfo=timezone.utc) for time in microseconds.tolist()]
    return microseconds.tolist()
