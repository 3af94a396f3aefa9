"""Adding feature columns to a Spark frame."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql.types import DoubleType, StructField, StructType
from sklearn.utils.validation import check_is_fitted

from countwise.categorical import CountFeaturizer
from countwise.categorical.folded import FoldedCounter, ids_of
from countwise.spark.columns import column, plainly_named, regrouped, require_frame, text_column
from countwise.spark.job import require_estimator
from countwise.table import VECTORIZERS, TableFeaturizer, counted_columns, side_by_side

_ROWS_OUT = 2**15  # at a time, which bounds the memory of wide output
_SPARSE, _DENSE = 0, 1  # how Spark ML tags a vector
_INDICES = pa.list_(pa.field("element", pa.int32(), nullable=False))
_VALUES = pa.list_(pa.field("element", pa.float64(), nullable=False))
_VECTOR_FIELDS = [
    pa.field("type", pa.int8(), nullable=False),
    pa.field("size", pa.int32()),
    pa.field("indices", _INDICES),
    pa.field("values", _VALUES),
]


class Featurizing:
    """What a worker needs to describe rows. With `folded`, they are the rows that were counted."""

    def __init__(
        self,
        model: Any,
        text: str | None,
        folded: FoldedCounter | None = None,
        id: str | None = None,
        weight: str | None = None,
    ) -> None:
        if isinstance(model, TableFeaturizer):
            vectorizers, counter = model.vectorizers_, model.counter_
        elif isinstance(model, CountFeaturizer):
            vectorizers, counter = {}, model
        else:
            vectorizers, counter = {str(text): model}, None
        only_counts = isinstance(model, CountFeaturizer)
        self.feature_names = list(model.get_feature_names_out()) if only_counts else []
        self.columns = [*vectorizers, *(counted_columns(counter) if counter else ())]
        self._vectorizers = {name: _for_worker(part) for name, part in vectorizers.items()}
        self._counter = _for_worker(counter) if counter and not folded else None
        self._folded, self._id, self._weight = folded, id, weight

    @classmethod
    def of(cls, model: Any, frame: DataFrame, text: str | None) -> "Featurizing":
        require_frame(frame)
        require_estimator(model, text)
        check_is_fitted(model)
        return cls(model, text_column(frame, text) if isinstance(model, VECTORIZERS) else None)

    def matrix(self, rows: pa.Table) -> Any:
        blocks = [part.transform(rows[name]) for name, part in self._vectorizers.items()]
        if self._folded is not None:
            ids = ids_of(rows[self._id])
            weights = None if self._weight is None else rows[self._weight]
            blocks.append(self._folded.describe(rows, weights, ids, ids))
        elif self._counter is not None:
            categories = {name: rows[name] for name in counted_columns(self._counter)}
            blocks.append(np.asarray(self._counter.transform(categories)))
        return side_by_side(blocks) if self._vectorizers else blocks[0]


def _for_worker(estimator: Any) -> Any:
    """A copy that keeps to the task's share of the cores, and carries no pruned terms."""
    small = estimator.compact() if hasattr(estimator, "compact") else copy.copy(estimator)
    if isinstance(small, CountFeaturizer):
        small._describer()  # refuses here what every task would refuse
        small._adopt(small._inputs._replace(named=True), small._table, small._stripped)
    return small.set_params(n_jobs=-1)


def with_features(
    frame: DataFrame, kept: list[str], featurizing: Featurizing, output: str | None
) -> DataFrame:
    """The first columns of the frame, which are those in `kept`, and then the features."""
    names = frame.columns
    for name in featurizing.columns:
        column(frame, name)  # refuses a missing one here, not in every task
    as_vector = output is not None or not featurizing.feature_names
    added = [output or "features"] if as_vector else featurizing.feature_names
    if taken := sorted(set(added) & set(kept)):
        raise ValueError(f"The frame already has a column {taken[0]!r}. Drop it, or pass output=.")
    shared = frame.sparkSession.sparkContext.broadcast(featurizing)  # unpacked once in each worker

    def describe(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in regrouped(batches, names):
            for start in range(0, len(table), _ROWS_OUT):
                rows = table.slice(start, _ROWS_OUT)
                matrix = shared.value.matrix(rows)
                features = [_vectors(matrix)] if as_vector else list(matrix.T)
                columns = [*rows.columns[: len(kept)], *features]
                yield from pa.table({f"c{i}": c for i, c in enumerate(columns)}).to_batches()

    plain = plainly_named(frame, names)
    kind = VectorUDT() if as_vector else DoubleType()
    fields = [StructField(f"c{len(kept) + i}", kind) for i in range(len(added))]
    schema = StructType([*plain.schema.fields[: len(kept)], *fields])
    return plain.mapInArrow(describe, schema).toDF(*kept, *added)


def _vectors(matrix: Any) -> pa.StructArray:
    """The rows of a matrix as Spark ML stores vectors."""
    n_rows, width = matrix.shape
    if sp.issparse(matrix):
        offsets, values = matrix.indptr.astype(np.int32), matrix.data.astype(np.float64)
        indices = pa.ListArray.from_arrays(offsets, matrix.indices.astype(np.int32), _INDICES)
        kind, size = _SPARSE, pa.array(np.full(n_rows, width, np.int32))
    else:
        offsets, values = np.arange(n_rows + 1, dtype=np.int32) * width, matrix.ravel()
        kind, size, indices = _DENSE, pa.nulls(n_rows, pa.int32()), pa.nulls(n_rows, _INDICES)
    kinds = pa.array(np.full(n_rows, kind, np.int8))
    lists = pa.ListArray.from_arrays(offsets, values, _VALUES)
    return pa.StructArray.from_arrays([kinds, size, indices, lists], fields=_VECTOR_FIELDS)
