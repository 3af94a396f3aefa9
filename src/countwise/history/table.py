"""A history as drivers see it: a table that takes batches of rows, other tables and erasures."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from countwise.columns.codes import members_of
from countwise.columns.labels import Labelling
from countwise.core.locking import ReadWriteLock, Step, assign
from countwise.core.messages import Message, Setting
from countwise.definitions.keys import key_of, merged_strip
from countwise.history.compaction import (
    compacted_until,
    compaction_point,
    merged_archives,
    require_kept,
)
from countwise.history.history import History
from countwise.history.labels import Classes, joined_classes
from countwise.history.one_event import OneEvent
from countwise.history.rows import Rows, common_clock
from countwise.history.schema import Recipe, Schema
from countwise.history.stored import decode_history, encode_history
from countwise.history.transformer import HistoryTransformer
from countwise.history.updates import update_of
from countwise.kernels.hashing import hashes_of, mixed
from countwise.kernels.key_table import ABSENT
from countwise.kernels.strings import Spans
from countwise.protocol import Change, Table

_FEWEST_WORTH_COMPACTING = 256


class _Spec(Protocol):
    @property
    def schema(self) -> Schema: ...

    @property
    def labelling(self) -> Labelling: ...

    @property
    def compacts(self) -> bool: ...

    def new_table(self) -> "HistoryTable": ...


class RowBatch(Table):
    """Events and labels that were read and checked, and are to be applied in this order."""

    def __init__(self, spec: "_Spec", parts: Sequence[Rows]) -> None:
        super().__init__()
        self._spec, self.labelling, self.parts = spec, spec.labelling, list(parts)

    def as_table(self) -> "HistoryTable":
        """The history of just these rows."""
        table = self._spec.new_table()
        table.compacts = False
        table.add(self, Change("update"))  # type: ignore[arg-type]
        table.compacts = self._spec.compacts
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        """The rows of a first fit come back from Spark's workers as their history."""
        table = self.as_table()
        table.compact_if_due()
        return table.__reduce__()

    @property
    def settings(self) -> dict[str, Any]:
        return self._spec.schema.settings

    @property
    def n_rows(self) -> float:
        return sum(rows.events.size for rows in self.parts)

    def sections(self) -> None:
        return None

    def digest(self) -> str:
        """A hash of the rows that does not depend on their order."""
        total = 0
        for events, keys, _, classes, ids, *_ in self.parts:
            labels = events.labels.view(np.int64)
            if classes:
                of_class = hashes_of(Spans.from_bytes(list(map(key_of, classes))), 0)
                labels = of_class[np.nan_to_num(events.labels).astype(np.intp)]
            columns = [events.times, events.label_times, labels * events.is_labelled]
            columns += [
                *np.nan_to_num(events.values, nan=np.inf).T,
                *([] if ids is None else ids.T),
            ]
            hashes = [np.append(hashes_of(some, 0), [0, 0]) for some in keys]
            columns += [of_key[codes] for of_key, codes in zip(hashes, events.codes.T, strict=True)]
            words = np.zeros(events.size, np.int64)
            for column in columns:
                words = mixed(words, column.view(np.int64))
            total += int(words.sum())
        return f"{total % 2**64:016x}"

    def _stage_counts(self, other: Any, change: Change, keeper: Any) -> list[Step]:
        return [assign(self, parts=self.parts + other.parts)]


class HistoryTable(Table):
    def __init__(self, history: History, recipe: Recipe, compacts: bool = True) -> None:
        super().__init__()
        self.history, self.recipe = history, recipe  # the recipe says what compaction must keep
        self.compacts = compacts  # whether updates compact it by themselves
        self.compact_at = 0  # the number of events at which that is worth another try
        self.gave_features_without_labels = False
        self._one_event: OneEvent | None = None

    def copy(self, recipe: Recipe) -> "HistoryTable":
        """A table that compacts by itself. It takes over the history; this one is only to read."""
        table = object.__new__(HistoryTable)
        vars(table).update(vars(self), lock=ReadWriteLock())
        table.recipe, table.compacts, table.compact_at = recipe, True, 0
        return table

    @property
    def schema(self) -> Schema:
        return self.history.schema

    @property
    def merges_by_union(self) -> bool:  # type: ignore[override]
        return self.history.ids is not None

    @property
    def settings(self) -> dict[str, Any]:
        return self.history.schema.settings

    @property
    def n_rows(self) -> float:
        return self.history.n_events

    @property
    def classes(self) -> Classes:
        return self.history.classes

    @property
    def values(self) -> Any:
        return self.history.values

    @property
    def key_columns(self) -> list[str]:
        return list(self.history.values)

    def one_event(self) -> OneEvent:
        """It is kept through updates, for as long as the history and the recipe are the same."""
        made = self._one_event
        if made is None or made.history is not self.history or made.recipe is not self.recipe:
            made = self._one_event = OneEvent(self.history, self.recipe)
        return made

    def transformer(self) -> HistoryTransformer:
        return self.one_event().transformer

    def sections(self) -> None:
        return None

    def compact(self) -> None:
        """Compact what `keep` makes old. It takes a copy, so the next try waits until that pays."""
        history, until = self.history, compaction_point(self.history.events.times, self.schema)
        history = history if until is None else compacted_until(history, self.recipe, until)
        compact_at = history.size + max(history.n_held // 4, _FEWEST_WORTH_COMPACTING)
        vars(self).update(history=history, compact_at=compact_at, _one_event=None)

    def take_over(self, history: History) -> None:
        """Go on with another history of the same events."""
        vars(self).update(history=history, _one_event=None)

    def compact_if_due(self) -> None:
        if self.history.size >= self.compact_at and self.compacts and self.history.schema.keep:
            self.compact()

    def _stage_counts(self, other: Any, change: Change, keeper: Any) -> list[Step]:
        if change.action == "forget":
            return self._stage_forgetting(other)
        if change.decay != 1 or change.weight != 1:
            raise ValueError(
                Message(
                    "A history counts each event once, so it takes no decay or weight. For counts "
                    "that decay, fit with ",
                    Setting("half_lives"),
                    ".",
                )
            )
        if isinstance(other, HistoryTable):
            steps = self._stage_merge(other, keeper, change.is_disjoint)
        elif other.parts:
            rows = Rows.joined(other.parts, other.labelling)
            history = self._conformed(rows, other.labelling, keeper)
            update = update_of(history, rows.with_classes(history.classes))
            steps = [partial(history.apply, update), assign(self, history=history)]
        else:
            steps = []
        return [_Once(steps), self.compact_if_due] if change.action == "update" else steps

    def _stage_merge(self, other: "HistoryTable", keeper: Any, is_disjoint: bool) -> list[Step]:
        ours = self._conformed(other.history, Labelling("classes"), keeper)
        theirs, schema = other.history.conformed(ours.clock, ours.classes), ours.schema
        require_kept(theirs, self.recipe)
        if not theirs.is_empty or self.history.is_empty:
            schema = schema._replace(
                strip=merged_strip(schema.strip, theirs.schema.strip),
                missing_is_key=schema.missing_is_key or theirs.schema.missing_is_key,
            )
        ours, theirs = merged_archives(
            replace(ours, schema=schema), theirs, self.recipe, is_disjoint
        )
        update = update_of(ours, theirs.as_rows(), is_merge=True)
        has_given = (
            any(t.gave_features_without_labels for t in (self, other)) and keeper is not None
        )
        return [
            partial(ours.apply, update),
            assign(self, history=ours, gave_features_without_labels=has_given),
        ]

    def _conformed(self, other: Rows | History, labelling: Labelling, keeper: Any) -> History:
        """The history, on the clock and with the classes of both."""
        history, frozen = self.history, keeper and keeper.classes
        classes = joined_classes(history.classes, other.classes, labelling, frozen)
        if frozen == [] != classes and keeper.gave_features_without_labels:
            raise _first_labels()
        if classes and not self.is_frozen:
            classes = labelling.with_types(classes)
        return history.conformed(common_clock(history.clock, other.clock), classes)

    def _stage_forgetting(self, batch: RowBatch) -> list[Step]:
        if not batch.parts:
            return []
        history, rows = self.history, Rows.joined(batch.parts, batch.labelling)
        if history.ids is None or rows.ids is None:
            raise cannot_forget()
        events = history.ids.find(rows.ids)
        unknown, last, keep = np.flatnonzero(events < 0), history.compacted.last, self.schema.keep
        if last is not None and len(old := unknown[rows.events.times[unknown] <= last]):
            assert history.clock is not None and keep is not None
            raise ValueError(
                Message(
                    f"Cannot forget the {rows.name_of(old[0])}: the history has no event with that "
                    "id, or ",
                    Setting("keep", keep.name),
                    f" has compacted it with the others up to {history.clock.shown(last)}.",
                )
            )
        if len(unknown):
            message = f"The history has no {rows.name_of(unknown[0])} to forget"
            more = f", nor {len(unknown) - 1:,} more." if len(unknown) > 1 else "."
            warnings.warn(message + more, stacklevel=2)
        rest, hand_over = history.stage_removal(events[events >= 0])
        return [hand_over, assign(self, history=rest, _one_event=None)]

    def stage_erasure(self, column: str, values: Sequence[Any]) -> list[Step]:
        history = self.history
        keys, erased = history.values[column].keys_for(values, history.schema.strip), []
        for key_set, table in zip(history.schema.coded, history.keys, strict=True):
            is_erased = np.zeros(0, bool)
            if column in key_set:
                is_erased = keys.find(members_of(table.keys, key_set.index(column))) != ABSENT
            erased.append(np.flatnonzero(is_erased))
        return [*history.stage_erasure(erased), assign(self, _one_event=None)]

    def __reduce__(self) -> tuple[Any, ...]:
        """For the way to Spark's workers and back."""
        state = encode_history(self.history, canonical=False)
        return _unpickled, (state, self.recipe, self.compacts)


class _Once:
    """Steps that are not run again once they are through, since a later one may undo them."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps

    def __call__(self) -> None:
        for step in self._steps:
            step()
        self._steps = ()


def _unpickled(state: Any, recipe: Recipe, compacts: bool) -> HistoryTable:
    return HistoryTable(decode_history(state), recipe, compacts)


def cannot_forget() -> ValueError:
    return ValueError(
        Message(
            "Without ",
            Setting("id"),
            " a history cannot tell its events apart, and so cannot take single events out. Erase "
            "their keys, or count it anew.",
        )
    )


def _first_labels() -> ValueError:
    return ValueError(
        Message(
            "The history has given out features without labels, and labels would add columns "
            "under whatever was trained on those. Declare them from the start with ",
            Setting("classes"),
            " or ",
            Setting("target_type", "numeric"),
            ", or pass ",
            Setting("refresh", True),
            " and train again.",
        )
    )
