"""Estimating the prior's weight from the intraclass correlation (empirical Bayes).

The intraclass correlation r is the correlation between the labels of two rows with the same value.
The best estimate of a value's rate gives the prior the weight of 1/r - 1 rows. Each training split
has an estimate of its own, so that no row's label affects how that row is smoothed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from countwise.columns.labels import Outcomes
from countwise.core.arrays import Array
from countwise.kernels.jit import kernel
from countwise.tables.counts import Counts
from countwise.tables.statistics import center_of, centered, count_rows, weight_columns
from countwise.tables.sums import DenseSums, Sums

_FEWEST, _MOST, _UNKNOWN = 0.25, 64.0, 8.0  # rows
_SATURATION = 10.0  # rows. Larger values count about equally, however many rows they have
_NOISE = 3.0  # standard errors
_ONE_SPLIT = np.ones((1, 1), bool)


class Correlations(NamedTuple):
    """Those of one column, with an entry for each split. NaN where no value repeats."""

    r: Array
    standard_errors: Array  # that r has if the labels are random


def correlations_of(
    overall: Sums, visible: Array, is_numeric: bool
) -> Callable[[Counts], Correlations]:
    """The function from a column's counts to its correlations in the folds `visible[split]`."""
    center = center_of(overall) if is_numeric else 0.0
    of_folds = centered(overall, center)[0]
    totals = np.stack([of_folds[folds].sum(axis=0) for folds in visible])

    def of_cells(sums: Sums) -> Sums:
        return DenseSums(_pair_sums(centered(sums, center), visible, is_numeric)[None])

    def correlations(counts: Counts) -> Correlations:
        pairs = counts.running_total("pairs", (center, visible.tobytes()), of_cells).floats()[0]
        return _correlations(pairs, totals, is_numeric)

    return correlations


def visible_folds(visible: Array, correlations: Correlations) -> Array:
    """`visible`, with only a fifth of the folds for each split in which a column tells nothing.

    A value's counts in the other folds are its total less those of the row's own fold. So a model
    that recognizes the value can read the labels of each fold from how its counts differ. That leak
    grows as p / (1 - p) with the share p of the rows that are seen, and so is 16 times as large for
    four folds of five as for one. A column that predicts nothing loses nothing by seeing one.
    """
    n_folds = visible.shape[1]
    if not np.array_equal(visible, ~np.eye(n_folds, dtype=bool)):
        return visible
    r, standard_errors = correlations
    distance = (np.arange(n_folds) - np.arange(n_folds)[:, None]) % n_folds
    is_far = distance > max(n_folds // 5, 1)
    return visible & ~(is_far & (r < _NOISE * standard_errors)[:, None])


def correlations_before(
    ends: Array, cells: Array, codes: Array, outcomes: Outcomes, totals: Array, is_numeric: bool
) -> Array:
    """For each of some ascending ends, r among the rows before it, whose totals are given."""
    running = np.zeros((cells.max(initial=0) + 1, 1, totals.shape[1]))
    pairs = []
    for start, end in zip([0, *ends[:-1]], ends, strict=True):
        rows, folds = slice(start, end), np.zeros(end - start, np.int32)
        count_rows(cells, codes[rows], folds, outcomes.take(rows), running)
        pairs.append(_pair_sums(running, _ONE_SPLIT, is_numeric)[0])
    return _correlations(np.array(pairs), totals, is_numeric).r


def beyond_parent(child: Array, parent: Array) -> Array:
    """The correlation within a value that is left once its parent's rate is known."""
    explained = np.clip(np.nan_to_num(parent), 0, 0.99)
    return (child - explained) / (1 - explained)


def estimated_coefficients(r: Array, totals: Array, is_numeric: bool) -> Array:
    """The coefficient of each split, as a power of the root of 2, so that rounding cannot move it.

    >>> estimated_coefficients(np.array([0.2, -0.1]), np.array([[5.0, 5, 10], [5, 5, 10]]), False)
    array([ 4., 64.])
    """
    rows = np.clip(1 / np.maximum(r, 1e-9) - 1, _FEWEST, _MOST)
    weights, sizes = totals[:, weight_columns(is_numeric)].sum(axis=1), totals[:, -1]
    row_weight = np.divide(weights, sizes, out=np.ones(len(sizes)), where=weights * sizes > 0)
    return 2 ** (np.round(2 * np.log2(np.where(np.isnan(rows), _UNKNOWN, rows) * row_weight)) / 2)


def _correlations(pairs: Array, totals: Array, is_numeric: bool) -> Correlations:
    """The covariance of two rows with the same value, over the variance of all rows."""
    weights = totals[:, weight_columns(is_numeric)].sum(axis=1, keepdims=True)
    shares = np.divide(totals, weights, out=np.zeros(totals.shape), where=weights > 0)
    means = shares[:, 1:2] if is_numeric else shares[:, :-1]
    squared_means = np.square(means).sum(axis=1)
    variances = (shares[:, 2] if is_numeric else means.sum(axis=1)) - squared_means
    of_labels, (products, n_pairs, squared_weights) = pairs[:, :-3], pairs[:, -3:].T
    found = products - 2 * (means * of_labels).sum(axis=1) + squared_means * n_pairs
    # The sum of the squared entries of the labels' covariance matrix.
    of_classes = squared_means - 2 * (means**3).sum(axis=1) + squared_means**2
    noise = np.sqrt(np.abs(2 * squared_weights * (variances**2 if is_numeric else of_classes)))
    expected = np.where(variances * n_pairs > 0, variances * n_pairs, np.nan)
    return Correlations(found / expected, noise / expected)


def _pair_sums(stats: Array, visible: Array, is_numeric: bool) -> Array:
    n_stats = stats.shape[2]
    sums = np.zeros((len(visible), (1 if is_numeric else n_stats - 1) + 3))
    _sum_pairs(stats, visible, is_numeric, np.empty(n_stats), sums)
    return sums


@kernel
def _sum_pairs(stats: Array, visible: Array, is_numeric: bool, seen: Array, sums: Array) -> None:
    """Weighted sums over the pairs of rows that share a value, with a row for each split.

    They are of the label (or of each class as 0 or 1), of the product of the two labels, of 1,
    and of the pair's weight. Each row is taken to have the average weight of its value.
    """
    last, n_labels = len(seen) - 1, sums.shape[1] - 3
    for cell in range(len(stats)):
        rows = 0.0
        for fold in range(stats.shape[1]):
            rows += stats[cell, fold, last]
        for split in range(len(visible) if rows > 1 else 0):
            weight = 0.0
            for statistic in range(len(seen)):
                total = 0.0
                for fold in range(stats.shape[1]):
                    total += stats[cell, fold, statistic] * visible[split, fold]
                seen[statistic] = total
                weight += total * (statistic == 0 if is_numeric else statistic < last)
            n = seen[last]
            if n <= 1 or weight <= 0:
                continue
            importance, products = n / (n + _SATURATION) ** 2, 0.0
            for i in range(n_labels):
                mean = seen[1 if is_numeric else i] / weight
                products += n * mean * mean - (seen[2] / weight if is_numeric else mean)
                sums[split, i] += importance * (n - 1) * mean
            sums[split, n_labels] += importance * products
            sums[split, n_labels + 1] += importance * (n - 1)
            sums[split, n_labels + 2] += importance * importance * (n - 1) / n
