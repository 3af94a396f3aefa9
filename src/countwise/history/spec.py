"""What a history counts, and the training features of rows that come in batches."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from countwise.columns.codes import encode
from countwise.columns.frames import Frame
from countwise.columns.labels import Labelling, one_column
from countwise.columns.leaks import gives_label_away, refuse_label_as_feature
from countwise.columns.times import Tick, just_before
from countwise.core.arrays import Array
from countwise.history.batch import Queries, slide
from countwise.history.compaction import compacted_until
from countwise.history.history import History
from countwise.history.index import KEYED, Stream
from countwise.history.reader import Reader
from countwise.history.rows import Rows
from countwise.history.schema import Recipe, Schema
from countwise.history.sliding import SlidingWindows
from countwise.history.small_columns import as_named_frame
from countwise.history.table import HistoryTable, RowBatch
from countwise.history.updates import update_of
from countwise.kernels.key_table import KeyTable
from countwise.protocol import Batch, InputSchema, Role, Spec

_FEWEST_KEYS_TO_DROP = 1000


@dataclass(frozen=True)
class HistorySpec(Spec):
    schema: Schema
    recipe: Recipe
    labelling: Labelling
    counted: HistoryTable | None = None  # the table that is to be updated
    are_events: bool = True  # False for rows that only name events, to label or to forget them
    compacts: bool = True  # False while rows that come later may need every event
    collects: bool = False  # True if the batches of a driver must reach `counted` as they were read
    refuses_leaks: bool = False  # as a first fit does
    only_uncounted: bool = False  # True to read rows as `transform` does, and keep the new ones

    @property
    def input_schema(self) -> InputSchema:
        schema, is_numeric = self.schema, self.labelling.target_type == "numeric"
        roles: dict[str, Role] = {}
        if self.are_events or schema.id is None:
            roles = schema.roles(self.recipe if self.are_events else None, self.are_events)
        if schema.label_time is not None:
            roles[schema.label_time] = "optional time"
        if schema.id is not None:
            roles.setdefault(schema.id, "key" if schema.strip else "exact key")
        return InputSchema(
            roles,
            target="optional number" if is_numeric else "optional label",
            classes=self.labelling.classes or self.labelling.known,
            id=schema.id,
        )

    def empty(self) -> HistoryTable | RowBatch:
        return RowBatch(self, []) if self.collects else self.new_table()

    def new_table(self) -> HistoryTable:
        classes = None if self.labelling.target_type == "numeric" else self.labelling.classes or []
        return HistoryTable(History.empty(self.schema, None, classes), self.recipe, self.compacts)

    def count(self, batch: Batch) -> RowBatch:
        rows, table = self.read(batch)[1], self.counted
        if self.only_uncounted and table is not None and rows.events.size:
            rows = rows.take(table.lock.read(lambda: table.transformer().uncounted(rows)))
        return RowBatch(self, [rows])

    def read(self, batch: Batch) -> tuple[Reader, Rows]:
        frame, table = frame_of(batch), self.counted
        y = labels_in(frame, batch, self.recipe)
        if batch.weights is not None and self.recipe.categories.key_sets:
            raise ValueError(
                "Categories beside this history count each event once: drop the weights."
            )

        def read(history: History | None) -> tuple[Reader, Rows]:
            reader = Reader(frame, self.schema, batch.n_threads, history)
            reader.place_of = batch.place_of
            return reader, (reader.events if self.are_events else reader.labels)(y, self.labelling)

        reader, rows = read(None) if table is None else table.lock.read(lambda: read(table.history))
        if y is not None and (table is None or self.refuses_leaks):
            _refuse_leaks(reader, y)
        return reader, rows


def frame_of(batch: Batch) -> Frame:
    return as_named_frame(batch.X)


def labels_in(frame: Frame, batch: Batch, recipe: Recipe) -> Any:
    """`y`, or else the column that `label` names, if the rows have it."""
    is_named = batch.y is None and recipe.label is not None and recipe.label in frame.names
    return frame.column(recipe.label) if is_named else batch.y


def _refuse_leaks(reader: Reader, y: Any) -> None:
    """A value that is the label is refused. A key may be known before it, so that is a warning."""
    schema, frame = reader.schema, reader.frame
    assert reader.key_rows is not None
    named = Frame.of_table(y) if hasattr(y, "name") or hasattr(y, "columns") else None
    for name in schema.values:
        column = frame.column(name)
        has_its_name = named is not None and named.names == [name]
        is_label = has_its_name and _are_equal(column, one_column(y, "y", frame.n_rows))
        if is_label or gives_label_away(column, y):
            raise ValueError(
                f"The value {name!r} is the label, or gives it away, so it would leak: a row's own "
                "value is in its ratios, and others see it before the label is known."
            )
    refuse_label_as_feature(
        reader.key_rows, schema.key_schema_of(schema.coded), y, any_column=False
    )


def _are_equal(column: Any, other: Any) -> bool:
    ours, theirs = encode(column), encode(other)
    return np.array_equal(KeyTable.of(theirs.keys).find(ours.keys)[ours.codes], theirs.codes)


class InOrder:
    """Training features for batches in time order.

    Each batch is counted again and gets its features, and then what no later row can need is
    dropped. A label is never known before its event, so later batches hold nothing that this one
    sees. Memory is bounded by the longest window, the label delay and the number of keys.
    """

    def __init__(self, spec: HistorySpec) -> None:
        self._table = spec.new_table()
        self._spec, self._compact_at = replace(spec, counted=self._table), 0
        self._latest: Tick | None = None
        self._windows: dict[Stream, SlidingWindows] = {}

    def transform_batch(
        self, batch: Batch, priors: Array | None = None, counted: Array | None = None
    ) -> Array:
        """`counted` are the rows that are events, if not all. All rows get features."""
        (reader, rows), recipe = self._spec.read(batch), self._spec.recipe
        times, table, schema = rows.events.times, self._table, self._spec.schema
        if not len(times):
            return table.transformer().features(reader)
        if self._latest is None:
            table.history = table.history.conformed(rows.clock, table.history.classes)
            # A label can be corrected or superseded only by an id, or by a default and a time.
            if schema.id is None and None in (schema.label_time, schema.default_label):
                self._windows = table.transformer().sliding_windows(rows.clock)
        elif times.min() < self._latest:
            raise ValueError("The rows are no longer in time order: they changed while being read.")
        history, self._latest = table.history, times.max().item()
        history.apply(update_of(history, rows if counted is None else rows.take(counted)))
        transformer = table.transformer()
        reader.encoder, rows = transformer.encoder, transformer.encoder.of_rows(rows)
        if self._windows:
            queries = transformer.queries(reader, rows)._replace(priors=priors)
            return self._slide(queries, [code + 1 for code in rows.unseen])
        features = transformer.features(reader, rows, priors=priors)
        if history.size >= self._compact_at:
            history = compacted_until(history, recipe, just_before(self._latest) - recipe.reach)
            table.history, self._compact_at = history, history.size + history.n_held
        return features

    def _slide(self, queries: Queries, n_keys: list[int]) -> Array:
        """The events move on from the history into the windows, and only their keys stay."""
        history, layout = self._table.history, self._table.transformer().layout
        if queries.priors is not None:
            self._windows.pop(Stream.PRIOR, None)
        lines = history.timelines({*self._windows, *[Stream.PRIOR] * (len(self._windows) > 1)})
        for stream, windows in self._windows.items():
            windows.add(lines[stream], n_keys)
        features, history.size = slide(layout, self._windows, queries, 1), 0
        keyed = [windows for stream, windows in self._windows.items() if stream in KEYED]
        n_held = sum(windows.codes.size for windows in keyed)
        if sum(n_keys) > _FEWEST_KEYS_TO_DROP + 2 * n_held and not any(w.looks_back for w in keyed):
            held = np.concatenate([windows.codes for windows in keyed])
            kept = [np.unique(codes[codes >= 0]) for codes in held.T]
            self._table.history = history.with_keys(kept)
            for windows in keyed:
                windows.keep_keys(kept, [2 * len(codes) + 1 for codes in kept])
        return features
