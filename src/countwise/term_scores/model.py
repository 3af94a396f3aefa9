"""The model behind TermFeaturizer: dense scores for a text, from per-class counts of its terms."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from typing_extensions import Self

from countwise.categorical import folds
from countwise.categorical.table import CountTable
from countwise.columns.labels import Labelling, Target, statistics_per_cell
from countwise.core import params as rules
from countwise.core.arrays import Array
from countwise.core.listing import Listing, show
from countwise.core.modelfile import State, require
from countwise.core.params import NONE, Params, Rule, one_of, parameter
from countwise.definitions.keys import value_of
from countwise.definitions.stems import check_stemmer
from countwise.definitions.term_scores import score_names
from countwise.kernels.strings import Spans
from countwise.model import Model
from countwise.protocol import Batch, DataSource, Transformer, require_same
from countwise.protocol.exported import ExportedModel, Lookup, TermScores
from countwise.tables.statistics import Addends
from countwise.tables.sums import DenseSums, Sums, blocks
from countwise.term_scores.documents import Analyzer, Documents, TermScoreSpec
from countwise.term_scores.monitor import TermScoreMonitor
from countwise.term_scores.scoring import (
    Scorer,
    Splits,
    fit_in_memory,
    scores_by_fold,
    splits_by_fold,
    splits_by_time,
    visible_in_training,
)
from countwise.text.parameters import AnalyzerParams
from countwise.text.spec import DOCUMENTS

_LIST = Rule("a list", lambda value: isinstance(value, Collection) and not isinstance(value, str))
_SIZES = Rule(
    "a pair of rising sizes, such as (1, 2)",
    lambda value: (
        isinstance(value, tuple | list)
        and len(value) == 2
        and all(map(rules.integer(1, 1000).allows, value))
        and value[0] <= value[1]
    ),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class TermScoreParams(Params):
    """The public class documents each of these."""

    analyzer: str = parameter("word", one_of("word", "char", "char_wb", "prefix"))
    ngram_range: tuple[int, int] = parameter((1, 2), _SIZES)
    lowercase: bool = parameter(True, rules.BOOLEAN)
    strip_accents: Any = parameter(None, one_of("ascii", "unicode", None))
    token_pattern: str = parameter(r"(?u)\b\w+\b", rules.instance("a string", str))
    stop_words: Any = parameter(None, one_of("english", None) | _LIST)
    stemmer: str | None = parameter(None, rules.instance("a language", str) | NONE)
    smoothing: float = parameter(2.0, rules.number(1e-9, 1e9)._replace(wording="a number above 0"))
    classes: Any = parameter(None, _LIST | NONE)
    target_type: str = parameter("auto", one_of("auto", "classes", "numeric"))
    cv: Any = parameter(5, rules.integer(2, folds.MAX_FOLDS) | one_of("ordered"))
    random_state: int = parameter(0, rules.integer(0, 2**32 - 1))
    n_jobs: Any = parameter(-1, rules.N_JOBS)


class TermScoreModel(Model[TermScoreParams, CountTable]):
    name, params_class = "TermFeaturizer", TermScoreParams

    def with_table(self, table: CountTable) -> Self:
        if len(table.totals) > 1:  # the folds of training rows
            table = table.collapsed(np.ones(len(table.totals), bool))
        table.labelling = Labelling("classes")
        return super().with_table(table)

    # Counting

    def spec(self, data: DataSource, *, training: bool = False) -> TermScoreSpec:
        spec, cv = self._spec(data.labels_are_typed), self.params.cv
        is_open = self.params.classes is None and self.params.target_type != "numeric"
        if is_open and (labels := data.labels()) is not None:
            spec = replace(spec, labelling=spec.labelling.settled(labels))
        if not training:
            return spec
        return (
            replace(spec, n_folds=int(cv))
            if isinstance(cv, Integral)
            else replace(spec, in_order=True)
        )

    def first_spec(self, batch: Batch) -> TermScoreSpec:
        return self._spec()

    def update_spec(self, data: DataSource | None = None) -> TermScoreSpec:
        spec, classes = self._spec(data is None or data.labels_are_typed), self.table.classes
        self._require_same_terms(spec.analyzer)
        labelling = (
            Labelling("numeric") if classes is None else spec.labelling._replace(known=classes)
        )
        return replace(spec, labelling=labelling)

    def fit_transform(self, batch: Batch) -> tuple[Self, Array]:
        spec = self._spec()
        documents = spec.analyzer.documents(batch.X, batch.n_threads)
        target = spec.labelling.read(batch.y, batch.weights, documents.size)
        splits = self._splits(batch, target)
        scores = self.cross_fitted(documents, target, splits, batch.n_threads)
        table = spec.table_of(documents, target.classes, Addends.of(target.outcomes))
        return self.with_table(table), scores

    def _spec(self, labels_are_typed: bool = True) -> TermScoreSpec:
        params = self.params
        params.validate()
        check_stemmer(params.stemmer)
        stop_words = AnalyzerParams(stop_words=params.stop_words).get_stop_words() or ()
        analyzer = Analyzer(
            params.analyzer,
            (int(params.ngram_range[0]), int(params.ngram_range[1])),
            bool(params.lowercase),
            params.strip_accents,
            params.token_pattern,
            sorted(stop_words),
            params.stemmer,
        )
        labelling = Labelling.of(params.target_type, params.classes, labels_are_typed)
        seed = int(params.random_state)
        return TermScoreSpec(analyzer.key_schema, labelling, None, seed=seed, analyzer=analyzer)

    def _require_same_terms(self, analyzer: Analyzer) -> None:
        counted, wanted = self.table.key_schema.settings, analyzer.key_schema.settings
        require_same(
            "use these parameters with the existing counts", {"columns": counted["columns"]}, wanted
        )

    # Features

    def transform(self, batch: Batch) -> Array:
        documents = self.analyzer().documents(batch.X, batch.n_threads)

        def scores() -> Array:
            cells = _cells_of(self.table, documents.terms)
            return self._scorer(self.table).scores(documents, cells, slice(None))

        score_names(self.table.classes)  # it refuses a single class
        return self.table.lock.read(scores).T

    def transform_one(self, row: Any) -> Array:
        table, terms = self.table, self._terms_of(row)
        return table.lock.read(lambda: self._scorer(table).of_one(_cells_of(table, terms)))

    def transformer(self, training: Any = None) -> Transformer:
        schema, classes = DOCUMENTS, self.table.classes
        transform: Callable[[Batch], Array] = self.transform
        if training is not None:
            in_order = not isinstance(self.params.cv, Integral)
            schema = self.update_spec().input_schema._replace(at_once=in_order)
            transform = self._in_time_order
            if not in_order:
                (counts,) = training.counts.values()
                visible = visible_in_training(counts.sums, training.totals, classes is None)
                transform = partial(self._out_of_fold, training, visible)
        width = len(score_names(classes))
        return Transformer(schema, transform, n_dense=width, gives_csr=False, holds_labels=True)

    def feature_names(self) -> list[str]:
        return score_names(self.table.classes)

    def new_analyzer(self) -> Analyzer:
        return self._spec().analyzer

    def analyzer(self) -> Analyzer:
        return self.table.lock.read(self.cached, "analyzer", lambda: self.update_spec().analyzer)

    def _terms_of(self, document: Any) -> Spans:
        return self.table.lock.read(self.cached, "one", self.analyzer().of_one)(document)

    def _scorer(self, table: CountTable, visible: Array | None = None) -> Scorer:
        (counts,) = table.counts.values()
        return self._scorer_of(table.classes, counts.sums, table.totals, visible)

    def _scorer_of(
        self, classes: Any, sums: Sums, totals: Array, visible: Array | None = None
    ) -> Scorer:
        totals = totals[0] if visible is None else totals[visible].sum(axis=0)
        if classes is None and visible is None:  # the exact digits would only be copied
            sums = DenseSums(sums.floats())
        return Scorer(sums, totals, classes is None, float(self.params.smoothing), visible)

    def _splits(self, batch: Batch, target: Target) -> Splits:
        slots, cv, seed = target.outcomes.slots, self.params.cv, int(self.params.random_state)
        if batch.times is not None or not isinstance(cv, Integral):
            if batch.groups is not None:
                raise ValueError(
                    "Rows in time order have no folds for groups. Pass times or groups."
                )
            return splits_by_time(folds.timeline(batch.times, len(slots)))
        if batch.groups is not None:
            dealt = folds.group_folds(batch.groups, len(slots), int(cv), seed)
        else:
            dealt = folds.stratified_folds(slots, int(cv), seed)
        return splits_by_fold(dealt)._replace(is_tested=True)

    def cross_fitted(
        self, documents: Documents, target: Target, splits: Splits, n_threads: int = 1
    ) -> Array:
        """If the counts of all folds would take much memory, each split is counted anew."""
        score_names(target.classes)  # it refuses a single class
        (fold_of, visible, is_tested), documents = splits, documents.shared()
        shape = len(visible), statistics_per_cell(target.classes)

        def counted(of_row: Array, n_folds: int) -> tuple[Sums, Array]:
            addends = Addends(target.outcomes, [of_row], exact={})
            sums, overall = documents.summed(addends, n_folds, shape[1])
            return sums, overall.floats()[0]

        def scorer(fold: int) -> Scorer:
            if by_fold is None:
                return self._scorer_of(target.classes, *counted(visible[fold, fold_of] - 1, 1))
            return self._scorer_of(target.classes, *by_fold, visible[fold])

        by_fold = counted(fold_of, len(visible)) if fit_in_memory(*shape) else None
        if by_fold is None:
            n_threads = 1
        elif is_tested:
            visible = visible_in_training(*by_fold, target.classes is None)
        cells = np.arange(documents.terms.size)
        return scores_by_fold(scorer, documents, cells, fold_of, n_threads)

    def _out_of_fold(self, training: CountTable, visible: Array, batch: Batch) -> Array:
        """The second pass over training rows that were counted by fold, a batch at a time."""
        documents = self.analyzer().documents(batch.X, batch.n_threads)
        cells, n_folds = _cells_of(training, documents.terms), len(training.totals)
        fold_of = folds.hashed_folds(np.asarray(batch.fold_ids), n_folds, self.params.random_state)
        return scores_by_fold(
            lambda fold: self._scorer(training, visible[fold]),
            documents,
            cells,
            fold_of,
            batch.n_threads,
        )

    def _in_time_order(self, batch: Batch) -> Array:
        documents, classes = self.analyzer().documents(batch.X, batch.n_threads), self.table.classes
        labelling = Labelling("numeric" if classes is None else "classes", classes)
        target = labelling.read(batch.y, batch.weights, documents.size)
        return self.cross_fitted(documents, target, self._splits(batch, target), batch.n_threads)

    # Looking inside

    def counts(self) -> tuple[Spans, Sums]:
        """The counted terms in alphabetical order, and their statistics by class."""
        (counts,) = self.table.counts.values()
        cells = counts.cells_in_order()
        return counts.index.names(cells), counts.take(cells)

    def explain(self, document: Any, n_terms: int) -> Listing:
        """The known terms of a document, the most telling first."""
        return self.table.lock.read(self._listing, self._terms_of(document), n_terms)

    def summary(self, n_terms: int) -> Listing:
        """The most telling of all terms."""
        return self.table.lock.read(lambda: self._listing(self.counts()[0], n_terms))

    def _listing(self, terms: Spans, n_terms: int) -> Listing:
        scorer, classes = self._scorer(self.table), self.table.classes
        cells, found = _cells_of(self.table, terms), []
        for block in blocks((len(cells), *self.table.overall.shape[1:])):
            sizes, weights = scorer.weights(cells[block])
            found.append((sizes, weights.max(axis=0), weights.argmax(axis=0)))
        sizes, weights, best = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(-np.abs(weights), kind="stable")
        order = order[sizes[order] > 0][:n_terms]
        if classes is None:
            towards = ["higher" if weight > 0 else "lower" for weight in weights[order]]
        else:
            towards = [
                show(classes[i])
                for i in (weights > 0 if len(classes) == 2 else best)[order].tolist()
            ]
        names = map(value_of, terms.take(order).to_bytes())
        rows = zip(names, sizes[order].tolist(), weights[order].tolist(), towards, strict=True)
        return Listing(["term", "documents", "weight", "towards"], list(rows))

    def monitor(self) -> TermScoreMonitor:
        return TermScoreMonitor(self.analyzer(), self.table)

    # Storing

    def exported(self) -> ExportedModel:
        def block() -> TermScores:
            terms, scorer = self.counts()[0], self._scorer(self.table)
            weights = scorer.weights(_cells_of(self.table, terms))[1]
            settings = self.analyzer()._asdict() | {"whole_words": True, "split_cjk": True}
            return TermScores(settings, Lookup(terms, weights.T), self.feature_names())

        return ExportedModel([self.table.lock.read(block)], is_dense=True)

    def encode_table(self, canonical: bool) -> State:
        return self.table.encode(in_order=canonical)

    def decode_table(self, state: State) -> CountTable:
        table = CountTable.decode(state)
        require(len(table.counts) == 1 and table.sketch is None, "it is no table of terms")
        return table


def _cells_of(table: CountTable, terms: Spans) -> Array:
    """The cell of each term, or -1 if it has none."""
    (counts,) = table.counts.values()
    return counts.index.find(terms)[:, 0]
