"""One worker's copy of the model, as a deterministic state machine.

Copies that have applied the same entries give the same features and refuse the same entries,
whatever their windows and however they grouped the entries into batches. For that, a copy never
compacts by itself: all do it at the same places in the log, and keep what the store's model needs.

Only one thread at a time may use a copy, so single events take none of the model's locks.
"""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from typing import Any, cast

import numpy as np

from countwise.columns.frames import named_columns
from countwise.columns.labels import one_column
from countwise.columns.times import tick_of
from countwise.core.arrays import Array
from countwise.core.locking import Step, run
from countwise.core.messages import unknown_column
from countwise.core.modelfile import State
from countwise.core.params import encode_params
from countwise.definitions.keys import is_missing
from countwise.history.archive import needs_of
from countwise.history.compaction import Compaction, lasting_aggregates
from countwise.history.events import UNKNOWN_KEY
from countwise.history.history import History, View
from countwise.history.ids import id_of, read_ids
from countwise.history.model import HistoryModel
from countwise.history.one_event import require_row
from countwise.history.stored import encode_history
from countwise.live import entries as log
from countwise.live.entries import JSON_TYPES, Entry, as_batch, plain, plain_column, reorderable
from countwise.model import AnyModel
from countwise.protocol import Batch, Role
from countwise.table.kinds import HISTORY
from countwise.table.model import TableModel

LiveModel = HistoryModel | TableModel

_FEWEST_FOR_A_BATCH = 48  # below that, single events cost less than a batch's fixed part


class Replica:
    """`stored` has the store's parameters and `model` this worker's. They share one table."""

    def __init__(self, stored: LiveModel, wanted: LiveModel | None = None) -> None:
        self.stored = stored
        self.model = stored if wanted is None else _with_params_of(wanted, stored)
        self.history = history_of(self.model)
        self._table, self._id = self.history.table, str(self.history.schema.id)
        # A table's numbers and dates only pass through, so most tables change just their history.
        has_texts = isinstance(stored, TableModel) and any(at.column for at in stored.parts)
        self._with_texts = cast(TableModel, stored) if has_texts else None
        self._table.compacts = False
        self.compaction: Compaction | None = None  # that is under way
        self._has_erased = bool((self._table.history.events.codes == UNKNOWN_KEY).any())

    def prepare(self) -> None:
        """Do what the next request would have to after loading, a compaction or an erasure."""
        one = self.history.one_event()
        if one.history.clock is not None and not one.is_prepared:
            if one.history.indexed is None:  # it was just loaded, so no request is held up for this
                one.encoder.remember_keys()
            one.prepare()

    def transform_one(self, row: Mapping[str, Any]) -> Any:
        if self.model is self.history:
            return self.history.one_event().features(row)
        return self.model.transform_one(row)

    def frozen(self, model: LiveModel, canonical: bool) -> Callable[[], tuple[State, History]]:
        """A call, for any thread, that gives the model's state and history as they are now."""
        self.finish_compaction()
        table, history = self._table, self._table.history
        view = View(history)
        try:  # all but the events is copied now
            table.history = History.empty(history.schema, history.clock, history.classes)
            state = model.encoded(canonical)
        finally:
            table.history = history
        own = state["state"][HISTORY.kind] if isinstance(model, TableModel) else state

        def encoded() -> tuple[State, History]:
            own["state"] |= encode_history(then := view.history(), canonical)
            return state, then

        return encoded

    def finish_compaction(self) -> None:
        """Do now what the background thread has not yet done."""
        if self.compaction is not None:
            self.adopt(self.compaction, self.compaction.prepared(self.history.recipe))

    def adopt(self, compaction: Compaction, prepared: History | None) -> None:
        """Go on with the compacted history, unless another thread has finished the job first."""
        if compaction is self.compaction:
            if prepared is not None:
                self._table.take_over(compaction.caught_up(prepared))
            self.compaction = None

    # From a call to an entry

    def row_entry(self, kind: str, row: Mapping[str, Any], y: Any) -> Entry:
        names = require_row(row).keys()
        X = {name: row[name] for name in self._roles if name in names}
        if len(X) < len(self._roles):
            self._columns(kind == log.EVENT, names)
        if not JSON_TYPES.issuperset(map(type, X.values())):
            X = {n: plain(cell, n, self._roles[n], self._table.values) for n, cell in X.items()}
        if y is None and self._label is not None:
            y = row.get(self._label)
        return Entry(kind, X, y if y is None else plain(y, "y", self._label_role, {}))

    def batch_entry(self, kind: str, X: Any, y: Any) -> Entry:
        frame, counted = named_columns(X, self.model.name), self._table.values
        if y is None and self._label in frame.names:
            y = frame.column(self._label)
        if y is not None:
            y = plain_column(one_column(y, "y", frame.n_rows), "y", self._label_role, {})
        names = self._columns(kind == log.EVENTS, frame.names)
        columns = {n: plain_column(frame.column(n), n, self._roles[n], counted) for n in names}
        return Entry(kind, columns, y)

    def erasure_entry(self, column: str, values: Any) -> Entry:
        is_one = isinstance(values, str | bytes) or not hasattr(values, "__iter__")
        listed = plain_column([values] if is_one else values, column, "key", self._table.values)
        return Entry(log.ERASE, column, listed)

    def redacted(self, entry: Entry) -> Entry:
        """The entry without erased keys. A retry or a late label would put them back in the log."""
        if not self._has_erased or (history := self._table.history).ids is None:
            return entry
        if entry.kind in (log.EVENT, log.LABEL):
            pair = id_of(entry.X[self._id], history.schema.strip)
            event = -1 if pair is None else history.ids.find_one(*pair)
            if event < 0 or UNKNOWN_KEY not in history.room.codes[event].tolist():
                return entry
            erased = self._erased_cells(np.array([event]))
            return entry._replace(X=entry.X | {n: None for n in entry.X if erased.get(n)})
        if entry.kind not in log.WITH_ROWS or not history.size:
            return entry
        events = history.ids.find(read_ids(entry.X[self._id], self._id, history.schema.strip))
        erased, columns = self._erased_cells(events), dict(entry.X)
        for name in (name for name in erased.keys() & columns.keys() if erased[name].any()):
            cells = zip(columns[name], erased[name], strict=True)
            columns[name] = [None if is_erased else cell for cell, is_erased in cells]
        return entry._replace(X=columns)

    def _erased_cells(self, events: Array) -> dict[str, Array]:
        """For each key column, the events that have had it erased, and have no key with it left."""
        history, schema, erased = self._table.history, self._table.schema, {}
        for name in history.values.keys() - {self._id, schema.time, *schema.values}:
            codes = history.room.codes[events][:, [name in key_set for key_set in schema.coded]]
            erased[name] = (codes == UNKNOWN_KEY).any(1) & (codes < 0).all(1) & (events >= 0)
        return erased

    def _columns(self, are_events: bool, names: Collection[str]) -> list[str]:
        """The columns to log. A label needs only the id, but any others are checked."""
        for name in self._required if are_events else (self._id,):
            if name not in names:
                raise ValueError(unknown_column(name, list(names)))
        return [name for name in self._roles if name in names]

    @cached_property
    def _roles(self) -> dict[str, Role]:
        """They are the same in all workers. A column that is only looked up is not counted."""
        if self._with_texts is None:
            return dict(self.history.with_params(lookups=None).input_schema.columns)
        roles = dict(self._with_texts.update_spec().input_schema.columns)
        if weight := self._with_texts.outcome_columns[1]:
            roles.setdefault(weight, "number")
        return roles

    @cached_property
    def _required(self) -> list[str]:
        schema = self.history.schema
        return [*schema.roles(None, are_events=True), self._id]

    @cached_property
    def _label(self) -> str | None:
        return self.model.outcome_columns[0]

    @property
    def _label_role(self) -> Role:
        return "number" if self._table.classes is None else "key"

    # Applying entries

    def stage(self, entry: Entry) -> list[Step]:
        """Check a change. Returns the steps that make it, which are none for a mere retry.

        A ValueError is a refusal.
        """
        kind, X, y = entry
        if self.compaction is not None and self._affects(self.compaction, entry):
            self.finish_compaction()
        if self._with_texts is None and (kind == log.EVENT or kind == log.LABEL):
            one = self.history.one_event()
            steps = one.stage_event(X, y) if kind == log.EVENT else one.stage_label(X, y)
            if steps is not None:
                return steps
        if self._table.classes == [] and kind in log.WITH_ROWS and _has_labels(entry):
            raise ValueError(
                "The store's model has no labels, and the first ones would add columns under the "
                "running workers. Start a new store, from a model with classes= or "
                'target_type="numeric".'
            )
        try:
            return self._table.lock.staged(self._change, entry)
        except ValueError as error:  # a live model has no refresh to advise
            error.args = (str(error).replace("pass refresh=True", "start a new store"),)
            raise

    def apply(self, entry: Entry) -> None:
        run(self.stage(entry))

    def _change(self, entry: Entry) -> None:
        kind, X, y = entry
        if kind in log.WITH_ROWS and self._with_texts is not None:
            _change_table(self._with_texts, entry)
        elif kind == log.EVENT:
            self.history.update_one(X, y)
        elif kind == log.LABEL:
            self.history.add_label_one(X, y)
        elif kind == log.EVENTS:
            self.history.update(Batch(X, y))
        elif kind == log.LABELS:
            self.history.add_labels(Batch(X, y))
        elif kind == log.FORGET:
            self.history.forget(Batch(X, y))
        elif kind == log.ERASE:
            self.model.forget_keys(X, y)
            self._has_erased = True
        elif kind == log.SNAPSHOT and X is not None:
            self.compaction = Compaction(self._table.history, history_of(self.stored).recipe, X)
        elif kind not in (log.SNAPSHOT, log.SCRUB, log.TRIMMED):
            raise LookupError(f"it has an entry of the unknown kind {kind!r}")

    def _affects(self, compaction: Compaction, entry: Entry) -> bool:
        """Whether the outcome of an entry may depend on the compaction."""
        (kind, X, _), schema, clock = entry, self._table.schema, self._table.history.clock
        if kind not in (log.EVENT, log.LABEL, log.EVENTS, log.LABELS) or clock is None:
            return X is not None and kind != log.TRIMMED  # a mere mark changes nothing
        ids, times = X[self._id], X.get(schema.time)
        rows = [(ids, times)] if kind in (log.EVENT, log.LABEL) else zip_longest(ids, times or ())
        try:
            return any(
                compaction.affects(
                    id_of(id, schema.strip), None if at is None else tick_of(at, schema.time, clock)
                )
                for id, at in rows
            )
        except ValueError:  # it is refused either way
            return False

    def replay(self, entries: Sequence[Entry]) -> None:
        """Apply other workers' entries. One that is refused lost a race, and all copies skip it."""
        if len(entries) < _FEWEST_FOR_A_BATCH:
            for entry in entries:
                self._replay_one(entry)
            return
        for part in reorderable(entries, self._id):
            for some in ([e for e in part if (e.kind == log.LABEL) == i] for i in (False, True)):
                self._replay_alike(some)

    def _replay_alike(self, entries: Sequence[Entry]) -> None:
        """As one batch if that works, and otherwise in halves."""
        if len(entries) < _FEWEST_FOR_A_BATCH:
            return self.replay(entries)
        batch = as_batch(entries, self._table.key_columns)
        if batch and self._table.history.clock:  # the very first time alone settles the clock
            with suppress(ValueError):
                return self.apply(batch)
        self._replay_alike(entries[: len(entries) // 2])
        return self._replay_alike(entries[len(entries) // 2 :])

    def _replay_one(self, entry: Entry) -> None:
        try:
            if entry.kind not in (log.FORGET, log.ERASE):
                return run(self.stage(entry))
            with warnings.catch_warnings():  # its writer was told of what was not there
                warnings.simplefilter("ignore")
                return self.apply(entry)
        except ValueError:
            return None


def _has_labels(entry: Entry) -> bool:
    return not all(map(is_missing, entry.y if isinstance(entry.y, list) else [entry.y]))


def _change_table(table: TableModel, entry: Entry) -> None:
    """Texts have no calls for single rows."""
    kind, X, y = entry
    if kind in (log.EVENT, log.LABEL):
        X, y = [X], None if y is None else [y]
    batch = table.batch(X, y, is_update=True)
    if kind == log.FORGET:
        table.forget(batch)
    elif kind in (log.EVENT, log.EVENTS):
        table.update(batch, spec=table.unlabelled_spec() if y is None else table.update_spec())
    elif y is None:
        raise ValueError("add_labels needs the labels: pass y, or name them with label=.")
    else:
        table.update(batch, spec=table.labels_spec())


def history_of(model: AnyModel) -> HistoryModel:
    """The history of a model that can be live."""
    history: Any = model
    if isinstance(model, TableModel):
        history = model.history if model.is_fitted else model.params.history
    if not isinstance(history, HistoryModel):
        raise TypeError(
            "A live model is a HistoryFeaturizer, or a TableFeaturizer with history=; got a "
            f"{model.name}{' without one' * isinstance(model, TableModel)}."
        )
    if history.params.id is None:
        raise ValueError(
            "A live history needs id=, the column that tells events apart, so that a retry counts "
            "once. Fit the model again with it."
        )
    return history


def _with_params_of(wanted: LiveModel, stored: LiveModel) -> LiveModel:
    """The store's counts, with another model's windows and features."""
    if wanted.name != stored.name:
        raise ValueError(f"The store holds a {stored.name}, and this model is a {wanted.name}.")
    model = stored.replaced(params=wanted.params)
    if isinstance(model, TableModel):
        if _other_params(wanted) != _other_params(stored):
            raise ValueError(
                "This table differs from the store's in more than its history. Start a new store."
            )
        part = model.new_parts()[HISTORY].replaced(table=history_of(stored).table)
        model = model.with_parts(model.parts | {HISTORY: part})
    history = history_of(model)
    model.update_spec()  # it refuses settings that would need another count
    if history.schema.keep and not _lasting_needs(history) <= _lasting_needs(history_of(stored)):
        raise ValueError(
            f"This model's features look further back than keep={history.schema.keep.name!r}, and "
            "the store keeps only what its first model needs of older events. Start a new store."
        )
    return model


def _other_params(table: LiveModel) -> Any:
    return encode_params(table.saved_params() | {"history": None})


def _lasting_needs(model: HistoryModel) -> set[tuple[Any, str]]:
    aggregates = lasting_aggregates(model.table.history, model.recipe)
    return {(stream, need) for stream, some in aggregates.items() for need in needs_of(some)}
