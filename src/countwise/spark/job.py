"""A counting job: what to count, settled on the driver, and the run over the partitions."""

import copy
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import FractionalType
from sklearn.base import clone

from countwise.categorical import CountFeaturizer
from countwise.categorical.folded import FoldedCounter
from countwise.columns.labels import MAX_CLASSES
from countwise.columns.sources import Inputs, columns_of
from countwise.core.rules import integer
from countwise.spark.columns import column, plainly_named, regrouped, require_frame, text_column
from countwise.spark.shuffle import Part, summed
from countwise.spark.tables import Tables
from countwise.table import VECTORIZERS, TableFeaturizer, counted_columns

_FLUSH_BYTES = 2**27  # a task hands on its tables at this size, which bounds its memory


class Job:
    def __init__(
        self,
        estimator: Any,
        frame: DataFrame,
        label: str | None,
        weight: str | None,
        text: str | None,
        id: str | None = None,
        in_folds: bool = False,
    ) -> None:
        require_frame(frame)
        require_estimator(estimator, text)
        self._estimator, self._counter, self._vectorizers = clone(estimator), None, {}
        self.label, self.weight, self.text, self.id = label, weight, text, id
        if isinstance(estimator, TableFeaturizer):
            self.label, self.weight = label or estimator.label, weight or estimator.weight
            named = clone(estimator).set_params(label=self.label, weight=self.weight)
            self._vectorizers, self._counter = named._new_parts()
            inputs = counted_columns(self._counter) if self._counter else []
        elif isinstance(estimator, CountFeaturizer):
            self._counter = self._estimator
            inputs = [name for name in frame.columns if name not in (label, weight)]
            if estimator.columns is None or id not in np.atleast_1d(estimator.columns).tolist():
                inputs = [name for name in inputs if name != id]
        else:
            self.text = text_column(frame, text, label)
            self._vectorizers = {self.text: self._estimator}
        self.folded, self.categorical = None, list[str]()
        if self._counter is not None:
            self._inputs = Inputs(tuple(inputs), named=True)
            self.folded = self._empty_counter(self._counter, frame, in_folds)

    def _empty_counter(
        self, counter: CountFeaturizer, frame: DataFrame, in_folds: bool
    ) -> FoldedCounter:
        """A counter that knows its columns and classes, though it has counted no row."""
        if self.label is None:
            raise ValueError("Categorical columns need a label: name its column with label=.")
        counter._check_params()
        sources = self._inputs.sources(counter.columns, counter.crosses)
        self.categorical = columns_of(sources)
        classes = _classes(counter, frame, self.label, self.weight)
        folded = FoldedCounter(
            clone(counter).set_params(
                columns=[source[0] for source in sources if len(source) == 1],
                crosses=[source for source in sources if len(source) > 1],
                classes=classes,
                target_type="numeric" if classes is None else "classes",
                cv=counter.cv if in_folds else None,
                n_jobs=-1,  # in a worker that is the task's share of the cores
            )
        )
        folded.count({name: [] for name in self.categorical}, [], None, np.empty(0, np.int64))
        return folded

    def count(self, frame: DataFrame, min_count: int) -> Tables:
        integer(0).check("min_count", min_count)
        if min_count and self._counter is not None and self._counter.table == "sketch":
            raise ValueError(
                "A sketch cannot list its values, so it cannot drop any: omit min_count."
            )
        vectorizers = {n: clone(v).set_params(n_jobs=-1) for n, v in self._vectorizers.items()}
        empty = Tables(vectorizers, self.folded)
        roles = (self.label, self.weight, self.id) if self.folded else (None, None, None)
        names = list(dict.fromkeys([*vectorizers, *self.categorical, *filter(None, roles)]))
        count = partial(_count_partition, empty, names, roles)
        tables = copy.deepcopy(empty)
        prune = partial(empty.pruned, min_count=min_count)
        for number, part in summed(plainly_named(frame, names), count, prune):
            tables.add(number, part)
        if not tables.n_rows:
            raise ValueError("The frame has no rows, so there is nothing to count.")
        return tables

    def fitted(self, tables: Tables) -> Any:
        """The estimator with its own parameters, and these tables."""
        for name, vectorizer in self._vectorizers.items():
            vectorizer.partial_fit([])
            if hasattr(vectorizer, "_table"):
                vectorizer._start(tables.vectorizers[name]._table)
                vectorizer._columns()  # refuses an empty vocabulary, as fit does
        if self._counter is not None and tables.folded is not None:
            self._counter._adopt(self._inputs, tables.folded.whole()._table, self._counter.strip)
        if isinstance(self._estimator, TableFeaturizer):
            self._estimator.vectorizers_, self._estimator.counter_ = (
                self._vectorizers,
                self._counter,
            )
        return self._estimator


def require_estimator(estimator: Any, text: str | None) -> None:
    if not isinstance(estimator, (*VECTORIZERS, CountFeaturizer, TableFeaturizer)):
        raise TypeError(
            "countwise.spark takes a countwise vectorizer, CountFeaturizer or TableFeaturizer; got "
            f"a {type(estimator).__module__}.{type(estimator).__name__}."
        )
    if text is not None and not isinstance(estimator, VECTORIZERS):
        raise ValueError(f"A {type(estimator).__name__} names its own columns: omit text=.")


def _classes(counter: CountFeaturizer, frame: DataFrame, label: str, weight: str | None) -> Any:
    """The classes as one machine would find them, or None for a numeric target."""
    if counter.classes is not None or counter.target_type == "numeric":
        return counter._read_target([], None, 0, counter.target_type).classes
    counted = frame if weight is None else frame.where(column(frame, weight) != 0)
    labels = plainly_named(counted, [label])
    if counter.target_type == "auto" and isinstance(labels.schema[0].dataType, FractionalType):
        fractions = labels.where((functions.col("c0") % 1 != 0) & ~functions.isnan("c0"))
        if not fractions.isEmpty():
            return None
    distinct = labels.distinct().limit(MAX_CLASSES + 1).toArrow()["c0"]
    if distinct.is_null(nan_is_null=True).to_numpy().any():
        raise ValueError(f"The label {label!r} is null or NaN in some rows: filter them out first.")
    return counter._read_target(distinct, None, len(distinct), counter.target_type).classes


def _count_partition(
    empty: Tables, names: list[str], roles: tuple[Any, ...], batches: Iterable[pa.RecordBatch]
) -> Iterator[list[Part]]:
    tables = copy.deepcopy(empty)
    for rows in regrouped(batches, names):
        tables.count(rows, *roles)
        if tables.nbytes > _FLUSH_BYTES:
            yield tables.parts()
            tables = copy.deepcopy(empty)
    if tables.n_rows:
        yield tables.parts()
