"""The models behind the vectorizers: term counts, TF-IDF, and hashed terms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from typing_extensions import Self

from countwise.core.arrays import Array
from countwise.core.listing import Listing
from countwise.core.modelfile import State
from countwise.core.params import decode_params, encode_params
from countwise.definitions.keys import is_missing
from countwise.features import Csr, Features
from countwise.kernels.key_table import KeyTable
from countwise.kernels.sparse_rows import Rows
from countwise.model import Model
from countwise.protocol import (
    Batch,
    DataSource,
    NoCounts,
    NothingToCount,
    Table,
    Transformer,
    require_same,
)
from countwise.protocol.exported import ExportedModel
from countwise.text.analyzers import analysis_of, shortest_plain_word, warn, warn_of_poor_words
from countwise.text.documents import is_one_short_text
from countwise.text.explanation import explanation
from countwise.text.export import exported_terms
from countwise.text.hasher import Hasher, hashed_counts, pack_features
from countwise.text.idf import Idf, Tfidf
from countwise.text.interpreted import BUDGET, rows_of
from countwise.text.matrix import Weighting, assemble, single_row, sorted_entries
from countwise.text.monitor import TermMonitor
from countwise.text.parameters import AnalyzerParams, HashingParams, TermParams, TfidfParams
from countwise.text.plain_row import plain_row
from countwise.text.spec import DOCUMENTS, TermSpec
from countwise.text.table import VocabularyTable
from countwise.text.term_table import TermTable
from countwise.text.vocabulary import Finder, Pruning, Vocabulary, listed_terms

_Params = TypeVar("_Params", bound=AnalyzerParams)
_Table = TypeVar("_Table", bound=Table)


class TextModel(Model[_Params, _Table]):
    """The base of all vectorizers: the parameters and hooks that turn documents into terms."""

    subclass: Any = None  # a user's vectorizer, if it overrides one of scikit-learn's hooks

    @property
    def analyzer(self) -> Any:
        """The object whose parameters and hooks find the terms."""
        return self.params if self.subclass is None else self.subclass

    def transform_one(self, row: Any) -> Any:
        is_empty = self.params.missing == "empty" and is_missing(row)
        if is_empty and shortest_plain_word(self.analyzer):
            row = ""  # which has no terms either, and needs no batch
        return self.transform(Batch([row]))

    def term_settings(self) -> dict[str, Any]:
        """What decides the terms of a document. Only counts made alike can be added."""
        names = ["analyzer", "lowercase", "strip_accents", "token_pattern"]
        names += ["whole_words", "split_cjk", "stemmer", "preprocessor", "tokenizer"]
        return {name: getattr(self.params, name) for name in names} | {
            "ngram_range": tuple(self.params.ngram_range),
            "stop_words": self.analyzer.get_stop_words(),
        }

    def validate(self) -> None:
        self.params.validate()
        self.analyzer.build_analyzer()  # it checks the token pattern


class TermModel(TextModel[TermParams, VocabularyTable]):
    """A column for each term of a vocabulary, with its counts."""

    name, params_class = "CountVectorizer", TermParams
    _listed_from: Any = None  # the `vocabulary` parameter that the table was made with

    def with_table(self, table: VocabularyTable) -> Self:
        return super().with_table(table).replaced(_listed_from=self.params.vocabulary)

    def with_terms(self, terms: KeyTable, are_listed: bool = False) -> Self:
        """A model with these columns and no counts. They may be those that `vocabulary` lists."""
        digest = Vocabulary.whole(terms).digest if are_listed else None
        settings = self.term_settings() | {"vocabulary": digest}
        return self.with_table(VocabularyTable(TermTable(terms), settings, None, None))

    def compact(self) -> Self:
        """A model without the terms that have no column."""
        return self.with_table(self.table.lock.read(self.table.compact))

    # Counting

    def spec(self, data: DataSource | None = None, *, training: bool = False) -> TermSpec:
        self.validate()
        listed = self._listed()
        names = listed.names if listed and self.params.lowercase else ()
        if any(isinstance(term, str) and term != term.lower() for term in names):
            warn(
                "Upper case characters found in vocabulary while 'lowercase' is True. These "
                "entries will not be matched with any documents; pass lowercase=False."
            )
        return self._spec(listed)

    def first_spec(self, batch: Batch) -> TermSpec:
        return self.spec()

    def update_spec(self, data: DataSource | None = None) -> TermSpec:
        table, vocabulary = self.table, self.params.vocabulary
        self.validate()
        table.require_all_counts("update or merge")
        is_same_list = vocabulary is not None and vocabulary is self._listed_from
        spec = self._spec(table.vocabulary() if is_same_list else self._listed())
        require_same("update with changed parameters", table.settings, spec.settings)
        return replace(spec, is_update=True)

    def fit(self, batch: Batch) -> Self:
        model = super().fit(batch)
        model.require_columns()
        return model

    def fit_transform(self, batch: Batch) -> tuple[Self, Any]:
        table, counted = self.spec().count_rows(batch, keep_rows=True)
        model = self.with_table(table)
        return model, model.matrix(counted.arranged(model.columns(), batch.n_threads))

    # Features

    def columns(self) -> Vocabulary:
        return self.table.lock.read(self.table.columns, self.n_threads)

    def require_columns(self) -> None:
        self.columns()

    def feature_names(self) -> Array:
        return self.table.lock.read(lambda: self.columns().names)

    def n_waiting(self) -> int:
        return len(self.table.lock.read(self.table.waiting))

    def transform(self, batch: Batch) -> Any:
        if is_one_short_text(batch.X):
            return self.transform_short(batch.X[0])
        return self.features(batch).blocks[0].tocsr()

    def features(self, batch: Batch) -> Features:
        return Features([self.table.lock.read(self._transform, batch)])

    def transform_short(self, text: str) -> Any:
        """One short document. Setting up blocks and threads would take longer than counting it."""
        return self.table.lock.read(self._transform_short, text)

    def transformer(self, training: Any = None) -> Transformer:
        small = self.compact()  # it may travel to Spark's workers
        width = len(small.columns())
        return Transformer(DOCUMENTS, small.transform, width, transform_parts=small.features)

    def matrix(self, blocks: list[Rows]) -> Any:
        """The weighted matrix of rows that hold counts by column."""
        return self._assembled(blocks).tocsr()

    def _assembled(self, blocks: list[Rows]) -> Csr:
        used = [block.columns[: block.bounds[-1]] for block in blocks]
        shape, weighting = (len(self.columns()), self.dtype), self._weighting(used, self.n_threads)
        return assemble(blocks, *shape, self.params.binary, weighting, self.n_threads)

    def explain(self, document: Any) -> Listing:
        table = self.table
        return table.lock.read(
            lambda: explanation(self.analyzer, table, self._weighting([], 1), document)
        )

    def monitor(self) -> TermMonitor:
        return TermMonitor(self.analyzer, self.table)

    @property
    def dtype(self) -> DTypeLike:
        return self.params.dtype

    # Storing

    def exported(self) -> ExportedModel:
        def terms() -> Any:
            return exported_terms(self.analyzer, self.columns(), self._weighting([], 1), self.dtype)

        return ExportedModel([self.table.lock.read(terms)])

    def encode_table(self, canonical: bool) -> State:
        earlier = {  # what `set_params` has replaced, so that an update after loading notices
            name: repr(was) if callable(was) else was
            for name, value in self.term_settings().items()
            if (was := self.table.settings[name]) != value
        }
        return self.table.encode(canonical) | {"counted_with": encode_params(earlier)}

    def decode_table(self, state: State) -> VocabularyTable:
        earlier = decode_params(state.get("counted_with", {}))
        table = VocabularyTable.decode(state, self.term_settings() | earlier | {"vocabulary": None})
        if table.pruning is None and self.params.vocabulary is not None:
            table.settings["vocabulary"] = table.vocabulary().digest
        return table

    def _listed(self) -> Vocabulary | None:
        vocabulary = self.params.vocabulary
        return None if vocabulary is None else Vocabulary.whole(listed_terms(vocabulary))

    def _spec(self, listed: Vocabulary | None) -> TermSpec:
        settings = self.term_settings() | {"vocabulary": listed and listed.digest}
        pruning = None if listed else Pruning.of(self.params)
        return TermSpec(self.analyzer, settings, listed, pruning, self._tfidf())

    def _transform(self, batch: Batch) -> Csr:
        analysis, columns = analysis_of(self.analyzer, batch.n_threads), self.columns()
        if BUDGET.spend_on_terms(len(columns)) and (documents := analysis.in_python(batch.X)):
            return self._assembled([rows_of(documents, columns.names.tolist())])
        return self._assembled(analysis.rows(partial(Finder, columns), batch.X))

    def _transform_short(self, text: str) -> Any:
        params, columns = self.params, self.table.columns()
        shortest = (
            shortest_plain_word(self.subclass)
            if self.subclass is not None
            else params.shortest_word
        )
        if shortest and text.isascii():
            used, counts = plain_row(text, params.lowercase, shortest, columns)
        elif (params.analyzer, params.input) == ("word", "content"):
            used, counts = sorted_entries(columns.counts(self.analyzer.build_analyzer()(text)))
        else:
            return self._transform(Batch([text])).tocsr()
        weighting = self._weighting([used], 1)
        return single_row(used, counts, len(columns), self.dtype, params.binary, weighting)

    def _tfidf(self) -> Tfidf | None:
        return None

    def _weighting(self, used: Sequence[Array], n_threads: int) -> Weighting | None:
        """How to weigh the entries in the columns `used`, or in all if none is named."""
        return None


class TfidfModel(TermModel):
    """Term counts, weighted by the inverse document frequency."""

    name, params_class = "TfidfVectorizer", TfidfParams

    @property
    def dtype(self) -> DTypeLike:
        return np.float32 if np.dtype(self.params.dtype) == np.float32 else np.float64

    def with_terms(self, terms: KeyTable, are_listed: bool = False) -> Self:
        """As in scikit-learn, each column keeps its IDF when new terms are assigned."""
        model = super().with_terms(terms, are_listed)
        if self.is_fitted and (tfidf := self.table.tfidf) is not None:
            model.table.assign_idf(tfidf, self.idf() if tfidf.use_idf else None)
        return model

    def idf(self) -> Array:
        return self.table.lock.read(lambda: self.table.idf(self.dtype).all(self.n_threads))

    def encode_table(self, canonical: bool) -> State:
        table, state = self.table, super().encode_table(canonical)
        if "idf" not in table.derived:
            return state
        if table.has_terms:
            table.derived["idf"].require_length(len(table.columns()))
        return state | table.derived["idf"].encode(table.idf_from_counts(self.dtype))

    def decode_table(self, state: State) -> VocabularyTable:
        table = super().decode_table(state)
        if "idf" in state:
            table.derived["idf"] = Idf.decode(state, len(table.columns()) or None)
        return table

    def _tfidf(self) -> Tfidf:
        return Tfidf.of(self.params)

    def _weighting(self, used: Sequence[Array], n_threads: int) -> Weighting:
        table = self.table
        if table.tfidf is None:
            raise ValueError("The TF-IDF vectorizer has terms but no weights: fit it.")
        if not table.tfidf.use_idf:
            return table.tfidf.weighting(None)
        idf = table.idf(self.dtype).covering(used, len(table.columns()), n_threads)
        return table.tfidf.weighting(idf)


class HashingModel(TextModel[HashingParams, NoCounts]):
    """The hashing trick: a term's column is its hash, so there is nothing to learn."""

    name, params_class = "HashingVectorizer", HashingParams

    def spec(self, data: DataSource | None = None, *, training: bool = False) -> NothingToCount:
        self.validate()
        return NothingToCount(self.term_settings(), DOCUMENTS)

    def first_spec(self, batch: Batch) -> NothingToCount:
        return self.spec()

    def update_spec(self, data: DataSource | None = None) -> NothingToCount:
        return self.spec()

    def term_settings(self) -> dict[str, Any]:
        hashing = {name: getattr(self.params, name) for name in ("n_features", "alternate_sign")}
        return super().term_settings() | hashing

    def feature_names(self) -> list[str]:
        return list(map(str, range(self.params.n_features)))

    def transform(self, batch: Batch) -> Any:
        params = self.params
        params.validate()
        weighting, dtype = self._weighting_and_dtype()
        width, hashing = params.n_features, (int(params.n_features), bool(params.alternate_sign))
        is_plain = params.analyzer == "word" and params.input == "content"
        # Setting up the kernels would take longer. Other text than ASCII may call for a warning.
        if is_plain and is_one_short_text(batch.X) and batch.X[0].isascii():
            counts = hashed_counts(self.analyzer.build_analyzer()(batch.X[0]), *hashing)
            return single_row(*sorted_entries(counts), width, dtype, params.binary, weighting)
        analysis = analysis_of(self.analyzer, batch.n_threads)
        analysis.pack = pack_features
        blocks = analysis.rows(partial(Hasher, *hashing), batch.X)
        warn_of_poor_words(analysis)
        return assemble(blocks, width, dtype, params.binary, weighting, batch.n_threads).tocsr()

    def transformer(self, training: Any = None) -> Transformer:
        self.params.validate()
        return Transformer(DOCUMENTS, self.transform, n_sparse=int(self.params.n_features))

    def monitor(self) -> TermMonitor:
        return TermMonitor(self.analyzer, None)

    def exported(self) -> ExportedModel:
        self.params.validate()
        return ExportedModel([exported_terms(self.analyzer, None, *self._weighting_and_dtype())])

    def decode_table(self, state: State) -> NoCounts:
        return NoCounts(self.term_settings())

    def _weighting_and_dtype(self) -> tuple[Weighting | None, np.dtype[Any]]:
        norm, dtype = self.params.norm, np.dtype(self.params.dtype)
        if norm and dtype != np.float32:
            dtype = np.dtype(np.float64)
        return Weighting(norm=norm) if norm else None, dtype
