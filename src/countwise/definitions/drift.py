"""How far the values of new rows have moved from the counted ones."""

import numpy as np

from countwise.core.arrays import Array

_ROWS_FOR_A_CELL = 10


def drift(now: Array, before: Array, rows_before: float) -> float:
    """The population stability index, less what chance alone would give.

    `now` and `before` are the counts of the values that the new rows have. Rare values share one
    cell with those that the new rows lack. By custom, 0.1 is a shift and 0.25 a large one.

    >>> round(drift(np.array([500, 500]), np.array([5000, 5000]), 10_000), 2)
    0.0
    >>> round(drift(np.array([800, 200]), np.array([5000, 5000]), 10_000), 2)
    0.41
    """
    rows_now = now.sum()
    if not (rows_now and rows_before):
        return np.nan
    expected = (now / rows_now + before / rows_before) / 2 * min(rows_now, rows_before)
    is_common = expected >= _ROWS_FOR_A_CELL
    p, q = (
        _shares(counts[is_common], rows)
        for counts, rows in ((now, rows_now), (before, rows_before))
    )
    by_chance = is_common.sum() * (1 / rows_now + 1 / rows_before)
    return max(float(((p - q) * np.log(p / q)).sum() - by_chance), 0.0)


def _shares(common: Array, rows: float) -> Array:
    """Of each common value and of the rest. Half a row each keeps the logarithms finite."""
    counts = np.append(common, max(rows - common.sum(), 0)) + 0.5
    return counts / counts.sum()
