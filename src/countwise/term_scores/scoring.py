"""From documents and the counts of their terms to scores, for new rows and by cross fitting."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from countwise.categorical import folds
from countwise.categorical.correlation import Correlations, visible_folds
from countwise.core.arrays import Array, offsets_of
from countwise.definitions.term_scores import document_scores, n_summaries, term_weights
from countwise.kernels.jit import at, kernel
from countwise.kernels.word_table import distinct_words
from countwise.tables.statistics import weight_columns
from countwise.tables.sums import Sums, blocks
from countwise.term_scores.documents import Documents

_BLOCK_VALUES = 2**22  # weights that are held at a time, whatever the number of classes
_FEWEST_FOLDS, _MOST_VALUES_OF_TERM = 5, 60
_SATURATION = 10.0  # documents. Terms with more count about equally
_PERIODS = 20  # that rows in time order are cut into


class Split(NamedTuple):
    """Masks of the rows that are counted, and of those that are scored from them."""

    train: Array
    test: Array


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
        bounds, entries, found = documents.bounds, documents.entries, []
        places, used = np.full(len(cells), -1, np.int32), np.empty(len(cells), np.int32)
        for block in _blocks(np.diff(bounds)[distinct], _BLOCK_VALUES // len(self.totals)):
            texts = distinct[block]
            terms = used[: _number_terms(bounds, entries, texts, places, used)]
            sizes, weights = self.weights(cells[terms])
            out = np.zeros((len(texts), len(weights) * n_summaries(len(weights)) + 2))
            _summarize(
                bounds, entries, texts, places, sizes > 0, np.ascontiguousarray(weights.T), out
            )
            places[terms] = -1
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


def visible_in_training(sums: Sums, totals: Array, is_numeric: bool) -> Array:
    """For each fold, those that it learns from: `visible_folds`, for the terms of a text.

    Terms overlap, so the noise of their correlation has no formula. It is taken from how much the
    pairs of other folds differ in their agreement about the terms.
    """
    n_folds, columns = len(totals), slice(1, 2) if is_numeric else slice(-1)
    visible, weights = ~np.eye(n_folds, dtype=bool), weight_columns(is_numeric)
    if not can_be_tested(*totals.shape):
        return visible
    of_folds = totals[:, weights].sum(axis=1, keepdims=True)
    means, products = totals[:, columns] / np.where(of_folds, of_folds, 1), np.zeros(visible.shape)
    for block in blocks(sums.shape):
        stats = sums.take(block).floats()
        sizes = np.einsum("tf->t", stats[:, :, -1])
        stats, sizes = stats[sizes > 1], sizes[sizes > 1]
        expected = np.einsum("tfs->tf", stats[:, :, weights])[:, :, None] * means
        deviations = (stats[:, :, columns] - expected) / np.sqrt(sizes + _SATURATION)[:, None, None]
        products += np.tensordot(deviations, deviations, ((0, 2), (0, 2)))
    pairs = np.array([products[np.triu(np.outer(some, some), 1)] for some in visible])
    errors = pairs.std(axis=1, ddof=1) / np.sqrt(pairs.shape[1])
    return visible_folds(visible, Correlations(pairs.mean(axis=1), errors))


def can_be_tested(n_folds: int, n_statistics: int) -> bool:
    """The test needs several pairs of folds, and memory for the counts of all folds at once."""
    return n_folds >= _FEWEST_FOLDS and n_folds * n_statistics <= _MOST_VALUES_OF_TERM


def splits_by_fold(dealt: folds.Folds, visible: Array | None = None) -> Iterator[Split]:
    seen = ~np.eye(dealt.n_folds, dtype=bool) if visible is None else visible
    return (Split(seen[fold][dealt.of_row], dealt.of_row == fold) for fold in range(dealt.n_folds))


def splits_by_time(timeline: folds.Timeline) -> Iterator[Split]:
    """An expanding window: each period learns from those before it. A moment is never divided."""
    period = timeline.bounds[timeline.moment_of] * _PERIODS // len(timeline.order)
    return (Split(period < number, period == number) for number in np.unique(period))


def _blocks(sizes: Array, n_entries: int) -> list[slice]:
    """Runs of documents with about this many terms in all. No documents give one empty run."""
    bounds = offsets_of(sizes)
    cuts = np.unique(np.searchsorted(bounds[:-1], np.arange(n_entries, bounds[-1], n_entries)))
    return [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(sizes)])]


@kernel
def _number_terms(bounds: Array, entries: Array, texts: Array, places: Array, used: Array) -> int:
    """List the terms of these texts in `used`, and note each one's place. Returns their number."""
    n_used = 0
    for text in texts:
        for entry in range(bounds[text], bounds[text + 1]):
            term = entries[at(entry)]
            if places[at(term)] < 0:
                places[at(term)], used[at(n_used)] = n_used, term
                n_used += 1
    return n_used


@kernel
def _summarize(
    bounds: Array,
    entries: Array,
    texts: Array,
    places: Array,
    is_known: Array,
    weights: Array,
    out: Array,
) -> None:
    """`document_scores` for each of these texts. Term t has the weights `weights[places[t]]`."""
    n_scores, width = weights.shape[1], out.shape[1]
    for i in range(len(texts)):
        start, end, n_known = bounds[texts[i]], bounds[texts[i] + 1], 0
        for score in range(n_scores):
            total, highest, lowest, n_known = 0.0, -math.inf, math.inf, 0
            for entry in range(start, end):
                place = at(places[at(entries[at(entry)])])
                weight, known = weights[place, at(score)], is_known[place]
                total += weight * known  # a branch would be hard to predict
                highest = max(highest, weight if known else -math.inf)
                lowest = min(lowest, weight if known else math.inf)
                n_known += known
            if n_known:
                out[i, score] = total / math.sqrt(n_known)
                if width > n_scores + 2:
                    out[i, n_scores + score] = highest
                if width > 2 * n_scores + 2:
                    out[i, 2 * n_scores + score] = lowest
        out[i, width - 2], out[i, width - 1] = end - start, n_known / max(end - start, 1)
