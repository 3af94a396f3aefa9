"""From documents and the counts of their terms to scores, for new rows and by cross fitting."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from countwise.categorical import folds
from countwise.categorical.correlation import Correlations, visible_folds
from countwise.core.arrays import Array, offsets_of
from countwise.core.threads import map_threads
from countwise.definitions.term_scores import document_scores, n_summaries, term_weights
from countwise.kernels.intrinsics import prefetch
from countwise.kernels.jit import at, kernel
from countwise.kernels.word_table import distinct_words
from countwise.tables.exact import LOOK_AHEAD
from countwise.tables.statistics import weight_columns
from countwise.tables.sums import Sums, blocks
from countwise.term_scores.documents import Documents

_BLOCK_VALUES = 2**22  # weights that are held at a time, whatever the number of classes
_FEWEST_FOLDS, _MOST_VALUES_OF_TERM = 5, 60
_SATURATION = 10.0  # documents. Terms with more count about equally
_PERIODS = 20  # that rows in time order are cut into
_WORTH_THREADS = 2**16  # entries


class Splits(NamedTuple):
    """The rows of fold f are scored from those of the folds that the mask `visible[f]` picks."""

    fold_of: Array
    visible: Array
    is_tested: bool = False  # whether `visible_in_training` is to narrow them


class Scorer(NamedTuple):
    """Scores from the statistics of each term's cell, in the folds that `visible` picks."""

    sums: Sums
    totals: Array  # the statistics of all documents in those folds
    is_numeric: bool
    smoothing: float
    visible: Array | None = None  # None if there is one fold

    def scores(self, documents: Documents, cells: Array, rows: Array | slice) -> Array:
        """A row for each feature and a column for each of these rows. Term t has `cells[t]`."""
        codes, distinct = distinct_words(documents.codes[rows].astype(np.int64))
        sizes, found = np.diff(documents.bounds)[distinct], []
        places, used = np.full(len(cells), -1, np.int32), np.empty(len(cells) + 1, np.int32)
        for block in _blocks(sizes, _BLOCK_VALUES // len(self.totals)):
            texts, bounds = distinct[block], offsets_of(sizes[block])
            entries = np.empty(bounds[-1], np.int32)
            terms = used[: _number_terms(*documents[:2], texts, places, used, entries)]
            places[terms] = -1
            counts, weights = self.weights(cells[terms])
            weights = np.where(counts[:, None] > 0, weights.T, np.nan)
            out = np.zeros((len(texts), weights.shape[1] * n_summaries(weights.shape[1]) + 2))
            _summarize(
                bounds, entries, documents.n_terms[texts], np.ascontiguousarray(weights), out
            )
            found.append(out)
        return np.concatenate(found).T.take(codes, axis=1)

    def of_one(self, cells: Array) -> Array:
        """The features of one document whose distinct terms have these cells."""
        sizes, weights = self.weights(cells)
        return document_scores(weights[:, sizes > 0], len(cells))

    def weights(self, cells: Array) -> tuple[Array, Array]:
        """The number of documents with each of these terms, and the terms' weights."""
        if not self.sums.shape[0]:
            stats = np.zeros((len(cells), len(self.totals)))
        else:
            sums = self.sums.take(np.maximum(cells, 0))
            stats = (sums if self.visible is None else sums.over_folds(self.visible)).floats()[:, 0]
        sizes = stats[:, -1] * (cells >= 0)
        return sizes, term_weights(stats, self.totals, self.is_numeric, self.smoothing)


def scores_by_fold(
    scorer: Callable[[int], Scorer],
    documents: Documents,
    cells: Array,
    fold_of: Array,
    n_threads: int,
) -> Array:
    """The features of each row, by the scorer of its fold."""
    rows_of_fold = {fold: np.flatnonzero(fold_of == fold) for fold in np.unique(fold_of).tolist()}
    found = map_threads(
        lambda fold: scorer(fold).scores(documents, cells, rows_of_fold[fold]),
        rows_of_fold,
        n_threads if len(documents.entries) > _WORTH_THREADS else 1,
    )
    if not found:
        return scorer(0).scores(documents, cells, slice(None)).T
    scores = np.empty((len(found[0]), documents.size))
    for rows in rows_of_fold.values():
        scores[:, rows] = found.pop(0)
    return scores.T


def visible_in_training(sums: Sums, totals: Array, is_numeric: bool) -> Array:
    """For each fold, those that it learns from: `visible_folds`, for the terms of a text.

    Terms overlap, so the noise of their correlation has no formula. It is taken from how much the
    pairs of other folds differ in their agreement about the terms.
    """
    n_folds, columns = len(totals), slice(1, 2) if is_numeric else slice(-1)
    visible, weights = ~np.eye(n_folds, dtype=bool), weight_columns(is_numeric)
    if n_folds < _FEWEST_FOLDS or not fit_in_memory(*totals.shape):
        return visible
    of_folds = totals[:, weights].sum(axis=1, keepdims=True)
    means, products = totals[:, columns] / np.where(of_folds, of_folds, 1), np.zeros(visible.shape)
    for block in blocks(sums.shape):
        stats = np.ascontiguousarray(sums.take(block).floats())
        _add_products(stats, is_numeric, means, np.empty(means.shape), products)
    pairs = np.array([products[np.triu(np.outer(some, some), 1)] for some in visible])
    errors = pairs.std(axis=1, ddof=1) / np.sqrt(pairs.shape[1])
    return visible_folds(visible, Correlations(pairs.mean(axis=1), errors))


def fit_in_memory(n_folds: int, n_statistics: int) -> bool:
    """Whether the counts of all folds may be held at once."""
    return n_folds * n_statistics <= _MOST_VALUES_OF_TERM


def splits_by_fold(dealt: folds.Folds) -> Splits:
    return Splits(dealt.of_row, ~np.eye(dealt.n_folds, dtype=bool))


def splits_by_time(timeline: folds.Timeline) -> Splits:
    """An expanding window: each period learns from those before it. A moment is never divided."""
    period = timeline.bounds[timeline.moment_of] * _PERIODS // len(timeline.order)
    return Splits(period, np.tri(_PERIODS, k=-1, dtype=bool))


def _blocks(sizes: Array, n_entries: int) -> list[slice]:
    """Runs of documents with about this many terms in all. No documents give one empty run."""
    bounds = offsets_of(sizes)
    cuts = np.unique(np.searchsorted(bounds[:-1], np.arange(n_entries, bounds[-1], n_entries)))
    return [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(sizes)])]


@kernel
def _add_products(
    stats: Array, is_numeric: bool, means: Array, deviations: Array, products: Array
) -> None:
    """For each pair of folds, add how far they agree in each term's deviations from their means."""
    (n_folds, n_labels), last = means.shape, at(stats.shape[2] - 1)
    for term in range(len(stats)):
        size = 0.0
        for fold in range(n_folds):
            size += stats[term, fold, last]
        if size <= 1:
            continue
        for fold in range(n_folds):
            weight = 0.0
            for label in range(n_labels):  # the one of a numeric target has its weight here
                weight += stats[term, fold, label]
            for label in range(n_labels):
                found = stats[term, fold, at(label + is_numeric)]
                deviations[fold, label] = found - weight * means[fold, label]
        importance = 1 / (size + _SATURATION)
        for label in range(n_labels):
            for later in range(n_folds):
                factor = deviations[later, label] * importance
                for fold in range(later):
                    products[fold, later] += factor * deviations[fold, label]


@kernel
def _number_terms(
    bounds: Array, entries: Array, texts: Array, places: Array, used: Array, out: Array
) -> int:
    """List the terms of these texts in `used`, and write each entry's place there to `out`.

    Returns the number of terms. `places` is by term, and starts as -1.
    """
    n_used, size, last = 0, 0, len(entries) - 1
    for text in texts:
        for entry in range(bounds[text], bounds[text + 1]):
            prefetch(places, entries[at(min(entry + LOOK_AHEAD, last))])
            term = entries[at(entry)]
            place = places[at(term)]
            is_new = int(place < 0)  # a branch would be hard to predict
            used[at(n_used)] = term
            places[at(term)] = out[at(size)] = place + (n_used + 1 & -is_new)
            n_used, size = n_used + is_new, size + 1
    return n_used


@kernel
def _summarize(bounds: Array, entries: Array, n_terms: Array, weights: Array, out: Array) -> None:
    """`document_scores` for each text. The weights of a term that is not known are NaN."""
    n_scores, width = weights.shape[1], out.shape[1]
    for text in range(len(out)):
        n_known = 0
        for score in range(n_scores):
            total, highest, lowest, n_known = 0.0, -math.inf, math.inf, 0
            for entry in range(bounds[text], bounds[text + 1]):
                weight = weights[at(entries[at(entry)]), at(score)]
                is_known = not math.isnan(weight)
                total += weight if is_known else 0.0
                highest = weight if weight > highest else highest
                lowest = weight if weight < lowest else lowest
                n_known += is_known
            if n_known:
                out[text, score] = total / math.sqrt(n_known)
                if width > n_scores + 2:
                    out[text, n_scores + score] = highest
                if width > 2 * n_scores + 2:
                    out[text, 2 * n_scores + score] = lowest
        out[text, width - 2], out[text, width - 1] = n_terms[text], n_known / max(n_terms[text], 1)
