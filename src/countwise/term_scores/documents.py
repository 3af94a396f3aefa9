"""From documents to their distinct terms, and from those to the counts of each term.

The counts are a `CountTable` with one column, and update, merge and forget as any other.
"""

import hashlib
import json
import math
from collections.abc import Callable, Sized
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.categorical.folds import hashed_folds
from countwise.categorical.spec import CountSpec
from countwise.categorical.table import CountTable
from countwise.columns.codes import encode
from countwise.columns.frames import values_at
from countwise.columns.key_sets import Inputs, KeySchema
from countwise.columns.labels import statistics_per_cell
from countwise.core.arrays import Array, offsets_of
from countwise.definitions.classes import sorted_classes
from countwise.definitions.keys import MISSING, from_utf8
from countwise.definitions.term_scores import prefixes, text_of
from countwise.definitions.tokenizer import in_turn
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel
from countwise.kernels.key_table import KeyTable
from countwise.kernels.sparse_rows import NO_COLUMN, Rows, drop_pruned, renumber
from countwise.kernels.strings import Spans
from countwise.protocol import Batch, Change, InputSchema
from countwise.tables.exact import LOOK_AHEAD, ExactArray
from countwise.tables.statistics import Addends
from countwise.tables.sums import ALL, DenseSums, Sums
from countwise.text.analyzers import analysis_of, reading_of
from countwise.text.corpus import count_corpus
from countwise.text.documents import only_column
from countwise.text.parameters import AnalyzerParams


class Documents(NamedTuple):
    """A column of documents. Those that repeat, as titles do, are analyzed once.

    Row i has the text t = `codes[i]`, with the distinct terms `entries[bounds[t] : bounds[t + 1]]`.
    They are in alphabetical order, so that a score is summed in one order wherever its text is.
    """

    bounds: Array
    entries: Array
    terms: Spans
    codes: Array
    n_terms: Array  # of each text, with those that `shared` has dropped

    @property
    def size(self) -> int:
        return len(self.codes)

    def shared(self) -> "Documents":
        """Without the terms of a single row, which cross fitting cannot know. Most n-grams are."""
        rows_of_text = np.bincount(self.codes, minlength=len(self.n_terms))
        rows_of_term = np.zeros(self.terms.size, np.uint8)
        _count_up_to_two(self.bounds, self.entries, rows_of_text, rows_of_term)
        kept = np.flatnonzero(rows_of_term > 1)
        new_ids = np.full(self.terms.size, NO_COLUMN, np.int32)
        new_ids[kept] = np.arange(len(kept), dtype=np.int32)
        bounds, entries = self.bounds.copy(), self.entries.copy()
        renumber(entries, new_ids)
        drop_pruned(Rows(bounds, entries, entries))
        return self._replace(
            bounds=bounds, entries=entries[: bounds[-1]], terms=self.terms.take(kept)
        )

    def summed(self, addends: Addends, n_folds: int, n_statistics: int) -> tuple[Sums, Sums]:
        """The statistics of the rows that have each term, and those of all rows."""
        of_texts, overall = self.by_text(addends, n_folds, n_statistics)
        if not isinstance(of_texts, DenseSums):
            text_of_entry = np.repeat(np.arange(len(self.n_terms)), np.diff(self.bounds))
            return of_texts.take(text_of_entry).grouped(self.entries, self.terms.size), overall
        exact = {
            statistic: ExactArray.carried(self.by_term(digits.astype(np.int64)), first_place)
            for statistic, (digits, first_place) in of_texts.exact.items()
        }
        return DenseSums.rounding(self.by_term(of_texts.values), exact), overall

    def by_text(self, addends: Addends, n_folds: int, n_statistics: int) -> tuple[Sums, Sums]:
        """The statistics of the rows that have each text, and those of all rows."""
        n_texts = len(self.n_terms)
        cells = np.arange(n_texts, dtype=np.int32)[:, None]
        addends = addends._replace(folds=[f.astype(np.int32, copy=False) for f in addends.folds])
        of_texts = addends.summed(cells, self.codes, (n_texts, n_folds, n_statistics))
        return of_texts, of_texts.grouped(np.zeros(n_texts, np.int64), 1)

    def by_term(self, of_texts: Array) -> Array:
        """For each term, the sum over the texts that have it."""
        sums = np.zeros((self.terms.size, *of_texts.shape[1:]), of_texts.dtype)
        self.add_to(sums, of_texts)
        return sums

    def add_to(self, sums: Array, of_texts: Array) -> None:
        """Add the numbers of each text to those of its terms."""
        if width := math.prod(of_texts.shape[1:]):
            flat = np.ascontiguousarray(of_texts).reshape(-1, width)
            _add_to_terms(self.bounds, self.entries, flat, sums.reshape(-1, width))


@kernel
def _count_up_to_two(bounds: Array, entries: Array, of_texts: Array, counts: Array) -> None:
    for text in range(len(of_texts)):
        for entry in range(bounds[text], bounds[text + 1]):
            term = at(entries[at(entry)])
            counts[term] = min(counts[term] + of_texts[text], 2)


@kernel
def _add_to_terms(bounds: Array, entries: Array, of_texts: Array, sums: Array) -> None:
    """Most addends are zero. The first other one fetches the sums that the rest then find."""
    width, last = sums.shape[1], len(entries) - 1
    for text in range(len(of_texts)):
        for i in range(width):
            addend = of_texts[text, i]
            for entry in range(bounds[text], bounds[text + 1] if addend else 0):
                prefetch(sums, entries[at(min(entry + LOOK_AHEAD, last))] * width + i)
                sums[at(entries[at(entry)]), at(i)] += addend


class Analyzer(NamedTuple):
    """How the terms of a document are found. The names are those of a vectorizer's parameters."""

    analyzer: str  # or "prefix", for which `ngram_range` holds the lengths
    ngram_range: tuple[int, int]
    lowercase: bool
    strip_accents: str | None
    token_pattern: str
    stop_words: list[str]
    stemmer: str | None

    @property
    def key_schema(self) -> KeySchema:
        """Its column is named for these settings, so only tables that were counted alike add up."""
        digest = hashlib.sha256(json.dumps(self).encode()).hexdigest()[:8]
        name = f"the terms of analyzer={self.analyzer}, ngram_range={self.ngram_range}, {digest}"
        return KeySchema(Inputs((name,), named=True), ((name,),), False, lists={name: None})

    @property
    def vectorizer(self) -> AnalyzerParams:
        return AnalyzerParams(whole_words=True, split_cjk=True, **self._asdict())

    def of_one(self) -> Callable[[Any], Spans]:
        """The function from one document to its distinct terms. It spares the kernels' set-up."""
        steps = [text_of, self.vectorizer.build_analyzer()]
        if self.analyzer == "prefix":
            steps[1:] = self.vectorizer.build_preprocessor(), partial(prefixes, self.ngram_range)
        return partial(in_turn, [*steps, set, sorted, Spans.from_texts])

    def documents(self, X: Any, n_threads: int) -> Documents:
        column = only_column(X, reading_of(AnalyzerParams(), []))
        codes, keys = encode(column if isinstance(column, Sized) else list(column))
        texts = trimmed_texts(keys)
        bounds, entries, terms = (
            self._prefixes(texts) if self.analyzer == "prefix" else self._ngrams(texts, n_threads)
        )
        return Documents(bounds, entries, terms, codes, np.diff(bounds))

    def _ngrams(self, texts: Any, n_threads: int) -> tuple[Array, Array, Spans]:
        counted = count_corpus(analysis_of(self.vectorizer, n_threads), texts, keep_rows=True)
        terms, blocks = counted.in_order(n_threads)
        sizes = np.concatenate([np.zeros(0, np.int64), *(np.diff(rows.bounds) for rows in blocks)])
        entries = np.concatenate([np.zeros(0, np.int32), *(rows.columns for rows in blocks)])
        return offsets_of(sizes), entries, terms

    def _prefixes(self, texts: Any) -> tuple[Array, Array, Spans]:
        """`definitions.term_scores.prefixes`, for many texts at once."""
        prepare, (shortest, longest) = self.vectorizer.build_preprocessor(), self.ngram_range
        if isinstance(texts, list) or pc.string_is_ascii(texts).false_count:
            prepared = map(prepare, values_at(texts, np.arange(len(texts))))
            codes = pa.array(
                [text.encode(errors="replace") for text in prepared], pa.large_string()
            )
        else:
            codes = pc.ascii_lower(texts) if self.lowercase else texts
        lengths, terms = np.arange(shortest, longest + 1), KeyTable()
        is_prefix = lengths <= pc.utf8_length(codes).to_numpy()[:, None]
        ids = np.zeros(is_prefix.shape, np.int32)
        for place, length in enumerate(lengths[is_prefix.any(axis=0)]):
            starts = pc.utf8_slice_codeunits(codes.filter(is_prefix[:, place]), 0, length)
            ids[is_prefix[:, place], place] = terms.add(Spans.from_arrow(starts))
        return offsets_of(is_prefix.sum(axis=1)), ids[is_prefix], terms.keys


def trimmed_texts(keys: Spans) -> Any:
    """`text_of` each key, in Arrow if it can hold them."""
    is_missing = keys.data[keys.starts] == MISSING[0]
    keys = Spans.of(keys.data, keys.starts, np.where(is_missing, keys.starts, keys.ends))
    try:
        return pc.utf8_trim_whitespace(keys.to_arrow().cast(pa.large_string()))
    except pa.ArrowInvalid:  # a lone surrogate
        return [from_utf8(key).strip() for key in keys.to_bytes()]


@dataclass(frozen=True)
class TermScoreSpec(CountSpec):
    analyzer: Analyzer = field(kw_only=True)

    @property
    def input_schema(self) -> InputSchema:
        return super().input_schema._replace(columns={}, documents=True)

    def count(self, batch: Batch) -> CountTable:
        return self.table_of(*self._read_documents(batch))

    def addition(self, batch: Batch) -> Callable[[CountTable], None]:
        documents, classes, addends = self._read_documents(batch)

        def add(table: CountTable) -> None:
            typed = classes and self.labelling.with_types(classes)
            if typed and table.classes == [] and _is_new(table) and typed == sorted_classes(typed):
                table.classes = typed
            if table.classes == typed and (
                _is_new(table) or (table.is_plain and not addends.exact)
            ):
                _fill(table, documents, addends)
            else:
                table.add(self.table_of(documents, classes, addends), Change("update"))

        return add

    def table_of(self, documents: Documents, classes: Any, addends: Addends) -> CountTable:
        table = self.new_table(classes, self.n_folds)
        _fill(table, documents, addends)
        return table

    def _read_documents(self, batch: Batch) -> tuple[Documents, Any, Addends]:
        documents = self.analyzer.documents(batch.X, batch.n_threads)
        target = self.labelling.read(batch.y, batch.weights, documents.size)
        addends = Addends.of(target.outcomes)
        if self.n_folds > 1:
            folds = hashed_folds(np.asarray(batch.fold_ids), self.n_folds, self.seed)
            addends = addends._replace(folds=[folds])
        return documents, target.classes, addends


def _is_new(table: CountTable) -> bool:
    return not table.n_rows and not any(len(counts.index) for counts in table.counts.values())


def _fill(table: CountTable, documents: Documents, addends: Addends) -> None:
    """Count into a new table, or whole numbers into a plain one that nobody else sees."""
    (counts,), shape = (
        table.counts.values(),
        (len(table.totals), statistics_per_cell(table.classes)),
    )
    if _is_new(table):
        counts.index.start_with(documents.terms)
        counts.sums, table.overall = documents.summed(addends, *shape)
        return
    of_texts, overall = documents.by_text(addends, *shape)
    renumber(documents.entries, counts.index.add(documents.terms).ravel())
    sums = counts.take(ALL)  # with the room that it has to spare
    sums.reserve(len(counts.index))
    documents.add_to(sums.floats(), of_texts.floats())
    counts.sums, table.overall = sums, table.overall.plus(overall)
