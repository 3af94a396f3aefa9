"""The life of a vectorizer's table: fit, update, merge, and the matrix that it gives."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from functools import partial
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array
from sklearn.utils.metadata_routing import UNUSED
from typing_extensions import Self

from countwise.core.arrays import Array
from countwise.core.listing import Listing
from countwise.core.modelfile import State
from countwise.core.rules import NONE, Rule
from countwise.estimator import check_factors, require_same
from countwise.kernels.threads import thread_count
from countwise.text.count.corpus import Counted, count_corpus, count_listed
from countwise.text.count.term_table import TermTable
from countwise.text.derive.explanation import explanation
from countwise.text.derive.matrix import Weighting, assemble, single_row
from countwise.text.derive.vocabulary import (
    PRUNING_RULES,
    Finder,
    Pruning,
    Vocabulary,
    listed_terms,
)
from countwise.text.read.documents import is_one_short_text
from countwise.text.vectorizer import Vectorizer, warn, warn_of_cut_words

_VOCABULARY = Rule(
    "a mapping or a collection of terms",
    lambda value: isinstance(value, Iterable) and not isinstance(value, str),
)


class CountingVectorizer(Vectorizer):
    _rules: ClassVar[dict[str, Rule]] = (
        Vectorizer._rules | PRUNING_RULES | {"vocabulary": _VOCABULARY | NONE}
    )

    # scikit-learn would take an argument that is not called X for metadata.
    __metadata_request__fit: ClassVar = {"raw_documents": UNUSED}
    __metadata_request__partial_fit: ClassVar = {"raw_documents": UNUSED}
    __metadata_request__transform: ClassVar = {"raw_documents": UNUSED}

    vocabulary: Any
    _table: TermTable
    _counted_with: dict[str, Any]
    _pruning: Pruning | None  # None when the table holds just the columns' terms, in order
    _vocabulary: Vocabulary | None = None  # derived on first use

    def fit(self, raw_documents: Any, y: Any = None) -> Self:
        """Count the terms of the documents, forgetting any earlier ones."""
        self._fit(raw_documents, keep_rows=False)
        return self

    def fit_transform(self, raw_documents: Any, y: Any = None) -> Any:
        """`fit(documents).transform(documents)` in one pass over the documents."""
        counted = self._fit(raw_documents, keep_rows=True)
        return self._matrix(counted.arranged(self._columns(), thread_count(self.n_jobs)))

    def partial_fit(self, raw_documents: Any, y: Any = None, *, decay: float = 1.0) -> Self:
        """Add documents to the table, after multiplying the old counts by `decay`.

        The result is that of one `fit` on all documents, so columns can move. After an error the
        table is as it was.
        """
        check_factors(decay=decay)
        self._check_before_fitting()
        if not hasattr(self, "_table"):
            self._start(self._count(raw_documents, keep_rows=False).table)
            return self
        self._require_all_counts("update")
        require_same("update with changed parameters", self._counted_with, self._term_settings())
        added = self._count(raw_documents, keep_rows=False).table
        self._table.scale(decay)
        self._table.add(added)
        self._derive_anew()
        return self

    def merge(self, other: Self, decay: float = 1.0, weight: float = 1.0) -> Self:
        """A new vectorizer that holds `decay * self + weight * other`, with this one's limits."""
        self._check_merge(other, decay, weight)
        merged = copy(self)
        merged._table = self._table.subset(slice(None))
        merged._table.scale(decay)
        merged._absorb(other, weight)
        return merged

    def compact(self) -> Self:
        """A copy for serving, without the pruned terms. It cannot be updated or merged."""
        small = copy(self)
        small._table, small._pruning = self._table.subset(self._columns().ids), None
        return small

    def transform(self, raw_documents: Any) -> Any:
        """A CSR matrix with a row for each document and a column for each term."""
        weighting, columns = self._weighting(), self._columns()
        plain_words = self.analyzer == "word" and self.input == "content" and not self.whole_words
        if plain_words and is_one_short_text(raw_documents):
            # Setting up the kernels would take longer than finding a few words in Python.
            counts = columns.counts(self.build_analyzer()(raw_documents[0]))
            return single_row(counts, len(columns), self._dtype(), self.binary, weighting)
        finder = partial(Finder, columns)
        return self._matrix(self._analysis().rows(finder, raw_documents))

    def inverse_transform(self, X: Any) -> list[Array]:
        """The terms that each row of a matrix holds."""
        names = self._columns().names
        matrix = sp.csr_matrix(check_array(X, accept_sparse="csr"))
        bounds = zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True)
        rows = (matrix.indices[start:end][matrix.data[start:end] != 0] for start, end in bounds)
        return [np.array(names[row].tolist() or names[row]) for row in rows]

    def explain(self, document: Any) -> Listing:
        """The calculation of a document's row, term by term, with what was dropped and why."""
        return explanation(self, document)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The term of each column."""
        return self._columns().names.copy()

    @property
    def vocabulary_(self) -> dict[Any, int]:
        """The column of each term. To change it, assign a new dict."""
        if not hasattr(self, "_table"):
            raise NotFittedError("Vocabulary not fitted or provided; call fit first.")
        return self._columns().mapping

    @vocabulary_.setter
    def vocabulary_(self, vocabulary: Mapping[Any, int]) -> None:
        self._list(vocabulary)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_table")

    def __getstate__(self) -> dict[str, Any]:
        return {key: item for key, item in super().__getstate__().items() if key != "_vocabulary"}

    def _fit(self, documents: Any, keep_rows: bool) -> Counted:
        self._check_before_fitting()
        counted = self._count(documents, keep_rows)
        fitted = copy(self)  # a corpus that leaves no terms must not spoil an earlier fit
        fitted._start(counted.table)
        fitted._columns()
        self.__dict__.update(vars(fitted))
        return counted

    def _count(self, documents: Any, keep_rows: bool) -> Counted:
        analysis = self._analysis()
        if self.vocabulary is None:
            counted = count_corpus(analysis, documents, keep_rows)
        else:
            listed = Vocabulary.whole(listed_terms(self._given_vocabulary()))
            if self.lowercase and any(isinstance(t, str) and t != t.lower() for t in listed.names):
                warn(
                    "Upper case characters found in vocabulary while 'lowercase' is True. These "
                    "entries will not be matched with any documents; pass lowercase=False."
                )
            counted = count_listed(analysis, listed, documents, keep_rows)
        warn_of_cut_words(analysis)
        return counted

    def _start(self, table: TermTable) -> None:
        self._table, self._counted_with = table, self._term_settings()
        self.fixed_vocabulary_ = self.vocabulary is not None
        self._derive_anew()

    def _list(self, vocabulary: Iterable[Any]) -> None:
        """Take on columns without counting anything."""
        self._table, self._counted_with = TermTable(listed_terms(vocabulary)), self._term_settings()
        self._pruning = self._vocabulary = None
        self.fixed_vocabulary_ = self.vocabulary is not None

    def _derive_anew(self) -> None:
        """Forget what was derived from the table, and note how to derive it next."""
        self._pruning = None if self.fixed_vocabulary_ else Pruning.of(self)
        self._vocabulary = None

    def _columns(self) -> Vocabulary:
        if not hasattr(self, "_table"):
            if self.vocabulary is None:
                self.fixed_vocabulary_ = False
                raise NotFittedError("Vocabulary not fitted or provided; call fit first.")
            self._list(self._given_vocabulary())
        if self._vocabulary is None:
            self._vocabulary = (
                Vocabulary.whole(self._table.terms)
                if self._pruning is None
                else self._pruning.select(self._table, thread_count(self.n_jobs))
            )
        return self._vocabulary

    def _given_vocabulary(self) -> Any:
        """The `vocabulary` parameter. An iterator can be read just once, so a list replaces it."""
        if isinstance(self.vocabulary, Iterator):
            self.vocabulary = list(self.vocabulary)
        return self.vocabulary

    def _term_settings(self) -> dict[str, Any]:
        given = self._given_vocabulary()
        listed = None if given is None else listed_terms(given).keys.to_bytes()
        return super()._term_settings() | {"vocabulary": listed}

    def _require_all_counts(self, action: str) -> None:
        if self._pruning is None and not self.fixed_vocabulary_:
            raise ValueError(
                f"Cannot {action} a compact vectorizer: the counts of its pruned terms are gone. "
                "Keep the full one for that."
            )

    def _check_merge(self, other: Any, decay: float, weight: float) -> None:
        super()._check_merge(other, decay, weight)
        self._require_all_counts("merge")
        other._require_all_counts("merge")
        require_same("merge", self._counted_with, other._counted_with)

    def _absorb(self, other: Self, weight: float = 1.0) -> None:
        self._table.add(other._table, weight)
        self._derive_anew()

    def _dtype(self) -> DTypeLike:
        return self.dtype

    def _weighting(self) -> Weighting | None:
        return None

    def _matrix(self, blocks: list[Any]) -> Any:
        shape = len(self._columns()), self._dtype()
        return assemble(blocks, *shape, self.binary, self._weighting(), thread_count(self.n_jobs))

    def _get_state(self) -> State:
        pruning = self._pruning and self._pruning.encode()
        return {"table": self._table.encode(keep_order=pruning is None), "pruning": pruning}

    def _set_state(self, state: State) -> None:
        self._start(TermTable.decode(state["table"]))
        self._table.check_terms()
        self._pruning = None if state["pruning"] is None else Pruning.decode(state["pruning"])
