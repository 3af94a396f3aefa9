"""A Spark frame as a data source: its labels, a sample of it, and the job that counts it."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import ArrayType, BooleanType, FractionalType, NumericType, StringType

from countwise.columns.codes import ids_of
from countwise.columns.sampling import sample_of
from countwise.core.params import integer
from countwise.core.threads import thread_count
from countwise.definitions.classes import MAX_CLASSES
from countwise.model import AnyModel
from countwise.protocol import Batch, InputSchema, Part, Spec, Table
from countwise.spark.columns import (
    by_event,
    column,
    in_utc,
    plainly_named,
    regrouped,
    require_frame,
    text_column,
    with_row_ids,
)
from countwise.spark.session import checkpointed
from countwise.spark.shuffle import merged, summed

_FLUSH_BYTES = 2**27  # a task hands on its table at this size, which bounds its memory


class Roles(NamedTuple):
    """Which columns of the frame go where in a batch."""

    features: list[str]
    text: str | None = None
    label: str | None = None
    weight: str | None = None
    id: str | None = None
    event_id: str | None = None  # one of the features

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.features, *filter(None, self[1:])]))

    def batch(self, table: pa.Table) -> Batch:
        rows = {name: in_utc(table[name]) for name in self.names}
        X = rows[self.text] if self.text else {name: rows[name] for name in self.features}
        y, weights = (name and rows[name] for name in (self.label, self.weight))
        ids = None if self.id is None else ids_of(rows[self.id])
        return Batch(X, y, weights, thread_count(-1), ids, ids)  # the task's share of the cores


class SparkRows:
    labels_are_typed = True

    def __init__(
        self,
        model: AnyModel,
        frame: DataFrame,
        label: str | None = None,
        weight: str | None = None,
        text: str | None = None,
        min_count: int = 0,
        id: str | None = None,
        training: bool = False,
    ) -> None:
        require_frame(frame)
        integer(0).check("min_count", min_count)
        own_label, own_weight = model.outcome_columns
        if model.is_fitted and own_label not in frame.columns:  # new rows need no labels
            own_label = None
        self._label, self._weight = label or own_label, weight or own_weight
        self._text, self._id, self._min_count, self._training = text, id, min_count, training
        self._lacks_labels, self._is_first = False, not model.is_fitted
        if training and self._label is not None:
            column(frame, self._label)  # refuses a wrong name before any work is done
            # If a row changed its fold between the passes, its features would hold its own label.
            frame = checkpointed(frame)
        self.frame, self.users_columns = frame, frame.columns  # the frame may gain an id
        is_listed = id in np.atleast_1d(getattr(model.params, "columns", [])).tolist()
        others = self._label, self._weight, None if is_listed else id
        self.columns = [name for name in frame.columns if name not in others]

    @property
    def has_labels(self) -> bool:
        return self._label is not None

    def in_order(self, time: str) -> bool:
        return True  # by the shuffles of a ShufflePlan

    def labels(self) -> pa.ChunkedArray | None:
        if (label := self._label) is None:
            return None
        counted = self.frame
        if self._weight is not None:
            kind = plainly_named(counted, [self._weight]).schema[0].dataType
            if not isinstance(kind, NumericType | BooleanType | StringType):
                raise ValueError(
                    f"The weight {self._weight!r} must hold numbers; got {kind.simpleString()}."
                )
            weight = column(counted, self._weight).try_cast("double")
            counted = counted.where(~weight.eqNullSafe(0))
        labels, most = plainly_named(counted, [label]), MAX_CLASSES + 1
        distinct = labels.distinct().limit(most).toArrow()["c0"]
        if len(distinct) == most and isinstance(labels.schema[0].dataType, FractionalType):
            fractions = labels.where((functions.col("c0") % 1 != 0) & ~functions.isnan("c0"))
            distinct = pa.chunked_array(distinct.chunks + fractions.limit(1).toArrow()["c0"].chunks)
        is_missing = distinct.is_null(nan_is_null=True).to_numpy()
        self._lacks_labels = bool(is_missing.any())
        return distinct.filter(~is_missing)

    def holds_lists(self, name: str) -> bool:
        return isinstance(plainly_named(self.frame, [name]).schema[0].dataType, ArrayType)

    def sample(self, input_schema: InputSchema, n: int, seed: int) -> Batch | None:
        """Rows are drawn by their content, so that partitioning does not matter."""
        self._require_labels()
        roles = Roles(list(input_schema.columns), None, self._label, self._weight, self._id)
        rows = plainly_named(self.frame, roles.names)
        names, n_rows = rows.columns, rows.count()
        if n_rows > n:
            rows, row_id = with_row_ids(rows, [], names)
            ranks = functions.pmod(
                functions.xxhash64(row_id, functions.lit(seed)), functions.lit(n_rows)
            )
            rows = rows.where(ranks < n).select(names)
        batch = roles.batch(rows.toArrow().rename_columns(roles.names))
        return sample_of([batch], roles.features, 2 * n, seed)

    def roles(self, input_schema: InputSchema) -> Roles:
        """Refuses here, and not in every task, a column that the frame lacks."""
        if input_schema.at_once:
            raise ValueError(
                'cv="ordered" needs all rows in memory. On Spark, cv is a number. Categories '
                "beside a history must be plain there: without bins, lists, parents, "
                "a garbage bin, noise, a sketch or settings that are chosen automatically."
            )
        if self._text is not None and not input_schema.documents:
            raise ValueError("This estimator names its own columns: omit text=.")
        text = text_column(self.frame, self._text, self._label) if input_schema.documents else None
        roles = Roles(
            input_schema.among(input_schema.columns if self._label is not None else ()), text
        )
        roles = roles._replace(event_id=input_schema.id)
        if input_schema.target is not None and self._label in input_schema.columns:
            raise ValueError(f"The label {self._label!r} cannot be a feature too: it would leak.")
        if input_schema.target is not None and not input_schema.needs_labels:
            if self._weight is not None:
                raise ValueError("This estimator counts each row once: omit weight=.")
            roles = roles._replace(label=self._label)
        elif input_schema.target is not None:
            self._require_labels()
            if self._training and self._id is None:
                outcomes = [name for name in (self._label, self._weight) if name is not None]
                self.frame, self._id = with_row_ids(self.frame, outcomes, roles.features)
            roles = roles._replace(label=self._label, weight=self._weight, id=self._id)
        for name in roles.names:
            column(self.frame, name)
        return roles

    def count(self, spec: Spec) -> Table:
        roles, table, n_rows = self.roles(spec.input_schema), spec.empty(), 0
        if (sections := table.sections()) is None:
            return self._count_whole(spec, roles)
        prune = partial(
            _pruned, [*(section.rows_of for section in sections), None], self._min_count
        )
        for number, section in enumerate(sections):  # one that cannot be pruned refuses now
            prune(number, section.get())
        count = partial(_count, spec, roles)
        for number, part in summed(plainly_named(self.frame, roles.names), count, prune):
            if number == len(sections):
                n_rows += part.numbers.item()
            else:
                sections[number].add(part)
        if not n_rows:
            raise ValueError("The frame has no rows, so there is nothing to count.")
        return table

    def _require_labels(self) -> None:
        if self._label is None:
            raise ValueError("Categorical columns need a label: name its column with label=.")
        if self._lacks_labels:
            raise ValueError(
                f"The label {self._label!r} is null or NaN in some rows: filter them out first."
            )

    def _count_whole(self, spec: Spec, roles: Roles) -> Table:
        if self._min_count:
            raise ValueError("min_count cannot drop the keys of a history. Bound it with keep=.")
        plain = by_event(plainly_named(self.frame, roles.names), roles.names, roles.event_id)
        table = merged(plain, partial(_tables, spec, roles))
        if table is None and not self._is_first:
            return spec.empty()
        if table is None:
            raise ValueError("The frame has no rows, so there is nothing to count.")
        return table


def _tables(spec: Spec, roles: Roles, batches: Iterable[pa.RecordBatch]) -> Iterator[Table]:
    tables = regrouped(batches, roles.names, roles.event_id)
    return (spec.count(roles.batch(rows)) for rows in tables)


def _count(spec: Spec, roles: Roles, batches: Iterable[pa.RecordBatch]) -> Iterator[list[Part]]:
    """The parts of one partition's table, followed by the number of its rows."""
    table, n_rows = spec.empty(), 0
    for rows in regrouped(batches, roles.names):
        spec.addition(roles.batch(rows))(table)
        n_rows += len(rows)
        if sum(section.nbytes for section in table.sections() or ()) > _FLUSH_BYTES:
            yield [*(section.get() for section in table.sections() or ()), Part.of_totals(n_rows)]
            table, n_rows = spec.empty(), 0
    if n_rows:
        yield [*(section.get() for section in table.sections() or ()), Part.of_totals(n_rows)]


def _pruned(rows_of: list[Any], min_count: int, number: int, part: Part) -> Part:
    """A summed part without the keys that are in fewer than `min_count` rows."""
    if not min_count or rows_of[number] is None:
        return part
    return part.take(np.flatnonzero(rows_of[number](part.numbers) >= min_count))
