"""The models that weigh a CSR matrix of counts that was made elsewhere: TF-IDF and BM25."""

from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import scipy

from countwise.columns.frames import Frame
from countwise.core.arrays import Array
from countwise.core.modelfile import State
from countwise.core.params import Params, number, parameter
from countwise.core.threads import map_threads
from countwise.definitions.idf import bm25_idf
from countwise.model import Model
from countwise.protocol import Batch, DataSource
from countwise.text.column_table import ColumnSpec, ColumnTable
from countwise.text.idf import Idf, Tfidf
from countwise.text.parameters import WeightingParams

_Params = TypeVar("_Params", bound=Params)
_IdfFormula = Callable[[Array, float], Array]  # from df and the number of documents
_ENTRIES_PER_TASK = 2**19


@dataclass(frozen=True, eq=False, kw_only=True)
class BM25Params(Params):
    k1: float = parameter(1.2, number(0))
    b: float = parameter(0.75, number(0, 1))


def refuse_texts(X: Any, reader: str) -> None:
    """Say what to do if documents were passed in the place of their counts."""
    if scipy.sparse.issparse(X):
        return
    if (frame := Frame.of(X)) is not None and frame.names:
        X = frame.column_at(0)
    if isinstance(X, np.ndarray):
        X = X.ravel()
    first: Any = next(iter(X), None) if isinstance(X, Sized) and isinstance(X, Iterable) else None
    first = first.as_py() if hasattr(first, "as_py") else first
    if isinstance(first, str | bytes):
        try:
            float(first)  # scikit-learn converts such text
        except ValueError:
            raise ValueError(
                f"{reader} weighs a matrix of counts, and got text. So count first, as in "
                f"make_pipeline(CountVectorizer(), {reader}())."
            ) from None


class WeightsModel(Model[_Params, ColumnTable]):
    """It counts the documents that hold each column's term. `transform` works in place."""

    takes_rows = False
    column_names: Any = None  # of the matrix of the first fit, if it had any

    def spec_for(self, width: int, names: Any, dtype: Any) -> ColumnSpec:
        names = None if names is None else tuple(map(str, names))
        return ColumnSpec(width, names, dtype, self._idf_formula(dtype))

    def first_spec(self, batch: Batch) -> ColumnSpec:
        self.params.validate()
        return self.spec_for(batch.X.shape[1], self.column_names, batch.X.dtype)

    def update_spec(self, data: DataSource | None = None) -> ColumnSpec:
        self.params.validate()
        spec, idf = self.table.spec, self.table.derived.get("idf")
        if idf is not None and idf.is_given and not self.table.n_documents:
            raise ValueError(
                "Cannot update or merge a transformer whose idf_ was assigned or converted: there "
                "are no counts behind it. Fit it anew."
            )
        return self.spec_for(spec.width, spec.names, spec.dtype)

    def idf(self) -> Array | None:
        return self.table.lock.read(
            lambda: None if (idf := self.table.idf()) is None else idf.all()
        )

    def transform(self, batch: Batch) -> Any:
        self.table.lock.read(self._weigh, batch.X)
        return batch.X

    def encode_table(self, canonical: bool) -> State:
        table = self.table
        if (idf := table.derived.get("idf")) is None:
            return table.encode()
        idf.require_length(table.spec.width)
        return table.encode() | idf.encode(table.idf_from_counts())

    def decode_table(self, state: State) -> ColumnTable:
        table = ColumnTable.decode(state, self.spec_for)
        if "idf" in state:
            table.derived["idf"] = Idf.decode(state, table.spec.width)
        return table

    def _idf_of_entries(self, X: Any) -> Array | None:
        """An IDF for each column, which is right at least where X has entries."""
        idf = self.table.idf()
        return None if idf is None else idf.covering([X.indices], X.shape[1])

    def _idf_formula(self, dtype: Any) -> _IdfFormula | None:
        raise NotImplementedError

    def _weigh(self, X: Any) -> None:
        raise NotImplementedError


class TfidfWeightsModel(WeightsModel[WeightingParams]):
    name, params_class = "TfidfTransformer", WeightingParams

    def _idf_formula(self, dtype: Any) -> _IdfFormula | None:
        return partial(Tfidf.of(self.params).idf, dtype=dtype) if self.params.use_idf else None

    def _weigh(self, X: Any) -> None:
        X.sum_duplicates()
        weighting = Tfidf.of(self.params).weighting(self._idf_of_entries(X))
        bounds = X.indptr.astype(np.int64)
        marks = np.searchsorted(bounds, np.arange(0, bounds[-1], _ENTRIES_PER_TASK))
        tasks = (bounds[start : end + 1] for start, end in pairwise([*marks, X.shape[0]]))
        map_threads(lambda rows: weighting.apply(rows, X.indices, X.data), tasks, self.n_threads)


class BM25Model(WeightsModel[BM25Params]):
    name, params_class = "BM25Transformer", BM25Params

    @property
    def average_length(self) -> float:
        table = self.table
        return table.lock.read(lambda: table.length / (table.n_documents or 1))

    def _idf_formula(self, dtype: Any) -> _IdfFormula:
        return bm25_idf

    def _weigh(self, X: Any) -> None:
        k1, b = self.params.k1, self.params.b
        lengths = np.asarray(X.sum(axis=1, dtype=np.float64)).ravel()
        damping = k1 * (1 - b + b * lengths / (self.average_length or 1))
        X.data /= X.data + np.repeat(damping, np.diff(X.indptr))
        X.data *= np.asarray(self._idf_of_entries(X))[X.indices]
