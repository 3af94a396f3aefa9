"""How much a column tells: the share of the label's variance that it explains in unseen rows."""

import numpy as np
import pyarrow.compute as pc

from countwise.categorical.folds import Folds
from countwise.categorical.residuals import Codes, Gain
from countwise.columns.labels import Outcomes, Target
from countwise.core.arrays import Array
from countwise.table.profile import Distinct
from countwise.tables.exact import sum_by_group
from countwise.term_scores.model import TermScoreModel
from countwise.term_scores.scoring import splits_by_fold

NO_GAIN = Gain(0.0, 0.0)

_MOST_CLASSES = 6  # the most frequent ones; all others are one more
_SMOOTHING, _LONGEST_STEP = 10.0, 1.5
_VALUES_FOR_TERMS, _BYTES_FOR_TERMS, _FOLDS_FOR_TERMS = 2_000, 100_000, 3


class Gains:
    """`groups` numbers the groups of rows that share an outcome, if there are any."""

    def __init__(self, target: Target, groups: Array | None) -> None:
        slots, weights, values = target.outcomes
        weights, self._groups, truths = weights / weights.mean(), groups, values[:, None]
        if target.classes is not None:
            slots = np.argsort(np.argsort(-np.bincount(slots), kind="stable"))[slots]
            slots = slots.clip(max=_MOST_CLASSES).astype(np.int32)
            classes = list(range(max(slots.max(), 1) + 1))
            target = Target(classes, Outcomes.of(slots, weights, values))
            truths = 1.0 * (slots[:, None] == classes[len(classes) == 2 :])
        self._target, self._weights = target, weights
        self._deviations = truths - np.average(truths, axis=0, weights=weights)
        weighted = self._deviations * weights[:, None]
        self._rows = np.column_stack([weighted, weights])
        self._moments, self._loss = _with_moments(self._rows), float(np.square(weighted).sum())
        self._shape = np.square(weighted.T @ weighted).sum() / (self._loss**2 or 1)

    def of_values(self, column: Codes) -> Gain:
        """Each row is predicted from the other groups' rows of its value: leave-one-out.

        All that this takes are a few sums for each value, so the order of the rows plays no part.
        """
        codes, moments = column.of_row, self._moments
        if self._groups is not None:
            pairs, pair_of = np.unique(self._groups * column.limit + codes, return_inverse=True)
            codes = pairs % column.limit
            moments = _with_moments(sum_by_group(self._rows, pair_of, len(pairs)))
        sums = sum_by_group(moments, codes, column.limit)
        sums = sums[sums[:, -1] > 1]
        squared_sums, (weights, squares, fourths, n) = np.square(sums[:, :-4]).sum(1), sums.T[-4:]
        factors = 1 / (weights * (1 - 1 / n) + _SMOOTHING)
        slope = factors @ (squared_sums - squares)
        curvature = factors**2 @ ((squared_sums * (n - 2) + squares) * weights / n)
        variance = 2 * self._shape * factors**2 @ (squares**2 - fourths)
        if min(slope, curvature, variance) <= 0:
            return NO_GAIN
        step = min(slope / curvature, _LONGEST_STEP)
        return Gain(float(slope * step / self._loss), float(slope / np.sqrt(variance)))

    def of_terms(self, column: Distinct, model: TermScoreModel) -> Gain:
        """Rows with the same value share a fold, so this is what terms tell about a new value."""
        texts = pc.utf8_slice_codeunits(column.values[:_VALUES_FOR_TERMS], 0, 500)
        texts = texts[: np.searchsorted(np.cumsum(pc.binary_length(texts)), _BYTES_FOR_TERMS)]
        if len(texts) < _FOLDS_FOR_TERMS:
            return NO_GAIN
        rows = np.flatnonzero(column.codes < len(texts))
        documents = model.new_analyzer().documents(texts, 1)
        documents = documents._replace(codes=documents.codes[column.codes[rows]])
        target = self._target._replace(outcomes=self._target.outcomes.take(rows))
        splits = splits_by_fold(Folds(column.codes[rows] % _FOLDS_FOR_TERMS, _FOLDS_FOR_TERMS))
        truths = self._deviations[rows]
        scores = model.cross_fitted(documents, target, splits)[:, : truths.shape[1]]
        share = _explained(truths, scores)
        # Rows with one value may all have one label, so they are no more evidence than one is.
        return Gain(share * column.sizes.sum() / len(column.codes), np.sqrt(share * len(texts)))


def _with_moments(rows: Array) -> Array:
    """Weighted deviations and a weight, followed by the second and fourth power, and a 1."""
    squares = np.square(rows[:, :-1]).sum(axis=1)
    return np.column_stack([rows, squares, squares**2, np.ones(len(rows))])


def _explained(truths: Array, scores: Array) -> float:
    """From the correlation of each column of scores with its truths."""
    truths, scores = truths - truths.mean(axis=0), scores - scores.mean(axis=0)
    products = (truths * scores).sum(axis=0).clip(0)
    explained = products**2 / np.maximum((scores**2).sum(axis=0), 1e-300)
    return float(explained.sum() / ((truths**2).sum() or 1))
