"""What each column tells about the label, worked out from its counts alone.

Every counted row is predicted from the other rows of its value, smoothed towards the overall
rate. Leaving one row out would leak as a feature, but as a score it is plain cross-validation,
and it needs no data: it works on a table that was streamed, merged or imported.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

from countwise.categorical.table import CountTable
from countwise.categorical.transformer import CountTransformer
from countwise.columns.key_sets import KeySet, key_set_name
from countwise.core.arrays import Array
from countwise.core.listing import Listing
from countwise.core.messages import Message, Setting
from countwise.core.params import integer
from countwise.definitions.keys import SEPARATOR, value_of
from countwise.definitions.log_odds import priors_of, smoothed
from countwise.tables.statistics import ROWS, center_of, centered, weight_columns
from countwise.tables.sums import Sums

# A column is scored at the smoothing that suits it best, so that none loses for being sparse.
_SMOOTHINGS = 4.0 ** np.arange(-1, 6)


class Value(NamedTuple):
    value: Any  # a text, None for missing, or a tuple of those for a cross
    rows: float
    label: Any  # the class that the value speaks for; None with a numeric target
    rate: float  # that class's share among the value's rows, or their mean
    overall: float  # the same among all rows


class Column(NamedTuple):
    name: str
    gain: float
    distinct: int
    bin_share: float  # of the rows, those whose value is below the threshold
    once_share: float  # and those whose value occurs once
    telling: list[Value]


def summarize(transformer: CountTransformer, n_values: int) -> Listing:
    rows = [
        (c.name, c.gain, c.distinct, c.bin_share, [value.value for value in c.telling])
        for c in ranked_columns(transformer, n_values)
    ]
    return Listing(["column", "gain", "distinct", "bin_share", "telling"], rows)


def obstacle_to_ranking(table: CountTable) -> str | None:
    if table.sketch is not None:
        return Message(
            "A sketch cannot list its values: a summary needs ", Setting("table", "exact"), "."
        )
    if table.classes is None and any(
        _lacks_squares(c.sums.floats()[:, 0]) for c in table.counts.values()
    ):
        return "A summary of a numeric target needs sum_of_squares in the imported counts."
    return None


def _lacks_squares(stats: Array) -> bool:
    """The squares of a value's rows add up to at least their sum squared over their weight."""
    weights, sums, squares, _ = stats[stats[:, 0] > 0].T
    return bool(squares.sum() < 0.99 * (sums**2 / weights).sum())  # a file may round them


def ranked_columns(transformer: CountTransformer, n_values: int) -> list[Column]:
    integer(0).check("n_values", n_values)
    if obstacle := obstacle_to_ranking(transformer.table):
        raise ValueError(obstacle)
    columns = [
        _column(transformer, key_set, n_values) for key_set in transformer.table.key_schema.key_sets
    ]
    return sorted(columns, key=lambda column: (-column.gain, column.distinct))


def _column(transformer: CountTransformer, key_set: KeySet, n_values: int) -> Column:
    table = transformer.table
    counts = table.counts[key_set]
    cells = counts.cells_in_order()
    sums, is_numeric = counts.take(cells), table.classes is None
    weights, rows = sums.total_of(weight_columns(is_numeric)), sums.total_of(ROWS)
    overall = priors_of(table.totals, "empirical", table.classes)[0]
    if is_numeric:
        center = center_of(table.overall)
        stats = centered(sums, center)[:, 0]
        mean = priors_of(centered(table.overall, center)[0], "empirical", None).item()
        gain = _variance_gain(stats, mean)
        strengths = (stats[:, 1] - weights * mean) ** 2 / (weights + 1)
    else:
        by_class = _class_counts(sums)
        gain = _log_loss_gain(by_class, weights, rows, overall)
        cell_of, class_of, amounts = _listed(by_class)
        surprises = _surprises(amounts, weights[cell_of], overall[class_of])
        strengths = np.bincount(cell_of, surprises, len(cells))
    best = np.argsort(-np.where(rows > 1, strengths, 0), kind="stable")[:n_values]
    best = best[(rows[best] > 1) & (strengths[best] > 1e-9)]
    keys = counts.index.names(cells[best]).to_bytes()
    telling = []
    for key, i, of_value in zip(keys, best, sums.take(best).floats()[:, 0], strict=True):
        amounts = of_value[1:2] if is_numeric else of_value[:-1]
        favoured = 0 if is_numeric else _surprises(amounts, weights[i], overall).argmax()
        label = None if table.classes is None else table.classes[favoured]
        rates = float(amounts[favoured] / weights[i]), float(overall[favoured])
        telling.append(Value(_value(key), float(rows[i]), label, *rates))
    bin_share, once_share = (
        float(rows[chosen].sum() / (rows.sum() or 1))
        for chosen in (weights < transformer.formula.threshold, rows <= 1)
    )
    return Column(key_set_name(key_set), gain, len(cells), bin_share, once_share, telling)


def _value(key: bytes) -> Any:
    values = tuple(map(value_of, key.split(SEPARATOR)))
    return values[0] if len(values) == 1 else values


def _class_counts(sums: Sums) -> "scipy.sparse.csr_array":
    """A row for each value, and a column for each class."""
    (cells, statistics, entries), (n_cells, _, n_statistics) = sums.entries(), sums.shape
    triples = entries.values.ravel(), (cells, statistics)
    return scipy.sparse.csr_array(triples, (n_cells, n_statistics))[:, :-1]


def _listed(by_class: "scipy.sparse.csr_array") -> tuple[Array, Array, Array]:
    """The value, the class and the size of each count that is not 0."""
    listed = by_class.tocoo()
    return listed.row, listed.col, listed.data


def _surprises(amounts: Array, weights: Array, shares: Array) -> Array:
    """The terms of a G-test of some class counts against the overall shares."""
    return scipy.special.xlogy(amounts, amounts / (weights * shares))


def _log_loss_gain(
    by_class: "scipy.sparse.csr_array", weights: Array, rows: Array, prior: Array
) -> float:
    """The share of the log loss that knowing the value removes."""
    cell_of, class_of, counts = _listed(by_class)
    baseline = -(counts * np.log(prior)[class_of]).sum()
    repeated = rows[cell_of] > 1  # a value seen once predicts the prior, and gains nothing
    cell_of, class_of, counts = cell_of[repeated], class_of[repeated], counts[repeated]
    own = np.minimum(counts, _row_weights(by_class, weights, rows)[class_of])
    others, shares = weights[cell_of] - own, prior[class_of]
    gains = [
        (counts * np.log(smoothed(counts - own, others, shares, c) / shares)).sum()
        for c in _SMOOTHINGS * weights.sum() / (rows.sum() or 1)
    ]
    return _share(max(gains), baseline)


def _row_weights(by_class: "scipy.sparse.csr_array", weights: Array, rows: Array) -> Array:
    """The weight of one row of each class: exact for class weights, and otherwise typical."""
    if np.allclose(weights, rows):
        return np.ones(by_class.shape[1])
    # Least squares, by the normal equations of columns of length 1, which keeps them well scaled.
    products = (by_class.T @ by_class).toarray()
    lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    scaled = np.linalg.lstsq(products / np.outer(lengths, lengths), by_class.T @ rows / lengths)[0]
    return np.divide(lengths, scaled, out=np.full(len(scaled), np.inf), where=scaled > 0)


def _variance_gain(stats: Array, mean: float) -> float:
    """The share of the squared error that knowing the value removes."""
    weights, sums, squares, rows = stats.T
    # Deviations from the overall mean, as if every row had its value's average weight.
    deviation = (sums / weights - mean) * rows
    spread = (squares - 2 * mean * sums) / weights * rows + mean**2 * rows
    baseline, repeated = spread.sum(), rows > 1
    squared, spread, n = deviation[repeated] ** 2, spread[repeated], rows[repeated]
    gains = [
        (2 * shrink * (squared - spread) - shrink**2 * ((n - 2) * squared + spread)).sum()
        for shrink in (1 / (n - 1 + c) for c in _SMOOTHINGS)
    ]
    return _share(max(gains), baseline)


def _share(gain: float, baseline: float) -> float:
    return float(min(gain / baseline, 1)) if gain > 0 and baseline > 0 else 0.0
