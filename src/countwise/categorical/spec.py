"""What a CountFeaturizer counts, once it has seen its columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from countwise.categorical.folds import hashed_folds
from countwise.categorical.table import CountTable
from countwise.columns.key_sets import Encoder, KeySchema, Rows, as_frame
from countwise.columns.labels import Labelling, Target
from countwise.columns.leaks import refuse_label_as_feature
from countwise.core.messages import Message, Setting
from countwise.protocol import Batch, Change, InputSchema, Spec
from countwise.tables.index import Sketch
from countwise.tables.statistics import Addends


@dataclass(frozen=True)
class CountSpec(Spec):
    key_schema: KeySchema
    labelling: Labelling
    sketch: Sketch
    n_folds: int = 1  # of training rows that come in batches
    seed: int = 0
    in_order: bool = False  # of time, in place of folds
    takes_all_columns: bool = False  # so that one of them may be the label, unnoticed
    counted: CountTable | None = None  # the table that is to be updated
    doubt: str | None = None  # why the rows were too few to choose crosses or bins from

    @property
    def input_schema(self) -> InputSchema:
        known = self.labelling.classes or self.labelling.known
        target: Any = "number" if self.labelling.target_type == "numeric" else "label"
        return InputSchema(
            self.key_schema.roles, target=target, classes=known, at_once=self.in_order
        )

    def for_first_batch(self) -> "CountSpec":
        """This spec, unless a stream would be stuck with what it chose from too few rows."""
        if self.doubt is not None:
            raise ValueError(
                f"The first batch {self.doubt}, and that choice would stay through all updates. "
                "Start with a larger batch, or list the crosses and the edges of the bins "
                "yourself. To choose from these rows all the same, pass them to fit."
            )
        return self

    def empty(self) -> CountTable:
        is_numeric = self.labelling.target_type == "numeric"
        return self.new_table(None if is_numeric else self.labelling.classes or [], self.n_folds)

    def count(self, batch: Batch) -> CountTable:
        rows, target = self.read(batch)
        table = self.new_table(target.classes, self.n_folds)
        table.fill(rows, self._addends(batch, target))
        return table

    def addition(self, batch: Batch) -> Callable[[CountTable], None]:
        target = self._target(batch)
        addends = self._addends(batch, target)

        def add(table: CountTable) -> None:
            is_alike = target.classes and table.classes == self.labelling.with_types(target.classes)
            if is_alike and table.is_plain and not addends.exact:
                table.fill(self._rows(batch, table.encoders(grow=True)), addends)
            else:
                piece = self.new_table(target.classes, self.n_folds)
                piece.fill(self._rows(batch), addends)
                table.add(piece, Change("update"))

        return add

    def read(self, batch: Batch) -> tuple[Rows, Target]:
        target = self._target(batch)
        return self._rows(batch), target

    def new_table(self, classes: list[Any] | None, n_folds: int) -> CountTable:
        classes = classes and self.labelling.with_types(classes)
        table = CountTable(self.key_schema, classes, self.sketch, n_folds)
        table.labelling, table.seed = self.labelling, self.seed
        return table

    def _rows(self, batch: Batch, encoders: Mapping[str, Encoder] = {}) -> Rows:
        read, counted = partial(self.key_schema.rows, batch.X, batch.n_threads), self.counted
        if counted is not None:
            return counted.lock.read(lambda: read(counted.values))
        rows = read(encoders=encoders)
        refuse_label_as_feature(rows, self.key_schema, batch.y, self.takes_all_columns)
        return rows

    def _target(self, batch: Batch) -> Target:
        target = self.labelling.read(batch.y, batch.weights, as_frame(batch.X).n_rows)
        if target.classes is None and self.counted and self.counted.classes is not None:
            raise ValueError(
                Message(
                    "The table counts classes, and this y is numeric. To learn a mean, fit anew "
                    "with ",
                    Setting("target_type", "numeric"),
                    ".",
                )
            )
        return target

    def _addends(self, batch: Batch, target: Target) -> Addends:
        addends = Addends.of(target.outcomes)
        if self.n_folds == 1:
            return addends
        folds = hashed_folds(np.asarray(batch.fold_ids), self.n_folds, self.seed)
        return addends._replace(folds=[folds])
