"""Weighting a matrix of counts that was made elsewhere: TF-IDF and BM25."""

from copy import copy
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data
from typing_extensions import Self

from countwise.core.arrays import Array
from countwise.core.modelfile import MAX_COUNT, State, require, stored_counts
from countwise.core.rules import N_JOBS, Rule, number
from countwise.estimator import Estimator, check_factors, require_same
from countwise.kernels.threads import map_threads, thread_count
from countwise.text.derive.idf import TFIDF_RULES, Tfidf, checked_idf, decode_idf
from countwise.text.derive.matrix import Weighting, csr_class

_ENTRIES_PER_TASK = 2**19


class _Reweighting(OneToOneFeatureMixin, TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Keeps how many documents hold each column's term, and the documents' number and length."""

    _df: Array
    _n_documents: float
    _total_length: float

    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the documents that hold each term, forgetting any earlier ones."""
        self._check_params()
        self._take(*self._count(X, reset=True))
        return self

    def partial_fit(self, X: Any, y: Any = None, *, decay: float = 1.0) -> Self:
        """Add documents with the same columns, after multiplying the old counts by `decay`."""
        check_factors(decay=decay)
        if not hasattr(self, "_df"):
            return self.fit(X)
        self._check_params()
        pairs = zip(self._counts(), self._count(X, reset=False), strict=True)
        self._take(*(decay * old + new for old, new in pairs))
        return self

    def merge(self, other: Self, decay: float = 1.0, weight: float = 1.0) -> Self:
        """A new transformer that holds `decay * self + weight * other`, set up as this one."""
        self._check_merge(other, decay, weight)
        require_same("merge", *({"the number of columns": len(t._df)} for t in (self, other)))
        merged, pairs = copy(self), zip(self._counts(), other._counts(), strict=True)
        merged._take(*(decay * ours + weight * theirs for ours, theirs in pairs))
        return merged

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_df")

    def _read(self, X: Any, reset: bool, copy: bool) -> Any:
        """X as CSR with floats. Without `copy` that may be X itself."""
        floats = [np.float64, np.float32]
        X = validate_data(self, X, accept_sparse="csr", dtype=floats, copy=copy, reset=reset)
        return X if sp.issparse(X) else csr_class()(X)

    def _count(self, X: Any, reset: bool) -> tuple[Any, ...]:
        X = self._read(X, reset, copy=False)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        self._dtype = X.dtype
        df = np.bincount(X.indices, minlength=X.shape[1]).astype(np.float64)
        return df, X.shape[0], np.abs(X.data).sum(dtype=np.float64)

    def _counts(self) -> tuple[Any, ...]:
        return self._df, self._n_documents, self._total_length

    def _take(self, df: Array, n_documents: float, total_length: float) -> None:
        self._df, self._n_documents, self._total_length = df, float(n_documents), total_length

    def _weigh(self, X: Any, weighting: Weighting) -> None:
        bounds = X.indptr.astype(np.int64)
        marks = np.searchsorted(bounds, np.arange(0, bounds[-1], _ENTRIES_PER_TASK))
        tasks = (bounds[start : end + 1] for start, end in pairwise([*marks, X.shape[0]]))
        n_threads = thread_count(self.n_jobs)
        map_threads(lambda rows: weighting.apply(rows, X.indices, X.data), tasks, n_threads)

    def _get_state(self) -> State:
        names = getattr(self, "feature_names_in_", None)
        return {
            "df": self._df,
            "documents": self._n_documents,
            "length": float(self._total_length),
            "float32": bool(self._dtype == np.float32),
            "names": None if names is None else list(names),
        }

    def _set_state(self, state: State) -> None:
        df, n_documents = stored_counts(state, "df", None), float(state["documents"])
        require(df.max(initial=0) <= n_documents <= MAX_COUNT, "df exceeds the documents")
        require(0 <= state["length"] <= MAX_COUNT, "the total length is impossible")
        self._dtype, self.n_features_in_ = np.float32 if state["float32"] else np.float64, len(df)
        if state["names"] is not None:
            require(len(state["names"]) == len(df), "the names do not match the columns")
            self.feature_names_in_ = np.array(list(map(str, state["names"])), object)
        self._take(df, n_documents, float(state["length"]))


class TfidfTransformer(_Reweighting, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn a matrix of counts into TF-IDF weights: count x idf, each row scaled to length 1.

    norm
        "l2" or "l1" says how a row's length is measured. None leaves rows unscaled.
    use_idf, smooth_idf
        idf is `ln((1 + n) / (1 + df)) + 1`. Without smoothing, both `1 +` go.
    sublinear_tf
        Use `1 + ln(count)` in the place of the count.

    >>> TfidfTransformer(norm=None).fit_transform([[2, 1], [0, 1]]).toarray().round(2)
    array([[2.81, 1.  ],
           [0.  , 1.  ]])
    """

    _rules: ClassVar[dict[str, Rule]] = TFIDF_RULES | {"n_jobs": N_JOBS}

    def __init__(
        self,
        *,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
        n_jobs: int | None = -1,
    ) -> None:
        self._store(locals())

    def transform(self, X: Any, copy: bool = True) -> Any:
        """The weights as CSR. With `copy=False`, a CSR matrix of floats is changed in place."""
        if not hasattr(self, "idf_"):
            check_is_fitted(self)
        X = self._read(X, reset=False, copy=copy)
        X.sum_duplicates()
        idf = checked_idf(self.idf_, X.shape[1]) if hasattr(self, "idf_") else None
        self._weigh(X, Tfidf.of(self).weighting(idf))
        if "sparse_interface" not in get_config():  # an older scikit-learn keeps the input's class
            return X
        return X if isinstance(X, csr_class()) else csr_class()(X)

    def _take(self, df: Array, n_documents: float, total_length: float) -> None:
        super()._take(df, n_documents, total_length)
        self.__dict__.pop("idf_", None)
        if self.use_idf:
            self.idf_ = Tfidf.of(self).idf(df, n_documents, self._dtype)

    def _get_state(self) -> State:
        state = super()._get_state()
        if hasattr(self, "idf_"):
            idf = checked_idf(self.idf_, len(self._df))
            state |= Tfidf.of(self).encode_idf(idf, self._df, self._n_documents)
        return state

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        if "idf" in state:
            self.idf_ = decode_idf(state, len(self._df))


class BM25Transformer(_Reweighting, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn a matrix of counts into BM25 weights, in Lucene's variant.

        idf    = ln(1 + (n - df + 0.5) / (df + 0.5))
        weight = idf * count / (count + k1 * (1 - b + b * length / average length))

    A document's length is the sum of its row, and its score for a query is the sum of its weights
    for the query's terms. `k1` sets how soon repeats stop adding weight, and `b` how much a long
    document is marked down.

    >>> BM25Transformer().fit_transform([[2, 1], [0, 1]]).toarray().round(2)
    array([[0.38, 0.07],
           [0.  , 0.1 ]])
    """

    _rules: ClassVar[dict[str, Rule]] = {"k1": number(0), "b": number(0, 1)}

    def __init__(self, *, k1: float = 1.2, b: float = 0.75) -> None:
        self._store(locals())

    def transform(self, X: Any) -> Any:
        """The weights as CSR."""
        check_is_fitted(self)
        X = self._read(X, reset=False, copy=True)
        lengths = np.asarray(X.sum(axis=1, dtype=np.float64)).ravel()
        damping = self.k1 * (1 - self.b + self.b * lengths / (self.average_length_ or 1))
        X.data /= X.data + np.repeat(damping, np.diff(X.indptr))
        X.data *= self.idf_[X.indices]
        return csr_class()(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _read(self, X: Any, reset: bool, copy: bool) -> Any:
        X = super()._read(X, reset, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
        check_non_negative(X, "BM25Transformer")
        return X

    def _take(self, df: Array, n_documents: float, total_length: float) -> None:
        super()._take(df, n_documents, total_length)
        self.idf_ = np.log1p((n_documents - df + 0.5) / (df + 0.5))
        self.average_length_ = total_length / n_documents if n_documents else 0.0
