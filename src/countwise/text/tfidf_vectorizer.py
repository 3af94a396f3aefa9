"""The public vectorizers that keep a table: their parameters, and TF-IDF on top of counts."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike
from sklearn.exceptions import NotFittedError

from countwise.core.arrays import Array
from countwise.core.modelfile import State
from countwise.core.rules import Rule
from countwise.kernels.threads import map_threads, thread_count
from countwise.text.count_vectorizer import CountingVectorizer
from countwise.text.derive.idf import TFIDF_RULES, Tfidf, checked_idf, decode_idf
from countwise.text.derive.matrix import Weighting
from countwise.text.vectorizer import DEFAULT_PATTERN, warn

_Function = Callable[[Any], Any]

_COLUMNS_PER_TASK = 2**17


class CountVectorizer(CountingVectorizer):
    """Turn documents into a sparse matrix of term counts.

    The parameters are scikit-learn's, with three more; docs/text.md has them all.

    whole_words
        Keep accents and vowel signs inside their words, as Hindi or Thai need.
    missing
        "empty" gives None and NaN a row of zeros. "error" refuses them.
    n_jobs
        The number of threads; -1 is all cores. Results do not depend on it.

    >>> vectorizer = CountVectorizer().fit(["red fox"]).partial_fit(["red hen"])
    >>> vectorizer.vocabulary_
    {'fox': 0, 'hen': 1, 'red': 2}
    >>> vectorizer.transform(["Red, red hen!"]).toarray()
    array([[0, 1, 2]])
    """

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: str | _Function | None = None,
        lowercase: bool = True,
        preprocessor: _Function | None = None,
        tokenizer: _Function | None = None,
        stop_words: str | Collection[str] | None = None,
        token_pattern: str | None = DEFAULT_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: str | _Function = "word",
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Mapping[Any, int] | Iterable[Any] | None = None,
        binary: bool = False,
        dtype: DTypeLike = np.int64,
        whole_words: bool = False,
        missing: str = "error",
        n_jobs: int | None = -1,
    ) -> None:
        self._store(locals())


class TfidfVectorizer(CountVectorizer):
    """Turn documents into a sparse matrix of TF-IDF weights.

    It takes the parameters of CountVectorizer and of TfidfTransformer, and does both in one pass.

    >>> vectorizer = TfidfVectorizer()
    >>> vectorizer.fit_transform(["red fox", "red hen"]).toarray().round(2)
    array([[0.81, 0.  , 0.58],
           [0.  , 0.81, 0.58]])
    """

    _rules: ClassVar[dict[str, Rule]] = CountVectorizer._rules | TFIDF_RULES

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: str | _Function | None = None,
        lowercase: bool = True,
        preprocessor: _Function | None = None,
        tokenizer: _Function | None = None,
        analyzer: str | _Function = "word",
        stop_words: str | Collection[str] | None = None,
        token_pattern: str | None = DEFAULT_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Mapping[Any, int] | Iterable[Any] | None = None,
        binary: bool = False,
        dtype: DTypeLike = np.float64,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
        whole_words: bool = False,
        missing: str = "error",
        n_jobs: int | None = -1,
    ) -> None:
        self._store(locals())

    @property
    def idf_(self) -> Array:
        """The inverse document frequency of each column's term."""
        self._tfidf_settings().require_idf()
        if self._idf is None:
            ids = self._columns().ids
            parts = np.array_split(ids, len(ids) // _COLUMNS_PER_TASK + 1)
            idfs = map_threads(self._derived_idf, parts, thread_count(self.n_jobs))
            self._idf: Array | None = np.concatenate(idfs)
        return self._idf

    @idf_.setter
    def idf_(self, idf: Any) -> None:
        settings = Tfidf.of(self)
        settings.require_settable_idf()
        self._idf = checked_idf(idf, len(self._columns()))
        self._tfidf = settings

    def _derived_idf(self, ids: Array) -> Array:
        df = self._table.counts.take(ids, axis=0)[:, 0]
        return self._tfidf.idf(df, self._table.n_documents, self._dtype())

    def _tfidf_settings(self) -> Tfidf:
        if not hasattr(self, "_tfidf"):
            raise NotFittedError("The TF-IDF vectorizer is not fitted; call fit first.")
        return self._tfidf

    def _check_before_fitting(self) -> None:
        super()._check_before_fitting()
        if np.dtype(self.dtype).kind != "f":
            warn(
                "Only a floating-point 'dtype' should be used. "
                f"{np.dtype(self.dtype)} cannot hold weights, so they will be float64."
            )

    def _derive_anew(self) -> None:
        super()._derive_anew()
        self._tfidf, self._idf = Tfidf.of(self), None

    def _list(self, vocabulary: Iterable[Any]) -> None:
        """As in scikit-learn, each column keeps its idf when new terms are assigned."""
        if hasattr(self, "_tfidf") and self._tfidf.use_idf:
            self._idf = self.idf_
        super()._list(vocabulary)

    def _dtype(self) -> DTypeLike:
        return np.float32 if np.dtype(self.dtype) == np.float32 else np.float64

    def _weighting(self) -> Weighting:
        settings = self._tfidf_settings()
        idf = checked_idf(self.idf_, len(self._columns())) if settings.use_idf else None
        return settings.weighting(idf)

    def _get_state(self) -> State:
        state = super()._get_state() | {"tfidf": self._tfidf_settings().encode()}
        if self._tfidf.use_idf and self._idf is not None:
            df = self._table.document_counts[self._columns().ids]
            state |= self._tfidf.encode_idf(
                checked_idf(self._idf, len(df)), df, self._table.n_documents
            )
        return state

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        self._tfidf = Tfidf.decode(state["tfidf"])
        self._idf = decode_idf(state, len(self._columns())) if "idf" in state else None
