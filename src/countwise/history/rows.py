"""A batch of events and labels that has been read, and is not yet part of a history."""

from collections.abc import Callable, Collection, Sequence
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from countwise.columns.codes import Encoded
from countwise.columns.labels import Labelling
from countwise.columns.times import Clock
from countwise.core.arrays import Array, offsets_of
from countwise.definitions.classes import positions
from countwise.history.events import Corrections, Events
from countwise.history.labels import (
    Classes,
    joined_classes,
)
from countwise.kernels.key_table import KeyTable
from countwise.kernels.strings import Spans

NO_KEYS = Spans.from_bytes([])


class Rows(NamedTuple):
    """Events and labels on their way into a history, in the order in which they came.

    Codes are positions in `keys`, and labels in `classes`. A label that has no time of its own has
    `no_time` as its time, as have rows whose time was not read.
    """

    events: Events
    keys: Sequence[Spans]
    clock: Clock | None
    classes: Classes
    ids: Array | None
    name_of: Callable[[int], str]  # a row, for a message
    numbers: Collection[str] = ()  # the key columns that came as numbers
    corrections: Corrections = MappingProxyType({})  # only the events of another history have them
    # If they were encoded for one history, its number of keys in each column. The codes below that
    # are its own, and `keys` has the others.
    n_known: Sequence[int] = ()

    @classmethod
    def joined(cls, parts: Sequence["Rows"], labelling: Labelling) -> "Rows":
        parts = [part for part in parts if part.events.size] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        clock, classes = parts[0].clock, parts[0].classes
        for part in parts:
            clock = common_clock(clock, part.clock)
            classes = joined_classes(classes, part.classes, labelling)
        classes = classes and labelling.with_types(classes)
        tables = [KeyTable() for _ in parts[0].keys]
        events = [
            p.with_classes(classes).events.recoded([*map(KeyTable.add, tables, p.keys)])
            for p in parts
        ]
        starts = offsets_of(np.array([part.events.size for part in parts]))

        def name_of(row: int) -> str:
            part = int(starts.searchsorted(row, "right")) - 1
            return parts[part].name_of(row - starts[part])

        ids = None if parts[0].ids is None else np.concatenate([part.ids for part in parts])
        numbers = {name for part in parts for name in part.numbers}
        keys = [table.keys for table in tables]
        return cls(Events.joined(events), keys, clock, classes, ids, name_of, numbers)

    @property
    def encoded(self) -> list[Encoded]:
        return list(map(Encoded, self.events.codes.T, self.keys))

    @property
    def unseen(self) -> list[int]:
        """For each coded column, the code after those of all keys."""
        return [
            n + keys.size for n, keys in zip(self.n_known or repeat(0), self.keys, strict=False)
        ]

    def with_classes(self, classes: Classes) -> "Rows":
        if not self.classes or not classes:
            return self._replace(classes=classes)
        slots = positions(self.classes, classes).astype(np.float64)
        corrections = {
            row: held.renumbered(slots.tolist()) for row, held in self.corrections.items()
        }
        return self._replace(
            events=self.events.relabelled(slots), classes=classes, corrections=corrections
        )

    def take(self, rows: Array) -> "Rows":
        """`rows` are in ascending order."""
        return self._replace(
            events=self.events.take(rows),
            ids=None if self.ids is None else self.ids[rows],
            name_of=lambda row: self.name_of(rows[row]),
            corrections=taken(self.corrections, rows),
        )


def taken(corrections: Corrections, rows: Array) -> dict[int, Any]:
    """The corrections of some rows, given in ascending order, by their positions among those."""
    if len(rows) < len(corrections):
        return {i: corrections[row] for i, row in enumerate(rows.tolist()) if row in corrections}
    held = np.fromiter(corrections, np.int64, len(corrections))
    held = held[np.isin(held, rows)]
    return dict(
        zip(rows.searchsorted(held).tolist(), map(corrections.get, held.tolist()), strict=True)
    )


def common_clock(ours: Clock | None, theirs: Clock | None) -> Clock | None:
    if ours is not None and theirs is not None and ours is not theirs:
        raise ValueError(
            f"Each time is {ours.value} in one history and {theirs.value} in the other, so they "
            "cannot be put in order. Give all times the same way."
        )
    return ours or theirs
