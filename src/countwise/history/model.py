"""The model behind HistoryFeaturizer: point-in-time window features of events."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from typing_extensions import Self

from countwise.columns.frames import Frame
from countwise.columns.labels import Labelling
from countwise.core.arrays import Array
from countwise.core.listing import Listing
from countwise.core.locking import Step
from countwise.core.modelfile import State
from countwise.definitions.windows import spelled
from countwise.history.categories import Categories
from countwise.history.compaction import require_kept
from countwise.history.features import spans_of
from countwise.history.hash_index import HashIndex
from countwise.history.history import History
from countwise.history.ids import read_ids
from countwise.history.index import FEW
from countwise.history.monitor import HistoryMonitor
from countwise.history.one_event import OneEvent, as_frame
from countwise.history.overview import explanation
from countwise.history.parameters import HistoryParams, settings_of, with_lengths_as_text
from countwise.history.reader import Reader
from countwise.history.schema import Recipe, Schema, check_lengths
from countwise.history.shuffle import HistoryShufflePlan
from countwise.history.spec import HistorySpec, InOrder, frame_of, labels_in
from countwise.history.stored import decode_history, encode_history
from countwise.history.survey import TIMES_FOR_A_STEP, Survey
from countwise.history.table import HistoryTable, RowBatch, cannot_forget
from countwise.history.transformer import HistoryTransformer
from countwise.history.updates import update_of
from countwise.model import Model
from countwise.protocol import (
    Batch,
    DataSource,
    InputSchema,
    Spec,
    Transformer,
    labels_of,
    require_same,
)

_FEWEST_FOR_A_STEP = 4  # different times


class HistoryModel(Model[HistoryParams, HistoryTable]):
    name, params_class = "HistoryFeaturizer", HistoryParams
    categories = Categories()  # of the table that it is a part of
    is_kept = True  # False if nothing is wanted but the features of its training rows
    _compares_rows = True  # as in a Survey
    _settings: tuple[HistoryParams | None, Any] = None, None  # and the parameters they are of
    _suits: HistoryParams | None = None  # the parameters that are known to suit the table

    def with_table(self, table: HistoryTable | RowBatch) -> Self:
        """The given table stays as it is, so that its training rows can still get features."""
        table = table.as_table() if isinstance(table, RowBatch) else table
        if (clock := table.history.clock) is not None:
            check_lengths("windows", self.recipe.finite, table.schema.time, clock)
        _warn_of_empty_windows(table.history, self.recipe)
        own = table.copy(self.recipe)
        own.compact_if_due()
        return super().with_table(own)

    def with_categories(self, categories: Categories) -> Self:
        return self.replaced(categories=categories, _settings=(None, None), _suits=None)

    def for_features_only(self, compares_rows: bool) -> Self:
        """The unfitted model that holds no more than the features of its training rows need."""
        if self.params.keep is not None:
            return self
        if self.params.id is None:
            return self.replaced(is_kept=False, _compares_rows=compares_rows)
        return self.with_params(keep=self.least_keep)  # it takes the ids to count the events

    # Counting

    def spec(self, data: DataSource, *, training: bool = False) -> HistorySpec:
        spec, params = self._spec(data.labels_are_typed), self.params
        is_open = params.classes is None and params.target_type != "numeric"
        if is_open and (labels := data.labels()) is not None:
            spec = replace(spec, labelling=spec.labelling.settled(labels))
        needs_order = training or (params.id is not None and params.keep is not None)
        spec = replace(spec, compacts=not needs_order or data.in_order(params.time))
        if training and spec.compacts and not self.is_kept:
            return Survey(**vars(spec), compares_rows=self._compares_rows)
        return spec

    def first_spec(self, batch: Batch) -> HistorySpec:
        return self._spec()

    def update_spec(self, data: DataSource | None = None) -> HistorySpec:
        table, spec = self.table, self._spec(data is None or data.labels_are_typed)
        history = self._checked_table().history
        labelling = spec.labelling._replace(known=history.classes or ())
        labelling = Labelling("numeric") if history.classes is None else labelling
        collects = data is not None and history.ids is not None
        return replace(
            spec, schema=history.schema, labelling=labelling, counted=table, collects=collects
        )

    def labels_spec(self, data: DataSource | None = None) -> HistorySpec:
        """`update_spec`, for the labels of events that were counted before."""
        return replace(self.update_spec(data), are_events=False, collects=data is not None)

    def forget_spec(self, data: DataSource | None = None) -> HistorySpec:
        if self.schema.id is None:
            raise cannot_forget()
        return self.labels_spec(data)

    def fit(self, batch: Batch) -> Self:
        return self.started(self._with_labels(batch))

    def fit_transform(self, batch: Batch) -> tuple[Self, Array]:
        spec = self.first_spec(batch)
        reader, rows = spec.read(self._with_labels(batch))
        table = RowBatch(spec, [rows]).as_table()
        history = table.history
        nothing = History.empty(history.schema, history.clock, history.classes)
        reader.counted = history.values  # for the spellings of what is looked up
        transformer = HistoryTransformer(nothing, self.recipe)
        features = transformer.features(reader, rows, transformer.timelines_of(history))
        table.gave_features_without_labels = history.classes == []
        return self.with_table(table), features

    def update(
        self,
        batch: Batch,
        decay: float = 1.0,
        batch_id: Any = None,
        refresh: bool = False,
        spec: Spec | None = None,
    ) -> None:
        frame = frame_of(batch)
        is_plain = decay == 1 and not refresh and batch_id is spec is batch.weights is None
        if not (
            is_plain
            and self._record(self._stage_few, frame, labels_in(frame, batch, self.recipe), True)
        ):
            super().update(batch._replace(X=frame), decay, batch_id, refresh, spec)

    def update_one(self, row: Mapping[Any, Any], y: Any = None) -> None:
        """`update` for one event."""
        y = self._label_of(row, y)
        if not self._record(OneEvent.stage_event, row, y):
            self.update(Batch(as_frame(row), [y]))

    def add_labels(self, batch: Batch, batch_id: Any = None, refresh: bool = False) -> None:
        if (y := labels_in(frame := frame_of(batch), batch, self.recipe)) is None:
            raise ValueError("add_labels needs the labels: pass y, or name them with label=.")
        if batch_id is not None or refresh or not self._record(self._stage_few, frame, y, False):
            self.update(
                batch._replace(X=frame), 1.0, labels_of(batch_id), refresh, self.labels_spec()
            )

    def add_label_one(self, row: Mapping[Any, Any], y: Any = None) -> None:
        y = self._label_of(row, y)
        if not self._record(OneEvent.stage_label, row, y):
            self.add_labels(Batch(as_frame(row), [y]))

    def forget(self, batch: Batch, batch_id: Any = None) -> None:
        """Take out the events with these ids, whatever labels the rows have."""
        super().forget(batch._replace(y=[None] * frame_of(batch).n_rows), batch_id)

    def rows_by_id(self, batch: Batch, are_held: bool) -> Array | None:
        """The first row of each event that it holds, or of each that it lacks; None without ids."""
        name, table = self.params.id, self.table
        if name is None:
            return None
        pairs = read_ids(frame_of(batch).column(name), name, table.schema.strip)
        rows = np.sort(np.unique(HashIndex.of(pairs)[1], return_index=True)[1])
        found = table.lock.read(lambda: cast(HashIndex, table.history.ids).find(pairs[rows]))
        return rows[(found >= 0) == are_held]

    def uncounted_rows(self, batch: Batch) -> tuple[Array, Array]:
        """The time of each row, and the rows that `transform` takes for new events."""
        rows = self.labels_spec().read(batch._replace(weights=None))[1]
        return rows.events.times, self.table.lock.read(lambda: self._transformer().uncounted(rows))

    def modify(self, **params: Any) -> Self:
        modified = self.with_params(**params).merge()
        if len(modified.table.classes or ()) != 1:
            modified.feature_names()  # it refuses features that give no column
        return modified

    def _with_labels(self, batch: Batch) -> Batch:
        """A fit reads the column `label`, as `transform` does, whatever `y` a Pipeline passes.

        Later rows may come without it, but for a fit without `y` that would be a slip.
        """
        label, frame = self.params.label, frame_of(batch)
        is_read = label in frame.names or (batch.y is None and frame.n_rows)
        return batch._replace(y=frame.column(label)) if label is not None and is_read else batch

    def _label_of(self, row: Mapping[Any, Any], y: Any) -> Any:
        label = self.params.label
        return row.get(label) if y is None and label is not None and hasattr(row, "get") else y

    def _stage_few(
        self, one: OneEvent, frame: Frame, y: Any, are_events: bool
    ) -> list[Step] | None:
        """A few rows are read under the lock, and so can get the history's codes at once."""
        history = one.history
        if not 0 < frame.n_rows <= FEW or history.clock is None:
            return None
        if (labels := one.encoder.labels_of(y, frame.n_rows)) is None:  # they may bring a class
            return None
        reader = Reader(frame, history.schema, 1, history, one.encoder)
        rows = (reader.events if are_events else reader.labels)(labels, None)
        return [partial(history.apply, update_of(history, rows))]

    def _record(self, stage_rows: Callable[..., list[Step] | None], *rows: Any) -> bool:
        """Returns False if the rows are left to the code for batches."""
        table, is_done = self.table, False

        def stage() -> list[Step]:
            nonlocal is_done
            steps = stage_rows(self.one_event(), *rows)
            is_done = steps is not None
            return [*steps, table.compact_if_due] if steps else []

        table.lock.write(stage)
        return is_done

    # Features

    def transform(self, batch: Batch) -> Array:
        """The features that the rows would have in service. `batch.y` may hold their labels."""
        return self.table.lock.read(self._features, batch, True)

    def as_of(self, batch: Batch) -> Array:
        """The features of independent queries, which do not see each other."""
        return self.table.lock.read(self._features, batch, False)

    def transform_one(self, row: Mapping[Any, Any]) -> Array:
        return self.table.lock.read(self._features_of_one, row)

    def transformer(self, training: Any = None) -> Transformer:
        history, width = self.table.history, len(self.feature_names())
        schema = InputSchema(
            history.schema.roles(self.recipe, False), classes=history.classes or ()
        )
        shape = Transformer(schema, self.as_of, n_dense=width, gives_csr=False)
        if training is None:
            return shape
        if not training.compacts:
            return shape._replace(transform_batch=self.replaced(table=training).as_of)
        kind = "numeric" if history.classes is None else "classes"
        spec = HistorySpec(
            history.schema,
            self.recipe,
            Labelling(kind, history.classes),
            refuses_leaks=not self.is_kept,
        )
        return shape._replace(
            input_schema=spec.input_schema,
            transform_batch=partial(_training_features, InOrder(spec)),
            shuffle_plan=HistoryShufflePlan(spec, history.period or (0, 0)),
        )

    def in_service(self, data: DataSource, count: Callable[[Spec], Any], has_labels: bool) -> Self:
        spec = replace(self.update_spec(data), only_uncounted=True, collects=False, compacts=False)
        if classes := self.table.classes:
            spec = replace(spec, labelling=Labelling("classes", classes, data.labels_are_typed))
        added = count(spec).history
        history = self.table.lock.read(
            lambda: self._transformer().with_uncounted(added, has_labels)
        )
        return self.replaced(table=HistoryTable(history, self.recipe, compacts=False))

    def feature_names(self) -> list[str]:
        return self.table.lock.read(self._transformer).layout.names

    def explain(self, row: Mapping[Any, Any]) -> Listing:
        return self.table.lock.read(lambda: explanation(self.one_event(), row))

    def monitor(self) -> HistoryMonitor:
        return HistoryMonitor(self.table)

    def _features(self, batch: Batch, are_events: bool) -> Array:
        frame, transformer = frame_of(batch), self._transformer()
        if not are_events:
            return transformer.as_of(frame, batch.n_threads)
        return transformer.transform(frame, batch.y, batch.n_threads)

    def _features_of_one(self, row: Mapping[Any, Any]) -> Array:
        return self.one_event().features(row)

    def _transformer(self) -> HistoryTransformer:
        return self._checked_table().transformer()

    def one_event(self) -> OneEvent:
        """The calls for single events. They take no lock."""
        return self._checked_table().one_event()

    # What the parameters come to

    @property
    def schema(self) -> Schema:
        return self._parsed()[0]

    @property
    def recipe(self) -> Recipe:
        return self._parsed()[1]

    @property
    def outcome_columns(self) -> tuple[str | None, str | None]:
        return self.params.label, None

    @property
    def input_schema(self) -> InputSchema:
        return self._spec().input_schema

    @property
    def has_late_labels(self) -> bool:
        return self.schema.label_time is not None or self.schema.delay_ticks > 0

    @property
    def least_keep(self) -> Any:
        """The shortest `keep` that its windows allow, or None if it has no length to go by."""
        longest = max(self.recipe.finite or self.schema.half_lives, default=None)
        return longest and (longest.name if longest.dated else longest.size)

    @property
    def span_names(self) -> list[str]:
        """Those of the windows and half-lives."""
        return [span.name for span in spans_of(*self._parsed())]

    def _parsed(self) -> tuple[Schema, Recipe]:
        if self._settings[0] is not self.params:
            self._settings = self.params, settings_of(self.params, self.categories)
        return self._settings[1]

    def _spec(self, typed: bool = True) -> HistorySpec:
        settings, params = self._parsed(), self.params
        return HistorySpec(*settings, Labelling.of(params.target_type, params.classes, typed))

    def _checked_table(self) -> HistoryTable:
        """The table, if the parameters suit it. Its compaction then keeps what they need."""
        table = self.table
        if self._suits is not self.params or table.recipe is not self._settings[1][1]:
            action = "use these parameters with the existing counts"
            require_same(action, self.schema.settings, table.settings)
            require_kept(table.history, self.recipe)
            table.recipe, self._suits = self.recipe, self.params
        return table

    # Storing

    def saved_params(self) -> dict[str, Any]:
        return with_lengths_as_text(super().saved_params())

    def encode_table(self, canonical: bool) -> State:
        without_labels = self.table.gave_features_without_labels and self.table.classes == []
        return encode_history(self.table.history, canonical) | {
            "features_without_labels": without_labels,
            "categories": self.categories.encode(),
        }

    def with_state(self, state: State) -> Self:
        """Loading compacts nothing, so a model has just the events that were saved."""
        model = self.with_categories(Categories.decode(state["categories"]))
        table = HistoryTable(decode_history(state), model.recipe)
        table.gave_features_without_labels = bool(state["features_without_labels"])
        table.decode_batches(state)
        return Model.with_table(model, table)


def _training_features(in_order: InOrder, batch: Batch) -> Array:
    return in_order.transform_batch(batch) if batch.shuffled is None else batch.shuffled


def _warn_of_empty_windows(history: History, recipe: Recipe) -> None:
    """Both ends of a window are open, so one of a day holds nothing if times are whole days."""
    times, clock = history.events.times, history.clock
    if clock is None or not recipe.finite or recipe.finite[0].dated != clock.dated:
        return
    shortest = min(recipe.finite)
    for some in (times[:TIMES_FOR_A_STEP], times):
        gaps = np.diff(np.unique(some))
        if (gaps < shortest.size).any():
            return
    if len(gaps) + 1 >= _FEWEST_FOR_A_STEP and not (gaps % gaps.min()).any():
        step = spelled(gaps.min().item()) if clock.dated else clock.shown(gaps.min())
        empty = ", ".join(window.name for window in recipe.finite if window.size <= gaps.min())
        warnings.warn(
            f"The times in {history.schema.time!r} go in steps of {step}, so a window of {empty} "
            "is always empty: it leaves out both of its ends. Make it longer than the step.",
            stacklevel=2,
        )
