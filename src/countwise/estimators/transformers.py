"""Weighting a matrix of counts that was made elsewhere: TF-IDF and BM25."""

from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.feature_extraction import text as sklearn_text
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data
from typing_extensions import Self

from countwise.core.arrays import Array
from countwise.estimators.base import Estimator
from countwise.estimators.conversion import Convertible
from countwise.estimators.text_base import as_configured
from countwise.protocol import Batch
from countwise.text.idf import Idf
from countwise.text.weighting import BM25Model, TfidfWeightsModel, WeightsModel, refuse_texts

_Model = TypeVar("_Model", bound=WeightsModel[Any])


class _Reweighting(Estimator[_Model]):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the documents that hold each term, in place of any earlier counts.

        Parameters
        ----------
        X : sparse matrix or 2-D array of shape (n_documents, n_terms)
            The count of each term in each document.
        y : None, default=None
            Ignored.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> from countwise import TfidfTransformer
        >>> TfidfTransformer().fit([[2, 1], [0, 1]]).idf_.round(2).tolist()
        [1.41, 1.0]
        """
        batch = Batch(self._read(X, reset=True, copy=False))
        return self._refit(self._unfitted().fit(batch))

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        decay: float = 1.0,
        batch_id: Any = None,
        refresh: bool = False,
    ) -> Self:
        """Add documents with the same columns, whole or not at all.

        Parameters
        ----------
        X : sparse matrix or 2-D array of shape (n_documents, n_terms)
            The count of each term in each document.
        y : None, default=None
            Ignored.
        decay : float, default=1.0
            The factor by which the counts so far are multiplied first.
        batch_id : str or int, default=None
            A name for these documents. A retry under the same name is skipped.
        refresh : bool, default=False
            Ignored, since the columns are those of the matrix.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> from countwise import TfidfTransformer
        >>> TfidfTransformer().partial_fit([[2, 1]]).partial_fit([[0, 1]]).idf_.round(2).tolist()
        [1.41, 1.0]
        """
        batch = Batch(self._read(X, reset=not self._has_model(), copy=False))
        return self._update(batch, decay, batch_id, refresh)

    def forget(self, X: Any, y: Any = None, *, batch_id: Any = None) -> Self:
        """Take out documents that were counted, as if they had never been.

        Parameters
        ----------
        X : sparse matrix or 2-D array of shape (n_documents, n_terms)
            The count of each term in each document.
        y : None, default=None
            Ignored.
        batch_id : str or int, default=None
            A name for these documents, so that a retry takes out no more.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> from countwise import TfidfTransformer
        >>> TfidfTransformer().fit([[2, 1], [0, 1]]).forget([[0, 1]]).idf_.tolist()
        [1.0, 1.0]
        """
        self._model.forget(Batch(self._read(X, reset=False, copy=False)), batch_id)
        return self

    @property
    def idf_(self) -> Array:
        """The inverse document frequency of each column's term."""
        if (idf := self._model.idf()) is None:
            raise AttributeError("There is no idf_ with use_idf=False.")
        return idf

    @idf_.setter
    def idf_(self, values: Any) -> None:
        if not self._has_model():
            self._start_without_counts(np.size(values), None, np.float64)
        self._model.table.derived["idf"] = Idf.given(values)

    def _start_without_counts(self, width: int, names: Any, dtype: Any) -> None:
        model = self._unfitted()
        self._adopt(model.with_table(model.spec_for(width, names, dtype).empty()))

    def _unfitted(self) -> _Model:
        return super()._unfitted().replaced(column_names=vars(self).get("feature_names_in_"))

    def _adopt(self, model: _Model) -> None:
        super()._adopt(model)
        self.n_features_in_, names = model.table.spec.width, model.table.spec.names
        if names is not None:
            self.feature_names_in_ = np.array(names, object)

    def _read(self, X: Any, reset: bool, copy: bool) -> Any:
        """X as CSR with floats. Without `copy` that may be X itself."""
        refuse_texts(X, type(self).__name__)
        floats = [np.float64, np.float32]
        X = validate_data(self, X, accept_sparse="csr", dtype=floats, copy=copy, reset=reset)
        return X if sp.issparse(X) else as_configured(X)


class TfidfTransformer(  # type: ignore[call-arg]
    Convertible,
    _Reweighting[TfidfWeightsModel],
    sklearn_text.TfidfTransformer,
    auto_wrap_output_keys=None,
):
    """Turn a matrix of term counts into TF-IDF weights.

    Each count is multiplied by its term's inverse document frequency (IDF), and each row is then
    scaled to the length 1. The numbers are those of scikit-learn's class of the same name.

    Parameters
    ----------
    norm : {"l2", "l1"} or None, default="l2"
        How the length of a row is measured. None leaves the rows unscaled.
    use_idf : bool, default=True
        Whether to multiply by the IDF.
    smooth_idf : bool, default=True
        With n documents of which df hold the term, the IDF is `ln((1 + n) / (1 + df)) + 1`. Without
        smoothing it is `ln(n / df) + 1`.
    sublinear_tf : bool, default=False
        Use `1 + ln(count)` in place of the count.
    n_jobs : int or None, default=-1
        The number of threads; -1 is all cores. The results do not depend on it.

    Attributes
    ----------
    idf_ : ndarray of shape (n_terms,)
        The IDF of each term, unless `use_idf` is False.
    batch_ids_ : list of str
        The ids of the batches that have been counted.
    n_features_in_ : int
        The number of columns of the fitted matrix.
    feature_names_in_ : ndarray
        Their names, if the matrix was a data frame.

    Examples
    --------
    >>> TfidfTransformer(norm=None).fit_transform([[2, 1], [0, 1]]).toarray().round(2)
    array([[2.81, 1.  ],
           [0.  , 1.  ]])
    """

    _model_class = TfidfWeightsModel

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
        """Weigh a matrix of counts.

        Parameters
        ----------
        X : sparse matrix or 2-D array of shape (n_documents, n_terms)
            The count of each term in each document.
        copy : bool, default=True
            If False, a CSR matrix of floats is changed in place.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_documents, n_terms)
            The weights.

        Examples
        --------
        >>> TfidfTransformer().fit([[2, 1], [0, 1]]).transform([[0, 3]]).toarray().tolist()
        [[0.0, 1.0]]
        """
        X = self._model.transform(Batch(self._read(X, reset=False, copy=copy)))
        # A scikit-learn without that setting keeps the class of the input.
        return as_configured(X) if "sparse_interface" in get_config() else X

    def _give(self, twin: Any) -> None:
        twin.n_features_in_ = self._model.table.spec.width
        for name in ("feature_names_in_", "idf_"):
            if hasattr(self, name):
                setattr(twin, name, getattr(self, name).copy())

    def _take(self, fitted: Any) -> None:
        check_is_fitted(fitted)
        idf, names = getattr(fitted, "idf_", None), getattr(fitted, "feature_names_in_", None)
        width, dtype = (fitted.n_features_in_, np.float64) if idf is None else (len(idf), idf.dtype)
        self._start_without_counts(width, names, dtype)
        if idf is not None:
            self.idf_ = idf.copy()


class BM25Transformer(  # type: ignore[call-arg]
    OneToOneFeatureMixin, TransformerMixin, _Reweighting[BM25Model], auto_wrap_output_keys=None
):
    """Turn a matrix of term counts into BM25 weights, in Lucene's variant.

    With n documents of which df hold the term, and the sum of a row as its length::

        idf    = ln(1 + (n - df + 0.5) / (df + 0.5))
        weight = idf * count / (count + k1 * (1 - b + b * length / average length))

    A document's score for a query is the sum of its weights for the query's terms.

    Parameters
    ----------
    k1 : float, default=1.2
        How soon repeats of a term stop adding weight.
    b : float, default=0.75
        How much a long document is marked down, from 0 to 1.

    Attributes
    ----------
    idf_ : ndarray of shape (n_terms,)
        The inverse document frequency of each term.
    average_length_ : float
        The average length of the counted documents.
    batch_ids_ : list of str
        The ids of the batches that have been counted.
    n_features_in_ : int
        The number of columns of the fitted matrix.
    feature_names_in_ : ndarray
        Their names, if the matrix was a data frame.

    Examples
    --------
    >>> BM25Transformer().fit_transform([[2, 1], [0, 1]]).toarray().round(2)
    array([[0.38, 0.07],
           [0.  , 0.1 ]])
    """

    _model_class = BM25Model

    def __init__(self, *, k1: float = 1.2, b: float = 0.75) -> None:
        self._store(locals())

    def transform(self, X: Any) -> Any:
        """Weigh a matrix of counts.

        Parameters
        ----------
        X : sparse matrix or 2-D array of shape (n_documents, n_terms)
            The count of each term in each document.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_documents, n_terms)
            The weights.

        Examples
        --------
        >>> BM25Transformer().fit([[2, 1], [0, 1]]).transform([[1, 0]]).toarray().round(2).tolist()
        [[0.4, 0.0]]
        """
        return as_configured(self._model.transform(Batch(self._read(X, reset=False, copy=True))))

    @property
    def average_length_(self) -> float:
        """The average number of terms in a counted document."""
        return self._model.average_length

    @average_length_.setter
    def average_length_(self, length: float) -> None:
        self._model.table.length = length * self._model.table.n_documents

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _read(self, X: Any, reset: bool, copy: bool) -> Any:
        X = super()._read(X, reset, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
        check_non_negative(X, "BM25Transformer")
        return X
